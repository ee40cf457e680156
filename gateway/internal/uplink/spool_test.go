package uplink

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/mqttclient"
	"example.com/rollcall/internal/eventlog"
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
		2: {Topic: "devices/a/telemetry", Payload: []byte("21.5")},
		3: retained("devices/ü/state", []byte{0, 0xff}),
		4: retained("cleared", []byte{}),
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// The file stands for those at sites, so it is never written anew.
func TestSpoolIsWrittenInFormat2(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const name = "0000000000000001-0000000000000000.seg"
		dir := t.TempDir()
		s := spoolIn(t, dir)
		s.put(retained("cleared", nil))
		s.put(message{Topic: "a", Payload: []byte("21.5"), Expires: time.Now().Add(time.Hour), Properties: mqttclient.Properties{
			UTF8: true, ContentType: "text/plain", ResponseTopic: "b", CorrelationData: []byte{0xff}, User: [][2]string{{"unit", "°C"}},
		}})
		s.close()
		got, _ := os.ReadFile(filepath.Join(dir, name))
		want, err := os.ReadFile(filepath.Join("testdata/format2", name))
		if err != nil || !bytes.Equal(got, want) {
			t.Errorf("got %q, want %q (%v)", got, want, err)
		}
	})
}

func TestAReaderOfFormat1RefusesTheSpool(t *testing.T) {
	dir := t.TempDir()
	s := spoolIn(t, dir)
	s.put(message{Topic: "a", Expires: time.Now().Add(time.Hour)})
	s.close()
	_, err := eventlog.Open(eventlog.Config{Name: "spool", Dir: dir, MaxBytes: 1 << 20, Version: 1, Log: slog.New(slog.DiscardHandler)})
	if err == nil || !strings.Contains(err.Error(), "newer rollcall") {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestAnOldDateDoesNotLengthenAnExpiry(t *testing.T) {
	dir := t.TempDir()
	s := spoolIn(t, dir)
	s.put(message{Topic: "a", Expires: time.Now().Add(time.Hour)})
	s.close()
	synctest.Test(t, func(t *testing.T) { // A bubble starts in the year 2000.
		s := spoolIn(t, dir)
		defer s.close()
		if m, _, _ := s.next(); m.Expiry() > time.Hour || m.Expiry() < time.Hour/2 {
			t.Errorf("the message has %v left, want an hour", m.Expiry())
		}
	})
}
