package uptime

import (
	"maps"
	"math"
	"slices"
	"time"

	"example.com/rollcall/internal/report"
)

// report returns what has been added up.
func (r *reckoning) report() report.Uptime {
	q := r.query
	u := report.Uptime{
		From: q.From.Format(time.DateOnly), To: q.To.Format(time.DateOnly),
		Days: make([]report.DayUptime, 0, len(r.days)), Devices: []report.DeviceUptime{},
	}
	if q.Zone != time.UTC {
		u.Timezone = q.Zone.String()
	}
	for _, d := range r.days {
		u.Days = append(u.Days, report.DayUptime{Date: d.date, Totals: d.totals(q.Detail)})
		if d.isOld && (q.Zone != time.UTC || q.Detail) {
			u.UTCDaysThrough = d.date
		}
	}
	if q.Below == nil {
		u.Devices = slices.Grow(u.Devices, len(r.accounts))
	}
	var fleet tally
	for i := range r.accounts {
		a, device := &r.accounts[i], &r.view.Devices[i]
		fleet.add(a.tally)
		if row := (report.DeviceUptime{Device: device.ID, Totals: a.totals(q.Detail)}); !a.leftOut && q.Wants(row.Totals) {
			if q.Detail {
				row.Name = device.Name
			}
			u.Devices = append(u.Devices, row)
		}
	}
	u.Fleet = fleet.totals(q.Detail)
	if q.Group != "" {
		u.Groups = r.groups()
	}
	return u
}

func (r *reckoning) groups() []report.GroupUptime {
	type group struct {
		tally
		devices int
	}
	groups := map[string]*group{}
	for i := range r.accounts {
		if r.accounts[i].leftOut {
			continue
		}
		value := r.view.Devices[i].Labels.Get(r.query.Group)
		if groups[value] == nil {
			groups[value] = &group{}
		}
		groups[value].add(r.accounts[i].tally)
		groups[value].devices++
	}
	rows := []report.GroupUptime{}
	for _, value := range slices.Sorted(maps.Keys(groups)) {
		row := report.GroupUptime{Group: value, Devices: groups[value].devices, Totals: groups[value].totals(r.query.Detail)}
		if r.query.Wants(row.Totals) {
			rows = append(rows, row)
		}
	}
	return rows
}

// Wants reports whether a row belongs in the report. One without a percentage has missed no target.
func (q Query) Wants(t report.Totals) bool {
	return q.Below == nil || t.Percent != nil && *t.Percent < *q.Below
}

func (t *tally) totals(detail bool) report.Totals {
	totals := report.Totals{Up: t.up(), Down: t.down, Unknown: t.period - t.up() - t.down - t.planned}
	if known := totals.Up + totals.Down; known > 0 {
		// The percentage is rounded down, so that 100 means no downtime at all.
		totals.Percent = new(math.Floor(1e5*float64(totals.Up)/float64(known)) / 1e3)
	}
	if detail {
		totals.Detail = &report.Detail{Planned: t.planned, Outages: t.outages, Longest: t.longest}
	}
	return totals
}
