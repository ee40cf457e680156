package config

import (
	"log/slog"
	"math"
	"time"

	"example.com/rollcall/broker"
)

// StorageConfig says where and how often records are written.
type StorageConfig struct {
	Path string `toml:"path"`

	// CommitInterval is the least gap between commits. Changes within it wait
	// and share the next one.
	CommitInterval time.Duration `toml:"commit_interval"`
}

func (s StorageConfig) validate(v validator) {
	v.require(s.Path != "", "path", "must name a file")
	atLeast(v, "commit_interval", s.CommitInterval, 0)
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

// LimitsConfig bounds what clients can make the gateway hold. [broker.Limits]
// says what happens past each.
type LimitsConfig struct {
	// Memory is how many bytes the gateway should stay within, or 0. Loading a file scales the
	// defaults of other limits to it, and the command makes it the Go runtime's soft limit.
	// A gateway that another program starts leaves the runtime alone.
	Memory int64 `toml:"memory"`

	MaxPacketSize         int           `toml:"max_packet_size"`
	MaxConnections        int           `toml:"max_connections"`
	MaxPendingConnections int           `toml:"max_pending_connections"`
	ConnectTimeout        time.Duration `toml:"connect_timeout"`
	WriteTimeout          time.Duration `toml:"write_timeout"`
	MaxSubscriptions      int           `toml:"max_subscriptions"`
	MaxSessions           int           `toml:"max_sessions"`
	SessionExpiry         time.Duration `toml:"session_expiry"`
	MaxQueuedMessages     int           `toml:"max_queued_messages"`
	MaxQueuedBytes        int           `toml:"max_queued_bytes"`
	MaxStoredBytes        int64         `toml:"max_stored_bytes"`
	MaxRetainedMessages   int           `toml:"max_retained_messages"`
	MaxRetainedBytes      int           `toml:"max_retained_bytes"`
	MaxTopicAliases       int           `toml:"max_topic_aliases"`
	MaxKeepalive          time.Duration `toml:"max_keepalive"`
	MaxPublishRate        int           `toml:"max_publish_rate"`
}

func defaultLimits() LimitsConfig {
	l := broker.DefaultLimits()
	return LimitsConfig{
		MaxPacketSize:         l.MaxPacketSize,
		MaxConnections:        l.MaxConnections,
		MaxPendingConnections: l.MaxPendingConnections,
		ConnectTimeout:        l.ConnectTimeout,
		WriteTimeout:          l.WriteTimeout,
		MaxSubscriptions:      l.MaxSubscriptions,
		MaxSessions:           l.MaxSessions,
		SessionExpiry:         l.SessionExpiry,
		MaxQueuedMessages:     l.MaxQueuedMessages,
		MaxQueuedBytes:        l.MaxQueuedBytes,
		MaxStoredBytes:        l.MaxStoredBytes,
		MaxRetainedMessages:   l.MaxRetainedMessages,
		MaxRetainedBytes:      l.MaxRetainedBytes,
		MaxTopicAliases:       l.MaxTopicAliases,
		MaxKeepalive:          l.MaxKeepalive,
		MaxPublishRate:        l.MaxPublishRate,
	}
}

func (l LimitsConfig) validate(v validator) {
	v.require(l.Memory == 0 || l.Memory >= minMemory, "memory", "is in bytes, and must be 0 or at least %d (%d MiB), not %d", minMemory, minMemory>>20, l.Memory)
	const largestPacket = 256 << 20 // This is MQTT's own limit.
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
	v.require(l.MaxStoredBytes == 0 || l.MaxStoredBytes >= 1<<20, "max_stored_bytes", "must be at least %d, not %d", 1<<20, l.MaxStoredBytes)
	atLeast(v, "max_retained_messages", l.MaxRetainedMessages, 0)
	atLeast(v, "max_retained_bytes", l.MaxRetainedBytes, 0)
	v.require(0 <= l.MaxTopicAliases && l.MaxTopicAliases <= math.MaxUint16, "max_topic_aliases", "must be from 0 to 65535, not %d", l.MaxTopicAliases)
	v.require(0 <= l.MaxKeepalive && l.MaxKeepalive <= math.MaxUint16*time.Second && l.MaxKeepalive%time.Second == 0,
		"max_keepalive", "must be whole seconds from 0s to 65535s, not %v", l.MaxKeepalive)
	atLeast(v, "max_publish_rate", l.MaxPublishRate, 0)
}

// LogConfig says how much is logged.
type LogConfig struct {
	Level string `toml:"level"` // The level is "debug", "info", "warn" or "error".
}

func (l LogConfig) level() (level slog.Level, err error) {
	err = level.UnmarshalText([]byte(l.Level))
	return level, err
}

func (l LogConfig) validate(v validator) {
	_, err := l.level()
	v.require(err == nil, "level", `must be "debug", "info", "warn" or "error", not %q`, l.Level)
}
