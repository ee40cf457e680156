package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

// nodeREDSettings leaves Node-RED without an editor, a port of its own, updates or telemetry.
const nodeREDSettings = `module.exports = {
  flowFile: 'flows.json', httpAdminRoot: false, httpNodeRoot: false, credentialSecret: false,
  telemetry: { enabled: false, updateNotification: false },
  externalModules: { autoInstall: false, palette: { allowInstall: false }, modules: { allowInstall: false } },
};`

// nodeREDFlow copies each message on "ping" to "pong".
const nodeREDFlow = `[
{"id":"tab","type":"tab"},
{"id":"broker","type":"mqtt-broker","broker":%q,"port":%q,"clientid":"","autoConnect":true,"cleansession":true},
{"id":"in","z":"tab","type":"mqtt in","broker":"broker","topic":"ping","qos":"1","datatype":"utf8","wires":[["out"]]},
{"id":"out","z":"tab","type":"mqtt out","broker":"broker","topic":"pong","wires":[]}]`

func TestInteropNodeRED(t *testing.T) {
	r := newRigWithPresets(t)
	dir, pongs := t.TempDir(), r.Subscriber("pong")
	host, port := r.hostAndPort()
	mqtttest.WriteFile(t, filepath.Join(dir, "flows.json"), fmt.Sprintf(nodeREDFlow, host, port))
	settings := mqtttest.WriteFile(t, filepath.Join(dir, "settings.js"), nodeREDSettings)
	r.Tool().Retain("ping", "hello")
	nodeRED := startProgram(t, nodeCommand(npmPath("node-red", "red.js"), "--no-telemetry", "--userDir", dir, "--settings", settings))
	nodeRED.awaitStart("Started flows")
	mqtttest.Equal(t, "answer", pongs.Next().Payload, "hello")
	r.awaitTool("nodered[0-9a-f]{16}")
	r.expectRecords("")
}

// startPahoExample runs one of the examples that take an address. Those named MQTTClient_*
// and MQTTAsync_* have a public broker's compiled in, and so are never run.
func startPahoExample(e endpoint, name string, args ...string) program {
	e.T.Helper()
	host, port := e.hostAndPort()
	return startProgram(e.T, exec.Command(name, append([]string{"-h", host, "-p", port}, args...)...))
}

func TestInteropPahoExamples(t *testing.T) {
	r := newRigWithPresets(t)
	for _, kind := range []string{"c", "cs"} {
		startPahoExample(r.endpoint, "paho_"+kind+"_sub", "-t", "presence/#")
		r.awaitTool("paho-" + kind + "-sub")
		startPahoExample(r.endpoint, "paho_"+kind+"_pub", "-t", "devices/pump-"+kind+"/bind", "-m", "{}").wait()
		r.await(online(""), "pump-"+kind)
	}
	r.expectRecords("pump-c, pump-cs")
}

func TestInteropPahoExampleWithAWill(t *testing.T) {
	r := newRigWithPresets(t)
	sensor := startPahoExample(r.endpoint, "paho_c_sub", "-t", "sensor/set", "--will-topic", "sensor/status", "--will-payload", "offline")
	r.await(online(""), "sensor")
	sensor.kill()
	r.await(offline(wire.ConnectionLost, ""), "sensor")
	r.expectRecords("sensor")
}

const collectdSettings = `Hostname "rack1"
BaseDir %[1]q
PIDFile "%[1]s/pid"
Interval 0.2
LoadPlugin uptime
LoadPlugin mqtt
<Plugin mqtt>
  <Publish "gateway">
    Host %[2]q
    Port %[3]q
  </Publish>
</Plugin>
`

func TestInteropCollectd(t *testing.T) {
	// This source is a mistake: collectd sends a time and a value there, and a closing NUL.
	r := newInteropRig(t, "[[sources]]\ntopic = \"collectd/<id>/uptime/uptime\"\nonline = [\"1\"]\noffline = [\"0\"]\n", nil)
	dir := t.TempDir()
	host, port := r.hostAndPort()
	settings := mqtttest.WriteFile(t, filepath.Join(dir, "collectd.conf"), fmt.Sprintf(collectdSettings, dir, host, port))
	collectd := startProgram(t, exec.Command("/usr/sbin/collectd", "-f", "-C", settings))
	r.await(online(""), "rack1")
	r.expectLogged("status topic has a payload that its source does not know")
	shown, err := exec.Command(binary(t), "show", "rack1", "--url", r.httpURL()).CombinedOutput()
	noError(t, err)
	if !regexp.MustCompile(`Not understood +"[0-9.]+:[0-9]+\\x00" on collectd/rack1/uptime/uptime`).Match(shown) {
		t.Errorf("rollcall show says\n%s", shown)
	}
	collectd.kill()
	r.await(offline(wire.ConnectionLost, ""), "rack1")
	r.expectRecords("rack1")
}

// startPahoPython runs Debian's Paho for Python, set up as the program of that kind sets it up.
func startPahoPython(e endpoint, kind string, v mqtttest.Version, user string) program {
	e.T.Helper()
	host, port := e.hostAndPort()
	args := []string{driverPath(e.T, "paho_client.py"), kind, host, port, fmt.Sprint(int(v))}
	if user != "" {
		args = append(args, user, mqtttest.PasswordOf(user))
	}
	return startProgram(e.T, exec.Command("/usr/bin/python3", args...))
}

func TestInteropHomeAssistant(t *testing.T) {
	r := newRigWithPresets(t)
	statuses := r.Subscriber("homeassistant/status")
	for _, v := range []mqtttest.Version{mqtttest.V311, mqtttest.V5} {
		assistant := startPahoPython(r.endpoint, "homeassistant", v, "")
		mqtttest.Equal(t, "birth", statuses.Next().Payload, "online")
		assistant.kill()
		mqtttest.Equal(t, "will", statuses.Next().Payload, "offline")
	}
	r.expectRecords("")
}

func TestInteropHomeAssistantWithTheDocumentedLogins(t *testing.T) {
	r := newRigWithLogins(t, "homeassistant", "dashboard", "plug1")
	r.ConnectWith(mqtttest.AsClient("plug1", "DVES_0A1B2C").WithWill(plugStatus, "Offline"))
	statuses := r.ConnectWith(asRoot())
	statuses.SubscribeTo("homeassistant/status")
	for _, v := range []mqtttest.Version{mqtttest.V311, mqtttest.V5} {
		// The observer reads, but neither its birth nor its will is published.
		for _, user := range []string{"dashboard", "homeassistant"} {
			assistant := startPahoPython(r.endpoint, "homeassistant", v, user)
			assistant.awaitOutput("message presence/plug1", 1)
			assistant.kill()
		}
		mqtttest.Equal(t, "birth", statuses.Next().Payload, "online")
		mqtttest.Equal(t, "will", statuses.Next().Payload, "offline")
	}
	r.expectRecords("plug1")
}

func TestInteropThingsBoardGateway(t *testing.T) {
	r := newRigWithPresets(t)
	const hub = "gateway@127.0.0.1"
	gateway := startPahoPython(r.endpoint, "thingsboard", mqtttest.V5, "")
	r.await(online(""), hub)
	r.await(online(hub), "meter")
	gateway.tell("stop")
	r.await(offline(wire.Disconnected, ""), hub)
	r.await(offline(wire.HubLost, hub), "meter")

	startPahoPython(r.endpoint, "thingsboard", mqtttest.V311, "")
	r.await(online(hub), "meter")
	r.expectRecords(hub + ", meter")
}
