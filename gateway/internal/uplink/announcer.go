package uplink

import (
	"bytes"
	"encoding/json"
	"time"

	"example.com/rollcall/internal/backoff"
	"example.com/rollcall/internal/wire"
)

const (
	// The status and the checkpoint follow the records at this interval. So that
	// short connections add up, a checkpoint is also due after so many records.
	announceInterval  = 5 * time.Second
	checkpointRecords = 2000

	// refusedPause is how long until a refused status or checkpoint is sent again.
	refusedPause = time.Minute

	// A lost status or checkpoint is sent again after a pause that doubles from lostPause to
	// refusedPause. The first tries come while records wait out lossPause, so they do not
	// compete with records for a centre's limited rate.
	lostPause = lossPause / 4
)

// A status is the payload of sites/<site>/status.
type status = wire.SiteStatus

// A checkpoint is the payload of sites/<site>/checkpoint. It is kept at the centre,
// so it is lost or rolled back together with the records that it speaks of, and
// apart from the status, which the will replaces.
type checkpoint struct {
	StoreID string   `json:"storeId"`
	Seq     uint64   `json:"seq"`              // Each change up to Seq has been read back.
	Except  []string `json:"except,omitempty"` // Except lists the topics for which that is not so.
	Audited bool     `json:"audited"`          // Audited says that the centre holds no stray record.
}

func encode[T status | checkpoint](v T) []byte {
	b, _ := json.Marshal(v) // These types always encode.
	return b
}

func saysOnline(payload []byte) bool {
	var s status
	return json.Unmarshal(payload, &s) == nil && s.Online
}

func (u *Uplink) will() message {
	return retained(u.topics.status, encode(status{StoreID: u.cfg.StoreID, Reason: wire.ConnectionLost}))
}

// An announcer publishes the status and the checkpoint when they change.
type announcer struct {
	*connection
	sender       *recordSender
	verifier     *verifier
	leaving      bool
	saidShutdown bool // saidShutdown is set once a status has said that the site is leaving.
	up           bool // up is set once the centre has answered a status.

	status, checkpoint retainedTopic
	caughtUp           bool // caughtUp is what the last status said.
	audited            bool // audited is what the last checkpoint said.
	settled            int  // settled is what sender.settled was at the last checkpoint.
}

// A retainedTopic is one of the site's topics at the centre that is kept current.
type retainedTopic struct {
	sent   []byte    // sent is the last payload, or nil to force the next one out.
	due    time.Time // Before due, the topic is sent only if an event requires it.
	losses int       // losses counts how often in a row the centre has lost the message.
}

func (a *announcer) repeat() {
	if !a.leaving {
		a.status = retainedTopic{}
	}
}

// leave makes the next checkpoint and status the last.
func (a *announcer) leave() {
	if !a.leaving {
		a.leaving, a.checkpoint.due = true, time.Time{}
	}
}

// hasLeft reports whether the last status, once acknowledged, needs no more waiting. If nothing
// can be read back from this centre, the acknowledgement has to do: each reading would take
// a second, and a stop that runs out of time sets off the will.
func (a *announcer) hasLeft() bool {
	return a.verifier.blind() || a.verifier.idle() && a.status.losses == 0
}

// next returns the status or the checkpoint, if one is due. A connection starts with the
// status and then the checkpoint, so that any other store's checkpoint is replaced before the
// first record is sent. Later the checkpoint comes first, so that it is there when the status
// says "caught up".
func (a *announcer) next() *delivery {
	now := a.sender.progress()
	if a.leaving {
		now.caughtUp = now.caughtUp && now.seq >= a.cfg.Records.Head()
	}
	flipped := now.caughtUp != a.caughtUp
	// The audit of an empty centre cannot be repeated, so it is noted before the first record.
	urgent := flipped || a.sender.auditor.audited != a.audited || a.sender.settled-a.settled >= checkpointRecords
	if a.up && (urgent || a.checkpoint.isDue()) {
		if p := a.nextCheckpoint(); p != nil {
			return p
		}
	}
	// The loss of an earlier status must not put off the last one.
	if flipped || a.status.isDue() || a.leaving && !a.saidShutdown {
		return a.nextStatus(now)
	}
	return nil
}

func (a *announcer) nextCheckpoint() *delivery {
	c, ok := a.sender.checkpoint()
	if !ok {
		return nil
	}
	a.settled, a.audited = a.sender.settled, c.Audited
	return a.checkpoint.update(a.verifier, retained(a.topics.checkpoint, encode(c)), func() { a.carried.cleared = false })
}

func (a *announcer) nextStatus(now progress) *delivery {
	devices := a.cfg.Records.Len()
	s := status{StoreID: a.cfg.StoreID, Online: true, CaughtUp: now.caughtUp, Seq: &now.seq, Devices: &devices}
	a.caughtUp = now.caughtUp
	if a.leaving {
		s.Online, s.Reason, a.saidShutdown = false, wire.Shutdown, true
	} else if a.sender.auditor.replaying() {
		// A ping's answer would be stuck behind the audit's records. Sending the status even
		// if it is unchanged leaves no need for a ping.
		a.status.sent = nil
	}
	p := a.status.update(a.verifier, retained(a.topics.status, encode(s)), func() {})
	if p == nil {
		return nil
	}
	return &delivery{message: p.message, probe: true, answered: func(refusal error) {
		p.answered(refusal)
		if !a.up {
			a.up = true
			a.link.Up()
		}
	}}
}

func (n *retainedTopic) isDue() bool { return !time.Now().Before(n.due) }

// update returns the delivery of m, or nil if the centre has been sent m already. It calls
// shown once m has been read back.
func (n *retainedTopic) update(v *verifier, m message, shown func()) *delivery {
	if bytes.Equal(m.Payload, n.sent) {
		n.due = time.Now().Add(announceInterval / 10) // This avoids encoding it again for each message.
		return nil
	}
	n.sent, n.due = m.Payload, time.Now().Add(announceInterval)
	return v.track(m, func(o outcome) {
		switch {
		case o == stored:
			n.losses = 0
			shown()
		case !bytes.Equal(m.Payload, n.sent):
			// A newer message is on its way.
		case o == refused:
			n.sent, n.due, n.losses = nil, time.Now().Add(refusedPause), 0
		default:
			pause := backoff.Doubled(lostPause, n.losses, refusedPause)
			n.sent, n.due, n.losses = nil, time.Now().Add(pause), n.losses+1
			v.wakeAfter(pause)
		}
	})
}
