package broker

import (
	"net"
	"sync"
	"time"

	"example.com/rollcall/internal/timers"
)

// deadlines limits how long a socket's read and its write may wait.
//
// They are not set on the socket until they have passed. If the process has been
// stalled, the socket would fail a read although the client's packet lies waiting, and
// a WebSocket cannot be read again after that.
type deadlines struct {
	nc         net.Conn
	catchingUp func() bool

	mu sync.Mutex
	// read and write are zero unless that operation is under way, and has a limit.
	read, write time.Time
	// The timer is left running when an operation ends, since the next one's deadline is
	// nearly always later. It rings at ringsAt, which is zero if it is not running.
	timer   *time.Timer
	ringsAt time.Time
}

// setRead sets the deadline of a read that is about to begin. The zero time ends it.
func (d *deadlines) setRead(at time.Time) { d.set(&d.read, at) }

// setWrite does for a write what setRead does for a read.
func (d *deadlines) setWrite(at time.Time) { d.set(&d.write, at) }

func (d *deadlines) set(deadline *time.Time, at time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	*deadline = at
	d.ringByLocked(at)
}

func (d *deadlines) ringByLocked(at time.Time) {
	if at.IsZero() || !d.ringsAt.IsZero() && !d.ringsAt.After(at) {
		return
	}
	d.ringsAt = at
	if d.timer == nil {
		d.timer = time.AfterFunc(time.Until(at), d.ring)
	} else {
		d.timer.Reset(time.Until(at))
	}
}

func (d *deadlines) ring() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ringsAt = time.Time{}
	d.enforceLocked(d.read, d.nc.SetReadDeadline)
	d.enforceLocked(d.write, d.nc.SetWriteDeadline)
}

func (d *deadlines) enforceLocked(deadline time.Time, set func(time.Time) error) {
	switch now := time.Now(); {
	case deadline.IsZero():
	case deadline.After(now):
		d.ringByLocked(deadline)
	case d.catchingUp():
		d.ringByLocked(now.Add(timers.PostponeInterval))
	default:
		_ = set(deadline)
	}
}

// stop keeps the timer from holding a closed connection in memory.
func (d *deadlines) stop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timer != nil {
		d.timer.Stop()
	}
}
