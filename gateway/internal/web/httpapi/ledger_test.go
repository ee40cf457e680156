package httpapi

import (
	"context"
	"iter"
	"time"

	"example.com/rollcall/gateway/internal/outages"
	"example.com/rollcall/gateway/internal/uptime"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// A fakeLedger gives each of the backend's devices the same totals, and one outage.
type fakeLedger struct {
	backend *fake
	zone    *time.Location
	// asked is the last listing.
	asked outages.Listing
	// trended has the devices that the last trend was asked to count.
	trended []wire.Record
}

func (l *fakeLedger) Zone() *time.Location { return l.zone }

func (l *fakeLedger) chosen(c outages.Choice) (records []wire.Record) {
	for r := range l.backend.Records("") {
		if (c.ID == "" || c.ID == r.Device) && c.Match(r.Device, r.Labels) {
			records = append(records, r)
		}
	}
	return records
}

func (l *fakeLedger) Uptime(_ context.Context, q uptime.Query) (report.Uptime, error) {
	totals, none := report.Totals{Up: 7, Down: 1, Unknown: 2, Percent: new(87.5)}, report.Totals{}
	u := report.Uptime{From: q.From.Format(time.DateOnly), To: q.To.Format(time.DateOnly)}
	if q.Detail {
		totals.Detail, none.Detail, u.UTCDaysThrough = &report.Detail{Planned: 3, Outages: 4, Longest: 1}, &report.Detail{}, u.From
	}
	u.Fleet, u.Days = totals, []report.DayUptime{{Date: u.From, Totals: totals}, {Date: u.To, Totals: none}}
	for _, r := range l.chosen(q.Devices) {
		u.Devices = append(u.Devices, report.DeviceUptime{Device: r.Device, Name: r.Name, Totals: totals})
	}
	if q.Group != "" {
		u.Groups = []report.GroupUptime{{Group: "=" + q.Group, Devices: len(u.Devices), Totals: totals}}
	}
	return u, nil
}

// Outages gives pages of one outage.
func (l *fakeLedger) Outages(_ context.Context, c outages.Choice, q outages.Listing) iter.Seq2[report.Outages, error] {
	l.asked = q
	return func(yield func(report.Outages, error) bool) {
		for page := l.page(c, q); yield(page, nil) && page.Next != ""; page = l.page(c, q) {
			q.After = page.Next
		}
	}
}

func (l *fakeLedger) page(c outages.Choice, q outages.Listing) (page report.Outages) {
	start := time.Date(1999, 6, 1, 10, 0, 0, 0, time.UTC)
	for _, r := range l.chosen(c) {
		if len(page.Outages) > 0 {
			page.Next = page.Outages[0].Device
		} else if r.Device > q.After {
			o := report.DeviceOutage{
				Device: r.Device, Start: report.Timestamp{Time: start}, End: report.Timestamp{Time: start.Add(time.Minute)},
				Seconds: 60, Reason: wire.HubLost, Via: r.Via, Count: 2,
			}
			if !q.From.IsZero() {
				o.Share = &report.Share{Down: 40, Planned: 20}
			}
			page.Outages = append(page.Outages, o)
		}
	}
	return page
}

func (l *fakeLedger) Trend(_ context.Context, c outages.Choice, window time.Duration) ([]report.Sample, error) {
	l.trended = l.chosen(c)
	return keep(l.backend.samples, func(s report.Sample) bool { return s.Time.After(time.Now().Add(-window)) }), nil
}
