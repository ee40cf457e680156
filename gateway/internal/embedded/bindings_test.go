package embedded_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func TestSinceMovesOnlyWithIsReporting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t)
		tool := s.Tool()

		tool.Bind("pump", "")
		first := s.Expect("pump", online(""))
		mqtttest.Equal(t, "since of the first record", first.Since, first.Time)
		time.Sleep(time.Millisecond)

		tool.Bind("pump", mqtttest.Carrying(mqtttest.Numbered(1)))
		second := s.Expect("pump", online("").With(mqtttest.Numbered(1)))
		mqtttest.Equal(t, "since after a change of attributes", second.Since, first.Since)
		if !second.Time.After(first.Time) || second.Seq <= first.Seq {
			t.Errorf("%s does not come after %s", second, first)
		}
		time.Sleep(time.Millisecond)

		tool.Unbind("pump")
		third := s.Expect("pump", offline(wire.Unbound, "").With(mqtttest.Numbered(1)))
		mqtttest.Equal(t, "since after an unbind", third.Since, third.Time)
	})
}

func TestSinceDoesNotMoveWhileADeviceFlapsUnderAGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t, sitetest.WithRule(config.Rule{Match: "pump", OfflineGrace: time.Hour}), func(s *sitetest.Site) {
			s.Config.Presence.FlapCount, s.Config.Presence.FlapWindow = 2, 10*time.Second
		})
		for range 3 {
			s.Connect("pump").Reset()
			time.Sleep(time.Second)
		}
		flapping := online("")
		flapping.Flapping = true
		first := s.Live.Expect("pump", online(""))
		s.Expect("pump", flapping)
		time.Sleep(10 * time.Second)
		mqtttest.Equal(t, "since", s.Expect("pump", online("")).Since, first.Since)
	})
}

func TestBindAtEveryVersionAndQoS(t *testing.T) {
	sitetest.EachVersion(t, func(t *testing.T, v mqtttest.Version) {
		s := sitetest.Start(t)
		hub := s.ConnectWith(mqtttest.Options{ID: "hub", Version: v})
		for qos := range byte(3) {
			hub.MustPublish(mqtttest.Message{Topic: "devices/pump/bind", QoS: qos})
			s.Expect("pump", online("hub"))
			hub.MustPublish(mqtttest.Message{Topic: "devices/pump/unbind", QoS: qos})
			s.Expect("pump", offline(wire.Unbound, "hub"))
		}
	})
}

func TestBindMessagesReachSubscribersButAreNotRetained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t)
		hub, early, late := s.Connect("hub"), s.Tool(), s.Tool()
		early.Subscribe(mqtttest.Subscription{Filter: "devices/pump/#", QoS: 1})
		for _, m := range []mqtttest.Message{mqtttest.BindMessage("pump", `{"ttl":3600}`), mqtttest.UnbindMessage("pump")} {
			m.Retain, m.Payload = true, `{"ttl":3600}` // An empty payload is never retained.
			hub.MustPublish(m)
			got := early.Next()
			mqtttest.Equal(t, "forwarded message", got.Topic+" "+got.Payload, m.Topic+" "+m.Payload)
		}
		s.Live.Expect("pump", online("hub"))
		s.Expect("pump", offline(wire.Unbound, "hub"))

		late.Subscribe(mqtttest.Subscription{Filter: "devices/pump/#", QoS: 1})
		late.MustPublish(mqtttest.Message{Topic: "devices/pump/end", QoS: 1})
		if retained := late.Until("devices/pump/end"); len(retained) > 0 {
			t.Errorf("a late subscriber got %+v", retained)
		}
	})
}

func TestOtherTopicsBindNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t)
		tool := s.Tool()
		for _, topic := range []string{"devices/a/data", "devices/a/b/bind", "devices/a/bind/x", "devices/a/Bind", "x/devices/a/bind", "devices/bind"} {
			tool.MustPublish(mqtttest.Message{Topic: topic, QoS: 1})
		}
		s.ExpectDevices(s.Live)
	})
}

func TestPublishesRenewALeaseAndPingsDoNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lease = `{"ttl":10}`
		s := sitetest.Start(t)
		hub, own, pinging, other := s.Connect("hub"), s.Connect("own"), s.Connect("pinging"), s.Connect("other")
		hub.Bind("relayed", lease)
		hub.Bind("unheard", lease)
		own.Bind("own", lease)
		pinging.Bind("pinging", lease)

		time.Sleep(9 * time.Second)
		hub.Say("devices/relayed/data/pressure")
		own.Say("any/topic")
		other.Say("devices/unheard/command")
		hub.ExpectAlive()
		pinging.ExpectAlive()
		own.Disconnect()
		pinging.Disconnect()

		time.Sleep(time.Second)
		s.Await("unheard", offline(wire.LeaseExpired, "hub"))
		s.Await("pinging", offline(wire.LeaseExpired, ""))
		s.Expect("relayed", online("hub"))
		s.Expect("own", online(""))
	})
}

func TestRepeatedBindsAndPingsCauseNoCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t)
		hub := s.Connect("hub")
		lease := `{"ttl":3600,"attributes":{"n":1}}`
		repeat := func() {
			hub.Bind("hub", "")
			hub.Bind("held", mqtttest.Carrying(mqtttest.Numbered(1)))
			hub.Bind("leased", lease)
			hub.MustPublish(mqtttest.Message{Topic: "devices/leased/data", Payload: "1", QoS: 1})
			hub.ExpectAlive()
		}
		repeat()
		s.Expect("hub", online(""))
		s.Expect("held", online("hub").With(mqtttest.Numbered(1)))
		s.Expect("leased", online("hub").With(mqtttest.Numbered(1)))
		synctest.Wait()
		before := s.Store.Stats().Commits

		for range 50 {
			repeat()
		}
		s.ExpectNothing("hub", "held", "leased")
		mqtttest.Equal(t, "commits", s.Store.Stats().Commits, before)
	})
}

func TestIDsAreEscapedInTopics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t)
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
			mqtttest.Equal(t, "topic", s.Expect(id, online("")).Message.Topic, "presence/"+level)
			tool.Unbind(id)
			s.Expect(id, offline(wire.Unbound, ""))

			s.Connect(id)
			mqtttest.Equal(t, "topic for a client id", s.Expect(id, online("")).Message.Topic, "presence/"+level)
		}

		tool.MustPublish(mqtttest.Message{Topic: "devices/5%2f%41/bind", QoS: 1})
		mqtttest.Equal(t, "topic for an id with other % signs", s.Expect("5%2f%41", online("")).Message.Topic, "presence/5%252f%2541")
	})
}

func TestIDsOutOfRangeAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sitetest.Start(t)
		tool := s.Tool()
		tooLong := strings.Repeat("x", wire.MaxID+1)
		for _, id := range []string{"", tooLong} {
			if code := tool.Publish(mqtttest.BindMessage(id, "")); code < 0x80 {
				t.Errorf("a bind for an id of %d bytes was answered with %#02x", len(id), code)
			}
		}
		const identifierNotValid = 0x85
		s.ExpectRefused(mqtttest.Options{ID: tooLong, Version: mqtttest.V5}, identifierNotValid)
		s.ExpectDevices(s.Live)
	})
}

func TestNewDevicePastMaxDevicesIsRefused(t *testing.T) {
	sitetest.EachVersion(t, func(t *testing.T, v mqtttest.Version) {
		const code3ServerUnavailable = 3
		s := sitetest.Start(t, func(s *sitetest.Site) { s.Config.Presence.MaxDevices = 2 })
		hub := s.ConnectWith(mqtttest.Options{ID: "hub", Version: v})
		hub.Bind("pump", "")
		s.Expect("pump", online("hub"))

		mqtttest.Equal(t, "answer to a bind", hub.Publish(mqtttest.BindMessage("extra", "")), v.Code(mqtttest.CodeQuotaExceeded, 0))
		s.ExpectRefusals("max_devices", 1)
		s.ExpectRefused(mqtttest.Options{ID: "extra", Version: v}, v.Code(mqtttest.CodeQuotaExceeded, code3ServerUnavailable))
		s.ExpectDevices(s.Live, "hub", "pump")

		// The refusal has not cost the hub its connection.
		hub.Unbind("pump")
		s.Expect("pump", offline(wire.Unbound, "hub"))
	})
}
