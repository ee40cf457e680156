package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

// A wreck is what a killed gateway left of a hub and its devices, of which
// every other one had a lease.
type wreck struct {
	config, database string
	storeID          string
	highest          uint64 // This is the highest seq seen.
	older            []byte // This is the database before its last changes.
}

const wreckDevices = 400

func wreckDevice(i int) string { return fmt.Sprint("pump-", i) }

func newWreck(t *testing.T) *wreck {
	t.Helper()
	w := &wreck{config: newConfig(t)}
	w.database = filepath.Join(filepath.Dir(w.config), "presence.db")
	for round := range 2 {
		d := serve(t, w.config)
		seen := d.Watch()
		w.storeID = d.report().StoreID
		attributes := func(i int) wire.Attributes { return mqtttest.Numbered(round*wreckDevices + i) }
		err := d.Connect("hub").Pipeline(wreckDevices, func(i int) mqtttest.Message {
			return mqtttest.BindMessage(wreckDevice(i), fmt.Sprintf(`{"ttl":%s,"attributes":%s}`, []string{"null", "3600"}[i%2], attributes(i)))
		})
		if err != nil {
			t.Fatal(err)
		}
		w.highest = seen.Await("hub", online("")).Seq
		for i := range wreckDevices {
			w.highest = max(w.highest, seen.Await(wreckDevice(i), online("hub").With(attributes(i))).Seq)
		}
		d.kill()
		if round == 0 {
			w.older = []byte(fileText(t, w.database))
		}
	}
	return w
}

// served returns the records that the gateway started with. It also checks
// that the gateway works, and that its numbers go on from those of the wreck.
func (w *wreck) served(t *testing.T, d daemon) map[string]mqtttest.Record {
	t.Helper()
	watcher := d.Watch()
	d.Connect("newcomer")
	watcher.Expect("newcomer", online(""))
	records := map[string]mqtttest.Record{}
	for _, id := range watcher.Devices() {
		history := watcher.History(id)
		if len(history) != 1 || history[0].Seq <= w.highest {
			t.Fatalf("got %s, want one record with a seq above %d", history, w.highest)
		}
		records[id] = history[0]
	}
	delete(records, "newcomer")
	mqtttest.Equal(t, "store id", d.report().StoreID, w.storeID)
	return records
}

// expectRestart checks that a record claims no presence, and nothing that its
// device never said.
func expectRestart(t *testing.T, r mqtttest.Record) {
	t.Helper()
	n, id, want := number(t, r), "hub", offline(wire.Restart, "")
	if n >= 0 {
		id, want = wreckDevice(n%wreckDevices), offline(wire.Restart, "hub").With(mqtttest.Numbered(n))
	}
	if r.Device != id || r.State() != want || n >= 2*wreckDevices {
		t.Errorf("got %s, want %s as %+v", r, id, want)
	}
}

func TestDamagedDatabaseIsKeptAndSalvaged(t *testing.T) {
	t.Parallel()
	const all, page = wreckDevices + 1, 4096
	used := func(b []byte) int { return len(bytes.TrimRight(b, "\x00")) }
	for name, c := range map[string]struct {
		damage      func(b []byte) []byte
		least, most int // These bound the number of records that come back.
	}{
		"truncated":                 {func(b []byte) []byte { return b[:used(b)/2] }, 1, all},
		"emptied":                   {func([]byte) []byte { return nil }, 0, 0},
		"zeroed":                    {func(b []byte) []byte { clear(b); return b }, 0, 0},
		"half zeroed":               {func(b []byte) []byte { clear(b[used(b)/2:]); return b }, 1, all},
		"header-less":               {func(b []byte) []byte { clear(b[:2*page]); return b }, all, all},
		"bit flipped in the header": {func(b []byte) []byte { b[page+40] ^= 1; return b }, all, all},
		// In every copy, so that the live one is among them. Read unchecked, it
		// would be the sound value of another device.
		"bit flipped in a value": {func(b []byte) []byte {
			return bytes.ReplaceAll(b, []byte(mqtttest.Numbered(wreckDevices+200)), []byte(mqtttest.Numbered(wreckDevices+201)))
		}, all / 2, all},
	} {
		runParallel(t, name, func(t *testing.T) {
			w := newWreck(t)
			damaged := string(c.damage([]byte(fileText(t, w.database))))
			mqtttest.WriteFile(t, w.database, damaged)

			d := serve(t, w.config)
			records := w.served(t, d)
			if len(records) < c.least || len(records) > c.most {
				t.Errorf("got %d records, want %d to %d", len(records), c.least, c.most)
			}
			for _, r := range records {
				expectRestart(t, r)
			}
			kept := w.database + ".corrupt-1"
			d.expectLogged("database was damaged", kept, fmt.Sprintf(" entries.records=%d ", len(records)), " cause=")
			mqtttest.Equal(t, "the damaged file is kept as it was", fileText(t, kept) == damaged, true)

			d.kill()
			d = serve(t, w.config)
			mqtttest.Equal(t, "devices after the next start", d.report().Devices.Total, len(records)+1)
			mqtttest.Equal(t, "damage at the next start", strings.Contains(d.stderr.String(), "was damaged"), false)
		})
	}
}

func TestLostOrOlderFilesDoNotTurnSeqBack(t *testing.T) {
	t.Parallel()
	remove := func(t *testing.T, path string) {
		if err := os.Remove(path); err != nil {
			t.Fatal(err)
		}
	}
	runParallel(t, "database lost", func(t *testing.T) {
		w := newWreck(t)
		remove(t, w.database)
		d := serve(t, w.config)
		d.expectLogged("database was missing")
		mqtttest.Equal(t, "records", len(w.served(t, d)), 0)
	})
	runParallel(t, "older database", func(t *testing.T) {
		w := newWreck(t)
		mqtttest.WriteFile(t, w.database, string(w.older))
		d := serve(t, w.config)
		d.expectLogged("database was an older copy")
		records := w.served(t, d)
		expectRestart(t, records[wreckDevice(0)])
		mqtttest.Equal(t, "a leased device", records[wreckDevice(1)].State(), online("hub").With(mqtttest.Numbered(1)))
	})
	runParallel(t, "seq file lost", func(t *testing.T) {
		w := newWreck(t)
		remove(t, w.database+".seq")
		d := serve(t, w.config)
		d.expectLogged("seq file was missing")
		mqtttest.Equal(t, "store id", d.report().StoreID, w.storeID)
		mqtttest.Equal(t, "seq rose", d.RetainedRecord("hub").Seq > w.highest, true)
	})
	runParallel(t, "both lost, which the store id says", func(t *testing.T) {
		w := newWreck(t)
		remove(t, w.database)
		remove(t, w.database+".seq")
		mqtttest.Equal(t, "the store id changed", serve(t, w.config).report().StoreID != w.storeID, true)
	})
}
