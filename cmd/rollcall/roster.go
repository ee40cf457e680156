package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

type rosterCmd struct {
	Import rosterImportCmd `cmd:"" help:"Add or change the devices of a CSV file."`
	Export rosterExportCmd `cmd:"" help:"Print the roster as CSV."`
	Set    rosterSetCmd    `cmd:"" help:"Put one device on the roster, or change its entry."`
	Retire rosterRetireCmd `cmd:"" help:"Mark a device as out of service, and keep its past."`
	Remove rosterRemoveCmd `cmd:"" help:"Take a device off the roster."`
}

func rosterPath(id string) string { return "roster/" + escapeID(id) }

type rosterImportCmd struct {
	apiFlags
	File    string `arg:"" help:"A CSV file with the column id, or - for standard input. The columns name, parent and retired are optional, and any other is a label."`
	Replace bool   `help:"Make the file the whole roster: take off the devices that it lacks, and clear the columns that it lacks."`
	DryRun  bool   `help:"Check the file and say what would change, but change nothing."`
}

func (c *rosterImportCmd) Run(ctx context.Context, con console) (err error) {
	file := os.Stdin
	if c.File != "-" {
		file, err = os.Open(c.File)
		if err != nil {
			return err
		}
		defer file.Close()
	}
	content, err := io.ReadAll(io.LimitReader(file, report.MaxRosterFile+1))
	if err != nil {
		return err
	}
	if len(content) > report.MaxRosterFile {
		return fmt.Errorf("%s is larger than %d MiB; split it, and import each part", c.File, report.MaxRosterFile>>20)
	}
	a, err := c.api(ctx, con)
	if err != nil {
		return err
	}
	q := query("replace", strconv.FormatBool(c.Replace), "dry_run", strconv.FormatBool(c.DryRun))
	outcome, err := send[report.Import](a, http.MethodPost, "roster", q, "text/csv", content)
	if errors.Is(err, errHungUp) && !c.DryRun {
		return fmt.Errorf("%w\nif it has stopped instead, its next start has the import whole or not at all, and it is safe to import the file again", err)
	} else if err != nil {
		return err
	}
	return show(con, c.jsonFlag, outcome, func(t *table) { importRows(t, outcome) })
}

// mostChangesShown keeps a large import from filling the terminal.
const mostChangesShown = 50

func importRows(t *table, o report.Import) {
	shown := o.Changes[:min(len(o.Changes), mostChangesShown)]
	for _, c := range shown {
		switch {
		case c.Before == nil:
			t.row("add", c.After.ID, entryInWords(*c.After))
		case c.After == nil:
			t.row("remove", c.Before.ID, entryInWords(*c.Before))
		default:
			t.row("change", c.After.ID, entryInWords(*c.After)+" (was "+entryInWords(*c.Before)+")")
		}
	}
	if more := o.Added + o.Changed + o.Removed - len(shown); more > 0 {
		t.row(fmt.Sprintf("and %d more", more))
	}
	format := "Added %d, changed %d and removed %d; %d were as the file has them."
	if o.DryRun {
		format = "This would add %d, change %d and remove %d; %d are as the file has them. Nothing was changed."
	}
	t.row(fmt.Sprintf(format, o.Added, o.Changed, o.Removed, o.Unchanged))
}

func entryInWords(e report.RosterEntry) string {
	var words []string
	if e.Name != "" {
		words = append(words, `"`+e.Name+`"`)
	}
	if e.Labels != "" {
		words = append(words, e.Labels.String())
	}
	if e.Parent != "" {
		words = append(words, "behind "+e.Parent)
	}
	if e.Retired {
		words = append(words, "retired")
	}
	if len(words) == 0 {
		return "no name or labels"
	}
	return strings.Join(words, ", ")
}

type rosterExportCmd struct {
	apiFlags
	selectorFlags
	Unlisted bool `help:"Print the devices that are there but not on the roster, as a file to start from."`
}

func (c *rosterExportCmd) Run(ctx context.Context, con console) error {
	a, err := c.api(ctx, con)
	if err != nil {
		return err
	}
	q := c.addTo(query("listed", strconv.FormatBool(!c.Unlisted)))
	if !c.JSON {
		return copyCSV(a, "roster", q, con.out)
	}
	entries, err := call[report.Roster](a, http.MethodGet, "roster", q)
	if err != nil {
		return err
	}
	return show(con, c.jsonFlag, entries, nil)
}

type rosterSetCmd struct {
	deviceFlags
	Name    *string  `help:"Its name for people. An empty one removes it."`
	Label   []string `sep:"none" placeholder:"KEY=VALUE" help:"A label to add or change. KEY= removes it. Repeat it for several."`
	Parent  *string  `placeholder:"ID" help:"The device that it depends on, such as its router. An empty id removes it."`
	Retired *bool    `negatable:"" help:"Retire it, or take it back into service."`
}

func (c *rosterSetCmd) Run(ctx context.Context, con console) error {
	return c.editEntry(ctx, con, func(e *report.RosterEntry, _ bool) (err error) {
		if c.Name != nil {
			e.Name = *c.Name
		}
		if c.Parent != nil {
			e.Parent = *c.Parent
		}
		if c.Retired != nil {
			e.Retired = *c.Retired
		}
		e.Labels, err = withLabels(e.Labels, c.Label)
		return err
	})
}

// withLabels applies flags of the form KEY=VALUE.
func withLabels(labels wire.Labels, flags []string) (wire.Labels, error) {
	values := map[string]string{}
	for key, value := range labels.All() {
		values[key] = value
	}
	for _, flag := range flags {
		key, value, ok := strings.Cut(flag, "=")
		if !ok {
			return "", fmt.Errorf("--label must be a key and a value, such as customer=acme, not %q", flag)
		}
		values[wire.LabelKey(key)] = value
	}
	return wire.LabelsOf(values)
}

type rosterRetireCmd struct{ deviceFlags }

func (c *rosterRetireCmd) Run(ctx context.Context, con console) error {
	return c.editEntry(ctx, con, func(e *report.RosterEntry, known bool) error {
		if !known {
			return fmt.Errorf("there is no device %q", c.ID)
		}
		e.Retired = true
		return nil
	})
}

// editEntry changes a device's entry, and keeps what edit leaves alone. Edit is told whether
// the device has a record.
func (f *deviceFlags) editEntry(ctx context.Context, con console, edit func(e *report.RosterEntry, known bool) error) error {
	a, err := f.api(ctx, con)
	if err != nil {
		return err
	}
	d, err := call[report.Device](a, http.MethodGet, devicePath(f.ID), nil)
	if failure, ok := errors.AsType[*apiError](err); err != nil && (!ok || failure.status != http.StatusNotFound) {
		return err
	}
	entry := report.RosterEntry{ID: f.ID}
	if d.Roster != nil {
		entry = *d.Roster
	}
	if err := edit(&entry, err == nil); err != nil {
		return err
	}
	entry, err = sendJSON[report.RosterEntry](a, http.MethodPut, rosterPath(f.ID), entry)
	if err != nil {
		return err
	}
	return show(con, f.jsonFlag, entry, func(t *table) { t.row(entry.ID + " is on the roster: " + entryInWords(entry) + ".") })
}

type rosterRemoveCmd struct{ deviceFlags }

func (c *rosterRemoveCmd) Run(ctx context.Context, con console) error {
	return c.act(ctx, con, http.MethodDelete, rosterPath(c.ID), "Took "+c.ID+" off the roster.")
}
