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
	"testing/synctest"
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

// MQTT 5 reason codes.
const (
	codeNotAuthorized  = 0x87
	codePacketTooLarge = 0x95
	codeQuotaExceeded  = 0x97
)

// A rig is a broker, and the Handler that records what the broker tells it.
type rig struct {
	*broker.Broker
	t        *testing.T
	inMemory bool // inMemory is set if the clients use no real sockets.
	address  string
	dial     func(address string) (net.Conn, error)
	feed     feed
	retained source
	sessions durable
	queues   *queueLog // queues is nil unless the test has asked for a log.

	// panicIn names the method of the Handler, Peer or Store that panics at its next call.
	panicIn atomic.Value
	// duringAdmit, if set, is called by each Admit.
	duringAdmit atomic.Pointer[func(broker.Client)]
	// duringDetach, if set, is called by each Detach.
	duringDetach atomic.Pointer[func()]
	catchingUp   atomic.Bool

	mu     sync.Mutex
	peers  []*peer  // peers is in the order of Attach.
	events []string // An event is "attach" or "detach", and an index in peers.
	log    []string
}

// start serves on a loopback port, and makes the test parallel. It suits a test that
// never waits for time to pass.
func start(t *testing.T, adjust ...func(*broker.Limits)) *rig {
	t.Parallel()
	r := newRig(t)
	r.serve(adjust...)
	return r
}

// inBubble runs a parallel test on the clock of synctest.
func inBubble(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	synctest.Test(t, test)
}

// startInMemory is start for a test that runs inBubble.
func startInMemory(t *testing.T, adjust ...func(*broker.Limits)) *rig {
	r := newRig(t)
	r.inMemory = true
	r.serve(adjust...)
	return r
}

// newRig returns a rig that has its tables, and no broker yet.
func newRig(t testing.TB) *rig {
	store, err := storage.Open(storage.Config{
		Path:   filepath.Join(t.TempDir(), "db"),
		Tables: []storage.TableConfig{{Name: "feed"}, {Name: "retained", Lag: time.Hour}, {Name: "sessions", Lag: time.Hour}},
	})
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	r := &rig{feed: feed{source{store.Table("feed")}, store}, retained: source{store.Table("retained")}}
	r.sessions.source = source{store.Table("sessions")}
	r.sessions.beforeSync = func() { r.maybePanic("Sync") }
	r.t, _ = t.(*testing.T)
	return r
}

// load makes a broker from the rig's tables.
func (r *rig) load(adjust ...func(*broker.Limits)) {
	limits := broker.DefaultLimits()
	for _, f := range adjust {
		f(&limits)
	}
	var queues broker.QueueLog
	if r.queues != nil {
		queues = r.queues.reopen(r.t, limits.MaxStoredBytes)
	}
	var err error
	r.Broker, err = broker.New(broker.Config{
		Handler: r, Feed: r.feed, Retained: r.retained, Sessions: &r.sessions, Limits: limits, Log: slog.New(slog.NewTextHandler(r, nil)),
		CatchingUp: r.catchingUp.Load, Queues: queues, ParkIdle: true,
	})
	must(r.t, err)
}

func (r *rig) serve(adjust ...func(*broker.Limits)) {
	r.load(adjust...)
	r.Serve(r.listen())
	r.t.Cleanup(r.closeNow)
}

// listen opens a listener, to which the rig's clients connect from now on.
func (r *rig) listen() net.Listener {
	if r.inMemory {
		l := mqtttest.NewListener()
		r.dial = l.Dial
		return l
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(r.t, err)
	r.address = l.Addr().String()
	r.dial = func(address string) (net.Conn, error) { return net.Dial("tcp", address) }
	return l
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

// eachVersion runs a test for each version of MQTT, inBubble and with a rig of its own.
func eachVersion(t *testing.T, test func(*testing.T, *rig, mqtttest.Version), adjust ...func(*broker.Limits)) {
	t.Parallel()
	for _, v := range []mqtttest.Version{mqtttest.V31, mqtttest.V311, mqtttest.V5} {
		t.Run(v.String(), func(t *testing.T) {
			inBubble(t, func(t *testing.T) { test(t, startInMemory(t, adjust...), v) })
		})
	}
}

// codeIn returns the code that a client of version v gets.
func codeIn(v mqtttest.Version, v5, v3 byte) byte {
	if v == mqtttest.V5 {
		return v5
	}
	return v3
}

func (r *rig) closeNow() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	r.Close(ctx)
}

// connect subscribes to any filters and, with them, to the topic "end" for [rig.rest].
func (r *rig) connect(o options, filters ...filter) *mqtttest.Client {
	r.t.Helper()
	o.Dial = r.dial
	c := mqtttest.Connect(r.t, r.address, o)
	if len(filters) > 0 {
		c.Subscribe(append(filters, filter{Filter: "end"})...)
	}
	return c
}

// refused returns the code in the CONNACK that refuses a client.
func (r *rig) refused(o options) byte {
	r.t.Helper()
	o.Dial = r.dial
	return mqtttest.Refused(r.t, r.address, o)
}

// expectRefusals checks a counter. It needs a test that runs inBubble.
func (r *rig) expectRefusals(kind broker.Refusal, want uint64) {
	r.t.Helper()
	synctest.Wait()
	equal(r.t, "refusals for "+string(kind), r.Stats().Refusals[kind], want)
}

// publish returns once the messages are queued for their subscribers.
func (r *rig) publish(messages ...message) {
	r.t.Helper()
	c := r.connect(options{})
	must(r.t, c.Pipeline(len(messages), func(i int) message { return messages[i] }))
	c.Disconnect()
}

// rest returns all the messages for c that it has not read. The Feed's messages do not
// wait in the queue, so they are sure to be among them only if the test runs inBubble.
func (r *rig) rest(c *mqtttest.Client) []message {
	r.t.Helper()
	if r.inMemory {
		synctest.Wait()
	}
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
	nc, err := r.dial(r.address)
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

// peer returns a copy of the first peer that has a client id.
func (r *rig) peer(id string) peer {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.IndexFunc(r.peers, func(p *peer) bool { return p.ID == id }); i >= 0 {
		return *r.peers[i]
	}
	return peer{}
}

func (r *rig) maybePanic(method string) {
	planned := r.panicIn.CompareAndSwap(method, "")
	if planned {
		panic("a bug in " + method)
	}
}

// A peer refuses topics under "denied", and keeps those under "fleeting" from being retained.
type peer struct {
	broker.Client
	r      *rig
	index  int
	causes []broker.Cause
	wills  int // wills counts the calls of Will.
}

// Admit refuses the user "banned", and keeps the user "waiting" waiting until the test ends.
func (r *rig) Admit(c broker.Client) (broker.Peer, error) {
	r.maybePanic("Admit")
	if f := r.duringAdmit.Load(); f != nil {
		(*f)(c)
	}
	if c.User == "banned" {
		return nil, broker.ErrNotAuthorized
	}
	if c.User == "waiting" {
		<-r.t.Context().Done()
	}
	return &peer{Client: c, r: r}, nil
}

func (p *peer) User() string { return p.Client.User }

func (p *peer) MaySubscribe(string) bool {
	p.r.maybePanic("MaySubscribe")
	return true
}

func (p *peer) MayRead(string) bool {
	p.r.maybePanic("MayRead")
	return true
}

func (p *peer) Recheck() (bool, error) {
	p.r.maybePanic("Recheck")
	return false, nil
}

func (p *peer) Attach() error {
	p.r.maybePanic("Attach")
	p.r.mu.Lock()
	defer p.r.mu.Unlock()
	p.index = len(p.r.peers)
	p.r.peers, p.r.events = append(p.r.peers, p), append(p.r.events, fmt.Sprint("attach ", p.index))
	return nil
}

func (p *peer) Detach(cause broker.Cause) {
	if f := p.r.duringDetach.Load(); f != nil {
		(*f)()
	}
	p.r.mu.Lock()
	defer p.r.mu.Unlock()
	p.causes, p.r.events = append(p.causes, cause), append(p.r.events, fmt.Sprint("detach ", p.index))
	p.r.maybePanic("Detach")
}

func (p *peer) Publish(m *broker.Message) error {
	p.r.maybePanic("Publish")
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
	p.r.maybePanic("Will")
	return p.Publish(m) == nil
}

type source struct{ *storage.Table }

func (s source) Snapshot(prefix string, exact bool) broker.Cursor {
	return cursor{s.Table.Snapshot(prefix, exact)}
}

func (s source) Search(seek func(string) (string, bool)) broker.Cursor {
	return cursor{s.Table.Search(seek)}
}

func (s source) Get(topic string) string {
	if e := s.Table.Get(topic); e != nil {
		return e.Value
	}
	return ""
}

// A durable counts the calls of Sync, which do not reach the disk.
type durable struct {
	source
	beforeSync func()
	syncs      atomic.Int64
}

func (d *durable) Sync() error {
	d.syncs.Add(1)
	d.beforeSync()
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

type feed struct {
	source
	store *storage.Store
}

// set changes a topic, and waits until subscribers can read the change. An empty value deletes.
func (r *rig) set(topic, value string) {
	r.t.Helper()
	r.feed.Put(topic, value)
	must(r.t, r.feed.store.Sync())
}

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
