package gateway

import (
	"example.com/rollcall/broker"
	"example.com/rollcall/internal/wire"
	"example.com/rollcall/storage"
)

// A source is a table as the broker reads and writes it.
type source struct{ *storage.Table }

func (s source) Snapshot(prefix string, exact bool) broker.Cursor {
	return cursor{s.Table.Snapshot(prefix, exact)}
}

func (s source) Get(topic string) string {
	if e := s.Table.Get(topic); e != nil {
		return e.Value
	}
	return ""
}

// presenceFeed is the table of records as the broker serves it.
type presenceFeed struct{ source }

func (presenceFeed) Root() string { return wire.PresenceRoot }

func (f presenceFeed) Follow(after, deletedAfter uint64, wake func()) broker.Follower {
	return cursor{f.Table.Follow(storage.Position{After: after, DeletedAfter: deletedAfter}, wake)}
}

func (presenceFeed) AppendPayload(b []byte, e broker.Entry) []byte {
	if e.Value == "" {
		return b
	}
	return publicRecord(e.Seq, e.Topic, e.Value).AppendJSON(b)
}

type cursor struct{ *storage.Cursor }

func (c cursor) Next(buf []broker.Entry, upTo uint64) (int, error) {
	var batch [64]*storage.Entry
	n, err := c.Cursor.Next(batch[:min(len(buf), len(batch))], upTo)
	for i, e := range batch[:n] {
		buf[i] = broker.Entry{Seq: e.Seq, Topic: e.Key, Value: e.Value}
	}
	return n, err
}

// A syncedSource is a table whose writer can wait for the disk.
type syncedSource struct {
	source
	store *storage.Store
}

func (s syncedSource) Sync() error { return s.store.Sync() }
