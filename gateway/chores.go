package gateway

import (
	"context"
	"slices"
	"sync"
	"time"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

const (
	// choreInterval divides a day, so that one round falls on midnight.
	choreInterval = 10 * time.Second
	trendSamples  = int(24 * time.Hour / choreInterval)
)

// chores is the work that goes by the clock and concerns the whole fleet.
type chores struct {
	fleet  *fleet
	ledger *ledger
	cancel context.CancelFunc
	wg     sync.WaitGroup
	swept  time.Time // when the long gone were last looked for

	mu    sync.Mutex
	trend []report.Sample
}

// startChores returns after the first round.
func startChores(f *fleet, l *ledger) *chores {
	ctx, cancel := context.WithCancel(context.Background())
	c := &chores{fleet: f, ledger: l, cancel: cancel, swept: time.Now()}
	c.round()
	c.wg.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Until(time.Now().Truncate(choreInterval).Add(choreInterval))):
				c.round()
			}
		}
	})
	return c
}

func (c *chores) close() {
	c.cancel()
	c.wg.Wait()
}

func (c *chores) round() {
	f, now := c.fleet, time.Now()
	c.ledger.update(now)

	f.mu.Lock()
	sample := report.Sample{Time: reportTime(now), Reporting: f.census.reporting, Total: f.census.total}
	after := f.cfg.Presence.ForgetAfter
	f.mu.Unlock()

	c.mu.Lock()
	c.trend = append(c.trend[max(0, len(c.trend)-trendSamples+1):], sample)
	c.mu.Unlock()

	if after > 0 && now.Sub(c.swept) >= min(after/10, time.Hour) {
		c.swept = now
		f.forgetLongGone(after)
	}
}

func (c *chores) samples() []report.Sample {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.trend)
}

// forgetLongGone forgets the unbound devices whose record has not changed for
// a time, on the run clock.
func (f *fleet) forgetLongGone(after time.Duration) {
	_, now := f.currentPeriod()
	forgotten := 0
	for e := range f.records.From("") {
		if r, _ := decodeRecord(e.Value); r.bound || r.reporting || now-r.at < after {
			continue
		}
		id, _ := wire.PresenceID(e.Key)
		f.mu.Lock()
		if d := f.devices[id]; d != nil && d.stored == e.Value && d.applied == d.event && f.forgetLocked(id) == nil {
			forgotten++
		}
		f.mu.Unlock()
	}
	if forgotten > 0 {
		f.log.Info("forgot devices that were long gone", "devices", forgotten, "forget_after", after)
	}
}
