// Package maintenance keeps the windows of planned work: one-off ones in the database,
// and recurring ones from the config. It only says when they are and what they select.
//
// # Guarantees
//
//   - A window that was added survives a restart under its id, and no id is used twice.
//   - Ending a window keeps the part of it that has passed.
//   - A recurring window begins once for each local time that it names, also on the
//     days when daylight saving skips or repeats that time.
package maintenance

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.com/rollcall/gateway/internal/serial"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/selector"
	"example.com/rollcall/storage"
)

const (
	tableName = "maintenance"

	// maxWindows caps the one-off windows. Past it, the one that ended longest ago is
	// dropped. If none has ended, Add returns [ErrFull].
	maxWindows = 10_000

	// maxWindowBytes caps a window as JSON. Past it, Add refuses the window.
	maxWindowBytes = 8 << 10
)

var (
	// ErrUnknown is returned for an id that no window has.
	ErrUnknown = errors.New("there is no such maintenance window")

	// ErrInvalid is wrapped by the errors that say what is wrong with a window.
	ErrInvalid = errors.New("the window is refused")

	// ErrFull refuses a window while too many have yet to end.
	ErrFull = errors.New("10,000 maintenance windows have yet to end; end some first")
)

// Tables returns the tables that a store must have for a [Calendar].
func Tables() []storage.TableConfig {
	return []storage.TableConfig{{Name: tableName, Salvage: serial.Salvage}}
}

// Settings are what the config says about maintenance.
type Settings struct {
	Recurring []Recurring
	Zone      *time.Location // The schedules are in this zone. Nil means UTC.
}

// A Calendar holds the windows. It is safe for concurrent use. Its changes reach the disk
// with the store's next commit.
type Calendar struct {
	table *storage.Table

	mu       sync.Mutex
	settings Settings
	ids      *serial.Counter
	// windows are the one-off ones, in the order of their ids.
	windows []report.Window
}

// Open loads the one-off windows from a store, which must have [Tables].
func Open(store *storage.Store, settings Settings) (*Calendar, error) {
	table := store.Table(tableName)
	c := &Calendar{table: table, settings: settings, ids: serial.Open(store, table)}
	for e := range table.From(serial.First) {
		var w report.Window
		if err := json.Unmarshal([]byte(e.Value), &w); err != nil {
			return nil, fmt.Errorf("load maintenance window %s: %w", e.Key, err)
		}
		c.windows = append(c.windows, w)
	}
	return c, nil
}

// ApplyConfig replaces the recurring windows, for the past as well.
func (c *Calendar) ApplyConfig(settings Settings) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.settings = settings
}

// Selector returns the selector of a window's devices.
func Selector(w report.Window) selector.Selector { return selector.New(w.Labels, w.Match...) }

// Between returns the windows that overlap the time from from up to to, earliest first.
// They are not cut to that period, and may overlap each other. A recurring entry
// gives one for each occurrence, so the cost grows with the period.
func (c *Calendar) Between(from, to time.Time) []report.Window {
	windows := c.OneOff(from, to)
	c.mu.Lock()
	settings := c.settings
	c.mu.Unlock()
	for _, r := range settings.Recurring {
		windows = append(windows, r.between(from, to, cmp.Or(settings.Zone, time.UTC))...)
	}
	slices.SortStableFunc(windows, func(a, b report.Window) int { return a.From.Compare(b.From) })
	return windows
}

// OneOff is [Calendar.Between] without the recurring windows, in the order of the ids.
func (c *Calendar) OneOff(from, to time.Time) (windows []report.Window) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range c.windows {
		if overlaps(w, from, to) {
			windows = append(windows, w)
		}
	}
	return windows
}

// At returns the windows that are in force at a moment.
func (c *Calendar) At(t time.Time) []report.Window { return c.Between(t, t.Add(1)) }

func overlaps(w report.Window, from, to time.Time) bool { return w.From.Before(to) && w.To.After(from) }

// Add gives a window its id, and returns it as it is stored. Without a From, it begins now.
func (c *Calendar) Add(w report.Window, now time.Time) (report.Window, error) {
	if w.From.IsZero() {
		w.From = now
	}
	w.From, w.To = report.Time(w.From), report.Time(w.To)
	w.Match = append([]string{}, w.Match...)
	if err := check(w); err != nil {
		return report.Window{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.windows) >= maxWindows {
		oldest := slices.MinFunc(c.windows, func(a, b report.Window) int { return a.To.Compare(b.To) })
		if oldest.To.After(now) {
			return report.Window{}, ErrFull
		}
		c.deleteLocked(c.indexLocked(oldest.ID))
	}
	w.ID = c.ids.Next()
	c.windows = append(c.windows, w)
	c.save(w)
	return w, nil
}

func check(w report.Window) error {
	encoded, err := json.Marshal(w)
	switch {
	case err != nil:
		return errors.New(`"from" and "to" must be before the year 10000`)
	case w.To.IsZero():
		return errors.New(`"to" must be given`)
	case !w.To.After(w.From):
		return fmt.Errorf(`"to" must be after "from", which is %s`, w.From.Format(time.RFC3339))
	case slices.Contains(w.Match, ""):
		return errors.New(`"match" has an empty glob`)
	case Selector(w).IsZero():
		return errors.New(`"match" or "labels" must be given; "*" matches every device`)
	case len(encoded) > maxWindowBytes:
		return fmt.Errorf("it takes %d bytes, and may take %d; select by labels, or shorten the note", len(encoded), maxWindowBytes)
	}
	return nil
}

// End cuts a window off at now. One that has not begun is deleted, and one that is over
// stays as it is.
func (c *Calendar) End(id uint64, now time.Time) error {
	now = report.Time(now)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch i := c.indexLocked(id); {
	case i < 0:
		return ErrUnknown
	case !c.windows[i].From.Before(now):
		c.deleteLocked(i)
	case c.windows[i].To.After(now):
		c.windows[i].To = now
		c.save(c.windows[i])
	}
	return nil
}

// Erase deletes a window, so that none of its time counts as planned.
func (c *Calendar) Erase(id uint64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := c.indexLocked(id)
	if i < 0 {
		return ErrUnknown
	}
	c.deleteLocked(i)
	return nil
}

func (c *Calendar) indexLocked(id uint64) int {
	return slices.IndexFunc(c.windows, func(w report.Window) bool { return w.ID == id })
}

func (c *Calendar) deleteLocked(i int) {
	c.table.Delete(serial.Key(c.windows[i].ID))
	c.windows = slices.Delete(c.windows, i, i+1)
}

func (c *Calendar) save(w report.Window) {
	encoded, _ := json.Marshal(w) // Add has checked it.
	c.table.Put(serial.Key(w.ID), string(encoded))
}
