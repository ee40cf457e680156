package storage

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func backup(t *testing.T, s *Store) []byte {
	t.Helper()
	var b bytes.Buffer
	must(t, s.Backup(&b))
	return b.Bytes()
}

func TestBackupHoldsOneCommit(t *testing.T) {
	t.Parallel()
	cfg := testConfig(t)
	s := open(t, cfg)
	churn(t, s, func() {
		copied := reopened(t, (&specimen{}).place(t, backup(t, s)))
		first, _ := strconv.Atoi(contents(copied.Table("t"))["round"])
		second, _ := strconv.Atoi(contents(copied.Table("lag"))["round"])
		if first != second && first != second+1 {
			t.Fatalf("the tables are at rounds %d and %d", first, second)
		}
		must(t, copied.Close())
	})
	if files := folder(t, cfg); len(files) != 2 {
		t.Errorf("%d files are left", len(files))
	}
}

func TestBackupAndRestoreNeedNoTemporaryFolder(t *testing.T) {
	s, elsewhere := open(t, testConfig(t)), testConfig(t)
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	s.Table("t").Put("k", "v")
	must(t, s.Sync())
	must(t, Restore(elsewhere, bytes.NewReader(backup(t, s))))
	if got := contents(open(t, elsewhere).Table("t")); got["k"] != "v" {
		t.Errorf("got %v", got)
	}
}

func TestSlowBackupHoldsUpNoCommit(t *testing.T) {
	t.Parallel()
	s := open(t, testConfig(t))
	r, w := io.Pipe()
	done := make(chan error)
	go func() { done <- s.Backup(w) }()
	_, err := r.Read(make([]byte, 1))
	must(t, err)

	for range 40 { // outgrows the mapping, and needs checkpoints
		s.Table("t").Put("k", strings.Repeat("v", 100<<10))
		must(t, s.Sync())
	}
	if size := s.Stats().FileSize; size > 3<<20 {
		t.Errorf("the file has grown to %d bytes", size)
	}
	r.Close()
	if err := <-done; !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("Backup = %v", err)
	}
}

func TestSeqRisesAfterARestore(t *testing.T) {
	t.Parallel()
	restore := func(t *testing.T, cfg Config, b []byte) { must(t, Restore(cfg, bytes.NewReader(b))) }
	byHand := func(t *testing.T, cfg Config, b []byte) { writeFile(t, cfg.Path, b) }
	for name, c := range map[string]struct {
		restore func(*testing.T, Config, []byte)
		lose    []string
		foreign bool
	}{
		"restore":                 {restore: restore},
		"without a ceiling":       {restore: restore, lose: []string{".seq"}},
		"without a database":      {restore: restore, lose: []string{""}},
		"without either":          {restore: restore, lose: []string{"", ".seq"}},
		"another store's":         {restore: restore, foreign: true},
		"by hand":                 {restore: byHand},
		"another store's by hand": {restore: byHand, foreign: true},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := testConfig(t)
			cfg.Tables[0].Salvage = func(_, value string, whole bool) string { return fmt.Sprint(value, " ", whole) }
			s := open(t, cfg)
			source := s
			if c.foreign {
				source = open(t, testConfig(t))
			}
			for range 10 {
				source.Table("t").Put("k", "old")
			}
			must(t, source.Sync())
			saved, savedSeq := backup(t, source), source.Stats().Seq
			s.Table("t").Put("later", "v")
			must(t, s.Sync())

			cfg = crash(t, cfg)
			for _, suffix := range c.lose {
				must(t, os.Remove(cfg.Path+suffix))
			}
			replaced := folder(t, cfg)[""]
			c.restore(t, cfg, saved)
			if strings.Contains(name, "by hand") {
				replaced = string(saved)
			}
			again, proven := open(t, cfg), len(c.lose) < 2
			table := again.Table("t")
			if got := contents(table); !maps.Equal(got, map[string]string{"k": "old true"}) {
				t.Fatalf("got %v", got)
			}
			if seq := table.Get("k").Seq; again.ID() == s.ID() != proven || seq <= savedSeq || proven && seq <= s.Stats().Seq {
				t.Errorf("seq %d of store %s follows seq %d of store %s", seq, again.ID(), s.Stats().Seq, s.ID())
			}
			if _, err := drain(follow(table, Position{After: s.Stats().Seq})); proven && !errors.Is(err, ErrLost) {
				t.Errorf("a reader from before got %v", err)
			}
			if folder(t, cfg)[restoreSuffix+"1"] != replaced {
				t.Error("the replaced file was not kept")
			}
		})
	}
}

func TestBadBackupChangesNothing(t *testing.T) {
	sp := newSpecimen(t, 60)
	newer := sp.place(t, sp.database).Path
	makeNewer(t, newer)
	cfg := sp.place(t, sp.database)
	before := folder(t, cfg)
	for want, backup := range map[string][]byte{
		"not a rollcall database": []byte("text"),
		"the file ends":           sp.database[:len(sp.database)-1],
		"bad frame":               flipEach(sp.database, "value 3 59"),
		"newer rollcall":          readFile(t, newer),
	} {
		if err := Restore(cfg, bytes.NewReader(backup)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if !maps.Equal(before, folder(t, cfg)) {
		t.Error("the files were changed")
	}
}
