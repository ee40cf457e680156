package e2e

import (
	"log/slog"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/storage"
)

// No disk can be made to hang from outside the process, so this test joins a broker
// and a store itself, and blocks the store's writer in OnCommit.
func TestHungDiskDelaysOnlyTheFirstPersistentClient(t *testing.T) {
	path := filepath.Join(t.TempDir(), "presence.db")
	synctest.Test(t, func(t *testing.T) {
		diskAnswers := make(chan struct{})
		store, err := storage.Open(storage.Config{
			Path:     path,
			Tables:   []storage.TableConfig{{Name: "sessions", Lag: time.Second}, {Name: "empty", Lag: time.Second}},
			OnCommit: func(time.Duration) { <-diskAnswers },
		})
		if err != nil {
			t.Fatal(err)
		}
		defer store.Close()
		empty := brokerTable{store.Table("empty"), store}
		b, err := broker.New(broker.Config{
			Handler: admitAll{}, Feed: unreadFeed{}, Retained: empty, Sessions: brokerTable{store.Table("sessions"), store},
			Limits: broker.DefaultLimits(), Log: slog.New(slog.DiscardHandler),
		})
		if err != nil {
			t.Fatal(err)
		}
		defer b.Close(t.Context())
		defer close(diskAnswers)
		listener := mqtttest.NewListener()
		b.Serve(listener)

		start := time.Now()
		for _, id := range []string{"a", "b", "c"} {
			c := mqtttest.Connect(t, "", mqtttest.Options{ID: id, Resume: true, SessionExpiry: 60, Dial: listener.Dial})
			c.Subscribe(mqtttest.Subscription{Filter: "commands/" + id, QoS: 1})
			defer c.Close()
		}
		if took := time.Since(start); took != 3*time.Second {
			t.Errorf("the clients waited for %v in all, want 3s", took)
		}
	})
}

// A brokerTable is a table that is empty at the start, as a [broker.DurableStore].
type brokerTable struct {
	*storage.Table
	store *storage.Store
}

func (b brokerTable) Sync() error                            { return b.store.Sync() }
func (b brokerTable) Snapshot(string, bool) broker.Cursor    { return b }
func (brokerTable) Next([]broker.Entry, uint64) (int, error) { return 0, nil }

func (b brokerTable) Get(topic string) string {
	if e := b.Table.Get(topic); e != nil {
		return e.Value
	}
	return ""
}

// An unreadFeed is a feed that nobody subscribes to.
type unreadFeed struct{ broker.Feed }

func (unreadFeed) Root() string    { return "presence" }
func (unreadFeed) Head() uint64    { return 0 }
func (unreadFeed) Horizon() uint64 { return 0 }

// admitAll lets every client do everything.
type admitAll struct{}

func (a admitAll) Admit(broker.Client) (broker.Peer, error) { return a, nil }
func (admitAll) Attach() error                              { return nil }
func (admitAll) Publish(*broker.Message) error              { return nil }
func (admitAll) Detach(broker.Cause)                        {}
func (admitAll) Will(*broker.Message) bool                  { return true }
func (admitAll) User() string                               { return "" }
func (admitAll) MaySubscribe(string) bool                   { return true }
func (admitAll) MayRead(string) bool                        { return true }
func (admitAll) Recheck() (bool, error)                     { return false, nil }
