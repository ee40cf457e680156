package records

import (
	"testing"
	"time"

	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/internal/wire"
)

func FuzzStoredValues(f *testing.F) {
	bound := presence.Status{Reporting: true, Bound: true, Reason: wire.Bound, Via: "hub-1", Attributes: `{"fw":"1.2"}`}
	f.Add(record{Record: presence.Record{Status: bound, Loss: wire.HubLost}, since: 1_700_000_000_000, time: 1_800_000_000_000}.encode())
	f.Add(hold{Lease: presence.Lease{TTL: time.Minute, Ends: time.Hour, Owner: "hub-1", Via: "hub-1"}, loss: wire.Kicked}.encode())
	f.Add(runState{clock: time.Hour, stopped: true}.encode())
	f.Fuzz(func(t *testing.T, value string) {
		checkDecoder(t, decodeRecord, value)
		checkDecoder(t, decodeHold, value)
		checkDecoder(t, decodeRunState, value)

		salvaged := salvageRecord("", value, false)
		if _, err := decodeRecord(value); err != nil {
			if salvaged != "" {
				t.Errorf("salvaged %q from a record that does not decode", salvaged)
			}
			return
		}
		if r, err := decodeRecord(salvaged); err != nil || r.Reporting || r.Bound {
			t.Errorf("salvaged %+v, %v; want a device that is not there", r, err)
		}
		Decode(1, wire.PresenceTopic("pump-1"), value).AppendJSON(nil) // This must not panic.
	})
}

// checkDecoder checks that what decodes can be stored again without a further
// change, and is refused if it is then cut short.
func checkDecoder[T interface{ encode() string }](t *testing.T, decode func(string) (T, error), value string) {
	t.Helper()
	first, err := decode(value)
	if err != nil {
		return
	}
	stored := first.encode()
	if again, err := decode(stored); err != nil || again.encode() != stored {
		t.Errorf("%+v reads back as %+v, %v", first, again, err)
	}
	for n := range len(stored) {
		if _, err := decode(stored[:n]); err == nil {
			t.Fatalf("%T: %d bytes of %q decode", first, n, stored)
		}
	}
}
