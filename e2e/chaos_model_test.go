//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

// A plant is the chaos test's model: what the gateway has been told, and what
// it has said. Every bind carries the next number as its attributes, so a record
// names the bind that it follows.
//
// A binding ends here before the gateway can know, and so the gateway may never
// find a device unbound that is not.
type plant struct {
	mu         sync.Mutex
	units      map[string]*unit
	binds      int               // This is the last number that a bind was given.
	payloads   map[uint64]string // This holds every record seen, by seq.
	highest    uint64            // This is the highest seq seen.
	killBinds  int               // This is what binds was at the last kill.
	killSeq    uint64            // This is what highest was at the last kill.
	overloaded int               // This counts the records that read overloaded.
	broken     []string          // Each entry says which promise was broken, and how.
}

// A unit is a device in the model.
type unit struct {
	direct bool
	holder string // This hub has the device's explicit binding.
	leased bool   // This is set if that binding is a lease.
	n      int    // This is the number of the device's last bind.

	// The gateway sees connections end in an order of its own, and a kill loses
	// what was not committed. These say what that leaves open until the next settle.
	reasons map[wire.Reason]bool // The device may read as unbound for these reasons.
	unsure  bool                 // This is set once a lease has been made or ended, which a kill may undo.

	lapsed     map[int]bool // The device was unbound after the binds with these numbers.
	lapsedUpTo int          // A kill has undone the binds up to this number.

	newest  sighting // This is the newest record that any subscriber has seen.
	durable sighting // This is what newest was at the last kill.
}

// A sighting is a record that reached a subscriber.
type sighting struct {
	mqtttest.Record
	n int
}

func newPlant(ids []string) *plant {
	p := &plant{units: map[string]*unit{}, payloads: map[uint64]string{}}
	for _, id := range ids {
		p.units[id] = &unit{reasons: map[wire.Reason]bool{}, lapsed: map[int]bool{}}
	}
	return p
}

func (u *unit) bound() bool { return u.direct || u.holder != "" }

func (u *unit) lose(reason wire.Reason) {
	u.reasons[reason] = true
	u.lapsed[u.n] = u.lapsed[u.n] || !u.bound()
}

func (u *unit) endExplicit(reason wire.Reason) {
	u.unsure = u.unsure || u.leased
	u.holder, u.leased = "", false
	u.lose(reason)
}

// bind returns the payload to send.
func (p *plant) bind(by, id string, lease bool) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.binds++
	u := p.units[id]
	u.n = p.binds
	if by == id {
		u.direct = true
	} else {
		u.unsure = u.unsure || u.leased || lease
		u.holder, u.leased = by, lease
	}
	if lease {
		return fmt.Sprintf(`{"ttl":86400,"attributes":%s}`, mqtttest.Numbered(u.n))
	}
	return mqtttest.Carrying(mqtttest.Numbered(u.n))
}

// unbind takes "" for a tool.
func (p *plant) unbind(by, id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch u := p.units[id]; by {
	case id:
		u.direct = false
		u.lose(wire.Unbound)
	case u.holder, "":
		u.endExplicit(wire.Unbound)
	}
}

// hangUp ends a client's connection. Without a reason another takes it over.
func (p *plant) hangUp(id string, reason ...wire.Reason) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range reason {
		p.units[id].direct = false
		p.units[id].lose(r)
	}
	for _, u := range p.units {
		if u.holder == id && !u.leased {
			u.endExplicit(wire.HubLost)
		}
	}
}

// killed follows a kill, once all that the gateway sent has been seen.
func (p *plant) killed() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.killBinds, p.killSeq = p.binds, p.highest
	for _, u := range p.units {
		u.direct, u.durable = false, u.newest
		if !u.leased || u.unsure {
			u.holder, u.leased, u.lapsedUpTo = "", false, p.binds
			u.reasons[wire.Restart] = true
		}
	}
}

// restarted takes the records that a new gateway begins with, and returns the
// devices that may or may not have a lease.
func (p *plant) restarted(v *view) (unsure []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(p.units)) {
		u, s := p.units[id], v.records[id]
		u.n = s.n
		if u.unsure {
			unsure = append(unsure, id)
		} else if !u.leased && (s.IsBound || s.IsReporting) {
			p.breakLocked("Durable first", "%s outlived its connection", s)
		}
	}
	return unsure
}

func (p *plant) breakLocked(promise, format string, args ...any) {
	if len(p.broken) < 10 {
		p.broken = append(p.broken, promise+": "+fmt.Sprintf(format, args...))
	}
}

// A view is what one subscriber has been told. It is guarded by the plant's mu.
type view struct {
	name    string
	records map[string]sighting
}

func newView(name string) *view { return &view{name, map[string]sighting{}} }

// see holds a message to the promises that can be checked at any moment.
func (p *plant) see(v *view, m mqtttest.Message) {
	r, err := mqtttest.ParseRecord(m)
	s := sighting{r, bindNumber(r.Attributes)}
	p.mu.Lock()
	defer p.mu.Unlock()
	u, last := p.units[r.Device], v.records[r.Device]
	if err != nil || u == nil || r.Deleted {
		p.breakLocked("Complete", "%s got %q on %s", v.name, m.Payload, m.Topic)
		return
	}
	earlier, known := p.payloads[s.Seq]
	switch {
	case s.Seq < u.durable.Seq || s.n < u.durable.n:
		p.breakLocked("Durable first", "%s was seen before the kill, and %s after it", u.durable, s)
	case known && earlier != m.Payload:
		p.breakLocked("Durable first", "%s has the seq of %s", s, earlier)
	case s.n > p.killBinds && s.Seq <= p.killSeq:
		p.breakLocked("Durable first", "seq went back from %d to %s", p.killSeq, s)
	case s.Seq < last.Seq:
		p.breakLocked("Complete", "%s got %s after %s", v.name, s, last)
	case s.n < last.n:
		p.breakLocked("Ordered", "%s came after %s", s, last)
	case !s.IsBound && s.n > u.lapsedUpTo && !u.lapsed[s.n]:
		p.breakLocked("Fenced", "%s, though nothing has ended that bind", s)
	case s.IsReporting != (s.Reason == wire.Bound) || s.IsReporting && !s.IsBound:
		p.breakLocked("Bounded", "%s contradicts itself", s)
	}
	if !known && s.Reason == wire.Overloaded {
		p.overloaded++
	}
	v.records[s.Device], p.payloads[s.Seq], p.highest = s, m.Payload, max(p.highest, s.Seq)
	if s.Seq > u.newest.Seq {
		u.newest = s
	}
}

// bindNumber is 0 for a device that has only connected.
func bindNumber(attributes wire.Attributes) int {
	var a struct{ N int }
	_ = json.Unmarshal([]byte(attributes), &a)
	return a.N
}

// differenceLocked says where a view falls short of the model, or returns "".
func (p *plant) differenceLocked(v *view) string {
	for id, u := range p.units {
		s, ok := v.records[id]
		want := online(u.holder)
		if !u.bound() {
			want, ok = offline(s.Reason, s.Via), ok && u.reasons[s.Reason]
		}
		if !ok || s.Seq != u.newest.Seq || s.State() != want.With(mqtttest.Numbered(u.n)) {
			return fmt.Sprintf("%s has %s of %s; the newest seen is %s; want bind %d, direct %t, held by %q, or else unbound for one of %v",
				v.name, s, id, u.newest, u.n, u.direct, u.holder, slices.Sorted(maps.Keys(u.reasons)))
		}
	}
	return ""
}

// settled follows a moment at which the gateway had stored all that it was told.
func (p *plant) settled() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, u := range p.units {
		clear(u.reasons)
		u.unsure = false
		if !u.bound() {
			u.reasons[u.newest.Reason] = true
		}
	}
}

// A slowService is the http strategy of one run of the gateway. It agrees with
// the bindings, in its own time, and so sees how the pool schedules.
type slowService struct {
	plant *plant
	jam   sync.RWMutex // This is held to keep every answer back.

	// Guarded by plant.mu.
	busy map[string]bool
	last map[string]int
}

func (v *slowService) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var q question
	if json.NewDecoder(r.Body).Decode(&q) != nil {
		return // The gateway was killed.
	}
	p, n := v.plant, bindNumber(q.Attributes)
	p.mu.Lock()
	switch {
	case v.busy[q.Device]:
		p.breakLocked("Ordered", "%s is evaluated twice at once", q.Device)
	case n < v.last[q.Device]:
		p.breakLocked("Ordered", "bind %d of %s is evaluated after bind %d", n, q.Device, v.last[q.Device])
	case len(v.busy) >= chaosWorkers:
		p.breakLocked("Bounded", "more than %d evaluations at once", chaosWorkers)
	}
	v.busy[q.Device], v.last[q.Device] = true, n
	p.mu.Unlock()

	v.jam.RLock()
	time.Sleep(time.Duration(n%8) * time.Millisecond)
	v.jam.RUnlock()

	p.mu.Lock()
	delete(v.busy, q.Device)
	p.mu.Unlock()
	_, _ = io.WriteString(w, reporting(q.IsBound).body)
}
