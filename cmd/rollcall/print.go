package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"example.com/rollcall/internal/wire"
)

type jsonFlag struct {
	JSON bool `help:"Print JSON."`
}

// show prints a result as JSON, or else as the table that rows makes of it.
func show[T any](con console, f jsonFlag, result T, rows func(*table)) error {
	if f.JSON {
		line, err := json.Marshal(result)
		if err == nil {
			_, err = fmt.Fprintln(con.out, printable(string(line)))
		}
		return err
	}
	out := bufio.NewWriter(con.out)
	t := &table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	rows(t)
	_ = t.w.Flush() // out keeps the error
	return out.Flush()
}

// A table lines up columns, down to the next empty row.
type table struct{ w *tabwriter.Writer }

func (t *table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = printable(cell)
	}
	_, _ = io.WriteString(t.w, strings.Join(cells, "\t")+"\n")
}

// field writes a row, unless the value is empty.
func (t *table) field(name, value string) {
	if value != "" {
		t.row(name, value)
	}
}

func stateOf(r wire.Record) string {
	if r.IsReporting {
		return "reporting"
	}
	return "not reporting"
}

func reasonOf(r wire.Record) string {
	if r.Flapping {
		return r.Reason.String() + ", flapping"
	}
	return r.Reason.String()
}

// clock formats a time for people, and returns "" for the zero time.
func clock(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

// span writes a length of time in its two largest units.
func span(seconds int64) string {
	switch m, h, d := seconds/60, seconds/3600, seconds/86400; {
	case d > 0:
		return fmt.Sprintf("%dd %dh", d, h%24)
	case h > 0:
		return fmt.Sprintf("%dh %dm", h, m%60)
	case m > 0:
		return fmt.Sprintf("%dm %ds", m, seconds%60)
	}
	return fmt.Sprintf("%ds", max(seconds, 0))
}

func size(bytes int64) string {
	if bytes < 1<<20 {
		return fmt.Sprintf("%.1f KiB", float64(bytes)/(1<<10))
	}
	return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
}

// printable escapes what could move the cursor, reorder text or forge a line,
// since devices choose their own ids and attributes. The escapes are JSON's,
// so compact JSON keeps its meaning.
func printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}
