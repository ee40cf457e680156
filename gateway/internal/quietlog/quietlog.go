// Package quietlog keeps clients from flooding the log.
//
// # Guarantees
//
//   - Each message gets through in a burst of 20, then once in 5 seconds. A
//     flood of one does not silence another.
//   - Nor does one client silence another. Beyond that rate, a message gets through
//     if it has not been logged in ten minutes for its "client" or "device" at the host
//     of its "address". Such records have a burst of 20 and then one in 5 seconds for
//     each host, and a burst of 200 and then one a second in all.
//   - What is left out is counted, and the count is logged within 10 seconds
//     or by Close.
//   - Memory is bounded, however many different messages and clients there are.
//   - Text values are cut to 1 KiB, and one with the key "stack" to 16 KiB.
//
// Debug messages are not limited in rate, since whoever turns them on wants them all.
// Nor are those that are logged with a context from [Unlimited].
package quietlog

import (
	"context"
	"log/slog"
)

// A Handler filters and limits the records that it passes to another.
type Handler struct {
	next    slog.Handler
	level   slog.Leveler
	from    source   // from holds what the attributes given to WithAttrs say.
	limiter *limiter // shared with the handlers derived from this one
}

// New returns a handler that passes records of at least level to next,
// whatever next's own level.
func New(next slog.Handler, level slog.Leveler) *Handler {
	return &Handler{next: next, level: level, limiter: &limiter{out: next, budgets: map[string]*budget{}, newcomers: newNewcomers()}}
}

// Close logs the counts that are due and stops the timer. Later records are
// still limited, but what is left out of them is not reported.
func (h *Handler) Close() { h.limiter.close() }

type unlimitedKey struct{}

// Unlimited returns a context whose records are never left out as repeats. It is for
// what operators rely on finding, such as who did what.
func Unlimited(ctx context.Context) context.Context {
	return context.WithValue(ctx, unlimitedKey{}, true)
}

// Enabled implements [slog.Handler].
func (h *Handler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level.Level() }

// Handle implements [slog.Handler].
func (h *Handler) Handle(ctx context.Context, r slog.Record) error {
	short := slog.NewRecord(r.Time, r.Level, cut(r.Message, maxValue), r.PC)
	from := h.from
	for a := range r.Attrs {
		from = from.with(a)
	}
	if r.Level > slog.LevelDebug && ctx.Value(unlimitedKey{}) == nil && !h.limiter.allow(short.Message, from, r.Level) {
		return nil
	}
	for a := range r.Attrs {
		short.AddAttrs(shorten(a))
	}
	return h.next.Handle(ctx, short)
}

// WithAttrs implements [slog.Handler].
func (h *Handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	from := h.from
	for _, a := range attrs {
		from = from.with(a)
	}
	return &Handler{h.next.WithAttrs(shortenAll(attrs)), h.level, from, h.limiter}
}

// WithGroup implements [slog.Handler].
func (h *Handler) WithGroup(name string) slog.Handler {
	return &Handler{h.next.WithGroup(name), h.level, h.from, h.limiter}
}
