package uplink

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

// The files stand for those at sites, so they are never written anew. The name of the
// first says that its first message was acknowledged.
const format1 = "testdata/format1"

func spoolIn(t *testing.T, dir string) *spool {
	t.Helper()
	s, err := openSpool(Config{SpoolDir: dir, MaxSpoolBytes: 1 << 20, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestSpoolOfFormat1IsRead(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(format1)); err != nil {
		t.Fatal(err)
	}
	s := spoolIn(t, dir)
	defer s.close()
	got := map[uint64]message{}
	for m, number, ok := s.next(); ok; m, number, ok = s.next() {
		got[number] = m
	}
	want := map[uint64]message{
		2: {"devices/a/telemetry", []byte("21.5"), false},
		3: {"devices/ü/state", []byte{0, 0xff}, true},
		4: {"cleared", []byte{}, true},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSpoolIsWrittenInFormat1(t *testing.T) {
	dir := t.TempDir()
	s := spoolIn(t, dir)
	s.put(message{"cleared", nil, true})
	s.close()
	got, _ := os.ReadFile(filepath.Join(dir, "0000000000000001-0000000000000000.seg"))
	want, err := os.ReadFile(filepath.Join(format1, "0000000000000004-0000000000000000.seg"))
	if err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %q, want %q (%v)", got, want, err)
	}
}
