package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"example.com/rollcall/internal/mqtttest"
)

// A centre is a running Mosquitto, or one node of a NATS cluster.
type centre struct {
	t    *testing.T
	addr string
	*process
}

func unusedPort(t *testing.T) int {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	defer l.Close()
	return l.Addr().(*net.TCPAddr).Port
}

// started waits for a text in the log. It returns false if the program exits
// first, as when its port was taken after it was chosen.
func (p *process) started(text string) (ok bool) {
	p.t.Helper()
	mqtttest.Eventually(p.t, "the log to say "+text, func() bool {
		select {
		case <-p.exited:
			return true
		default:
			ok = strings.Contains(p.stderr.String(), text)
			return ok
		}
	})
	return ok
}

// mosquittoProgram returns the path of Mosquitto's broker, or skips the test.
func mosquittoProgram(t *testing.T) string {
	t.Helper()
	program, err := exec.LookPath("mosquitto")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/mosquitto")
		if err != nil {
			t.Skip("mosquitto is not installed; it comes with the package of that name")
		}
	}
	return program
}

// startMosquittoCentre is open to anyone, unless settings say otherwise. With
// those that begin a second listener, that one is at the address returned.
func startMosquittoCentre(t *testing.T, settings string) (c centre, second string) {
	t.Helper()
	program := mosquittoProgram(t)
	for range 5 {
		port, other := unusedPort(t), unusedPort(t)
		// Started by root, it would change to a user that cannot read the test's files.
		text := fmt.Sprintf("per_listener_settings true\nuser root\nmax_queued_messages 1000000\nlistener %d 127.0.0.1\nallow_anonymous true\n%s\n",
			port, strings.Replace(settings, "listener\n", fmt.Sprintf("listener %d 127.0.0.1\n", other), 1))
		p := spawn(t, exec.Command(program, "-c", mqtttest.WriteFile(t, filepath.Join(t.TempDir(), "mosquitto.conf"), text)))
		if p.started(" running") {
			return centre{t, fmt.Sprint("127.0.0.1:", port), p}, fmt.Sprint("127.0.0.1:", other)
		}
	}
	t.Fatal("Mosquitto does not start")
	return
}

func newCentre(t *testing.T, settings ...string) centre {
	t.Helper()
	c, _ := startMosquittoCentre(t, strings.Join(settings, "\n"))
	return c
}

// keptIn has Mosquitto save its retained messages when it is stopped.
func keptIn(dir string) string { return "persistence true\npersistence_location " + dir + "/" }

func (c centre) stop() {
	c.t.Helper()
	if err := c.cmd.Process.Signal(os.Interrupt); err != nil {
		c.t.Skipf("no orderly stop by signal here: %v", err)
	}
	c.wait()
}

var buildNATS = sync.OnceValues(func() (program string, err error) {
	var path []byte
	for range 2 { // A run that has to build may name a file that it then removes.
		cmd := exec.Command("go", "tool", "-modfile=tools/go.mod", "-n", "nats-server")
		cmd.Dir, cmd.Stderr = "..", os.Stderr
		path, err = cmd.Output()
		if err != nil {
			return "", fmt.Errorf("build nats-server: %w", err)
		}
	}
	return strings.TrimSpace(string(path)), nil
})

const natsConfig = `server_name: node%d
listen: "127.0.0.1:-1"
jetstream { store_dir: %q }
cluster { name: centre, listen: "127.0.0.1:%d", routes: [%s] }
mqtt { listen: "127.0.0.1:-1", stream_replicas: 3 }
`

var natsListening = regexp.MustCompile(`Listening for MQTT clients on mqtt://(\S+)`)

// startCluster returns three NATS nodes that have each had a client.
func startCluster(t *testing.T) []centre {
	t.Helper()
	needLong(t)
	program, err := buildNATS()
	noError(t, err)
	for range 5 {
		if nodes := spawnCluster(t, program); nodes != nil {
			awaitLeader(t, nodes)
			for _, n := range nodes {
				n.connect().Close()
			}
			return nodes
		}
	}
	t.Fatal("NATS does not start")
	return nil
}

func spawnCluster(t *testing.T, program string) (nodes []centre) {
	ports, routes := []int{unusedPort(t), unusedPort(t), unusedPort(t)}, ""
	for _, port := range ports {
		routes += fmt.Sprintf(`"nats://127.0.0.1:%d", `, port)
	}
	for i, port := range ports {
		dir := t.TempDir()
		node, ok := spawnNode(t, program, "-c", mqtttest.WriteFile(t, filepath.Join(dir, "nats.conf"), fmt.Sprintf(natsConfig, i, dir, port, routes)))
		nodes = append(nodes, node)
		if !ok {
			for _, n := range nodes {
				n.kill()
			}
			return nil
		}
	}
	return nodes
}

func spawnNode(t *testing.T, command ...string) (node centre, ok bool) {
	node = centre{t: t, process: spawn(t, exec.Command(command[0], command[1:]...))}
	ok = node.started("Server is ready")
	if ok {
		node.addr = natsListening.FindStringSubmatch(node.stderr.String())[1]
	}
	return node, ok
}

// revive starts a killed node again, once nothing else has its port.
func (c centre) revive() (node centre) {
	mqtttest.Eventually(c.t, "the node to start again", func() (ok bool) {
		node, ok = spawnNode(c.t, c.cmd.Args...)
		return ok
	})
	return node
}

// awaitLeader spares the first client a timeout.
func awaitLeader(t *testing.T, nodes []centre) {
	mqtttest.Eventually(t, "the cluster to elect a leader", func() (elected bool) {
		for _, n := range nodes {
			elected = elected || strings.Contains(n.stderr.String(), "Self is new JetStream cluster metadata leader")
		}
		return elected
	})
}

// connect tries until a cluster is ready for clients.
func (c centre) connect() *mqtttest.Client {
	c.t.Helper()
	var conn *mqtttest.Client
	mqtttest.Eventually(c.t, "the centre to take a client", func() bool {
		var err error
		conn, err = mqtttest.Dial(c.t, c.addr, mqtttest.Options{Version: mqtttest.V311})
		return err == nil
	})
	return conn
}

func (c centre) listen(filter string) *mqtttest.Client {
	c.t.Helper()
	conn := c.connect()
	conn.Subscribe(mqtttest.Subscription{Filter: filter})
	return conn
}

// holds returns the retained payloads by topic.
func (c centre) holds(filter string) map[string]string {
	c.t.Helper()
	conn := c.listen(filter)
	defer conn.Close()
	noError(c.t, conn.Ping())
	held := map[string]string{}
	for _, m := range conn.Drain() {
		if m.Retain {
			held[m.Topic] = m.Payload
		}
	}
	return held
}
