package uplink

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"example.com/rollcall/gateway/internal/mqttclient"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wakeup"
)

// An inbox subscribes at the centre, and dispatches what arrives.
type inbox struct {
	*connection
	echoes echoes
	reader atomic.Pointer[func(message)] // reader is nil unless a reading or an audit is under way.

	checkpoints chan []byte
	cleared     wakeup.Signal // cleared says that someone has deleted the checkpoint.
	overwritten wakeup.Signal // overwritten says that the status no longer reads online.
}

func newInbox(c *connection) *inbox {
	return &inbox{connection: c, checkpoints: make(chan []byte, 1), cleared: wakeup.New(), overwritten: wakeup.New()}
}

// open subscribes, and returns the centre's checkpoint, which is zero if it has none. The
// checkpoint is read first, since a wide filter's replay could hold it up for too long.
func (in *inbox) open() (found checkpoint, err error) {
	found, err = in.readCheckpoint()
	if errors.Is(err, mqttclient.ErrRefused) {
		in.cfg.Log.Warn("cannot read the checkpoint at the centre, so each connection sends every record", "error", err)
	} else if err != nil {
		return found, err
	}
	if err := in.client.Subscribe(0, in.topics.status); err != nil && !errors.Is(err, mqttclient.ErrRefused) {
		return found, err
	}
	for _, filter := range in.cfg.Receive {
		if err := in.client.Subscribe(1, in.topics.prefix+filter); errors.Is(err, mqttclient.ErrRefused) {
			in.cfg.Log.Warn("the centre refused a receive filter; trying again", "error", err)
			in.goroutines.Go(func() { in.resubscribe(in.topics.prefix + filter) })
		} else if err != nil {
			return found, err
		}
	}
	return found, nil
}

// readCheckpoint asks twice: a NATS node that has just got its first client has
// yet to learn of the retained messages.
func (in *inbox) readCheckpoint() (found checkpoint, err error) {
	for range 2 {
		if err := in.client.Subscribe(0, in.topics.checkpoint); err != nil {
			return found, err
		}
		select {
		case payload := <-in.checkpoints:
			if json.Unmarshal(payload, &found) != nil {
				return checkpoint{}, nil
			}
			return found, nil
		case <-time.After(mqttclient.ReplayTime):
		case <-in.ctx.Done():
		}
	}
	return found, nil
}

func (in *inbox) resubscribe(filter string) {
	if err := in.client.Resubscribe(1, filter); err != nil {
		in.end(err)
	}
}

// showRetained has see called with each retained message on a topic that the uplink writes, until
// stop is called. Only one reading or audit may do so at a time.
func (in *inbox) showRetained(see func(message)) (stop func()) {
	in.reader.Store(&see)
	return func() { in.reader.Store(nil) }
}

// dispatch hands a message from the centre to the part that it concerns. It runs on the
// library's goroutine.
func (in *inbox) dispatch(m message) {
	local, ours := strings.CutPrefix(m.Topic, in.topics.prefix)
	if see := in.reader.Load(); see != nil && m.Retain && Reserved(local) {
		(*see)(m)
	}
	switch {
	case !ours || in.ctx.Err() != nil:
	case local == checkpointTopic && len(m.Payload) == 0:
		in.cleared.Notify()
	case local == checkpointTopic && m.Retain:
		select {
		case in.checkpoints <- m.Payload:
		default:
		}
	case local == statusTopic && !m.Retain && !saysOnline(m.Payload):
		in.overwritten.Notify() // The late will of an earlier connection can cause this.
	case !Reserved(local) && matchAny(in.cfg.Receive, local):
		in.receive(local, m)
	}
}

func (in *inbox) receive(local string, m message) {
	if matchAny(in.cfg.Forward, local) && (m.Retain || in.echoes.take(m)) {
		// This is an echo of the site's own message, or a retained message that could be one.
		// Forwarding may be waiting for the echo.
		in.wake.Notify()
		return
	}
	m.Topic = local
	if err := in.publishAtSite(m); err != nil {
		in.cfg.Log.Warn("ignored a message from the centre", "topic", local, "error", err)
		return
	}
	in.update(func(s *report.Uplink) { s.Received++ })
}

func (in *inbox) publishAtSite(m message) error {
	if m.Size() > in.cfg.MaxPacketSize {
		return fmt.Errorf("its %d bytes are past max_packet_size", m.Size())
	}
	command, err := forSite(m)
	if err != nil {
		return err
	}
	return in.deliver(command)
}
