package incidents

import (
	"fmt"
	"testing"
	"time"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/selector"
	"example.com/rollcall/internal/wire"
)

const minute = time.Minute

func TestBlipTellsNobody(t *testing.T) {
	w := newWorld(t)
	for range 5 {
		w.down(wire.ConnectionLost, "pump")
		w.wait(minute - time.Second)
		w.up("pump")
		w.wait(time.Second)
	}
	w.expect()
	equal(t, len(w.board.incidents)+w.board.all.len(), 0)
}

func TestFlappingDeviceStaysOneIncident(t *testing.T) {
	w := newWorld(t)
	w.edit("pump", func(r *wire.Record) { r.Name, r.Reason = "Feed pump", wire.KeepaliveTimeout })
	w.wait(minute)
	equal(t, w.expect("ops opened 1 device pump 1")[0].Summary, "Feed pump stopped answering.")
	for _, back := range []time.Duration{29 * time.Second, 50 * time.Second, 50 * time.Second} {
		w.up("pump")
		w.wait(back)
		w.edit("pump", func(r *wire.Record) { r.IsReporting, r.Flapping = false, true })
		w.wait(2 * minute)
	}
	w.up("pump")
	w.wait(minute)
	w.expect()
	w.edit("pump", func(r *wire.Record) { r.Flapping = false })
	w.wait(time.Second)
	equal(t, w.expect("ops resolved 1 device pump 1")[0].Summary, "Feed pump is back.")
}

func TestHubsDevicesAreOneIncident(t *testing.T) {
	oneByOne := func(w *world, ids []string) {
		for _, id := range ids {
			w.down(wire.LeaseExpired, id)
			w.wait(2 * time.Second)
		}
	}
	for name, c := range map[string]struct {
		devices, first, held int
		lose                 func(w *world, ids []string)
		summary              string
	}{
		"connection lost": {500, 501, 501, func(w *world, ids []string) {
			w.down(wire.HubLost, ids...)
			w.down(wire.ConnectionLost, "hub")
		}, "Hub hub lost its connection. 500 devices are behind it."},
		"unbound in bulk": {500, 499, 499, func(w *world, ids []string) { w.down(wire.Unbound, ids[1:]...) },
			"499 devices were lost behind hub hub."},
		"all of a few unbound": {3, 3, 3, func(w *world, ids []string) { w.down(wire.Unbound, ids...) },
			"3 devices were lost behind hub hub."},
		"leases of a hub that left": {500, 1, 501, func(w *world, ids []string) {
			w.down(wire.KeepaliveTimeout, "hub")
			w.wait(20 * minute)
			oneByOne(w, ids)
		}, "Hub hub stopped answering. 500 devices are behind it."},
		"leases of a hub that stayed": {500, 30, 500, oneByOne, "30 devices were lost behind hub hub."},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.up("hub")
			ids := w.add("pump", c.devices, via("hub"))
			c.lose(w, ids)
			w.wait(5 * minute)
			equal(t, w.expect(fmt.Sprint("ops opened 1 hub hub ", c.first))[0].Summary, c.summary)
			w.up("hub")
			for _, id := range ids {
				w.up(id)
				w.step(200 * time.Millisecond)
			}
			w.wait(minute)
			w.expect(fmt.Sprint("ops resolved 1 hub hub ", c.held))
		})
	}
}

func TestLeasesOfASmallHubWidenTheFirstIncident(t *testing.T) {
	w := newWorld(t)
	w.up("hub")
	for _, id := range w.add("pump", 5, via("hub")) {
		w.down(wire.LeaseExpired, id)
		w.wait(5 * minute)
	}
	w.expect("ops opened 1 device pump-000 1", "ops repeated 1 hub hub 2")
	equal(t, w.board.incidents[1].members.len(), 5)
}

func TestParentThatIsNoticedLaterIsTheSameIncident(t *testing.T) {
	for _, c := range []struct {
		devices int
		later   time.Duration
		want    []string
	}{
		{1, 45 * time.Second, []string{"ops opened 1 hub router 2"}},
		{1, 90 * time.Second, []string{"ops opened 1 device pump-000 1", "ops repeated 1 hub router 2"}},
		{3, 90 * time.Second, []string{"ops opened 1 hub router 3"}},
		{50, 5 * minute, []string{"ops opened 1 hub router 50"}},
	} {
		w := newWorld(t)
		w.up("router")
		w.down(wire.KeepaliveTimeout, w.add("pump", c.devices, under("router"))...)
		w.wait(c.later)
		w.down(wire.KeepaliveTimeout, "router")
		w.wait(5 * minute)
		w.expect(c.want...)
		w.up(w.ids()...)
		w.wait(minute)
		w.expect(fmt.Sprint("ops resolved 1 hub router ", c.devices+1))
	}
}

func TestSubjectIsTheTopmostThatIsDown(t *testing.T) {
	w := newWorld(t)
	w.up("router")
	for _, hub := range w.add("hub", 3, under("router")) {
		w.add(hub+"-pump", 20, via(hub))
	}
	w.down(wire.KeepaliveTimeout, w.ids()...)
	w.wait(2 * minute)
	equal(t, w.expect("ops opened 1 hub router 64")[0].Devices[0], "router")
}

func TestOldIncidentHidesNoNewFailure(t *testing.T) {
	w := newWorld(t)
	w.up("hub", "router")
	pumps, valves := w.add("pump", 100, via("hub")), w.add("valve", 2, under("router"))
	w.down(wire.Unbound, pumps[:20]...)
	w.down(wire.ConnectionLost, "router")
	w.wait(20 * minute)
	w.expect("ops opened 1 hub hub 20", "ops opened 2 hub router 1")
	w.down(wire.Unbound, pumps[20], valves[0])
	w.wait(20 * minute)
	w.expect("ops opened 3 device pump-020 1", "ops opened 4 device valve-000 1")
	w.down(wire.HubLost, pumps[21:]...)
	w.down(wire.ConnectionLost, "hub")
	w.wait(2 * minute)
	w.expect("ops opened 5 hub hub 80")
}

func TestFewThatStayDownGetTheirOwn(t *testing.T) {
	w := newWorld(t)
	ids := w.add("pump", 50, via("hub"))
	w.down(wire.ConnectionLost, "hub")
	w.down(wire.HubLost, ids...)
	w.wait(minute)
	w.expect("ops opened 1 hub hub 51")
	w.up(append(ids[2:], "hub")...)
	w.wait(10 * minute)
	told := w.expect("ops resolved 1 hub hub 51", "ops opened 2 device pump-000 1", "ops opened 3 device pump-001 1")
	equal(t, told[0].Summary, "Hub hub is back. Devices that are still down get incidents of their own.")
}

func TestMassNeedsMoreThanTheThreshold(t *testing.T) {
	for _, c := range []struct {
		devices   int
		apart     time.Duration
		incidents int
	}{{10, time.Second, 10}, {11, time.Second, 1}, {200, time.Second, 1}, {20, 7 * time.Second, 20}} {
		w := newWorld(t)
		for _, id := range w.add("pump", c.devices, nil) {
			w.down(wire.KeepaliveTimeout, id)
			w.wait(c.apart)
		}
		w.wait(2 * minute)
		equal(t, len(w.told), c.incidents)
	}
}

func TestRestartIsNotBlamedOnDevices(t *testing.T) {
	w := newWorld(t)
	ids := w.add("pump", 30, nil)
	w.restart(24 * time.Hour)
	w.wait(minute - time.Second)
	w.up(ids...)
	w.wait(minute)
	w.expect()

	w.restart(time.Second)
	w.up(ids[1:]...)
	w.wait(10 * minute)
	w.expect("admin opened 1 gateway restart 1", "ops opened 1 gateway restart 1")
	w.restart(time.Second)
	w.wait(minute)
	w.expect("admin opened 2 gateway restart 29", "ops opened 2 gateway restart 29")
}

func TestOverloadIsNotBlamedOnDevices(t *testing.T) {
	w := newWorld(t)
	ids := w.add("pump", 3, nil)
	w.down(wire.Overloaded, ids...)
	w.wait(minute)
	w.expect("admin opened 1 gateway pool 3", "ops opened 1 gateway pool 3")
	w.up(ids[1:]...)
	w.down(wire.Unbound, ids[0])
	w.wait(minute)
	w.expect("ops opened 2 device pump-000 1", "admin resolved 1 gateway pool 3", "ops resolved 1 gateway pool 3")
}

func TestFailingDiskIsNotBlamedOnDevices(t *testing.T) {
	w := newWorld(t)
	w.down(wire.ConnectionLost, "back", "gone")
	w.wait(30 * time.Second)
	w.storage = "no space left"
	w.wait(2 * minute)
	in := w.expect("admin opened 1 gateway storage 2", "ops opened 1 gateway storage 2")[0]
	equal(t, fmt.Sprint(in.Severity, ": ", in.Cause), "critical: no space left")
	w.storage = ""
	w.up("back")
	w.wait(minute)
	w.expect("admin resolved 1 gateway storage 2", "ops resolved 1 gateway storage 2", "ops opened 2 device gone 1")
}

func TestFailingNotificationLogHidesNoDevice(t *testing.T) {
	w := newWorld(t)
	w.outbox = "permission denied"
	w.wait(2 * minute)
	equal(t, w.expect("admin opened 1 gateway storage 0")[0].Cause, "permission denied")
	w.restart(0)
	w.down(wire.Silent, "pump")
	w.wait(minute)
	w.expect("ops opened 2 device pump 1")
	w.outbox = ""
	w.wait(minute)
	w.expect("admin resolved 1 gateway storage 0")

	w.storage, w.outbox = "no space left", "no space left"
	w.wait(5 * minute)
	w.expect("admin opened 3 gateway storage 0")
}

func TestUplinkIsAnIncidentAcrossARestart(t *testing.T) {
	w := newWorld(t)
	w.uplink = "refused"
	w.wait(minute)
	w.restart(minute)
	w.wait(2 * minute)
	w.uplink = ""
	w.wait(minute)
	w.expect("admin opened 1 gateway uplink 0", "admin resolved 1 gateway uplink 0")
}

func TestWallClockStepMovesNoDeadline(t *testing.T) {
	for _, step := range []time.Duration{-1000 * time.Hour, 1000 * time.Hour} {
		w := newWorld(t)
		w.down(wire.Silent, "pump")
		w.now.wall = w.now.wall.Add(step)
		w.wait(minute - time.Second)
		w.expect()
		w.wait(time.Second)
		w.now.wall = w.now.wall.Add(step)
		w.up("pump")
		w.wait(minute)
		if in := w.expect("ops opened 1 device pump 1", "ops resolved 1 device pump 1")[1]; in.Resolved.Before(in.Opened) {
			t.Errorf("it was resolved before it opened: %+v", in)
		}
	}
}

func TestChannelIsToldOnlyOfItsDevices(t *testing.T) {
	late := rule("valve-*", "night")
	late.After, late.Severity = 5*minute, report.Critical
	w := newWorld(t, rule("pump-*", "acme", "ops"), late, rule("*", "ops"))
	pumps, valves := w.add("pump", 2, via("hub")), w.add("valve", 20, via("hub"))
	w.down(wire.HubLost, w.ids()...)
	w.down(wire.ConnectionLost, "hub")
	w.wait(4 * minute)
	equal(t, w.expect("acme opened 1 hub 2", "ops opened 1 hub hub 3")[0].Summary, "2 devices were lost behind the same hub.")
	w.wait(minute)
	equal(t, w.expect("night opened 1 hub 20")[0].Severity, report.Critical)
	w.up(pumps...)
	w.wait(minute)
	equal(t, w.expect("acme resolved 1 hub 2")[0].Summary, "2 devices are back.")
	w.up(append(valves, "hub")...)
	w.wait(minute)
	w.expect("night resolved 1 hub 20", "ops resolved 1 hub hub 3")
}

func TestRepeatsStopForMaintenanceAndAcknowledgement(t *testing.T) {
	r := rule("*", "ops")
	r.Repeat = 5 * minute
	w := newWorld(t, r)
	w.down(wire.Silent, "pump")
	w.wait(6 * minute)
	w.expect("ops opened 1 device pump 1", "ops repeated 1 device pump 1")

	w.windows = []selector.Selector{{}}
	w.down(wire.Silent, "valve")
	w.wait(20 * minute)
	w.expect()
	w.windows = nil
	w.wait(time.Second)
	w.expect("ops repeated 1 device pump 1", "ops opened 2 device valve 1")

	w.board.acknowledge(w.board.incidents[1], "ann")
	w.windows = []selector.Selector{selector.New("", "valve")}
	w.up("valve")
	w.wait(minute)
	w.restart(minute)
	w.up("valve")
	w.wait(20 * minute)
	w.expect("ops acknowledged 1 device pump 1", "ops resolved 2 device valve 1")
	equal(t, w.board.incidents[1].AcknowledgedBy, "ann")
}

func TestReloadAppliesToDevicesThatAreDown(t *testing.T) {
	off := rule("valve")
	off.Severity = Off
	w := newWorld(t, off)
	w.down(wire.Silent, "pump", "valve")
	w.wait(2 * minute)
	w.reload(rule("*", "ops"))
	w.wait(minute)
	w.expect("ops opened 1 device pump 1", "ops opened 2 device valve 1")
	w.reload(off)
	w.wait(minute)
	w.expect("ops resolved 2 device valve 0")
	w.up("pump")
	w.wait(minute)
	w.expect("ops resolved 1 device pump 0")
}

func TestWritesFollowWhatChanged(t *testing.T) {
	w := newWorld(t)
	ids := w.add("pump", 2000, nil)
	w.restart(0)
	w.wait(minute)
	before := w.store.Stats().Backlog
	w.up(ids[0])
	w.wait(10 * minute)
	equal(t, w.store.Stats().Backlog-before, 1)
}

func TestOldestResolvedIncidentsAreDeleted(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes 5,000 incidents")
	}
	w := newWorld(t, rule("*"))
	for range maxPast + 5 {
		w.down(wire.Silent, "pump")
		w.step(minute)
		w.up("pump")
		w.step(minute)
	}
	w.restart(0)
	if len(w.board.incidents) != maxPast || w.board.incidents[5] != nil || w.board.incidents[6] == nil {
		t.Errorf("%d incidents are kept, or the wrong ones", len(w.board.incidents))
	}
	keys, _ := w.archive.devices.Size()
	equal(t, keys, maxPast)
}

// BenchmarkFleetDownAfterARestart takes 100,000 devices through one incident, from the start to its end.
func BenchmarkFleetDownAfterARestart(b *testing.B) {
	w := newWorld(b)
	ids := w.add("pump", 100_000, nil)
	for b.Loop() {
		w.restart(0)
		w.wait(minute)
		w.up(ids...)
		w.wait(minute)
	}
}

// BenchmarkRoundBesideALargeIncident has one device change, while 100,000 are in an incident.
func BenchmarkRoundBesideALargeIncident(b *testing.B) {
	w := newWorld(b)
	ids := w.add("pump", 100_000, nil)
	w.restart(0)
	w.wait(minute)
	for b.Loop() {
		w.up(ids[0])
		w.step(time.Second)
		w.down(wire.Silent, ids[0])
	}
}
