package e2e

import (
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

// withFlapping marks a device at its third loss, however slow the test.
func withFlapping(cfg *gateway.Config) {
	cfg.Presence.FlapCount, cfg.Presence.FlapWindow = 2, time.Hour
}

func flapping(s mqtttest.State) mqtttest.State {
	s.Flapping = true
	return s
}

func TestFlappingDeviceIsMarkedButNotBanned(t *testing.T) {
	t.Parallel()
	s := start(t, withFlapping)
	lost := offline(wire.ConnectionLost, "")
	for _, want := range []mqtttest.State{lost, lost, flapping(lost)} {
		c := s.Connect(pump)
		s.expect(pump, online(""))
		c.Reset()
		s.expect(pump, want)
	}
	s.Connect(pump)
	s.expect(pump, flapping(online("")))

	s.stop()
	s.start()
	s.expect(pump, flapping(offline(wire.Shutdown, "")))
}

func TestFlappingShowsUnderGrace(t *testing.T) {
	t.Parallel()
	s := start(t, withFlapping, withRule(gateway.Rule{Match: pump, OfflineGrace: time.Hour}))
	for range 3 {
		s.Connect(pump).Reset()
		s.awaitConnections(0)
	}
	s.live.Expect(pump, online(""))
	s.expect(pump, flapping(online("")))
	s.Connect(pump)
	s.expectNothing(pump)
}

func TestFlappingEndsAfterAQuietWindow(t *testing.T) {
	t.Parallel()
	s := start(t, func(cfg *gateway.Config) { cfg.Presence.FlapCount, cfg.Presence.FlapWindow = 1, time.Second })
	hub := s.Connect("hub")
	mqtttest.Eventually(t, "the pump to flap", func() bool {
		hub.Bind(pump, "")
		hub.Unbind(pump)
		return slices.ContainsFunc(s.live.History(pump), func(r mqtttest.Record) bool { return r.Flapping })
	})
	s.live.AwaitFunc(pump, "flapping", func(r mqtttest.Record) bool { return r.Flapping })
	s.live.Await(pump, offline(wire.Unbound, "hub"))
}

func TestDuplicateIDIsLoggedWithBothAddresses(t *testing.T) {
	t.Parallel()
	const warning = "duplicate client id"
	s := start(t, withFlapping)
	var addresses []string
	o := mqtttest.Options{ID: pump, Dial: func(address string) (net.Conn, error) {
		c, err := net.Dial("tcp", address)
		if err == nil {
			addresses = append(addresses, c.LocalAddr().String())
		}
		return c, err
	}}
	for range 3 {
		s.ConnectWith(o)
	}
	mqtttest.Equal(t, "warnings after two takeovers", strings.Count(s.log.String(), warning), 0)
	for range 5 {
		s.ConnectWith(o)
	}
	s.log.ExpectText(t, "client=pump address="+addresses[3]+" other="+addresses[2])
	mqtttest.Equal(t, "warnings", strings.Count(s.log.String(), warning), 1)
	s.expect(pump, online(""))
	s.expectNothing(pump)
}
