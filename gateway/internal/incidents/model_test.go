package incidents

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/selector"
	"example.com/rollcall/internal/wire"
)

// A model knows, by plain scans, which devices must be in an incident and what each channel has heard.
type model struct {
	*world
	rand *rand.Rand
	// changed is when each device last went up or down, or began to be watched, on the run clock.
	changed map[string]time.Duration
	// aware has an entry for each channel that knows of an open incident.
	aware map[awareness]bool
	keys  map[string]bool
	// lastFrozen is when the disk last failed. No device leaves its incident soon after that.
	lastFrozen time.Duration
}

type awareness struct {
	channel string
	id      uint64
}

func (m *model) ruleOf(id string) Rule {
	for _, r := range m.settings.Rules {
		if r.Devices.Matches(id, "") {
			return r
		}
	}
	return DefaultRule()
}

func (m *model) watched(id string) bool {
	r, known := m.records[id]
	return known && !r.Retired && !r.Blocked && r.Reason != wire.NeverSeen && m.ruleOf(id).Severity != Off
}

func (m *model) overdue(id string) bool {
	planned := slices.ContainsFunc(m.windows, func(s selector.Selector) bool { return s.MatchesID(id) })
	return m.watched(id) && !m.records[id].IsReporting && !planned && m.now.run-m.changed[id] >= m.ruleOf(id).After
}

func pick[T any](m *model, choices ...T) T { return choices[m.rand.IntN(len(choices))] }

func (m *model) randomRules() (rules []Rule) {
	for _, match := range []string{"*1", "hub-*", "lone-*", "*"} {
		r := rule(match, pick(m, nil, []string{"a"}, []string{"b"}, []string{"a", "b"})...)
		r.After, r.ClearAfter = pick(m, 0, 20*time.Second, minute, 5*minute), pick(m, 0, 30*time.Second)
		r.Severity, r.Repeat = pick(m, report.Info, report.Warning, report.Warning, report.Critical, Off), pick(m, 0, 2*minute)
		rules = append(rules, r)
	}
	return rules
}

func (m *model) someDevices() []string {
	ids := m.ids()
	if m.rand.IntN(2) == 0 {
		return []string{pick(m, ids...)}
	}
	glob := selector.New("", pick(m, "hub-000*", "hub-001*", "hub-002-*", "lone-*", "lan-*", "router*", "*"))
	share := pick(m, 0.3, 0.9, 1)
	return slices.DeleteFunc(ids, func(id string) bool { return !glob.MatchesID(id) || m.rand.Float64() >= share })
}

// disturb makes one random thing happen.
func (m *model) disturb() {
	before := map[string][2]bool{}
	for id, r := range m.records {
		before[id] = [2]bool{r.IsReporting, m.watched(id)}
	}
	switch n, id := m.rand.IntN(100), pick(m, m.ids()...); {
	case n < 35:
		m.down(pick(m, wire.HubLost, wire.Unbound, wire.LeaseExpired, wire.Silent, wire.KeepaliveTimeout, wire.Overloaded), m.someDevices()...)
	case n < 75:
		m.up(m.someDevices()...)
	case n < 80:
		m.edit(id, func(r *wire.Record) { r.Retired, r.Blocked, r.Flapping = n == 75, n == 76, n == 77 })
	case n < 82:
		delete(m.records, id)
		m.board.drop(id)
	case n < 84:
		m.edit(id, pick(m, via(pick(m, m.ids()...)), under(pick(m, m.ids()...))))
	case n < 88:
		m.windows = pick(m, nil, nil, []selector.Selector{selector.New("", pick(m, "hub-000", "*2", "*"))})
	case n < 91:
		m.storage, m.uplink = pick(m, "", "", "full"), pick(m, "", "refused")
	case n < 93:
		m.reload(m.randomRules()...)
	case n < 95:
		m.restart(pick(m, 0, time.Hour))
		clear(before)
	case n < 97:
		m.now.wall = m.now.wall.Add(pick(m, -time.Hour, time.Hour))
	default:
		if d := m.board.all.byID[id]; d != nil && d.incident != nil {
			m.board.acknowledge(d.incident, "ann")
		}
	}
	for id, r := range m.records {
		if was, known := before[id]; !known || was != [2]bool{r.IsReporting, m.watched(id)} {
			m.changed[id] = m.now.run
		}
	}
}

// checkDevices checks where each device is.
func (m *model) checkDevices() {
	holder := map[string]*incident{}
	for _, inc := range m.board.incidents {
		if inc.isOpen() && inc.members.len() == 0 && !inc.ongoing && m.storage == "" {
			m.t.Fatalf("incident %d is open and empty", inc.ID)
		}
		for id := range inc.members.byID {
			if holder[id] != nil || !inc.isOpen() || !m.watched(id) {
				m.t.Fatalf("%s must not be in incident %d", id, inc.ID)
			}
			holder[id] = inc
		}
	}
	if m.storage != "" {
		m.lastFrozen = m.now.run
		return // The records say nothing while the disk fails.
	}
	for id, r := range m.records {
		rule, inc := m.ruleOf(id), holder[id]
		if inc != nil && r.IsReporting && !r.Flapping && m.now.run >= max(m.changed[id]+rule.ClearAfter, m.lastFrozen+maxSettle) {
			m.t.Fatalf("%s is long back, and still in incident %d", id, inc.ID)
		}
		if !m.overdue(id) {
			continue
		}
		if inc == nil {
			m.t.Fatalf("%s is overdue, and in no incident", id)
		}
		for _, channel := range rule.Notify {
			if !m.aware[awareness{channel, inc.ID}] {
				m.t.Fatalf("%s does not know of incident %d, which holds %s", channel, inc.ID, id)
			}
		}
	}
}

// checkNotices checks the order and the content of what was told.
func (m *model) checkNotices() {
	for _, n := range m.told {
		in, key := n.Notification.Data, awareness{n.Channel, n.Notification.Data.ID}
		opens := n.Notification.Type == report.IncidentOpened
		if m.aware[key] == opens || m.keys[n.Key] {
			m.t.Fatalf("out of order, or under a used key: %+v", n)
		}
		m.aware[key], m.keys[n.Key] = n.Notification.Type != report.IncidentResolved, true
		for _, id := range in.Devices {
			if n.Channel != "admin" && !slices.Contains(m.ruleOf(id).Notify, n.Channel) {
				m.t.Fatalf("%s was told of %s", n.Channel, id)
			}
		}
		if n.Channel == "admin" && in.Kind != report.KindGateway || in.Summary == "" {
			m.t.Fatalf("wrongly told: %+v", n)
		}
	}
	m.told = nil
}

// checkOpenings checks that no incident has opened, since the one with the last id, for a blip.
func (m *model) checkOpenings(last uint64) (newest uint64) {
	for id, inc := range m.board.incidents {
		newest = max(newest, id)
		if id <= last || inc.ongoing {
			continue
		}
		if !slices.ContainsFunc(inc.members.list(), func(d *device) bool { return m.overdue(d.id) }) {
			m.t.Fatalf("incident %d opened with no device overdue: %+v", id, inc.header)
		}
		for _, d := range inc.members.byID {
			if inc.Kind != report.KindGateway && d.reason == wire.Overloaded {
				m.t.Fatalf("incident %d blames %s for an overload", id, d.id)
			}
		}
	}
	return newest
}

func TestDeviceThatStaysDownIsInExactlyOneIncident(t *testing.T) {
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{
				world: newWorld(t), rand: rand.New(rand.NewPCG(seed, 0)),
				changed: map[string]time.Duration{}, aware: map[awareness]bool{}, keys: map[string]bool{},
			}
			m.up("router")
			for _, hub := range m.add("hub", 3, pick(m, nil, under("router"))) {
				m.add(hub, pick(m, 1, 4, 15), via(hub))
			}
			m.add("lan", 4, under("router"))
			m.add("lone", 15, nil)
			m.reload(m.randomRules()...)
			var last uint64
			for range 200 {
				m.disturb()
				m.step(pick(m, time.Second, 10*time.Second, 40*time.Second, 3*minute))
				m.checkNotices()
				m.checkDevices()
				last = m.checkOpenings(last)
			}
			m.checkThatAllEnds()
		})
	}
}

// checkThatAllEnds brings every device back, after which nothing but past incidents may be left.
func (m *model) checkThatAllEnds() {
	m.conditions = conditions{}
	for _, id := range m.ids() {
		m.edit(id, func(r *wire.Record) { r.IsReporting, r.Flapping = true, false })
	}
	m.step(minute)
	m.step(minute)
	m.checkNotices()
	for key, open := range m.aware {
		if open {
			m.t.Errorf("%+v was never told of the end", key)
		}
	}
	b := m.board
	equal(m.t, b.all.len()+b.waiting.len()+len(b.behind)+len(b.latest)+len(b.touched)+len(b.grouper.below), 0)
	if err := m.store.Sync(); err != nil {
		m.t.Fatal(err)
	}
	if rows, _ := m.archive.devices.Size(); rows > len(b.incidents) {
		m.t.Errorf("%d rows are left for %d incidents", rows, len(b.incidents))
	}
}

// seeds is how many random fleets are tried.
const seeds = 12
