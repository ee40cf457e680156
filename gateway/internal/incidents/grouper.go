package incidents

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

const (
	// parentReach is how far apart a device and its parent may be noticed, and still count as
	// lost together. Their keepalives differ, so either may be first.
	parentReach = 10 * time.Minute

	// maxDepth caps the walk up through hubs and parents. What lies above is not looked at.
	maxDepth = 32
)

// A grouper finds the incident for each device that falls due. The devices that went with
// it join at once, so that the first notification has the whole count.
type grouper struct {
	b *board

	// below has, for a hub or parent, the latest incident whose subject is directly behind it.
	below map[string]*incident
	// recent holds when the unrelated devices were lost that have lately got an incident.
	recent []time.Duration
}

// sharedCause returns the cause of a device whose reason only says that the gateway cannot
// see it, as in an overload or after a restart. Such a device is not grouped by its hub or
// its neighbours.
func sharedCause(d *device) (cause, bool) {
	switch atSite := d.origin.Site != ""; {
	case d.reason == wire.RemoteLost && d.origin.Remote != "":
		return cause{report.KindRemote, d.origin.Remote}, !d.alone
	case atSite && isSiteTrouble(d.reason):
		return cause{report.KindSite, d.origin.Site}, !d.alone
	case d.reason == wire.Overloaded && !atSite:
		return poolCause, true
	case d.reason == wire.Restart, d.reason == wire.Shutdown:
		return restartCause, !d.alone
	}
	return cause{}, false
}

// isSiteTrouble reports whether the reason of a site's device speaks of that site's gateway, or of the way to it.
func isSiteTrouble(r wire.Reason) bool { return r.Unseen() || r == wire.Restart || r == wire.Shutdown }

// isOutlivedBy reports whether c only hid a device, which is now known to be down for a reason of its own.
func (c cause) isOutlivedBy(r wire.Record) bool {
	switch {
	case r.IsReporting:
		return false
	case c.Kind == report.KindRemote:
		return r.Reason != wire.RemoteLost
	case c.Kind == report.KindSite:
		return !isSiteTrouble(r.Reason)
	}
	return c == poolCause && r.Reason != wire.Overloaded
}

// hubOf returns a device's hub. The record of a remote's device names the remote where there is none.
func hubOf(r wire.Record) string {
	if r.Via == r.Origin.Remote {
		return ""
	}
	return r.Via
}

// isLost reports whether a hub or parent is known to be down.
func isLost(r wire.Record) bool {
	return !r.IsReporting && r.Reason != wire.NeverSeen && r.Reason != wire.Overloaded
}

// timedOut reports whether a device was found lost by a deadline, which may be long after the fact.
func (d *device) timedOut() bool { return d.reason == wire.LeaseExpired || d.reason == wire.Silent }

func byLoss(a, b *device) int {
	return cmp.Or(cmp.Compare(a.lostAt, b.lostAt), cmp.Compare(a.id, b.id))
}

func waitingOf(devices []*device) []*device {
	return slices.DeleteFunc(devices, func(d *device) bool { return !d.waits() })
}

// place puts each device into an incident. It tries the most specific explanation first.
func (g *grouper) place(due []*device) {
	if len(due) == 0 {
		return
	}
	slices.SortFunc(due, byLoss)
	for _, pass := range []func([]*device){g.byKnownCause, g.byHubThatStayed, g.asHubs, g.byMass, g.byStoppedRenewals, g.singly} {
		due = waitingOf(due)
		pass(due)
	}
}

// byKnownCause places the devices that the gateway's trouble hides, or that went with a hub or parent.
func (g *grouper) byKnownCause(due []*device) {
	b := g.b
	for _, d := range due {
		if !d.waits() {
			continue
		}
		if inc := b.latest[storageCause]; inc != nil {
			b.join(d, inc)
		} else if c, ok := sharedCause(d); ok {
			g.joinShared(d, c)
		} else if top, inc := g.lostAbove(d); inc != nil {
			g.widen(inc, inc.Subject)
			g.join(d, inc)
		} else if top != "" {
			g.joinHub(d, top)
		}
	}
}

func (g *grouper) joinShared(d *device, c cause) {
	b := g.b
	if inc := b.latest[c]; inc != nil {
		b.join(d, inc)
		return
	}
	inc := b.open(c, d.since)
	for _, other := range b.waiting.list() {
		if its, ok := sharedCause(other); ok && its == c {
			b.join(other, inc)
		}
	}
}

// lostAbove returns the topmost hub or parent that d went with, or "". If one on the way
// there is in an incident, it returns that incident instead.
func (g *grouper) lostAbove(d *device) (top string, _ *incident) {
	b, via, parent := g.b, d.via, d.parent
	for range maxDepth {
		id, wentWith := via, false
		var above wire.Record
		var known bool
		if via != "" {
			above, known = b.fleet.Get(via)
			wentWith = known && isLost(above) || !known && d.reason == wire.HubLost && !d.alone
		}
		if !wentWith && parent != "" {
			id = parent
			above, known = b.fleet.Get(parent)
			wentWith = known && isLost(above) && g.wentWithParent(d, above)
		} else if !wentWith {
			break
		}
		if id == d.id {
			break
		}
		if hub := b.all.byID[id]; wentWith && hub != nil && hub.incident != nil && hub.incident.cause != poolCause {
			return "", hub.incident
		}
		if wentWith {
			top = id
		}
		via, parent = hubOf(above), above.Parent
	}
	return top, nil
}

// wentWithParent reports whether d was lost at about the same time as its parent. A parent
// that has long been down must not hide a new failure behind it.
func (g *grouper) wentWithParent(d *device, parent wire.Record) bool {
	return d.lostAt <= g.lostAt(parent)+parentReach || g.unheardSince(d, parent.Since)
}

// lostAt returns when a hub or parent was lost, on the run clock.
func (g *grouper) lostAt(r wire.Record) time.Duration {
	if known := g.b.all.byID[r.Device]; known != nil {
		return known.lostAt
	}
	return g.b.now.runTimeOf(r.Since)
}

// unheardSince reports whether d timed out and has not been heard since a date, so that it may have been gone by then.
func (g *grouper) unheardSince(d *device, date time.Time) bool {
	return d.timedOut() && !g.b.fleet.LastHeard(d.id).After(date)
}

// continues reports whether d was lost close enough in time to belong to an open incident.
func (g *grouper) continues(inc *incident, d *device) bool {
	return inc != nil && (d.lostAt <= inc.LastLoss+g.b.settings.MassWindow || g.unheardSince(d, inc.Since))
}

// joinHub puts d into the incident of a hub or parent, which may be d itself.
func (g *grouper) joinHub(d *device, id string) {
	b := g.b
	hub, known := b.fleet.Get(id)
	if waiting := b.all.byID[id]; waiting != nil && waiting.waits() {
		if c, ok := sharedCause(waiting); ok && c != poolCause {
			g.joinShared(waiting, c)
			g.join(d, waiting.incident)
			return
		}
	}
	lost := known && isLost(hub)
	inc := b.latest[hubCause(id)]
	if isSame := g.continues(inc, d) || lost && g.explains(hub, inc); !isSame {
		inc = g.openHub(d, id, hub, lost)
	}
	before := inc.members.len()
	g.join(d, inc)
	if waiting := b.all.byID[id]; waiting != nil && lost {
		g.join(waiting, inc)
	}
	if lost {
		g.gather(id, inc)
	}
	if lost && inc.Reason == wire.Bound {
		// The hub's loss is news only if it takes many more devices than had gone before it.
		inc.widened = inc.widened || inc.members.len() > 2*before+1
		inc.Reason, b.changed[inc] = hub.Reason, true
	}
}

// explains reports whether a hub's open incident, which does not hold the hub itself, is
// about its present loss. That is so if the hub is in no incident by its own rule, or was
// noticed after its devices.
func (g *grouper) explains(hub wire.Record, inc *incident) bool {
	if inc == nil || inc.members.byID[hub.Device] != nil {
		return false
	}
	return !hub.Since.After(inc.Opened) || g.lostAt(hub) <= inc.LastLoss+parentReach
}

// openHub returns a new incident for a hub, or one that has just been widened to it.
func (g *grouper) openHub(d *device, id string, hub wire.Record, lost bool) *incident {
	if inc := g.noticedFirst(d, id, lost); inc != nil {
		g.widen(inc, id)
		return inc
	}
	inc := g.b.open(hubCause(id), d.since)
	g.file(inc, cmp.Or(hubOf(hub), hub.Parent))
	return inc
}

// noticedFirst returns the open incident of another device behind the hub or parent id, if
// that device and d now turn out to have been lost together. Otherwise it returns nil.
func (g *grouper) noticedFirst(d *device, id string, hubIsLost bool) *incident {
	inc := g.below[id]
	if inc == nil || inc.state() != report.Open {
		return nil
	}
	first := inc.members.byID[inc.Subject]
	if first == nil || !first.down {
		return nil
	}
	if hubIsLost && (first.parent == id || first.timedOut()) && d.lostAt <= first.lostAt+parentReach {
		return inc
	}
	if first.reason == wire.LeaseExpired && d.reason == wire.LeaseExpired && d.id != id && g.unheardSince(d, first.since) {
		return inc
	}
	return nil
}

// widen makes the incident of a device that of a hub: the device itself, or one above it.
func (g *grouper) widen(inc *incident, hub string) {
	b := g.b
	if !inc.isAboutDevice() || inc.cause == hubCause(hub) {
		return
	}
	if inc.Subject != hub {
		above, _ := b.fleet.Get(hub)
		g.file(inc, cmp.Or(hubOf(above), above.Parent))
		inc.Reason, inc.widened = wire.Bound, true
	}
	if b.latest[inc.cause] == inc {
		delete(b.latest, inc.cause)
	}
	inc.cause, b.changed[inc] = hubCause(hub), true
	b.add(inc)
}

// file notes that an incident's subject is directly behind a hub or parent, unless that is "".
func (g *grouper) file(inc *incident, under string) {
	g.unfile(inc)
	if under != "" {
		inc.under, g.below[under] = under, inc
	}
}

func (g *grouper) unfile(inc *incident) {
	if g.below[inc.under] == inc {
		delete(g.below, inc.under)
	}
	inc.under = ""
}

// join puts a device that waits into an incident, along with those that went with it.
func (g *grouper) join(d *device, inc *incident) {
	if d.waits() {
		g.b.join(d, inc)
		g.gather(d.id, inc)
	}
}

// gather puts the devices that went with a hub or parent into its incident.
func (g *grouper) gather(id string, inc *incident) {
	for _, d := range g.b.behind[id].list() {
		if _, shared := sharedCause(d); shared {
			continue
		}
		if top, its := g.lostAbove(d); its == inc || top != "" && inc.cause == hubCause(top) {
			g.join(d, inc)
		}
	}
}

// isUnexplained reports whether nothing that is known to be down accounts for the loss of d,
// and d may be grouped with others that were lost at the same time.
func (g *grouper) isUnexplained(d *device) bool {
	if _, shared := sharedCause(d); shared || d.alone {
		return false
	}
	top, inc := g.lostAbove(d)
	return top == "" && inc == nil
}

// byHubThatStayed groups the devices that went together behind a hub or parent that is not
// known to be down: it unbound them, let their leases run out, or has yet to be noticed.
func (g *grouper) byHubThatStayed(due []*device) {
	behind := map[string][]*device{}
	for _, d := range due {
		for _, above := range [...]string{d.via, d.parent} {
			if above != "" && !d.alone {
				behind[above] = append(behind[above], d)
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(behind)) {
		g.groupBehind(id, behind[id])
	}
}

func (g *grouper) groupBehind(id string, due []*device) {
	b := g.b
	siblings := slices.DeleteFunc(b.behind[id].list(), func(d *device) bool { return !g.isUnexplained(d) })
	slices.SortFunc(siblings, byLoss)
	above := b.settings.MassAbove
	if b.fleet.ReportingBehind(id) == 0 {
		above = 1 // The hub has no device left, so two are enough to blame it.
	}
	bursts := burstsOf(lossTimes(siblings), above, b.settings.MassWindow)
	leases := slices.DeleteFunc(slices.Clone(siblings), func(d *device) bool { return d.reason != wire.LeaseExpired })
	leaseBursts := burstsOf(lossTimes(leases), 1, b.settings.MassWindow)

	var joined *incident
	for _, d := range due {
		together := bursts.at(d.lostAt) >= 0 || d.reason == wire.LeaseExpired && leaseBursts.at(d.lostAt) >= 0
		if d.waits() && (together || g.continues(b.latest[hubCause(id)], d) || g.noticedFirst(d, id, false) != nil) {
			g.joinHub(d, id)
			joined = d.incident
		}
	}
	for _, d := range siblings {
		if g.continues(joined, d) {
			g.join(d, joined)
		}
	}
}

// isHub reports whether other devices depend on d.
func (g *grouper) isHub(d *device) bool {
	if inc := g.b.latest[hubCause(d.id)]; inc != nil && d.lostAt <= inc.LastLoss+parentReach {
		return true
	}
	return g.b.behind[d.id] != nil || g.b.fleet.ReportingBehind(d.id) > 0 || g.noticedFirst(d, d.id, true) != nil
}

func (g *grouper) asHubs(due []*device) {
	for _, d := range due {
		if d.waits() && g.isHub(d) {
			g.joinHub(d, d.id)
		}
	}
}

// byMass groups the unrelated devices that were lost in a burst.
func (g *grouper) byMass(due []*device) {
	b, window := g.b, g.b.settings.MassWindow
	if len(due) == 0 {
		return
	}
	oldest := b.now.run - b.settings.longestAfter() - 2*window
	g.recent = slices.Clone(slices.DeleteFunc(g.recent, func(at time.Duration) bool { return at < oldest }))
	from, to := due[0].lostAt-window, due[len(due)-1].lostAt+window
	near := slices.DeleteFunc(b.waiting.list(), func(d *device) bool {
		return d.lostAt < from || d.lostAt > to || !g.isUnexplained(d) || g.isHub(d)
	})
	slices.SortFunc(near, byLoss)
	bursts := burstsOf(slices.Sorted(slices.Values(append(lossTimes(near), g.recent...))), b.settings.MassAbove, window)

	isDue := map[int]bool{}
	for _, d := range due {
		isDue[bursts.at(d.lostAt)] = isDue[bursts.at(d.lostAt)] || !d.alone
	}
	for _, d := range near {
		i := bursts.at(d.lostAt)
		if i < 0 || !isDue[i] {
			continue
		}
		inc := b.latest[massCause]
		if inc == nil || inc.LastLoss < bursts[i].from-window {
			inc = b.open(massCause, d.since)
		}
		b.join(d, inc)
		g.recent = append(g.recent, d.lostAt)
	}
}

func (g *grouper) singly(due []*device) {
	for _, d := range due {
		inc := g.b.open(cause{report.KindDevice, d.id}, d.since)
		inc.Reason = d.reason
		g.b.join(d, inc)
		if !d.alone {
			g.file(inc, cmp.Or(d.parent, d.via))
			g.recent = append(g.recent, d.lostAt)
		}
	}
}

func lossTimes(devices []*device) (times []time.Duration) {
	for _, d := range devices {
		times = append(times, d.lostAt)
	}
	return times
}

// bursts are stretches of time, in order, that do not overlap.
type bursts []burst

type burst struct{ from, to time.Duration }

// burstsOf returns the stretches in which more than above of the sorted times fall within a window.
func burstsOf(times []time.Duration, above int, window time.Duration) (all bursts) {
	for i := above; i < len(times); i++ {
		switch run := (burst{times[i-above], times[i]}); {
		case run.to-run.from > window:
		case len(all) > 0 && run.from <= all[len(all)-1].to:
			all[len(all)-1].to = run.to
		default:
			all = append(all, run)
		}
	}
	return all
}

// at returns the index of the burst that a time lies in, or -1.
func (all bursts) at(t time.Duration) int {
	i, _ := slices.BinarySearchFunc(all, t, func(b burst, t time.Duration) int { return cmp.Compare(b.to, t) })
	if i == len(all) || all[i].from > t {
		return -1
	}
	return i
}
