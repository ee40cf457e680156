package broker

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/mochi-mqtt/server/v2/packets"

	"example.com/rollcall/internal/topic"
)

// fillBytes is how much is taken from an outbox for one write.
const fillBytes = 32 << 10

// A pump is the goroutine that moves a session's messages to its socket. It
// exists only while there is something to move.
type pump struct {
	mu      sync.Mutex // taken under any other lock
	running bool
	again   bool // there may be more than the running round saw
	stopped bool
	wg      sync.WaitGroup
}

// wake makes sure that the outbox is looked at again. It never blocks.
func (c *conn) wake() {
	p := &c.pump
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.again = true; !p.running && !p.stopped {
		p.running = true
		p.wg.Go(c.deliver)
	}
}

// next reports whether there is another round, and ends the pump if not.
func (p *pump) next(more bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running, p.again = (more || p.again) && !p.stopped, false
	return p.running
}

func (p *pump) busy() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.running
}

func (p *pump) stop() {
	p.mu.Lock()
	p.stopped = true
	p.mu.Unlock()
	p.wg.Wait()
}

// A filler encodes one round of a session's messages.
type filler struct {
	*session // whose mu is held

	out      []byte
	messages uint64 // in out
	payload  []byte
	entries  [64]Entry
	matched  []*subscription
}

var fillers = sync.Pool{New: func() any { return new(filler) }}

func (c *conn) deliver() {
	for more := false; c.pump.next(more); {
		var err error
		if more, err = c.fill(); err != nil {
			c.kick(packets.ErrQuotaExceeded, fmt.Errorf("deliver retained messages: %w", err))
			more = false
		}
		c.flush(true)
	}
}

// fill queues the next messages on the socket, and reports whether more may be
// ready. It gives the queue and the Feed turns, so that neither starves.
func (c *conn) fill() (more bool, err error) {
	s := c.session.Load()
	f := fillers.Get().(*filler)
	f.session = s
	s.mu.Lock()
	defer s.mu.Unlock()

	more = true
	for turns := 0; more && err == nil && len(f.out) < fillBytes && turns < 1024; turns++ {
		more, err = f.turn()
	}
	if s.feed.lost = s.feed.lost || err != nil; len(f.out) > 0 {
		c.socket.queue(f.out)
		c.b.sent.Add(f.messages)
	}
	if cap(f.out) <= 4*fillBytes {
		clear(f.matched[:cap(f.matched)])
		*f = filler{out: f.out[:0], payload: f.payload, matched: f.matched}
		fillers.Put(f)
	}
	return more, err
}

// turn sends a little, and reports whether it got anywhere.
func (f *filler) turn() (progress bool, err error) {
	if f.unsent > 0 {
		return f.resend(), nil
	}
	if f.roomLocked() <= 0 {
		return false, nil
	}
	if len(f.queue) > 0 && f.queue[0].replay != nil {
		return true, f.replay(f.queue[0].replay)
	}
	// Half of the room each, and with room for one, every other time.
	for n := min(64, (f.roomLocked()+int(f.count%2))/2); n > 0 && f.sendQueued(); n-- {
		progress = true
	}
	n, err := f.sendChanges(math.MaxUint64)
	return progress || n > 0 || f.sendQueued(), err
}

// resend repeats a flight of an earlier connection.
func (f *filler) resend() bool {
	i := len(f.flights) - f.unsent
	if i >= f.conn.window {
		return false
	}
	f.unsent--
	fl := f.flights[i]
	if fl.released {
		f.out = appendPubrel(f.out, packetID(fl.number))
		return true
	}
	sent := f.mayRead(fl.msg.Topic)
	if sent {
		f.out, sent = f.conn.appendPublish(f.out, fl.msg, fl.how, packetID(fl.number), true)
	}
	if !sent {
		f.landLocked(i)
	}
	return true
}

// sendQueued sends the head of the queue, if that is a message and there is room.
func (f *filler) sendQueued() bool {
	if len(f.queue) == 0 || f.queue[0].msg == nil || f.roomLocked() <= 0 || len(f.out) >= fillBytes {
		return false
	}
	it := f.queue[0]
	f.queue = dropFirst(f.queue)
	f.waiting--
	f.chargeLocked(-it.msg.size())
	if !it.msg.expired() {
		f.send(it.msg, flight{msg: it.msg, how: it.how})
	}
	return true
}

// sendChanges sends the Feed's changes up to a Seq, and returns how many it read.
func (f *filler) sendChanges(upTo uint64) (int, error) {
	if f.feed.follower == nil {
		return 0, nil
	}
	entries, err := f.read(f.feed.follower, upTo)
	for _, e := range entries {
		f.matched = slices.DeleteFunc(f.feed.subs.Match(f.matched[:0], e.Topic), func(sub *subscription) bool {
			return e.Seq <= sub.since
		})
		if len(f.matched) > 0 {
			how := merge(f.matched, 1, true)
			how.retain = how.retain || e.Seq <= f.feed.deletedAfter // a first pass that a reconnect cut short
			f.sendEntry(e, flight{how: how})
		}
	}
	return len(entries), err
}

// replay goes on with a first pass, and takes it off the queue at its end.
func (f *filler) replay(r *replay) error {
	if r.ofFeed {
		// Changes owed to the session's other filters go first: after the
		// current values they would be stale.
		if n, err := f.sendChanges(r.upTo); n > 0 || err != nil {
			return err
		}
	}
	entries, err := f.read(r.cursor, r.upTo)
	if len(entries) == 0 {
		f.queue = dropFirst(f.queue)
		r.sub.replays--
	}
	how := merge([]*subscription{r.sub}, 2, false)
	how.retain = true
	for _, e := range entries {
		if e.Seq <= r.after {
			continue
		}
		if r.after = e.Seq; r.ofFeed {
			how.qos = min(r.sub.qos, 1)
			f.sendEntry(e, flight{how: how, replayed: true})
		} else if topic.Match(r.sub.filter, e.Topic) {
			if m := f.b.retainedMessage(e); m != nil {
				how.qos = min(r.sub.qos, m.QoS)
				f.send(m, flight{msg: m, how: how})
			}
		}
	}
	return err
}

// read returns no more entries than there is room to send.
func (f *filler) read(c Cursor, upTo uint64) ([]Entry, error) {
	room := min(f.roomLocked(), len(f.entries))
	if room <= 0 {
		return nil, nil
	}
	n, err := c.Next(f.entries[:room], upTo)
	return f.entries[:n], err
}

func (f *filler) sendEntry(e Entry, fl flight) {
	f.payload, fl.seq = f.b.cfg.Feed.AppendPayload(f.payload[:0], e), e.Seq
	f.send(&Message{Topic: e.Topic, Payload: f.payload}, fl)
}

func (f *filler) send(m *Message, fl flight) {
	if !f.mayRead(m.Topic) { // also what was queued before a change of rights
		return
	}
	var fits bool
	if f.out, fits = f.conn.appendPublish(f.out, m, fl.how, packetID(f.count), false); !fits {
		f.b.dropped.Add(1)
		return
	}
	if f.messages++; fl.how.qos == 0 {
		return
	}
	fl.number = f.count
	f.count++
	f.flights = append(f.flights, fl)
	if fl.msg != nil {
		f.chargeLocked(fl.msg.size())
	}
}
