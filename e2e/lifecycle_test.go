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
	hub.Unbind("leased")
	s.expect("leased", offline(wire.Unbound, "hub"))
}

func TestStopTellsSubscribersOfEveryDevice(t *testing.T) {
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
	t.Parallel()
	s := start(t)
	stalled := mqtttest.Watch(t, s.Addr, mqtttest.Options{ReceiveMaximum: 1, ManualAcks: true})
	s.Connect(pump)
	stalled.Expect(pump, online(""))

	s.stop()
	stalled.WaitClosed()
	s.live.Await(pump, offline(wire.Shutdown, ""))
}

func TestForgetIsRefusedWhileBoundOrUnknown(t *testing.T) {
	t.Parallel()
	s := start(t)
	hub := s.Connect("hub")
	hub.Bind("held", "")
	hub.Bind("leased", longLease)
	for id, want := range map[string]error{
		"hub": gateway.ErrBound, "held": gateway.ErrBound, "leased": gateway.ErrBound, "ghost": gateway.ErrUnknownDevice,
	} {
		if err := s.gw.Forget(id); !errors.Is(err, want) {
			t.Errorf("forget %q: got %v, want %v", id, err, want)
		}
	}
	s.expectDevices(s.Watch(), "hub", "held", "leased")
}

func TestForgottenDeviceIsGoneForGood(t *testing.T) {
	t.Parallel()
	s := start(t)
	tool := s.Tool()
	tool.Bind(pump, mqtttest.Carrying(mqtttest.Numbered(1)))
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

func TestForgetIsNotUndoneByAnEarlierEvaluation(t *testing.T) {
	t.Parallel()
	v := newService(t)
	s := start(t, v.decide)
	tool := s.Tool()
	tool.Bind(pump, "")
	v.next().reply <- reporting(true)
	s.expect(pump, online(""))
	tool.Unbind(pump)
	v.next()

	// It may wait for the evaluation or overtake it, but it has the last word.
	forgotten := make(chan error, 1)
	go func() { forgotten <- s.gw.Forget(pump) }()
	mqtttest.Eventually(t, "the gateway to take the request", func() bool {
		stats := s.gw.Stats()
		return stats.Devices == 0 || stats.Pool.Blocked > 0 || len(forgotten) > 0
	})
	v.release()
	if err := <-forgotten; err != nil {
		t.Fatal(err)
	}
	s.live.Await(pump, deleted)
	s.expectNothing(pump)
}
