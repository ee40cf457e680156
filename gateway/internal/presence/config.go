package presence

import (
	"context"
	"log/slog"
	"time"

	"example.com/rollcall/internal/selector"
	"example.com/rollcall/internal/timers"
	"example.com/rollcall/internal/wire"
	"example.com/rollcall/ordering"
)

// Config holds the settings that [Engine.ApplyConfig] can change.
type Config struct {
	// Rules are tried in order, and the first that matches a device applies. The
	// engine keeps the slice, so the caller must not change it afterwards.
	Rules []Rule

	// DefaultTTL is the lease that a tool's bind becomes when it disconnects cleanly.
	DefaultTTL time.Duration

	// MaxDevices caps the devices. Past it, the bind of a new one is refused.
	MaxDevices int

	// MaxAttributeBytes caps the attributes of all devices together. Past it, a
	// bind that adds to them is refused. It also caps the attributes that wait in
	// the pool; past that, the event is rejected.
	MaxAttributeBytes int

	// A device that loses its binding more than FlapCount times in FlapWindow is
	// flapping, until a window passes without a loss. A count of 0 is off.
	FlapCount  int
	FlapWindow time.Duration

	// Pool sizes the pool that evaluates events. The engine sets its OnPanic.
	Pool ordering.Config

	// RetryRejectedAfter is how soon a rejected device is evaluated afresh.
	// With 0, a rejection stands until the device's next event.
	RetryRejectedAfter time.Duration
}

// ruleFor returns the rule that applies to a device, and its position in Rules,
// counted from 1. The position of the default rule is 0.
func (c *Config) ruleFor(id string, labels wire.Labels) (rule *Rule, position int) {
	for i := range c.Rules {
		if c.Rules[i].Devices.Matches(id, labels) {
			return &c.Rules[i], i + 1
		}
	}
	return &defaultRule, 0
}

// A Rule says how some devices are evaluated.
type Rule struct {
	Devices  selector.Selector
	Strategy Strategy

	// URL tells the [Service] whom to ask under the strategy [External].
	URL string

	// Timeout is how long a device may be silent under [Heartbeat], and how long
	// the Service may take under [External].
	Timeout time.Duration

	// OfflineGrace is how long the loss of a link leaves the record unchanged.
	OfflineGrace time.Duration

	// TTL, unless it is 0, makes every bind a lease.
	TTL time.Duration
}

// defaultRule applies where no rule of the config does.
var defaultRule = Rule{Strategy: AlwaysOn}

// evaluatesLike reports whether the two rules give the same answer for a device.
func (r *Rule) evaluatesLike(other *Rule) bool {
	return r.Strategy == other.Strategy && r.Timeout == other.Timeout && r.URL == other.URL
}

// A Strategy decides whether a device is reporting.
type Strategy string

// The strategies have the names that a config file gives them.
const (
	AlwaysOn  Strategy = "always_on" // A device reports while it is bound.
	Heartbeat Strategy = "heartbeat" // It must also have been heard within the timeout.
	External  Strategy = "http"      // The [Service] decides.
)

// Dependencies are what an engine works with. They do not change while it runs.
type Dependencies struct {
	Store   Store
	Service Service
	Log     *slog.Logger

	// Clock is the run clock: the time that the gateway has been running, over all
	// its starts. No deadline draws nearer until its owner starts it.
	Clock *timers.Clock

	// OnEvaluation, if set, is told how long each event took from entering the
	// pool to having a result. For an event that skipped the empty pool it is called with zero,
	// under the engine's lock, so it must not block.
	OnEvaluation func(time.Duration)
}

// A Service answers for the devices whose strategy is [External].
type Service interface {
	// IsReporting may take its time, but must return when ctx ends.
	IsReporting(ctx context.Context, q Query) (bool, error)
}

// A Query asks a [Service] about a device.
type Query struct {
	Device string
	Rule   *Rule
	Event  EventKind
	Status Status // Status is what the bindings said when the event happened.
}
