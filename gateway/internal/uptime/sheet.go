package uptime

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"example.com/rollcall/internal/pack"
)

// Day is the length of a date.
const Day = 24 * time.Hour

// A Period is the part of a date that passed without the date being changed.
type Period struct {
	Date  time.Time     // the date's midnight, in UTC
	Start time.Duration // on the gateway's run clock
}

func (p Period) name() string {
	return fmt.Sprintf("%s.%d.v1.gz", p.Date.Format(time.DateOnly), p.Start.Milliseconds())
}

// DateOf returns the midnight that t follows.
func DateOf(t time.Time) time.Time { return t.UTC().Truncate(Day) }

// IsSet reports whether t is from a clock that was set. One that was not starts in 1970.
func IsSet(t time.Time) bool { return t.UTC().Year() >= 2000 }

// A Row is a device's share of a period.
type Row struct {
	Device    string
	Up, Down  time.Duration
	FirstSeen time.Time // is not written to the archive
}

func byDevice(a, b Row) int { return strings.Compare(a.Device, b.Device) }

func seconds(d time.Duration) int64 { return int64(d.Round(time.Second) / time.Second) }

// A Sheet is a period that is over: the name of its file, and the rows as they
// are encoded there, but in any order.
type Sheet struct{ Name, Rows string }

// NewSheet encodes the rows of a period. It takes time in proportion to their number.
func NewSheet(p Period, rows iter.Seq[Row]) Sheet { return Sheet{p.name(), encodeRows(rows)} }

func encodeRows(rows iter.Seq[Row]) string {
	var b []byte
	previous := ""
	for row := range rows {
		shared := 0
		for shared < min(len(previous), len(row.Device)) && previous[shared] == row.Device[shared] {
			shared++
		}
		b = pack.AppendString(pack.AppendUint(b, uint64(shared)), row.Device[shared:])
		b = pack.AppendInt(pack.AppendInt(b, seconds(row.Up)), seconds(row.Down))
		previous = row.Device
	}
	return string(b)
}

// A visitor is given a row. The id is valid during the call.
type visitor func(id []byte, up, down int64)

func decodeRows(encoded string, visit visitor) error {
	var id []byte
	r := pack.NewReader(encoded)
	for r.More() {
		id = append(id[:min(r.Uint(), uint64(len(id)))], r.String()...)
		visit(id, r.Int(), r.Int())
	}
	return r.Err()
}

// sorted returns the rows in the order of their ids.
func (s Sheet) sorted() (string, error) {
	var rows []Row
	err := decodeRows(s.Rows, func(id []byte, up, down int64) {
		rows = append(rows, Row{Device: string(id), Up: time.Duration(up) * time.Second, Down: time.Duration(down) * time.Second})
	})
	slices.SortFunc(rows, byDevice)
	return encodeRows(slices.Values(rows)), err
}
