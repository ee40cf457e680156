package gateway

import (
	"bufio"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func testConfig(t *testing.T) Config {
	cfg := DefaultConfig()
	cfg.Listeners = []Listener{{Address: "127.0.0.1:0", AllowAnonymous: new(true)}}
	cfg.HTTP.Address = "127.0.0.1:0"
	cfg.Storage.Path = filepath.Join(t.TempDir(), "presence.db")
	return cfg
}

func start(t *testing.T, cfg Config) (*Gateway, mqtttest.Endpoint) {
	t.Helper()
	g, err := Start(cfg, slog.New(slog.NewTextHandler(mqtttest.NewLog(t), nil)))
	must(t, err)
	t.Cleanup(func() { must(t, g.Close()) })
	return g, mqtttest.Endpoint{T: t, Addr: g.Addrs()[0].String()}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestGatewayKeepsNothingOfTheCallersConfig(t *testing.T) {
	cfg := testConfig(t)
	cfg.Presence.IgnoreClients = []string{"tool-*"}
	g, site := start(t, cfg)
	expectToolsAreIgnored := func(id string) {
		t.Helper()
		site.Connect(id)
		mqtttest.Equal(t, "devices", g.Stats().Devices, 0)
	}

	cfg.Presence.IgnoreClients[0] = "edited-after-start"
	expectToolsAreIgnored("tool-1")

	cfg.Presence.IgnoreClients[0] = "tool-*"
	must(t, g.Reload(cfg))
	cfg.Presence.IgnoreClients[0] = "edited-after-reload"
	expectToolsAreIgnored("tool-2")
}

func TestGraceDoesNotRunBeforeClientsAreLetIn(t *testing.T) {
	const grace = 20 * time.Millisecond
	cfg := testConfig(t)
	cfg.Devices = []Rule{{Match: "pump", OfflineGrace: grace}}
	g, site := start(t, cfg)
	site.Connect("pump")
	site.Watch().Expect("pump", mqtttest.Online(""))
	must(t, g.Close())

	p := newParts(cfg, slog.New(slog.DiscardHandler))
	defer func() { must(t, p.close()) }()
	must(t, p.open())
	time.Sleep(5 * grace) // A slow board can take this long to load its sessions.
	reason := func() wire.Reason {
		r, _ := p.records.Table.Get("pump")
		return r.Reason
	}
	mqtttest.Equal(t, "reason before the listeners are served", reason(), wire.Bound)
	p.serve()
	mqtttest.Eventually(t, "the grace to run out", func() bool { return reason() == wire.Shutdown })
}

func TestEventStreamStartsAfreshWhenItsViewersACLChanges(t *testing.T) {
	cfg, dir := testConfig(t), t.TempDir()
	deny := func(user, id string) {
		cfg.Auth.ACLFile = mqtttest.WriteFile(t, filepath.Join(dir, "acl"), "topic #\nuser "+user+"\ntopic deny presence/"+id+"\n")
	}
	cfg.Auth.PasswordFile = mqtttest.WriteFile(t, filepath.Join(dir, "passwords"), mqtttest.PasswordLines("ann"))
	cfg.Auth.Users = []User{{Match: "ann", Role: "observer"}}
	deny("ann", "b")
	g, site := start(t, cfg)
	watcher := site.Watch()
	connect := func(id string) {
		site.Connect(id)
		watcher.Expect(id, mqtttest.Online(""))
	}
	connect("a")
	connect("b")

	req, err := http.NewRequest(http.MethodGet, "http://"+g.HTTPAddr().String()+"/api/v1/events", nil)
	must(t, err)
	req.SetBasicAuth("ann", mqtttest.PasswordOf("ann"))
	resp, err := (&http.Client{Timeout: mqtttest.Patience}).Do(req)
	must(t, err)
	defer resp.Body.Close()
	lines := bufio.NewScanner(resp.Body)
	// expect checks the next events, each given by its name or, for a record, by its device.
	expect := func(events ...string) {
		t.Helper()
		for _, want := range events {
			got := ""
			for got == "" && lines.Scan() {
				if name, ok := strings.CutPrefix(lines.Text(), "event: "); ok && name != "presence" {
					got = name
				} else if rest, ok := strings.CutPrefix(lines.Text(), `data: {"device":"`); ok {
					got, _, _ = strings.Cut(rest, `"`)
				}
			}
			if got != want {
				t.Fatalf("got event %q, want %q", got, want)
			}
		}
	}
	expect("a", "ready")

	must(t, g.Reload(cfg)) // A reload that leaves the viewer's rights alone leaves the stream alone.
	connect("c")
	expect("c")

	deny("ann", "a")
	must(t, g.Reload(cfg))
	expect("reset", "b", "c", "ready")
}
