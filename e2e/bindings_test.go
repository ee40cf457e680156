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
	s.connect("hub").bind(pump, `{"attributes": {"fw": "1.2"}}`)
	variable := regexp.MustCompile(`"seq":[1-9]\d*,"since":"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z)","time":"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z)"`)
	for id, want := range map[string]string{
		"hub": `{"device":"hub","isReporting":true,"isBound":true,"reason":"bound",...}`,
		pump:  `{"device":"pump","isReporting":true,"isBound":true,"reason":"bound",...,"via":"hub","attributes":{"fw":"1.2"}}`,
	} {
		payload := s.live.AwaitFunc(id, "its record", anyRecord).Message.Payload
		equal(t, "payload", variable.ReplaceAllString(payload, "..."), want)
	}
}

func TestSinceMovesOnlyWithIsReporting(t *testing.T) {
	t.Parallel()
	s := start(t)
	tool := s.tool()
	passed := func(r mqtttest.Record) {
		mqtttest.Eventually(t, "the next millisecond", func() bool { return time.Since(r.Time) > time.Millisecond })
	}

	tool.bind(pump, "")
	first := s.expect(pump, online(""))
	equal(t, "since of the first record", first.Since, first.Time)
	passed(first)

	tool.bind(pump, carrying(numbered(1)))
	second := s.expect(pump, online("").With(numbered(1)))
	equal(t, "since after a change of attributes", second.Since, first.Since)
	if !second.Time.After(first.Time) || second.Seq <= first.Seq {
		t.Errorf("%s does not come after %s", second, first)
	}
	passed(second)

	tool.unbind(pump)
	third := s.expect(pump, offline(wire.Unbound, "").With(numbered(1)))
	equal(t, "since after an unbind", third.Since, third.Time)
}

func TestBindAtEveryVersionAndQoS(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := start(t)
		hub := s.connectWith(mqtttest.Options{ID: "hub", Version: v})
		for qos := range byte(3) {
			hub.publish(mqtttest.Message{Topic: "devices/pump/bind", QoS: qos})
			s.expect(pump, online("hub"))
			hub.publish(mqtttest.Message{Topic: "devices/pump/unbind", QoS: qos})
			s.expect(pump, offline(wire.Unbound, "hub"))
		}
	})
}

func TestDeviceUnbindsAndBindsItself(t *testing.T) {
	t.Parallel()
	s := start(t)
	c := s.connect(pump)
	s.expect(pump, online(""))
	c.unbind(pump)
	s.expect(pump, offline(wire.Unbound, ""))
	c.bind(pump, "")
	s.expect(pump, online(""))

	// Its own bind is a direct binding, so it passes to the next connection.
	c = s.connect(pump)
	c.Reset()
	s.expect(pump, offline(wire.ConnectionLost, ""))
}

func TestDeviceIsBoundWhileEitherBindingLasts(t *testing.T) {
	t.Parallel()
	s := start(t)
	hub := s.connect("hub")
	expectBoundThroughout := func() {
		t.Helper()
		s.settle()
		for _, r := range s.live.History(pump) {
			if !r.IsBound || !r.IsReporting {
				t.Fatalf("got %s while a binding remained", r)
			}
		}
	}

	direct := s.connect(pump)
	hub.bind(pump, "")
	hub.unbind(pump)
	expectBoundThroughout()

	hub.bind(pump, "")
	direct.Disconnect()
	s.awaitConnections(1)
	expectBoundThroughout()
	equal(t, "state with only the hub's binding", s.retained(pump).State(), online("hub"))

	hub.unbind(pump)
	s.live.Await(pump, offline(wire.Unbound, "hub"))
}

func TestCleanDisconnectOfAHubIsHubLost(t *testing.T) {
	t.Parallel()
	s := start(t)
	hub := s.connect("hub")
	hub.bind(pump, "")
	s.expect(pump, online("hub"))
	hub.Disconnect()
	s.expect(pump, offline(wire.HubLost, "hub"))
}

func TestStaleUnbindIsIgnoredAndCounted(t *testing.T) {
	t.Parallel()
	s := start(t)
	a, b := s.connect("hub-a"), s.connect("hub-b")
	a.bind("moved", "")
	s.expect("moved", online("hub-a"))
	b.bind("moved", "")
	s.expect("moved", online("hub-b"))
	b.bind("leased", longLease)
	s.expect("leased", online("hub-b"))
	s.connect("direct")
	s.expect("direct", online(""))

	a.unbind("moved")
	a.unbind("leased")
	a.unbind("direct")
	s.expectNothing("moved", "leased", "direct")
	equal(t, "stale unbinds", s.gw.Stats().StaleUnbinds, 3)
}

func TestUnbindOfAnUnknownDeviceCreatesNothing(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.connect("hub").unbind("ghost-1")
	s.tool().unbind("ghost-2")
	s.expectDevices(s.live, "hub")
	equal(t, "devices, with the marker", s.gw.Stats().Devices, 2)
}

func TestBindMessagesReachSubscribersButAreNotRetained(t *testing.T) {
	t.Parallel()
	s := start(t)
	hub, early, late := s.connect("hub"), s.tool(), s.tool()
	early.Subscribe(mqtttest.Subscription{Filter: "devices/pump/#", QoS: 1})
	for _, m := range []mqtttest.Message{bindMessage(pump, longLease), unbindMessage(pump)} {
		m.Retain, m.Payload = true, longLease // an empty payload is never retained
		hub.publish(m)
		got := early.Next()
		equal(t, "forwarded message", got.Topic+" "+got.Payload, m.Topic+" "+m.Payload)
	}
	s.live.Expect(pump, online("hub"))
	s.expect(pump, offline(wire.Unbound, "hub"))

	late.Subscribe(mqtttest.Subscription{Filter: "devices/pump/#", QoS: 1})
	late.publish(mqtttest.Message{Topic: "devices/pump/end", QoS: 1})
	if retained := late.Until("devices/pump/end"); len(retained) > 0 {
		t.Errorf("a late subscriber got %+v", retained)
	}
}

func TestOtherTopicsBindNothing(t *testing.T) {
	t.Parallel()
	s := start(t)
	tool := s.tool()
	for _, topic := range []string{"devices/a/data", "devices/a/b/bind", "devices/a/bind/x", "devices/a/Bind", "x/devices/a/bind", "devices/bind"} {
		tool.publish(mqtttest.Message{Topic: topic, QoS: 1})
	}
	s.expectDevices(s.live)
}

func TestRepeatedBindsAndPingsCauseNoCommit(t *testing.T) {
	t.Parallel()
	s := start(t)
	hub := s.connect("hub")
	lease := `{"ttl":3600,"attributes":{"n":1}}`
	repeat := func() {
		hub.bind("hub", "")
		hub.bind("held", carrying(numbered(1)))
		hub.bind("leased", lease)
		hub.publish(mqtttest.Message{Topic: "devices/leased/data", Payload: "1", QoS: 1})
		if err := hub.Ping(); err != nil {
			t.Fatal(err)
		}
	}
	repeat()
	s.expect("hub", online(""))
	s.expect("held", online("hub").With(numbered(1)))
	s.expect("leased", online("hub").With(numbered(1)))
	s.settle()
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
	tool := s.tool()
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
		tool.publish(mqtttest.Message{Topic: "devices/" + level + "/bind", QoS: 1})
		equal(t, "topic", s.expect(id, online("")).Message.Topic, "presence/"+level)
		tool.unbind(id)
		s.expect(id, offline(wire.Unbound, ""))

		s.connect(id)
		equal(t, "topic for a client id", s.expect(id, online("")).Message.Topic, "presence/"+level)
	}

	tool.publish(mqtttest.Message{Topic: "devices/5%2f%41/bind", QoS: 1})
	equal(t, "topic for an id with other % signs", s.expect("5%2f%41", online("")).Message.Topic, "presence/5%252f%2541")
}

func TestIDsOutOfRangeAreRefused(t *testing.T) {
	t.Parallel()
	s := start(t)
	tool := s.tool()
	tooLong := strings.Repeat("x", wire.MaxID+1)
	for _, id := range []string{"", tooLong} {
		if code := tool.Publish(bindMessage(id, "")); code < 0x80 {
			t.Errorf("a bind for an id of %d bytes was answered with %#02x", len(id), code)
		}
	}
	mqtttest.Refused(t, s.addr, mqtttest.Options{ID: tooLong})
	s.expectDevices(s.live)
}

func TestNewDevicePastMaxDevicesIsRefused(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := start(t, func(cfg *gateway.Config) { cfg.Presence.MaxDevices = 3 })
		s.settle() // the marker is the first
		hub := s.connectWith(mqtttest.Options{ID: "hub", Version: v})
		hub.bind(pump, "")
		s.expect(pump, online("hub"))

		equal(t, "answer to a bind", hub.Publish(bindMessage("extra", "")), refusal(v, codeQuotaExceeded))
		s.expectRefusals("max_devices", 1)
		want := byte(3) // server unavailable
		if v == mqtttest.V5 {
			want = codeQuotaExceeded
		}
		equal(t, "answer to a CONNECT", mqtttest.Refused(t, s.addr, mqtttest.Options{ID: "extra", Version: v}), want)

		// A record counts whether or not it is bound, and known devices and tools go on.
		hub.unbind(pump)
		s.expect(pump, offline(wire.Unbound, "hub"))
		equal(t, "answer to a bind", hub.Publish(bindMessage("extra", "")), refusal(v, codeQuotaExceeded))
		direct := s.connect(pump)
		s.expect(pump, online(""))
		direct.Disconnect()
		s.expect(pump, offline(wire.Disconnected, ""))
		s.expectDevices(s.live, "hub", pump)

		s.forget(pump)
		hub.bind("extra", "")
		s.expect("extra", online("hub"))
	})
}
