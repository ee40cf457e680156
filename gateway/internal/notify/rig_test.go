package notify

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
)

// A rig is a notifier that a test can reload and restart.
type rig struct {
	*Notifier
	t        *testing.T
	cfg      Config
	settings Settings
	logged   lockedText

	// receiver, if set, answers every HTTP request in memory, as synctest needs.
	receiver *receiver
}

type lockedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedText) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(b)
}

func (l *lockedText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func newRig(t *testing.T, r *receiver, channels ...Channel) *rig {
	g := &rig{t: t, receiver: r, settings: Settings{Channels: channels, Site: "plant-1", PublicURL: "https://gw.example/"}}
	g.cfg = Config{
		Dir: filepath.Join(t.TempDir(), "notify"), StoreID: "store", Problem: func() error { return nil },
		Log: slog.New(slog.NewTextHandler(&g.logged, nil)),
	}
	g.open()
	t.Cleanup(func() { g.Close() })
	return g
}

// inBubble runs a test under synctest, with a receiver that takes everything until it is told otherwise.
func inBubble(t *testing.T, channels []Channel, test func(*testing.T, *rig, *receiver)) {
	synctest.Test(t, func(t *testing.T) {
		r := new(receiver)
		test(t, newRig(t, r, channels...), r)
	})
}

func (g *rig) plan() *Plan {
	g.t.Helper()
	for _, c := range g.settings.Channels {
		c.Check(func(key, problem string) { g.t.Fatal(key, problem) })
	}
	plan, err := Load(g.settings)
	must(g.t, err)
	if g.receiver != nil {
		for _, c := range plan.channels {
			c.client.Transport = g.receiver
		}
		if plan.deadman != nil {
			plan.deadman.client.Transport = g.receiver
		}
	}
	return plan
}

func (g *rig) open() {
	n, err := Open(g.cfg, g.plan())
	must(g.t, err)
	g.Notifier = n
	g.Start()
}

func (g *rig) restart() {
	g.Close()
	g.open()
}

func (g *rig) reload(channels ...Channel) {
	g.settings.Channels = channels
	g.ApplyConfig(g.plan())
}

// state returns that of the first channel.
func (g *rig) state() report.Channel {
	var s report.Status
	g.FillStatus(&s)
	return s.Channels[0]
}

// tell enqueues notifications for the first channel. Each is written like "opened 7".
func (g *rig) tell(events ...string) {
	for _, event := range events {
		g.Enqueue(g.settings.Channels[0].Name, event, notification(event))
	}
}

// deliver enqueues for the first channel, and waits in real time until that has been sent.
func (g *rig) deliver(n report.Notification) {
	g.t.Helper()
	g.Enqueue(g.settings.Channels[0].Name, fmt.Sprint(n), n)
	mqtttest.Eventually(g.t, "an attempt", func() bool { s := g.state(); return s.Waiting == 0 || s.Error != "" })
	equal(g.t, "error", g.state().Error, "")
}

func notification(event string) report.Notification {
	var verb string
	var id uint64
	_, _ = fmt.Sscan(event, &verb, &id) // Tests write the events.
	since, device := time.Date(2026, 7, 5, 1, 2, 0, 0, time.UTC), fmt.Sprint("pump-", id)
	return report.Notification{Type: report.NotificationType("incident." + verb), Timestamp: since.Add(75 * time.Minute), Data: report.Incident{
		ID: id, Kind: report.KindDevice, Subject: device, State: report.Open, Severity: report.Warning,
		Opened: since.Add(time.Minute), Since: since, Down: 1, Devices: []string{device}, Summary: device + " lost its connection.",
	}}
}

const markup = "<!channel> *x* &amp; =?utf-8?q?x?=\r\nBcc: other@example.com\x1b\u202e"

// awkward returns an event whose every text is as long as can be, and looks like markup.
func awkward(event string) report.Notification {
	n, text := notification(event), markup+strings.Repeat(`"<é\`, 200)
	n.Data.Subject, n.Data.Name, n.Data.Summary, n.Data.Cause, n.Data.AcknowledgedBy = text, text, text, text, text
	n.Data.Devices = []string{text, text, text}
	return n
}

func numbered(verb string, n int) (events []string) {
	for id := range n {
		events = append(events, fmt.Sprint(verb, " ", id+1))
	}
	return events
}

// A request is one that a receiver got.
type request struct {
	*http.Request
	body   string
	at     time.Time
	status int
}

// event names a webhook's notification, as [rig.tell] does.
func (r request) event() string {
	var n report.Notification
	_ = json.Unmarshal([]byte(r.body), &n) // Any other body has no event.
	return fmt.Sprint(strings.TrimPrefix(string(n.Type), "incident."), " ", n.Data.ID)
}

// A receiver is a web service in memory.
type receiver struct {
	mu       sync.Mutex
	handler  func(http.ResponseWriter, request)
	requests []request
}

func (r *receiver) handle(handler func(http.ResponseWriter, request)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.handler = handler
}

func (r *receiver) answer(status int) {
	r.handle(func(w http.ResponseWriter, _ request) { w.WriteHeader(status) })
}

func (r *receiver) RoundTrip(in *http.Request) (*http.Response, error) {
	got, w := request{Request: in, at: time.Now()}, httptest.NewRecorder()
	if in.Body != nil {
		body, _ := io.ReadAll(in.Body) // It is in memory.
		got.body = string(body)
	}
	r.mu.Lock()
	handler := r.handler
	r.mu.Unlock()
	if handler != nil {
		handler(w, got)
	}
	if err := context.Cause(in.Context()); err != nil {
		return nil, err
	}
	got.status = w.Code
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests = append(r.requests, got)
	return w.Result(), nil
}

// after lets time pass, and returns the requests since the last call.
func (r *receiver) after(d time.Duration) []request {
	time.Sleep(d)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	requests := r.requests
	r.requests = nil
	return requests
}

// taken lists the events of the requests that succeeded.
func taken(requests []request) string {
	var events []string
	for _, r := range requests {
		if r.status/100 == 2 {
			events = append(events, r.event())
		}
	}
	return strings.Join(events, ", ")
}

func channelOf(t Type) []Channel {
	return []Channel{{Name: "oncall", Type: string(t), URL: "http://127.0.0.1/hook/token-in-path"}}
}

func secretFile(t *testing.T, secret string) string {
	return mqtttest.WriteFile(t, filepath.Join(t.TempDir(), "secret"), secret+"\n")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	mqtttest.Equal(t, what, got, want)
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Errorf("%v in %q", err, text)
	}
	return v
}
