package uptime

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/internal/wire"
)

func november(day int) time.Time { return date("2026-10-31").AddDate(0, 0, day) }

// upgraded returns a rig whose outages begin at a time, after pump-2 was first seen at another.
func upgraded(t *testing.T, firstSeen, begin time.Time) *rig {
	r := newRig(t, firstSeen)
	r.Set("pump-2", wire.Bound)
	r.Step(begin.Sub(firstSeen))
	return r.open()
}

// oldSheet gives pump-2 two hours up and one down.
func oldSheet(day int, start time.Duration) records.Sheet {
	rows := []records.Tally{{Device: "pump-20", Up: 24 * hour}, {Device: "pump-2", Up: 2 * hour, Down: hour}, {Device: "pump-1", Down: 24 * hour}}
	return NewSheet(records.Period{Date: november(day), Start: start}, slices.Values(rows))
}

func (r *rig) firstTwoDays() seconds4 {
	return of(r.report(Query{From: november(1), To: november(2)}).Devices[0].Totals)
}

func TestFormat1IsRead(t *testing.T) {
	r := upgraded(t, november(1), november(9))
	r.OldDays.Dir = filepath.Join("testdata", "format1")
	expect(t, "totals", r.firstTwoDays(), hours(2, 1, 0, 45))
}

func TestOldDaysStayUTCDays(t *testing.T) {
	r := upgraded(t, november(1), november(2).Add(3*hour))
	r.sheets = []records.Sheet{oldSheet(1, 0), oldSheet(2, 0)}
	r.Pass(100 * hour)
	for range 2 { // The second time, the sheets are files.
		u := r.report(Query{From: november(1), To: november(3), Zone: zone(t, "Asia/Tokyo")})
		expect(t, "through", u.UTCDaysThrough, "2026-11-02")
		expect(t, "an old day", of(u.Days[0].Totals), hours(2, 1, 0, 21))
		expect(t, "the day of the upgrade, which ends at midnight in Tokyo", of(u.Days[1].Totals), hours(14, 1, 0, 0))
		expect(t, "a new day", of(u.Days[2].Totals), hours(24, 0, 0, 0))
		r.Update(time.Now())
		expect(t, "sheets left", len(r.sheets), 0)
	}
}

func TestWritingAPeriodTwiceCountsItOnce(t *testing.T) {
	r := upgraded(t, november(1), november(9))
	for _, start := range []time.Duration{0, 0, hour} {
		must(t, r.OldDays.Write(oldSheet(1, start)))
	}
	expect(t, "totals", r.firstTwoDays(), hours(4, 2, 0, 42))
	expect(t, "percent", *r.report(Query{From: november(1), To: november(2)}).Fleet.Percent, 66.666)
}

func TestOldDaysBeforeADeviceWasForgottenAreNotItsOwn(t *testing.T) {
	r := upgraded(t, november(2).Add(20*hour), november(9))
	r.sheets = []records.Sheet{oldSheet(1, 0), oldSheet(2, 0)}
	expect(t, "totals", r.firstTwoDays(), hours(2, 1, 0, 1))
}

func TestDeviceFirstSeenByAWrongClockCountsFromItsFirstRow(t *testing.T) {
	for _, firstSeen := range []time.Time{time.Unix(30, 0), november(365)} {
		r := upgraded(t, firstSeen, november(9))
		r.sheets = []records.Sheet{oldSheet(1, 0)}
		expect(t, "totals", r.firstTwoDays(), hours(2, 1, 0, 24))
	}
}

func TestDamagedOldDayAddsNothing(t *testing.T) {
	r := upgraded(t, november(1), november(9))
	must(t, r.OldDays.Write(oldSheet(1, 0)))
	must(t, r.OldDays.Write(oldSheet(2, 0)))
	path := filepath.Join(r.OldDays.Dir, "2026-11-01.0.v1.gz")
	whole, err := os.ReadFile(path)
	must(t, err)
	flipped := slices.Clone(whole)
	flipped[len(whole)/2] ^= 4
	for _, damaged := range [][]byte{nil, whole[:len(whole)-1], flipped} {
		must(t, os.WriteFile(path, damaged, 0o600))
		expect(t, "totals", r.firstTwoDays(), hours(2, 1, 0, 45))
	}
}

func TestOldDaysKeepWithinTheirLimits(t *testing.T) {
	r := upgraded(t, november(1), november(9))
	r.OldDays.MaxDays, r.OldDays.MaxBytes = 3, 2500
	expectFiles := func(want ...string) {
		t.Helper()
		names, err := r.OldDays.Files()
		must(t, err)
		for i, name := range names {
			names[i] = dateOfFile(name)
		}
		if !slices.Equal(names, want) {
			t.Fatalf("got %v, want %v", names, want)
		}
	}
	add := func(name string, size int, want ...string) {
		t.Helper()
		must(t, r.OldDays.Add(name+".0.v1.gz", bytes.NewReader(make([]byte, size))))
		expectFiles(want...)
	}
	add("2026-01-01", 1, "2026-01-01")
	add("2099-01-01", 1000, "2026-01-01", "2099-01-01")
	add("2026-01-02", 1000, "2026-01-01", "2026-01-02", "2099-01-01")
	add("1970-01-01", 1, "2026-01-01", "2026-01-02", "2099-01-01")
	add("2026-01-03", 1000, "2026-01-03", "2099-01-01")
	if r.OldDays.Add("../2026-01-01.0.v1.gz", bytes.NewReader(nil)) == nil {
		t.Error("a file outside the folder was accepted")
	}

	r.Pass(48 * hour) // The outages now take two of the three days.
	r.firstTwoDays()
	r.Update(time.Now())
	expectFiles("2099-01-01")
}
