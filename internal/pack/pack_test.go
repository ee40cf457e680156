package pack

import (
	"math"
	"strings"
	"testing"
)

// sample is 300, -2, "pump" and the flags true, false, true. Databases hold
// these bytes, so they may never change.
const sample = "\xac\x02" + "\x03" + "\x04pump" + "\x05"

func TestEncodingIsFixed(t *testing.T) {
	b := AppendString(AppendInt(AppendUint(nil, 300), -2), "pump")
	b = AppendUint(b, Flags(true, false, true))
	if string(b) != sample {
		t.Errorf("encoded %q, want %q", b, sample)
	}
}

func TestValueCutShortIsAnError(t *testing.T) {
	for size := range len(sample) + 1 {
		r := NewReader(sample[:size])
		_, _, _ = r.Uint(), r.Int(), r.String()
		r.Flags()
		if whole := size == len(sample); (r.Err() == nil) != whole {
			t.Errorf("with %d of %d bytes the error is %v", size, len(sample), r.Err())
		}
	}
}

func TestReaderReturnsZerosAfterAnError(t *testing.T) {
	for name, bad := range map[string]string{
		"length past the end": string(AppendUint(nil, math.MaxUint64)),
		"length past 64 bits": strings.Repeat("\xff", 10),
	} {
		r := NewReader(bad + sample)
		s, n, flag := r.String(), r.Uint(), true
		r.Flags(&flag)
		if s != "" || n != 0 || flag || r.More() || r.Err() == nil {
			t.Errorf("%s: read %q, %d, %t; more: %t; error: %v", name, s, n, flag, r.More(), r.Err())
		}
	}
}

func TestCountIsNoMoreThanTheBytesLeft(t *testing.T) {
	for value, want := range map[string]int{"\x02ab": 2, "\x03ab": 0} {
		r := NewReader(value)
		if got := r.Count(); got != want || (r.Err() == nil) != (want > 0) {
			t.Errorf("%q has a count of %d and the error %v, want %d", value, got, r.Err(), want)
		}
	}
}

func FuzzRoundTrip(f *testing.F) {
	f.Add(uint64(0), int64(0), "", false, true)
	f.Add(uint64(math.MaxUint64), int64(math.MinInt64), "\x00\xff", true, false)
	f.Add(uint64(128), int64(math.MaxInt64), strings.Repeat("x", 128), true, true)
	f.Fuzz(func(t *testing.T, u uint64, i int64, s string, first, second bool) {
		b := AppendUint(AppendString(AppendInt(AppendUint(nil, u), i), s), Flags(first, second))
		r := NewReader(b)
		gotU, gotI, gotS := r.Uint(), r.Int(), r.String()
		gotFirst, gotSecond := !first, !second
		r.Flags(&gotFirst, &gotSecond)
		clear(b) // a string must not share it
		if gotU != u || gotI != i || gotS != s || gotFirst != first || gotSecond != second {
			t.Errorf("read back %d, %d, %q, %t, %t", gotU, gotI, gotS, gotFirst, gotSecond)
		}
		if r.More() || r.Err() != nil {
			t.Errorf("at the end, more: %t; error: %v", r.More(), r.Err())
		}
	})
}

func TestEncodingOfSortedIDsIsFixed(t *testing.T) {
	ids := []string{"pump-1", "pump-12", "pump-2", "v"}
	var b []byte
	previous := ""
	for _, id := range ids {
		b, previous = AppendAfter(b, previous, id), id
	}
	if want := "\x00\x06pump-1" + "\x06\x012" + "\x05\x012" + "\x00\x01v"; string(b) != want {
		t.Errorf("encoded %q, want %q", b, want)
	}
	var got []byte
	r := NewReader(b)
	for _, want := range ids {
		got = r.After(got)
		if string(got) != want {
			t.Errorf("read %q, want %q", got, want)
		}
	}
}

func TestChecksumIsFixed(t *testing.T) {
	for input, want := range map[string]uint32{"": 0xFFFFFFFF, "123456789": 0x340BC6D9} {
		if got := Checksum([]byte(input)); got != want {
			t.Errorf("the checksum of %q is %#x, want %#x", input, got, want)
		}
	}
}
