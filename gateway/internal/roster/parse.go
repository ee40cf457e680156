package roster

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"example.com/rollcall/internal/csvtext"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/textfile"
	"example.com/rollcall/internal/wire"
)

// ErrTooLarge refuses a file over [report.MaxRosterFile].
var ErrTooLarge = fmt.Errorf("the file is larger than %d MiB; split it, and import each part", report.MaxRosterFile>>20)

// A sheet is a file's rows, each of them valid on its own.
type sheet struct {
	header header
	// rows holds pointers, since the runtime pauses every goroutine for the copying of a very large slice.
	rows []*report.RosterEntry
	// lines has the line of each row, by its id.
	lines map[string]int
}

// A lookup returns a device's record, if it has one.
type lookup func(id string) (_ wire.Record, known bool)

// parse reads a file. The id of a device that has a record, and the parent that a device has
// already, are taken as they are written, even with spaces around them or in the form of a rounded number.
func parse(file []byte, get lookup) (*sheet, error) {
	text, err := decode(file)
	if err != nil {
		return nil, err
	}
	in, h, err := findHeader(text)
	if err != nil {
		return nil, err
	}
	s := &sheet{header: h, lines: map[string]int{}}
	var mistakes []string
	for len(mistakes) < textfile.MaxMistakes {
		cells, line, err := in.next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = s.add(cells, line, get)
		}
		if err != nil {
			mistakes = append(mistakes, fmt.Sprintf("line %d: %v", line, err))
		}
	}
	if len(mistakes) > 0 {
		return nil, &InvalidError{mistakes}
	}
	return s, nil
}

func decode(file []byte) (string, error) {
	switch {
	case len(file) > report.MaxRosterFile:
		return "", ErrTooLarge
	case bytes.HasPrefix(file, []byte("PK\x03\x04")):
		return "", invalid("this is a workbook, and not text; save it as CSV UTF-8")
	}
	text, err := textfile.Decode(file)
	if err != nil {
		return "", invalid("the file is not Unicode text; save it as CSV UTF-8: %v", err)
	}
	n := 0
	for line := range strings.Lines(text) {
		n++
		if !textfile.IsText(line) {
			return "", invalid("line %d: this is not Unicode text; save the file as CSV UTF-8", n)
		}
	}
	return text, nil
}

func (s *sheet) add(cells []string, line int, get lookup) error {
	e, err := s.header.entry(cells, get)
	if err != nil {
		return err
	}
	if first := s.lines[e.ID]; first > 0 {
		return fmt.Errorf("the id %q is given twice, first on line %d", e.ID, first)
	}
	s.rows, s.lines[e.ID] = append(s.rows, &e), line
	return nil
}

// A reader yields the rows of a text that are not empty.
type reader struct {
	text string
	csv  *csv.Reader
}

func newReader(text string, separator rune) reader {
	r := csv.NewReader(strings.NewReader(text))
	// A quote inside a cell, as in 2" valve, is text. TrimLeadingSpace is off where tabs
	// separate the cells, since it would skip the tab after an empty cell.
	r.Comma, r.FieldsPerRecord, r.LazyQuotes, r.TrimLeadingSpace, r.ReuseRecord = separator, -1, true, separator != '\t', true
	return reader{text, r}
}

// next returns cells that are valid until its next call, and the line on which they begin.
func (r reader) next() (cells []string, line int, err error) {
	for {
		start := r.csv.InputOffset()
		cells, err = r.csv.Read()
		if err != nil {
			return nil, 0, err
		}
		line, _ = r.csv.FieldPos(0)
		// A quote that is never closed would swallow the rows after it, so a row of
		// several lines is read again, this time with strict quoting.
		if slices.ContainsFunc(cells, func(cell string) bool { return strings.Contains(cell, "\n") }) {
			strict := newReader(r.text[start:r.csv.InputOffset()], r.csv.Comma).csv
			strict.LazyQuotes = false
			if _, err := strict.Read(); err != nil {
				return nil, line, errors.New("a cell begins with a quote that is never closed")
			}
		}
		// A table that was copied from a chat or a wiki may end with the fence of its code block.
		isFence := len(cells) == 1 && cells[0] == "```"
		if !isFence && slices.ContainsFunc(cells, func(cell string) bool { return textfile.Trim(cell) != "" }) {
			return cells, line, nil
		}
	}
}

// ownColumns are those that are not labels.
var ownColumns = []string{"id", "name", "parent", "retired"}

// A header holds each column's heading, trimmed and in lower case. It is "" for a column without one.
type header []string

// maxTitleRows is how many rows may stand above the header.
const maxTitleRows = 20

// findHeader takes the first row that has a cell "id" under one of the separators. It returns
// a reader of the rows below.
func findHeader(text string) (reader, header, error) {
	var best reader
	var found header
	foundAt := 0
	for _, separator := range ",;\t" {
		in := newReader(text, separator)
		for range maxTitleRows + 1 {
			cells, line, err := in.next()
			if errors.Is(err, io.EOF) {
				break
			}
			var h header
			for _, cell := range cells {
				h = append(h, wire.LabelKey(csvtext.Unescape(textfile.Trim(cell))))
			}
			if !slices.Contains(h, "id") {
				continue
			}
			if found == nil || line < foundAt || line == foundAt && len(h) > len(found) {
				best, found, foundAt = in, h, line
			}
			break
		}
	}
	if found == nil {
		return reader{}, nil, invalid(`line 1: no column is headed "id"; the file needs a header, such as id,name,customer`)
	}
	if err := found.check(); err != nil {
		return reader{}, nil, invalid("line %d: %v", foundAt, err)
	}
	return best, found, nil
}

func (h header) check() error {
	seen := map[string]bool{}
	for i, key := range h {
		if key == "" {
			continue
		}
		if err := wire.CheckLabelKey(key); err != nil {
			return fmt.Errorf("column %d: %w", i+1, err)
		}
		if seen[key] {
			return fmt.Errorf("two columns are headed %q", key)
		}
		seen[key] = true
	}
	return nil
}

func (h header) entry(cells []string, get lookup) (e report.RosterEntry, err error) {
	var parentCell string
	var labels []wire.Label
	for i, cell := range cells {
		text := csvtext.Unescape(textfile.Trim(cell))
		switch {
		case text == "":
		case i >= len(h) || h[i] == "":
			err = fmt.Errorf("column %d has the value %q, but no heading", i+1, text)
		case h[i] == "id":
			e.ID, err = readID(cell, get)
		case h[i] == "parent":
			parentCell = cell
		case h[i] == "name":
			e.Name = text
		case h[i] == "retired":
			e.Retired, err = readYesOrNo(text)
		default:
			labels = append(labels, wire.Label{Key: h[i], Value: text})
		}
		if err != nil {
			return e, err
		}
	}
	if e.ID == "" {
		return e, errors.New("the id is missing")
	}
	e.Parent, err = readParent(parentCell, e.ID, get)
	if err != nil {
		return e, err
	}
	e.Labels, err = wire.NewLabels(labels...)
	if err != nil {
		return e, err
	}
	return tidy(e)
}

var (
	// rounded is how a spreadsheet writes a long number.
	rounded = regexp.MustCompile(`^\d([.,]\d+)?[eE]\+\d+$`)
	// digitsAsText is how people keep a spreadsheet from taking digits for a number.
	digitsAsText = regexp.MustCompile(`^(?:'(\d+)|="(\d+)")$`)
)

func readParent(cell, child string, get lookup) (string, error) {
	if cell == "" {
		return "", nil
	}
	if record, _ := get(child); record.Parent == csvtext.Unescape(cell) {
		return record.Parent, nil
	}
	return readID(cell, get)
}

func readID(cell string, get lookup) (string, error) {
	exact, trimmed := csvtext.Unescape(cell), textfile.Trim(cell)
	if _, known := get(exact); known {
		return exact, nil
	}
	if rounded.MatchString(trimmed) {
		return "", fmt.Errorf("a spreadsheet has turned an id into the number %s, and its digits are lost; "+
			"format the column as text, and enter the ids again", trimmed)
	}
	if m := digitsAsText.FindStringSubmatch(trimmed); m != nil {
		return m[1] + m[2], nil
	}
	return csvtext.Unescape(trimmed), nil
}

func readYesOrNo(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "yes", "y", "true", "x", "1":
		return true, nil
	case "no", "n", "false", "0":
		return false, nil
	}
	return false, fmt.Errorf(`"retired" must be yes or no, true or false, 1 or 0, x or empty, not %q`, text)
}

// merge fills in, from the device's present listing, the columns of a row that the file lacks.
func (h header) merge(row report.RosterEntry, old wire.Listing) (_ report.RosterEntry, err error) {
	if !slices.Contains(h, "name") {
		row.Name = old.Name
	}
	if !slices.Contains(h, "parent") {
		row.Parent = old.Parent
	}
	if !slices.Contains(h, "retired") {
		row.Retired = old.Retired
	}
	var labels []wire.Label
	for key, value := range old.Labels.All() {
		if !slices.Contains(h, key) {
			labels = append(labels, wire.Label{Key: key, Value: value})
		}
	}
	if len(labels) == 0 {
		return row, nil
	}
	for key, value := range row.Labels.All() {
		labels = append(labels, wire.Label{Key: key, Value: value})
	}
	row.Labels, err = wire.NewLabels(labels...)
	return row, err
}
