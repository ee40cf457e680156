package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func TestSignalStopsInOrder(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send these signals")
	}
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGTERM} {
		t.Run(sig.String(), func(t *testing.T) {
			config := newConfig(t)
			d := serve(t, config)
			w := d.Watch()
			d.Connect("hub").Bind("pump", "")
			w.Expect("hub", online(""))
			w.Expect("pump", online("hub"))

			if err := d.cmd.Process.Signal(sig); err != nil {
				t.Fatal(err)
			}
			w.Expect("hub", offline(wire.Shutdown, ""))
			last := w.Expect("pump", offline(wire.Shutdown, "hub"))
			mqtttest.Equal(t, "exit status", d.wait(), 0)

			mqtttest.Equal(t, "record after the next start", serve(t, config).RetainedRecord("pump").String(), last.String())
		})
	}
}

func expectFailedStart(t *testing.T, p *process, mentions ...string) {
	t.Helper()
	if p.wait() == 0 {
		t.Error("the exit status is 0")
	}
	lines := strings.Split(strings.TrimSpace(p.stderr.String()), "\n")
	for _, want := range mentions {
		if last := lines[len(lines)-1]; !strings.Contains(last, want) {
			t.Errorf("the error %q does not mention %q", last, want)
		}
	}
}

func TestPortInUseFailsTheStart(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = taken.Close() })
	address := taken.Addr().String()

	expectFailedStart(t, spawnServe(t, writeConfig(t, t.TempDir(), address)), address, "in use")
}

func TestLockedDatabaseFailsTheStart(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	first := serve(t, config)
	w := first.Watch()

	expectFailedStart(t, spawnServe(t, config), filepath.Join(filepath.Dir(config), "presence.db"), "lock")

	first.Connect("pump")
	w.Expect("pump", online(""))
}

func TestKillUnderLoadLosesNothingThatWasSeen(t *testing.T) {
	needCores(t)
	config := newConfig(t)
	d := serve(t, config)
	for round := range 3 {
		seen := killUnderLoad(t, d, round)
		d = serve(t, config)

		w := d.Watch()
		var highest uint64
		for _, id := range seen.Devices() {
			history := seen.History(id)
			before := history[len(history)-1]
			highest = max(highest, before.Seq)
			checkSurvived(t, before, w.AwaitFunc(id, "its record", anyRecord))
		}
		newcomer := fmt.Sprint("newcomer-", round)
		d.Connect(newcomer)
		if r := w.Expect(newcomer, online("")); r.Seq <= highest {
			t.Errorf("seq went back from %d to %s", highest, r)
		}
	}
}

// killUnderLoad kills the gateway while direct devices are connected and hubs
// are changing their devices, and returns a subscriber that watched until then.
func killUnderLoad(t *testing.T, d daemon, round int) *mqtttest.Watcher {
	t.Helper()
	const devices = 200 // Each hub has this many devices.
	w := d.Watch()
	for i := range 20 {
		d.Connect(fmt.Sprint("direct-", i))
	}
	var load sync.WaitGroup
	defer load.Wait()
	defer d.kill()

	first := round * 1_000_000 // The binds' numbers rise over the rounds too.
	for kind, ttl := range map[string]string{"held": "null", "leased": "3600"} {
		hub := d.Connect("hub-" + kind)
		load.Go(func() {
			var err error // The kill ends the load with an error.
			for n := first; err == nil; n++ {
				payload := fmt.Sprintf(`{"ttl":%s,"attributes":%s}`, ttl, mqtttest.Numbered(n))
				err = hub.Pipeline(devices, func(i int) mqtttest.Message {
					return mqtttest.BindMessage(fmt.Sprint(kind, "-", i), payload)
				})
			}
		})
	}
	for _, id := range []string{"held-0", "leased-0"} {
		w.AwaitFunc(id, "the load to build up", func(r mqtttest.Record) bool { return number(t, r) >= first+10 })
	}
	d.kill()
	w.WaitClosed()
	return w
}

// number reads the attributes that numbered wrote; it is -1 without them.
func number(t *testing.T, r mqtttest.Record) int {
	t.Helper()
	attributes := struct{ N int }{-1}
	if r.Attributes != "" {
		if err := json.Unmarshal([]byte(r.Attributes), &attributes); err != nil {
			t.Fatal(err)
		}
	}
	return attributes.N
}

func checkSurvived(t *testing.T, before, after mqtttest.Record) {
	t.Helper()
	// A restart record has a new seq even if it was made from an old record, so
	// the attributes are what shows a lost change.
	lost := after.Seq < before.Seq || number(t, after) < number(t, before)
	if lost || after.Seq == before.Seq && after.String() != before.String() {
		t.Fatalf("a subscriber saw\n\t%s\nbut after the crash there is\n\t%s", before, after)
	}
	want := offline(wire.Restart, before.Via)
	if strings.HasPrefix(after.Device, "leased-") {
		want = online(before.Via)
	}
	if after.State() != want.With(after.Attributes) {
		t.Fatalf("after the crash: got %s, want %+v", after, want)
	}
}
