package e2e

import (
	"path/filepath"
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
		all, tool := c.listen(atCentre+"#"), s.tool()
		for _, topic := range []string{"status", "checkpoint", "other/a"} {
			tool.publish(retainedOn(topic, "stays"))
		}
		tool.publish(retainedOn("data/kept", "1"))
		tool.publish(retainedOn("data/cleared", "2"))
		tool.publish(retainedOn("data/cleared", ""))
		tool.publish(mqtttest.Message{Topic: "data/passing", Payload: "3"})
		tool.publish(said("end", ""))
		equal(t, "a reserved or unlisted topic crossed", strings.Contains(payloadsOf(all.Until(atCentre+"end")), "stays"), false)
		held := c.holds(atCentre + "data/#")
		equal(t, "retained messages", len(held), 1)
		equal(t, "retained payload", held[atCentre+"data/kept"], "1")
		equal(t, "forwarded", s.awaitLink("nothing pending", linkIdle).Forwarded, 5)
	})
}

// expectNoLoop needs data/# both forwarded and received. An echo would arrive
// ahead of a later message that crosses the same way.
func (e endpoint) expectNoLoop(c centre) {
	e.t.Helper()
	here, there := e.tool(), c.listen(atCentre+"data/#")
	here.Subscribe(mqtttest.Subscription{Filter: "data/#"})
	here.publish(said("data/a", "same"))
	equal(e.t, "message at the centre", there.Next().Payload, "same")
	there.publish(said(atCentre+"data/a", "same"))
	there.publish(said(atCentre+"data/back", ""))
	equal(e.t, "messages at the site", payloadsOf(here.Until("data/back")), "same same")
	here.publish(said("data/forth", ""))
	equal(e.t, "further messages at the centre", len(there.Until(atCentre+"data/forth")), 2) // Those are the centre's own.
}

func TestUplinkDoesNotLoop(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		c := newCentre(t)
		s := start(t, linkedTo(protocol, c.addr), forwarding("#"), receiving("#"))
		c.expectEqual(s)
		s.expectNoLoop(c)
		equal(t, "received", s.link().Received, 2)
	})
}

func TestUplinkReceives(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		c := newCentre(t)
		w := newWAN(t, c.addr)
		s := start(t, linkedTo(protocol, w.addr), withPresets, forwarding("data/#"), receiving("#"))
		s.connect("hub").bind("held", "")
		here, there := s.tool(), c.connect()
		for _, filter := range []string{"devices/held/#", "devices/ghost/#", "tele/#", "data/#", "presence/ghost", "$SYS/broker/connection/#", "end"} {
			here.Subscribe(mqtttest.Subscription{Filter: filter})
		}
		s.awaitLink("a connection", linkUp)
		for _, topic := range []string{"presence/ghost", "devices/ghost/bind", "devices/held/unbind", "tele/ghost/LWT", "$SYS/broker/connection/x/state"} {
			there.publish(said(atCentre+topic, "Online"))
		}
		there.publish(said(atCentre+"devices/held/command", "open"))
		there.publish(said(atCentre+"end", ""))
		equal(t, "messages at the site", payloadsOf(here.Until("end")), "open")
		s.expectDevices(s.live, "hub", "held")
		s.expect("held", online("hub"))

		w.cut()
		s.awaitLink("a break", linkDown)
		there.publish(said(atCentre+"devices/held/command", "missed"))
		there.publish(retainedOn(atCentre+"devices/held/setpoint", "21"))
		there.publish(retainedOn(atCentre+"data/own", "old"))
		w.mend()
		s.awaitLink("a connection", linkUp)
		there.publish(said(atCentre+"end", ""))
		equal(t, "messages after a break", payloadsOf(here.Until("end")), "21")
		equal(t, "retained at the site", len(s.firstPass("devices/#")), 0)
	})
}

// On MQTT 5 the centre announces its limit. On 3.1.1 it closes the connection.
func TestUplinkGetsPastWhatIsTooLarge(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		c := newCentre(t, "max_packet_size 1000")
		data := c.listen(atCentre + "data")
		s := start(t, linkedTo(protocol, c.addr), forwarding("data"))
		hub, large := s.connect("hub"), strings.Repeat("x", 2000)
		hub.publishMany("data", 0, 10)
		hub.publish(said("data", large))
		hub.publishMany("data", 10, 20)
		hub.bind("large", `{"attributes":{"a":"`+large+`"}}`)
		hub.bindMany("d", 20, 0)
		s.settle()
		data.expectInOrder(0, 20)

		seq := s.retained(marker).Seq
		equal(t, "caught up", c.awaitStatus("the latest seq", func(got siteStatus) bool { return got.Seq >= seq }).CaughtUp, false)
		u := s.awaitLink("two refusals", func(u report.Uplink) bool { return u.Refused >= 2 && u.Lag == 1 })
		equal(t, "caught up at the site", u.CaughtUp, false)
		equal(t, "records", len(c.records("plant")), 22)

		hub.bind("large", `{"attributes":{}}`)
		c.expectEqual(s)
	})
}

func TestUplinkOwesARefusedRecordUntilItIsTaken(t *testing.T) {
	t.Parallel()
	run(t, "answer", func(t *testing.T) { testRefusedRecord(t, "") })
	// With this setting Mosquitto 2.0 closes the connection after each refusal.
	run(t, "answer and close", func(t *testing.T) { testRefusedRecord(t, "max_queued_messages 0") })
}

func testRefusedRecord(t *testing.T, setting string) {
	const allowed = "topic readwrite sites/plant/#\n"
	acl := putFile(t, filepath.Join(t.TempDir(), "acl"), "topic deny sites/plant/presence/secret\ntopic deny sites/plant/data/secret\n"+allowed)
	kept := keptIn(t.TempDir())
	c := newCentre(t, kept, "acl_file "+acl, setting)
	w := newWAN(t, c.addr)
	s := start(t, linkedTo("5", w.addr), forwarding("data/#"))
	hub := s.connect("hub")
	hub.bind("secret", "")
	hub.publish(said("data/secret", ""))
	hub.publish(said("data/open", ""))
	hub.bindMany("d", 1000, 0)
	s.awaitLink("the rest to get through", func(u report.Uplink) bool { return u.Refused >= 2 && u.Forwarded == 1 })
	awaitSlowly(t, mqtttest.Patience, func() string {
		if got := c.holds(atCentre + "checkpoint")[atCentre+"checkpoint"]; !strings.Contains(got, `/secret"],"audited":true`) {
			return "the checkpoint is " + got
		}
		return ""
	})
	equal(t, "caught up", c.status().CaughtUp, false)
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
	s.tool().publish(said("data", ""))
	equal(t, "uplink", fetch[report.Status](s.api(), "status").Uplink, nil)
}

// This centre takes many messages at a time but returns one, so its echoes fall behind.
// The test is not parallel: each echo is a round trip, which busy cores slow a hundredfold.
func TestUplinkDoesNotDeliverItsOwnBacklog(t *testing.T) {
	const backlog = 30_000
	c := newCentre(t, "max_inflight_messages 1")
	w := newWAN(t, c.addr)
	w.cut()
	s := start(t, linkedTo("3.1.1", w.addr), forwarding("data/#"), receiving("data/#"))
	here := s.tool()
	here.publishMany("data/a", 0, backlog)
	here.Subscribe(mqtttest.Subscription{Filter: "data/end"})
	w.mend()
	s.awaitLink("an empty spool", func(u report.Uplink) bool { return u.Forwarded == backlog })
	c.connect().publish(said(atCentre+"data/end", ""))
	here.Until("data/end")
	equal(t, "received", s.awaitLink("the last message", func(u report.Uplink) bool { return u.Received > 0 }).Received, 1)
}
