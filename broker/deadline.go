package broker

import (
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
	mu sync.Mutex
	// read and write are zero unless that operation is under way, and has a limit.
	read, write moment
	// The timer is left running when an operation ends, since the next one's deadline is
	// nearly always later. It rings at ringsAt, which is zero if it is not running.
	timer   timers.Timer[*socket] // The alarms' lock guards timer, but for its Owner, which is fixed.
	ringsAt moment
}

// alarms holds the timers of all sockets, in a fifth of the memory that the runtime's would take.
type alarms struct {
	mu    sync.Mutex
	queue *timers.Queue[*socket]
}

func (a *alarms) init() {
	// The queue calls this with mu held, and ring takes locks that come before mu. So ring gets a goroutine.
	a.queue = timers.New(timers.NewClock(0).Start(), &a.mu, func(s *socket) { go s.deadlines.ring() })
}

func (a *alarms) set(t *timers.Timer[*socket], at moment) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.queue.Set(t, at)
}

func (a *alarms) stop(t *timers.Timer[*socket]) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.queue.Stop(t)
}

func (a *alarms) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.queue.Close()
}

func (d *deadlines) socket() *socket { return d.timer.Owner }

// startRead limits a read that is about to begin. endRead must follow.
func (d *deadlines) startRead(limit time.Duration) { d.set(&d.read, d.after(limit)) }

func (d *deadlines) endRead() { d.set(&d.read, 0) }

// startWrite and endWrite do the same for a write.
func (d *deadlines) startWrite(limit time.Duration) { d.set(&d.write, d.after(limit)) }

func (d *deadlines) endWrite() { d.set(&d.write, 0) }

// after never returns zero.
func (d *deadlines) after(limit time.Duration) moment {
	return max(d.socket().deps.now()+min(limit, forever), 1)
}

func (d *deadlines) set(deadline *moment, at moment) {
	d.mu.Lock()
	defer d.mu.Unlock()
	*deadline = at
	d.ringByLocked(at)
}

func (d *deadlines) ringByLocked(at moment) {
	if at == 0 || d.ringsAt != 0 && d.ringsAt <= at {
		return
	}
	d.ringsAt = at
	d.socket().deps.alarms.set(&d.timer, at)
}

func (d *deadlines) ring() {
	readPassed := d.enforce()
	if readPassed {
		d.socket().unpark()
	}
}

func (d *deadlines) enforce() (readPassed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ringsAt = 0
	d.enforceLocked(d.write, d.socket().nc.SetWriteDeadline)
	return d.enforceLocked(d.read, d.socket().nc.SetReadDeadline)
}

func (d *deadlines) enforceLocked(deadline moment, set func(time.Time) error) (passed bool) {
	switch now := d.socket().deps.now(); {
	case deadline == 0:
	case deadline > now:
		d.ringByLocked(deadline)
	case d.socket().deps.catchingUp():
		d.ringByLocked(now + timers.PostponeInterval)
	default:
		_ = set(time.Now())
		return true
	}
	return false
}

// stop keeps the timer from holding a closed connection in memory.
func (d *deadlines) stop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.read, d.write = 0, 0
	d.socket().deps.alarms.stop(&d.timer)
}
