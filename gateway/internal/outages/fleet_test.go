package outages

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/internal/wire"
)

// savedSeq returns how far the state file has read the journal.
func (r *rig) savedSeq() uint64 {
	synctest.Wait()
	file, err := os.ReadFile(filepath.Join(r.cfg.Dir, stateFile))
	r.must(err)
	s, err := decodeState(file)
	r.must(err)
	return s.seq
}

func TestTheJournalKeepsWhatTheStateFileLacks(t *testing.T) {
	withRig(t, march, func(r *rig) {
		r.days(2)
		r.outage("pump", time.Minute) // A new day begins, so the state is saved.
		synctest.Wait()
		r.outage("pump", time.Minute)
		_, _, head := r.Bounds()
		if saved := r.savedSeq(); r.Kept() != saved || saved == 0 || saved == head {
			t.Errorf("the journal keeps what follows seq %d, and the file has %d of %d", r.Kept(), saved, head)
		}
	})
}

func TestALargeStateIsNotRewrittenForFewChanges(t *testing.T) {
	withRig(t, march, func(r *rig) {
		for i := range 100 { // The outages of these long ids make the state twice saveAfterBytes.
			r.Set(fmt.Sprint(i, strings.Repeat("x", saveAfterBytes/50)), wire.Unbound)
		}
		r.whileStopped(func() {})
		flap := func(bytes int) {
			for range bytes / 128 { // The test's journal counts 64 bytes for a change.
				r.outage("pump", 0)
			}
		}
		before := r.savedSeq()
		flap(saveAfterBytes * 5 / 4)
		if r.savedSeq() != before {
			t.Error("the state was saved for fewer bytes than it takes")
		}
		flap(saveAfterBytes)
		if r.savedSeq() == before {
			t.Error("the state was never saved")
		}
	})
}

func TestAFleetThatReturnsIsNotWrittenManyTimesOver(t *testing.T) {
	withRig(t, march, func(r *rig) {
		const devices = 2000
		r.archive.mu.Lock()
		r.archive.pieceLimit = devices / 20
		r.archive.mu.Unlock()
		for _, reason := range []wire.Reason{wire.HubLost, wire.Bound} {
			for i := range devices {
				r.Set(fmt.Sprint("pump-", i), reason)
				r.Pass(time.Second)
			}
		}
		v, pieces, down := r.view(""), 0, int64(0)
		r.must(v.Read(t.Context(), Range{0, v.Now.Second()}, func(_ int, some []Piece) {
			for _, p := range some {
				pieces, down = pieces+1, down+p.Down
			}
		}))
		if pieces > 2*devices || down != devices*devices {
			t.Errorf("%d outages take %d pieces, with %d s down", devices, pieces, down)
		}
	})
}

func TestTrendCountsOnlyTheChosenDevices(t *testing.T) {
	withRig(t, march, func(r *rig) {
		for _, owner := range []string{"own", "other"} {
			r.Set(owner+"-up", wire.Bound)
			r.Set(owner+"-down", wire.Silent)
			r.Set(owner+"-awaited", wire.NeverSeen)
		}
		r.Pass(15 * time.Second)
		own := func(id string, _ wire.Labels) bool { return strings.HasPrefix(id, "own-") }
		for id, want := range map[string]string{"": "1/3", "own-up": "1/1", "other-up": "0/0", "other-awaited": "0/0"} {
			samples, err := r.archive.View(Choice{ID: id, Match: own}).Trend(t.Context(), sampleGap)
			r.must(err)
			if len(samples) != 1 || fmt.Sprint(samples[0].Reporting, "/", samples[0].Total) != want {
				t.Errorf("with the id %q the trend is %+v, want %s", id, samples, want)
			}
		}
	})
}

// BenchmarkFleetOutage reports what the book costs for each device of a fleet that drops and returns.
func BenchmarkFleetOutage(b *testing.B) {
	const devices = 1_000_000
	ids := make([]string, devices)
	for i := range ids {
		ids[i] = fmt.Sprint("pump-", i)
	}
	heap := func() float64 {
		b.StopTimer()
		defer b.StartTimer()
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / devices
	}
	for range b.N {
		a := &Archive{cfg: Config{KeepDays: 400, MaxBytes: 1 << 40, Zone: time.UTC}, pieceLimit: maxPieces, state: &state{book: newBook()}}
		a.state.timeline.start(0, march)
		empty, at := heap(), time.Duration(0)
		all := func(reason wire.Reason) {
			for _, id := range ids {
				at += 20 * time.Microsecond
				record := wire.Record{Device: id, Reason: reason, IsReporting: reason == wire.Bound, Via: "hub-1", Time: march.Add(at)}
				a.applyLocked(&records.Entry{Record: record, Seen: true, At: at})
			}
		}
		all(wire.Bound)
		b.ReportMetric(heap()-empty, "heap-B/device-up")
		all(wire.HubLost)
		b.ReportMetric(heap()-empty, "heap-B/device-down")
		all(wire.Bound)
		b.ReportMetric(float64(a.sizeLocked())/devices, "file-B/device")
	}
}
