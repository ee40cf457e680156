package uplink

import (
	"bytes"
	"encoding/json"
	"time"

	"example.com/rollcall/internal/wire"
)

const (
	// The status and the checkpoint follow the records at this interval. So that
	// short connections add up, a checkpoint is also due after so many records.
	announceInterval  = 5 * time.Second
	checkpointRecords = 2000

	// refusedPause is how long until a refused status or checkpoint is sent again.
	refusedPause = time.Minute
)

// A status is the payload of sites/<site>/status. A will cannot know Seq or Devices.
type status struct {
	StoreID  string      `json:"storeId"`
	Online   bool        `json:"online"`
	Reason   wire.Reason `json:"reason,omitzero"` // why it is not online
	CaughtUp bool        `json:"caughtUp"`
	Seq      *uint64     `json:"seq,omitempty"`
	Devices  *int        `json:"devices,omitempty"`
}

// A checkpoint is the payload of sites/<site>/checkpoint. It is kept at the centre,
// so it is lost or rolled back together with the records that it speaks of, and
// apart from the status, which the will replaces.
type checkpoint struct {
	StoreID string   `json:"storeId"`
	Seq     uint64   `json:"seq"`              // the centre has taken each change up to here
	Except  []string `json:"except,omitempty"` // the topics whose changes it may not have taken
	Audited bool     `json:"audited"`          // the centre is known to hold no stray record
}

func encode[T status | checkpoint](v T) []byte {
	b, _ := json.Marshal(v) // these types cannot fail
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
	*link
	presence *presence
	leaving  bool
	up       bool // a status has been answered

	status, checkpoint retainedTopic
	caughtUp           bool // what the last status said
	answers            int  // presence.answers at the last checkpoint
}

// A retainedTopic is one of the site's topics at the centre that is kept current.
type retainedTopic struct {
	sent    []byte    // nil if it is to be sent even unchanged
	due     time.Time // until then it is sent only if something calls for it
	doubted bool      // the last answer was doubtful, so the next is believed
}

func (a *announcer) repeat() {
	if !a.leaving {
		a.status = retainedTopic{}
	}
}

// leave makes the next checkpoint and status the last.
func (a *announcer) leave() {
	if !a.leaving {
		a.leaving, a.status.due, a.checkpoint.due = true, time.Time{}, time.Time{}
	}
}

// next returns the status or the checkpoint, if one is due. A connection starts with the
// status and then the checkpoint, so that any other store's checkpoint is replaced before the
// first record is sent. Later the checkpoint comes first, so that it is there when the status
// says "caught up".
func (a *announcer) next() *delivery {
	now := a.presence.progress()
	if a.leaving {
		now.caughtUp = now.caughtUp && now.seq >= a.cfg.Records.Head()
	}
	flipped := now.caughtUp != a.caughtUp
	if a.up && (flipped || a.presence.answers-a.answers >= checkpointRecords || time.Now().After(a.checkpoint.due)) {
		if p := a.nextCheckpoint(); p != nil {
			return p
		}
	}
	if flipped || time.Now().After(a.status.due) {
		return a.nextStatus(now)
	}
	return nil
}

func (a *announcer) nextCheckpoint() *delivery {
	c, ok := a.presence.checkpoint()
	if !ok {
		return nil
	}
	a.answers = a.presence.answers
	return a.checkpoint.update(a.topics.checkpoint, encode(c), func() { a.carried.cleared = false })
}

func (a *announcer) nextStatus(now progress) *delivery {
	devices := a.cfg.Records.Len()
	s := status{StoreID: a.cfg.StoreID, Online: true, CaughtUp: now.caughtUp, Seq: &now.seq, Devices: &devices}
	a.caughtUp = now.caughtUp
	if a.leaving {
		s.Online, s.Reason = false, wire.Shutdown
	} else if a.presence.auditing() {
		// A ping's answer would be stuck behind the audit's records. Sending the status even
		// if it is unchanged leaves no need for a ping.
		a.status.sent = nil
	}
	p := a.status.update(a.topics.status, encode(s), func() {
		if !a.up {
			a.up = true
			a.reportUp()
		}
	})
	if p != nil {
		p.probe = true
	}
	return p
}

// update returns nil if the centre has the payload already.
func (n *retainedTopic) update(topic string, payload []byte, answered func()) *delivery {
	if bytes.Equal(payload, n.sent) {
		n.due = time.Now().Add(announceInterval / 10) // this avoids encoding it again for each message
		return nil
	}
	n.sent, n.due = payload, time.Now().Add(announceInterval)
	return &delivery{message: retained(topic, payload), answered: func(refusal error, doubtful bool) {
		answered()
		n.doubted = doubtful && !n.doubted
		if refusal != nil {
			n.due = time.Now().Add(refusedPause)
		}
		if refusal != nil || n.doubted {
			n.sent = nil
		}
	}}
}
