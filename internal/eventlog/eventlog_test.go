package eventlog

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

func config(t *testing.T, maxBytes int64) Config {
	return Config{Name: "log", Dir: filepath.Join(t.TempDir(), "log"), MaxBytes: maxBytes, Log: slog.New(slog.DiscardHandler)}
}

func open(t rapid.TB, cfg Config) *Log {
	t.Helper()
	l, err := Open(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// put appends the events from first up to end. Each is its index, and then size zeros.
func put(l *Log, first, end, size int) {
	for i := first; i < end; i++ {
		l.Append(append(binary.BigEndian.AppendUint32(nil, uint32(i)), make([]byte, size)...))
	}
}

func indexOf(e Event) int { return int(binary.BigEndian.Uint32(e.Data)) }

func drain(r *Reader) (indexes []int) {
	for e, ok := r.Next(); ok; e, ok = r.Next() {
		indexes = append(indexes, indexOf(e))
	}
	return indexes
}

func contents(l *Log) []int {
	r := l.NewReader(0)
	defer r.Close()
	return drain(r)
}

func closeLog(l *Log) { l.Close(context.Background()) }

func expect(t *testing.T, l *Log, first, end int) {
	t.Helper()
	var want []int
	for i := first; i < end; i++ {
		want = append(want, i)
	}
	if got := contents(l); !slices.Equal(got, want) || l.Stats().Events != len(want) {
		t.Fatalf("got %v and %+v, want %d up to %d", got, l.Stats(), first, end)
	}
}

func files(cfg Config) []string {
	paths, _ := filepath.Glob(filepath.Join(cfg.Dir, "*"))
	return paths
}

func awaitWrite() {
	time.Sleep(writeDelay)
	synctest.Wait()
}

func TestEventsAreOnDiskAfterASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := config(t, 1<<20)
		l := open(t, cfg)
		defer closeLog(l)
		put(l, 0, 500, 300)
		awaitWrite()
		afterCrash := open(t, cfg)
		defer closeLog(afterCrash)
		expect(t, afterCrash, 0, 500)
	})
}

func TestPromptlyAcknowledgedEventsAreNeverWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := config(t, 1<<20)
		l := open(t, cfg)
		r := l.NewReader(0)
		for i := range 100 { // the log is never empty
			put(l, i, i+1, 10)
			r.Ack(uint64(max(0, i-7)))
			time.Sleep(writeDelay / 10)
		}
		r.Ack(100)
		closeLog(l)
		if _, err := os.Stat(cfg.Dir); err == nil {
			t.Error("the log wrote", files(cfg))
		}
	})
}

func TestPutNeverWaitsForTheDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, release := config(t, 1<<30), make(chan struct{})
		cfg.write = func(string, int64, []byte) error { <-release; return syscall.EIO }
		l := open(t, cfg)
		put(l, 0, 1, 1)
		awaitWrite()
		put(l, 1, 101, 1<<20)
		got := contents(l)
		if stats := l.Stats(); len(got) != 16 || got[15] != 100 || stats.Dropped != 101-16 {
			t.Errorf("got %v and %+v, want the newest that fit in memory", got, stats)
		}
		close(release)
		closeLog(l)
	})
}

func TestOldestAreDroppedAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := open(t, config(t, 64<<10))
		defer closeLog(l)
		for i := range 20 {
			put(l, i*100, i*100+100, 100)
			awaitWrite()
		}
		stats := l.Stats()
		expect(t, l, int(stats.Dropped), 2000)
		if stats.Bytes > 64<<10 || stats.Bytes < 56<<10 || len(l.waiting.events) > 0 {
			t.Errorf("got %+v, with %d in memory", stats, len(l.waiting.events))
		}
	})
}

func TestErrLastsWhileEventsCannotBeWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := config(t, 1<<30)
		var full atomic.Bool
		cfg.write = func(path string, offset int64, b []byte) error {
			if full.Load() {
				return syscall.ENOSPC
			}
			return writeAt(path, offset, b)
		}
		l := open(t, cfg)
		defer closeLog(l)
		expectErr := func(when string, want error) {
			t.Helper()
			awaitWrite()
			if err := l.Err(); !errors.Is(err, want) {
				t.Errorf("%s, Err = %v, want %v", when, err, want)
			}
		}
		full.Store(true)
		last := l.Append([]byte("delivered from memory"))
		expectErr("on a full disk", syscall.ENOSPC)
		l.Discard(last)
		expectErr("with nothing left to write", nil)
		l.Append([]byte("written late"))
		expectErr("with another event", syscall.ENOSPC)
		full.Store(false)
		expectErr("once there is room", nil)
	})
}

func TestFullDiskKeepsTheNewestAndHeals(t *testing.T) {
	if testing.Short() {
		t.Skip("it writes 30 MB")
	}
	synctest.Test(t, func(t *testing.T) {
		cfg := config(t, 1<<30)
		var room atomic.Int64 // in files
		cfg.write = func(path string, offset int64, b []byte) error {
			if len(files(cfg)) >= int(room.Load()) {
				return syscall.ENOSPC
			}
			return writeAt(path, offset, b)
		}
		l := open(t, cfg)
		put(l, 0, 10, 100)
		awaitWrite()
		expect(t, l, 0, 10)

		room.Store(3)
		for i := 10; i < 40; i++ {
			put(l, i, i+1, 1<<20)
			awaitWrite()
		}
		dropped := int(l.Stats().Dropped)
		expect(t, l, dropped, 40)
		if dropped == 0 {
			t.Error("nothing was dropped")
		}

		room.Store(100)
		closeLog(l)
		l = open(t, cfg)
		defer closeLog(l)
		expect(t, l, dropped, 40)
	})
}

func TestTornTailLosesOnlyItself(t *testing.T) {
	cfg := config(t, 1<<20)
	l := open(t, cfg)
	put(l, 0, 10, 100)
	closeLog(l)
	path := files(cfg)[0]
	whole, _ := os.ReadFile(path)
	if err := os.WriteFile(path, append(whole[:len(whole)-50], make([]byte, 4096)...), 0o600); err != nil {
		t.Fatal(err)
	}
	l = open(t, cfg)
	put(l, 9, 20, 100)
	closeLog(l)
	l = open(t, cfg)
	defer closeLog(l)
	expect(t, l, 0, 20)
}

func TestFileLostWhileOpenIsCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := config(t, 64<<10)
		l := open(t, cfg)
		defer closeLog(l)
		put(l, 0, 10, 5000)
		awaitWrite()
		if err := os.Truncate(files(cfg)[0], 100); err != nil {
			t.Fatal(err)
		}
		expect(t, l, 1, 10)
		if l.Stats().Dropped != 1 {
			t.Errorf("got %+v", l.Stats())
		}
	})
}

func TestNewerFormatIsRefused(t *testing.T) {
	cfg := config(t, 1<<20)
	path := filepath.Join(cfg.Dir, fmt.Sprintf(nameFormat, 1, 0))
	if err := writeAt(path, 0, appendHeader(nil, version+1)); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(cfg); !errors.Is(err, errNewer) || len(files(cfg)) != 1 {
		t.Errorf("got %v and files %v", err, files(cfg))
	}
}

func TestForbiddenFileIsRefused(t *testing.T) {
	cfg := config(t, 1<<20)
	l := open(t, cfg)
	put(l, 0, 3, 10)
	closeLog(l)

	forbidden := cfg
	forbidden.open = func(string) (*os.File, error) { return nil, os.ErrPermission }
	if _, err := Open(forbidden); !errors.Is(err, os.ErrPermission) {
		t.Fatalf("got %v", err)
	}
	l = open(t, cfg)
	defer closeLog(l)
	expect(t, l, 0, 3)
}

func TestEventsAreKeptForTheSlowestReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := config(t, 1<<20)
		l := open(t, cfg)
		defer closeLog(l)
		fast, slow := l.NewReader(0), l.NewReader(0)
		put(l, 0, 1000, 300)
		awaitWrite()
		fast.Ack(900)
		slow.Ack(10)
		expect(t, l, 10, 1000)
		if got := drain(fast); len(got) != 100 || got[0] != 900 {
			t.Errorf("the fast reader got %v", got)
		}
		slow.Close()
		expect(t, l, 900, 1000)
		fast.Ack(1000)
		synctest.Wait()
		if len(files(cfg)) > 0 || l.Stats() != (Stats{}) {
			t.Errorf("got %+v and files %v", l.Stats(), files(cfg))
		}
	})
}

func TestNumbersStayAboveAStoredPosition(t *testing.T) {
	cfg := config(t, 1<<20)
	l := open(t, cfg)
	r := l.NewReader(0)
	r.Ack(l.Append(nil, nil, nil))
	closeLog(l)

	l = open(t, cfg)
	defer closeLog(l)
	r = l.NewReader(r.Position())
	l.Append([]byte("new"))
	if e, _ := r.Next(); e.Number != 4 || string(e.Data) != "new" {
		t.Errorf("got %v", e)
	}
}

func TestSyncWritesAtOnceOrSaysWhyNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, disk := config(t, 1<<20), make(chan error, 1)
		cfg.write = func(path string, offset int64, b []byte) error {
			if err := <-disk; err != nil {
				return err
			}
			return writeAt(path, offset, b)
		}
		l, start := open(t, cfg), time.Now()
		put(l, 0, 3, 10)
		disk <- nil
		if err := l.Sync(t.Context()); err != nil || time.Since(start) > 0 {
			t.Fatalf("Sync = %v after %v", err, time.Since(start))
		}
		afterCrash := open(t, cfg)
		defer closeLog(afterCrash)
		expect(t, afterCrash, 0, 3)

		put(l, 3, 4, 10)
		disk <- syscall.EIO
		if err := l.Sync(t.Context()); !errors.Is(err, syscall.EIO) {
			t.Errorf("on a failing disk, Sync = %v", err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := l.Sync(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("on a hung disk, Sync = %v", err)
		}
		l.Close(ctx)
		close(disk)
		if err := l.Sync(t.Context()); err != nil && !errors.Is(err, os.ErrClosed) {
			t.Errorf("after Close, Sync = %v", err)
		}
		<-l.stopped
	})
}

func TestOldEventsAreDroppedAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := config(t, 1<<20)
		cfg.MaxAge = 16 * time.Hour
		l := open(t, cfg)
		for i := range 40 {
			put(l, i, i+1, 10)
			time.Sleep(30 * time.Minute)
		}
		synctest.Wait()
		expect(t, l, 8, 40)
		if l.Stats().Dropped != 8 {
			t.Errorf("got %+v", l.Stats())
		}
		closeLog(l)

		if err := os.Chtimes(files(cfg)[0], time.Time{}, time.Now().Add(-cfg.MaxAge)); err != nil {
			t.Fatal(err)
		}
		l = open(t, cfg)
		defer closeLog(l)
		synctest.Wait()
		expect(t, l, 10, 40)
	})
}

func TestLackOfFileDescriptorsLosesNothing(t *testing.T) {
	cfg := config(t, 1<<20)
	var exhausted bool
	cfg.open = func(path string) (*os.File, error) {
		if exhausted {
			return nil, syscall.EMFILE
		}
		return os.Open(path)
	}
	l := open(t, cfg)
	defer closeLog(l)
	put(l, 0, 3, 10)
	if err := l.Sync(t.Context()); err != nil {
		t.Fatal(err)
	}
	exhausted = true
	if got := contents(l); got != nil {
		t.Errorf("got %v", got)
	}
	exhausted = false
	expect(t, l, 0, 3)
}

func TestReadersKeepUpWithConcurrentAppends(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const total = 1500
		l := open(t, config(t, 16<<20))
		defer closeLog(l)
		var wg sync.WaitGroup
		for n, r := range []*Reader{l.NewReader(0), l.NewReader(0), l.NewReader(0)} {
			wg.Go(func() {
				for want := 0; want < total; {
					e, ok := r.Next()
					if !ok {
						time.Sleep(time.Duration(n*n+1) * writeDelay)
						continue
					}
					if indexOf(e) != want {
						t.Errorf("reader %d got %d, want %d", n, indexOf(e), want)
						return
					}
					r.Ack(e.Number)
					want++
				}
			})
		}
		for i := 0; i < total; i += 100 {
			put(l, i, i+100, 1000)
			time.Sleep(writeDelay / 2)
		}
		wg.Wait()
		expect(t, l, total, total)
	})
}

// Every event comes out in order, or is counted as dropped.
func TestAgainstAModel(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		rapid.SyncTest(rt, func(rt *rapid.T) {
			const maxBytes = 16 << 10
			cfg := config(t, maxBytes)
			l := open(rt, cfg)
			r := l.NewReader(0)
			defer func() { closeLog(l) }()
			var next, acked, droppedEarlier int
			taken := -1
			rt.Repeat(map[string]func(*rapid.T){
				"put": func(rt *rapid.T) {
					n := rapid.IntRange(1, 8).Draw(rt, "count")
					put(l, next, next+n, rapid.SampledFrom([]int{0, 90, 700, maxBytes - 500, maxBytes}).Draw(rt, "size"))
					next += n
				},
				"ack": func(*rapid.T) {
					if e, ok := r.Next(); ok {
						r.Ack(e.Number)
						taken = indexOf(e)
						acked++
					}
				},
				"read ahead and rewind": func(*rapid.T) { drain(r); r.Rewind() },
				"wait":                  func(*rapid.T) { awaitWrite() },
				"reopen": func(*rapid.T) {
					closeLog(l)
					droppedEarlier += int(l.Stats().Dropped)
					l = open(rt, cfg)
					r = l.NewReader(0)
				},
				"": func(rt *rapid.T) {
					synctest.Wait()
					got, stats := contents(l), l.Stats()
					ordered := slices.IsSorted(got) && (len(got) == 0 || got[0] > taken)
					if !ordered || len(got) != stats.Events || stats.Bytes > maxBytes || len(got)+acked+droppedEarlier+int(stats.Dropped) != next {
						rt.Fatalf("of %d, with %d acknowledged and %d dropped earlier: got %v and %+v", next, acked, droppedEarlier, got, stats)
					}
				},
			})
		})
	})
}

func decodeAll(file []byte) (events [][]byte, err error) {
	d, err := newDecoder(bytes.NewReader(file), 0, int64(len(file)), version)
	for err == nil && d.more() {
		var data []byte
		data, err = d.frame()
		if err == nil {
			events = append(events, data)
		}
	}
	return events, err
}

func FuzzDecode(f *testing.F) {
	file := appendFrame(appendHeader(nil, version), []byte("21.5"))
	f.Add(file, []byte("\x00\x01t\x00"))
	f.Add(appendFrame(bytes.Clone(file), nil), []byte{})
	f.Fuzz(func(t *testing.T, file, body []byte) {
		// In a frame, the second input gets past the checksum.
		for _, b := range [][]byte{file, appendFrame(nil, body), appendFrame(appendHeader(nil, version), body)} {
			events, _ := decodeAll(b)
			encoded := appendHeader(nil, version)
			for _, data := range events {
				encoded = appendFrame(encoded, data)
			}
			if again, err := decodeAll(encoded); err != nil || !reflect.DeepEqual(again, events) {
				t.Errorf("%v came back as %v, %v", events, again, err)
			}
		}
	})
}

func TestReadFindsAnyEventThatIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := config(t, 4<<20)
		l := open(t, cfg)
		check := func(discarded, end int) {
			t.Helper()
			for i := end + 5; i >= -1; i -= 3 {
				data, err := l.Read(uint64(i + 1))
				if kept := discarded <= i && i < end; err != nil || kept != (data != nil) || kept && indexOf(Event{Data: data}) != i {
					t.Fatalf("event %d reads as %.4x, %v", i, data, err)
				}
			}
		}
		put(l, 0, 1000, 300)
		check(0, 1000)
		awaitWrite()
		put(l, 1000, 2000, 300)
		l.Discard(900)
		check(900, 2000)
		awaitWrite()
		check(900, 2000)
		closeLog(l)
		l = open(t, cfg)
		defer closeLog(l)
		check(900, 2000)
	})
}

func TestReadAndScanSayWhenToAskAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := config(t, 1<<20)
		var exhausted atomic.Bool
		cfg.open = func(path string) (*os.File, error) {
			if exhausted.Load() {
				return nil, syscall.EMFILE
			}
			return os.Open(path)
		}
		l := open(t, cfg)
		defer closeLog(l)
		put(l, 0, 10, 0)
		awaitWrite()
		var numbers []uint64
		visit := func(number uint64, _ []byte) bool {
			numbers = append(numbers, number)
			return number < 9
		}
		exhausted.Store(true)
		if _, err := l.Read(1); err == nil || l.Scan(0, visit) == nil {
			t.Error("a file that could not be opened gave no error")
		}
		exhausted.Store(false)
		if err := l.Scan(6, visit); err != nil || !slices.Equal(numbers, []uint64{7, 8, 9}) {
			t.Errorf("Scan gave %v, %v", numbers, err)
		}
	})
}
