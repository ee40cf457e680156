// Package retention forgets the devices that have been gone for a long time. It
// finds them in the records, and then asks the engine as an operator would.
package retention

import (
	"log/slog"
	"sync/atomic"
	"time"

	"example.com/rollcall/gateway/internal/records"
)

// An Engine forgets a device unless something has happened to it after a time on
// the run clock, and reports whether it did.
type Engine interface {
	ForgetIfUnchangedSince(id string, since time.Duration) bool
}

// A Sweeper applies presence.forget_after.
type Sweeper struct {
	records records.Records
	engine  Engine
	log     *slog.Logger

	forgetAfter atomic.Int64
	// sweptAt is when the records were last gone through. Only Update uses it.
	sweptAt time.Time
}

// New returns a sweeper that forgets the devices that have been gone for
// forgetAfter, on the run clock. With 0 it forgets none.
func New(forgetAfter time.Duration, r records.Records, engine Engine, log *slog.Logger) *Sweeper {
	s := &Sweeper{records: r, engine: engine, log: log, sweptAt: time.Now()}
	s.ApplyConfig(forgetAfter)
	return s
}

// ApplyConfig sets a new limit. It may be called beside Update.
func (s *Sweeper) ApplyConfig(forgetAfter time.Duration) { s.forgetAfter.Store(int64(forgetAfter)) }

// Update sweeps if a tenth of the limit, or an hour, has passed since the last
// sweep. Its owner calls it every few seconds, from one goroutine.
func (s *Sweeper) Update(now time.Time) {
	after := time.Duration(s.forgetAfter.Load())
	if after == 0 || now.Sub(s.sweptAt) < min(after/10, time.Hour) {
		return
	}
	s.sweptAt = now
	since, forgotten := s.records.Clock.Now()-after, 0
	for id := range s.records.Table.GoneSince(since) {
		if s.engine.ForgetIfUnchangedSince(id, since) {
			forgotten++
		}
	}
	if forgotten > 0 {
		s.log.Info("forgot devices that were long gone", "devices", forgotten, "forget_after", after)
	}
}
