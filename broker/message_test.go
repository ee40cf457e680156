package broker

import (
	"bytes"
	"testing"
	"time"

	"example.com/rollcall/broker/internal/codec"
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
	seed := newMessage(&codec.Publish{Topic: "a/b", Payload: []byte("on"), QoS: 1, Retain: true, Properties: "\x03\x00\x0atext/plain"})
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
		b := batch{encoder: codec.Encoder{Version: codec.V5}}
		b.appendPublish(m, inflight{delivery: delivery{qos: m.QoS}}, false)
		if !bytes.HasSuffix(b.packets, m.Payload) {
			t.Errorf("%+v is sent as %q", m, b.packets)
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
