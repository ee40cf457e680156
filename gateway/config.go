package gateway

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"example.com/rollcall/internal/tomlfile"
	"example.com/rollcall/internal/wire"
	"example.com/rollcall/ordering"
)

// Config is the content of gateway.toml. Start from [DefaultConfig] or
// [LoadConfig]; the zero value is not valid.
type Config struct {
	Listeners []Listener     `toml:"listeners"`
	Storage   StorageConfig  `toml:"storage"`
	Pool      PoolConfig     `toml:"pool"`
	Presence  PresenceConfig `toml:"presence"`
	Devices   []Rule         `toml:"devices"` // the first that matches applies
}

// A Listener is an address on which MQTT clients connect.
type Listener struct {
	Address string `toml:"address"` // host:port; port 0 takes a free one
	Type    string `toml:"type"`    // "tcp", which empty also means
}

// StorageConfig says where and how often records are written.
type StorageConfig struct {
	Path string `toml:"path"`

	// CommitInterval is the least gap between commits. Changes within it wait
	// and share the next one.
	CommitInterval time.Duration `toml:"commit_interval"`
}

// PoolConfig sizes the pool that evaluates events. Except for
// RetryRejectedAfter, the limits are those of [ordering.Config].
type PoolConfig struct {
	MinWorkers          int           `toml:"min_workers"`
	MaxWorkers          int           `toml:"max_workers"`
	MaxQueued           int           `toml:"max_queued"`
	MaxBlocked          int           `toml:"max_blocked"`
	MaxBlockedPerDevice int           `toml:"max_blocked_per_device"`
	GrowAfter           time.Duration `toml:"grow_after"`
	IdleTimeout         time.Duration `toml:"idle_timeout"`

	// RetryRejectedAfter is how soon a rejected device is evaluated afresh.
	// With 0, a rejection stands until the device's next event.
	RetryRejectedAfter time.Duration `toml:"retry_rejected_after"`
}

// PresenceConfig says what counts as a device.
type PresenceConfig struct {
	// IgnoreClients are globs for the client ids of tools, which get no record.
	IgnoreClients []string `toml:"ignore_clients"`

	// DefaultTTL is the lease that a tool's bind becomes when it disconnects cleanly.
	DefaultTTL time.Duration `toml:"default_ttl"`

	// MaxDevices caps the records kept. Past it, new devices are refused.
	MaxDevices int `toml:"max_devices"`
}

// A Rule says how the devices whose id fits the glob Match are evaluated.
type Rule struct {
	Match    string   `toml:"match"`
	Strategy Strategy `toml:"strategy"` // empty means AlwaysOn
	URL      string   `toml:"url"`      // HTTP only

	// Timeout is how long a device may be silent under Heartbeat, and how long
	// an answer may take under HTTP, where 0 means 5 s.
	Timeout time.Duration `toml:"timeout"`

	// OfflineGrace is how long a lost connection leaves the record unchanged.
	OfflineGrace time.Duration `toml:"offline_grace"`

	// TTL, unless 0, makes every bind and connect a lease.
	TTL time.Duration `toml:"ttl"`
}

// A Strategy decides whether a device is reporting.
type Strategy string

// The strategies that a [Rule] can name.
const (
	AlwaysOn  Strategy = "always_on" // while it is bound
	Heartbeat Strategy = "heartbeat" // while it is bound and was heard within the timeout
	HTTP      Strategy = "http"      // as a web service answers
)

// DefaultConfig returns the settings that apply without a file.
func DefaultConfig() Config {
	pool := ordering.DefaultConfig()
	return Config{
		Listeners: []Listener{{Address: "127.0.0.1:1883", Type: "tcp"}},
		Storage:   StorageConfig{Path: filepath.Join("data", "presence.db"), CommitInterval: 10 * time.Millisecond},
		Pool: PoolConfig{
			MinWorkers:          pool.MinWorkers,
			MaxWorkers:          pool.MaxWorkers,
			MaxQueued:           pool.MaxQueued,
			MaxBlocked:          pool.MaxBlocked,
			MaxBlockedPerDevice: pool.MaxBlockedPerKey,
			GrowAfter:           pool.GrowAfter,
			IdleTimeout:         pool.IdleTimeout,
			RetryRejectedAfter:  time.Second,
		},
		Presence: PresenceConfig{
			IgnoreClients: []string{"mosq-*", "mosqpub*", "mosqsub*", "mqttjs_*", "mqttx_*", "mqtt-explorer-*"},
			DefaultTTL:    5 * time.Minute,
			MaxDevices:    250_000,
		},
	}
}

// LoadConfig reads the file at path over the defaults and validates the
// result. Relative paths, the default ones too, start at the file's folder.
// The error has a line for each mistake.
func LoadConfig(path string) (Config, error) {
	cfg := DefaultConfig()
	if err := tomlfile.Load(path, &cfg); err != nil {
		return Config{}, err
	}
	if err := cfg.validate(path + ": "); err != nil {
		return Config{}, err
	}
	for _, p := range []*string{&cfg.Storage.Path} {
		if *p != "" && !filepath.IsAbs(*p) {
			*p = filepath.Join(filepath.Dir(path), *p)
		}
	}
	return cfg, nil
}

// Validate returns an error with a line for each value that is out of range or
// contradicts another. It opens no file and no port.
func (c Config) Validate() error { return c.validate("") }

func (c Config) validate(prefix string) error {
	var errs []error
	v := validator{prefix: prefix, errs: &errs}

	v.require(len(c.Listeners) > 0, "listeners", "must have an entry, or no client could connect")
	for i, l := range c.Listeners {
		l.validate(v.entry("listeners", i), c.Listeners[:i])
	}
	c.Storage.validate(v.table("storage"))
	c.Pool.validate(v.table("pool"))
	c.Presence.validate(v.table("presence"))
	for i, r := range c.Devices {
		r.validate(v.entry("devices", i))
	}
	return errors.Join(errs...)
}

func (l Listener) validate(v validator, earlier []Listener) {
	_, service, _ := net.SplitHostPort(l.Address)
	port, err := strconv.ParseUint(service, 10, 16)
	v.require(err == nil, "address", `must be a host and a port, such as "127.0.0.1:1883", not %q`, l.Address)
	taken := slices.ContainsFunc(earlier, func(e Listener) bool { return e.Address == l.Address })
	v.require(err != nil || port == 0 || !taken, "address", "repeats %q", l.Address)
	v.require(l.Type == "" || l.Type == "tcp", "type", `must be "tcp", not %q`, l.Type)
}

func (s StorageConfig) validate(v validator) {
	v.require(s.Path != "", "path", "must name a file")
	atLeast(v, "commit_interval", s.CommitInterval, 0)
}

func (p PoolConfig) validate(v validator) {
	atLeast(v, "min_workers", p.MinWorkers, 1)
	v.require(p.MinWorkers <= p.MaxWorkers, "min_workers", `is %d, more than "pool.max_workers", which is %d`, p.MinWorkers, p.MaxWorkers)
	atLeast(v, "max_queued", p.MaxQueued, 1)
	atLeast(v, "max_blocked", p.MaxBlocked, 1)
	atLeast(v, "max_blocked_per_device", p.MaxBlockedPerDevice, 0)
	atLeast(v, "grow_after", p.GrowAfter, 0)
	v.require(p.IdleTimeout > 0, "idle_timeout", "must be more than 0s, not %v", p.IdleTimeout)
	atLeast(v, "retry_rejected_after", p.RetryRejectedAfter, 0)
}

func (p PresenceConfig) validate(v validator) {
	v.lease("default_ttl", p.DefaultTTL)
	atLeast(v, "max_devices", p.MaxDevices, 1)
}

func (r Rule) validate(v validator) {
	v.require(r.Match != "", "match", `must be given; "*" matches every device`)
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

// A validator collects the mistakes in one table of a config.
type validator struct {
	prefix string // names the file, if there is one
	at     tomlfile.Key
	errs   *[]error // shared by all tables
}

func (v validator) table(name string) validator {
	v.at = v.at.Child(name)
	return v
}

func (v validator) entry(list string, i int) validator {
	v.at = v.at.Child(list).Entry(i)
	return v
}

// require records a mistake unless ok. The message continues the key's name.
func (v validator) require(ok bool, key, format string, args ...any) {
	if !ok {
		*v.errs = append(*v.errs, fmt.Errorf("%s%s %s", v.prefix, v.at.Child(key), fmt.Sprintf(format, args...)))
	}
}

func (v validator) lease(key string, ttl time.Duration) {
	v.require(wire.MinTTL <= ttl && ttl <= wire.MaxTTL, key, "must be from %v to %.0fh, not %v", wire.MinTTL, wire.MaxTTL.Hours(), ttl)
}

func atLeast[T int | time.Duration](v validator, key string, got, least T) {
	v.require(got >= least, key, "must be at least %v, not %v", least, got)
}
