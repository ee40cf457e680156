package outages

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"
)

const (
	// tolerance is how many milliseconds the two clocks may move apart before a new stretch begins.
	tolerance = 250

	// A wall clock that jumps ahead by more than bootTime, within bootTime of a start, is taken
	// to have been wrong since that start. Boards without a battery boot with an old date.
	bootTime = 10 * 60 * 1000

	// maxStretches caps a timeline. Past it, the two stretches with the shortest gap between them become one.
	maxStretches = 4096
)

// IsSet reports whether t is from a clock that was set. One that was not starts in 1970.
func IsSet(t time.Time) bool { return t.UTC().Year() >= 2000 }

// A stretch is running time over which the wall clock kept step with the archive's. It lasts until
// the next one begins.
type stretch struct {
	from Instant
	// offset is the wall clock in Unix milliseconds, less the archive's clock.
	offset int64
	// boot is set if the stretch began with a start of the gateway.
	boot bool
}

func (s stretch) date(t Instant) time.Time { return time.UnixMilli(int64(t) + s.offset).UTC() }

// offsetSeconds is the offset to the nearest second.
func (s stretch) offsetSeconds() int64 { return int64(math.Round(float64(s.offset) / 1000)) }

// A timeline is what the wall clock read while the archive's clock ran.
type timeline struct {
	stretches []stretch
	// now is the latest reading of the archive's clock.
	now Instant
}

// start begins a run.
func (l *timeline) start(t Instant, wall time.Time) {
	l.now = t
	l.add(stretch{from: t, offset: wall.UnixMilli() - int64(t), boot: true})
}

// observe notes a reading of both clocks, and reports whether they have moved apart.
func (l *timeline) observe(t Instant, wall time.Time) bool {
	last := &l.stretches[len(l.stretches)-1]
	jump := wall.UnixMilli() - int64(t) - last.offset
	if t < l.now {
		return false // A record may be read after a later look at the clocks.
	}
	l.now = t
	switch {
	case t == last.from: // The archive's clock stands still until clients are served.
		last.offset += jump
		return false
	case max(jump, -jump) <= tolerance:
		return false
	case last.boot && (!IsSet(last.date(last.from)) || jump > bootTime && t-last.from < bootTime):
		last.offset += jump
	default:
		l.add(stretch{from: t, offset: last.offset + jump})
	}
	return true
}

// instantOf returns where a reading of the wall clock falls, in the stretch that has t.
func (l *timeline) instantOf(wall time.Time, t Instant) Instant {
	return Instant(wall.UnixMilli() - Calendar{l.stretches}.at(t).offset)
}

func (l *timeline) add(s stretch) {
	l.stretches = append(l.stretches, s)
	if len(l.stretches) <= maxStretches {
		return
	}
	least, leastGap := 0, int64(math.MaxInt64)
	for i := 1; i < maxStretches; i++ {
		gap := l.stretches[i].offset - l.stretches[i-1].offset
		if max(gap, -gap) < leastGap {
			least, leastGap = i, max(gap, -gap)
		}
	}
	l.stretches = slices.Delete(l.stretches, least, least+1)
}

// calendar gives the stretches dates that do not overlap. They overlap where the wall clock was set back.
// The current stretch then keeps its dates, and the others are placed around it, the longest first, each
// moving as little as it must. A stretch whose clock was not set is placed last. The timeline itself is not
// changed, so the dates are right again once the clock is.
func (l *timeline) calendar() Calendar {
	c := slices.Clone(l.stretches)
	if slices.IsSortedFunc(c, func(a, b stretch) int { return cmp.Compare(a.offset, b.offset) }) {
		return Calendar{c}
	}
	trust := func(i int) Instant {
		switch {
		case !IsSet(l.stretches[i].date(c[i].from)):
			return -1
		case i == len(c)-1:
			return math.MaxInt64
		}
		return c[i+1].from - c[i].from
	}
	order := make([]int, len(c))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(trust(j), trust(i)) })
	var placed []int
	for _, i := range order {
		at, _ := slices.BinarySearch(placed, i)
		if at > 0 {
			c[i].offset = max(c[i].offset, c[placed[at-1]].offset)
		}
		if at < len(placed) {
			c[i].offset = min(c[i].offset, c[placed[at]].offset)
		}
		placed = slices.Insert(placed, at, i)
	}
	return Calendar{c}
}

// A Calendar converts between dates and the archive's clock. A later instant has a later date.
type Calendar struct{ stretches []stretch }

func (c Calendar) at(t Instant) stretch {
	return c.stretches[max(sort.Search(len(c.stretches), func(i int) bool { return c.stretches[i].from > t })-1, 0)]
}

// Date returns the date of an instant.
func (c Calendar) Date(t Instant) time.Time { return c.at(t).date(t) }

// Unix returns the date of the second that an instant is in.
func (c Calendar) Unix(t Instant) int64 { return int64(t.Second()) + c.at(t).offsetSeconds() }

// Second returns what the archive's clock read at a date in Unix seconds. That clock stood still between
// two stretches, and is taken to run on after the last.
func (c Calendar) Second(unix int64) Second {
	later := sort.Search(len(c.stretches), func(i int) bool {
		return int64(c.stretches[i].from.Second())+c.stretches[i].offsetSeconds() > unix
	})
	if later == 0 {
		return c.stretches[0].from.Second()
	}
	s := Second(unix - c.stretches[later-1].offsetSeconds())
	if later < len(c.stretches) {
		return min(s, c.stretches[later].from.Second())
	}
	return s
}
