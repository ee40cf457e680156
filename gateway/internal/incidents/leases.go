package incidents

import (
	"slices"
	"time"

	"example.com/rollcall/internal/wire"
)

// byStoppedRenewals blames a hub for a single lease that has run out, if the hub has stopped
// renewing all the others too. Long leases run out minutes apart, and the first notification
// would otherwise name one device of many.
func (g *grouper) byStoppedRenewals(due []*device) {
	b := g.b
	for _, d := range due {
		if !d.waits() || d.alone || d.reason != wire.LeaseExpired || b.fleet.ReportingBehind(d.via) <= b.settings.MassAbove {
			continue
		}
		if g.renewalsHaveStopped(d) {
			g.joinHub(d, d.via)
			d.incident.RenewalsStopped, b.changed[d.incident] = true, true
		}
	}
}

// renewalsHaveStopped reports whether the hub of d holds many other leases, and has now renewed
// none for twice as long as it ever paused since it last renewed that of d. A hub that works, and
// has only lost d, shows a long pause between the last renewal of d and those of the others.
func (g *grouper) renewalsHaveStopped(d *device) bool {
	b := g.b
	renewals := b.fleet.RenewalsBy(d.via)
	if len(renewals) <= b.settings.MassAbove {
		return false
	}
	renewals = append(renewals, b.fleet.LastHeard(d.id))
	slices.SortFunc(renewals, time.Time.Compare)
	var longestPause time.Duration
	for i, at := range renewals[1:] {
		longestPause = max(longestPause, at.Sub(renewals[i]))
	}
	return b.now.wall.Sub(renewals[len(renewals)-1])/2 > longestPause
}
