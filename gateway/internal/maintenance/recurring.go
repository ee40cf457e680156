package maintenance

import (
	"errors"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// maxShift is more than any zone moves its clocks for daylight saving.
const maxShift = 3 * time.Hour

// A Schedule says at which readings of a local clock a window begins.
type Schedule struct{ spec *cron.SpecSchedule }

// ParseSchedule reads the five fields of a crontab line, or a word such as "@daily".
func ParseSchedule(text string) (Schedule, error) {
	if strings.Contains(text, "TZ=") {
		return Schedule{}, errors.New("its zone is uptime.timezone")
	}
	parsed, err := cron.ParseStandard(text)
	if err != nil {
		return Schedule{}, err
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return Schedule{}, errors.New("@every names no time of day")
	}
	// The library looks five years ahead, which from here includes a 29 February.
	if spec.Next(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return Schedule{}, errors.New("that date never comes")
	}
	return Schedule{spec}, nil
}

// A Recurring window begins whenever its schedule says, and lasts for a fixed time.
type Recurring struct {
	Match    []string
	Labels   wire.Labels
	Schedule Schedule
	For      time.Duration
	Note     string
}

// between returns the occurrences that overlap a period. Those that overlap each other become one.
func (r Recurring) between(from, to time.Time, zone *time.Location) (windows []report.Window) {
	// The schedule runs on clock readings, written as UTC. In the zone itself, the library
	// would skip an hour that daylight saving leaves out, and run twice in one that it repeats.
	reading := reinterpret(from.Add(-r.For).In(zone), time.UTC).Add(-maxShift)
	last := reinterpret(to.In(zone), time.UTC).Add(maxShift)
	for {
		reading = r.Schedule.spec.Next(reading)
		if reading.IsZero() || reading.After(last) {
			return windows
		}
		start := reinterpret(reading, zone).UTC()
		w := report.Window{Match: r.Match, Labels: r.Labels, From: start, To: start.Add(r.For), Note: r.Note}
		if !overlaps(w, from, to) {
			continue
		}
		if n := len(windows) - 1; n >= 0 && !w.From.After(windows[n].To) && !w.From.Before(windows[n].From) {
			if w.To.After(windows[n].To) {
				windows[n].To = w.To
			}
			continue
		}
		windows = append(windows, w)
	}
}

// reinterpret returns the moment at which clocks in zone read as t's do.
func reinterpret(t time.Time, zone *time.Location) time.Time {
	same := time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, zone)
	if same.Hour() != t.Hour() || same.Minute() != t.Minute() {
		// The clocks skip that reading. Count from the offset that held before they did.
		_, offset := same.Add(-maxShift).Zone()
		return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, time.FixedZone("", offset))
	}
	return same
}
