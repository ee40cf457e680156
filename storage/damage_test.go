package storage

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"
)

// A specimen is the files of a closed store, and what went into them.
type specimen struct {
	database, ceiling []byte
	id                string
	seq               uint64
	current           map[string]string
	written           map[[2]string]bool
}

func newSpecimen(t testing.TB, keys int) *specimen {
	cfg := testConfig(t)
	s := open(t, cfg)
	sp := &specimen{id: s.ID(), written: map[[2]string]bool{}}
	random := rand.New(rand.NewPCG(3, 4))
	for round := range 4 {
		for i := range keys {
			key, value := fmt.Sprint("key-", random.IntN(keys)), fmt.Sprint("\xF5\xF6 value ", round, i)
			switch {
			case i%10 == 0:
				value = ""
			case i == 101:
				value = strings.Repeat(value, 500)
			}
			s.Table("t").Put(key, value)
			sp.written[[2]string{key, value}] = true
		}
		s.Table("lag").Put("round", fmt.Sprint(round))
		must(t, s.Sync())
	}
	sp.current, sp.seq = contents(s.Table("t")), s.Stats().Seq
	must(t, s.Close())
	sp.database, sp.ceiling = readFile(t, cfg.Path), readFile(t, cfg.Path+".seq")
	sp.database = sp.database[:s.Stats().FileSize]
	return sp
}

// place writes database, beside the specimen's ceiling.
func (sp *specimen) place(t testing.TB, database []byte) Config {
	cfg := testConfig(t)
	must(t, os.MkdirAll(filepath.Dir(cfg.Path), 0o750))
	writeFile(t, cfg.Path, database)
	writeFile(t, cfg.Path+".seq", sp.ceiling)
	return cfg
}

// check fails unless the store works, has only entries that were written, and has either all
// of them or new numbers.
func (sp *specimen) check(t testing.TB, s *Store) {
	t.Helper()
	table := s.Table("t")
	whole := maps.Equal(contents(table), sp.current)
	for e := range table.From("") {
		if !sp.written[[2]string{e.Key, e.Value}] || !whole && e.Seq <= sp.seq {
			t.Fatalf("serves %.80v", e)
		}
	}
	if _, err := drain(follow(table, Position{After: sp.seq})); !whole && !errors.Is(err, ErrLost) {
		t.Fatalf("entries are gone, but a reader from before got %v", err)
	}
	table.Put("after", "1")
	must(t, s.Sync())
	if seq := table.Get("after").Seq; seq <= sp.seq || s.ID() != sp.id {
		t.Fatalf("seq %d of store %s follows seq %d of store %s", seq, s.ID(), sp.seq, sp.id)
	}
}

func follow(t *Table, from Position) *Cursor {
	c := t.Follow(from, func() {})
	c.WatchAll(true)
	return c
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	b, err := os.ReadFile(path)
	must(t, err)
	return b
}

func writeFile(t testing.TB, path string, b []byte) {
	t.Helper()
	must(t, os.WriteFile(path, b, 0o600))
}

// folder returns the contents of the files beside the database, by suffix.
func folder(t testing.TB, cfg Config) map[string]string {
	names, err := os.ReadDir(filepath.Dir(cfg.Path))
	must(t, err)
	files := map[string]string{}
	for _, name := range names {
		suffix := strings.TrimPrefix(name.Name(), filepath.Base(cfg.Path))
		files[suffix] = string(readFile(t, cfg.Path+suffix))
	}
	return files
}

// flipEach flips a bit in every occurrence of text, in free pages too.
func flipEach(b []byte, text string) []byte {
	flipped := []byte(text)
	flipped[len(flipped)-1] ^= 1
	return bytes.ReplaceAll(b, []byte(text), flipped)
}

func withoutHeader(b []byte) []byte { return append(make([]byte, 2*pageSize), b[2*pageSize:]...) }

// eachBranch changes the first child of every branch page.
func eachBranch(b []byte, child func(id uint64) uint64) []byte {
	for page := range slices.Chunk(b, pageSize) {
		if native.Uint16(page[8:]) == branchPage {
			native.PutUint64(page[pageHeader+8:], child(native.Uint64(page)))
		}
	}
	return b
}

func TestDamagedFileIsKeptAndSalvaged(t *testing.T) {
	t.Parallel()
	sp := newSpecimen(t, 300)
	const none, some, all = "none", "some", "all"
	for name, c := range map[string]struct {
		damage func(b []byte) []byte
		left   string
	}{
		"empty":        {func([]byte) []byte { return nil }, none},
		"one page":     {func(b []byte) []byte { return b[:pageSize] }, none},
		"truncated":    {func(b []byte) []byte { return b[:len(b)/2+7] }, some},
		"zeroed":       {func(b []byte) []byte { return make([]byte, len(b)) }, none},
		"text":         {func([]byte) []byte { return bytes.Repeat([]byte("no database\n"), 2000) }, none},
		"header zero":  {withoutHeader, all},
		"header cut":   {func(b []byte) []byte { return b[2*pageSize+5:] }, all},
		"first meta":   {func(b []byte) []byte { b[pageHeader+48] ^= 1; return b }, all},
		"second meta":  {func(b []byte) []byte { b[pageSize+pageHeader+48] ^= 1; return b }, all},
		"value":        {func(b []byte) []byte { return flipEach(b, "value 3 299") }, some},
		"table name":   {func(b []byte) []byte { return flipEach(b, "journal/t") }, all},
		"our name":     {func(b []byte) []byte { return flipEach(b, manifestBucket) }, all},
		"manifest":     {func(b []byte) []byte { return flipEach(b, sp.id) }, all},
		"cycle":        {func(b []byte) []byte { return eachBranch(b, func(id uint64) uint64 { return id }) }, all},
		"out of range": {func(b []byte) []byte { return eachBranch(b, func(uint64) uint64 { return 1 << 40 }) }, all},
	} {
		t.Run(name, func(t *testing.T) {
			damaged := c.damage(slices.Clone(sp.database))
			cfg, log := sp.place(t, damaged), new(strings.Builder)
			cfg.Log = slog.New(slog.NewTextHandler(log, nil))
			s := open(t, cfg)

			got, left := contents(s.Table("t")), some
			if len(got) == 0 {
				left = none
			} else if maps.Equal(got, sp.current) {
				left = all
			}
			if left != c.left {
				t.Errorf("salvaged %s, want %s", left, c.left)
			}
			if !bytes.Equal(readFile(t, cfg.Path+".corrupt-1"), damaged) {
				t.Error("the kept file differs from the damaged one")
			}
			for _, want := range []string{"cause=", ".corrupt-1", fmt.Sprint("entries.t=", len(got), " ")} {
				if !strings.Contains(log.String(), want) {
					t.Errorf("no %q in the log: %s", want, log)
				}
			}
			sp.check(t, s)
		})
	}
}

func TestRandomDamageServesNothingUnwritten(t *testing.T) {
	t.Parallel()
	sp, seed := newSpecimen(t, 300), rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	for range shortOr(20, 150) {
		b := slices.Clone(sp.database)
		for range 1 + random.IntN(2) {
			at := random.IntN(len(b))
			page := at - at%pageSize
			switch random.IntN(8) {
			case 0:
				b = b[:at+1]
			case 1:
				clear(b[page:min(len(b), page+pageSize)])
			case 2:
				copy(b[page:], sp.database[random.IntN(len(sp.database)/pageSize)*pageSize:][:pageSize])
			case 3:
				b[at] ^= 1 << random.IntN(8)
			default: // bbolt keeps its own data at the start of a page
				b[min(at, page+random.IntN(128))] ^= 1 << random.IntN(8)
			}
		}
		s := open(t, sp.place(t, b))
		sp.check(t, s)
		must(t, s.Close())
	}
}

// FuzzFile changes a sound file, since bytes from nowhere never pass its header.
func FuzzFile(f *testing.F) {
	sp := newSpecimen(f, 60)
	f.Add(uint16(0), uint16(0), []byte{})
	f.Add(uint16(9000), uint16(0), []byte(sealMagic))
	for page := range len(sp.database) / pageSize {
		f.Add(uint16(0), uint16(page*pageSize+8), []byte{1, 0, 1})
	}
	f.Fuzz(func(t *testing.T, cut, at uint16, patch []byte) {
		b := slices.Clone(sp.database)
		copy(b[int(at)%len(b):], patch)
		sp.check(t, open(t, sp.place(t, b[:len(b)-int(cut)%len(b)])))
	})
}

func TestSalvageHookDecides(t *testing.T) {
	cfg := testConfig(t)
	s := open(t, cfg)
	for _, key := range []string{"keep", "drop", "deleted"} {
		s.Table("t").Put(key, "v")
		s.Table("lag").Put(key, "v")
	}
	s.Table("t").Delete("deleted")
	must(t, s.Close())
	writeFile(t, cfg.Path, withoutHeader(readFile(t, cfg.Path)))

	cfg.Tables[1].Salvage = nil
	cfg.Tables[0].Salvage = func(key, value string, whole bool) string {
		if key == "drop" {
			return ""
		}
		return fmt.Sprint(value, " ", whole)
	}
	s = open(t, cfg)
	if got := contents(s.Table("t")); !maps.Equal(got, map[string]string{"keep": "v false"}) || len(contents(s.Table("lag"))) > 0 {
		t.Errorf("got %v and %v", got, contents(s.Table("lag")))
	}
	if got, err := drain(bareTable{s.Table("t")}.follow()); len(got) != 1 || err != nil {
		t.Errorf("a new reader got %v, %v", got, err)
	}
}

func TestValueIsNeverTakenForAFrame(t *testing.T) {
	cfg := testConfig(t)
	s := open(t, cfg)
	inner, _ := encodeFrame("t", 0, []*Entry{{Seq: 99, Key: "forged", Value: "v"}})
	s.Table("t").Put("intact", string(inner))
	s.Table("lag").Put("broken", string(inner))
	must(t, s.Close())
	writeFile(t, cfg.Path, flipEach(readFile(t, cfg.Path), "broken"))

	if got := contents(open(t, cfg).Table("t")); !maps.Equal(got, map[string]string{"intact": string(inner)}) {
		t.Errorf("salvaged %q", got)
	}
}

func TestFreePagesBringNoDeletedKeyBack(t *testing.T) {
	t.Parallel()
	cfg := testConfig(t)
	s := open(t, cfg)
	table := s.Table("lag")
	table.Put("gone", "v")
	table.Put("stays", "v")
	must(t, s.Sync())
	stale := readFile(t, cfg.Path)
	table.Delete("gone")
	for range 30 {
		table.Put("filler", strings.Repeat("x", 100<<10))
		must(t, s.Sync())
	}
	must(t, s.Close())

	// The file looks as if every old page had lingered, and none with the deletion.
	writeFile(t, cfg.Path, append(flipEach(withoutHeader(readFile(t, cfg.Path)), "gone"), stale...))
	table = open(t, cfg).Table("lag")
	if table.Get("gone") != nil || table.Get("stays") == nil {
		t.Errorf("salvaged %v", slices.Collect(maps.Keys(contents(table))))
	}
}

type badSector struct{ io.ReaderAt }

func (r badSector) ReadAt(b []byte, offset int64) (int, error) {
	if offset < 2*pageSize {
		return 0, errors.New("input/output error")
	}
	return r.ReaderAt.ReadAt(b, offset)
}

func TestSalvageReadsPastBadSectors(t *testing.T) {
	sp, img := newSpecimen(t, 20), newImage(testConfig(t).Tables)
	must(t, img.salvage(io.NewSectionReader(badSector{bytes.NewReader(sp.database)}, 0, int64(len(sp.database)))))
	if img.seq != sp.seq || img.tables["t"].keys < len(sp.current) {
		t.Errorf("found %d keys, up to seq %d", img.tables["t"].keys, img.seq)
	}
}

func TestOnlyTheLatestDamagedFilesAreKept(t *testing.T) {
	cfg := testConfig(t)
	must(t, open(t, cfg).Close())
	for i := range 5 {
		writeFile(t, cfg.Path, fmt.Append(nil, i+1))
		must(t, open(t, cfg).Close())
	}
	files := folder(t, cfg)
	if len(files) != 2+maxCorrupt || files[".corrupt-3"] != "3" || files[".corrupt-5"] != "5" {
		t.Errorf("there are %v", slices.Sorted(maps.Keys(files)))
	}
}

func TestPowerCutDuringARebuildLosesNothing(t *testing.T) {
	t.Parallel()
	sp := newSpecimen(t, 60)
	for kept, rebuild := range map[string]func(Config){
		".corrupt-1": func(cfg Config) {
			writeFile(t, cfg.Path, withoutHeader(sp.database))
			open(t, cfg)
		},
		".before-restore-1": func(cfg Config) { must(t, Restore(cfg, bytes.NewReader(sp.database))) },
	} {
		cfg := sp.place(t, sp.database)
		var cuts []Config
		hooked := cfg
		hooked.fault = func(step string) error {
			cuts = append(cuts, crash(t, cfg))
			if step == "keep" { // the power also fails while the draft is being written
				half := crash(t, cfg)
				must(t, os.Truncate(half.Path+draftSuffix, 3*pageSize))
				cuts = append(cuts, half)
			}
			return nil
		}
		rebuild(hooked)
		if len(cuts) != 5 {
			t.Fatalf("%d steps", len(cuts))
		}
		for i, cut := range cuts {
			s := open(t, cut)
			files := folder(t, cut)
			if _, draft := files[draftSuffix]; draft || !maps.Equal(contents(s.Table("t")), sp.current) || i == 4 && files[kept] == "" {
				t.Errorf("%s, cut %d: entries are wrong, or the files %v", kept, i, slices.Sorted(maps.Keys(files)))
			}
			sp.check(t, s)
		}
	}
}

func TestIDChangesOnlyWhenSeqCannotBeProvenToRise(t *testing.T) {
	t.Parallel()
	sp := newSpecimen(t, 20)
	harms := map[string]func(path string){
		"sound":   func(string) {},
		"missing": func(path string) { must(t, os.Remove(path)) },
		"damaged": func(path string) { writeFile(t, path, readFile(t, path)[1:]) },
	}
	for database, harmDatabase := range harms {
		for ceiling, harmCeiling := range harms {
			cfg := sp.place(t, sp.database)
			harmDatabase(cfg.Path)
			harmCeiling(cfg.Path + ".seq")
			s := open(t, cfg)
			same := database == "sound" || ceiling == "sound"
			if s.ID() == sp.id != same {
				t.Errorf("database %s, ceiling %s: id %s became %s", database, ceiling, sp.id, s.ID())
			}
			// The ceiling is good again before any commit.
			lost := crash(t, cfg)
			must(t, os.Remove(lost.Path))
			if again := open(t, lost); again.ID() != s.ID() || again.Stats().Seq < s.Stats().Seq {
				t.Errorf("database %s, ceiling %s: the ceiling was not rewritten", database, ceiling)
			}
			if same {
				sp.check(t, s)
			}
		}
	}
}

func withBolt(t *testing.T, path string, options *bolt.Options, write func(*bolt.Tx) error) {
	db, err := bolt.Open(path, 0o600, options)
	must(t, err)
	must(t, errors.Join(db.Update(write), db.Close()))
}

func makeNewer(t *testing.T, path string) {
	withBolt(t, path, nil, func(tx *bolt.Tx) error {
		return tx.Bucket([]byte(manifestBucket)).Put([]byte(manifestKey), seal([]byte{manifestKind, format + 1}))
	})
}

func TestLockedForeignOrNewerFileIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	sp := newSpecimen(t, 20)
	for name, c := range map[string]struct {
		prepare func(*testing.T, Config)
		want    error
	}{
		"locked": {func(t *testing.T, cfg Config) { open(t, cfg) }, ErrLocked},
		"locked and damaged": {func(t *testing.T, cfg Config) {
			writeFile(t, cfg.Path, nil)
			f, err := lockFile(cfg.Path, 0)
			must(t, err)
			t.Cleanup(func() { f.Close() })
		}, ErrLocked},
		"newer": {func(t *testing.T, cfg Config) { makeNewer(t, cfg.Path) }, errNewer},
		"newer and damaged": {func(t *testing.T, cfg Config) {
			makeNewer(t, cfg.Path)
			writeFile(t, cfg.Path, withoutHeader(readFile(t, cfg.Path)))
		}, errNewer},
		"foreign": {func(t *testing.T, cfg Config) {
			must(t, errors.Join(os.Remove(cfg.Path), os.Remove(cfg.Path+".seq")))
			withBolt(t, cfg.Path, &bolt.Options{PageSize: 16384}, func(tx *bolt.Tx) error {
				b, err := tx.CreateBucket([]byte("meta"))
				for i := 0; i < 20 && err == nil; i++ {
					b, err = b.CreateBucket([]byte("nested"))
				}
				return err
			})
		}, errForeign},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cfg := sp.place(t, sp.database)
			c.prepare(t, cfg)
			before := folder(t, cfg)
			_, err := Open(cfg)
			for _, err := range []error{err, Restore(cfg, bytes.NewReader(sp.database))} {
				if !errors.Is(err, c.want) || !strings.Contains(err.Error(), cfg.Path) {
					t.Errorf("got %v, want %v", err, c.want)
				}
			}
			if !maps.Equal(before, folder(t, cfg)) {
				t.Error("the files were changed")
			}
		})
	}
}

func TestFileThatBoltsOwnToolsOpenedIsSound(t *testing.T) {
	sp := newSpecimen(t, 60)
	cfg := sp.place(t, sp.database)
	withBolt(t, cfg.Path, nil, func(*bolt.Tx) error { return nil }) // adds a free list
	sp.check(t, open(t, cfg))
	if files := folder(t, cfg); len(files) != 2 {
		t.Errorf("there are %v", slices.Sorted(maps.Keys(files)))
	}
}
