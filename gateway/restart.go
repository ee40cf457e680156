package gateway

import (
	"fmt"
	"time"

	"example.com/rollcall/gateway/internal/uptime"
	"example.com/rollcall/internal/timers"
	"example.com/rollcall/internal/wire"
)

// A waiter is a loaded device that has something to do once the clock runs.
type waiter struct {
	*device
	lease hold // without a ttl if it has none
	grace bool
}

// restore loads the devices, and unbinds those that only a connection held.
// Nothing else runs yet.
func (f *fleet) restore() (waiting []waiter, err error) {
	last := run{period: uptime.Period{Date: uptime.DateOf(time.Now())}}
	if e := f.state.Get(runKey); e != nil {
		if last, err = decodeRun(e.Value); err != nil {
			return nil, err
		}
	}
	// A record may be later than the clock that was last stored.
	f.period, f.clock.stored = last.period, max(last.clock, last.period.Start)
	for e := range f.records.From("") {
		r, err := decodeRecord(e.Value)
		if err != nil {
			return nil, fmt.Errorf("load %q: %w", e.Key, err)
		}
		f.clock.stored = max(f.clock.stored, r.at)
		f.census.add(r, +1)
	}
	f.state.Put(runKey, run{clock: f.clock.stored, period: f.period}.encode())

	n, _ := f.records.Size()
	f.devices = make(map[string]*device, n)
	holds, err := f.loadHolds()
	if err != nil {
		return nil, err
	}
	for e := range f.records.From("") {
		r, _ := decodeRecord(e.Value)
		d := f.addLocked(e.Key)
		d.stored, d.via, d.loss, d.silent = e.Value, r.via, r.loss, r.reason == wire.Silent && d.rule.Strategy == Heartbeat
		f.setAttributesLocked(d, r.attributes)
		if r.flapping {
			d.timed().calmAt = f.clock.stored + f.cfg.Presence.FlapWindow
			waiting = append(waiting, waiter{device: d})
		}
		if r.loss == wire.LeaseExpired && d.rule.TTL > 0 && r.via != "" {
			d.timed().owner = r.via // who can revive it
		}
		h, held := holds[e.Key]
		delete(holds, e.Key)

		switch {
		case h.ttl > 0:
			waiting = append(waiting, waiter{device: d, lease: h})
		case r.bound:
			if d.loss = wire.Restart; held {
				d.loss = h.loss
			} else if last.stopped {
				d.loss = wire.Shutdown
			}
			if d.rule.OfflineGrace > 0 {
				waiting = append(waiting, waiter{device: d, grace: true})
			} else {
				f.putLocked(d, d.status())
			}
		case r.undecided():
			waiting = append(waiting, waiter{device: d})
		}
	}
	// A run can end between a lease and its device's first record.
	for topic, h := range holds {
		if h.ttl > 0 {
			waiting = append(waiting, waiter{device: f.addLocked(topic), lease: h})
		}
	}
	return waiting, nil
}

func (f *fleet) loadHolds() (map[string]hold, error) {
	holds := map[string]hold{}
	for e := range f.holds.From("") {
		h, err := decodeHold(e.Value)
		if err != nil {
			return nil, fmt.Errorf("load the lease of %q: %w", e.Key, err)
		}
		if holds[e.Key] = h; h.ttl == 0 {
			f.holds.Delete(e.Key) // a grace is kept only from a stop to the next start
		}
	}
	return holds, nil
}

// resume starts the run clock where it stood, and with it leases and graces.
func (f *fleet) resume(waiting []waiter) {
	f.mu.Lock()
	defer f.mu.Unlock()
	clock := f.clock.stored
	f.timers, f.clock.started = timers.New(timers.NewClock(clock).Start(), &f.mu, f.dueLocked), clock
	f.scheduleClockLocked()
	for _, w := range waiting {
		d, t := w.device, w.timed()
		switch {
		case w.grace:
			d.heard, t.owner, t.graceEnds = clock, d.via, clock+d.rule.OfflineGrace
		case w.lease.ttl > 0:
			f.setTTLLocked(d, w.lease.ttl)
			t.owner, t.storedEnds, d.via = w.lease.owner, w.lease.ends, w.lease.via
			d.heard = min(w.lease.ends-w.lease.ttl, clock)
		}
		if d.leased() || d.record().undecided() {
			f.oweLocked(d, recheckEvent)
		}
		f.scheduleLocked(d)
	}
	f.feedPoolLocked()
}

// stop refuses further events and stores what each device is left as. It goes
// round the pool and the strategy, either of which could hold it up.
func (f *fleet) stop() {
	f.mu.Lock()
	f.stopped = true
	f.timers.Close()
	f.storeClockLocked()
	for _, d := range f.devices {
		f.parkLocked(d)
	}
	f.mu.Unlock()

	f.cancel()
	f.pool.Close()
	f.asker.client.CloseIdleConnections()
}

func (f *fleet) parkLocked(d *device) {
	s, unevaluated := d.status(), d.applied < d.event
	// What only the http strategy could say stays unsaid until the next start.
	unknown := d.rule.Strategy == HTTP && s.bound
	switch {
	case d.leased():
		if d.leaseEnds() != d.deadlines.storedEnds {
			f.storeLeaseLocked(d, withRecord)
		}
	case s.bound && d.rule.OfflineGrace > 0 && (!unknown || d.record().bound):
		if d.inGrace() {
			f.holds.Put(d.topic, hold{loss: d.loss}.encode())
		}
	case s.bound:
		d.loss, s.bound = wire.Shutdown, false
		f.putLocked(d, s.denied(wire.Shutdown))
		return
	}
	if unevaluated && !unknown {
		f.putLocked(d, s)
	}
}
