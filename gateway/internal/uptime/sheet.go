package uptime

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/internal/pack"
)

func periodFile(p records.Period) string {
	return fmt.Sprintf("%s.%d.v1.gz", p.Date.Format(time.DateOnly), p.Start.Milliseconds())
}

func byDevice(a, b records.Tally) int { return strings.Compare(a.Device, b.Device) }

func seconds(d time.Duration) int64 { return int64(d.Round(time.Second) / time.Second) }

// NewSheet encodes a period that is over.
func NewSheet(p records.Period, rows iter.Seq[records.Tally]) records.Sheet {
	return records.Sheet{Name: periodFile(p), Rows: encodeRows(rows)}
}

func encodeRows(rows iter.Seq[records.Tally]) string {
	var b []byte
	previous := ""
	for row := range rows {
		b = pack.AppendAfter(b, previous, row.Device)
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
		id = r.After(id)
		visit(id, r.Int(), r.Int())
	}
	return r.Err()
}

// sortedRows returns a sheet's rows in the order of their ids.
func sortedRows(s records.Sheet) (string, error) {
	var rows []records.Tally
	err := decodeRows(s.Rows, func(id []byte, up, down int64) {
		rows = append(rows, records.Tally{Device: string(id), Up: time.Duration(up) * time.Second, Down: time.Duration(down) * time.Second})
	})
	slices.SortFunc(rows, byDevice)
	return encodeRows(slices.Values(rows)), err
}
