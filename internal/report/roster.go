package report

import "example.com/rollcall/internal/wire"

// A RosterEntry is a device that should be there.
type RosterEntry struct {
	ID      string      `json:"id"`
	Name    string      `json:"name,omitempty"`
	Labels  wire.Labels `json:"labels,omitempty"`
	Parent  string      `json:"parent,omitempty"`
	Retired bool        `json:"retired,omitempty"`
}

// EntryOf returns what a device's listing says of it.
func EntryOf(id string, l wire.Listing) RosterEntry {
	return RosterEntry{ID: id, Name: l.Name, Labels: l.Labels, Parent: l.Parent, Retired: l.Retired}
}

// Listing returns the listing of a device that has this entry, and is not blocked.
func (e RosterEntry) Listing() wire.Listing {
	return wire.Listing{Listed: true, Name: e.Name, Labels: e.Labels, Parent: e.Parent, Retired: e.Retired}
}

// A Roster is a list of entries, in a fixed order.
type Roster struct {
	Devices []RosterEntry `json:"devices"`
}

// MaxRosterFile caps a file that is imported, in bytes. A larger one is refused.
const MaxRosterFile = 64 << 20

// MaxImportChanges caps the changes that an [Import] lists.
const MaxImportChanges = 1000

// An Import is what a file has done to the roster or, in a dry run, would do.
type Import struct {
	Added     int  `json:"added"`
	Changed   int  `json:"changed"`
	Removed   int  `json:"removed"`
	Unchanged int  `json:"unchanged"`
	DryRun    bool `json:"dryRun"`

	// Changes has the first of them: the removals, and then the rest in the order of the file.
	Changes []RosterChange `json:"changes"`
}

// A RosterChange has no Before if it adds an entry, and no After if it removes one.
type RosterChange struct {
	Before *RosterEntry `json:"before,omitempty"`
	After  *RosterEntry `json:"after,omitempty"`
}
