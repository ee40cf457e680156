//go:build unix

package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

var stepWallClock = flag.Bool("wallclock", false, "run the test that steps the wall clock, which compiles most of the standard library anew")

// The patch to package time. It moves the wall reading and leaves the monotonic
// one, which is what a process sees when the system's clock is set. The file is
// mapped, since timers call Now where no system call may be made.
const (
	clockReading = "func Now() Time {\n\tsec, nsec, mono := runtimeNow()\n"
	clockStep    = "\tsec += wallOffset.Load()\n"
	clockOffset  = `package time

import (
	"sync/atomic"
	"syscall"
	"unsafe"
)

var wallOffset = func() *atomic.Int64 {
	name, _ := syscall.Getenv("WALL_CLOCK_OFFSET_FILE")
	fd, _ := syscall.Open(name, syscall.O_RDONLY, 0)
	b, err := syscall.Mmap(fd, 0, 8, syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		panic(err)
	}
	return (*atomic.Int64)(unsafe.Pointer(&b[0]))
}()
`
)

// buildSteppable builds a binary whose wall clock is off by the seconds in a file.
func buildSteppable(t *testing.T) string {
	t.Helper()
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	dir, original := t.TempDir(), filepath.Join(strings.TrimSpace(string(root)), "src", "time", "time.go")
	source := fileText(t, original)
	if !strings.Contains(source, clockReading) {
		t.Fatalf("%s no longer has\n%s", original, clockReading)
	}
	source = strings.Replace(source, clockReading, clockReading+clockStep, 1)
	added := filepath.Join(filepath.Dir(original), "offset.go")
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {
		original: mqtttest.WriteFile(t, filepath.Join(dir, "time.go"), source),
		added:    mqtttest.WriteFile(t, filepath.Join(dir, "offset.go"), clockOffset),
	}})
	if err != nil {
		t.Fatal(err)
	}
	binary := filepath.Join(dir, "rollcall")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", binary,
		"-overlay", mqtttest.WriteFile(t, filepath.Join(dir, "overlay.json"), string(overlay)), "../cmd/rollcall")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build rollcall: %v\n%s", err, out)
	}
	return binary
}

// A steppedClock is the wall clock of the gateways that it starts.
type steppedClock struct {
	t              *testing.T
	binary, config string
	seconds        *atomic.Int64 // This is the clock's offset, in the mapped file.
}

func newSteppedClock(t *testing.T, binary string) *steppedClock {
	t.Helper()
	config := configPlus(t, steppedRules)
	f, err := os.OpenFile(mqtttest.WriteFile(t, config+".offset", string(make([]byte, 8))), os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	b, err := syscall.Mmap(int(f.Fd()), 0, 8, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Munmap(b) })
	return &steppedClock{t, binary, config, (*atomic.Int64)(unsafe.Pointer(&b[0]))}
}

func (c *steppedClock) set(offset time.Duration) { c.seconds.Store(int64(offset / time.Second)) }

func (c *steppedClock) serve() daemon {
	c.t.Helper()
	cmd := exec.Command(c.binary, "serve", "--config", c.config)
	cmd.Env = append(os.Environ(), "WALL_CLOCK_OFFSET_FILE="+c.config+".offset")
	return awaitServing(c.t, spawn(c.t, cmd))
}

// expectStepped shows that the step took: the record was made by the new clock.
func (c *steppedClock) expectStepped(r mqtttest.Record) {
	c.t.Helper()
	if want := time.Now().Add(time.Duration(c.seconds.Load()) * time.Second); want.Sub(r.Time).Abs() > time.Hour {
		c.t.Fatalf("got %s, want a time near %v", r, want.UTC())
	}
}

// Devices whose time runs out in an hour must not change, and those whose time
// runs out in a second must.
const steppedRules = `
[presence]
flap_count = 0
[[devices]]
match = "long-heartbeat*"
strategy = "heartbeat"
timeout = "1h"
[[devices]]
match = "long-grace"
offline_grace = "1h"
[[devices]]
match = "short-heartbeat"
strategy = "heartbeat"
timeout = "1s"
[[devices]]
match = "short-grace"
offline_grace = "1s"
`

func TestWallClockStepChangesNobodysPresence(t *testing.T) {
	if !*stepWallClock {
		t.Skip("needs -wallclock")
	}
	const year = 365 * 24 * time.Hour
	binary, epoch := buildSteppable(t), -time.Since(time.Unix(0, 0))
	for name, offsets := range map[string][2]time.Duration{
		"forwards":            {0, 10 * year},
		"backwards":           {0, -10 * year},
		"to 1970":             {0, epoch},
		"from 1970":           {epoch, 0},
		"forwards by 3 hours": {0, 3 * time.Hour},
	} {
		for how, stop := range map[string]os.Signal{"while running": nil, "over a stop": syscall.SIGTERM, "over a kill": syscall.SIGKILL} {
			runParallel(t, name+" "+how, func(t *testing.T) {
				clock := newSteppedClock(t, binary)
				clock.set(offsets[0])
				checkStep(t, clock, offsets[1], stop)
			})
		}
	}
}

// checkStep sets the clock while the gateway runs or, given a signal to stop it
// with, between two runs.
func checkStep(t *testing.T, clock *steppedClock, offset time.Duration, stop os.Signal) {
	d := clock.serve()
	w, hub := d.Watch(), d.Connect("hub")
	hub.Bind("long-lease", longLease)
	hub.Bind("long-heartbeat-leased", longLease)
	d.Connect("long-grace").Reset()
	d.Connect("gone").Disconnect()
	steady := map[string]mqtttest.State{
		"long-lease": online("hub"), "long-heartbeat-leased": online("hub"),
		"long-grace": online(""), "gone": offline(wire.Disconnected, ""),
	}
	if stop == nil {
		d.ConnectWith(mqtttest.Options{ID: "long-heartbeat", KeepAlive: 3600})
		steady["long-heartbeat"], steady["hub"] = online(""), online("")
	}
	before := map[string]mqtttest.Record{}
	for id, state := range steady {
		before[id] = w.Await(id, state)
		clock.expectStepped(before[id])
	}
	hub.Bind("short-lease", shortLease)
	hub.Bind("short-heartbeat", longLease)
	d.Connect("short-grace").Reset()
	for _, id := range []string{"short-lease", "short-heartbeat", "short-grace"} {
		w.AwaitFunc(id, "its record", anyRecord)
	}

	if stop == nil {
		clock.set(offset)
	} else {
		if err := d.cmd.Process.Signal(stop); err != nil {
			t.Fatal(err)
		}
		d.wait()
		clock.set(offset)
		d = clock.serve()
		w = d.Watch()
		for id, r := range before {
			mqtttest.Equal(t, "after the start", w.AwaitFunc(id, "its record", anyRecord).String(), r.String())
		}
	}

	// This lease is all on the new clock, and its end makes the timers look at that.
	d.Tool().Bind("witness", shortLease)
	clock.expectStepped(w.Await("witness", offline(wire.LeaseExpired, "")))
	w.Await("short-lease", offline(wire.LeaseExpired, "hub"))
	w.Await("short-heartbeat", mqtttest.State{Bound: true, Reason: wire.Silent, Via: "hub"})
	w.AwaitFunc("short-grace", "the grace to end", func(r mqtttest.Record) bool { return !r.IsBound })
	for id, r := range before {
		mqtttest.Equal(t, "records of "+id+" since the step", fmt.Sprint(w.Unread(id)), "[]")
		mqtttest.Equal(t, "retained record", d.RetainedRecord(id).String(), r.String())
	}
}
