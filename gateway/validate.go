package gateway

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/rollcall/internal/accounts"
	"example.com/rollcall/internal/sources"
	"example.com/rollcall/internal/tomlfile"
	"example.com/rollcall/internal/wire"
)

// Validate returns an error with a line for each value that is out of range or
// contradicts another. It opens no file and no port.
func (c Config) Validate() error { return c.validate("") }

func (c Config) validate(prefix string) error {
	var errs []error
	v := validator{prefix: prefix, errs: &errs}

	v.require(len(c.Listeners) > 0, "listeners", "must have an entry, or no client could connect")
	for i, l := range c.Listeners {
		l.validate(v.entry("listeners", i), c.Listeners[:i], c.Auth)
	}
	c.HTTP.validate(v.table("http"), c.Auth)
	atLeast(v.table("uptime"), "keep_days", c.Uptime.KeepDays, 1)
	atLeast(v.table("uptime"), "max_bytes", c.Uptime.MaxBytes, 1<<20)
	c.Storage.validate(v.table("storage"))
	c.Pool.validate(v.table("pool"))
	c.Presence.validate(v.table("presence"))
	for i, r := range c.Devices {
		r.validate(v.entry("devices", i))
	}
	for i, s := range c.customSources() {
		s.Check(func(key, problem string) { v.entry("sources", i).require(false, key, "%s", problem) })
	}
	v.table("home_assistant").topicPrefix("prefix", c.HomeAssistant.Prefix)
	for i, u := range c.Auth.Users {
		u.validate(v.table("auth").entry("users", i))
	}
	c.Uplink.validate(v.table("uplink"))
	c.Limits.validate(v.table("limits"))
	_, err := c.Log.level()
	v.table("log").require(err == nil, "level", `must be "debug", "info", "warn" or "error", not %q`, c.Log.Level)
	return errors.Join(errs...)
}

func (l Listener) validate(v validator, earlier []Listener, auth AuthConfig) {
	port, ok := v.address(l.Address, "127.0.0.1:1883")
	taken := slices.ContainsFunc(earlier, func(e Listener) bool { return e.Address == l.Address })
	v.require(!ok || port == 0 || !taken, "address", "repeats %q", l.Address)
	v.require(slices.Contains([]string{"", "tcp", "tls", "ws", "wss"}, l.Type), "type", `must be "tcp", "tls", "ws" or "wss", not %q`, l.Type)
	if l.encrypted() {
		v.require(l.CertFile != "", "cert_file", "must be given for type %q", l.Type)
		v.require(l.KeyFile != "", "key_file", "must be given for type %q", l.Type)
	} else {
		v.require(l.CertFile+l.KeyFile+l.ClientCAFile == "", "type", `must be "tls" or "wss" for cert_file, key_file or client_ca_file to apply`)
	}
	v.require(l.webSocket() || len(l.Origins) == 0, "origins", `needs type = "ws" or "wss"`)
	if anonymous := l.anonymous(auth); l.ClientCAFile != "" {
		v.require(!anonymous, "allow_anonymous", "contradicts client_ca_file, which requires a certificate of every client")
	} else {
		v.require(!ok || anonymous || auth.PasswordFile != "", "address", "%q would let nobody in: set auth.password_file or "+
			"the listener's client_ca_file, or allow_anonymous = true to admit anyone who can reach it", l.Address)
	}
}

func (h HTTPConfig) validate(v validator, auth AuthConfig) {
	v.require((h.CertFile == "") == (h.KeyFile == ""), "cert_file", `and "http.key_file" go together`)
	if h.Address != "" {
		_, ok := v.address(h.Address, "127.0.0.1:8383")
		v.require(!ok || loopback(h.Address) || auth.PasswordFile != "", "address", "%q is beyond loopback, which needs auth.password_file", h.Address)
	}
}

func (u User) validate(v validator) {
	v.require(u.Match != "", "match", `must be given; "*" matches every user`)
	role := accounts.Role(u.Role)
	known := slices.Contains([]accounts.Role{"", accounts.Device, accounts.Hub, accounts.Observer, accounts.Admin}, role)
	v.require(known, "role", `must be "device", "hub", "observer" or "admin", not %q`, u.Role)
	v.require(!known || role == accounts.Hub || len(u.Devices) == 0, "devices", `needs role = "hub"`)
}

func (l LimitsConfig) validate(v validator) {
	const largestPacket = 256 << 20 // MQTT's own limit
	v.require(1024 <= l.MaxPacketSize && l.MaxPacketSize <= largestPacket, "max_packet_size", "must be from 1024 to %d, not %d", largestPacket, l.MaxPacketSize)
	atLeast(v, "max_connections", l.MaxConnections, 1)
	atLeast(v, "max_pending_connections", l.MaxPendingConnections, 1)
	atLeast(v, "connect_timeout", l.ConnectTimeout, 100*time.Millisecond)
	atLeast(v, "write_timeout", l.WriteTimeout, 100*time.Millisecond)
	atLeast(v, "max_subscriptions", l.MaxSubscriptions, 1)
	atLeast(v, "max_sessions", l.MaxSessions, 0)
	atLeast(v, "session_expiry", l.SessionExpiry, time.Second)
	v.require(l.SessionExpiry/time.Second <= math.MaxUint32, "session_expiry", "must be at most 136 years")
	atLeast(v, "max_queued_messages", l.MaxQueuedMessages, 1)
	atLeast(v, "max_queued_bytes", l.MaxQueuedBytes, 1024)
	atLeast(v, "max_retained_messages", l.MaxRetainedMessages, 0)
	atLeast(v, "max_retained_bytes", l.MaxRetainedBytes, 0)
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
	atLeast(v, "max_attribute_bytes", p.MaxAttributeBytes, 0)
	v.require(0 <= p.FlapCount && p.FlapCount <= 100, "flap_count", "must be from 1 to 100, or 0 for off, not %d", p.FlapCount)
	v.require(p.FlapWindow > 0, "flap_window", "must be more than 0s, not %v", p.FlapWindow)
	v.require(p.ForgetAfter == 0 || p.ForgetAfter >= time.Second, "forget_after", "must be at least 1s, or 0s for off, not %v", p.ForgetAfter)
	for _, name := range p.Sources {
		presets := sources.Presets()
		v.require(slices.Contains(presets, name), "sources", "has no preset %q; there are %s", name, strings.Join(presets, ", "))
	}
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

func (v validator) address(address, example string) (port uint64, ok bool) {
	_, service, _ := net.SplitHostPort(address)
	port, err := strconv.ParseUint(service, 10, 16)
	v.require(err == nil, "address", "must be a host and a port, such as %q, not %q", example, address)
	return port, err == nil
}

func (v validator) topicPrefix(key, prefix string) {
	root, _, _ := strings.Cut(prefix, "/")
	ok := root != "" && root != wire.PresenceRoot && !strings.ContainsAny(prefix, "+#$\x00")
	v.require(ok, key, "must be a topic without + # or $, outside %s/, not %q", wire.PresenceRoot, prefix)
}

func (v validator) lease(key string, ttl time.Duration) {
	v.require(wire.MinTTL <= ttl && ttl <= wire.MaxTTL, key, "must be from %v to %.0fh, not %v", wire.MinTTL, wire.MaxTTL.Hours(), ttl)
}

func atLeast[T int | int64 | time.Duration](v validator, key string, got, least T) {
	v.require(got >= least, key, "must be at least %v, not %v", least, got)
}
