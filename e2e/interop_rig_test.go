package e2e

import (
	"crypto/rand"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
)

var interopDir = flag.String("interop", "", "the folder into which scripts/interop has installed the real programs")

// An interopRig is the binary on a port that it keeps over restarts, for real programs to connect to.
type interopRig struct {
	daemon
	config string
	// live has watched presence/# since the last start.
	live *mqtttest.Watcher
}

// skipUnlessInstalled skips a test whose name says that it is for scripts/interop, unless that runs it.
func skipUnlessInstalled(t *testing.T) {
	t.Helper()
	if *interopDir == "" && strings.HasPrefix(t.Name(), "TestInterop") {
		t.Skip("runs real programs; use scripts/interop")
	}
}

// newInteropRig starts the binary with more tables in its config, and with files beside that.
func newInteropRig(t *testing.T, tables string, files map[string]string) *interopRig {
	t.Helper()
	skipUnlessInstalled(t)
	t.Parallel()
	dir := t.TempDir()
	for name, text := range files {
		mqtttest.WriteFile(t, filepath.Join(dir, name), text)
	}
	r := &interopRig{config: writeConfig(t, dir, fmt.Sprint("127.0.0.1:", unusedPort(t)))}
	mqtttest.WriteFile(t, r.config, fileText(t, r.config)+tables)
	r.start(t)
	return r
}

// newRigWithPresets turns on every preset, so that a test shows if one gets in another's way.
func newRigWithPresets(t *testing.T) *interopRig {
	t.Helper()
	return newInteropRig(t, presetsTable(), nil)
}

// newRigWithLogins has the logins and the ACL of the example in docs/sources.md, and the admin root.
func newRigWithLogins(t *testing.T, users ...string) *interopRig {
	t.Helper()
	const root = "[[auth.users]]\nmatch = \"root\"\nrole = \"admin\"\n"
	return newInteropRig(t, presetsTable()+docExample(t, "password_file")+root, map[string]string{
		"passwords": mqtttest.PasswordLines(append(users, "root")...),
		"acl":       docExample(t, "user zigbee2mqtt"),
	})
}

func presetsTable() string {
	return fmt.Sprintf("[presence]\nflap_count = 0\nsources = [\"%s\"]\n", strings.Join(allPresets, `", "`))
}

var codeBlock = regexp.MustCompile("(?s)```[a-z]*\n(.*?)```")

// docExample returns the first code block of docs/sources.md that holds a text.
func docExample(t *testing.T, text string) string {
	t.Helper()
	for _, block := range codeBlock.FindAllStringSubmatch(fileText(t, "../docs/sources.md"), -1) {
		if strings.Contains(block[1], text) {
			return block[1]
		}
	}
	t.Fatalf("docs/sources.md has no example with %q", text)
	return ""
}

// asRoot logs in where there are logins. Elsewhere the user name is ignored.
func asRoot() mqtttest.Options { return mqtttest.AsClient("root", "") }

func (r *interopRig) start(t *testing.T) {
	t.Helper()
	r.daemon = serve(t, r.config)
	r.live = r.WatchWith(asRoot())
}

// stop is an orderly stop.
func (r *interopRig) stop() {
	r.T.Helper()
	noError(r.T, r.cmd.Process.Signal(os.Interrupt))
	mqtttest.Equal(r.T, "exit status of the gateway", r.wait(), 0)
}

func (r *interopRig) restart() {
	r.T.Helper()
	r.stop()
	r.start(r.T)
}

// await waits until each of the devices has been in a state.
func (r *interopRig) await(want mqtttest.State, ids ...string) {
	r.T.Helper()
	for _, id := range ids {
		r.live.Await(id, want)
	}
}

// expectRecords checks which devices have a record, given as their ids in order, joined by commas.
func (r *interopRig) expectRecords(want string) {
	r.T.Helper()
	mqtttest.Eventually(r.T, "the gateway to be idle", func() bool {
		s := r.report()
		return s.Pool.Running+s.Pool.Ready+s.Pool.Blocked+s.Storage.Backlog == 0
	})
	var page report.Page
	_, body := r.fetch("/api/v1/devices")
	noError(r.T, json.Unmarshal([]byte(body), &page))
	var ids []string
	for _, record := range page.Devices {
		ids = append(ids, record.Device)
	}
	mqtttest.Equal(r.T, "devices with a record", strings.Join(ids, ", "), want)
}

func (r *interopRig) expectNoRefusals() {
	r.T.Helper()
	for _, refusal := range r.report().Broker.Refusals {
		mqtttest.Equal(r.T, "refusals for "+refusal.Kind, refusal.Count, 0)
	}
}

// awaitTool waits until the gateway lists a tool whose client id matches a regular expression.
func (r *interopRig) awaitTool(client string) {
	r.T.Helper()
	pattern := regexp.MustCompile("^" + client + "$")
	mqtttest.Eventually(r.T, "the tool "+client, func() bool {
		for _, tool := range r.report().Tools {
			if pattern.MatchString(tool.Client) {
				return true
			}
		}
		return false
	})
}

// awaitRetained waits until a topic retains a payload, at the gateway or at another broker.
func (e endpoint) awaitRetained(topic, want string) {
	e.T.Helper()
	mqtttest.Eventually(e.T, fmt.Sprintf("%s to retain %q", topic, want), func() bool {
		return mqtttest.Payloads(e.retainedMessages(topic)) == want
	})
}

func (e endpoint) url() string { return "mqtt://" + e.Addr }

func (e endpoint) hostAndPort() (host, port string) {
	host, port, _ = net.SplitHostPort(e.Addr)
	return host, port
}

// A program is a real MQTT client, or the script in testdata/interop that drives one.
type program struct {
	*process
	stdin  io.Writer
	stdout *mqtttest.Log
}

// startProgram gives the program a home folder of its own, so that it reads none of the user's settings.
func startProgram(t *testing.T, cmd *exec.Cmd) program {
	t.Helper()
	cmd.Dir = t.TempDir()
	cmd.Env = append(cmd.Env, "HOME="+cmd.Dir)
	stdin, err := cmd.StdinPipe()
	noError(t, err)
	stdout := mqtttest.NewLog(t)
	cmd.Stdout = stdout
	return program{spawn(t, cmd), stdin, stdout}
}

func driverPath(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("testdata", "interop", name))
	noError(t, err)
	return path
}

func npmPath(elements ...string) string {
	return filepath.Join(*interopDir, "npm", "node_modules", filepath.Join(elements...))
}

func nodeCommand(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(*interopDir, "node", "bin", "node"), args...)
	cmd.Env = []string{"NODE_PATH=" + npmPath()}
	return cmd
}

// startDriver runs a script that connects to e.
func startDriver(e endpoint, script string, args ...string) program {
	e.T.Helper()
	return startProgram(e.T, nodeCommand(append([]string{driverPath(e.T, script), e.url()}, args...)...))
}

// tell gives a driver a command.
func (p program) tell(line string) {
	p.t.Helper()
	_, err := fmt.Fprintln(p.stdin, line)
	noError(p.t, err)
}

// awaitOutput waits until the program has printed a text so many times.
func (p program) awaitOutput(text string, times int) {
	p.t.Helper()
	mqtttest.Eventually(p.t, fmt.Sprintf("%v to print %q %d times", p.cmd.Args[1:], text, times), func() bool {
		return strings.Count(p.stdout.String(), text) >= times
	})
}

// awaitStart waits for the text with which a large program says that it is running. On a
// busy machine, loading one can take longer than [mqtttest.Patience].
func (p program) awaitStart(text string) {
	p.t.Helper()
	timeout := time.After(3 * time.Minute)
	for !strings.Contains(p.stdout.String(), text) {
		select {
		case <-p.exited:
			p.t.Fatalf("%v exited with status %d", p.cmd.Args[1:], p.wait())
		case <-timeout:
			p.t.Fatalf("%v does not start", p.cmd.Args[1:])
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// bridgeID is the client id of the bridge that [eachBridge] starts.
const bridgeID = "shed"

// eachBridge runs a test with a Mosquitto whose bridge to the gateway has "topic # both",
// for each version of MQTT.
func eachBridge(t *testing.T, test func(r *interopRig, far bridgedBroker)) {
	skipUnlessInstalled(t)
	t.Parallel()
	for _, version := range []string{"mqttv311", "mqttv50"} {
		t.Run(version, func(t *testing.T) {
			r := newRigWithPresets(t)
			far := startBridge(r.endpoint, t.TempDir(), fmt.Sprintf("remote_clientid %s\nrestart_timeout 1\nbridge_protocol_version %s", bridgeID, version))
			r.await(online(""), bridgeID)
			test(r, far)
		})
	}
}

// awaitCrossing returns once all that the gateway had for the bridge has reached its broker,
// and all that the broker had has reached the gateway.
func (r *interopRig) awaitCrossing(far bridgedBroker) {
	r.T.Helper()
	for _, ends := range [][2]endpoint{{far.endpoint, r.endpoint}, {r.endpoint, far.endpoint}} {
		from, to := ends[0].Tool(), ends[1].Tool()
		mark := "crossing/" + rand.Text()
		to.SubscribeTo(mark)
		from.Retain(mark, "x")
		to.Next()
	}
}
