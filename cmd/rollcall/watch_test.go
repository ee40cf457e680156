package main

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func TestWatchShowsRecordsThenChanges(t *testing.T) {
	address, _ := startGateway(t, anyPort, t.TempDir())
	all := mqtttest.Watch(t, address, mqtttest.Options{})
	hub := mqtttest.Connect(t, address, mqtttest.Options{ID: "hub-1"})
	all.Await("hub-1", mqtttest.Online(""))

	watch := start(t, "watch", "--url", "mqtt://"+address)
	watch.out.await(t, `hub-1 +reporting +bound\n`)
	hub.Publish(mqtttest.Message{Topic: "devices/pump-1/bind", QoS: 1, Payload: `{"attributes":{"fw":"1.2"}}`})
	watch.out.await(t, `pump-1 +reporting +bound  via hub-1  {"fw":"1.2"}\n`)
	hub.Disconnect()
	watch.out.await(t, `pump-1 +not reporting +hub_lost`)

	watch.interrupt()
	watch.exits(t, 0, "Watching presence/+")
	all.Await("pump-1", mqtttest.Offline(wire.HubLost, "hub-1").With(`{"fw":"1.2"}`))
	if got := all.Devices(); !slices.Equal(got, []string{"hub-1", "pump-1"}) {
		t.Errorf("devices are %q; watch must not be one", got)
	}
}

func TestWatchOneDeviceAsJSON(t *testing.T) {
	address, _ := startGateway(t, anyPort, t.TempDir())
	all := mqtttest.Watch(t, address, mqtttest.Options{})
	const id = "hall/+"
	var want string
	for _, device := range []string{"hall/1", id} {
		mqtttest.Connect(t, address, mqtttest.Options{ID: device})
		want = all.Await(device, mqtttest.Online("")).Message.Payload + "\n"
	}

	watch := start(t, "watch", "--json", "--url", "mqtt://"+address, id)
	watch.out.await(t, `\n`)
	watch.interrupt()
	watch.exits(t, 0, want)
	if got := watch.out.String(); got != want {
		t.Errorf("got %q, want only %q", got, want)
	}
}

func TestWatchReconnects(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	address, stop := startGateway(t, anyPort, dir)
	mqtttest.Connect(t, address, mqtttest.Options{ID: "before"})
	watch := start(t, "watch", "--url", "mqtt://"+address)
	watch.out.await(t, `before +reporting`)

	stop()
	watch.err.await(t, "Lost the gateway")
	startGateway(t, address, dir)
	mqtttest.Connect(t, address, mqtttest.Options{ID: "after"})
	watch.out.await(t, `after +reporting`)
}

// shown returns what watch writes for one message.
func shown(asJSON bool, id string, payload []byte) (out, err string) {
	var stdout, stderr strings.Builder
	w := watchCmd{JSON: asJSON}
	w.show(console{&stdout, &stderr}, &paho.Publish{Topic: wire.PresenceTopic(id), Payload: payload})
	return stdout.String(), stderr.String()
}

func TestWatchEscapesControlCharacters(t *testing.T) {
	const unescapedInJSON = "\x7f\u009b\u202e\u2028\U000e0001"
	const text = "Kühl\x1b[2J\r\n" + unescapedInJSON
	record := wire.Record{Device: text, Via: text, Attributes: `{"a":"` + unescapedInJSON + `"}`}
	for _, payload := range [][]byte{record.AppendJSON(nil), nil} {
		for _, asJSON := range []bool{false, true} {
			out, _ := shown(asJSON, text, payload)
			line := strings.TrimSuffix(out, "\n")
			if strings.ContainsAny(line, "\x1b\r\n"+unescapedInJSON) || !strings.Contains(line, `Kühl\u001b[2J`) {
				t.Errorf("got %q", out)
			}
			var got wire.Record
			if err := json.Unmarshal([]byte(line), &got); asJSON && (err != nil || got.Device != text) {
				t.Errorf("%s decodes to device %q, %v", line, got.Device, err)
			}
		}
	}
}

func TestWatchShowsAForgottenDevice(t *testing.T) {
	if out, _ := shown(false, "a/b", nil); !strings.Contains(out, " a/b ") || !strings.HasSuffix(out, " forgotten\n") {
		t.Errorf("got %q", out)
	}
	if out, _ := shown(true, "a/b", nil); out != `{"device":"a/b","forgotten":true}`+"\n" {
		t.Errorf("got %q", out)
	}
}

func TestWatchSkipsWhatIsNotARecord(t *testing.T) {
	for _, asJSON := range []bool{false, true} {
		if out, err := shown(asJSON, "a", []byte("online")); out != "" || !strings.Contains(err, "presence/a") {
			t.Errorf("got %q, and %q on stderr", out, err)
		}
	}
}
