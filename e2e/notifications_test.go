package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
)

// An inbox is a web service that notes what it is sent, once for each webhook-id.
type inbox struct {
	t   *testing.T
	url string
	// isDown makes it answer 503.
	isDown atomic.Bool

	mu  sync.Mutex
	ids []string
	got []string
}

// newInbox starts an inbox, which notes what describe makes of each request.
func newInbox(t *testing.T, describe func(body []byte, h http.Header) (string, error)) *inbox {
	in := &inbox{t: t}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // The gateway was killed while it sent this.
		}
		text, err := describe(body, r.Header)
		if err != nil {
			t.Errorf("%v in %s", err, body)
		}
		in.mu.Lock()
		defer in.mu.Unlock()
		if in.isDown.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		if id := r.Header.Get("webhook-id"); id == "" || !slices.Contains(in.ids, id) {
			in.ids, in.got = append(in.ids, id), append(in.got, text)
		}
	}))
	t.Cleanup(server.Close)
	in.url = server.URL
	return in
}

// await waits until the inbox has noted just this, not counting a note that repeats the one before.
func (in *inbox) await(want ...string) {
	in.t.Helper()
	mqtttest.Eventually(in.t, fmt.Sprintf("%q", want), func() bool {
		in.mu.Lock()
		defer in.mu.Unlock()
		return slices.Equal(slices.Compact(slices.Clone(in.got)), want)
	})
}

func (in *inbox) count() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.got)
}

var webhookSecret = "whsec_" + strings.Repeat("A", 44)

// configWithWebhook writes a config under which a signed webhook is told of a device that has been down for a second.
func configWithWebhook(t *testing.T, url string) string {
	config := configPlus(t, fmt.Sprintf(`
[[alerts]]
after = "1s"
clear_after = "0s"
notify = ["hook"]

[[notify]]
name = "hook"
type = "webhook"
url = %q
secret_file = "hook.secret"
`, url))
	mqtttest.WriteFile(t, filepath.Join(filepath.Dir(config), "hook.secret"), webhookSecret)
	return config
}

func TestSignedWebhookOutlastsADeadReceiverAndAKill(t *testing.T) {
	t.Parallel()
	verifier, err := standardwebhooks.NewWebhook(webhookSecret)
	noError(t, err)
	hook := newInbox(t, func(body []byte, h http.Header) (string, error) {
		var n report.Notification
		if err := verifier.Verify(body, h); err != nil {
			return "", err
		}
		err := json.Unmarshal(body, &n)
		return fmt.Sprintf("%s %d %s %d", n.Type, n.Data.ID, n.Data.Subject, n.Data.Down), err
	})
	config := configWithWebhook(t, hook.url)
	connect := func(d daemon) *mqtttest.Client {
		hub := d.Connect("hub")
		for _, id := range names("pump", 20) {
			hub.Bind(id, "")
		}
		return hub
	}

	hook.isDown.Store(true)
	d := serve(t, config)
	connect(d).Reset()
	hook.await("incident.opened 1 hub 21")
	d.kill()
	d.wait()

	// A long after keeps a slow machine from giving the last pumps incidents of their own.
	mqtttest.WriteFile(t, config, strings.Replace(fileText(t, config), `after = "1s"`, `after = "1h"`, 1))
	hook.isDown.Store(false)
	d = serve(t, config)
	mqtttest.Eventually(t, "the opening to be delivered", func() bool { return d.report().Channels[0].Sent == 1 })
	connect(d)
	hook.await("incident.opened 1 hub 21", "incident.resolved 1 hub 21")
	hook.mu.Lock()
	defer hook.mu.Unlock()
	mqtttest.Equal(t, "webhook ids", len(hook.ids), 2)
}

// alerting has a channel told at once of the pumps, and of the gateway's own trouble.
func alerting(channel gateway.Channel) func(*gateway.Config) {
	return func(cfg *gateway.Config) {
		channel.Name = "oncall"
		cfg.Notify, cfg.Incidents.Notify = []gateway.Channel{channel}, []string{"oncall"}
		now := new(time.Duration(0))
		cfg.Alerts = []gateway.Alert{
			{Match: "pump-*", After: now, ClearAfter: now, Notify: []string{"oncall"}},
			{After: now, ClearAfter: now, Severity: "off"},
		}
	}
}

func TestRestoreEndsTheAlertsOfIncidentsThatItUndid(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	firing := map[string]bool{}
	alertmanager := newInbox(t, func(body []byte, _ http.Header) (string, error) {
		var alerts []struct {
			Labels map[string]string
			EndsAt time.Time
		}
		err := json.Unmarshal(body, &alerts)
		mu.Lock()
		defer mu.Unlock()
		for _, a := range alerts {
			firing[a.Labels["subject"]] = a.EndsAt.IsZero()
		}
		return fmt.Sprint(firing), err
	})
	s := start(t, alerting(gateway.Channel{Type: "alertmanager", URL: alertmanager.url}))
	s.Connect("pump-1").Reset()
	alertmanager.await("map[pump-1:true]")
	path := mqtttest.WriteFile(t, filepath.Join(t.TempDir(), "backup.zip"), s.api().expect(200, "GET /api/v1/backup"))
	s.Connect("pump-2").Reset()
	alertmanager.await("map[pump-1:true]", "map[pump-1:true pump-2:true]")
	s.stop()

	backup, err := os.Open(path)
	noError(t, err)
	defer backup.Close()
	noError(t, gateway.Restore(s.cfg, backup, slog.New(slog.DiscardHandler)))
	s.start()
	alertmanager.await("map[pump-1:true]", "map[pump-1:true pump-2:true]", "map[pump-1:true pump-2:false]")
}

func TestFailingNotificationLogIsItselfTold(t *testing.T) {
	t.Parallel()
	hook := newInbox(t, func(body []byte, _ http.Header) (string, error) {
		var n report.Notification
		err := json.Unmarshal(body, &n)
		return fmt.Sprintf("%s %s %d", n.Type, n.Data.Subject, n.Data.Down), err
	})
	s := start(t)
	// The log makes its folder when it first writes, which a file of that name prevents.
	obstacle := mqtttest.WriteFile(t, s.cfg.Storage.Path+".notify", "")
	alerting(gateway.Channel{Type: "webhook", URL: hook.url})(&s.cfg)
	s.reload()
	hook.await("incident.opened storage 0")
	s.Connect("pump-1").Reset()
	hook.await("incident.opened storage 0", "incident.opened pump-1 1")
	noError(t, os.Remove(obstacle))
	hook.await("incident.opened storage 0", "incident.opened pump-1 1", "incident.resolved storage 0")
}
