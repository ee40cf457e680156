package quietlog

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	burst       = 20
	refill      = 5 * time.Second
	reportAfter = 10 * time.Second

	// maxMessages caps the messages that have a budget of their own. Past it,
	// new ones share the budget of otherMessages.
	maxMessages   = 1024
	otherMessages = "(other messages)"
)

// A bucket is a token bucket. The zero bucket is full.
type bucket struct{ fullAt time.Time }

// take returns the bucket with one token less, and whether it had one. It holds size
// tokens, and gains one in each interval.
func (b bucket) take(now time.Time, size int, interval time.Duration) (bucket, bool) {
	spent := max(b.fullAt.Sub(now), 0) + interval
	return bucket{now.Add(spent)}, spent <= time.Duration(size)*interval
}

func (b bucket) full(now time.Time) bool { return b.fullAt.Before(now) }

// A budget limits one message.
type budget struct {
	tokens  bucket
	leftOut int // counts the records left out since the last report
	level   slog.Level
}

type limiter struct {
	out     slog.Handler
	reports sync.WaitGroup // counts the timer until it has reported or is stopped

	mu        sync.Mutex
	budgets   map[string]*budget
	newcomers *newcomers
	timer     *time.Timer // nil unless a report is due
	closed    bool
}

// allow reports whether message may be logged now, and counts it if not.
func (l *limiter) allow(message string, from source, level slog.Level) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	b, now := l.budgetLocked(message), time.Now()
	tokens, ok := b.tokens.take(now, burst, refill)
	if ok {
		b.tokens = tokens
	}
	if ok || l.newcomers.admit(message, from, now) {
		l.newcomers.remember(message, from, now)
		return true
	}
	b.leftOut++
	b.level = max(b.level, level)
	if l.timer == nil && !l.closed {
		l.reports.Add(1)
		l.timer = time.AfterFunc(reportAfter, l.report)
	}
	return false
}

func (l *limiter) budgetLocked(message string) *budget {
	if l.budgets[message] == nil && len(l.budgets) >= maxMessages {
		message = otherMessages
	}
	if l.budgets[message] == nil {
		l.budgets[message] = new(budget)
	}
	return l.budgets[message]
}

func (l *limiter) report() {
	defer l.reports.Done()
	for _, r := range l.takeCounts() {
		_ = l.out.Handle(context.Background(), r) // there is nowhere to log that
	}
}

// takeCounts returns a record for each message that was left out, and forgets the messages
// that have gone quiet.
func (l *limiter) takeCounts() (records []slog.Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timer = nil
	now := time.Now()
	for _, message := range slices.Sorted(maps.Keys(l.budgets)) {
		switch b := l.budgets[message]; {
		case b.leftOut > 0:
			r := slog.NewRecord(now, b.level, "left repeats out of the log", 0)
			r.AddAttrs(slog.String("message", message), slog.Int("count", b.leftOut))
			records = append(records, r)
			*b = budget{tokens: b.tokens}
		case b.tokens.full(now):
			delete(l.budgets, message)
		}
	}
	return records
}

func (l *limiter) close() {
	l.mu.Lock()
	l.closed = true
	due := l.timer != nil && l.timer.Stop()
	l.mu.Unlock()
	if due {
		l.report()
	}
	l.reports.Wait()
}
