package storage

import (
	"bytes"
	"math"
	"slices"
	"testing"
)

func decodeFrame(sealed []byte) (f frame, entries []*Entry) {
	f, ok := new(unsealer).openFrame(sealed)
	for ok && f.next() {
		entries = append(entries, f.entry())
	}
	return f, entries
}

func FuzzFrame(f *testing.F) {
	sealed, _ := encodeFrame("t", 3, []*Entry{{Seq: 7, Key: "a", Value: sealMagic + "\xF6"}, {Seq: math.MaxUint32, Key: "b"}})
	body, _ := new(unsealer).open(sealed, frameKind)
	f.Add(body)
	f.Fuzz(func(t *testing.T, body []byte) {
		_, _ = new(unsealer).openManifest(seal(append([]byte{manifestKind}, body...)))
		f, entries := decodeFrame(seal(append([]byte{frameKind}, body...)))
		if entries == nil {
			return
		}
		sealed, n := encodeFrame(string(f.table), f.pass, entries)
		if n > 1 && len(sealed) > frameBytes || bytes.IndexByte(sealed[sealHeader:], sealStart) >= 0 {
			t.Fatalf("too long, or not escaped: %q", sealed)
		}
		if _, again := decodeFrame(sealed); !slices.EqualFunc(again, entries[:n], func(a, b *Entry) bool { return *a == *b }) {
			t.Fatalf("%v came back as %v", entries[:n], again)
		}
	})
}
