package e2e

import (
	"errors"
	"testing"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func TestStopAndStart(t *testing.T) {
	t.Parallel()
	s := start(t)
	hub := s.Connect("hub")
	hub.Bind("held", mqtttest.Carrying(mqtttest.Numbered(1)))
	hub.Bind("leased", longLease)
	s.Connect("gone").Disconnect()
	s.expect("hub", online(""))
	s.expect("held", online("hub").With(mqtttest.Numbered(1)))
	last := map[string]mqtttest.Record{
		"leased": s.expect("leased", online("hub")),
		"gone":   s.live.Await("gone", offline(wire.Disconnected, "")),
	}

	s.stop()
	hub.WaitClosed()
	s.live.WaitClosed()
	last["hub"] = s.live.Expect("hub", offline(wire.Shutdown, ""))
	last["held"] = s.live.Expect("held", offline(wire.Shutdown, "hub").With(mqtttest.Numbered(1)))
	for id := range last {
		mqtttest.Equal(t, "further records of "+id, len(s.live.Unread(id)), 0)
	}

	s.start()
	var highest uint64
	for id, r := range last {
		mqtttest.Equal(t, "record after the start", s.expect(id, r.State()).String(), r.String())
		highest = max(highest, r.Seq)
	}
	s.expectNothing("hub", "held", "leased", "gone")

	// The attributes, the lease's holder and seq have all lasted.
	hub = s.Connect("hub")
	hub.Bind("held", "")
	if r := s.expect("held", online("hub").With(mqtttest.Numbered(1))); r.Seq <= highest {
		t.Errorf("seq went back from %d to %s", highest, r)
	}
	s.Connect("other").Unbind("leased")
	s.expectNothing("leased")
	mqtttest.Equal(t, "stale unbinds", s.gw.Stats().StaleUnbinds, 1)
	hub.Unbind("leased")
	s.expect("leased", offline(wire.Unbound, "hub"))
}

func TestStopTellsSubscribersOfEveryDevice(t *testing.T) {
	needCores(t)
	s := start(t)
	slow := mqtttest.Watch(t, s.Addr, mqtttest.Options{ReceiveMaximum: 10})
	ids := names("pump-", 1000)
	if err := s.Connect("hub").Pipeline(len(ids), func(i int) mqtttest.Message { return mqtttest.BindMessage(ids[i], "") }); err != nil {
		t.Fatal(err)
	}

	// Evaluations may still be waiting: an acknowledged bind is enough.
	s.stop()
	for _, id := range ids {
		s.live.Await(id, offline(wire.Shutdown, "hub"))
		slow.Await(id, offline(wire.Shutdown, "hub"))
	}
}

func TestStalledSubscriberDoesNotHoldUpTheStop(t *testing.T) {
	skipIfShort(t, "waits for seconds on the real clock")
	t.Parallel()
	s := start(t)
	stalled := mqtttest.Watch(t, s.Addr, mqtttest.Options{ReceiveMaximum: 1, ManualAcks: true})
	s.Connect(pump)
	stalled.Expect(pump, online(""))

	s.stop()
	stalled.WaitClosed()
	s.live.Await(pump, offline(wire.Shutdown, ""))
}

func TestForgottenDeviceIsGoneForGood(t *testing.T) {
	t.Parallel()
	s := start(t)
	tool := s.Tool()
	tool.Bind(pump, mqtttest.Carrying(mqtttest.Numbered(1)))
	if err := s.gw.Forget(pump); !errors.Is(err, gateway.ErrBound) {
		t.Errorf("forget while bound: got %v, want %v", err, gateway.ErrBound)
	}
	tool.Unbind(pump)
	last := s.live.Await(pump, offline(wire.Unbound, "").With(mqtttest.Numbered(1)))

	s.forget(pump)
	if err := s.gw.Forget(pump); !errors.Is(err, gateway.ErrUnknownDevice) {
		t.Errorf("forget again: got %v, want %v", err, gateway.ErrUnknownDevice)
	}
	mqtttest.Equal(t, "devices", s.gw.Stats().Devices, 0)
	s.expectDevices(s.Watch())

	s.stop()
	s.start()
	s.expectDevices(s.live)
	s.Connect(pump)
	if r := s.expect(pump, online("")); r.Seq <= last.Seq {
		t.Errorf("seq went back from %d to %s", last.Seq, r)
	}
}
