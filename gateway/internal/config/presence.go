package config

import (
	"net/url"
	"time"

	"example.com/rollcall/gateway/internal/sources"
	"example.com/rollcall/internal/wire"
)

// PresenceConfig says what counts as a device.
type PresenceConfig struct {
	// IgnoreClients are globs for the client ids of tools, which get no record.
	IgnoreClients []string `toml:"ignore_clients"`

	// DefaultTTL is the lease that a tool's bind becomes when it disconnects cleanly.
	DefaultTTL time.Duration `toml:"default_ttl"`

	// MaxDevices caps the records kept. Past it, new devices are refused.
	MaxDevices int `toml:"max_devices"`

	// MaxAttributeBytes caps the attributes of all devices together. Past it, a
	// bind that adds to them is refused.
	MaxAttributeBytes int `toml:"max_attribute_bytes"`

	// A device that loses its binding more than FlapCount times in FlapWindow is
	// marked as flapping, until a window passes without a loss. A count of 0 is off.
	FlapCount  int           `toml:"flap_count"`
	FlapWindow time.Duration `toml:"flap_window"`

	// ForgetAfter, unless 0, forgets the devices that have been gone this long.
	ForgetAfter time.Duration `toml:"forget_after"`

	// Sources names the kinds of firmware whose status topics bind and unbind. With "sites",
	// the gateway also reads what uplinks write on its broker.
	Sources []string `toml:"sources"`
}

func (p PresenceConfig) validate(v validator) {
	v.lease("default_ttl", p.DefaultTTL)
	atLeast(v, "max_devices", p.MaxDevices, 1)
	atLeast(v, "max_attribute_bytes", p.MaxAttributeBytes, 0)
	v.require(0 <= p.FlapCount && p.FlapCount <= 100, "flap_count", "must be from 1 to 100, or 0 for off, not %d", p.FlapCount)
	v.require(p.FlapWindow > 0, "flap_window", "must be more than 0s, not %v", p.FlapWindow)
	v.require(p.ForgetAfter == 0 || p.ForgetAfter >= time.Second, "forget_after", "must be at least 1s, or 0s for off, not %v", p.ForgetAfter)
	v.sourceNames(p.Sources)
}

// A Rule says how the devices are evaluated whose id fits the glob Match, and that have
// all of the Labels. It needs one of the two.
type Rule struct {
	Match    string      `toml:"match"`
	Labels   wire.Labels `toml:"labels"`
	Strategy Strategy    `toml:"strategy"` // An empty strategy means AlwaysOn.
	URL      string      `toml:"url"`      // Only the strategy HTTP takes a URL.

	// Timeout is how long a device may be silent under Heartbeat, and how long
	// an answer may take under HTTP, where 0 means 5 s.
	Timeout time.Duration `toml:"timeout"`

	// OfflineGrace is how long a lost connection leaves the record unchanged.
	OfflineGrace time.Duration `toml:"offline_grace"`

	// TTL, unless 0, makes every bind and connect a lease.
	TTL time.Duration `toml:"ttl"`
}

func (r Rule) validate(v validator) {
	v.require(r.Match != "" || r.Labels != "", "match", `must be given; "*" matches every device`)
	atLeast(v, "offline_grace", r.OfflineGrace, 0)
	if r.TTL != 0 {
		v.lease("ttl", r.TTL)
	}
	switch r.Strategy {
	case "", AlwaysOn:
		v.require(r.URL == "", "url", "needs strategy = %q", HTTP)
		v.require(r.Timeout == 0, "timeout", "needs strategy = %q or %q", Heartbeat, HTTP)
	case Heartbeat:
		v.require(r.URL == "", "url", "needs strategy = %q", HTTP)
		v.require(r.Timeout > 0, "timeout", `must be more than 0s for strategy %q, such as "90s"`, Heartbeat)
	case HTTP:
		// The URL may hold a password, so the message leaves it out.
		u, err := url.Parse(r.URL)
		ok := err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
		v.require(ok, "url", "must be an http:// or https:// URL for strategy %q", HTTP)
		atLeast(v, "timeout", r.Timeout, 0)
	default:
		v.require(false, "strategy", "must be %q, %q or %q, not %q", AlwaysOn, Heartbeat, HTTP, r.Strategy)
	}
}

// A Strategy decides whether a device is reporting.
type Strategy string

// The strategies that a [Rule] can name.
const (
	AlwaysOn  Strategy = "always_on" // A device reports while it is bound.
	Heartbeat Strategy = "heartbeat" // It must also have been heard within the timeout.
	HTTP      Strategy = "http"      // A web service decides.
)

// A Source is a preset with other topics or ids, or a kind of firmware that has none.
type Source = sources.Source

func (c Config) validateSources(v validator) {
	sources.Check(c.Presence.Sources, c.Sources, func(i int, key, problem string) {
		v.entry("sources", i).require(false, key, "%s", problem)
	})
}

// HomeAssistantConfig shows devices in Home Assistant, as connectivity sensors.
type HomeAssistantConfig struct {
	Discovery bool     `toml:"discovery"`
	Prefix    string   `toml:"prefix"`  // Home Assistant's discovery topics start with this prefix.
	Devices   []string `toml:"devices"` // These globs choose the devices. Without any, all are shown.

	// Labels narrows the choice to the devices that have them all.
	Labels wire.Labels `toml:"labels"`
}
