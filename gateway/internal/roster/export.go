package roster

import (
	"encoding/csv"
	"io"
	"maps"
	"slices"

	"example.com/rollcall/internal/csvtext"
	"example.com/rollcall/internal/report"
)

// WriteCSV writes entries as [Roster.Import] reads them, with a column for each label key.
func WriteCSV(w io.Writer, entries []report.RosterEntry) error {
	counts := map[string]int{}
	for _, e := range entries {
		countKeys(counts, e.Labels, 1)
	}
	keys := slices.Sorted(maps.Keys(counts))

	out := csv.NewWriter(w)
	write := func(cells []string) error {
		for i, cell := range cells {
			cells[i] = csvtext.Escape(cell)
		}
		return out.Write(cells)
	}
	cells := slices.Concat([]string{"id", "name"}, keys, []string{"parent", "retired"})
	if err := write(cells); err != nil {
		return err
	}
	for _, e := range entries {
		cells = append(cells[:0], e.ID, e.Name)
		for _, key := range keys {
			cells = append(cells, e.Labels.Get(key))
		}
		retired := ""
		if e.Retired {
			retired = "yes"
		}
		if err := write(append(cells, e.Parent, retired)); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}
