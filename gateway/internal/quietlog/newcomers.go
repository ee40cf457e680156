package quietlog

import (
	"hash/maphash"
	"log/slog"
	"maps"
	"net"
	"time"
)

const (
	// All newcomers together get through in a burst of newcomerBurst, and then once in
	// newcomerRefill. That is faster than one host can use it up.
	newcomerBurst  = 200
	newcomerRefill = time.Second

	// newAgainAfter is how long after its last line a source counts as new again.
	newAgainAfter = 10 * time.Minute

	// maxSources caps the sources that are remembered. Past it, all count as new again.
	maxSources = 4096
)

// A source is whom a record is about, as far as its attributes say.
type source struct{ host, id string }

// with returns s with what an attribute adds to it.
func (s source) with(a slog.Attr) source {
	switch a.Key {
	case "client", "device":
		s.id = a.Value.String()
	case "address":
		s.host, _, _ = net.SplitHostPort(a.Value.String()) // Each connection has another port.
	}
	return s
}

// newcomers lets a source's first record through when others have used up the budget
// of its message. The limiter's lock guards it.
type newcomers struct {
	seed   maphash.Seed
	logged map[uint64]time.Time // logged says when a message was last logged for a source, by their hash.
	all    bucket

	// hosts keeps a host that makes up client ids from emptying the bucket of all. It holds only
	// buckets that are not full, so the rate of all bounds its size.
	hosts map[string]bucket
}

func newNewcomers() *newcomers {
	return &newcomers{seed: maphash.MakeSeed(), logged: map[uint64]time.Time{}, hosts: map[string]bucket{}}
}

func (n *newcomers) key(message string, from source) uint64 {
	return maphash.Comparable(n.seed, [...]string{message, from.host, from.id})
}

// remember notes that a message has been logged for a source.
func (n *newcomers) remember(message string, from source, now time.Time) {
	if len(n.logged) >= maxSources {
		clear(n.logged)
	}
	n.logged[n.key(message, from)] = now
}

// admit reports whether the message is new for its source and there is room for it, which it then takes.
func (n *newcomers) admit(message string, from source, now time.Time) bool {
	if from == (source{}) || now.Sub(n.logged[n.key(message, from)]) < newAgainAfter {
		return false
	}
	host, hostHasRoom := n.hosts[from.host].take(now, burst, refill)
	all, allHaveRoom := n.all.take(now, newcomerBurst, newcomerRefill)
	// Records that name no host are not all from the same one.
	if !hostHasRoom && from.host != "" || !allHaveRoom {
		return false
	}
	maps.DeleteFunc(n.hosts, func(_ string, b bucket) bool { return b.full(now) })
	n.all = all
	if from.host != "" {
		n.hosts[from.host] = host
	}
	return true
}
