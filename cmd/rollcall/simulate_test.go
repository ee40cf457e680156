package main

import (
	"sync"
	"testing"
	"time"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func TestFleetHasAsManyDevicesAsAsked(t *testing.T) {
	for n := 1; n < 250_000; n += 1 + n/100 {
		f := planFleet(n)
		connections := f.steady + f.flaky + f.dying + f.hubs
		if connections+f.sensors != n || connections > 1000 || min(f.steady, f.flaky, f.dying, f.hubs, f.sensors) < 0 {
			t.Fatalf("%d devices: got\n%v", n, f)
		}
		if (f.sensors > 0) != (f.hubs > 0) || (n >= 4 && min(f.steady, f.flaky, f.sensors) == 0) {
			t.Fatalf("%d devices: a kind is missing from\n%v", n, f)
		}
	}
}

func TestSimulateConnectsFlapsAndLeaves(t *testing.T) {
	if testing.Short() {
		t.Skip("the simulated devices take up to 8 s of real time to come and go")
	}
	t.Parallel()
	address, _ := startGateway(t, anyPort, t.TempDir())
	w := mqtttest.Watch(t, address, mqtttest.Options{})
	simulate := start(t, "simulate", "--url", "mqtt://"+address, "--devices", "30")

	w.Expect("sim-pump-1", mqtttest.Online(""))
	w.Expect("sim-sensor-2", mqtttest.Online("sim-hub-2").With(`{"fw":"1.1"}`))
	w.Expect("sim-flaky-1", mqtttest.Online(""))
	w.Expect("sim-flaky-1", mqtttest.Offline(wire.ConnectionLost, ""))
	w.Expect("sim-flaky-1", mqtttest.Online(""))
	w.Await("sim-meter-1", mqtttest.Offline(wire.ConnectionLost, ""))
	w.Await("sim-meter-2", mqtttest.Offline(wire.Disconnected, ""))
	w.Await("sim-meter-3", mqtttest.Offline(wire.LeaseExpired, ""))
	mqtttest.Eventually(t, "30 devices", func() bool { return len(w.Devices()) == 30 })

	simulate.interrupt()
	simulate.exits(t, 0, "All disconnected.")
	w.Expect("sim-pump-1", mqtttest.Offline(wire.Disconnected, ""))
	w.Expect("sim-sensor-2", mqtttest.Offline(wire.HubLost, "sim-hub-2").With(`{"fw":"1.1"}`))
}

func TestSimulatedHubIsLostWithItsSensorsAndBringsThemBack(t *testing.T) {
	address, _ := startGateway(t, anyPort, t.TempDir())
	w := mqtttest.Watch(t, address, mqtttest.Options{})
	members := fleet{hubs: 2, sensors: 4}.members()
	hub := members[len(members)-1]
	c, err := hub.join(t.Context(), &dialer{address: address})
	if err != nil {
		t.Fatal(err)
	}
	bound := mqtttest.Online("sim-hub-2").With(`{"fw":"1.0"}`)
	w.Expect("sim-sensor-4", bound)

	var living sync.WaitGroup
	t.Cleanup(living.Wait)
	brief := interval{50 * time.Millisecond, 200 * time.Millisecond}
	living.Go(func() { _ = hub.comeAndGo(0, brief, brief)(t.Context(), c) }) // may fail as the test ends
	lost := w.Await("sim-sensor-4", mqtttest.Offline(wire.HubLost, "sim-hub-2").With(`{"fw":"1.0"}`))
	w.AwaitFunc("sim-sensor-4", "its return", func(r mqtttest.Record) bool { return r.IsReporting && r.Seq > lost.Seq })
}

func TestSimulateEndsAfterItsDuration(t *testing.T) {
	address, _ := startGateway(t, anyPort, t.TempDir())
	start(t, "simulate", "--url", "mqtt://"+address, "--duration", "50ms").exits(t, 0, "All disconnected.")
}

func TestSimulateFailsWhenTheGatewayStops(t *testing.T) {
	address, stop := startGateway(t, anyPort, t.TempDir())
	simulate := start(t, "simulate", "--url", "mqtt://"+address, "--devices", "1")
	simulate.out.await(t, "All connected")
	stop()
	simulate.exits(t, exitFailure, "sim-pump-1 lost its connection")
}
