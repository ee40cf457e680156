package uptime

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"log/slog"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/internal/report"
)

var first = time.Date(2026, 11, 1, 0, 0, 0, 0, time.UTC)

func day(n int) time.Time { return first.AddDate(0, 0, n) }

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func newArchive(tb testing.TB) Archive {
	return Archive{Dir: filepath.Join(tb.TempDir(), "uptime"), MaxDays: 400, MaxBytes: 1 << 30}
}

// expect checks the hours up, down and unknown of "pump-2" over the first two days.
func expect(t *testing.T, a Archive, firstSeen time.Time, up, down, unknown int64) report.Totals {
	t.Helper()
	q := Query{From: day(0), To: day(1), Now: day(9), Current: records.Period{Date: day(9)}, Rows: []records.Tally{{Device: "pump-2", FirstSeen: firstSeen}}}
	u, err := a.Report(t.Context(), q, slog.New(slog.DiscardHandler))
	must(t, err)
	got := u.Devices[0].Totals
	if got.Up != up*3600 || got.Down != down*3600 || got.Unknown != unknown*3600 || got.Up != u.Fleet.Up {
		t.Fatalf("got %+v, want %d, %d and %d hours", u, up, down, unknown)
	}
	return got
}

func rows() []records.Tally {
	return []records.Tally{{Device: "pump-20", Up: Day}, {Device: "pump-2", Up: 2 * time.Hour, Down: time.Hour}, {Device: "pump-1", Down: Day}}
}

func TestWritingAPeriodTwiceCountsItOnce(t *testing.T) {
	a := newArchive(t)
	for _, start := range []time.Duration{0, 0, time.Hour} {
		must(t, a.Write(newSheet(records.Period{Date: day(0), Start: start}, slices.Values(rows()))))
	}
	if got := *expect(t, a, day(0), 4, 2, 42).Percent; got != 66.666 {
		t.Errorf("got %v percent", got)
	}
}

func TestDaysBeforeADeviceWasForgottenAreNotItsOwn(t *testing.T) {
	a := newArchive(t)
	must(t, a.Write(newSheet(records.Period{Date: day(0)}, slices.Values(rows()))))
	must(t, a.Write(newSheet(records.Period{Date: day(1)}, slices.Values(rows()))))
	expect(t, a, day(1).Add(20*time.Hour), 2, 1, 1)
}

func TestDamagedFileAddsNothing(t *testing.T) {
	a := newArchive(t)
	must(t, a.Write(newSheet(records.Period{Date: day(0)}, slices.Values(rows()))))
	path := filepath.Join(a.Dir, "2026-11-01.0.v1.gz")
	whole, err := os.ReadFile(path)
	must(t, err)
	must(t, a.Write(newSheet(records.Period{Date: day(1)}, slices.Values(rows()))))
	flipped := slices.Clone(whole)
	flipped[len(whole)/2] ^= 4
	for _, damaged := range [][]byte{nil, whole[:len(whole)-1], flipped} {
		must(t, os.WriteFile(path, damaged, 0o600))
		expect(t, a, day(0), 2, 1, 45)
	}
}

func TestFilesKeepWithinTheirLimits(t *testing.T) {
	a := newArchive(t)
	a.MaxDays, a.MaxBytes = 3, 2500
	add := func(name string, size int, want ...string) {
		t.Helper()
		must(t, a.Add(name+".0.v1.gz", bytes.NewReader(make([]byte, size))))
		names, err := a.Files()
		must(t, err)
		for i, name := range names {
			names[i] = dateOfFile(name)
		}
		if !slices.Equal(names, want) {
			t.Fatalf("got %v, want %v", names, want)
		}
	}
	add("2026-01-01", 1, "2026-01-01")
	add("2099-01-01", 1000, "2026-01-01", "2099-01-01")
	add("2026-01-02", 1000, "2026-01-01", "2026-01-02", "2099-01-01")
	add("1970-01-01", 1, "2026-01-01", "2026-01-02", "2099-01-01")
	add("2026-01-03", 1000, "2026-01-03", "2099-01-01")
	if a.Add("../2026-01-01.0.v1.gz", bytes.NewReader(nil)) == nil {
		t.Error("a file outside the folder was accepted")
	}
}

// BenchmarkDay reports a day's bytes for each of 100,000 devices.
func BenchmarkDay(b *testing.B) {
	for name, row := range map[string]func(i int) records.Tally{
		"numbered, one in ten down a while": func(i int) records.Tally {
			down := mathrand.N(time.Hour) * time.Duration(i%10/9)
			return records.Tally{Device: fmt.Sprint("pump-", i), Up: Day - down, Down: down}
		},
		"random ids, all unsteady": func(int) records.Tally {
			down := mathrand.N(Day)
			return records.Tally{Device: rand.Text()[:16], Up: Day - down, Down: down}
		},
	} {
		b.Run(name, func(b *testing.B) {
			all := make([]records.Tally, 100_000)
			for i := range all {
				all[i] = row(i)
			}
			for b.Loop() {
				a := newArchive(b)
				must(b, a.Write(newSheet(records.Period{Date: first}, slices.Values(all))))
				info, err := os.Stat(filepath.Join(a.Dir, "2026-11-01.0.v1.gz"))
				must(b, err)
				b.ReportMetric(float64(info.Size())/float64(len(all)), "B/device")
			}
		})
	}
}

func TestFormat1IsRead(t *testing.T) {
	expect(t, Archive{Dir: filepath.Join("testdata", "format1")}, day(0), 2, 1, 45)
}

func TestDeviceFirstSeenByAWrongClockCountsFromItsFirstRow(t *testing.T) {
	a := newArchive(t)
	must(t, a.Write(newSheet(records.Period{Date: day(0)}, slices.Values(rows()))))
	for _, firstSeen := range []time.Time{time.Unix(30, 0), day(365)} {
		expect(t, a, firstSeen, 2, 1, 24)
	}
}
