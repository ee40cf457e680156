package incidents

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"example.com/rollcall/internal/pack"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/selector"
	"example.com/rollcall/internal/timers"
	"example.com/rollcall/internal/wire"
)

// These say how long the last devices of an incident get to follow the others back, before
// each is given an incident of its own.
const (
	// Their After counts, up to maxSettle, from when the one before them came back.
	maxSettle = 10 * time.Second

	// While devices come back one by one, the rest get settleGaps times the usual time
	// between two of them, up to maxSlowSettle.
	settleGaps    = 8
	maxSlowSettle = 30 * time.Minute
)

// A fleet answers questions about the current records, as a [records.Table] does.
type fleet interface {
	Get(id string) (wire.Record, bool)
	LastHeard(id string) time.Time
	ReportingBehind(id string) int
	RenewalsBy(hub string) []time.Time
}

// conditions are what a step takes besides the records.
type conditions struct {
	windows []selector.Selector
	// storage and uplink say why that part fails. They are empty while it works.
	storage, uplink string
	// outbox says why the notifier cannot write its log, or is empty.
	outbox string
}

// A trouble is the state of one part of the gateway.
type trouble struct {
	failing bool
	since   moment
}

// A move is a device joining or leaving an incident.
type move struct {
	incident *incident
	device   string
}

// A board holds the incidents, and decides when they open, whom they hold and when they
// resolve. The same calls give the same result. It serves one goroutine at a time.
type board struct {
	watchlist
	settings Settings
	fleet    fleet
	nextID   func() uint64
	grouper  *grouper
	now      moment

	incidents map[uint64]*incident
	// latest has the newest open incident of each cause that devices can share.
	latest   map[cause]*incident
	troubles map[cause]trouble
	reviews  timers.Heap[*incident]

	// These say what has to be stored. The board only adds to them.
	changed map[*incident]bool
	moves   []move
}

func newBoard(settings Settings, f fleet, nextID func() uint64, now moment) *board {
	b := &board{
		watchlist: watchlist{behind: map[string]*deviceSet{}, touched: map[*incident]bool{}},
		settings:  settings.normalized(), fleet: f, nextID: nextID, now: now,
		incidents: map[uint64]*incident{}, latest: map[cause]*incident{}, changed: map[*incident]bool{},
		troubles: map[cause]trouble{storageCause: {since: now}, outboxCause: {since: now}, uplinkCause: {since: now}},
	}
	b.grouper = &grouper{b: b, below: map[string]*incident{}}
	return b
}

// isExempt reports whether a device is in no incident, whatever the rules say.
func isExempt(r wire.Record) bool {
	return r.Retired || r.Blocked || r.Reason == wire.Blocked || r.Reason == wire.NeverSeen
}

// observe takes in a device's current record.
func (b *board) observe(r wire.Record) {
	d := b.all.byID[r.Device]
	if d == nil && r.IsReporting {
		return
	}
	rule := b.settings.ruleFor(r.Device, r.Labels)
	if isExempt(r) || rule.Severity == Off {
		b.drop(r.Device)
		return
	}
	if d == nil {
		d = newDevice(r.Device)
	}
	if d.incident != nil && d.incident.isOutlivedBy(r) {
		b.leave(d, split)
	}
	b.change(d, func() {
		// A cursor that is far behind skips records. If the device came back and went again
		// meanwhile, only its since has changed.
		if d.down == r.IsReporting || !d.since.Equal(r.Since) {
			d.since, d.changedAt, d.lostAt, d.alone = r.Since, b.now.run, b.now.runTimeOf(r.Since), false
			d.overdue = d.overdue && d.incident != nil
		}
		if r.Reason.Unseen() && r.Reason != d.reason {
			d.hiddenAt = b.now.run
		}
		d.down, d.reason, d.flapping = !r.IsReporting, r.Reason, r.Flapping
		d.via, d.parent, d.labels, d.origin = hubOf(r), r.Parent, r.Labels, r.Origin
		d.rule, d.planned = rule, b.isPlanned(d.id, d.labels)
	})
}

func newDevice(id string) *device {
	d := &device{id: id}
	d.timer.Owner = d
	return d
}

// drop takes a device out of its incident, and off the watchlist.
func (b *board) drop(id string) {
	if d := b.all.byID[id]; d != nil {
		b.leave(d, removed)
		b.change(d, func() { d.down = false })
	}
}

// applySettings gives the known devices their new rules. The caller must then observe
// every record, since a device that was off is not known.
func (b *board) applySettings(s Settings) {
	b.settings = s.normalized()
	for _, d := range b.all.list() {
		if rule := b.settings.ruleFor(d.id, d.labels); rule.Severity == Off {
			b.drop(d.id)
		} else {
			b.change(d, func() { d.rule = rule })
		}
	}
	for _, inc := range b.latest {
		b.touched[inc] = true
	}
}

// due reports whether a deadline has passed.
func (b *board) due(now time.Duration) bool { return b.timers.Due(now) || b.reviews.Due(now) }

// step does all that is due by b.now.
func (b *board) step(c conditions) {
	b.applyWindows(c.windows)
	b.watch(storageCause, c.storage)
	b.watch(uplinkCause, c.uplink)
	// A disk that fails both the commits and the notifier's log is one incident.
	if b.latest[outboxCause] == nil && (c.storage != "" || b.latest[storageCause] != nil) {
		c.outbox = ""
	}
	b.watch(outboxCause, c.outbox)
	// While commits fail the records stand still, and say nothing about the devices. Those
	// that fall due wait for the disk's own incident, or for its recovery.
	frozen := b.troubles[storageCause].failing
	if frozen && b.latest[storageCause] == nil {
		b.tellAll()
		return
	}
	for b.reviews.Due(b.now.run) {
		b.touched[b.reviews.Pop()] = true
	}
	due := b.expire(frozen)
	for _, inc := range byID(b.touched) {
		b.review(inc)
	}
	b.grouper.place(append(due, b.expire(frozen)...))
	b.tellAll()
}

func (b *board) tellAll() {
	for _, inc := range byID(b.touched) {
		if inc.isOpen() {
			b.scheduleReview(inc, teller{b, inc}.update())
		}
	}
	// An open incident without devices stays touched, so that it is resolved once commits work again.
	maps.DeleteFunc(b.touched, func(inc *incident, _ bool) bool { return !inc.isOpen() || inc.members.len() > 0 || inc.ongoing })
}

func byID(set map[*incident]bool) []*incident {
	return slices.SortedFunc(maps.Keys(set), func(a, b *incident) int { return cmp.Compare(a.ID, b.ID) })
}

func (b *board) applyWindows(windows []selector.Selector) {
	if slices.EqualFunc(windows, b.windows, selector.Selector.Equal) {
		return
	}
	b.windows = windows
	for _, d := range b.all.list() {
		if planned := b.isPlanned(d.id, d.labels); planned != d.planned {
			b.change(d, func() { d.planned = planned })
		}
	}
}

// watch opens and ends the incident of one part of the gateway.
func (b *board) watch(c cause, problem string) {
	t := b.troubles[c]
	if t.failing != (problem != "") {
		t = trouble{problem != "", b.now}
		b.troubles[c] = t
	}
	rule, lasted := b.settings.lastRule(), b.now.run-t.since.run
	switch inc := b.latest[c]; {
	case inc == nil && t.failing && lasted >= rule.After:
		inc = b.open(c, t.since.wall)
		inc.ongoing, inc.Detail, inc.Severity = true, problem, report.Warning
		if c == storageCause {
			inc.Severity = report.Critical
		}
	case inc != nil && !t.failing && lasted >= rule.ClearAfter:
		b.resolve(inc, false)
	}
}

// expire handles the devices whose deadline has passed, and returns those that need an incident.
func (b *board) expire(frozen bool) (due []*device) {
	for b.timers.Due(b.now.run) {
		switch d := b.timers.Pop(); {
		case d.down:
			b.change(d, func() { d.overdue = true })
			if d.incident == nil {
				due = append(due, d)
			}
		case frozen:
			b.timers.Set(&d.timer, b.now.run+maxSettle)
		default:
			b.leave(d, recovered)
		}
	}
	return due
}

// review resolves an incident that has no device left, or whose cause is over.
func (b *board) review(inc *incident) {
	if !inc.isOpen() || inc.ongoing {
		return
	}
	if inc.members.len() == 0 {
		b.resolve(inc, false)
	} else if at, ok := b.splitsAt(inc); ok && at <= b.now.run {
		b.resolve(inc, true)
	}
}

// splitsAt reports whether an incident's cause is over while a few devices stay down, and
// when they are to get their own incidents.
func (b *board) splitsAt(inc *incident) (at time.Duration, ok bool) {
	staying := inc.members.len()
	if len(inc.left) == 0 || staying == 0 || staying > b.settings.MassAbove {
		return 0, false
	}
	switch mostAreBack := staying <= len(inc.left); {
	case inc.Kind == report.KindHub:
		hub, known := b.fleet.Get(inc.Subject)
		isAway := known && isLost(hub) || inc.members.byID[inc.Subject] != nil
		ok = !isAway && (inc.Reason != wire.Bound || mostAreBack)
	case inc.cause == massCause, inc.cause == restartCause, inc.Kind == report.KindRemote, inc.Kind == report.KindSite:
		ok = mostAreBack
	}
	settle := min(settleGaps*inc.returnGap, maxSlowSettle)
	for _, d := range inc.members.byID {
		ok = ok && (d.down || d.flapping)
		settle = max(settle, min(d.rule.After, maxSettle)-d.rule.ClearAfter)
	}
	return inc.lastLeft + settle, ok
}

// scheduleReview has an incident looked at when it splits, or at repeatAt unless that is zero.
func (b *board) scheduleReview(inc *incident, repeatAt time.Duration) {
	switch at, splits := b.splitsAt(inc); {
	case splits && (repeatAt == 0 || at < repeatAt):
		b.reviews.Set(&inc.timer, at)
	case repeatAt != 0:
		b.reviews.Set(&inc.timer, repeatAt)
	default:
		b.reviews.Stop(&inc.timer)
	}
}

func (b *board) open(c cause, since time.Time) *incident {
	inc := newIncident(header{ID: b.nextID(), cause: c, Since: report.Time(since), Opened: report.Time(b.now.wall)})
	b.add(inc)
	inc.isNew, b.changed[inc] = true, true
	return inc
}

// add puts an open incident on the board.
func (b *board) add(inc *incident) {
	b.incidents[inc.ID], b.touched[inc] = inc, true
	if inc.Kind != report.KindDevice {
		b.latest[inc.cause] = inc
	}
}

func (b *board) join(d *device, inc *incident) {
	if inc.members.len() == 0 && len(inc.left) == 0 || d.lostAt > inc.LastLoss {
		inc.LastLoss = d.lostAt
	}
	if !inc.ongoing && inc.Notices == 0 && d.since.Before(inc.Since) {
		inc.Since, b.changed[inc] = report.Time(d.since), true
	}
	b.seat(d, inc)
	b.moves = append(b.moves, move{inc, d.id})
}

// seat makes d a member, and leaves it to the caller to have that stored.
func (b *board) seat(d *device, inc *incident) {
	b.change(d, func() { d.incident = inc })
	inc.members.set(d, true)
	delete(inc.left, d.id)
}

// leave takes a device out of its incident, if it has one. If it is down, it is due for another.
func (b *board) leave(d *device, how outcome) {
	inc := d.incident
	if inc == nil {
		return
	}
	b.change(d, func() { d.incident, d.overdue = nil, false })
	inc.members.set(d, false)
	if how == recovered && len(inc.left) > 0 {
		inc.returnGap += (b.now.run - inc.lastLeft - inc.returnGap) / 4
	}
	if len(inc.left) < maxLeft {
		inc.left[d.id] = b.now.wall.UnixMilli()
	}
	if inc.departed == nil {
		inc.departed = map[*Rule]bool{}
	}
	inc.lastLeft, inc.departed[d.rule] = b.now.run, true
	if inc.Outcome != split {
		inc.Outcome = how
	}
	b.moves = append(b.moves, move{inc, d.id})
}

// resolve ends an incident. Its members that are still down need a new one. If alone is
// set, they are not grouped again.
func (b *board) resolve(inc *incident, alone bool) {
	for _, d := range inc.members.list() {
		how := recovered
		if d.down || d.flapping {
			how = split
		}
		b.leave(d, how)
		b.change(d, func() { d.alone = alone })
	}
	var roll []byte
	for _, id := range slices.Sorted(maps.Keys(inc.left)) {
		if len(roll) < maxRollBytes {
			roll = pack.AppendString(roll, id)
		}
	}
	inc.Total, inc.roll = len(inc.left), string(roll)
	inc.Resolved = report.Time(b.now.wall)
	if inc.Resolved.Before(inc.Opened) {
		inc.Resolved = inc.Opened // The wall clock has stepped back.
	}
	inc.members, inc.byRule, inc.left, inc.departed, inc.ongoing = deviceSet{}, nil, nil, nil, false
	b.reviews.Stop(&inc.timer)
	b.grouper.unfile(inc)
	if b.latest[inc.cause] == inc {
		delete(b.latest, inc.cause)
	}
	b.changed[inc] = true
	teller{b, inc}.tellAll(report.IncidentResolved)
}

// acknowledge stops the repeats of an open incident. The first acknowledgement stands.
func (b *board) acknowledge(inc *incident, user string) {
	if inc.state() == report.Open {
		inc.Acknowledged, inc.AcknowledgedBy, b.changed[inc] = report.Time(b.now.wall), user, true
		teller{b, inc}.tellAll(report.IncidentAcknowledged)
	}
}
