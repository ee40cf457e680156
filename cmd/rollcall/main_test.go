package main

import (
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strings"
	"sync"
	"testing"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/version"
	"example.com/rollcall/internal/wire"
)

// An output is what a command has written so far.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// await returns the first match of pattern, once there is one.
func (o *output) await(t *testing.T, pattern string) string {
	t.Helper()
	re := regexp.MustCompile(pattern)
	mqtttest.Eventually(t, "output matching "+pattern, func() bool { return re.MatchString(o.String()) })
	return re.FindString(o.String())
}

// A process is a command that runs inside the test.
type process struct {
	out, err  output
	interrupt func()
	done      chan struct{}
	status    int // set before done closes
}

func start(t *testing.T, args ...string) *process {
	ctx, cancel := context.WithCancel(t.Context())
	p := &process{interrupt: cancel, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.status = run(ctx, args, console{&p.out, &p.err})
	}()
	t.Cleanup(func() {
		<-p.done
		if t.Failed() {
			t.Logf("rollcall %q wrote:\n%s%s", args, &p.out, &p.err)
		}
	})
	return p
}

// exits waits for the command to end with status, having said text on either stream.
func (p *process) exits(t *testing.T, status int, text string) {
	t.Helper()
	mqtttest.Eventually(t, "the command to exit", func() bool {
		select {
		case <-p.done:
			return true
		default:
			return false
		}
	})
	if said := p.out.String() + p.err.String(); p.status != status || !strings.Contains(said, text) {
		t.Errorf("got status %d and %q; want %d and %q", p.status, said, status, text)
	}
}

func testConfig(address, dir string) gateway.Config {
	cfg := gateway.DefaultConfig()
	cfg.HTTP.Address = anyPort
	cfg.Listeners = []gateway.Listener{{Address: address}}
	cfg.Storage.Path = filepath.Join(dir, "presence.db")
	return cfg
}

// startGateway runs a gateway that stores in dir. It returns its address, and
// a function that stops it before the test ends.
func startGateway(t *testing.T, address, dir string) (string, func()) {
	t.Helper()
	g, err := gateway.Start(testConfig(address, dir), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	stop := sync.OnceFunc(func() {
		if err := g.Close(); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return g.Addrs()[0].String(), stop
}

const anyPort = "127.0.0.1:0"

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestUsageErrors(t *testing.T) {
	// Should an argument get through, the command stops at this URL, before it dials.
	const noURL = "--url=none"
	for text, args := range map[string][]string{
		"expected one of":            {},
		`did you mean "serve"`:       {"serv"},
		"not both":                   {"check", "a.toml", "--config", "b.toml"},
		"--devices must be at least": {"simulate", noURL, "--devices", "0"},
		"--duration must not be":     {"simulate", noURL, "--duration=-1s"},
		"a device id has 1 to 256":   {"watch", noURL, strings.Repeat("x", 257)},
	} {
		start(t, args...).exits(t, exitUsage, text)
	}
}

func TestVersion(t *testing.T) {
	start(t, "version").exits(t, 0, "rollcall "+version.String()+" go1.")
}

func TestCheckFindsTheConfig(t *testing.T) {
	t.Chdir(t.TempDir())
	start(t, "check").exits(t, 0, "the built-in defaults apply")
	start(t, "check", "gateway.toml").exits(t, exitFailure, "open gateway.toml")

	writeFile(t, "gateway.toml", "storage.path = 'here.db'")
	start(t, "check").exits(t, 0, "storage:  here.db")

	writeFile(t, "bad.toml", "[pool]\nmax_worker = 1\nmin_worker = 1")
	const want = `rollcall: bad.toml: unknown key "pool.max_worker"; did you mean "max_workers"?
rollcall: bad.toml: unknown key "pool.min_worker"; did you mean "min_workers"?
`
	start(t, "check", "bad.toml").exits(t, exitFailure, want)
	start(t, "check", "--config", "bad.toml").exits(t, exitFailure, want)
}

func TestServeRunsUntilInterrupted(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "gateway.toml", "http.address = ''\n[[listeners]]\naddress = '"+anyPort+"'")
	serve := start(t, "serve")
	address := serve.err.await(t, `127\.0\.0\.1:[1-9]\d*`)

	w := mqtttest.Watch(t, address, mqtttest.Options{})
	mqtttest.Connect(t, address, mqtttest.Options{ID: "pump-1"})
	w.Expect("pump-1", mqtttest.Online(""))

	serve.interrupt()
	serve.exits(t, 0, "config=gateway.toml")
	w.Expect("pump-1", mqtttest.Offline(wire.Shutdown, ""))
}

func TestOnlyTheCommandLimitsTheRuntimesMemory(t *testing.T) {
	const unchanged = -1
	before := debug.SetMemoryLimit(unchanged)
	defer debug.SetMemoryLimit(before)
	t.Chdir(t.TempDir())
	writeFile(t, "gateway.toml", "limits.memory = 536_870_912\nhttp.address = ''\n[[listeners]]\naddress = '"+anyPort+"'")

	cfg := testConfig(anyPort, t.TempDir())
	cfg.Limits.Memory = 512 << 20
	g, err := gateway.Start(cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer g.Close()
	mqtttest.Equal(t, "the limit under the library", debug.SetMemoryLimit(unchanged), before)

	serve := start(t, "serve")
	serve.err.await(t, `127\.0\.0\.1:[1-9]\d*`)
	mqtttest.Equal(t, "the limit under the command", debug.SetMemoryLimit(unchanged), 512<<20)
	serve.interrupt()
	serve.exits(t, 0, "max_devices=125000")
}

func TestClientsSayWhenNoGatewayIsRunning(t *testing.T) {
	l, err := net.Listen("tcp", anyPort)
	if err != nil {
		t.Fatal(err)
	}
	address := l.Addr().String()
	l.Close()
	for _, command := range []string{"watch", "simulate"} {
		start(t, command, "--url", "mqtt://"+address).exits(t, exitFailure, "no gateway is running at "+address)
	}
}
