package broker_test

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/eventlog"
	"example.com/rollcall/internal/mqtttest"
)

// A queueLog is a real log, which counts what the broker does with it.
type queueLog struct {
	*eventlog.Log
	dir string

	appended, read atomic.Int64 // These count bytes.
	peak           atomic.Int64 // peak is the largest that the files have been after a Sync.
	hung           atomic.Bool  // hung makes each Sync wait until it is given up.
}

// startWithLog is startInMemory for a broker that has a QueueLog.
func startWithLog(t *testing.T, adjust ...func(*broker.Limits)) *rig {
	r := newRig(t)
	r.inMemory = true
	r.addLog()
	r.serve(adjust...)
	return r
}

// addLog gives the rig's next broker a QueueLog.
func (r *rig) addLog() {
	r.queues = &queueLog{dir: filepath.Join(r.t.TempDir(), "queues")}
	r.t.Cleanup(func() { r.queues.Close(context.Background()) })
}

func withAndWithoutLog(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	t.Run("in memory", func(t *testing.T) { inBubble(t, func(t *testing.T) { test(t, startInMemory(t)) }) })
	t.Run("with a log", func(t *testing.T) { inBubble(t, func(t *testing.T) { test(t, startWithLog(t)) }) })
}

func withDisk(bytes int64) func(*broker.Limits) {
	return func(l *broker.Limits) { l.MaxStoredBytes = bytes }
}

func (q *queueLog) reopen(t *testing.T, maxBytes int64) *queueLog {
	if q.Log != nil {
		q.Close(context.Background())
	}
	var err error
	q.Log, err = eventlog.Open(eventlog.Config{Name: "log", Dir: q.dir, MaxBytes: maxBytes, Overdraft: 1 << 30, MaxMemory: math.MaxInt, Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	return q
}

// keepFilesAsTheyAre has the next broker start on a copy of the files.
func (q *queueLog) keepFilesAsTheyAre(t *testing.T) {
	synctest.Wait()
	copied := t.TempDir()
	if _, err := os.Stat(q.dir); err == nil {
		must(t, os.CopyFS(copied, os.DirFS(q.dir)))
	}
	q.dir = copied
}

func (q *queueLog) Append(records ...[]byte) uint64 {
	for _, record := range records {
		q.appended.Add(int64(len(record)))
	}
	return q.Log.Append(records...)
}

func (q *queueLog) Read(number uint64) ([]byte, error) {
	record, err := q.Log.Read(number)
	q.read.Add(int64(len(record)))
	return record, err
}

func (q *queueLog) Sync(ctx context.Context) error {
	if q.hung.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	err := q.Log.Sync(ctx)
	q.peak.Store(max(q.peak.Load(), q.Stats().Bytes))
	return err
}

func aSecondPasses() {
	time.Sleep(time.Second)
	synctest.Wait()
}

// leave makes a persistent session whose client is away.
func (r *rig) leave(id, topic string, qos byte) {
	r.t.Helper()
	r.connect(persistent(id), filter{Filter: topic, QoS: qos}).Disconnect()
}

// send publishes the messages with the numbers from first up to end, as [sized] makes them.
func (r *rig) send(topic string, first, end, size int) {
	r.t.Helper()
	for i := first; i < end; i++ {
		must(r.t, r.Publish(&broker.Message{Topic: topic, Payload: []byte(sized(topic, i, size).Payload), QoS: 2}))
	}
}

func numberOf(t *testing.T, m message) int {
	t.Helper()
	n, err := strconv.Atoi(strings.TrimSpace(m.Payload))
	must(t, err)
	return n
}

// expectNumbers checks that [rig.rest] is the messages from first up to end.
func (r *rig) expectNumbers(c *mqtttest.Client, first, end int) {
	r.t.Helper()
	got := r.rest(c)
	for i, m := range got {
		equal(r.t, fmt.Sprint("message ", i), numberOf(r.t, m), first+i)
	}
	equal(r.t, "messages", len(got), end-first)
}

func atMost(t *testing.T, what string, got, limit int64) {
	t.Helper()
	if got > limit {
		t.Fatalf("%s: got %d, want at most %d", what, got, limit)
	}
}
