package e2e

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
)

func TestUplinkSendsRecordsAndStatus(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		c := newCentre(t)
		w := newWAN(t, c.addr)
		s := start(t, linkedTo(protocol, w.addr))
		hub := s.Connect("hub")
		for _, id := range []string{"a b", "a%20b", "a/+#", "tab\t", "bell\a", "é\u0085\uffff", "*"} {
			hub.Bind(id, "")
		}
		c.expectEqual(s)
		mqtttest.Equal(t, "records with a space", len(c.holds(atCentre+"presence/a%20b")), 1)
		seq, id := s.RetainedRecord(marker).Seq, fetch[report.Status](s.api(), "status").StoreID
		want := siteStatus{StoreID: id, Online: true, CaughtUp: true, Seq: seq, Devices: 9}
		c.awaitStatus("the latest seq", func(got siteStatus) bool { return got == want })

		c.connect().MustPublish(retainedOn(centreStatus, `{"online":false}`)) // A late will does this.
		c.awaitStatus("its repair", func(got siteStatus) bool { return got == want })

		w.cut()
		c.awaitStatus("the will", func(got siteStatus) bool { return got == siteStatus{StoreID: id, Reason: "connection_lost"} })
		mqtttest.Equal(t, "caught up while down", s.awaitLink("a break", linkDown).CaughtUp, false)
		w.mend()
		c.expectEqual(s)

		all := c.listen(atCentre + "#")
		s.stop()
		shutdowns, last := 0, siteStatus{Online: true}
		for last.Online {
			if m := all.Next(); m.Topic == centreStatus {
				noError(t, json.Unmarshal([]byte(m.Payload), &last))
			} else if strings.Contains(m.Payload, `"shutdown"`) {
				shutdowns++
			}
		}
		mqtttest.Equal(t, "shutdown records before the last status", shutdowns, 9)
		mqtttest.Equal(t, "last status", last, siteStatus{StoreID: id, Reason: "shutdown", CaughtUp: true, Seq: last.Seq, Devices: 9})
		mqtttest.Equal(t, "status that stays", c.status(), last)
	})
}

func TestUplinkNeverGoesBackOverABadLink(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		c := newCentre(t)
		w := newWAN(t, c.addr)
		c.watchOrder()
		data := c.listen(atCentre + "data")
		s := start(t, linkedTo(protocol, w.addr), forwarding("data"))
		hub := s.Connect("hub")
		for round := range 4 {
			s.awaitLink("a connection", linkUp)
			before := w.connections.Load()
			w.dropAfter(10_000)
			for version := range 10 {
				bindMany(t, hub, "d", 100, round*10+version)
			}
			publishMany(t, hub, "data", round*500, round*500+500)
			mqtttest.Eventually(t, "a new connection", func() bool { return w.connections.Load() > before })
		}
		c.expectEqual(s)
		expectInOrder(t, data, 0, 2000)
		mqtttest.Equal(t, "refused", s.link().Refused, 0)
	})
}

func TestUplinkResumesFromTheCheckpoint(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		c := newCentre(t)
		w := newWAN(t, c.addr)
		s := start(t, linkedTo(protocol, w.addr), withRule(gateway.Rule{Match: "d*", TTL: time.Hour}))
		hub := s.Connect("hub")
		bindMany(t, hub, "d", 2000, 0)
		bindMany(t, hub, "gone", 3, 0)
		c.expectEqual(s)
		seq := s.RetainedRecord(marker).Seq
		c.awaitStatus("the latest seq", func(got siteStatus) bool { return got.Seq >= seq })
		w.cut()
		before := w.up.Load() + w.down.Load()

		bindMany(t, hub, "d", 3, 1)
		s.forgetMany(hub, "gone", 3)
		w.mend()
		c.expectEqual(s)
		s.stop()
		s.start()
		c.expectEqual(s)
		if bytes := w.up.Load() + w.down.Load() - before; bytes > 40_000 {
			t.Errorf("a break and a restart cost %d bytes, where all records take 400,000", bytes)
		}
	})
}

func TestUplinkRefillsTheCentre(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		kept := keptIn(t.TempDir())
		c := newCentre(t, kept)
		w := newWAN(t, c.addr)
		s := start(t, linkedTo(protocol, w.addr))
		hub := s.Connect("hub")
		bindMany(t, hub, "d", 300, 0)
		bindMany(t, hub, "gone", 10, 0)
		c.expectEqual(s)
		c.stop()

		c = newCentre(t) // The centre is wiped.
		w.leadTo(c.addr)
		bindMany(t, hub, "d", 100, 1)
		s.forgetMany(hub, "gone", 10)
		c.expectEqual(s)
		c.kill()

		c = newCentre(t, kept) // The centre is rolled back.
		w.leadTo(c.addr)
		c.expectEqual(s)

		operator := c.connect()
		operator.MustPublish(retainedOn(atCentre+"presence/d200", ""))
		operator.MustPublish(retainedOn(atCentre+"presence/stray", "{}"))
		operator.MustPublish(retainedOn(atCentre+"checkpoint", ""))
		c.expectEqual(s)
	})
}

func TestUplinkDeletesWhatTheSiteNoLongerRemembers(t *testing.T) {
	const many = 15_000
	c := newCentre(t)
	w := newWAN(t, c.addr)
	s := start(t, linkedTo("5", w.addr))
	hub := s.Connect("hub")
	bindMany(t, hub, "old", 50, 0)
	c.expectEqual(s)
	w.cut()
	s.forgetMany(hub, "old", 50)
	bindMany(t, hub, "brief", many, 0)
	s.forgetMany(hub, "brief", many)
	s.stop() // The next start sweeps the table.
	s.start()
	w.mend()
	c.expectEqual(s)
}

// With its default limits Mosquitto drops the part of a replay that fits neither the socket nor
// a queue of 1,000 packets. These records take 20 MB.
func TestUplinkOutgrowsMosquittosDefaultLimits(t *testing.T) {
	needLong(t)
	const fleet = 30_000
	eachProtocol(t, func(t *testing.T, protocol string) {
		c := newCentre(t, "max_queued_messages 1000")
		w := newWAN(t, c.addr)
		w.cut()
		s := start(t, linkedTo(protocol, w.addr))
		noError(t, s.Connect("hub").Pipeline(fleet, func(i int) mqtttest.Message {
			return mqtttest.BindMessage(fmt.Sprint("d", i), mqtttest.Carrying(mqtttest.AttributesOfSize(500)))
		}))
		s.awaitRecords()
		w.slowDown()
		w.mend()
		s.awaitLink("nothing pending", linkIdle)
		mqtttest.Equal(t, "difference", recordsDiffer(c.recordsOf(s.records()), s.records()), "")

		const stray = atCentre + "presence/stray" // It is the newest topic, so the last in a replay.
		operator := c.connect()
		operator.MustPublish(retainedOn(stray, "{}"))
		operator.MustPublish(retainedOn(atCentre+"checkpoint", ""))
		s.awaitLink("a new start", func(u report.Uplink) bool { return !u.CaughtUp })
		// The centre may drop an answer together with the replay, which costs a minute.
		awaitSlowly(t, 6*mqtttest.Patience, func() string {
			if s.link().CaughtUp {
				return ""
			}
			return fmt.Sprintf("the uplink is %+v", s.link())
		})
		mqtttest.Equal(t, "the stray is gone", len(c.holds(stray)) == 0, true)
	})
}

func TestUplinkFollowsAnotherDatabase(t *testing.T) {
	t.Parallel()
	for name, replace := range map[string]func(s *site, image, backup string){
		"new store": func(s *site, _, _ string) { s.cfg.Storage.Path = filepath.Join(s.T.TempDir(), "presence.db") },
		"restore": func(s *site, _, backup string) {
			file, err := os.Open(backup)
			noError(s.T, err)
			defer file.Close()
			noError(s.T, gateway.Restore(s.cfg, file, slog.New(slog.DiscardHandler)))
		},
		"old image": func(s *site, image, _ string) { s.cfg.Storage.Path = filepath.Join(image, "presence.db") },
	} {
		runParallel(t, name, func(t *testing.T) {
			c := newCentre(t)
			s := start(t, linkedTo("5", c.addr))
			bindMany(t, s.Connect("hub"), "early", 20, 0)
			s.awaitRecords()
			backup, image := mqtttest.WriteFile(t, filepath.Join(t.TempDir(), "backup.zip"), s.api().expect(200, "GET /api/v1/backup")), t.TempDir()
			s.stop()
			noError(t, os.CopyFS(image, os.DirFS(filepath.Dir(s.cfg.Storage.Path))))
			s.start()
			bindMany(t, s.Connect("hub"), "late", 20, 0)
			c.expectEqual(s)
			s.stop()

			replace(s, image, backup)
			s.start()
			bindMany(t, s.Connect("hub"), "other", 30, 0)
			c.expectEqual(s)
		})
	}
}

func TestUplinkSurvivesAKill(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		c := newCentre(t)
		w := newWAN(t, c.addr)
		c.watchOrder()
		data := c.listen(atCentre + "data")
		config := configPlus(t, uplinkTable(protocol, w.addr))
		d := serve(t, config)
		hub := d.Connect("hub")
		bindMany(t, hub, "d", 1000, 0)
		c.awaitEqual(d.endpoint)

		w.cut()
		publishMany(t, hub, "data", 0, 1000)
		hub.MustPublish(mqtttest.Message{Topic: "data/last", QoS: 1})
		mqtttest.Eventually(t, "the messages to be on disk", func() bool {
			files, _ := filepath.Glob(filepath.Join(filepath.Dir(config), "presence.db.spool", "*"))
			return len(files) > 0 && strings.Contains(fileText(t, files[len(files)-1]), "data/last") && d.report().Uplink.SpoolBytes > 0
		})
		bindMany(t, hub, "d", 500, 1)
		d.kill()
		w.mend()

		d = serve(t, config)
		publishMany(t, d.Tool(), "data", 1000, 1100)
		c.awaitEqual(d.endpoint)
		expectInOrder(t, data, 0, 1100)
		d.kill()
		c.awaitStatus("the will", func(s siteStatus) bool { return s.Reason == "connection_lost" })
	})
}

func TestUplinkThatStallsHoldsUpNothing(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		c := newCentre(t)
		w := newWAN(t, c.addr)
		s := start(t, linkedTo(protocol, w.addr), forwarding("data"), func(cfg *gateway.Config) { cfg.Uplink.MaxSpoolBytes = 1 << 20 })
		s.awaitLink("a connection", linkUp)
		w.stall()
		hub, large := s.Connect("hub"), strings.Repeat(" ", 100_000)
		for i := range 100 {
			hub.MustPublish(mqtttest.Message{Topic: "data", Payload: fmt.Sprint(i, large), QoS: 1})
		}
		bindMany(t, hub, "d", 1000, 0)
		s.awaitRecords()
		u := s.awaitLink("drops", func(u report.Uplink) bool { return u.SpoolMessages <= 10 })
		mqtttest.Equal(t, "messages accounted for", u.SpoolMessages+int(u.Dropped), 100)
		s.stop()

		data := c.listen(atCentre + "data")
		s.cfg.Uplink.URL = gateway.URLs{"mqtt://" + c.addr}
		s.start()
		expectInOrder(t, data, int(u.Dropped), 100)
	})
}

func TestUplinkToNATS(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t)
	first, second := newWAN(t, nodes[0].addr), newWAN(t, nodes[1].addr)
	s := start(t, linkedTo("3.1.1", first.addr, second.addr), forwarding("data/#"), receiving("command"))
	c, hub := nodes[2], s.Connect("hub")
	c.watchOrder()
	data := c.listen(atCentre + "data/numbers")
	for _, id := range []string{"a b", "a.b", ".", "*", ">", "del\x7f"} {
		hub.Bind(id, "")
	}
	bindMany(t, hub, "gone", 10, 0)
	for _, topic := range []string{"data/living room", "data/dining room"} {
		hub.MustPublish(mqtttest.Message{Topic: topic, QoS: 1})
	}
	publishMany(t, hub, "data/numbers", 0, 20)
	c.expectEqual(s)
	mqtttest.Equal(t, "refused", s.link().Refused, 2)

	last := c.listen(atCentre + "presence/gone9")
	before := first.up.Load()
	publishMany(t, hub, "data/numbers", 20, 500)
	bindMany(t, hub, "d", 1000, 0)
	mqtttest.Eventually(t, "the stream to begin", func() bool { return first.up.Load() > before+60_000 })
	nodes[0].kill()
	bindMany(t, hub, "d", 200, 1)
	s.forgetMany(hub, "gone", 10)
	// A node learns of retained messages through a consumer with one replica. If that was on the
	// lost node, nothing can be read back until it returns, so only the live messages tell that
	// the records have arrived. They go in order, and this deletion is the last.
	awaitSlowly(t, 2*mqtttest.Patience, func() string {
		if slices.ContainsFunc(last.Drain(), func(m mqtttest.Message) bool { return m.Payload == "" }) {
			return ""
		}
		return fmt.Sprintf("the last change has not arrived, and the uplink is %+v", s.link())
	})
	mqtttest.Equal(t, "address in use", s.awaitLink("an empty spool", func(u report.Uplink) bool { return u.SpoolMessages == 0 }).URL, "mqtt://"+second.addr)
	expectInOrder(t, data, 0, 500)

	operator := c.connect()
	s.awaitLink("a command", func(u report.Uplink) bool {
		operator.MustPublish(mqtttest.Message{Topic: atCentre + "command"})
		return u.Received > 0
	})

	nodes[0] = nodes[0].revive()
	for _, n := range nodes {
		n.expectEqual(s)
	}
}

func TestUplinkRefillsNATS(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t)
	w := newWAN(t, nodes[0].addr)
	config := configPlus(t, uplinkTable("3.1.1", w.addr)+"receive = ['data/#']\n")
	d := serve(t, config)
	bindMany(t, d.Connect("hub"), "d", 200, 0)
	nodes[1].awaitEqual(d.endpoint)
	d.expectNoLoop(nodes[1])

	d.kill()
	d = serve(t, config)
	nodes[1].awaitEqual(d.endpoint)

	for _, n := range nodes {
		n.kill()
	}
	nodes = startCluster(t)
	w.leadTo(nodes[0].addr)
	nodes[1].awaitEqual(d.endpoint)
}
