package broker_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/storage"
)

type (
	options = mqtttest.Options
	message = mqtttest.Message
	filter  = mqtttest.Subscription
	will    = mqtttest.Will
)

// A rig is a broker on loopback, and the Handler that records what it is told.
type rig struct {
	*broker.Broker
	t        *testing.T
	address  string
	feed     feed
	retained source
	sessions durable

	mu     sync.Mutex
	peers  []*peer  // in the order of Attach
	events []string // "attach 0", "detach 0", by index in peers
	log    []string
}

// start also makes the test parallel.
func start(t *testing.T, adjust ...func(*broker.Limits)) *rig {
	t.Parallel()
	r := newRig(t)
	r.serve(adjust...)
	return r
}

// newRig returns a rig that has its tables, and no broker yet.
func newRig(t testing.TB) *rig {
	store, err := storage.Open(storage.Config{
		Path:   filepath.Join(t.TempDir(), "db"),
		Tables: []storage.TableConfig{{Name: "feed", Lag: time.Hour}, {Name: "retained", Lag: time.Hour}, {Name: "sessions", Lag: time.Hour}},
	})
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	r := &rig{feed: feed{source{store.Table("feed")}}, retained: source{store.Table("retained")}}
	r.sessions.source = source{store.Table("sessions")}
	r.t, _ = t.(*testing.T)
	return r
}

// load makes a broker from the rig's tables.
func (r *rig) load(adjust ...func(*broker.Limits)) {
	limits := broker.DefaultLimits()
	for _, f := range adjust {
		f(&limits)
	}
	var err error
	r.Broker, err = broker.New(broker.Config{
		Handler: r, Feed: r.feed, Retained: r.retained, Sessions: &r.sessions, Limits: limits, Log: slog.New(slog.NewTextHandler(r, nil)),
	})
	must(r.t, err)
}

func (r *rig) serve(adjust ...func(*broker.Limits)) {
	r.load(adjust...)
	l := listen(r.t)
	r.address = l.Addr().String()
	r.Serve(l)
	r.t.Cleanup(r.closeNow)
}

func (r *rig) restart(adjust ...func(*broker.Limits)) {
	r.closeNow()
	r.serve(adjust...)
}

// Write takes the broker's log.
func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.log = append(r.log, string(p))
	return len(p), nil
}

// logged counts the lines that hold text.
func (r *rig) logged(text string) (n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, line := range r.log {
		n += min(1, strings.Count(line, text))
	}
	return n
}

func listen(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return l
}

func eachVersion(t *testing.T, test func(*testing.T, *rig, mqtttest.Version)) {
	t.Parallel()
	for _, v := range []mqtttest.Version{mqtttest.V31, mqtttest.V311, mqtttest.V5} {
		t.Run(v.String(), func(t *testing.T) { test(t, start(t), v) })
	}
}

func (r *rig) closeNow() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	r.Close(ctx)
}

// connect subscribes to "end", for [rig.rest], along with any filters.
func (r *rig) connect(o options, filters ...filter) *mqtttest.Client {
	r.t.Helper()
	c := mqtttest.Connect(r.t, r.address, o)
	if len(filters) > 0 {
		c.Subscribe(append(filters, filter{Filter: "end"})...)
	}
	return c
}

// publish returns once the messages are queued for their subscribers.
func (r *rig) publish(messages ...message) {
	r.t.Helper()
	c := r.connect(options{})
	must(r.t, c.Pipeline(len(messages), func(i int) message { return messages[i] }))
	c.Disconnect()
}

// rest returns all that c has been queued and has not read.
func (r *rig) rest(c *mqtttest.Client) []message {
	r.t.Helper()
	r.publish(message{Topic: "end"})
	return c.Until("end")
}

// expect checks [rig.rest] against messages as [brief] writes them.
func (r *rig) expect(c *mqtttest.Client, want ...string) {
	r.t.Helper()
	var got []string
	for _, m := range r.rest(c) {
		got = append(got, brief(m))
	}
	equal(r.t, "messages", got, want)
}

func brief(m message) string {
	s := fmt.Sprintf("%s=%s q%d", m.Topic, m.Payload, m.QoS)
	if m.Retain {
		s += " retain"
	}
	if m.Dup {
		s += " dup"
	}
	return s
}

// raw opens a socket and writes to it.
func (r *rig) raw(data string) net.Conn {
	nc, err := net.Dial("tcp", r.address)
	must(r.t, err)
	r.t.Cleanup(func() { _ = nc.Close() })
	must(r.t, nc.SetDeadline(time.Now().Add(mqtttest.Patience)))
	_, err = io.WriteString(nc, data)
	must(r.t, err)
	return nc
}

// answer returns all that the broker sends on a socket before it closes it.
func (r *rig) answer(data string) string {
	r.t.Helper()
	all, err := io.ReadAll(r.raw(data))
	must(r.t, err)
	return string(all)
}

// cause waits for the end of the first connection with a client id.
func (r *rig) cause(id string) broker.Cause {
	r.t.Helper()
	var causes []broker.Cause
	mqtttest.Eventually(r.t, "the Detach of "+id, func() bool {
		causes = r.peer(id).causes
		return len(causes) > 0
	})
	return causes[0]
}

// peer returns a copy of the first with a client id.
func (r *rig) peer(id string) peer {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.IndexFunc(r.peers, func(p *peer) bool { return p.ID == id }); i >= 0 {
		return *r.peers[i]
	}
	return peer{}
}

// A peer refuses the user "banned" and topics under "denied", and keeps those
// under "fleeting" from being retained. The user "waiting" waits out the test.
type peer struct {
	broker.Client
	r      *rig
	index  int
	causes []broker.Cause
	wills  int // calls of Will
}

func (r *rig) Admit(c broker.Client) (broker.Peer, error) {
	if c.User == "banned" {
		return nil, broker.ErrNotAuthorized
	}
	if c.User == "waiting" {
		<-r.t.Context().Done()
	}
	return &peer{Client: c, r: r}, nil
}

func (p *peer) User() string           { return p.Client.User }
func (*peer) MaySubscribe(string) bool { return true }
func (*peer) MayRead(string) bool      { return true }
func (*peer) Recheck() (bool, error)   { return false, nil }

func (p *peer) Attach() error {
	p.r.mu.Lock()
	defer p.r.mu.Unlock()
	p.index = len(p.r.peers)
	p.r.peers, p.r.events = append(p.r.peers, p), append(p.r.events, fmt.Sprint("attach ", p.index))
	return nil
}

func (p *peer) Detach(cause broker.Cause) {
	p.r.mu.Lock()
	defer p.r.mu.Unlock()
	p.causes, p.r.events = append(p.causes, cause), append(p.r.events, fmt.Sprint("detach ", p.index))
}

func (p *peer) Publish(m *broker.Message) error {
	if strings.HasPrefix(m.Topic, "denied") {
		return fmt.Errorf("%w: %s", broker.ErrNotAuthorized, m.Topic)
	}
	m.Retain = m.Retain && !strings.HasPrefix(m.Topic, "fleeting")
	return nil
}

func (p *peer) Will(m *broker.Message) bool {
	p.r.mu.Lock()
	defer p.r.mu.Unlock()
	p.wills++
	return p.Publish(m) == nil
}

type source struct{ *storage.Table }

func (s source) Snapshot(prefix string, exact bool) broker.Cursor {
	return cursor{s.Table.Snapshot(prefix, exact)}
}

func (s source) Get(topic string) string {
	if e := s.Table.Get(topic); e != nil {
		return e.Value
	}
	return ""
}

// A durable only counts its Syncs, each of which needs the disk.
type durable struct {
	source
	disk  sync.Mutex
	syncs atomic.Int64
}

func (d *durable) Sync() error {
	d.syncs.Add(1)
	d.disk.Lock()
	defer d.disk.Unlock()
	return nil
}

func (s source) dump() map[string]string {
	all := map[string]string{}
	for e := range s.From("") {
		all[e.Key] = e.Value
	}
	return all
}

func (s source) replace(all map[string]string) {
	for e := range s.From("") {
		s.Delete(e.Key)
	}
	for key, value := range all {
		s.Put(key, value)
	}
}

type feed struct{ source }

func (feed) Root() string                                  { return "feed" }
func (feed) AppendPayload(b []byte, e broker.Entry) []byte { return append(b, e.Value...) }

func (f feed) Follow(after, deletedAfter uint64, wake func()) broker.Follower {
	return cursor{f.Table.Follow(storage.Position{After: after, DeletedAfter: deletedAfter}, wake)}
}

type cursor struct{ *storage.Cursor }

func (c cursor) Next(buf []broker.Entry, upTo uint64) (int, error) {
	batch := make([]*storage.Entry, len(buf))
	n, err := c.Cursor.Next(batch, upTo)
	for i, e := range batch[:n] {
		buf[i] = broker.Entry{Seq: e.Seq, Topic: e.Key, Value: e.Value}
	}
	return n, err
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}

// numbered returns n messages whose payloads count from 0.
func numbered(n int, m message) []message {
	all := make([]message, n)
	for i := range all {
		all[i], all[i].Payload = m, fmt.Sprint(i)
	}
	return all
}
