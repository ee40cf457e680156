package config

const (
	// minMemory is the least that limits.memory may be.
	minMemory = 32 << 20

	// fullMemory is the memory for which the defaults are made.
	fullMemory = 1 << 30

	// minScaledPacketSize leaves room for the long lists of devices that hubs publish.
	minScaledPacketSize = 256 << 10
)

// DefaultWithin returns the defaults for a gateway that has so many bytes of memory. Below
// fullMemory, each limit on what is kept in memory shrinks in proportion. Zero is no limit.
func DefaultWithin(memory int64) Config {
	cfg := Default()
	if memory <= 0 {
		return cfg
	}
	l := &cfg.Limits
	l.Memory = max(memory, minMemory)
	for _, limit := range []*int{
		&l.MaxPacketSize, &l.MaxConnections, &l.MaxPendingConnections, &l.MaxSubscriptions, &l.MaxSessions,
		&l.MaxQueuedMessages, &l.MaxQueuedBytes, &l.MaxRetainedMessages, &l.MaxRetainedBytes,
		&cfg.Presence.MaxDevices, &cfg.Presence.MaxAttributeBytes, &cfg.Pool.MaxQueued, &cfg.Pool.MaxBlocked,
	} {
		*limit = int(int64(*limit) * min(l.Memory, fullMemory) / fullMemory)
	}
	l.MaxPacketSize = max(l.MaxPacketSize, minScaledPacketSize)
	return cfg
}
