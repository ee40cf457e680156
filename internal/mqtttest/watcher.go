package mqtttest

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/rollcall/internal/wire"
)

// A Record is a presence record as it was delivered.
type Record struct {
	wire.Record         // only Device is set if Deleted
	Deleted     bool    // the payload was empty
	Message     Message // what carried it
}

// ParseRecord decodes a message on a presence topic.
func ParseRecord(m Message) (Record, error) {
	id, ok := wire.PresenceID(m.Topic)
	if !ok {
		return Record{}, fmt.Errorf("%q is not a presence topic", m.Topic)
	}
	if m.Payload == "" {
		return Record{Record: wire.Record{Device: id}, Deleted: true, Message: m}, nil
	}
	r := Record{Message: m}
	if err := json.Unmarshal([]byte(m.Payload), &r.Record); err != nil {
		return Record{}, fmt.Errorf("decode %s %s: %w", m.Topic, m.Payload, err)
	}
	if r.Device != id {
		return Record{}, fmt.Errorf("%s carries the record of %q", m.Topic, r.Device)
	}
	return r, nil
}

// Seq returns the seq of a record's payload, or 0 if it has none. It is much
// cheaper than [ParseRecord].
func Seq(payload string) uint64 {
	_, rest, _ := strings.Cut(payload, `"seq":`)
	digits, _, _ := strings.Cut(rest, ",")
	seq, _ := strconv.ParseUint(digits, 10, 64)
	return seq
}

// A State is a record without its id, its number and its times.
type State struct {
	Reporting  bool
	Bound      bool
	Reason     wire.Reason
	Via        string
	Attributes wire.Attributes
	Flapping   bool
	Deleted    bool
}

// Online is the state of a device that is bound and reporting, through a hub
// unless via is empty.
func Online(via string) State {
	return State{Reporting: true, Bound: true, Reason: wire.Bound, Via: via}
}

// Offline is the state of a device that is neither bound nor reporting.
func Offline(reason wire.Reason, via string) State { return State{Reason: reason, Via: via} }

// With returns the state with attributes, given as compact JSON.
func (s State) With(attributes wire.Attributes) State {
	s.Attributes = attributes
	return s
}

// State returns what the record says of its device.
func (r Record) State() State {
	return State{r.IsReporting, r.IsBound, r.Reason, r.Via, r.Attributes, r.Flapping, r.Deleted}
}

func (r Record) String() string {
	if r.Deleted {
		return "(deleted)"
	}
	return r.Message.Payload
}

// A Watcher is a subscriber that keeps every presence record it is sent. It
// fails the test if a device's seq ever goes back.
type Watcher struct {
	*Client

	// Guarded by the client's lock.
	devices map[string]*history
}

type history struct {
	messages []Message // decoded on demand, to keep up with a large fleet
	seq      uint64    // the highest seen
	read     int       // how many messages Expect and Await have consumed
}

// Watch connects and subscribes, by default to presence/# at QoS 1. Messages on
// other topics go to o.OnMessage or else [Client.Next].
func Watch(t testing.TB, address string, o Options, subs ...Subscription) *Watcher {
	t.Helper()
	if len(subs) == 0 {
		subs = []Subscription{{Filter: wire.PresenceRoot + "/#", QoS: 1}}
	}
	w := Listen(t, address, o)
	for i, code := range w.Subscribe(subs...) {
		if code >= 0x80 {
			t.Fatalf("subscribe to %s: refused with %#02x", subs[i].Filter, code)
		}
	}
	return w
}

// Listen is [Watch] without the SUBSCRIBE, as for a resumed session.
func Listen(t testing.TB, address string, o Options) *Watcher {
	t.Helper()
	w := &Watcher{devices: map[string]*history{}}
	connected := make(chan struct{}) // a resumed session is sent messages at once
	defer close(connected)
	other := o.OnMessage
	o.OnMessage = func(m Message) {
		<-connected
		switch id, ok := wire.PresenceID(m.Topic); {
		case ok:
			w.update(func() { w.addLocked(id, m) })
		case other != nil:
			other(m)
		default:
			w.update(func() { w.inbox = append(w.inbox, m) })
		}
	}
	w.Client = Connect(t, address, o)
	return w
}

func (w *Watcher) addLocked(id string, m Message) {
	h := w.devices[id]
	if h == nil {
		h = new(history)
		w.devices[id] = h
	}
	h.messages = append(h.messages, m)
	if m.Payload == "" {
		return
	}
	seq := Seq(m.Payload)
	if seq < h.seq {
		w.t.Errorf("device %q went back from seq %d to %s", id, h.seq, m.Payload)
	}
	h.seq = max(h.seq, seq)
}

func (w *Watcher) parse(m Message) Record {
	w.t.Helper()
	r, err := ParseRecord(m)
	w.must("read presence", err)
	return r
}

// Devices returns the ids seen so far, sorted.
func (w *Watcher) Devices() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Sorted(maps.Keys(w.devices))
}

// History returns a device's records so far, oldest first.
func (w *Watcher) History(id string) []Record {
	w.t.Helper()
	var messages []Message
	w.mu.Lock()
	if h := w.devices[id]; h != nil {
		messages = h.messages
	}
	w.mu.Unlock()
	var records []Record
	for _, m := range messages {
		records = append(records, w.parse(m))
	}
	return records
}

// Unread returns the records of a device that have arrived but that
// [Watcher.Expect] and [Watcher.Await] have not consumed.
func (w *Watcher) Unread(id string) []Record {
	w.t.Helper()
	read := 0
	w.mu.Lock()
	if h := w.devices[id]; h != nil {
		read = h.read
	}
	w.mu.Unlock()
	return w.History(id)[read:]
}

// AwaitFunc consumes a device's records up to the first that ok accepts, and
// returns it. The description is for the failure message.
func (w *Watcher) AwaitFunc(id, description string, ok func(Record) bool) Record {
	w.t.Helper()
	return w.parse(w.AwaitMessage(id, description, func(m Message) bool { return ok(w.parse(m)) }))
}

// AwaitMessage is [Watcher.AwaitFunc] without the cost of decoding.
func (w *Watcher) AwaitMessage(id, description string, ok func(Message) bool) Message {
	for {
		var m Message
		err := w.await(func() bool {
			h := w.devices[id]
			if h == nil || h.read == len(h.messages) {
				return false
			}
			m = h.messages[h.read]
			h.read++
			return true
		})
		if err != nil {
			w.t.Helper()
			w.t.Fatalf("device %q: wait for %s: %v%s", id, description, err, w.recent(id))
		}
		if ok(m) {
			return m
		}
	}
}

// Await consumes a device's records up to the first in the wanted state.
func (w *Watcher) Await(id string, want State) Record {
	w.t.Helper()
	return w.AwaitFunc(id, fmt.Sprintf("%+v", want), func(r Record) bool { return r.State() == want })
}

// Expect consumes a device's next record, which must be in the wanted state.
func (w *Watcher) Expect(id string, want State) Record {
	w.t.Helper()
	r := w.AwaitFunc(id, fmt.Sprintf("%+v", want), func(Record) bool { return true })
	if got := r.State(); got != want {
		w.t.Fatalf("device %q:\n got %+v\nwant %+v%s", id, got, want, w.recent(id))
	}
	return r
}

// ExpectNothing checks that the devices have no record past those expected so far. It does not
// wait, so the caller first makes sure that any record would have arrived.
func (w *Watcher) ExpectNothing(ids ...string) {
	w.t.Helper()
	for _, id := range ids {
		if extra := w.Unread(id); len(extra) > 0 {
			w.t.Fatalf("device %q got %d unexpected records, first %s", id, len(extra), extra[0])
		}
	}
}

// ExpectDevices checks which devices the watcher has been told of so far. It does not wait.
func (w *Watcher) ExpectDevices(want ...string) {
	w.t.Helper()
	if got := w.Devices(); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		w.t.Fatalf("got records of %q, want %q", got, want)
	}
}

func (w *Watcher) recent(id string) string {
	w.t.Helper()
	records := w.History(id)
	var b strings.Builder
	fmt.Fprintf(&b, "\n%d records so far", len(records))
	for _, r := range records[max(0, len(records)-10):] {
		fmt.Fprintf(&b, "\n\t%.400s", r)
	}
	return b.String()
}
