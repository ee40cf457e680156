// Package refusals remembers what the broker has refused its clients, and says why and
// what to change. It keeps nothing on disk.
//
// # Guarantees
//
//   - The latest [Max] distinct refusals are kept, each with bounded text. A repeat is only counted.
//   - A flood from one host does not push out the others.
//   - A flood from an address that many clients share does not push out a refusal that keeps
//     repeating, one with another cause or user, or one of a known device.
//   - No user is named whom neither the password file nor a certificate vouches for.
//   - A confined viewer learns nothing of other devices and users.
package refusals

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/wire"
)

const (
	// Max is how many distinct refusals are kept. Past it, one is dropped from the
	// network that has most of them. See [shares].
	Max = 1000

	// maxText caps a topic and an error, in bytes. Longer ones are cut, as are ids past [wire.MaxID].
	maxText = 512

	// A refusal that has repeated for some time is ranked as if it were newer by that time.
	// maxCredit caps the time.
	maxCredit = time.Hour
)

// A Table holds the refusals. It is safe for concurrent use.
type Table struct {
	known func(id string) bool

	mu      sync.Mutex
	seq     uint64         // seq counts the refusals so far.
	entries map[key]*entry // entries has at most Max, and the same ones as shares.
	shares  shares
	logins  map[string]login // logins has an id while an entry is about it.
}

// A key is what makes refusals distinct. It leaves out the port and the error's text, which
// may differ each time.
type key struct {
	host, client, device, user, topic string
	// certificate is the subject of a client certificate that was not accepted.
	certificate string
	action      broker.Action
	cause       Cause
}

// about returns the id of the device that the refused client would be.
func (k key) about() string { return cmp.Or(k.device, k.client) }

// An entry is one distinct refusal.
type entry struct {
	key
	address net.Addr
	// detail is the latest error's text, or "" if the cause says all.
	detail string
	// topicDevice is the device that the topic names, or "".
	topicDevice string
	count       uint64
	seq         uint64
	first, last time.Time
	leaf        *share
}

// A login says which of the entries about an id are out of date.
type login struct {
	entries int
	// admittedAt is the table's seq when a client with the id was last let in.
	admittedAt uint64
}

// New returns an empty table. Known reports whether an id is that of a device that has a
// record. It is called under the broker's locks.
func New(known func(id string) bool) *Table {
	return &Table{known: known, entries: map[key]*entry{}, shares: newShares(), logins: map[string]login{}}
}

// Record notes a refusal. It is a [broker.Config].OnRefusal.
func (t *Table) Record(r broker.Refused) {
	d := diagnose(r)
	k := key{
		host: hostOf(r.Address), client: cut(r.ClientID, wire.MaxID), user: cut(r.User, wire.MaxID), topic: cut(r.Topic, maxText),
		certificate: cut(d.certificate, wire.MaxID), action: r.Action, cause: d.cause,
	}
	if who, ok := errors.AsType[*LoginError](r.Err); ok {
		k.user = cut(who.User, wire.MaxID)
		if who.Device != r.ClientID {
			k.device = cut(who.Device, wire.MaxID)
		}
	}
	known, detail := k.about() != "" && t.known(k.about()), cut(d.detail, maxText)

	t.mu.Lock()
	defer t.mu.Unlock()
	now, e := time.Now(), t.entries[k]
	if e == nil {
		e = &entry{key: k, topicDevice: cut(cmp.Or(d.topicDevice, deviceOf(k.topic)), wire.MaxID), first: now}
		t.addLocked(e, known)
	}
	t.seq++
	e.count++
	e.address, e.detail, e.last, e.seq = r.Address, detail, now, t.seq
	// A refusal that has gone on for a while will probably come again, so it outlasts newer ones that came once.
	e.leaf.setRank(rank{now.Add(min(now.Sub(e.first), maxCredit)), t.seq})
}

func (t *Table) addLocked(e *entry, known bool) {
	group := string(e.cause) + " " + e.user
	if known {
		group = "known " + group
	}
	t.entries[e.key] = e
	e.leaf = t.shares.add(e, networkOf(e.host), e.host, group, e.client)
	t.countLocked(e.about(), 1)
	if len(t.entries) > Max {
		gone := t.shares.evict()
		delete(t.entries, gone.key)
		t.countLocked(gone.about(), -1)
	}
}

func (t *Table) countLocked(id string, change int) {
	l := t.logins[id]
	l.entries += change
	if l.entries == 0 {
		delete(t.logins, id)
	} else {
		t.logins[id] = l
	}
}

// Admitted notes that a client was let in under these ids. Its earlier refusals stay in
// the list, but no longer explain its state.
func (t *Table) Admitted(ids ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, id := range ids {
		if l, ok := t.logins[id]; ok {
			l.admittedAt = t.seq
			t.logins[id] = l
		}
	}
}

func hostOf(address net.Addr) string {
	text := address.String()
	if host, _, err := net.SplitHostPort(text); err == nil {
		return host
	}
	return text
}

// networkOf returns the /64 of an IPv6 address, all of which one machine may use. Any other
// host is its own network.
func networkOf(host string) string {
	if ip, err := netip.ParseAddr(host); err == nil && ip.Is6() {
		return netip.PrefixFrom(ip, 64).Masked().String()
	}
	return host
}

// deviceOf returns the device that one of the gateway's own topics names, or "".
func deviceOf(topic string) string {
	if id, _, ok := wire.SplitDeviceTopic(topic); ok {
		return id
	}
	id, _ := wire.PresenceID(topic)
	return id
}

// cut returns a copy of at most limit bytes of s, so that no larger string is kept in memory for it.
func cut(s string, limit int) string {
	if len(s) > limit {
		return strings.ToValidUTF8(s[:limit], "") + "…"
	}
	return strings.Clone(s)
}
