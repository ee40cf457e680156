package web

import (
	"fmt"

	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/gateway/internal/web/httpapi"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wakeup"
)

// A stream is a cursor on the records, as an [httpapi.Stream].
type stream struct {
	*records.Cursor
	ready wakeup.Signal
}

func newStream(table *records.Table, after uint64) stream {
	from, ready := records.Position{After: after}, wakeup.New()
	if after == 0 {
		from.DeletedAfter = table.Head() // A new reader has nothing to delete.
	}
	return stream{table.Follow(from, ready.Notify), ready}
}

func (s stream) Ready() <-chan struct{} { return s.ready }

func (s stream) Next() ([]report.Change, error) {
	changes, err := s.Cursor.Next()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", httpapi.ErrLost, err)
	}
	return changes, nil
}
