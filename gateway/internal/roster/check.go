package roster

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/textfile"
	"example.com/rollcall/internal/wire"
)

// oneLine turns the line breaks of a spreadsheet's cell into spaces.
var oneLine = strings.NewReplacer("\r\n", " ", "\r", " ", "\n", " ")

// tidy returns an entry as it is stored, or why it cannot be. What it returns survives an
// export and an import unchanged.
func tidy(e report.RosterEntry) (_ report.RosterEntry, err error) {
	if err := checkID(e.ID); err != nil {
		return e, err
	}
	if e.Parent != "" {
		if err := checkID(e.Parent); err != nil {
			return e, fmt.Errorf("parent: %w", err)
		}
	}
	e.Name = textfile.Trim(oneLine.Replace(e.Name))
	if err := wire.CheckText(e.Name); err != nil {
		return e, fmt.Errorf("the name %w", err)
	}
	var labels []wire.Label
	for key, value := range e.Labels.All() {
		if slices.Contains(ownColumns, key) {
			return e, fmt.Errorf("%q cannot be a label's key, since it is a column of the roster", key)
		}
		labels = append(labels, wire.Label{Key: key, Value: textfile.Trim(oneLine.Replace(value))})
	}
	e.Labels, err = wire.NewLabels(labels...)
	return e, err
}

func checkID(id string) error {
	if strings.ContainsFunc(id, unicode.IsControl) {
		return fmt.Errorf("the id %q has a line break or another control character", id)
	}
	if id != "" && textfile.Trim(id) == "" {
		return fmt.Errorf("the id %q is only spaces, which a file cannot tell from an empty cell", id)
	}
	return wire.CheckID(id)
}

// checkLocked returns why the roster cannot be as the changes would leave it, or nil. Lines
// says where in a file each id is, if there is a file.
func (r *Roster) checkLocked(changes []change, lines map[string]int) error {
	return errors.Join(r.checkRoom(changes), r.checkKeysLocked(changes), r.checkParents(changes, lines))
}

func (r *Roster) checkRoom(changes []change) error {
	growth := 0
	for _, c := range changes {
		switch record, known := r.cfg.Records.Get(c.id); {
		case !known:
			growth++
		case !c.after.Listed && record.Reason == wire.NeverSeen:
			growth--
		}
	}
	if room := r.cfg.Engine.Room(); growth > max(room, 0) {
		return fmt.Errorf("%w for %d more devices, only for %d; raise it, or forget devices that are gone", ErrNoRoom, growth, max(room, 0))
	}
	return nil
}

func (r *Roster) checkKeysLocked(changes []change) error {
	keys := maps.Clone(r.keys)
	for _, c := range changes {
		countKeys(keys, c.before.Labels, -1)
		countKeys(keys, c.after.Labels, 1)
	}
	if len(keys) > maxLabelKeys {
		return invalid("the roster would have %d different label keys, and may have at most %d", len(keys), maxLabelKeys)
	}
	return nil
}

// countKeys adds one entry's labels to the counts or, with a sign of -1, takes them back.
func countKeys(counts map[string]int, labels wire.Labels, sign int) {
	for key := range labels.All() {
		if n := counts[key] + sign; n == 0 {
			delete(counts, key)
		} else {
			counts[key] = n
		}
	}
}

// checkParents looks for a cycle. The stored roster has none, so a new cycle must
// include a device whose parent changes.
func (r *Roster) checkParents(changes []change, lines map[string]int) error {
	changed := map[string]string{}
	for _, c := range changes {
		if c.after.Parent != c.before.Parent {
			changed[c.id] = c.after.Parent
		}
	}
	parentOf := func(id string) string {
		if parent, ok := changed[id]; ok {
			return parent
		}
		return r.listing(id).Parent
	}
	// Each device is visited once. One that an earlier walk has visited leads to no cycle.
	visitedBy := map[string]int{}
	for i, c := range changes {
		walk, id := i+1, c.id
		if changed[id] == "" {
			continue
		}
		for ; id != "" && visitedBy[id] == 0; id = parentOf(id) {
			visitedBy[id] = walk
		}
		if visitedBy[id] == walk {
			return cycleError(id, parentOf, lines)
		}
	}
	return nil
}

func cycleError(start string, parentOf func(string) string, lines map[string]int) error {
	const mostNamed = 5
	path, line := []string{fmt.Sprintf("%q", start)}, lines[start]
	for id := parentOf(start); id != start; id = parentOf(id) {
		line = max(line, lines[id])
		if len(path) < mostNamed {
			path = append(path, fmt.Sprintf("%q", id))
		} else if len(path) == mostNamed {
			path = append(path, "others")
		}
	}
	text := fmt.Sprintf("the parents make a cycle: %s, then %q again", strings.Join(path, ", "), start)
	if line > 0 {
		return invalid("line %d: %s", line, text)
	}
	return invalid("%s", text)
}
