package httpapi

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"example.com/rollcall/internal/report"
)

// maxRanked caps the limit of an uptime report.
const maxRanked = 10_000

// A ranking is the order and the number of a report's devices and groups.
type ranking struct {
	lowestFirst bool
	limit       int // Zero is no limit.
}

func (q query) ranking() (r ranking, err error) {
	order, orderErr := q.oneOf("sort", "percent")
	r.lowestFirst = order != ""
	if q.Get("limit") != "" {
		r.limit, err = q.limit(0, maxRanked)
	}
	return r, errors.Join(orderErr, err)
}

func (r ranking) apply(u *report.Uptime) {
	if r.lowestFirst {
		slices.SortStableFunc(u.Devices, func(a, b report.DeviceUptime) int { return lowestFirst(a.Totals, b.Totals) })
		slices.SortStableFunc(u.Groups, func(a, b report.GroupUptime) int { return lowestFirst(a.Totals, b.Totals) })
	}
	if r.limit == 0 {
		return
	}
	u.Rows = new(len(u.Devices))
	if u.Groups != nil {
		u.Rows = new(len(u.Groups))
	}
	u.Devices, u.Groups = u.Devices[:min(len(u.Devices), r.limit)], u.Groups[:min(len(u.Groups), r.limit)]
}

// lowestFirst puts the rows without a percentage last.
func lowestFirst(a, b report.Totals) int {
	percent := func(t report.Totals) float64 {
		if t.Percent == nil {
			return math.Inf(1)
		}
		return *t.Percent
	}
	return cmp.Or(cmp.Compare(percent(a), percent(b)), cmp.Compare(b.Down, a.Down))
}
