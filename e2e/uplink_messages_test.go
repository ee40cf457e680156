package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
)

func said(topic, payload string) mqtttest.Message {
	return mqtttest.Message{Topic: topic, Payload: payload, QoS: 1}
}

func TestUplinkForwards(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		c := newCentre(t)
		s := start(t, linkedTo(protocol, c.addr), forwarding("+", "data/#"))
		all, tool := c.listen(atCentre+"#"), s.Tool()
		for _, topic := range []string{"status", "checkpoint", "other/a"} {
			tool.MustPublish(retainedOn(topic, "stays"))
		}
		tool.MustPublish(retainedOn("data/kept", "1"))
		tool.MustPublish(retainedOn("data/cleared", "2"))
		tool.MustPublish(retainedOn("data/cleared", ""))
		tool.MustPublish(mqtttest.Message{Topic: "data/passing", Payload: "3"})
		tool.MustPublish(said("end", ""))
		mqtttest.Equal(t, "a reserved or unlisted topic crossed", strings.Contains(mqtttest.Payloads(all.Until(atCentre+"end")), "stays"), false)
		held := c.holds(atCentre + "data/#")
		mqtttest.Equal(t, "retained messages", len(held), 1)
		mqtttest.Equal(t, "retained payload", held[atCentre+"data/kept"], "1")
		mqtttest.Equal(t, "forwarded", s.awaitLink("nothing pending", linkIdle).Forwarded, 5)
	})
}

// expectNoLoop needs data/# both forwarded and received. An echo would arrive
// ahead of a later message that crosses the same way.
func (e endpoint) expectNoLoop(c centre) {
	e.T.Helper()
	here, there := e.Tool(), c.listen(atCentre+"data/#")
	here.Subscribe(mqtttest.Subscription{Filter: "data/#"})
	here.MustPublish(said("data/a", "same"))
	mqtttest.Equal(e.T, "message at the centre", there.Next().Payload, "same")
	there.MustPublish(said(atCentre+"data/a", "same"))
	there.MustPublish(said(atCentre+"data/back", ""))
	mqtttest.Equal(e.T, "messages at the site", mqtttest.Payloads(here.Until("data/back")), "same same")
	here.MustPublish(said("data/forth", ""))
	mqtttest.Equal(e.T, "further messages at the centre", len(there.Until(atCentre+"data/forth")), 2) // Those are the centre's own.
}

func TestUplinkDoesNotLoop(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		c := newCentre(t)
		s := start(t, linkedTo(protocol, c.addr), forwarding("#"), receiving("#"))
		c.expectEqual(s)
		s.expectNoLoop(c)
		mqtttest.Equal(t, "received", s.link().Received, 2)
	})
}

func TestUplinkReceives(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		c := newCentre(t)
		w := newWAN(t, c.addr)
		s := start(t, linkedTo(protocol, w.addr), withPresets, forwarding("data/#"), receiving("#"))
		s.Connect("hub").Bind("held", "")
		here, there := s.Tool(), c.connect()
		for _, filter := range []string{"devices/held/#", "devices/ghost/#", "tele/#", "data/#", "presence/ghost", "$SYS/broker/connection/#", "end"} {
			here.Subscribe(mqtttest.Subscription{Filter: filter})
		}
		s.awaitLink("a connection", linkUp)
		for _, topic := range []string{"presence/ghost", "devices/ghost/bind", "devices/held/unbind", "tele/ghost/LWT", "$SYS/broker/connection/x/state"} {
			there.MustPublish(said(atCentre+topic, "Online"))
		}
		there.MustPublish(said(atCentre+"devices/held/command", "open"))
		there.MustPublish(said(atCentre+"end", ""))
		mqtttest.Equal(t, "messages at the site", mqtttest.Payloads(here.Until("end")), "open")
		s.expectDevices(s.live, "hub", "held")
		s.expect("held", online("hub"))

		w.cut()
		s.awaitLink("a break", linkDown)
		there.MustPublish(said(atCentre+"devices/held/command", "missed"))
		there.MustPublish(retainedOn(atCentre+"devices/held/setpoint", "21"))
		there.MustPublish(retainedOn(atCentre+"data/own", "old"))
		w.mend()
		s.awaitLink("a connection", linkUp)
		there.MustPublish(said(atCentre+"end", ""))
		mqtttest.Equal(t, "messages after a break", mqtttest.Payloads(here.Until("end")), "21")
		mqtttest.Equal(t, "retained at the site", len(s.retainedMessages("devices/#")), 0)
	})
}

// On MQTT 5 the centre announces its limit. On 3.1.1 it closes the connection.
func TestUplinkGetsPastWhatIsTooLarge(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		c := newCentre(t, "max_packet_size 1000")
		data := c.listen(atCentre + "data")
		s := start(t, linkedTo(protocol, c.addr), forwarding("data"))
		hub, large := s.Connect("hub"), strings.Repeat("x", 2000)
		publishMany(t, hub, "data", 0, 10)
		hub.MustPublish(said("data", large))
		publishMany(t, hub, "data", 10, 20)
		hub.Bind("large", `{"attributes":{"a":"`+large+`"}}`)
		bindMany(t, hub, "d", 20, 0)
		s.awaitRecords()
		expectInOrder(t, data, 0, 20)

		seq := s.RetainedRecord(marker).Seq
		mqtttest.Equal(t, "caught up", c.awaitStatus("the latest seq", func(got siteStatus) bool { return got.Seq >= seq }).CaughtUp, false)
		u := s.awaitLink("two refusals", func(u report.Uplink) bool { return u.Refused >= 2 && u.Lag == 1 })
		mqtttest.Equal(t, "caught up at the site", u.CaughtUp, false)
		mqtttest.Equal(t, "records", len(c.records("plant")), 22)

		hub.Bind("large", `{"attributes":{}}`)
		c.expectEqual(s)
	})
}

func TestUplinkOwesARefusedRecordUntilItIsTaken(t *testing.T) {
	t.Parallel()
	runParallel(t, "answer", func(t *testing.T) { testRefusedRecord(t, "") })
	// With this setting Mosquitto 2.0 closes the connection after each refusal.
	runParallel(t, "answer and close", func(t *testing.T) { testRefusedRecord(t, "max_queued_messages 0") })
}

func testRefusedRecord(t *testing.T, setting string) {
	const allowed = "topic readwrite sites/plant/#\n"
	acl := mqtttest.WriteFile(t, filepath.Join(t.TempDir(), "acl"), "topic deny sites/plant/presence/secret\ntopic deny sites/plant/data/secret\n"+allowed)
	kept := keptIn(t.TempDir())
	c := newCentre(t, kept, "acl_file "+acl, setting)
	w := newWAN(t, c.addr)
	s := start(t, linkedTo("5", w.addr), forwarding("data/#"))
	hub := s.Connect("hub")
	hub.Bind("secret", "")
	hub.MustPublish(said("data/secret", ""))
	hub.MustPublish(said("data/open", ""))
	bindMany(t, hub, "d", 1000, 0)
	s.awaitLink("the rest to get through", func(u report.Uplink) bool { return u.Refused >= 2 && u.Forwarded == 1 })
	s.awaitRecords()
	latest := s.RetainedRecord(marker).Seq
	awaitSlowly(t, mqtttest.Patience, func() string {
		if got := c.holds(atCentre + "checkpoint")[atCentre+"checkpoint"]; !strings.Contains(got, `/secret"],"audited":true`) || mqtttest.Seq(got) < latest {
			return "the checkpoint is " + got
		}
		return ""
	})
	mqtttest.Equal(t, "caught up", c.status().CaughtUp, false)
	if setting != "" {
		return // The record is now barred for an hour.
	}

	c.stop()
	before := w.up.Load()
	c = newCentre(t, kept)
	w.leadTo(c.addr)
	c.expectEqual(s)
	if bytes := w.up.Load() - before; bytes > 20_000 {
		t.Errorf("one refused record cost %d bytes", bytes)
	}
}

func TestUplinkIsOffWithoutAURL(t *testing.T) {
	t.Parallel()
	s := start(t, forwarding("#"), func(cfg *gateway.Config) { cfg.Uplink.CAFile = "missing" })
	s.Tool().MustPublish(said("data", ""))
	mqtttest.Equal(t, "uplink", fetch[report.Status](s.api(), "status").Uplink, nil)
}

// This centre takes many messages at a time but returns one, so its echoes fall behind.
// The test is not parallel: each echo is a round trip, which busy cores slow a hundredfold.
func TestUplinkDoesNotDeliverItsOwnBacklog(t *testing.T) {
	needLong(t)
	const backlog = 30_000
	c := newCentre(t, "max_inflight_messages 1")
	w := newWAN(t, c.addr)
	w.cut()
	s := start(t, linkedTo("3.1.1", w.addr), forwarding("data/#"), receiving("data/#"))
	here := s.Tool()
	publishMany(t, here, "data/a", 0, backlog)
	here.Subscribe(mqtttest.Subscription{Filter: "data/end"})
	w.mend()
	s.awaitLink("an empty spool", func(u report.Uplink) bool { return u.Forwarded == backlog })
	c.connect().MustPublish(said(atCentre+"data/end", ""))
	here.Until("data/end")
	mqtttest.Equal(t, "received", s.awaitLink("the last message", func(u report.Uplink) bool { return u.Received > 0 }).Received, 1)
}

func TestUplinkCarriesPropertiesBothWays(t *testing.T) {
	t.Parallel()
	c := newCentre(t)
	s := start(t, linkedTo("5", c.addr), forwarding("data"), receiving("command"))
	s.awaitLink("a connection", linkUp)
	here, there := s.ConnectWith(mqtttest.Options{Version: mqtttest.V5}), mqtttest.Connect(t, c.addr, mqtttest.Options{Version: mqtttest.V5})
	here.Subscribe(mqtttest.Subscription{Filter: "command"})
	there.Subscribe(mqtttest.Subscription{Filter: atCentre + "data"})
	want := mqtttest.Properties{
		{Property: mqtttest.PropPayloadFormat, Number: 1},
		{Property: mqtttest.PropContentType, Text: "text/plain"},
		{Property: mqtttest.PropResponseTopic, Text: "replies/a"},
		{Property: mqtttest.PropCorrelationData, Text: "\x00\xff"},
		{Property: mqtttest.PropUser, Key: "b", Text: "1"},
		{Property: mqtttest.PropUser, Key: "a"},
		{Property: mqtttest.PropUser, Key: "b", Text: "2"},
	}
	cross := func(from, to *mqtttest.Client, topic string) {
		from.MustPublish(mqtttest.Message{Topic: topic, QoS: 1, Properties: append(mqtttest.Properties{{Property: mqtttest.PropMessageExpiry, Number: 600}}, want...)})
		got := to.Next().Properties
		if left, _ := got.Get(mqtttest.PropMessageExpiry); left.Number < 500 || left.Number > 600 {
			t.Errorf("%s arrived with an expiry of %d s, want about 600", topic, left.Number)
		}
		got = slices.DeleteFunc(got, func(v mqtttest.Value) bool { return v.Property == mqtttest.PropMessageExpiry })
		if !slices.Equal(got, want) {
			t.Errorf("%s arrived with %v, want %v", topic, got, want)
		}
	}
	cross(here, there, "data")
	cross(there, here, atCentre+"command")
}
