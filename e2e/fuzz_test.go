package e2e

import (
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
)

// FuzzConnection sends a gateway raw bytes, at once or after a device's login in
// some version of MQTT. Whatever they are, the gateway lets go of the socket,
// another user stays connected and is sent nothing, and it stops in order.
func FuzzConnection(f *testing.F) {
	const (
		v5 = "\x82\x07\x00\x01\x00\x00\x01#\x02" + // SUBSCRIBE
			"\x33\x22\x00\x13devices/pump-1/bind\x00\x02\x00{\"ttl\":60}" +
			"\x35\x1d\x00\x10devices/pump-1/a\x00\x03\x07\x26\x00\x01k\x00\x01vx\x62\x02\x00\x03" + // QoS 2, a property, PUBREL
			"\x40\x02\x00\x01\xa2\x06\x00\x04\x00\x00\x01#\xc0\x00\xe0\x01\x04" // PUBACK, UNSUBSCRIBE, PINGREQ, DISCONNECT
		v3 = "\x82\x06\x00\x01\x00\x01#\x01\x30\x17\x00\x15devices/pump-2/unbind\xe0\x00"

		afterV311, afterV5, atOnce uint8 = 1, 2, 3 // These are indexes into versions, and one past its end.
	)
	o := mqtttest.As("pump-1").Resuming()
	o.Will = &mqtttest.Will{Topic: "devices/pump-1/unbind", Payload: "x", QoS: 1, Delay: 1}
	f.Add(atOnce, append(o.ConnectPacket(), v5...))
	f.Add(atOnce, append(mqtttest.Options{ID: "pump-2", Version: mqtttest.V31}.ConnectPacket(), v3...))
	f.Add(afterV5, []byte(v5))
	f.Add(afterV311, []byte(v3))
	for _, name := range slices.Sorted(maps.Keys(malformedPackets)) {
		f.Add(afterV5, []byte(malformedPackets[name]))
	}

	shared := sharedGateway(f)
	f.Fuzz(func(t *testing.T, opening uint8, raw []byte) {
		if i := int(opening % (atOnce + 1)); i < len(versions) {
			o := mqtttest.As("pump-1")
			o.Version = versions[i]
			raw = append(o.ConnectPacket(), raw...)
		}
		gw := shared(t)
		door := endpointAt(t, gw.Addrs()[1].String())
		bystander := door.ConnectWith(mqtttest.AsClient("hub-1", ""))
		defer bystander.Reset()
		bystander.SubscribeTo("#")

		door.sendRaw(raw)
		bystander.Say("devices/hub-1/end")
		if got := bystander.Until("devices/hub-1/end"); len(got) > 0 {
			t.Errorf("the bystander got %+v", got)
		}
		mqtttest.Eventually(t, "only the bystander to be connected", func() bool { return gw.Stats().Broker.Connections == 1 })
	})
}

// sharedGateway returns a function that gives all inputs one guarded gateway,
// since starting one takes far longer than an input does.
func sharedGateway(f *testing.F) func(*testing.T) *gateway.Gateway {
	var gw *gateway.Gateway
	dir := f.TempDir()
	f.Cleanup(func() {
		if gw != nil {
			if err := gw.Close(); err != nil {
				f.Error(err)
			}
		}
	})
	return func(t *testing.T) *gateway.Gateway {
		if gw == nil {
			s := startWithLogins(t) // Only the site's config is used, since a site ends with its test.
			s.stop()
			s.cfg.Storage.Path = filepath.Join(dir, "presence.db")
			var err error
			gw, err = gateway.Start(s.cfg, slog.New(slog.DiscardHandler))
			if err != nil {
				t.Fatal(err)
			}
		}
		return gw
	}
}
