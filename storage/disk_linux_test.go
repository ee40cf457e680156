package storage

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
)

// inChild runs the calling test again in a process of its own, and reports
// whether this is that process.
func inChild(t *testing.T) bool {
	const variable = "STORAGE_TEST_CHILD"
	if os.Getenv(variable) != "" {
		return true
	}
	t.Parallel()
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), variable+"=1")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
	return false
}

// survive checks that a store opens on a disk that fill has left without room, and that it
// commits again after free.
func survive(t *testing.T, cfg Config, fill, free func()) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, cfg)
		s.Table("t").Put("old", "v")
		must(t, s.Close())
		must(t, os.Remove(cfg.Path+".seq"))
		cfg.Tables = append(cfg.Tables, TableConfig{Name: "new"})
		want := map[string]string{}

		fill()
		s = open(t, cfg)
		for round := range 3 { // the first fails at the ceiling, the others within bbolt
			for i := range 500 {
				key, value := fmt.Sprint(round, i), strings.Repeat("v", 500)
				s.Table("new").Put(key, value)
				want[key] = value
			}
			if first, retry := s.Sync(), s.Sync(); first == nil || retry == nil || s.Table("t").Get("old") == nil {
				t.Fatalf("round %d: %+v", round, s.Stats())
			}
			t.Log(s.Stats().Err)
			free()
			must(t, s.Sync())
			if !maps.Equal(contents(reopened(t, cfg).Table("new")), want) {
				t.Fatalf("round %d: the file is wrong", round)
			}
			fill()
		}
		free()
	})
}

func TestSoundFileOpensAndGoesOnPastAFileSizeLimit(t *testing.T) {
	if !inChild(t) {
		return
	}
	var usual syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	limit := syscall.Rlimit{Max: usual.Max}
	survive(t, testConfig(t), func() {
		must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
		limit.Cur += 350 << 10
	}, func() { must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual)) })
}

// smallDisk returns a config on a file system of its own, and what fills and frees that.
func smallDisk(t *testing.T) (cfg Config, fill, free func()) {
	cfg, dir := testConfig(t), t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=4m"); err != nil {
		t.Skip("cannot mount a tmpfs:", err)
	}
	t.Cleanup(func() { must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	cfg.Path = filepath.Join(dir, "data", "test.db")
	filler := filepath.Join(dir, "filler")
	return cfg, func() { _ = os.WriteFile(filler, make([]byte, 4<<20), 0o600) }, func() { must(t, os.Remove(filler)) }
}

func TestSoundFileOpensAndGoesOnPastAFullDisk(t *testing.T) {
	cfg, fill, free := smallDisk(t)
	survive(t, cfg, fill, free)
}

func TestFullDiskAllowsABackupAndPostponesASalvage(t *testing.T) {
	cfg, fill, free := smallDisk(t)
	s := open(t, cfg)
	s.Table("t").Put("k", "v")
	must(t, s.Sync())
	fill()
	must(t, s.Backup(new(bytes.Buffer)))
	must(t, s.Close())
	free()

	writeFile(t, cfg.Path, withoutHeader(readFile(t, cfg.Path)))
	fill()
	if _, err := Open(cfg); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("Open: %v", err)
	}
	free()
	if open(t, cfg).Table("t").Get("k") == nil {
		t.Error("nothing was salvaged")
	}
}

func TestFileWithoutPermissionIsRefusedUntouched(t *testing.T) {
	if !inChild(t) {
		return
	}
	if os.Geteuid() == 0 {
		must(t, syscall.Setuid(65534))
	}
	cfg := testConfig(t)
	must(t, open(t, cfg).Close())
	writeFile(t, cfg.Path, []byte("damaged"))
	before := folder(t, cfg)
	for _, path := range []string{cfg.Path, cfg.Path + ".seq"} {
		must(t, os.Chmod(path, 0o400))
		if _, err := Open(cfg); !errors.Is(err, fs.ErrPermission) || !maps.Equal(before, folder(t, cfg)) {
			t.Errorf("with %s read-only: %v", path, err)
		}
		must(t, os.Chmod(path, 0o600))
	}
}

func TestFileIsNotResidentAfterOpen(t *testing.T) {
	sp := newSpecimen(t, 1000)
	cfg := sp.place(t, sp.database)
	open(t, cfg)
	_, mapping, _ := strings.Cut(string(readFile(t, "/proc/self/smaps")), cfg.Path)
	_, rss, _ := strings.Cut(mapping, "Rss:")
	var kB int
	if _, err := fmt.Sscan(rss, &kB); err != nil || kB<<10 > len(sp.database)/2 {
		t.Errorf("%d kB of %d are resident (%v)", kB, len(sp.database)>>10, err)
	}
}
