package e2e

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

// MQTT 5 reason codes.
const (
	codeNotAuthorized  = 0x87
	codeQuotaExceeded  = 0x97
	codeInvalidPayload = 0x99
)

const (
	longLease  = `{"ttl":3600}`
	shortLease = `{"ttl":1}`

	// marker is the device that [site.settle] changes.
	marker = "~marker"
)

var (
	versions = []mqtttest.Version{mqtttest.V31, mqtttest.V311, mqtttest.V5}
	online   = mqtttest.Online
	offline  = mqtttest.Offline
	deleted  = mqtttest.State{Deleted: true}
)

// A site is a gateway in the test process, with a subscriber that has watched
// presence/# since it started.
type site struct {
	endpoint
	cfg     gateway.Config
	gw      *gateway.Gateway // nil while stopped
	log     *logBuffer
	live    *mqtttest.Watcher
	marking client // a tool that holds the marker
	marks   int
}

// ownConnections is how many connections a site makes for itself.
const ownConnections = 2

func start(t *testing.T, configure ...func(*gateway.Config)) *site {
	t.Helper()
	s := &site{endpoint: endpoint{t: t}, cfg: gateway.DefaultConfig(), log: newLog(t)}
	s.cfg.Listeners = []gateway.Listener{{Address: "127.0.0.1:0", Type: "tcp"}}
	s.cfg.Storage.Path = filepath.Join(t.TempDir(), "presence.db")
	s.cfg.HTTP.Address = "127.0.0.1:0"
	s.cfg.Presence.FlapCount = 0 // most tests change a device faster than any real one
	for _, f := range configure {
		f(&s.cfg)
	}
	t.Cleanup(s.stop)
	s.start()
	return s
}

// start starts the gateway again after stop, on a new port.
func (s *site) start() {
	s.t.Helper()
	gw, err := gateway.Start(s.cfg, slog.New(slog.NewTextHandler(s.log, nil)))
	if err != nil {
		s.t.Fatalf("start the gateway: %v", err)
	}
	s.gw, s.addr = gw, gw.Addrs()[0].String()
	s.live, s.marking = s.watch(), s.tool()
}

func (s *site) stop() {
	s.t.Helper()
	if s.gw == nil {
		return
	}
	if err := s.gw.Close(); err != nil {
		s.t.Errorf("close the gateway: %v", err)
	}
	s.gw = nil
}

// expect checks a device's next record, and that a late subscriber is given
// the same one.
func (s *site) expect(id string, want mqtttest.State) mqtttest.Record {
	s.t.Helper()
	r := s.live.Expect(id, want)
	if late := s.retained(id); late.Message.Payload != r.Message.Payload {
		s.t.Fatalf("a late subscriber got\n\t%s\nbut a live one\n\t%s", late, r)
	}
	return r
}

// settle returns once the events so far have been evaluated and their records
// have reached the live subscriber and the watchers given, whose filters must
// match the marker.
func (s *site) settle(watchers ...*mqtttest.Watcher) {
	s.t.Helper()
	if !slices.Contains(watchers, s.live) {
		watchers = append(watchers, s.live)
	}
	// Twice, since a new subscriber may get the first mark amid its retained records.
	for range 2 {
		s.awaitIdle()
		s.marks++
		s.marking.bind(marker, carrying(numbered(s.marks)))
		for _, w := range watchers {
			w.Await(marker, online("").With(numbered(s.marks)))
		}
	}
}

func (s *site) awaitIdle() {
	s.t.Helper()
	mqtttest.Eventually(s.t, "the pool to be idle", func() bool {
		p := s.gw.Stats().Pool
		return p.Running+p.Ready+p.Blocked == 0
	})
}

// awaitConnections waits until the gateway has n connections besides the site's
// own, and so has seen the end of all others.
func (s *site) awaitConnections(n int) {
	s.t.Helper()
	mqtttest.Eventually(s.t, fmt.Sprintf("%d connections", n), func() bool {
		return s.gw.Stats().Broker.Connections == n+ownConnections
	})
}

// expectNothing checks that the devices have no record past those expected so far.
func (s *site) expectNothing(ids ...string) {
	s.t.Helper()
	s.settle()
	for _, id := range ids {
		if extra := s.live.Unread(id); len(extra) > 0 {
			s.t.Fatalf("device %q got %d unexpected records, first %s", id, len(extra), extra[0])
		}
	}
}

// expectDevices checks which devices a watcher has been told of.
func (s *site) expectDevices(w *mqtttest.Watcher, want ...string) {
	s.t.Helper()
	s.settle(w)
	got := slices.DeleteFunc(w.Devices(), func(id string) bool { return id == marker })
	if slices.Sort(want); !slices.Equal(got, want) {
		s.t.Fatalf("got records of %q, want %q", got, want)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// run runs a parallel subtest.
func run(t *testing.T, name string, test func(t *testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}

func eachVersion(t *testing.T, test func(t *testing.T, v mqtttest.Version)) {
	for _, v := range versions {
		run(t, v.String(), func(t *testing.T) { test(t, v) })
	}
}

// refusal returns what a refused publish is answered with: MQTT 3 has no codes.
func refusal(v mqtttest.Version, code byte) byte {
	if v != mqtttest.V5 {
		return 0
	}
	return code
}

// A logBuffer keeps what a gateway or a program writes, and shows its end if
// the test fails.
type logBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func newLog(t *testing.T) *logBuffer {
	l := new(logBuffer)
	t.Cleanup(func() {
		if text := l.String(); t.Failed() && text != "" {
			t.Logf("log:\n%s", text[max(0, len(text)-4096):])
		}
	})
	return l
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.String()
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func putFile(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func fileText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func names(prefix string, n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprint(prefix, i)
	}
	return ids
}

// attributesOf returns attributes that take exactly size bytes.
func attributesOf(size int) wire.Attributes {
	return wire.Attributes(`{"a":"` + strings.Repeat("x", size-len(`{"a":""}`)) + `"}`)
}

func withRule(r gateway.Rule) func(*gateway.Config) {
	return func(cfg *gateway.Config) { cfg.Devices = append(cfg.Devices, r) }
}

// forget forgets a device that is not bound, and waits for the deletion.
func (s *site) forget(id string) {
	s.t.Helper()
	if err := s.gw.Forget(id); err != nil {
		s.t.Fatalf("forget %q: %v", id, err)
	}
	s.live.Expect(id, deleted)
}

// reload applies s.cfg, whose lists the gateway shares: replace them, do not edit them.
func (s *site) reload() {
	s.t.Helper()
	if err := s.gw.Reload(s.cfg); err != nil {
		s.t.Fatalf("reload: %v", err)
	}
}

// expectRefusals waits for a counter, which may rise just after its client has noticed.
func (s *site) expectRefusals(kind broker.Refusal, want uint64) {
	s.t.Helper()
	var got uint64
	mqtttest.Eventually(s.t, fmt.Sprintf("%d refusals for %s", want, kind), func() bool {
		got = s.gw.Stats().Broker.Refusals[kind]
		return got >= want
	})
	equal(s.t, "refusals for "+string(kind), got, want)
}
