package uplink

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"example.com/rollcall/gateway/internal/mqttclient"
)

const (
	// No record is sent while maxUnverified writes have yet to be read back. A reading takes
	// up to maxReading, well below the 1,000 packets that Mosquitto queues for a client.
	maxUnverified = 1024
	maxReading    = 512

	// Fewer than minReading writes are read back only every readingInterval.
	minReading      = 128
	readingInterval = 250 * time.Millisecond

	// After a loss no record is sent for lossPause, which lets a centre's limit per second
	// start afresh. For waryTime, maxUnverifiedWary then takes the place of maxUnverified.
	lossPause         = time.Second
	waryTime          = time.Minute
	maxUnverifiedWary = 256

	// lossWarningGap is how long there must have been no loss for the next to be logged.
	lossWarningGap = 2 * maxRetry
)

// An outcome is what became of a retained message.
type outcome uint8

const (
	stored  outcome = iota // It, or a later message on its topic, has been read back.
	refused                // The centre has refused it.
	lost                   // The centre has acknowledged it, but does not replay it.
)

// A write is a retained message whose outcome is not known yet.
type write struct {
	message
	answered, refused bool
	settled           func(outcome)
}

// A verifier reads back the retained messages that the uplink writes, since an acknowledgement
// does not say that one was stored. EMQX discards those past a rate, NATS those that come
// while it elects a leader, and MQTT 3.1.1 brokers those that their ACL denies.
type verifier struct {
	*inbox
	writes []*write // writes is in the order of sending.

	running  *reading   // running is nil unless a reading is under way.
	taken    int        // That reading covers writes[:taken].
	done     chan error // done receives the result of each reading.
	limit    int        // limit caps taken, and shrinks if the centre refuses subscriptions.
	lastRead time.Time
	lastLoss time.Time

	began bool // began is set once any write has an outcome.
	shows bool // shows is set once any write has been read back, so the site may subscribe.
}

func newVerifier(in *inbox) *verifier {
	return &verifier{inbox: in, done: make(chan error, 1), limit: maxReading}
}

// track returns the delivery of a retained message, which must be the next to be sent. Unless the
// connection ends first, settled is called, in the order of the calls of track.
func (v *verifier) track(m message, settled func(outcome)) *delivery {
	w := &write{message: m, settled: settled}
	v.writes = append(v.writes, w)
	return &delivery{message: m, answered: func(refusal error) { w.answered, w.refused = true, refusal != nil }}
}

// recheck is track for a message that the centre should have already.
func (v *verifier) recheck(m message, settled func(outcome)) { v.track(m, settled).answered(nil) }

func (v *verifier) idle() bool { return len(v.writes) == 0 }

// blind reports whether the centre has shown none of the writes that have an outcome.
func (v *verifier) blind() bool { return v.began && !v.shows }

func (v *verifier) wary() bool { return time.Since(v.lastLoss) < waryTime }

// hasRoom reports whether a record may be sent now.
func (v *verifier) hasRoom() bool {
	if v.wary() {
		return time.Since(v.lastLoss) >= lossPause && len(v.writes) < maxUnverifiedWary
	}
	return len(v.writes) < maxUnverified
}

// finishReading settles the writes of a reading that has ended.
func (v *verifier) finishReading() {
	if len(v.done) == 0 {
		return
	}
	err, r := <-v.done, v.running
	if err != nil && !errors.Is(err, mqttclient.ErrRefused) {
		v.end(err)
		return
	}
	v.running, v.lastRead = nil, time.Now()
	v.wakeAfter(readingInterval)
	if err == nil {
		v.limit = min(v.limit+v.limit/8+1, maxReading)
	} else if v.taken > 1 {
		v.limit = v.taken / 2
		return
	}
	for range v.taken {
		v.settleFirst(v.judgeFirst(r))
	}
}

func (v *verifier) judgeFirst(r *reading) outcome {
	first := v.writes[0]
	if first.refused {
		return refused
	}
	payload, known := r.held(first.Topic)
	if known && slices.ContainsFunc(v.writes, func(w *write) bool { return w.Topic == first.Topic && bytes.Equal(w.Payload, payload) }) {
		return stored
	}
	return lost
}

func (v *verifier) settleFirst(o outcome) {
	first := v.writes[0]
	v.writes[0] = nil
	v.writes, v.began, v.shows = v.writes[1:], true, v.shows || o == stored
	if o == lost {
		v.noteLoss(first.Topic)
	}
	first.settled(o)
}

func (v *verifier) noteLoss(topic string) {
	if time.Since(v.lastLoss) > lossWarningGap {
		v.cfg.Log.Warn("the centre does not show a retained message that it acknowledged; sending again more slowly. "+
			"If this lasts, check its access rules and its limits for retained messages", "topic", topic)
	}
	v.lastLoss = time.Now()
	v.wakeAfter(lossPause)
}

// startReading reads back the writes that have been answered, if that is due.
func (v *verifier) startReading() {
	if v.running != nil {
		return
	}
	for !v.idle() && v.writes[0].refused {
		v.settleFirst(refused)
		v.wake.Notify()
	}
	v.taken = 0
	for v.taken < min(len(v.writes), v.limit) && v.writes[v.taken].answered {
		v.taken++
	}
	due := v.taken >= min(minReading, v.limit) || time.Since(v.lastRead) >= readingInterval || v.stopping.Err() != nil
	if v.taken == 0 || !due {
		return
	}
	var expected []message
	for _, w := range v.writes[:v.taken] {
		if !w.refused {
			expected = append(expected, w.message)
		}
	}
	r, perPacket := newReading(v.inbox, expected), manyFilters
	if v.carried.smallPackets || v.wary() {
		perPacket = fewFilters
	}
	v.running = r
	v.goroutines.Go(func() {
		v.done <- r.read(perPacket)
		v.wake.Notify()
	})
}
