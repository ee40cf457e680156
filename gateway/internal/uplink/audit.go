package uplink

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"example.com/rollcall/gateway/internal/mqttclient"
	"example.com/rollcall/internal/wire"
)

// maxStrays caps the strays that one audit notes. The next finds the rest.
const maxStrays = 100_000

var errNotShown = errors.New("the centre does not show the site's status")

// An audit has the centre replay all the records that it holds for the site. It finds
// strays, which the site has no record for, and records that the replay lacks.
type audit struct {
	*inbox
	seq     uint64       // When the audit began, every change up to seq had been read back.
	resumes bool         // resumes is set if the audit uses readResuming.
	done    chan error   // done receives the audit's one result.
	shown   atomic.Int64 // shown counts the replayed records, including repeats.

	mu     sync.Mutex
	held   map[uint64]struct{} // held has the seq of each current record in the replay.
	strays map[string]struct{} // strays has the topics of the strays.
}

func newAudit(in *inbox, seq uint64, resumes bool) *audit {
	return &audit{inbox: in, seq: seq, resumes: resumes, done: make(chan error, 1), held: map[uint64]struct{}{}, strays: map[string]struct{}{}}
}

func (a *audit) run() error {
	if a.resumes {
		return a.readResuming()
	}
	return a.read()
}

// read uses the session's connection. It subscribes at QoS 0, since at QoS 1 brokers cut the
// replay shorter or, like NATS without one of its nodes, refuse it.
func (a *audit) read() error {
	filter, status := a.topics.presence+"+", newReading(a.inbox, []message{retained(a.topics.status, nil)})
	defer a.showRetained(func(m message) {
		a.see(m)
		status.see(m)
	})()
	if err := a.client.Subscribe(0, filter); err != nil {
		return err
	}
	a.client.AwaitSilence(mqttclient.ReplayTime, a.stopping.Done())
	// The silence may be due to a slow link or a busy centre. The status is asked for now, so
	// it arrives after any records that are still on their way.
	refusal := a.client.Subscribe(0, a.topics.status)
	if refusal == nil {
		a.client.AwaitSilence(mqttclient.ReplayTime, status.whole)
	} else if !errors.Is(refusal, mqttclient.ErrRefused) {
		return refusal
	}
	if err := a.client.Unsubscribe(filter); err != nil {
		return err
	}
	if _, known := status.held(a.topics.status); !known {
		return errNotShown
	}
	return nil
}

// readResuming gets a replay that is too long for one connection, as a second client.
func (a *audit) readResuming() error {
	ctx, cancel := context.WithCancelCause(a.ctx)
	defer cancel(nil)
	defer context.AfterFunc(a.stopping, func() { cancel(errStopped) })()
	o := a.options(mqttclient.Options{ClientID: a.cfg.ClientID + "-audit", Received: a.see})
	return mqttclient.ReadResuming(ctx, a.address, o, a.topics.presence+"+")
}

func (a *audit) see(m message) {
	if !m.Retain || !a.topics.isRecord(m.Topic) || len(m.Payload) == 0 {
		return
	}
	a.shown.Add(1)
	r, exists := a.cfg.Records.Get(a.topics.device(m.Topic))
	same := exists && bytes.Equal(m.Payload, r.AppendJSON(nil))
	a.mu.Lock()
	defer a.mu.Unlock()
	if same {
		a.held[r.Seq] = struct{}{}
	} else if !exists && len(a.strays) < maxStrays {
		a.strays[m.Topic] = struct{}{}
	}
}

// findings returns the strays, and some of the records that the replay lacked, leaving out
// those on stale topics. The audit cannot be used afterwards.
func (a *audit) findings(stale map[string]struct{}) (strays map[string]struct{}, missing []wire.Record) {
	a.mu.Lock()
	held, strays := a.held, a.strays
	a.held, a.strays = map[uint64]struct{}{}, map[string]struct{}{} // The MQTT library may still call see.
	a.mu.Unlock()
	for r := range a.cfg.Records.After("") {
		if _, ok := held[r.Seq]; ok || r.Seq > a.seq {
			continue
		}
		if _, known := stale[a.topics.record(r.Device)]; !known {
			missing = append(missing, r)
		}
		if len(missing) == maxReading {
			break
		}
	}
	return strays, missing
}
