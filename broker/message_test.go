package broker

import (
	"bytes"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"example.com/rollcall/internal/pack"
)

// FuzzStoredMessage checks that what decodes can be delivered, is stored again
// without loss, and is refused if it is then cut short.
func FuzzStoredMessage(f *testing.F) {
	epoch := time.UnixMilli(1_800_000_000_000)
	read := func(value string) (*Message, error) {
		r := pack.NewReader(value)
		m := readStored(&r, "a/b", epoch)
		return m, r.Err()
	}
	seed := newMessage("a/b", []byte("on"), 1, true, &packets.Properties{ContentType: "text/plain"})
	f.Add(string(seed.appendStored(nil, epoch)))
	seed.expires = epoch.Add(time.Hour)
	f.Add(string(seed.appendStored(nil, epoch)))

	f.Fuzz(func(t *testing.T, value string) {
		m, err := read(value)
		if err != nil {
			return
		}
		if m.QoS > 2 {
			t.Errorf("got QoS %d", m.QoS)
		}
		if packet, _ := (&conn{v5: true}).appendPublish(nil, m, delivery{qos: m.QoS}, 1, false); !bytes.HasSuffix(packet, m.Payload) {
			t.Errorf("%+v is sent as %q", m, packet)
		}
		stored := string(m.appendStored(nil, epoch))
		again, err := read(stored)
		if err != nil || again.QoS != m.QoS || again.properties != m.properties || !bytes.Equal(again.Payload, m.Payload) ||
			again.expires.Sub(m.expires).Abs() >= time.Millisecond {
			t.Errorf("%+v reads back as %+v, %v", m, again, err)
		}
		for n := range len(stored) {
			if _, err := read(stored[:n]); err == nil {
				t.Fatalf("%d bytes of %q decode", n, stored)
			}
		}
	})
}
