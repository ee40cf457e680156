package broker

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.com/rollcall/broker/internal/codec"
)

const (
	// A packet with a body of more than largePacketSize bytes needs room in the intake.
	largePacketSize = 4 << 10

	// While others wait for room, a client has maxIntakeTime to send the rest of its packet.
	maxIntakeTime = 10 * time.Second

	// maxIntakeWait is how long a packet may wait for room. Its connection is not read meanwhile,
	// so this bounds how late the broker learns that the client is gone.
	maxIntakeWait = time.Minute

	// intakeCheckInterval is how often a packet that waits checks those two times.
	intakeCheckInterval = time.Second
)

// An intake bounds the memory of the large packets that are being read and handled. A packet
// that does not fit is left in its socket until it does, and smaller ones go first.
type intake struct {
	limits     *Limits
	catchingUp func() bool

	mu        sync.Mutex
	usedBytes int            // usedBytes is the size of the packets that have room. It is at most maxBytes.
	waiting   []*largePacket // waiting is in the order of size, and then of arrival.
	reading   []*largePacket // reading has those that have room and are not yet whole, oldest first.
}

// A largePacket is one connection's claim to room in the intake.
type largePacket struct {
	conn *conn
	size int

	admitted   chan struct{} // admitted is closed once the packet has room.
	admittedAt time.Time     // admittedAt is zero until then. The intake's lock guards it.
}

func (in *intake) maxBytes() int { return max(in.limits.MaxQueuedBytes/2, 2*in.limits.MaxPacketSize) }

// enter queues a packet that c is about to read. Await and leave must follow.
func (in *intake) enter(c *conn, size int) *largePacket {
	p := &largePacket{conn: c, size: size, admitted: make(chan struct{})}
	in.mu.Lock()
	defer in.mu.Unlock()
	i, _ := slices.BinarySearchFunc(in.waiting, size+1, func(p *largePacket, size int) int { return cmp.Compare(p.size, size) })
	in.waiting = slices.Insert(in.waiting, i, p)
	in.admitLocked()
	return p
}

func (in *intake) admitLocked() {
	for len(in.waiting) > 0 && in.usedBytes+in.waiting[0].size <= in.maxBytes() {
		p := in.waiting[0]
		in.waiting, in.reading = dropFirst(in.waiting), append(in.reading, p)
		in.usedBytes += p.size
		p.admittedAt = time.Now()
		close(p.admitted)
	}
}

// await returns nil once p has room. The wait does not count against the client's keepalive.
func (in *intake) await(p *largePacket) error {
	select {
	case <-p.admitted:
		return nil
	default:
	}
	p.conn.endBatch() // The answers to the client's earlier packets do not wait.
	// The wait is counted in ticks, so that a stall of the process counts as one tick however long it is.
	ticker := time.NewTicker(intakeCheckInterval)
	defer ticker.Stop()
	for range maxIntakeWait / intakeCheckInterval {
		select {
		case <-p.admitted:
			return nil
		case <-p.conn.ended.done():
			return errInterrupted
		case <-ticker.C:
			in.evictSlow()
		}
	}
	return fmt.Errorf("%w: %w, and a large packet found no room for %v", codec.QuotaExceeded, in.limitError(), maxIntakeWait)
}

// evictSlow ends the connection that has taken longest over its packet, if that is too long.
func (in *intake) evictSlow() {
	if in.catchingUp() {
		return
	}
	in.mu.Lock()
	if len(in.reading) == 0 || time.Since(in.reading[0].admittedAt) < maxIntakeTime {
		in.mu.Unlock()
		return
	}
	slow := in.reading[0].conn
	in.reading = dropFirst(in.reading)
	in.mu.Unlock()
	slow.kick(codec.QuotaExceeded, fmt.Errorf("%w, and the client is slow to send a large packet", in.limitError()))
}

func (in *intake) limitError() error {
	return &LimitError{"max_queued_bytes", in.limits.MaxQueuedBytes}
}

// arrived notes that p is whole, so that the time it takes to handle is not held against its client.
func (in *intake) arrived(p *largePacket) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.reading = without(in.reading, p)
}

// leave gives up the room of p, or its place in the line.
func (in *intake) leave(p *largePacket) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if p.admittedAt.IsZero() {
		in.waiting = without(in.waiting, p)
		return
	}
	in.reading = without(in.reading, p)
	in.usedBytes -= p.size
	in.admitLocked()
}

func without(packets []*largePacket, p *largePacket) []*largePacket {
	return slices.DeleteFunc(packets, func(other *largePacket) bool { return other == p })
}
