// Package roster keeps the list of the devices that should be there. It checks what admins
// send, reads and writes it as CSV, and hands each change to the engine. An entry is stored
// in its device's record, so whoever follows the records has it without a second lookup.
//
// # Guarantees
//
//   - An import is whole or absent, also after a crash.
//   - A file as a spreadsheet saves it gives the same result as a clean one.
//   - Importing an export changes nothing.
//   - No entry's parents lead back to it.
//   - An import takes the engine's lock for one device at a time, and adds at most
//     4,096 records to a commit, so other devices do not wait for it.
package roster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
	"example.com/rollcall/storage"
)

// maxLabelKeys caps the different label keys on the roster, each of which is a column
// of an export. Past it, a change that adds one is refused.
const maxLabelKeys = 256

var (
	// ErrNotListed is returned for a device that is not on the roster.
	ErrNotListed = errors.New("the device is not on the roster")

	// ErrNoRoom refuses a change that would take the fleet past presence.max_devices.
	ErrNoRoom = errors.New("presence.max_devices leaves no room")
)

// An InvalidError refuses what an admin sent. Its text has a line for each mistake.
type InvalidError struct{ Mistakes []string }

func (e *InvalidError) Error() string { return strings.Join(e.Mistakes, "\n") }

func invalid(format string, args ...any) error {
	return &InvalidError{[]string{fmt.Sprintf(format, args...)}}
}

// An Engine keeps each device's listing in its record.
type Engine interface {
	// List takes a device off the roster if the listing is not Listed.
	List(id string, listing wire.Listing) error

	// Room returns how many more devices there may be.
	Room() int
}

// Config is what a [Roster] works with. Store must have [Tables].
type Config struct {
	Store   *storage.Store
	Records *records.Table
	Engine  Engine
	Log     *slog.Logger
}

// A Roster makes one change at a time. It is safe for concurrent use.
type Roster struct {
	cfg     Config
	staging staging

	// mu is held for a whole change, so that what was checked still holds when it is made.
	mu sync.Mutex
	// keys counts the entries that have each label key. It is nil until the first change.
	keys map[string]int
}

// A change replaces one device's listing. Neither listing is Blocked.
type change struct {
	id            string
	before, after wire.Listing
}

// Open finishes an import that the last run had begun to apply.
func Open(cfg Config) (*Roster, error) {
	r := &Roster{cfg: cfg, staging: staging{cfg.Store, cfg.Store.Table(stagingTable)}}
	changes, err := r.staging.load()
	if err != nil {
		return nil, err
	}
	for _, c := range changes {
		if err := cfg.Engine.List(c.id, c.after); err != nil {
			return nil, err
		}
	}
	if len(changes) > 0 {
		cfg.Log.Info("finished an import of the roster that was interrupted", "changes", len(changes))
	}
	r.staging.clear()
	return r, nil
}

// Set puts a device on the roster, or replaces its entry, and returns the entry as it is stored.
func (r *Roster) Set(e report.RosterEntry) (report.RosterEntry, error) {
	e, err := tidy(e)
	if err != nil {
		return e, invalid("%v", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.settleLocked(); err != nil {
		return e, err
	}
	changes := []change{{e.ID, r.listing(e.ID), e.Listing()}}
	if err := r.checkLocked(changes, nil); err != nil {
		return e, err
	}
	return e, r.applyLocked(changes)
}

// Remove takes a device off the roster.
func (r *Roster) Remove(id string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.settleLocked(); err != nil {
		return err
	}
	before := r.listing(id)
	if !before.Listed {
		return ErrNotListed
	}
	return r.applyLocked([]change{{id: id, before: before}})
}

// ImportOptions say how a file is applied.
type ImportOptions struct {
	// Replace makes the file the whole roster. Without it, the devices and the
	// columns that the file does not have are left as they are.
	Replace bool

	// DryRun checks the file and reports on it, but changes nothing.
	DryRun bool
}

// Import applies a CSV file. Once it has begun to, the end of ctx no longer stops it.
func (r *Roster) Import(ctx context.Context, file []byte, o ImportOptions) (report.Import, error) {
	sheet, err := parse(file, r.cfg.Records.Get)
	if err != nil {
		return report.Import{}, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.settleLocked(); err != nil {
		return report.Import{}, err
	}
	changes, err := r.changesFor(sheet, o.Replace)
	if err == nil {
		err = r.checkLocked(changes, sheet.lines)
	}
	if err == nil {
		err = ctx.Err()
	}
	if err == nil && !o.DryRun {
		err = r.applyLocked(changes)
	}
	return summarize(changes, len(sheet.rows), o.DryRun), err
}

// settleLocked commits every earlier change, so that the records show it. Its first call also counts the label keys.
func (r *Roster) settleLocked() error {
	if err := r.cfg.Store.Sync(); err != nil {
		return fmt.Errorf("nothing was changed, since the database cannot be written: %w", err)
	}
	if r.keys == nil {
		r.keys = map[string]int{}
		for record := range r.cfg.Records.After("") {
			countKeys(r.keys, record.Labels, 1)
		}
	}
	return nil
}

// listing returns what the roster says of a device.
func (r *Roster) listing(id string) wire.Listing {
	record, _ := r.cfg.Records.Get(id)
	return listingOf(record)
}

// listingOf leaves out a record's block, and what its site says.
func listingOf(record wire.Record) wire.Listing {
	record.Blocked = false
	return record.Own()
}

// changesFor returns the removals, and then the rows that differ from the roster.
func (r *Roster) changesFor(s *sheet, replace bool) (changes []change, err error) {
	changes = make([]change, 0, len(s.rows))
	if replace {
		for record := range r.cfg.Records.After("") {
			if record.Listed && s.lines[record.Device] == 0 {
				changes = append(changes, change{id: record.Device, before: listingOf(record)})
			}
		}
	}
	for _, entry := range s.rows {
		row := *entry
		before := r.listing(row.ID)
		if !replace && before.Listed {
			row, err = s.header.merge(row, before)
			if err != nil {
				return nil, invalid("line %d: with the labels that it has already, %v", s.lines[row.ID], err)
			}
		}
		if after := row.Listing(); after != before {
			changes = append(changes, change{row.ID, before, after})
		}
	}
	return changes, nil
}

// recordsPerCommit is how many changes are handed to the engine before they are committed.
const recordsPerCommit = 4096

// applyLocked returns once the changes are on disk. Several changes are staged first, so
// that the next start can finish what a crash interrupts.
func (r *Roster) applyLocked(changes []change) error {
	if len(changes) > 1 {
		if err := r.staging.store(changes); err != nil {
			return fmt.Errorf("nothing was changed, since the database cannot be written: %w", err)
		}
	}
	var diskErr error
	for i, c := range changes {
		if err := r.cfg.Engine.List(c.id, c.after); err != nil {
			return fmt.Errorf("%w; an import is finished at the next start", err)
		}
		countKeys(r.keys, c.before.Labels, -1)
		countKeys(r.keys, c.after.Labels, 1)
		if (i+1)%recordsPerCommit == 0 && diskErr == nil {
			diskErr = r.cfg.Store.Sync()
		}
	}
	r.staging.clear()
	if err := r.cfg.Store.Sync(); err != nil {
		return fmt.Errorf("the change is accepted, but not on disk yet: %w", err)
	}
	return nil
}

func summarize(changes []change, rows int, dryRun bool) report.Import {
	s := report.Import{DryRun: dryRun, Changes: []report.RosterChange{}}
	entry := func(id string, l wire.Listing) *report.RosterEntry {
		if !l.Listed {
			return nil
		}
		return new(report.EntryOf(id, l))
	}
	for _, c := range changes {
		switch {
		case !c.before.Listed:
			s.Added++
		case !c.after.Listed:
			s.Removed++
		default:
			s.Changed++
		}
		if len(s.Changes) < report.MaxImportChanges {
			s.Changes = append(s.Changes, report.RosterChange{Before: entry(c.id, c.before), After: entry(c.id, c.after)})
		}
	}
	s.Unchanged = rows - s.Added - s.Changed
	return s
}
