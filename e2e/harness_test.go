package e2e

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
)

const (
	longLease  = `{"ttl":3600}`
	shortLease = `{"ttl":1}`

	// marker is the device that [site.awaitRecords] changes, to see when its record arrives.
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
	cfg gateway.Config
	// gw is nil while the site is stopped.
	gw   *gateway.Gateway
	log  *mqtttest.Log
	live *mqtttest.Watcher
	// markerTool holds the marker, and has changed it markerChanges times.
	markerTool    *mqtttest.Client
	markerChanges int
}

// ownConnections is how many connections a site makes for itself.
const ownConnections = 2

func start(t *testing.T, configure ...func(*gateway.Config)) *site {
	t.Helper()
	s := &site{endpoint: endpointAt(t, ""), cfg: gateway.DefaultConfig(), log: mqtttest.NewLog(t)}
	s.cfg.Listeners = []gateway.Listener{{Address: "127.0.0.1:0", Type: "tcp"}}
	s.cfg.Storage.Path = filepath.Join(t.TempDir(), "presence.db")
	s.cfg.HTTP.Address = "127.0.0.1:0"
	s.cfg.Presence.FlapCount = 0 // Most tests change a device faster than any real one changes.
	for _, f := range configure {
		f(&s.cfg)
	}
	t.Cleanup(s.stop)
	s.start()
	return s
}

// start starts the gateway again after stop, on a new port.
func (s *site) start() {
	s.T.Helper()
	gw, err := gateway.Start(s.cfg, slog.New(slog.NewTextHandler(s.log, nil)))
	if err != nil {
		s.T.Fatalf("start the gateway: %v", err)
	}
	s.gw, s.Addr = gw, gw.Addrs()[0].String()
	s.live, s.markerTool = s.Watch(), s.Tool()
}

func (s *site) stop() {
	s.T.Helper()
	if s.gw == nil {
		return
	}
	if err := s.gw.Close(); err != nil {
		s.T.Errorf("close the gateway: %v", err)
	}
	s.gw = nil
}

// expect checks a device's next record, and that a late subscriber is given
// the same one.
func (s *site) expect(id string, want mqtttest.State) mqtttest.Record {
	s.T.Helper()
	r := s.live.Expect(id, want)
	if late := s.RetainedRecord(id); late.Message.Payload != r.Message.Payload {
		s.T.Fatalf("a late subscriber got\n\t%s\nbut a live one\n\t%s", late, r)
	}
	return r
}

// awaitRecords returns once the events so far have been evaluated and their records
// have reached the live subscriber and the watchers given, whose filters must
// match the marker.
func (s *site) awaitRecords(watchers ...*mqtttest.Watcher) {
	s.T.Helper()
	if !slices.Contains(watchers, s.live) {
		watchers = append(watchers, s.live)
	}
	// The marker changes twice, since a new subscriber may get the first change amid
	// its retained records.
	for range 2 {
		s.awaitIdle()
		s.markerChanges++
		s.markerTool.Bind(marker, mqtttest.Carrying(mqtttest.Numbered(s.markerChanges)))
		for _, w := range watchers {
			w.Await(marker, online("").With(mqtttest.Numbered(s.markerChanges)))
		}
	}
}

func (s *site) awaitIdle() {
	s.T.Helper()
	mqtttest.Eventually(s.T, "the pool to be idle", func() bool {
		p := s.gw.Stats().Pool
		return p.Running+p.Ready+p.Blocked == 0
	})
}

// awaitConnections waits until the gateway has n connections besides the site's
// own, and so has seen the end of all others.
func (s *site) awaitConnections(n int) {
	s.T.Helper()
	mqtttest.Eventually(s.T, fmt.Sprintf("%d connections", n), func() bool {
		return s.gw.Stats().Broker.Connections == n+ownConnections
	})
}

// expectNothing checks that the devices have no record past those expected so far.
func (s *site) expectNothing(ids ...string) {
	s.T.Helper()
	s.awaitRecords()
	s.live.ExpectNothing(ids...)
}

// expectDevices checks which devices a watcher has been told of.
func (s *site) expectDevices(w *mqtttest.Watcher, want ...string) {
	s.T.Helper()
	s.awaitRecords(w)
	w.ExpectDevices(append(want, marker)...)
}

// runParallel runs a subtest beside the others.
func runParallel(t *testing.T, name string, test func(t *testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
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

func withRule(r gateway.Rule) func(*gateway.Config) {
	return func(cfg *gateway.Config) { cfg.Devices = append(cfg.Devices, r) }
}

// forget forgets a device that is not bound, and waits for the deletion.
func (s *site) forget(id string) {
	s.T.Helper()
	if err := s.gw.Forget(id); err != nil {
		s.T.Fatalf("forget %q: %v", id, err)
	}
	s.live.Expect(id, deleted)
}

// reload applies s.cfg.
func (s *site) reload() {
	s.T.Helper()
	if err := s.gw.Reload(s.cfg); err != nil {
		s.T.Fatalf("reload: %v", err)
	}
}

// expectRefusals waits for a counter, which may rise just after its client has noticed.
func (s *site) expectRefusals(kind broker.Refusal, want uint64) {
	s.T.Helper()
	var got uint64
	mqtttest.Eventually(s.T, fmt.Sprintf("%d refusals for %s", want, kind), func() bool {
		got = s.gw.Stats().Broker.Refusals[kind]
		return got >= want
	})
	mqtttest.Equal(s.T, "refusals for "+string(kind), got, want)
}
