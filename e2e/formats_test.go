package e2e

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

var newFixture = flag.String("new-fixture", "", "a folder, such as testdata/format2, to write a database of the current format to")

var (
	fixtureScreen   = mqtttest.Options{ID: "mosq-screen", Resume: true, SessionExpiry: 86400}
	fixtureRetained = mqtttest.Message{
		Topic: "plant/name", Payload: "north\x00\xff", QoS: 1, Retain: true,
		Properties: mqtttest.Properties{{Property: mqtttest.PropContentType, Text: "text/plain"}},
	}
)

func storedIn(dir string) func(*gateway.Config) {
	return func(cfg *gateway.Config) { cfg.Storage.Path = filepath.Join(dir, "presence.db") }
}

// writeFixture leaves one of each thing that a database holds.
func writeFixture(t *testing.T, dir string) {
	s := start(t, storedIn(dir))
	screen := s.ConnectWith(fixtureScreen)
	screen.Subscribe(mqtttest.Subscription{Filter: "alarms/+", QoS: 2})
	screen.Disconnect()

	hub := s.Connect("hub")
	hub.Bind("meter/1", `{"ttl":31536000,"attributes":{"fw":"1.2"}}`)
	hub.Bind("valve", "")
	hub.Bind("scrapped", "")
	hub.Unbind("valve")
	hub.Unbind("scrapped")
	hub.MustPublish(fixtureRetained)
	hub.MustPublish(mqtttest.Message{Topic: "alarms/fire", Payload: "hall", QoS: 2})
	s.awaitRecords()
	if err := s.gw.Forget("scrapped"); err != nil {
		t.Fatal(err)
	}
	s.stop()
}

func TestEveryFormatOpensWhole(t *testing.T) {
	t.Parallel()
	if *newFixture != "" {
		if err := os.Mkdir(*newFixture, 0o750); err != nil {
			t.Fatal(err)
		}
		writeFixture(t, *newFixture)
	}
	fixtures, _ := filepath.Glob("testdata/format*")
	if len(fixtures) == 0 {
		t.Fatal("testdata has no databases")
	}
	for _, fixture := range fixtures {
		runParallel(t, filepath.Base(fixture), func(t *testing.T) {
			dir := t.TempDir()
			if err := os.CopyFS(dir, os.DirFS(fixture)); err != nil {
				t.Fatal(err)
			}
			s := start(t, storedIn(dir))
			s.expect("hub", offline(wire.Shutdown, ""))
			s.expect("valve", offline(wire.Unbound, "hub"))
			meter := s.expect("meter/1", online("hub").With(`{"fw":"1.2"}`))
			s.expectDevices(s.live, "hub", "meter/1", "valve")

			screen := s.ConnectWith(fixtureScreen)
			queued := screen.Next()
			mqtttest.Equal(t, "the queued message", queued.Topic+" "+queued.Payload, "alarms/fire hall")
			mqtttest.Equal(t, "its QoS", queued.QoS, 2)
			hub := s.Connect("hub")
			hub.MustPublish(mqtttest.Message{Topic: "alarms/flood", QoS: 1})
			mqtttest.Equal(t, "a message for the stored subscription", screen.Next().Topic, "alarms/flood")

			hub.Subscribe(mqtttest.Subscription{Filter: fixtureRetained.Topic, QoS: 1})
			retained := hub.Next()
			kind, _ := retained.Properties.Get(mqtttest.PropContentType)
			mqtttest.Equal(t, "the retained message", retained.Payload+kind.Text, fixtureRetained.Payload+"text/plain")

			hub.Unbind("meter/1") // Only the lease's owner may do this.
			if r := s.expect("meter/1", offline(wire.Unbound, "hub").With(meter.Attributes)); r.Seq <= meter.Seq {
				t.Errorf("seq went from %d to %d", meter.Seq, r.Seq)
			}
		})
	}
}
