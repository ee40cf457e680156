package ordering

import (
	"fmt"
	"time"
)

// Config sizes a [Pool]. Start from [DefaultConfig]: the zero value is not valid.
type Config struct {
	// MinWorkers is the starting size. Idle workers retire down to it.
	MinWorkers int

	// MaxWorkers is the size that the pool never grows past.
	MaxWorkers int

	// MaxQueued caps the tasks waiting only for a worker. One more adds a
	// worker and is accepted; at MaxWorkers, Submit returns [ErrQueueFull].
	MaxQueued int

	// MaxBlocked caps the tasks waiting behind an earlier task of their key.
	// Past it, Submit returns [ErrBlockedFull].
	MaxBlocked int

	// MaxBlockedPerKey keeps one key from using up MaxBlocked. Past it, Submit
	// returns [ErrKeyFull]. Zero is off.
	MaxBlockedPerKey int

	// GrowAfter also adds workers while the oldest ready task has waited this
	// long, in steps at least this far apart. Zero is off: a few slow keys can
	// then stall the rest until MaxQueued tasks are waiting.
	GrowAfter time.Duration

	// IdleTimeout is how long a worker above MinWorkers may idle.
	IdleTimeout time.Duration

	// OnPanic is told of a task that panicked, or that called [runtime.Goexit],
	// for which value is an error. It runs on the task's worker, before the
	// key's next task, and must not panic itself. When it is nil, the panic is
	// logged through [log/slog.Default].
	OnPanic func(value any, stack []byte)
}

// DefaultConfig returns settings that suit many short tasks, some of which
// wait on the network.
func DefaultConfig() Config {
	return Config{
		MinWorkers:       4,
		MaxWorkers:       256,
		MaxQueued:        100_000,
		MaxBlocked:       100_000,
		MaxBlockedPerKey: 1024,
		GrowAfter:        10 * time.Millisecond,
		IdleTimeout:      30 * time.Second,
	}
}

// Validate returns an error that names the first field out of range, or nil.
func (c Config) Validate() error {
	switch {
	case c.MinWorkers < 1:
		return fmt.Errorf("MinWorkers is %d; it must be at least 1", c.MinWorkers)
	case c.MaxWorkers < c.MinWorkers:
		return fmt.Errorf("MaxWorkers is %d; it must be at least MinWorkers (%d)", c.MaxWorkers, c.MinWorkers)
	case c.MaxQueued < 1:
		return fmt.Errorf("MaxQueued is %d; it must be at least 1", c.MaxQueued)
	case c.MaxBlocked < 1:
		return fmt.Errorf("MaxBlocked is %d; it must be at least 1", c.MaxBlocked)
	case c.MaxBlockedPerKey < 0:
		return fmt.Errorf("MaxBlockedPerKey is %d; it must be positive, or 0 for off", c.MaxBlockedPerKey)
	case c.GrowAfter < 0:
		return fmt.Errorf("GrowAfter is %v; it must be positive, or 0 for off", c.GrowAfter)
	case c.IdleTimeout <= 0:
		return fmt.Errorf("IdleTimeout is %v; it must be positive", c.IdleTimeout)
	}
	return nil
}
