package gateway

import (
	"fmt"
	"math"

	"example.com/rollcall/gateway/internal/web/httpapi"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wakeup"
	"example.com/rollcall/storage"
)

func (a api) Follow(after uint64) httpapi.Stream {
	s := &stream{ready: wakeup.New()}
	from := storage.Position{After: after}
	if after == 0 {
		from.DeletedAfter = a.fleet.records.Head()
	}
	s.Cursor = a.fleet.records.Follow(from, s.ready.Notify)
	s.WatchAll(true)
	return s
}

type stream struct {
	*storage.Cursor
	ready   wakeup.Signal
	changes []report.Change
}

func (s *stream) Ready() <-chan struct{} { return s.ready }

func (s *stream) Next() ([]report.Change, error) {
	var batch [256]*storage.Entry
	n, err := s.Cursor.Next(batch[:], math.MaxUint64)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", httpapi.ErrLost, err)
	}
	s.changes = s.changes[:0]
	for _, e := range batch[:n] {
		s.changes = append(s.changes, report.Change{Record: publicRecord(e.Seq, e.Key, e.Value), Forgotten: e.Value == ""})
	}
	return s.changes, nil
}
