package outages

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/outages/outagestest"
	"example.com/rollcall/internal/pack"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

const hour = time.Hour

var (
	march = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	quiet = slog.New(slog.DiscardHandler)
)

// A rig is an archive over a journal that the test writes.
type rig struct {
	*outagestest.Journal
	t       *testing.T
	cfg     Config
	archive *Archive
}

func withRig(t *testing.T, wall time.Time, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Journal: outagestest.NewJournal(wall), t: t}
		r.cfg = Config{Dir: filepath.Join(t.TempDir(), "outages"), KeepDays: 400, MaxBytes: 1 << 30, Zone: time.UTC}
		r.open()
		defer func() { r.archive.Close() }()
		test(r)
	})
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) open() {
	r.t.Helper()
	archive, err := Open(r.cfg, r.Journal, quiet)
	r.must(err)
	r.archive = archive
	synctest.Wait()
}

// whileStopped restarts the archive.
func (r *rig) whileStopped(do func()) {
	r.archive.Close()
	do()
	r.open()
}

// outage has a device go down now, and come back after a while.
func (r *rig) outage(id string, length time.Duration) {
	r.Set(id, wire.Silent)
	r.Pass(length)
	r.Set(id, wire.Bound)
}

// days gives the pump an hour's outage at the start of each of some days.
func (r *rig) days(n int) {
	for range n {
		r.outage("pump", hour)
		r.Pass(23 * hour)
	}
	synctest.Wait()
}

func (r *rig) view(id string) *View {
	return r.archive.View(Choice{ID: id, Match: func(string, wire.Labels) bool { return true }})
}

func (r *rig) list(id string) []report.DeviceOutage {
	r.t.Helper()
	page, err := r.view(id).List(r.t.Context(), Listing{Limit: 1000})
	r.must(err)
	return page.Outages
}

// expect checks the start and the length of the pump's outages, newest first.
func (r *rig) expect(want ...string) {
	r.t.Helper()
	var got []string
	for _, o := range r.list("pump") {
		got = append(got, fmt.Sprint(o.Start.Round(time.Second).Format("2006-01-02 15:04 "), time.Duration(o.Seconds)*time.Second))
		if !o.End.IsZero() && o.End.Before(o.Start.Time) {
			r.t.Errorf("%+v ends before it starts", o)
		}
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("got the outages %q, want %q", got, want)
	}
}

func (r *rig) expectUnknown(id string, want time.Duration) {
	r.t.Helper()
	var got time.Duration
	v := r.view(id)
	r.must(v.Read(r.t.Context(), Range{0, v.Now.Second()}, func(_ int, pieces []Piece) {
		for _, p := range pieces {
			got += time.Duration(p.Unknown) * time.Second
		}
	}))
	if got != want {
		r.t.Errorf("%s has %v unknown, want %v", id, got, want)
	}
}

func (r *rig) segmentFiles() []string {
	names, err := filepath.Glob(filepath.Join(r.cfg.Dir, "*.seg"))
	r.must(err)
	return names
}

func TestAFlappingDeviceIsFoldedAndKeepsItsSeconds(t *testing.T) {
	withRig(t, march, func(r *rig) {
		flap := func(n int) {
			for range n {
				r.outage("pump", 3*time.Second)
				r.Pass(time.Second)
			}
		}
		flap(300)
		r.whileStopped(func() {})
		flap(200)
		r.outage("pump", hour)
		r.Pass(24 * hour)
		flap(1)
		list := r.list("pump")
		if len(list) != 103 || list[0].Count != 0 || list[1].Seconds != 3600 || list[2].Count != 400 || list[2].Seconds != 1200 {
			t.Errorf("got %d outages, the newest being %+v", len(list), list[:3])
		}
	})
}

func TestAnOutageHasTheTimesOfItsRecords(t *testing.T) {
	withRig(t, march, func(r *rig) {
		r.Pass(hour)
		r.Step(7 * time.Millisecond) // The two clocks are never read at quite the same moment.
		r.Set("pump", wire.Silent)
		start, _ := r.Now()
		r.Pass(24 * hour)
		r.Step(-9 * time.Millisecond)
		r.Set("pump", wire.Bound)
		end, _ := r.Now()
		r.whileStopped(func() { r.Step(hour) })
		if o := r.list("pump")[0]; !o.Start.Equal(start) || !o.End.Equal(end) {
			t.Errorf("got %+v, want it from %v to %v", o, start, end)
		}
	})
}

func TestUnknownTimeNeitherEndsAnOutageNorCountsInIt(t *testing.T) {
	withRig(t, march, func(r *rig) {
		for range 600 {
			r.Set("pump", wire.Strategy)
			r.Pass(time.Second)
			r.Set("pump", wire.StrategyError)
			r.Pass(2 * time.Second)
		}
		r.Set("pump", wire.Bound)
		r.expect("2026-03-01 00:00 10m0s")
		r.expectUnknown("pump", 20*time.Minute)
		if n := len(r.view("pump").Devices[0].recent); n > foldAfter+10 {
			t.Errorf("the outage takes %d pieces", n)
		}
	})
}

func TestAClockStepMakesNoNegativeOutage(t *testing.T) {
	const year = 365 * 24 * hour
	t.Run("set back by an hour", func(t *testing.T) {
		withRig(t, march.Add(12*hour), func(r *rig) {
			r.Set("pump", wire.Silent)
			r.Pass(10 * time.Minute)
			r.Step(-hour)
			r.Set("pump", wire.Bound)
			r.expect("2026-03-01 11:00 10m0s")
		})
	})
	for name, step := range map[string]time.Duration{"far ahead for a while": 70 * year, "far behind for a while": -3 * year} {
		t.Run(name, func(t *testing.T) {
			withRig(t, march, func(r *rig) {
				r.days(1)
				r.Step(step)
				r.outage("pump", time.Minute)
				r.Step(-step)
				r.outage("pump", hour)
				r.whileStopped(func() { r.Step(48 * hour) })
				r.outage("pump", hour)
				list := r.list("pump")
				if len(list) != 4 || list[2].Seconds != 60 || list[1].Start.Round(time.Minute) != march.Add(24*hour+time.Minute) || !list[3].Start.Equal(march) {
					t.Errorf("got %+v", list)
				}
			})
		})
	}
}

func TestAClockThatIsWrongAtBootIsMadeUpFor(t *testing.T) {
	for name, behind := range map[string]time.Duration{"unset": march.Add(48 * hour).Sub(time.Unix(5, 0)), "that of the last stop": 24 * hour} {
		t.Run(name, func(t *testing.T) {
			withRig(t, march, func(r *rig) {
				r.days(1)
				r.whileStopped(func() { r.Step(24*hour - behind) })
				r.outage("pump", 2*time.Minute)
				r.expect("2026-03-02 00:00 2m0s", "2026-03-01 00:00 1h0m0s")
				r.Step(behind)
				r.expect("2026-03-03 00:00 2m0s", "2026-03-01 00:00 1h0m0s")
			})
		})
	}
}

func TestFilesKeepWithinTheirLimits(t *testing.T) {
	withRig(t, march, func(r *rig) {
		r.whileStopped(func() { r.cfg.KeepDays = 3 })
		r.days(4)
		r.Pass(time.Minute)
		time.Sleep(tick)
		synctest.Wait()
		r.expect("2026-03-04 00:00 1h0m0s", "2026-03-03 00:00 1h0m0s", "2026-03-02 00:00 1h0m0s")
		r.expectUnknown("pump", 24*hour)

		r.whileStopped(func() { r.cfg.MaxBytes = r.archive.Status().Bytes - 1 })
		time.Sleep(tick)
		synctest.Wait()
		if status := r.archive.Status(); len(r.segmentFiles()) != 1 || status.Bytes > r.cfg.MaxBytes || status.Since.Round(hour) != march.Add(48*hour) {
			t.Errorf("got %+v and the files %q", status, r.segmentFiles())
		}
	})
}

func TestWhatADamagedFileHeldIsUnknown(t *testing.T) {
	withRig(t, march, func(r *rig) {
		for i := range 1000 { // These fill several blocks, and the pump is in the last.
			r.outage(fmt.Sprint("meter-", i), 0)
		}
		r.days(2)
		path := r.segmentFiles()[0]
		whole, err := os.ReadFile(path)
		r.must(err)

		flipped := slices.Clone(whole)
		flipped[10] ^= 1
		r.must(os.WriteFile(path, flipped, 0o600))
		r.expectUnknown("meter-0", 24*hour)
		r.expectUnknown("pump", 0)
		for _, damaged := range [][]byte{nil, whole[:len(whole)-1], make([]byte, len(whole))} {
			r.whileStopped(func() { r.must(os.WriteFile(path, damaged, 0o600)) })
			r.expectUnknown("pump", 24*hour)
			r.expect("2026-03-02 00:00 1h0m0s")
		}
	})
}

func TestADamagedStateIsMadeAgainFromTheJournal(t *testing.T) {
	withRig(t, march, func(r *rig) {
		r.days(2)
		r.outage("pump", time.Minute)
		damage := func(name string) { r.must(os.WriteFile(filepath.Join(r.cfg.Dir, name), make([]byte, 99), 0o600)) }
		r.whileStopped(func() { damage(stateFile) })
		r.expect("2026-03-03 00:00 1m0s", "2026-03-02 00:00 1h0m0s", "2026-03-01 00:00 1h0m0s")

		r.whileStopped(func() { damage(stateFile); damage(previousFile) })
		r.expect()
		if kept, _ := filepath.Glob(r.cfg.Dir + ".damaged-1/*.seg"); len(kept) != 2 {
			t.Errorf("the segments that were kept aside are %q", kept)
		}
	})
}

func TestANewerFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	newer := withChecksum(pack.AppendUint(pack.AppendString(nil, stateMagic), stateVersion+1))
	if err := os.WriteFile(filepath.Join(dir, stateFile), newer, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(Config{Dir: dir, Zone: time.UTC}, outagestest.NewJournal(march), quiet); err == nil {
		t.Error("it was opened")
	}
}

func TestOutagesWaitForAFolderThatCannotBeWritten(t *testing.T) {
	withRig(t, march, func(r *rig) {
		r.must(os.RemoveAll(r.cfg.Dir))
		r.must(os.WriteFile(r.cfg.Dir, nil, 0o600)) // A file takes the folder's place.
		r.days(2)
		r.expect("2026-03-02 00:00 1h0m0s", "2026-03-01 00:00 1h0m0s")
		if r.archive.Status().Problem == "" {
			t.Error("the status shows no problem")
		}
		r.must(os.Remove(r.cfg.Dir))
		time.Sleep(tick)
		synctest.Wait()
		if status := r.archive.Status(); status.Problem != "" || len(r.segmentFiles()) != 1 {
			t.Errorf("got %+v and the files %q", status, r.segmentFiles())
		}
	})
}

func TestNothingIsWrittenWhileNoRecordChanges(t *testing.T) {
	withRig(t, march, func(r *rig) {
		idle := func(hours int) {
			for range hours {
				r.Pass(hour)
				time.Sleep(tick)
				synctest.Wait()
			}
		}
		r.Set("pump", wire.Silent)
		idle(2)
		r.must(os.RemoveAll(r.cfg.Dir))
		idle(50)
		if _, err := os.Stat(r.cfg.Dir); err == nil {
			t.Error("the folder was written")
		}
	})
}

func TestAForgottenDeviceComesBackWithoutAPast(t *testing.T) {
	withRig(t, march, func(r *rig) {
		r.days(2)
		r.Forget("pump")
		r.expect()
		r.Set("pump", wire.NeverSeen)
		r.Pass(hour)
		r.expect()
		r.outage("pump", time.Minute)
		r.expect("2026-03-03 01:00 1m0s")
	})
}

func TestADeviceThatARestoreRemovedLosesItsPast(t *testing.T) {
	withRig(t, march, func(r *rig) {
		r.outage("pump", hour)
		r.outage("valve", hour)
		r.whileStopped(func() {
			r.Forget("pump")
			r.Drop()
		})
		r.Pass(hour)
		r.outage("pump", time.Minute)
		r.expect("2026-03-01 03:00 1m0s")
		if got := r.list("valve"); len(got) != 1 {
			t.Errorf("the valve has the outages %+v, want its one", got)
		}
	})
}

func TestTheDayFollowsTheTimeAndTheZone(t *testing.T) {
	var cache dayCache
	east := time.FixedZone("east", 5*60*60)
	for _, step := range []struct{ at, midnight time.Time }{
		{march.Add(hour), march},
		{march.Add(24*hour - 1), march},
		{march.Add(24 * hour), march.Add(24 * hour)},
		{march.Add(23 * hour), march},
		{march.Add(23 * hour).In(east), march.Add(19 * hour)},
	} {
		if got := time.UnixMilli(cache.midnightBefore(step.at)); !got.Equal(step.midnight) {
			t.Errorf("the day of %v began at %v, want %v", step.at, got, step.midnight)
		}
	}
}

func TestAWholeFleetDropsAtOnce(t *testing.T) {
	if testing.Short() {
		t.Skip("makes 200,000 changes")
	}
	withRig(t, march, func(r *rig) {
		const devices = maxPieces/4 + 1
		for range 4 {
			for _, reason := range []wire.Reason{wire.HubLost, wire.Bound} {
				for i := range devices {
					r.Set(fmt.Sprint("pump-", i), reason)
				}
				r.Pass(time.Minute)
			}
		}
		synctest.Wait()
		var down int64
		v := r.view("")
		r.must(v.Read(t.Context(), Range{0, v.Now.Second()}, func(_ int, pieces []Piece) {
			for _, p := range pieces {
				down += p.Down
			}
		}))
		if last := r.list(fmt.Sprint("pump-", devices-1)); down != devices*4*60 || len(last) != 4 || len(r.segmentFiles()) != 1 {
			t.Errorf("got %d s down and the files %q, and the last device has %+v", down, r.segmentFiles(), last)
		}
	})
}

func TestTrendOutlastsARestart(t *testing.T) {
	withRig(t, march, func(r *rig) {
		r.Set("awaited", wire.NeverSeen)
		r.Set("valve", wire.Bound)
		r.Pass(15 * time.Second)
		r.outage("pump", 10*time.Second)
		r.Pass(10 * time.Second)
		r.whileStopped(func() { r.Step(20 * time.Second) })
		r.Pass(10 * time.Second)
		r.Put(wire.Record{Device: "valve", Listing: wire.Listing{Retired: true}})
		r.Pass(10 * time.Second)
		samples, err := r.view("").Trend(t.Context(), 70*time.Second)
		r.must(err)
		got := ""
		for _, s := range samples {
			got += fmt.Sprint(s.Time.Sub(march), ":", s.Reporting, "/", s.Total, " ")
		}
		if want := "10s:1/2 20s:1/3 30s:2/3 1m0s:2/3 1m10s:1/2 "; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestARestoreKeepsLaterOutagesOfTheSameArchive(t *testing.T) {
	withRig(t, march, func(r *rig) {
		r.days(2)
		files := fstest.MapFS{}
		r.must(r.archive.Backup(func(name string, content io.Reader) error {
			data, err := io.ReadAll(content)
			files[name] = &fstest.MapFile{Data: data}
			return err
		}))
		backup, err := ReadBackup(files)
		r.must(err)
		r.days(1)
		r.Drop()
		r.whileStopped(func() {
			r.must(os.Remove(r.segmentFiles()[0]))
			r.must(backup.Restore(r.cfg.Dir, quiet))
		})
		r.expect("2026-03-03 00:00 1h0m0s", "2026-03-02 00:00 1h0m0s", "2026-03-01 00:00 1h0m0s")

		var logged strings.Builder
		r.Forget("pump")
		r.whileStopped(func() { r.must(backup.Restore(r.cfg.Dir, slog.New(slog.NewTextHandler(&logged, nil)))) })
		if !strings.Contains(logged.String(), "forgotten_devices=1") {
			t.Errorf("the restore does not say that the pump's outages stay forgotten: %q", logged.String())
		}
		r.Set("pump", wire.Bound)
		synctest.Wait()
		r.Drop()

		r.whileStopped(func() { r.must(os.RemoveAll(r.cfg.Dir)) }) // Another archive begins.
		r.whileStopped(func() { r.must(backup.Restore(r.cfg.Dir, quiet)) })
		r.expect("2026-03-02 00:00 1h0m0s", "2026-03-01 00:00 1h0m0s")
		if _, err := os.Stat(r.cfg.Dir + ".before-restore-1"); err != nil {
			t.Error(err)
		}
	})
}

// FuzzDecoders gives the decoders bytes that have a valid checksum.
func FuzzDecoders(f *testing.F) {
	s := state{book: newBook(), timeline: timeline{stretches: []stretch{{}}}}
	s.book.born.note("pump", 0)
	s.book.closed["pump"] = []Piece{{To: 5000, Down: 5, Count: 1, via: "hub"}}
	encoded := s.encode()
	f.Add(encoded[:len(encoded)-checksumSize])
	f.Fuzz(func(t *testing.T, content []byte) {
		if s, err := decodeState(withChecksum(slices.Clone(content))); err == nil {
			if _, err := decodeState(s.encode()); err != nil {
				t.Errorf("a state that was decoded cannot be saved: %v", err)
			}
		}
		w := segmentWriter{index: pack.AppendString(nil, "a"), block: slices.Clone(content)}
		_ = w.finish(1).read("", []Device{{ID: "pump"}}, func(int, []Piece) {})
	})
}
