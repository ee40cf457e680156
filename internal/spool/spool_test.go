package spool

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

func config(t *testing.T, maxBytes int64) Config {
	return Config{Dir: filepath.Join(t.TempDir(), "spool"), MaxBytes: maxBytes, Log: slog.New(slog.DiscardHandler)}
}

func open(t rapid.TB, cfg Config) *Spool {
	t.Helper()
	s, err := Open(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// put adds the messages from first up to end, each with its index as its topic.
func put(s *Spool, first, end, size int) {
	for i := first; i < end; i++ {
		s.Put(Message{Topic: strconv.Itoa(i), Payload: make([]byte, size), Retain: i%2 == 0})
	}
}

func contents(s *Spool) (indexes []int) {
	for m, ok := s.Next(0); ok; m, ok = s.Next(m.Number) {
		i, _ := strconv.Atoi(m.Topic)
		indexes = append(indexes, i)
	}
	return indexes
}

func expect(t *testing.T, s *Spool, first, end int) {
	t.Helper()
	var want []int
	for i := first; i < end; i++ {
		want = append(want, i)
	}
	if got := contents(s); !slices.Equal(got, want) || s.Stats().Messages != len(want) {
		t.Fatalf("got %v and %+v, want %d up to %d", got, s.Stats(), first, end)
	}
}

func files(cfg Config) []string {
	paths, _ := filepath.Glob(filepath.Join(cfg.Dir, "*"))
	return paths
}

func settle() {
	time.Sleep(patience)
	synctest.Wait()
}

func TestMessagesAreOnDiskAfterASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := config(t, 1<<20)
		s := open(t, cfg)
		defer s.Close()
		put(s, 0, 500, 300)
		settle()
		afterCrash := open(t, cfg)
		defer afterCrash.Close()
		expect(t, afterCrash, 0, 500)
	})
}

func TestPromptlyAcknowledgedMessagesAreNeverWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := config(t, 1<<20)
		s := open(t, cfg)
		for i := range 100 { // the queue is never empty
			put(s, i, i+1, 10)
			s.Ack(uint64(max(0, i-7)))
			time.Sleep(patience / 10)
		}
		s.Ack(100)
		s.Close()
		if _, err := os.Stat(cfg.Dir); err == nil {
			t.Error("the spool wrote", files(cfg))
		}
	})
}

func TestPutNeverWaitsForTheDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, release := config(t, 1<<30), make(chan struct{})
		cfg.write = func(string, int64, []byte) error { <-release; return syscall.EIO }
		s := open(t, cfg)
		put(s, 0, 1, 1)
		settle()
		put(s, 1, 101, 1<<20)
		got := contents(s)
		if stats := s.Stats(); len(got) != 16 || got[15] != 100 || stats.Dropped != 101-16 {
			t.Errorf("got %v and %+v, want the newest that fit in memory", got, stats)
		}
		close(release)
		s.Close()
	})
}

func TestOldestAreDroppedAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, config(t, 64<<10))
		defer s.Close()
		for i := range 20 {
			put(s, i*100, i*100+100, 100)
			settle()
		}
		stats := s.Stats()
		expect(t, s, int(stats.Dropped), 2000)
		if stats.Bytes > 64<<10 || stats.Bytes < 56<<10 || len(s.waiting.messages) > 0 {
			t.Errorf("got %+v, with %d in memory", stats, len(s.waiting.messages))
		}
	})
}

func TestFullDiskKeepsTheNewestAndHeals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := config(t, 1<<30)
		var room atomic.Int64 // in files
		cfg.write = func(path string, offset int64, b []byte) error {
			if len(files(cfg)) >= int(room.Load()) {
				return syscall.ENOSPC
			}
			return writeAt(path, offset, b)
		}
		s := open(t, cfg)
		put(s, 0, 10, 100)
		settle()
		expect(t, s, 0, 10)

		room.Store(3)
		for i := 10; i < 40; i++ {
			put(s, i, i+1, 1<<20)
			settle()
		}
		dropped := int(s.Stats().Dropped)
		if expect(t, s, dropped, 40); dropped == 0 {
			t.Error("nothing was dropped")
		}

		room.Store(100)
		s.Close()
		s = open(t, cfg)
		defer s.Close()
		expect(t, s, dropped, 40)
	})
}

func TestTornTailLosesOnlyItself(t *testing.T) {
	cfg := config(t, 1<<20)
	s := open(t, cfg)
	put(s, 0, 10, 100)
	s.Close()
	path := files(cfg)[0]
	whole, _ := os.ReadFile(path)
	if err := os.WriteFile(path, append(whole[:len(whole)-50], make([]byte, 4096)...), 0o600); err != nil {
		t.Fatal(err)
	}
	s = open(t, cfg)
	put(s, 9, 20, 100)
	s.Close()
	s = open(t, cfg)
	defer s.Close()
	expect(t, s, 0, 20)
}

func TestFileLostWhileOpenIsCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := config(t, 64<<10)
		s := open(t, cfg)
		defer s.Close()
		put(s, 0, 10, 5000)
		settle()
		if err := os.Truncate(files(cfg)[0], 100); err != nil {
			t.Fatal(err)
		}
		if expect(t, s, 1, 10); s.Stats().Dropped != 1 {
			t.Errorf("got %+v", s.Stats())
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
	s := open(t, cfg)
	put(s, 0, 3, 10)
	s.Close()

	forbidden := cfg
	forbidden.read = func(string) ([]byte, error) { return nil, os.ErrPermission }
	if _, err := Open(forbidden); !errors.Is(err, os.ErrPermission) {
		t.Fatalf("got %v", err)
	}
	s = open(t, cfg)
	defer s.Close()
	expect(t, s, 0, 3)
}

// The files stand for those at sites, so they are never written anew. The name of
// the first says that its first message was acknowledged.
func TestFormat1IsRead(t *testing.T) {
	cfg := config(t, 1<<20)
	if err := os.CopyFS(cfg.Dir, os.DirFS("testdata/format1")); err != nil {
		t.Fatal(err)
	}
	s := open(t, cfg)
	defer s.Close()
	var got []Message
	for m, ok := s.Next(0); ok; m, ok = s.Next(m.Number) {
		got = append(got, m)
	}
	want := []Message{
		{2, "devices/a/telemetry", []byte("21.5"), false},
		{3, "devices/ü/state", []byte{0, 0xff}, true},
		{4, "cleared", []byte{}, true},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// Every message comes out in order, or is counted as dropped.
func TestAgainstAModel(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		rapid.SyncTest(rt, func(rt *rapid.T) {
			const maxBytes = 16 << 10
			cfg := config(t, maxBytes)
			s := open(rt, cfg)
			defer func() { s.Close() }()
			var next, acked, droppedEarlier int
			taken := -1
			rt.Repeat(map[string]func(*rapid.T){
				"put": func(rt *rapid.T) {
					n := rapid.IntRange(1, 8).Draw(rt, "count")
					put(s, next, next+n, rapid.SampledFrom([]int{0, 90, 700, maxBytes - 500, maxBytes}).Draw(rt, "size"))
					next += n
				},
				"ack": func(*rapid.T) {
					if m, ok := s.Next(0); ok {
						s.Ack(m.Number)
						taken, _ = strconv.Atoi(m.Topic)
						acked++
					}
				},
				"wait": func(*rapid.T) { settle() },
				"reopen": func(*rapid.T) {
					s.Close()
					droppedEarlier += int(s.Stats().Dropped)
					s = open(rt, cfg)
				},
				"": func(rt *rapid.T) {
					synctest.Wait()
					got, stats := contents(s), s.Stats()
					ordered := slices.IsSorted(got) && (len(got) == 0 || got[0] > taken)
					if !ordered || len(got) != stats.Messages || stats.Bytes > maxBytes || len(got)+acked+droppedEarlier+int(stats.Dropped) != next {
						rt.Fatalf("of %d, with %d acknowledged and %d dropped earlier: got %v and %+v", next, acked, droppedEarlier, got, stats)
					}
				},
			})
		})
	})
}

func FuzzDecode(f *testing.F) {
	file := appendMessage(appendHeader(nil, version), Message{Topic: "a/b", Payload: []byte("21.5"), Retain: true})
	f.Add(file, []byte("\x00\x01t\x00"))
	f.Add(appendMessage(bytes.Clone(file), Message{Topic: "c"}), []byte{})
	f.Fuzz(func(t *testing.T, file, body []byte) {
		// Sealed, the second input gets past the checksum.
		for _, b := range [][]byte{file, appendFrame(nil, body), appendFrame(appendHeader(nil, version), body)} {
			messages, _ := decode(b, 1)
			encoded := appendHeader(nil, version)
			for _, m := range messages {
				encoded = appendMessage(encoded, m)
			}
			if again, err := decode(encoded, 1); err != nil || !reflect.DeepEqual(again, messages) {
				t.Errorf("%v came back as %v, %v", messages, again, err)
			}
		}
	})
}
