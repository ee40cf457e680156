package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

// A bridgedBroker is a Mosquitto with a bridge to the gateway.
type bridgedBroker struct {
	endpoint
	*process
}

// startBridge leaves every setting of the bridge at its default, but for extra.
// Mosquitto's retained messages last as long as dir.
func startBridge(to endpoint, dir, extra string) bridgedBroker {
	t := to.T
	t.Helper()
	program, err := exec.LookPath("mosquitto")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/mosquitto")
		if err != nil {
			t.Skip("mosquitto is not installed; it comes with the package of that name")
		}
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	addr := l.Addr().(*net.TCPAddr)
	// Started by root, it would change to a user that cannot write to dir.
	text := fmt.Sprintf("listener %d 127.0.0.1\nallow_anonymous true\nuser root\npersistence true\npersistence_location %s/\n"+
		"connection edge\naddress %s\ntopic # both\n%s\n", addr.Port, dir, to.Addr, extra)
	config := filepath.Join(dir, "mosquitto.conf")
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	_ = l.Close()
	p := spawn(t, exec.Command(program, "-c", config))
	mqtttest.Eventually(t, "Mosquitto to run", func() bool { return strings.Contains(p.stderr.String(), " running") })
	return bridgedBroker{endpointAt(t, addr.String()), p}
}

// A bridgeEnd is a client on one side that reads all under site/.
type bridgeEnd struct{ *mqtttest.Client }

func newBridgeEnd(e endpoint) bridgeEnd {
	c := e.Tool()
	c.Subscribe(mqtttest.Subscription{Filter: "site/#"})
	return bridgeEnd{c}
}

// expectOnce publishes m, and checks that each side gets it once. An echo would
// arrive ahead of a later message that crosses the same way.
func (from bridgeEnd) expectOnce(t *testing.T, to bridgeEnd, m mqtttest.Message) {
	t.Helper()
	from.MustPublish(m)
	mqtttest.Equal(t, "message across", to.Next().Topic, m.Topic)
	to.MustPublish(mqtttest.Message{Topic: "site/back", QoS: 1})
	mqtttest.Equal(t, "messages on its own side", mqtttest.Payloads(from.Until("site/back")), m.Payload)
	from.MustPublish(mqtttest.Message{Topic: "site/forth", QoS: 1})
	mqtttest.Equal(t, "further messages across", len(to.Until("site/forth")), 1) // That one is site/back.
	mqtttest.Equal(t, "last message", from.Next().Topic, "site/forth")
}

func TestMosquittoBridge(t *testing.T) {
	t.Parallel()
	for name, extra := range map[string]string{"defaults": "", "mqttv50": "bridge_protocol_version mqttv50"} {
		runParallel(t, name, func(t *testing.T) {
			s := start(t)
			s.Connect("valve")
			s.Tool().MustPublish(retainedOn("old/gateway", "kept"))
			states := s.Tool()
			states.Subscribe(mqtttest.Subscription{Filter: "$SYS/broker/connection/+/state"})

			m := startBridge(s.endpoint, t.TempDir(), extra)
			state := states.Next()
			mqtttest.Equal(t, "state", state.Payload, "1")
			far := m.Watch(mqtttest.Subscription{Filter: "presence/#"}, mqtttest.Subscription{Filter: "old/#"})
			far.Await("valve", online(""))
			mqtttest.Equal(t, "retained before the bridge came", far.Next().Payload, "kept")

			here, there := newBridgeEnd(s.endpoint), newBridgeEnd(m.endpoint)
			here.expectOnce(t, there, mqtttest.Message{Topic: "site/a", Payload: "out"})
			there.expectOnce(t, here, mqtttest.Message{Topic: "site/b", Payload: "in"})
			here.expectOnce(t, there, retainedOn("site/kept/a", "out"))
			there.expectOnce(t, here, retainedOn("site/kept/b", "in"))
			for _, e := range []endpoint{s.endpoint, m.endpoint} {
				mqtttest.Equal(t, "retained", mqtttest.Payloads(e.retainedMessages("site/kept/a"))+" "+mqtttest.Payloads(e.retainedMessages("site/kept/b")), "out in")
			}

			s.Connect("valve").Disconnect()
			last := far.Await("valve", offline(wire.Disconnected, ""))
			mqtttest.Equal(t, "record retained by Mosquitto", m.RetainedRecord("valve").Seq, last.Seq)

			m.kill()
			mqtttest.Equal(t, "state", states.Next().Payload, "0")
			s.live.Await(strings.Split(state.Topic, "/")[3], offline(wire.ConnectionLost, ""))
		})
	}
}

func TestMosquittoBridgeResumesAndCannotBringBackOldRecords(t *testing.T) {
	t.Parallel()
	s, dir := start(t), t.TempDir()
	valve := s.Connect("valve")
	m := startBridge(s.endpoint, dir, "")
	m.Watch().Await("valve", online(""))
	if err := m.cmd.Process.Signal(os.Interrupt); err != nil {
		t.Skipf("no orderly stop by signal here: %v", err)
	}
	m.wait()
	valve.Disconnect()
	s.live.Await("valve", offline(wire.Disconnected, ""))
	s.stop()
	s.start()

	m = startBridge(s.endpoint, dir, "")
	m.Watch().Await("valve", offline(wire.Disconnected, ""))
	newBridgeEnd(m.endpoint).expectOnce(t, newBridgeEnd(s.endpoint), mqtttest.Message{Topic: "site/a", Payload: "in"})
	mqtttest.Equal(t, "record", s.RetainedRecord("valve").State(), offline(wire.Disconnected, ""))
	mqtttest.Equal(t, "refusals", s.gw.Stats().Broker.Refusals["not_authorized"], 0)
}
