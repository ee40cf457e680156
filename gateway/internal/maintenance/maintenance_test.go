package maintenance

import (
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/storage"
)

var noon = time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC)

func open(t *testing.T, dir string) (*Calendar, *storage.Store) {
	t.Helper()
	store, err := storage.Open(storage.Config{Path: filepath.Join(dir, "db"), Tables: Tables(), Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	c, err := Open(store, Settings{})
	if err != nil {
		t.Fatal(err)
	}
	return c, store
}

// add adds a window between two offsets from noon.
func add(t *testing.T, c *Calendar, from, to time.Duration) uint64 {
	t.Helper()
	w, err := c.Add(report.Window{Match: []string{"pump-*"}, From: noon.Add(from), To: noon.Add(to)}, noon)
	if err != nil {
		t.Fatal(err)
	}
	return w.ID
}

func spans(windows []report.Window) (texts []string) {
	for _, w := range windows {
		texts = append(texts, w.From.Format("Jan 2 15:04")+"-"+w.To.Format("15:04"))
	}
	return texts
}

func TestWindowSurvivesARestartUnderItsID(t *testing.T) {
	dir := t.TempDir()
	c, store := open(t, dir)
	kept, erased := add(t, c, 0, time.Hour), add(t, c, 0, time.Hour)
	if err := errors.Join(c.Erase(erased), store.Close()); err != nil {
		t.Fatal(err)
	}
	c, _ = open(t, dir)
	if got := c.At(noon); len(got) != 1 || got[0].ID != kept || !Selector(got[0]).Matches("pump-1", "") {
		t.Errorf("got %+v", got)
	}
	if id := add(t, c, 0, time.Hour); id <= erased {
		t.Errorf("id %d was used before", id)
	}
}

func TestEndingAWindowKeepsWhatHasPassed(t *testing.T) {
	c, _ := open(t, t.TempDir())
	for _, from := range []time.Duration{-5 * time.Hour, -time.Hour, time.Hour} {
		if err := c.End(add(t, c, from, from+2*time.Hour), noon); err != nil {
			t.Fatal(err)
		}
	}
	got := spans(c.Between(noon.AddDate(0, 0, -1), noon.AddDate(0, 0, 1)))
	if want := []string{"Dec 25 07:00-09:00", "Dec 25 11:00-12:00"}; !slices.Equal(got, want) || len(c.At(noon)) > 0 {
		t.Errorf("got %q, want %q", got, want)
	}
	if err := c.End(99, noon); !errors.Is(err, ErrUnknown) {
		t.Errorf("got %v", err)
	}
}

func TestRecurringWindowBeginsOnceForEachLocalTime(t *testing.T) {
	for _, c := range []struct {
		zone, cron, day string
		want            []string // The times are in UTC.
	}{
		{"Europe/Berlin", "0 2 * * SUN", "2026-03-22", []string{"Mar 22 01:00-01:30"}},
		{"Europe/Berlin", "0 2 * * SUN", "2026-03-29", []string{"Mar 29 01:00-01:30"}},
		{"Europe/Berlin", "0 2 * * SUN", "2026-10-25", []string{"Oct 25 01:00-01:30"}},
		{"America/New_York", "30 2 * * *", "2026-03-08", []string{"Mar 8 07:30-08:00"}},
		{"America/New_York", "30 1 * * *", "2026-11-01", []string{"Nov 1 05:30-06:00"}},
		{"UTC", "45 23 * * *", "2026-01-02", []string{"Jan 1 23:45-00:15", "Jan 2 23:45-00:15"}},
		{"UTC", "*/10 8 * * *", "2026-01-02", []string{"Jan 2 08:00-09:20"}},
	} {
		zone, _ := time.LoadLocation(c.zone)
		day, _ := time.Parse(time.DateOnly, c.day)
		schedule, err := ParseSchedule(c.cron)
		if err != nil {
			t.Fatal(err)
		}
		calendar := &Calendar{settings: Settings{Zone: zone, Recurring: []Recurring{{Schedule: schedule, For: 30 * time.Minute}}}}
		if got := spans(calendar.Between(day, day.AddDate(0, 0, 1))); !slices.Equal(got, c.want) {
			t.Errorf("%q in %s: got %q, want %q", c.cron, c.zone, got, c.want)
		}
	}
}

func TestBadSchedulesAreRefused(t *testing.T) {
	for _, text := range []string{"", "0 2 * *", "0 25 * * *", "@every 1h", "TZ=UTC", "0 0 30 2 *", "0 2 * * SUNDAY"} {
		if _, err := ParseSchedule(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestBadWindowsAreRefused(t *testing.T) {
	c, _ := open(t, t.TempDir())
	all, later := []string{"*"}, noon.Add(time.Hour)
	for want, w := range map[string]report.Window{
		`"to" must be given`: {Match: all},
		`must be after`:      {Match: all, To: noon},
		`"match" or`:         {To: later},
		`empty glob`:         {Match: []string{""}, To: later},
		`shorten the note`:   {Match: all, To: later, Note: strings.Repeat("x", maxWindowBytes)},
	} {
		if _, err := c.Add(w, noon); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFullCalendarDropsOnlyAWindowThatIsOver(t *testing.T) {
	c, _ := open(t, t.TempDir())
	past := add(t, c, -2*time.Hour, -time.Hour)
	for range maxWindows {
		add(t, c, 0, time.Hour)
	}
	if err := c.Erase(past); !errors.Is(err, ErrUnknown) {
		t.Errorf("the past window is still there: %v", err)
	}
	if _, err := c.Add(report.Window{Match: []string{"*"}, To: noon.Add(time.Hour)}, noon); !errors.Is(err, ErrFull) {
		t.Errorf("got %v", err)
	}
}
