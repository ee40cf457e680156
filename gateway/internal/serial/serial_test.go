package serial

import (
	"bytes"
	"log/slog"
	"path/filepath"
	"testing"

	"example.com/rollcall/storage"
)

func TestNumberIsNotGivenOutAgain(t *testing.T) {
	cfg := storage.Config{
		Path: filepath.Join(t.TempDir(), "db"), Log: slog.New(slog.DiscardHandler),
		Tables: []storage.TableConfig{{Name: "things", Salvage: Salvage}},
	}
	var backup bytes.Buffer
	take := func(backUp bool) uint64 {
		store, err := storage.Open(cfg)
		if err != nil {
			t.Fatal(err)
		}
		defer store.Close()
		n := Open(store, store.Table("things")).Next()
		if backUp && (store.Sync() != nil || store.Backup(&backup) != nil) {
			t.Fatal("no backup could be made")
		}
		return n
	}
	if a, b, c := take(true), take(false), take(false); a != 1 || b != 2 || c != 3 {
		t.Fatalf("three runs gave %d, %d and %d", a, b, c)
	}
	if err := storage.Restore(cfg, &backup); err != nil {
		t.Fatal(err)
	}
	if n := take(false); n <= 3 {
		t.Errorf("after a restore, %d was given out again", n)
	}
}
