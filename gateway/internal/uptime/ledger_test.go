package uptime

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"example.com/rollcall/gateway/internal/outages"
	"example.com/rollcall/gateway/internal/outages/outagestest"
	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/timezone"
	"example.com/rollcall/internal/wire"
)

const hour = time.Hour

var everyDevice = outages.Choice{Match: func(string, wire.Labels) bool { return true }}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func date(text string) time.Time {
	t, _ := time.Parse(time.DateOnly, text)
	return t
}

func zone(tb testing.TB, name string) *time.Location {
	z, err := timezone.Load(name)
	must(tb, err)
	return z
}

// A rig is a ledger over a journal that the test writes.
type rig struct {
	*outagestest.Journal
	Ledger
	tb      testing.TB
	cfg     outages.Config
	windows []report.Window
	sheets  []records.Sheet
}

// newRig returns a rig whose archive has yet to be opened.
func newRig(tb testing.TB, start time.Time) *rig {
	dir := tb.TempDir()
	r := &rig{Journal: outagestest.NewJournal(start), tb: tb}
	r.cfg = outages.Config{Dir: filepath.Join(dir, "outages"), KeepDays: 400, MaxBytes: 256 << 20, Zone: time.UTC}
	r.Ledger = Ledger{
		Windows: func(_, _ time.Time) []report.Window { return r.windows }, Sheets: r, Log: slog.New(slog.DiscardHandler),
		OldDays: Archive{Dir: filepath.Join(dir, "uptime"), MaxDays: 400, MaxBytes: 256 << 20},
	}
	tb.Cleanup(func() { r.Archive.Close() })
	return r
}

func (r *rig) Finished() []records.Sheet { return r.sheets }
func (r *rig) Remove(records.Sheet)      { r.sheets = r.sheets[1:] }

func (r *rig) open() *rig {
	var err error
	r.Archive, err = outages.Open(r.cfg, r.Journal, r.Log)
	must(r.tb, err)
	return r
}

func (r *rig) restart(down time.Duration) {
	r.Archive.Close()
	r.Step(down)
	r.open()
}

func (r *rig) report(q Query) report.Uptime {
	r.tb.Helper()
	if q.Zone == nil {
		q.Zone = time.UTC
	}
	q.Devices, q.Detail = everyDevice, true
	u, err := r.Uptime(r.tb.Context(), q)
	must(r.tb, err)
	return u
}

// seconds4 is the seconds up, down, planned and unknown.
type seconds4 [4]int64

func of(t report.Totals) seconds4 { return seconds4{t.Up, t.Down, t.Planned, t.Unknown} }

func hours(up, down, planned, unknown int64) seconds4 {
	return seconds4{up * 3600, down * 3600, planned * 3600, unknown * 3600}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestAMonthWithDaylightSavingAndMaintenanceAddsUp(t *testing.T) {
	berlin := zone(t, "Europe/Berlin")
	r := newRig(t, time.Date(2026, 2, 28, 22, 0, 0, 0, berlin)).open()
	r.Put(wire.Record{Device: "pump", Listing: wire.Listing{Name: "Feed pump"}})
	r.Pass(hour)
	r.Set("pump", wire.ConnectionLost) // Two of these three hours are in March.
	r.Pass(3 * hour)
	r.Set("pump", wire.Bound)
	r.Pass(20 * hour)
	r.Set("pump", wire.Silent)
	r.Pass(6 * hour)
	r.restart(5 * hour)
	r.Set("pump", wire.Bound)
	r.Pass(40 * 24 * hour)

	// The windows are added afterwards, and overlap.
	at := func(h int) time.Time { return time.Date(2026, 3, 2, h, 0, 0, 0, berlin) }
	r.windows = []report.Window{{From: at(0), To: at(2)}, {From: at(1), To: at(3)}, {Match: []string{"valve"}, From: at(-9), To: at(9)}}
	u := r.report(Query{From: date("2026-03-01"), To: date("2026-03-31"), Zone: berlin})
	expect(t, "March", of(u.Fleet), hours(31*24-1-5-3-5, 5, 3, 5))
	expect(t, "detail", *u.Devices[0].Detail, report.Detail{Planned: 3 * 3600, Outages: 2, Longest: 3 * 3600})
	expect(t, "the short day", of(u.Days[28].Totals), hours(23, 0, 0, 0))
	expect(t, "outages on the second", u.Days[1].Outages, 1)
	expect(t, "name and zone", u.Devices[0].Name+" "+u.Timezone+u.UTCDaysThrough, "Feed pump Europe/Berlin")
}

func TestGroupsAndTargets(t *testing.T) {
	r := newRig(t, date("2026-03-01")).open()
	for id, customer := range map[string]string{"a1": "acme", "a2": "acme", "b": "bolt", "loose": "", "old": "bolt"} {
		labels, err := wire.LabelsOf(map[string]string{"customer": customer})
		must(t, err)
		r.Put(wire.Record{Device: id, Listing: wire.Listing{Labels: labels, Retired: id == "old"}})
	}
	r.Set("awaited", wire.NeverSeen)
	r.Pass(18 * hour)
	r.Set("a1", wire.Silent)
	r.Pass(6 * hour)
	describe := func(below *float64) (text string) {
		u := r.report(Query{From: date("2026-03-01"), To: date("2026-03-01"), Group: "customer", Below: below})
		for _, g := range u.Groups {
			text += fmt.Sprintf("%s:%d:%v ", g.Group, g.Devices, *g.Percent)
		}
		for _, d := range u.Devices {
			text += d.Device + " "
		}
		expect(t, "fleet", of(u.Fleet), hours(90, 6, 0, 0))
		return text
	}
	expect(t, "all", describe(nil), ":1:100 acme:2:87.5 bolt:1:100 a1 a2 b loose ")
	expect(t, "below 99.5", describe(new(99.5)), "acme:2:87.5 a1 ")
	expect(t, "below 87.5", describe(new(87.5)), "a1 ")
}

func TestARetiredDeviceKeepsItsPast(t *testing.T) {
	r := newRig(t, date("2026-03-01")).open()
	r.Set("pump", wire.Silent)
	r.Pass(2 * hour)
	r.Put(wire.Record{Device: "pump", Reason: wire.Silent, Listing: wire.Listing{Retired: true}})
	r.Pass(48 * hour)
	expect(t, "its last day", of(r.report(Query{From: date("2026-03-01"), To: date("2026-03-01")}).Devices[0].Totals), hours(0, 2, 0, 22))
	expect(t, "rows on the next", len(r.report(Query{From: date("2026-03-02"), To: date("2026-03-02")}).Devices), 0)
}

func TestPagesOfOutagesShowOneMoment(t *testing.T) {
	r := newRig(t, date("2026-03-01")).open()
	r.Set("pump", wire.Silent)
	r.Set("valve", wire.Silent)
	r.Pass(hour)
	listed := ""
	for page, err := range r.Outages(t.Context(), everyDevice, outages.Listing{Limit: 1}) {
		must(t, err)
		listed += fmt.Sprint(page.Outages[0].Device, ":", page.Outages[0].Seconds, " ")
		r.Pass(hour)
	}
	expect(t, "the seconds down", listed, "pump:3600 valve:3600 ")
}

// A model has what each device was in each minute, as an index into a seconds4.
type model struct {
	start   time.Time
	reasons map[string]wire.Reason
	minutes map[string]map[time.Time]int
}

// pass lets some minutes go by in the model, from the rig's present on.
func (m *model) pass(r *rig, minutes int, stopped bool) {
	now, _ := r.Now()
	for id, reason := range m.reasons {
		for i := range minutes {
			at, kind := now.Add(time.Duration(i)*time.Minute), 1
			switch {
			case stopped || reason == wire.Overloaded:
				kind = 3
			case reason == wire.Bound:
				kind = 0
			case slices.ContainsFunc(r.windows, func(w report.Window) bool { return w.Match[0] == id && !at.Before(w.From) && at.Before(w.To) }):
				kind = 2
			}
			m.minutes[id][at] = kind
		}
	}
}

func (m *model) totals(id string, from, to time.Time) (sum seconds4) {
	for at, kind := range m.minutes[id] {
		if !at.Before(from) && at.Before(to) {
			sum[kind] += 60
		}
	}
	return sum
}

func TestRandomFleetsAgreeWithAModel(t *testing.T) {
	zones := []string{"UTC", "Europe/Berlin", "Asia/Kathmandu", "America/Santiago"}
	reasons := []wire.Reason{wire.Bound, wire.Bound, wire.Silent, wire.HubLost, wire.Overloaded}
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			m := model{date("2026-10-22"), map[string]wire.Reason{}, map[string]map[time.Time]int{}}
			r := newRig(t, m.start).open()
			id := func() string { return fmt.Sprint("d", random.IntN(5)) }
			for range 20 {
				from := m.start.Add(time.Duration(random.IntN(8000)) * time.Minute)
				r.windows = append(r.windows, report.Window{Match: []string{id()}, From: from, To: from.Add(time.Duration(random.IntN(900)) * time.Minute)})
			}
			for range 250 {
				switch device, n := id(), random.IntN(100); {
				case n == 0:
					r.Forget(device)
					delete(m.reasons, device)
					delete(m.minutes, device)
				case n < 3:
					minutes := random.IntN(1800)
					m.pass(r, minutes, true)
					r.restart(time.Duration(minutes) * time.Minute)
				default:
					if m.minutes[device] == nil {
						m.minutes[device] = map[time.Time]int{}
					}
					m.reasons[device] = reasons[random.IntN(len(reasons))]
					r.Set(device, m.reasons[device])
				}
				minutes := random.IntN(60)
				m.pass(r, minutes, false)
				r.Pass(time.Duration(minutes) * time.Minute)
			}
			z := zone(t, zones[seed%4])
			m.check(t, r, Query{From: date("2026-10-24"), To: date("2026-10-26"), Zone: z})
			m.check(t, r, Query{From: date("2026-10-01"), To: date("2026-11-30"), Zone: z})
		})
	}
}

func (m *model) check(t *testing.T, r *rig, q Query) {
	from, to := outages.Midnight(2026, q.From.Month(), q.From.Day(), q.Zone), outages.Midnight(2026, q.To.Month(), q.To.Day()+1, q.Zone)
	listed := map[string]seconds4{}
	counts := map[string]int{}
	for page, err := range r.Outages(t.Context(), everyDevice, outages.Listing{From: from, To: to, Limit: 7}) {
		must(t, err)
		for _, o := range page.Outages {
			listed[o.Device] = seconds4{0, listed[o.Device][1] + o.Down, listed[o.Device][2] + o.Planned, 0}
			counts[o.Device]++
		}
	}
	u := r.report(q)
	for _, d := range u.Devices {
		expect(t, d.Device, of(d.Totals), m.totals(d.Device, from, to))
		expect(t, d.Device+"'s outages", listed[d.Device], seconds4{0, d.Down, d.Planned, 0})
		expect(t, d.Device+"'s count", counts[d.Device], d.Outages)
	}
	var days seconds4
	for _, d := range u.Days {
		for i, n := range of(d.Totals) {
			days[i] += n
		}
	}
	expect(t, "the days together", days, of(u.Fleet))
	if len(u.Devices) == 0 {
		t.Error("the report is empty")
	}
}

func TestFoldedOutagesAddUpInAnyZone(t *testing.T) {
	r := newRig(t, date("2026-03-01")).open()
	for range 1000 {
		r.Set("pump", wire.ConnectionLost)
		r.Pass(7 * time.Second)
		r.Set("pump", wire.Bound)
		r.Pass(53 * time.Second)
	}
	u := r.report(Query{From: date("2026-02-28"), To: date("2026-03-01"), Zone: zone(t, "America/New_York")})
	expect(t, "totals", of(u.Fleet), seconds4{53_000, 7000, 0, 0})
	expect(t, "detail", *u.Fleet.Detail, report.Detail{Outages: 1000, Longest: 7})
	if got := u.Days[0].Down; got < 2100-7 || got > 2100+7 {
		t.Errorf("the first day has %d s down, want about 2100", got)
	}
}
