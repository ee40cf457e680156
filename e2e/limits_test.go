package e2e

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

const codePacketTooLarge = 0x95

// socket opens a connection that says nothing by itself.
func (e endpoint) socket() *net.TCPConn {
	e.t.Helper()
	nc, err := net.DialTimeout("tcp", e.addr, mqtttest.Patience)
	if err != nil {
		e.t.Fatal(err)
	}
	e.t.Cleanup(func() { _ = nc.Close() })
	return nc.(*net.TCPConn)
}

// expectHangUp reads until the gateway closes a socket.
func (e endpoint) expectHangUp(nc net.Conn) {
	e.t.Helper()
	_ = nc.SetReadDeadline(time.Now().Add(mqtttest.Patience))
	if _, err := io.Copy(io.Discard, nc); errors.Is(err, os.ErrDeadlineExceeded) {
		e.t.Fatal("the gateway keeps the socket open")
	}
}

// sendRaw sends bytes on a new socket, and waits until the gateway is done with them.
func (e endpoint) sendRaw(raw []byte) {
	e.t.Helper()
	nc := e.socket()
	_, _ = nc.Write(raw) // the gateway need not wait for all of it
	_ = nc.CloseWrite()
	e.expectHangUp(nc)
	_ = nc.Close()
}

// sendFatal sends bytes that must end the connection.
func (c client) sendFatal(raw []byte) mqtttest.Closure {
	c.t.Helper()
	_ = c.Write(raw) // the gateway need not wait for all of it
	return c.WaitClosed()
}

var malformedPackets = mqtttest.MalformedPackets()

// The broker's own tests cover each of its limits. This one shows that the settings
// reach it, and that the device of a client that breaks one reads kicked.
func TestDeviceThatBreaksALimitIsKicked(t *testing.T) {
	t.Parallel()
	const limit = 1024
	s := start(t, func(cfg *gateway.Config) { cfg.Limits.MaxPacketSize = limit })
	c := s.connect(pump)
	s.expect(pump, online(""))
	_, _ = c.Send(mqtttest.Message{Topic: "a", Payload: strings.Repeat("x", limit)})
	c.expectDisconnect(codePacketTooLarge)
	s.expect(pump, offline(wire.Kicked, ""))
	s.expectRefusals("max_packet_size", 1)
}

func TestDevicesAndAttributesAreCapped(t *testing.T) {
	t.Parallel()
	s := start(t, func(cfg *gateway.Config) { cfg.Presence.MaxDevices, cfg.Presence.MaxAttributeBytes = 2, 1000 })
	c := s.tool()
	c.bind("first", carrying(attributesOf(900)))
	equal(t, "more attributes", c.Publish(bindMessage("second", carrying(attributesOf(200)))), codeQuotaExceeded)
	s.expectRefusals("max_attribute_bytes", 1)
	equal(t, "too many for one device", c.Publish(bindMessage("second", carrying(attributesOf(4097)))), codeInvalidPayload)
	s.expectRefusals("bad_payload", 1)
	c.bind("second", carrying(attributesOf(100)))

	equal(t, "a third device", c.Publish(bindMessage("third", "")), codeQuotaExceeded)
	s.expectRefused(mqtttest.Options{ID: "third"}, codeQuotaExceeded)
	s.expectRefusals("max_devices", 2)
	s.connect("second")
}

func TestIDsAreCapped(t *testing.T) {
	t.Parallel()
	const codeBadID = 0x85
	s := start(t)
	s.connect(strings.Repeat("x", wire.MaxID))
	s.expectRefused(mqtttest.Options{ID: strings.Repeat("x", wire.MaxID+1)}, codeBadID)
	s.expectRefusals("bad_client_id", 1)
}
