package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"example.com/rollcall/internal/wire"
)

// mayLose is how long before a cut a retained or queued message may be lost. The gateway
// promises one second. The other is for the commit itself, on an emulated processor.
const mayLose = 2 * time.Second

// A witness remembers what clients saw, over all runs, and holds the gateway to it.
// Each payload carries a number, and later ones carry higher numbers.
type witness struct {
	mu      sync.Mutex
	number  int
	cutAt   time.Time
	loading bool // loading is false from a cut until all that came back has been checked.

	records map[string]record
	// lastSeq is the highest seen, and seqAtCut what that was at the last cut.
	lastSeq, seqAtCut uint64
	// states holds the values of each retained topic since the last check, oldest first.
	states map[string][]sighting
	// queued holds the acknowledged messages that the persistent session has yet to get.
	queued map[int]time.Time

	// These hold what has come back since the last cut.
	recordsBack map[string]bool
	statesBack  map[string]int
	lastQueued  int

	outcome
}

// An outcome is what a witness has counted.
type outcome struct {
	recordsSeen, statesSeen, queuedAcked         int
	recordsChecked, statesChecked, queuedChecked int
	queuedLost, queuedAgain                      int
	oldestStateLost, oldestQueuedLost            time.Duration

	// broken counts each kind of broken promise.
	broken map[string]int
}

type record struct {
	wire.Record
	n int
}

type sighting struct {
	n  int
	at time.Time
}

func newWitness() *witness {
	return &witness{
		records: map[string]record{}, states: map[string][]sighting{}, queued: map[int]time.Time{},
		recordsBack: map[string]bool{}, statesBack: map[string]int{}, outcome: outcome{broken: map[string]int{}},
	}
}

// next returns a number that is higher than all before it.
func (w *witness) next() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.number++
	return w.number
}

// fail counts a broken promise, and prints the first few of each kind.
func (w *witness) fail(kind, detail string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failLocked(kind, detail)
}

func (w *witness) failLocked(kind, detail string) {
	w.broken[kind]++
	if w.broken[kind] <= 3 {
		fmt.Printf("BROKEN: %s: %s\n", kind, detail)
	}
}

func (w *witness) sawRecord(_ string, payload []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var r record
	var attributes struct{ N int }
	if json.Unmarshal(payload, &r.Record) != nil || r.Attributes != "" && json.Unmarshal([]byte(r.Attributes), &attributes) != nil {
		w.failLocked("a record is damaged", string(payload))
		return
	}
	r.n = attributes.N
	old := w.records[r.Device]
	check := func(ok bool, kind string) {
		if !ok {
			w.failLocked(kind, fmt.Sprintf("%s after %s", payload, old.AppendJSON(nil)))
		}
	}
	check(r.Seq >= old.Seq && r.n >= old.n, "a record went back")
	check(r.Seq != old.Seq || r == old, "a record changed under the same seq")
	switch leased := strings.HasPrefix(r.Device, leasedPrefix); {
	case w.loading:
		check(r.Seq > w.seqAtCut, "seq went back")
		w.recordsSeen++
	case leased:
		check(r.IsReporting, "a lease was lost")
	case r.Device != sessionID: // That client connects during the check.
		check(!r.IsReporting, "a device is reporting without a connection")
	}
	w.records[r.Device], w.recordsBack[r.Device], w.lastSeq = r, true, max(w.lastSeq, r.Seq)
}

func (w *witness) sawState(topic string, payload []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	n, err := strconv.Atoi(string(payload))
	switch {
	case err != nil:
		w.failLocked("a retained message is damaged", fmt.Sprintf("%s is %q", topic, payload))
	case w.loading:
		w.states[topic] = append(w.states[topic], sighting{n, time.Now()})
		w.statesSeen++
	default:
		w.statesBack[topic] = n
	}
}

func (w *witness) sawAck(n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queued[n] = time.Now()
	w.queuedAcked++
}

// sawQueued allows a message to come again, as QoS 1 does, but no new one out of order.
func (w *witness) sawQueued(n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, awaited := w.queued[n]
	switch {
	case awaited && n < w.lastQueued:
		w.failLocked("queued messages are out of order", fmt.Sprint(n, " after ", w.lastQueued))
	case n <= w.lastQueued:
		w.queuedAgain++
	}
	if awaited {
		w.queuedChecked++
	}
	delete(w.queued, n)
	w.lastQueued = max(w.lastQueued, n)
}

// cut is called once the clients of a run are closed.
func (w *witness) cut(at time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cutAt, w.loading, w.seqAtCut = at, false, w.lastSeq
	clear(w.recordsBack)
	clear(w.statesBack)
}

// allBack reports whether every device, and every retained topic that must have survived, has come back.
func (w *witness) allBack() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for topic, seen := range w.states {
		if w.statesBack[topic] == 0 && w.cutAt.Sub(seen[0].at) > mayLose {
			return false
		}
	}
	return len(w.recordsBack) == len(w.records)
}

// judge compares what has come back with what was seen before the cut. The load then starts.
func (w *witness) judge() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for device := range w.records {
		w.recordsChecked++
		if !w.recordsBack[device] {
			w.failLocked("a record was lost", device)
			delete(w.records, device)
		}
	}
	for topic, seen := range w.states {
		w.statesChecked++
		if i := slices.IndexFunc(seen, func(s sighting) bool { return s.n > w.statesBack[topic] }); i >= 0 {
			w.lostLocked("a retained message was lost", seen[i], &w.oldestStateLost)
		}
	}
	clear(w.states)
	for topic, n := range w.statesBack {
		w.states[topic] = []sighting{{n, time.Now()}}
	}
	for n, at := range w.queued {
		w.queuedLost++
		w.lostLocked("a queued message was lost", sighting{n, at}, &w.oldestQueuedLost)
	}
	clear(w.queued)
	w.loading = true
}

func (w *witness) lostLocked(kind string, s sighting, oldest *time.Duration) {
	age := w.cutAt.Sub(s.at).Round(time.Millisecond)
	*oldest = max(*oldest, age)
	if age > mayLose {
		w.failLocked(kind, fmt.Sprintf("number %d, from %v before the cut", s.n, age))
	}
}
