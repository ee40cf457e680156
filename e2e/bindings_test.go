package e2e

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func TestRecordOnTheWire(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.Connect("hub").Bind(pump, `{"attributes": {"fw": "1.2"}}`)
	variable := regexp.MustCompile(`"seq":[1-9]\d*,"since":"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z)","time":"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z)"`)
	for id, want := range map[string]string{
		"hub": `{"device":"hub","isReporting":true,"isBound":true,"reason":"bound",...}`,
		pump:  `{"device":"pump","isReporting":true,"isBound":true,"reason":"bound",...,"via":"hub","attributes":{"fw":"1.2"}}`,
	} {
		payload := s.live.AwaitFunc(id, "its record", anyRecord).Message.Payload
		mqtttest.Equal(t, "payload", variable.ReplaceAllString(payload, "..."), want)
	}
}

func TestSinceMovesOnlyWithIsReporting(t *testing.T) {
	t.Parallel()
	s := start(t)
	tool := s.Tool()
	passed := func(r mqtttest.Record) {
		mqtttest.Eventually(t, "the next millisecond", func() bool { return time.Since(r.Time) > time.Millisecond })
	}

	tool.Bind(pump, "")
	first := s.expect(pump, online(""))
	mqtttest.Equal(t, "since of the first record", first.Since, first.Time)
	passed(first)

	tool.Bind(pump, mqtttest.Carrying(mqtttest.Numbered(1)))
	second := s.expect(pump, online("").With(mqtttest.Numbered(1)))
	mqtttest.Equal(t, "since after a change of attributes", second.Since, first.Since)
	if !second.Time.After(first.Time) || second.Seq <= first.Seq {
		t.Errorf("%s does not come after %s", second, first)
	}
	passed(second)

	tool.Unbind(pump)
	third := s.expect(pump, offline(wire.Unbound, "").With(mqtttest.Numbered(1)))
	mqtttest.Equal(t, "since after an unbind", third.Since, third.Time)
}

func TestBindAtEveryVersionAndQoS(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := start(t)
		hub := s.ConnectWith(mqtttest.Options{ID: "hub", Version: v})
		for qos := range byte(3) {
			hub.MustPublish(mqtttest.Message{Topic: "devices/pump/bind", QoS: qos})
			s.expect(pump, online("hub"))
			hub.MustPublish(mqtttest.Message{Topic: "devices/pump/unbind", QoS: qos})
			s.expect(pump, offline(wire.Unbound, "hub"))
		}
	})
}

func TestDeviceUnbindsAndBindsItself(t *testing.T) {
	t.Parallel()
	s := start(t)
	c := s.Connect(pump)
	s.expect(pump, online(""))
	c.Unbind(pump)
	s.expect(pump, offline(wire.Unbound, ""))
	c.Bind(pump, "")
	s.expect(pump, online(""))

	// Its own bind is a direct binding, so it passes to the next connection.
	c = s.Connect(pump)
	c.Reset()
	s.expect(pump, offline(wire.ConnectionLost, ""))
}

func TestDeviceIsBoundWhileEitherBindingLasts(t *testing.T) {
	t.Parallel()
	s := start(t)
	hub := s.Connect("hub")
	expectBoundThroughout := func() {
		t.Helper()
		s.awaitRecords()
		for _, r := range s.live.History(pump) {
			if !r.IsBound || !r.IsReporting {
				t.Fatalf("got %s while a binding remained", r)
			}
		}
	}

	direct := s.Connect(pump)
	hub.Bind(pump, "")
	hub.Unbind(pump)
	expectBoundThroughout()

	hub.Bind(pump, "")
	direct.Disconnect()
	s.awaitConnections(1)
	expectBoundThroughout()
	mqtttest.Equal(t, "state with only the hub's binding", s.RetainedRecord(pump).State(), online("hub"))

	hub.Unbind(pump)
	s.live.Await(pump, offline(wire.Unbound, "hub"))
}

func TestCleanDisconnectOfAHubIsHubLost(t *testing.T) {
	t.Parallel()
	s := start(t)
	hub := s.Connect("hub")
	hub.Bind(pump, "")
	s.expect(pump, online("hub"))
	hub.Disconnect()
	s.expect(pump, offline(wire.HubLost, "hub"))
}

func TestStaleUnbindIsIgnoredAndCounted(t *testing.T) {
	t.Parallel()
	s := start(t)
	a, b := s.Connect("hub-a"), s.Connect("hub-b")
	a.Bind("moved", "")
	s.expect("moved", online("hub-a"))
	b.Bind("moved", "")
	s.expect("moved", online("hub-b"))
	b.Bind("leased", longLease)
	s.expect("leased", online("hub-b"))
	s.Connect("direct")
	s.expect("direct", online(""))

	a.Unbind("moved")
	a.Unbind("leased")
	a.Unbind("direct")
	s.expectNothing("moved", "leased", "direct")
	mqtttest.Equal(t, "stale unbinds", s.gw.Stats().StaleUnbinds, 3)
}

func TestUnbindOfAnUnknownDeviceCreatesNothing(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.Connect("hub").Unbind("ghost-1")
	s.Tool().Unbind("ghost-2")
	s.expectDevices(s.live, "hub")
	mqtttest.Equal(t, "devices, with the marker", s.gw.Stats().Devices, 2)
}

func TestBindMessagesReachSubscribersButAreNotRetained(t *testing.T) {
	t.Parallel()
	s := start(t)
	hub, early, late := s.Connect("hub"), s.Tool(), s.Tool()
	early.Subscribe(mqtttest.Subscription{Filter: "devices/pump/#", QoS: 1})
	for _, m := range []mqtttest.Message{mqtttest.BindMessage(pump, longLease), mqtttest.UnbindMessage(pump)} {
		m.Retain, m.Payload = true, longLease // an empty payload is never retained
		hub.MustPublish(m)
		got := early.Next()
		mqtttest.Equal(t, "forwarded message", got.Topic+" "+got.Payload, m.Topic+" "+m.Payload)
	}
	s.live.Expect(pump, online("hub"))
	s.expect(pump, offline(wire.Unbound, "hub"))

	late.Subscribe(mqtttest.Subscription{Filter: "devices/pump/#", QoS: 1})
	late.MustPublish(mqtttest.Message{Topic: "devices/pump/end", QoS: 1})
	if retained := late.Until("devices/pump/end"); len(retained) > 0 {
		t.Errorf("a late subscriber got %+v", retained)
	}
}

func TestOtherTopicsBindNothing(t *testing.T) {
	t.Parallel()
	s := start(t)
	tool := s.Tool()
	for _, topic := range []string{"devices/a/data", "devices/a/b/bind", "devices/a/bind/x", "devices/a/Bind", "x/devices/a/bind", "devices/bind"} {
		tool.MustPublish(mqtttest.Message{Topic: topic, QoS: 1})
	}
	s.expectDevices(s.live)
}

func TestRepeatedBindsAndPingsCauseNoCommit(t *testing.T) {
	t.Parallel()
	s := start(t)
	hub := s.Connect("hub")
	lease := `{"ttl":3600,"attributes":{"n":1}}`
	repeat := func() {
		hub.Bind("hub", "")
		hub.Bind("held", mqtttest.Carrying(mqtttest.Numbered(1)))
		hub.Bind("leased", lease)
		hub.MustPublish(mqtttest.Message{Topic: "devices/leased/data", Payload: "1", QoS: 1})
		if err := hub.Ping(); err != nil {
			t.Fatal(err)
		}
	}
	repeat()
	s.expect("hub", online(""))
	s.expect("held", online("hub").With(mqtttest.Numbered(1)))
	s.expect("leased", online("hub").With(mqtttest.Numbered(1)))
	s.awaitRecords()
	before, began := s.gw.Stats().Storage.Commits, time.Now()

	for range 50 {
		repeat()
	}
	s.expectNothing("hub", "held", "leased")
	// The marker takes two, and the clock of the lease at most one a second.
	if got := s.gw.Stats().Storage.Commits - before; got > 3+uint64(time.Since(began)/time.Second) {
		t.Errorf("50 rounds of binds and pings took %d commits", got)
	}
}

func TestIDsAreEscapedInTopics(t *testing.T) {
	t.Parallel()
	s := start(t)
	tool := s.Tool()
	for id, level := range map[string]string{
		"a/b":                    "a%2Fb",
		"a+b#":                   "a%2Bb%23",
		"100%":                   "100%25",
		"%2F":                    "%252F",
		`Pumpe "Süd" 1`:          `Pumpe "Süd" 1`,
		"pump":                   "pump",
		"PUMP":                   "PUMP",
		strings.Repeat("/", 256): strings.Repeat("%2F", 256),
	} {
		tool.MustPublish(mqtttest.Message{Topic: "devices/" + level + "/bind", QoS: 1})
		mqtttest.Equal(t, "topic", s.expect(id, online("")).Message.Topic, "presence/"+level)
		tool.Unbind(id)
		s.expect(id, offline(wire.Unbound, ""))

		s.Connect(id)
		mqtttest.Equal(t, "topic for a client id", s.expect(id, online("")).Message.Topic, "presence/"+level)
	}

	tool.MustPublish(mqtttest.Message{Topic: "devices/5%2f%41/bind", QoS: 1})
	mqtttest.Equal(t, "topic for an id with other % signs", s.expect("5%2f%41", online("")).Message.Topic, "presence/5%252f%2541")
}

func TestIDsOutOfRangeAreRefused(t *testing.T) {
	t.Parallel()
	s := start(t)
	tool := s.Tool()
	tooLong := strings.Repeat("x", wire.MaxID+1)
	for _, id := range []string{"", tooLong} {
		if code := tool.Publish(mqtttest.BindMessage(id, "")); code < 0x80 {
			t.Errorf("a bind for an id of %d bytes was answered with %#02x", len(id), code)
		}
	}
	mqtttest.Refused(t, s.Addr, mqtttest.Options{ID: tooLong})
	s.expectDevices(s.live)
}

func TestNewDevicePastMaxDevicesIsRefused(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := start(t, func(cfg *gateway.Config) { cfg.Presence.MaxDevices = 3 })
		s.awaitRecords() // the marker is the first
		hub := s.ConnectWith(mqtttest.Options{ID: "hub", Version: v})
		hub.Bind(pump, "")
		s.expect(pump, online("hub"))

		mqtttest.Equal(t, "answer to a bind", hub.Publish(mqtttest.BindMessage("extra", "")), v.Code(mqtttest.CodeQuotaExceeded, 0))
		s.expectRefusals("max_devices", 1)
		want := byte(3) // server unavailable
		if v == mqtttest.V5 {
			want = mqtttest.CodeQuotaExceeded
		}
		mqtttest.Equal(t, "answer to a CONNECT", mqtttest.Refused(t, s.Addr, mqtttest.Options{ID: "extra", Version: v}), want)

		// A record counts whether or not it is bound, and known devices and tools go on.
		hub.Unbind(pump)
		s.expect(pump, offline(wire.Unbound, "hub"))
		mqtttest.Equal(t, "answer to a bind", hub.Publish(mqtttest.BindMessage("extra", "")), v.Code(mqtttest.CodeQuotaExceeded, 0))
		direct := s.Connect(pump)
		s.expect(pump, online(""))
		direct.Disconnect()
		s.expect(pump, offline(wire.Disconnected, ""))
		s.expectDevices(s.live, "hub", pump)

		s.forget(pump)
		hub.Bind("extra", "")
		s.expect("extra", online("hub"))
	})
}
