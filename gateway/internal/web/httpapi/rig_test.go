package httpapi

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// A rig is a server whose connections are pipes, so it can run in a bubble.
type rig struct {
	*fake
	ledger   fakeLedger
	t        *testing.T
	server   *Server
	listener *pipeListener
	peer     string // New connections claim to come from this address.
}

func withRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{
			fake: &fake{changed: make(chan struct{}), backup: writing("zip", nil)}, t: t, peer: "127.0.0.1:1",
			listener: &pipeListener{make(chan net.Conn), make(chan struct{})},
		}
		r.ledger = fakeLedger{backend: r.fake, zone: time.UTC}
		text := func(s string) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, s) }) //nolint:errcheck // the client checks
		}
		r.server = Serve(r.listener, Config{
			Backend: r.fake, Ledger: &r.ledger, Metrics: text("metrics"), Dashboard: text("dashboard"),
			Incidents: noIncidents{},
			Hosts:     func() []string { return []string{"*.Plant.test"} },
		})
		defer r.server.Close()
		test(t, r)
	})
}

func writing(text string, err error) func(io.Writer) error {
	return func(w io.Writer) error {
		if text != "" {
			_, _ = io.WriteString(w, text) // The client checks what arrives.
		}
		return err
	}
}

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (l *pipeListener) Addr() net.Addr { return new(net.TCPAddr) }
func (l *pipeListener) Close() error   { close(l.closed); return nil }

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

type pipeEnd struct {
	net.Conn
	peer string
}

func (p pipeEnd) RemoteAddr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(p.peer))
}

func (r *rig) dial() net.Conn {
	client, server := net.Pipe()
	r.listener.conns <- pipeEnd{server, r.peer}
	return client
}

// An option changes a request.
type option func(*http.Request)

func as(user string) option { return func(r *http.Request) { r.SetBasicAuth(user, user) } }

func host(name string) option { return func(r *http.Request) { r.Host = name } }

func header(name, value string) option { return func(r *http.Request) { r.Header.Set(name, value) } }

// open sends a request such as "GET /healthz", and leaves the body unread.
func (r *rig) open(line string, options ...option) answer {
	r.t.Helper()
	method, target, _ := strings.Cut(line, " ")
	req, err := http.NewRequest(method, "http://localhost"+target, nil)
	must(r.t, err)
	for _, o := range options {
		o(req)
	}
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return r.dial(), nil },
	}
	resp, err := transport.RoundTrip(req)
	must(r.t, err)
	r.t.Cleanup(func() { resp.Body.Close() })
	return answer{Response: resp}
}

type answer struct {
	*http.Response
	text string
}

func (r *rig) expect(status int, line string, options ...option) answer {
	r.t.Helper()
	a := r.open(line, options...)
	body, err := io.ReadAll(a.Body)
	must(r.t, err)
	a.text = string(body)
	if a.StatusCode != status {
		r.t.Fatalf("%s: got %d %s, want %d", line, a.StatusCode, a.text, status)
	}
	if status >= 400 && decode[report.Failure](r.t, a).Error == "" {
		r.t.Errorf("%s: %s gives no cause", line, a.text)
	}
	return a
}

func decode[T any](t *testing.T, a answer) (v T) {
	t.Helper()
	must(t, json.Unmarshal([]byte(a.text), &v))
	return v
}

func get[T any](r *rig, target string, options ...option) T {
	r.t.Helper()
	return decode[T](r.t, r.expect(200, "GET "+target, options...))
}

// listed returns the ids on a page, joined by spaces.
func (r *rig) listed(query string, options ...option) string {
	r.t.Helper()
	var ids []string
	for _, rec := range get[report.Page](r, devicesPath+query, options...).Devices {
		ids = append(ids, rec.Device)
	}
	return strings.Join(ids, " ")
}

func up(id string) wire.Record   { return wire.Record{Device: id, IsReporting: true, IsBound: true} }
func down(id string) wire.Record { return wire.Record{Device: id, Reason: wire.Disconnected} }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}
