package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// defaultLimits undoes what [newCentre] changes of Mosquitto's settings.
const defaultLimits = "max_queued_messages 1000"

func attachedTo(protocol, source string, addrs ...string) func(*gateway.Config) {
	return func(cfg *gateway.Config) {
		r := gateway.Remote{Name: "pi", Protocol: protocol, Sources: []string{source}}
		for _, addr := range addrs {
			r.URL = append(r.URL, "mqtt://"+addr)
		}
		cfg.Remotes = append(cfg.Remotes, r)
	}
}

// remoteTable is attachedTo for a config file.
func remoteTable(protocol, addr string, sources ...string) string {
	return fmt.Sprintf("[[remotes]]\nname = 'pi'\nurl = 'mqtt://%s'\nprotocol = %q\nsources = ['%s']\n", addr, protocol, strings.Join(sources, "', '"))
}

// alertingAtOnce is a rule under which an incident opens and resolves as soon as the devices of one cause have changed.
func alertingAtOnce(cfg *gateway.Config) {
	cfg.Alerts = []gateway.Alert{{After: new(2 * time.Second), ClearAfter: new(time.Duration(0))}}
}

// retainPlugs has the plugs plug-0 and so on say a word.
func (c centre) retainPlugs(n int, qos byte, word string) {
	c.t.Helper()
	conn := c.connect()
	defer conn.Close()
	noError(c.t, conn.Pipeline(n, func(i int) mqtttest.Message {
		return mqtttest.Message{Topic: fmt.Sprintf("tele/plug-%d/LWT", i), Payload: word, QoS: qos, Retain: true}
	}))
	noError(c.t, conn.Ping())
}

// awaitRemote waits until the first remote has caught up, or is down, with these counts.
func awaitRemote(t *testing.T, status func() report.Status, connected bool, want report.DeviceCounts) (r report.Remote) {
	t.Helper()
	awaitSlowly(t, 4*mqtttest.Patience, func() string {
		r = status().Remotes[0]
		if r.CaughtUp == connected && r.Connected == connected && r.DeviceCounts == want {
			return ""
		}
		return fmt.Sprintf("want %+v, but the remote is %+v", want, r)
	})
	return r
}

func counts(reporting, down, unseen int) report.DeviceCounts {
	return report.DeviceCounts{Devices: reporting + down + unseen, Reporting: reporting, NotReporting: down + unseen, Unseen: unseen}
}

func (s *site) report() report.Status { return fetch[report.Status](s.api(), "status") }

// awaitIncidents waits for these unresolved incidents, each given as its kind, its subject and its devices.
func (s *site) awaitIncidents(want string) {
	s.T.Helper()
	awaitSlowly(s.T, mqtttest.Patience, func() string {
		var got []string
		for _, in := range fetch[report.Incidents](s.api(), "incidents?state=unresolved").Incidents {
			got = append(got, fmt.Sprintf("%s %s %d", in.Kind, in.Subject, in.Down))
		}
		slices.Sort(got)
		if strings.Join(got, ", ") != want {
			return fmt.Sprintf("the incidents are %q, not %q", got, want)
		}
		return ""
	})
}

// attach runs "rollcall attach" until it has said what it found.
func attach(t *testing.T, addr string, args ...string) (output string) {
	t.Helper()
	cmd := exec.Command(binary(t), append([]string{"attach", "mqtt://" + addr, "--data", t.TempDir(), "--http", "127.0.0.1:0"}, args...)...)
	p := startProgram(t, cmd)
	p.awaitStart("Watching.")
	return p.stdout.String()
}

func TestAttachFindsEveryDeviceOfADefaultMosquitto(t *testing.T) {
	t.Parallel()
	c := newCentre(t, defaultLimits)
	c.retainPlugs(20_000, 0, "Online")
	c.connect().Retain("zigbee2mqtt/bridge/state", "offline")
	written := c.listen("presence/#")
	want := regexp.MustCompile(`^Dashboard: http://127\.0\.0\.1:\d+\nFound 20001 devices on mqtt://\S+, of which 20000 are reporting:\n +20000  tasmota\n +1  zigbee2mqtt\n`)
	// The first goes on running beside the second.
	for _, protocol := range []string{"5", "3.1.1"} {
		if got := attach(t, c.addr, "--protocol", protocol); !want.MatchString(got) {
			t.Errorf("over MQTT %s it printed:\n%s", protocol, got)
		}
	}
	noError(t, written.Ping())
	mqtttest.Equal(t, "records on the broker", len(written.Drain()), 0)
	mqtttest.Equal(t, "takeovers", strings.Count(c.stderr.String(), "already connected"), 0)
}

func TestAttachSuggestsSourcesThatWork(t *testing.T) {
	t.Parallel()
	c := newCentre(t)
	for id, word := range map[string]string{"pump": "UP", "fan": "DOWN"} {
		c.connect().Retain(`plant "1"/`+id+"/link", word)
	}
	got := attach(t, c.addr)
	_, lines, found := strings.Cut(strings.TrimSuffix(got, "Watching. Press Ctrl-C to stop.\n"), "--config FILE.\n")
	if !found {
		t.Fatalf("it printed:\n%s", got)
	}
	got = attach(t, c.addr, "--config", mqtttest.WriteFile(t, filepath.Join(t.TempDir(), "sources.toml"), lines))
	if !strings.Contains(got, "Found 2 devices") || !strings.Contains(got, "1 are reporting") {
		t.Errorf("with\n%s\nit printed:\n%s", lines, got)
	}
}

func TestARemoteThatIsCutOffOrWipedIsOneIncidentAndUnknownTime(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		c := newCentre(t, defaultLimits)
		c.retainPlugs(30, 1, "Online")
		w := newWAN(t, c.addr)
		s := start(t, attachedTo(protocol, "tasmota", w.addr), alertingAtOnce)
		awaitRemote(t, s.report, true, counts(30, 0, 0))

		w.cut()
		s.awaitIncidents("remote pi 30")
		c.retainPlugs(1, 1, "Offline")
		w.mend()
		awaitRemote(t, s.report, true, counts(29, 1, 0))
		s.awaitIncidents("device plug-0 1")

		wiped := newCentre(t, defaultLimits)
		w.leadTo(wiped.addr)
		c.kill()
		awaitRemote(t, s.report, true, counts(0, 1, 29))
		s.awaitIncidents("device plug-0 1, remote pi 29")
		wiped.retainPlugs(30, 0, "Online")
		s.awaitIncidents("")
		if outages := s.api().expect(200, "GET /api/v1/outages"); strings.Count(outages, `"device"`) != 1 || !strings.Contains(outages, "plug-0") {
			t.Errorf("got the outages %s, want that of plug-0 alone", outages)
		}
	})
}

func TestAKilledGatewayCatchesUpWithItsRemote(t *testing.T) {
	t.Parallel()
	c := newCentre(t, defaultLimits)
	c.retainPlugs(30, 1, "Online")
	config := configPlus(t, remoteTable("5", c.addr, "tasmota"))
	d := serve(t, config)
	awaitRemote(t, d.report, true, counts(30, 0, 0))
	d.kill()
	c.retainPlugs(5, 1, "Offline")
	d = serve(t, config)
	awaitRemote(t, d.report, true, counts(25, 5, 0))
	d.kill()
	c.kill()
	awaitRemote(t, serve(t, config).report, false, counts(0, 0, 30))
}

func TestPublishKeepsOnlyARemotesOwnRecordsThere(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		c := newCentre(t, defaultLimits)
		c.retainPlugs(2, 1, "Offline")
		c.connect().Retain("tele/big plug/LWT", "Online")
		w := newWAN(t, c.addr)
		s := start(t, attachedTo(protocol, "tasmota", w.addr), func(cfg *gateway.Config) { cfg.Remotes[0].Publish = true })
		s.Connect("local")
		awaitPublished := func(want string) {
			t.Helper()
			awaitSlowly(t, mqtttest.Patience, func() string {
				var got []string
				for topic, payload := range c.holds("presence/#") {
					r, err := mqtttest.ParseRecord(mqtttest.Message{Topic: strings.ReplaceAll(topic, "%20", " "), Payload: payload})
					noError(t, err)
					got = append(got, fmt.Sprint(topic, " ", r.State().Reason))
				}
				slices.Sort(got)
				if strings.Join(got, ", ") != want {
					return fmt.Sprintf("the broker has %q, not %q", got, want)
				}
				return ""
			})
		}
		awaitPublished("presence/big%20plug bound, presence/plug-0 unbound, presence/plug-1 unbound")
		noError(t, s.gw.Forget("plug-0"))
		w.cut()
		s.live.Await("plug-1", offline(wire.RemoteLost, "pi"))
		noError(t, s.gw.Forget("plug-1"))
		w.mend()
		awaitPublished("presence/big%20plug bound")
		awaitRemote(t, s.report, true, counts(1, 0, 0))
		s.stop()
		awaitPublished("presence/big%20plug shutdown")
	})
}

// Over a slow link, Mosquitto drops most of a replay that is larger than its socket's buffer.
func TestAReplayThatIsCutShortIsCompletedOrReported(t *testing.T) {
	needLong(t)
	const plugs = 20_000
	for qos := range byte(2) {
		runParallel(t, fmt.Sprint("published at QoS ", qos), func(t *testing.T) {
			c := newCentre(t, defaultLimits)
			c.retainPlugs(plugs, qos, "Online"+strings.Repeat(" ", 1500))
			w := newWAN(t, c.addr)
			w.slowDown()
			s := start(t, attachedTo("5", "tasmota", w.addr))
			s.live.Close()
			var r report.Remote
			awaitSlowly(t, 5*time.Minute, func() string {
				r = s.report().Remotes[0]
				if r.CaughtUp && (r.Reporting == plugs || qos == 0 && len(r.CutShort) > 0) && r.NotReporting == 0 {
					return ""
				}
				return fmt.Sprintf("the remote is %+v", r)
			})
			t.Logf("%+v", r)
		})
	}
}

func TestARemoteOnANATSClusterFailsOver(t *testing.T) {
	nodes := startCluster(t)
	nodes[0].retainPlugs(1100, 1, "Online")
	first, second := newWAN(t, nodes[1].addr), newWAN(t, nodes[2].addr)
	s := start(t, attachedTo("3.1.1", "tasmota", first.addr, second.addr))
	r := awaitRemote(t, s.report, true, counts(1100, 0, 0))
	mqtttest.Equal(t, "incomplete filters", len(r.CutShort)+len(r.Refused), 0)

	second.cut()
	first.cut()
	awaitRemote(t, s.report, false, counts(0, 0, 1100))
	nodes[0].retainPlugs(10, 1, "Offline")
	second.mend()
	awaitRemote(t, s.report, true, counts(1090, 10, 0))
	nodes[0].retainPlugs(5, 1, "Online")
	awaitRemote(t, s.report, true, counts(1095, 5, 0))
}
