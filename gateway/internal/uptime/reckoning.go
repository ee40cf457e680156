package uptime

import (
	"context"
	"math"
	"sort"
	"time"

	"example.com/rollcall/gateway/internal/outages"
)

// A Query asks for the uptime of some devices.
type Query struct {
	// From and To are the first and the last date. Each is given as its midnight in UTC.
	From, To time.Time
	Zone     *time.Location
	Devices  outages.Choice

	// Group, if set, is the label by whose values the devices are also added up.
	Group string

	// Below, if set, leaves out the devices and groups that reached this percentage.
	Below *float64

	Detail bool
}

// A tally adds up seconds. Up and unknown are what the others leave, so the four make the period.
type tally struct {
	// period is the time that counts, and watched is the part of it in which the gateway ran.
	period, watched int64
	// These are parts of watched. The time is undecided if a piece counts it as unknown.
	down, planned, undecided int64

	outages int
	longest int64
}

func (t *tally) up() int64 { return t.watched - t.down - t.planned - t.undecided }

func (t *tally) add(other tally) {
	t.period, t.watched = t.period+other.period, t.watched+other.watched
	t.down, t.planned, t.undecided = t.down+other.down, t.planned+other.planned, t.undecided+other.undecided
	t.outages, t.longest = t.outages+other.outages, max(t.longest, other.longest)
}

// A day is one date of a report.
type day struct {
	tally
	date string
	// begin and end are in Unix seconds, and running is the same on the archive's clock.
	begin, end int64
	running    outages.Range
	// isOld is set for a day from before outages were kept.
	isOld bool
}

// An account is one device's part of a report.
type account struct {
	tally

	// countsFrom is when the device's time begins to count, in Unix seconds.
	countsFrom int64
	// leftOut is set if the device has no row.
	leftOut bool

	// These describe the outage of the latest piece that was added: its start, the index of that
	// piece's day, and the outage's seconds down in the whole report and on that day.
	since                  outages.Instant
	day                    int
	downSince, downThatDay int64
}

// A reckoning is a report while it is being added up.
type reckoning struct {
	query Query
	view  *outages.View
	// days has those that have begun, and accounts one for each device of the view.
	days     []day
	accounts []account
}

func newReckoning(view *outages.View, q Query, lastOldDate time.Time) *reckoning {
	r := &reckoning{query: q, view: view, accounts: make([]account, len(view.Devices))}
	begin := func(date time.Time) int64 {
		local := outages.Midnight(date.Year(), date.Month(), date.Day(), q.Zone).Unix()
		switch {
		case !date.After(lastOldDate):
			return date.Unix()
		case date.AddDate(0, 0, -1).Equal(lastOldDate):
			// The last old day has totals up to the upgrade, or to midnight in UTC, so the next day begins no earlier.
			return max(local, min(date.Unix(), view.Unix(0)))
		}
		return local
	}
	for date := q.From; !date.After(q.To) && begin(date) <= view.Unix(view.Now); date = date.AddDate(0, 0, 1) {
		d := day{date: date.Format(time.DateOnly), begin: begin(date), end: begin(date.AddDate(0, 0, 1)), isOld: !date.After(lastOldDate)}
		d.running = outages.Range{From: view.Second(d.begin), To: view.Second(d.end)}
		r.days = append(r.days, d)
	}
	for i := range r.accounts {
		r.accounts[i] = account{countsFrom: r.countsFrom(&view.Devices[i]), since: -1}
	}
	return r
}

func (r *reckoning) countsFrom(d *outages.Device) int64 {
	if d.Born >= 0 {
		return r.view.Unix(d.Born)
	}
	if r.firstSeenIsRight(d) {
		return d.FirstSeen
	}
	return r.view.Unix(0)
}

// firstSeenIsRight is false if the clock was wrong when a device from before the outages was first seen.
func (r *reckoning) firstSeenIsRight(d *outages.Device) bool {
	return outages.IsSet(time.Unix(d.FirstSeen, 0)) && d.FirstSeen <= r.view.Unix(0)
}

// running returns all the days on the archive's clock. There must be some.
func (r *reckoning) running() outages.Range {
	return outages.Range{From: r.days[0].running.From, To: r.days[len(r.days)-1].running.To}
}

// addOutages enters the time in which the gateway ran and a device was not up.
func (r *reckoning) addOutages(ctx context.Context, plan outages.Plan) error {
	return r.view.Read(ctx, r.running(), func(device int, pieces []outages.Piece) {
		for i := range pieces {
			p := &pieces[i]
			n := sort.Search(len(r.days), func(n int) bool { return r.days[n].running.To > p.From.Second() })
			for ; n < len(r.days) && p.Touches(r.days[n].running); n++ {
				var share tally
				share.down, share.planned, share.undecided = plan.Share(&r.view.Devices[device], p, r.days[n].running)
				r.accounts[device].add(share)
				r.days[n].add(share)
				if p.Count > 0 {
					r.countOutage(&r.accounts[device], n, p, share.down)
				}
			}
		}
	})
}

// countOutage counts an outage once for its device and once for each day, in however many pieces it comes.
func (r *reckoning) countOutage(a *account, n int, p *outages.Piece, down int64) {
	if a.since != p.Since {
		a.since, a.day, a.downSince = p.Since, -1, 0
		a.outages += p.Count
	}
	if a.day != n {
		a.day, a.downThatDay = n, 0
		r.days[n].outages += p.Count
	}
	a.downSince, a.downThatDay = a.downSince+down, a.downThatDay+down
	atMost := int64(math.MaxInt64)
	if p.Count > 1 {
		atMost = p.Longest
	}
	a.longest, r.days[n].longest = max(a.longest, min(a.downSince, atMost)), max(r.days[n].longest, min(a.downThatDay, atMost))
}

// addTime enters how much of each day counts for each device, and the totals of the old days.
func (r *reckoning) addTime(ctx context.Context, old oldDays) error {
	r.leaveOut()
	var rows []oldRow
	now := r.view.Unix(r.view.Now)
	for n := range r.days {
		d := &r.days[n]
		if d.isOld {
			rows = append(rows[:0], make([]oldRow, len(r.accounts))...)
			old.read(d.date, r.view.Devices, rows)
		}
		end := min(d.end, now)
		for i := range r.accounts {
			a, device := &r.accounts[i], &r.view.Devices[i]
			share := tally{watched: d.running.Within(r.life(device)).Len()}
			if !a.leftOut {
				share.period = max(end-max(d.begin, a.countsFrom), 0)
			}
			if d.isOld && device.Born < 0 && !a.leftOut {
				r.addOldRow(&share, i, d, rows[i])
			}
			a.add(share)
			d.add(share)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}

// life returns the running time from a device's birth until now.
func (r *reckoning) life(d *outages.Device) outages.Range {
	return outages.Range{From: max(d.Born, 0).Second(), To: r.view.Now.Second()}
}

// leaveOut marks the devices that were first seen after the last day, and those that were retired
// throughout. Neither has time up, down or planned.
func (r *reckoning) leaveOut() {
	if len(r.days) == 0 {
		return // The range lies in the future.
	}
	for i := range r.accounts {
		a, d := &r.accounts[i], &r.view.Devices[i]
		mayHaveOldRows := d.Born < 0 && r.days[0].isOld
		seenLater := a.countsFrom >= r.days[len(r.days)-1].end && (!mayHaveOldRows || r.firstSeenIsRight(d))
		a.leftOut = seenLater || d.Retired && !mayHaveOldRows && a.undecided == r.running().Within(r.life(d)).Len()
	}
}

// addOldRow adds a device's totals of an old day to its share of that day.
func (r *reckoning) addOldRow(share *tally, device int, d *day, row oldRow) {
	a, known := &r.accounts[device], row.up+row.down
	// If the time first seen is wrong, the device's oldest row says when its time begins to count.
	if began := r.view.Unix(0); known > 0 && a.countsFrom == began && !r.firstSeenIsRight(&r.view.Devices[device]) {
		a.countsFrom = min(d.end, began) - known
		share.period = min(d.end, r.view.Unix(r.view.Now)) - max(d.begin, a.countsFrom)
	}
	// Seconds that do not fit in the time since the device was first seen are dropped. They belong
	// to an earlier device of this id, which was forgotten.
	room := share.period - share.watched
	if known > 0 && room-known == 1 {
		known++ // The row's numbers were rounded, so one second more or less means nothing.
	}
	share.watched, share.down = share.watched+min(known, room), min(row.down, room)
}
