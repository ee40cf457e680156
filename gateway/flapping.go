package gateway

import (
	"slices"
	"time"
)

// duplicateTakeovers is how many takeovers within a flap window show that two
// clients have one id. A single client takes over from itself now and then.
const duplicateTakeovers = 3

// within drops the times that are a window old.
func within(times []time.Duration, now, window time.Duration) []time.Duration {
	return slices.DeleteFunc(times, func(at time.Duration) bool { return now-at >= window })
}

// countLossLocked follows the loss of d's last binding, hidden by a grace or not.
func (f *fleet) countLossLocked(d *device) {
	count, window := f.cfg.Presence.FlapCount, f.cfg.Presence.FlapWindow
	now, last := max(f.timers.Now(), 1), d.lastLoss
	d.lastLoss = now
	// One that was flapping before a restart has no last loss.
	if count == 0 || !d.flapping() && (last == 0 || now-last >= window) {
		return // as for nearly all, which so need no memory for it
	}
	t := d.timed()
	if !d.flapping() {
		if t.losses = append(within(t.losses, now, window), last); len(t.losses) < count {
			return
		}
	}
	t.losses, t.calmAt = nil, now+window
	f.scheduleLocked(d)
}

func (d *device) flapping() bool { return d.deadlines != nil && d.deadlines.calmAt > 0 }

// A contest is the latest takeovers of a client id. It passes from each
// connection to the next.
type contest struct {
	times     []time.Duration // never empty
	rival     string          // the address that it was last taken from
	duplicate bool            // reported, with no quiet window between takeovers since
}

func (f *fleet) countTakeoverLocked(p, previous *peer) {
	c, known, now := previous.contest, f.duplicateLocked(previous), f.timers.Now()
	if c == nil {
		c = new(contest)
	}
	c.times = append(within(c.times[max(0, len(c.times)-duplicateTakeovers+1):], now, f.cfg.Presence.FlapWindow), now)
	c.rival, p.contest = previous.address, c
	if c.duplicate = known || len(c.times) == duplicateTakeovers; c.duplicate {
		f.contested[p.client] = p
	}
	if c.duplicate && !known {
		f.duplicateIDs++
		f.log.Warn("duplicate client id: two connections keep taking it from each other",
			"client", p.client, "address", p.address, "other", c.rival)
	}
}

// duplicateLocked holds until a flap window passes without a takeover.
func (f *fleet) duplicateLocked(p *peer) bool {
	c := p.contest
	return c != nil && c.duplicate && f.timers.Now()-c.times[len(c.times)-1] < f.cfg.Presence.FlapWindow
}
