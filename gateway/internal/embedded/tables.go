package embedded

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/internal/wire"
	"example.com/rollcall/storage"
)

// The broker encodes the keys and values of its two tables.
const (
	retainedTable = "retained"
	sessionsTable = "sessions"
)

// Tables returns the tables that a store must have for [New].
func Tables() []storage.TableConfig {
	return []storage.TableConfig{
		{Name: retainedTable, Lag: time.Second, Salvage: storage.Keep},
		{Name: sessionsTable, Lag: time.Second, Salvage: salvageSession},
	}
}

// salvageSession keeps the sessions of a backup or an older copy, but not those of a damaged
// file. It parts them from the queues on disk, which belong to the database that they replace.
func salvageSession(key, value string, whole bool) string {
	return storage.KeepIfWhole(key, broker.SessionValueFromBackup(key, value), whole)
}

// A table is one of the store's, as a [broker.Store] and a [broker.Searcher].
type table struct{ *storage.Table }

func (t table) Snapshot(prefix string, exact bool) broker.Cursor {
	return cursor{t.Table.Snapshot(prefix, exact)}
}

func (t table) Search(seek func(topic string) (next string, ok bool)) broker.Cursor {
	return cursor{t.Table.Search(seek)}
}

func (t table) Get(topic string) string {
	if e := t.Table.Get(topic); e != nil {
		return e.Value
	}
	return ""
}

// A durableTable is a table whose writer can wait for the disk.
type durableTable struct {
	table
	store *storage.Store

	// serving is nil before clients are let in, and ends when the broker is closed. In
	// between, Sync keeps to the commit interval, or clients could wear out the disk.
	serving atomic.Pointer[context.Context]
}

func (t *durableTable) Sync() error {
	if serving := t.serving.Load(); serving != nil {
		if err := t.store.AwaitCommit(*serving); !errors.Is(err, context.Canceled) {
			return err
		}
	}
	return t.store.Sync()
}

// presenceFeed is the table of records, as a [broker.Feed].
type presenceFeed struct{ table }

func (presenceFeed) Root() string { return wire.PresenceRoot }

func (f presenceFeed) Follow(after, deletedAfter uint64, wake func()) broker.Follower {
	return cursor{f.Table.Follow(storage.Position{After: after, DeletedAfter: deletedAfter}, wake)}
}

func (presenceFeed) AppendPayload(b []byte, e broker.Entry) []byte {
	if e.Value == "" {
		return b
	}
	return records.Decode(e.Seq, e.Topic, e.Value).AppendJSON(b)
}

// A cursor gives the store's entries the broker's type, since neither package
// knows the other. It leaves values encoded: the broker may send none of them.
type cursor struct{ *storage.Cursor }

func (c cursor) Next(buf []broker.Entry, upTo uint64) (int, error) {
	var batch [64]*storage.Entry
	n, err := c.Cursor.Next(batch[:min(len(buf), len(batch))], upTo)
	for i, e := range batch[:n] {
		buf[i] = broker.Entry{Seq: e.Seq, Topic: e.Key, Value: e.Value}
	}
	return n, err
}
