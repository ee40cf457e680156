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
	e.T.Helper()
	nc, err := net.DialTimeout("tcp", e.Addr, mqtttest.Patience)
	if err != nil {
		e.T.Fatal(err)
	}
	e.T.Cleanup(func() { _ = nc.Close() })
	return nc.(*net.TCPConn)
}

// expectHangUp reads until the gateway closes a socket.
func (e endpoint) expectHangUp(nc net.Conn) {
	e.T.Helper()
	_ = nc.SetReadDeadline(time.Now().Add(mqtttest.Patience))
	if _, err := io.Copy(io.Discard, nc); errors.Is(err, os.ErrDeadlineExceeded) {
		e.T.Fatal("the gateway keeps the socket open")
	}
}

// sendRaw sends bytes on a new socket, and waits until the gateway is done with them.
func (e endpoint) sendRaw(raw []byte) {
	e.T.Helper()
	nc := e.socket()
	_, _ = nc.Write(raw) // the gateway need not wait for all of it
	_ = nc.CloseWrite()
	e.expectHangUp(nc)
	_ = nc.Close()
}

// sendFatal sends bytes that must end the connection.
func sendFatal(t *testing.T, c *mqtttest.Client, raw []byte) mqtttest.Closure {
	t.Helper()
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
	c := s.Connect(pump)
	s.expect(pump, online(""))
	_, _ = c.Send(mqtttest.Message{Topic: "a", Payload: strings.Repeat("x", limit)})
	c.ExpectDisconnect(codePacketTooLarge)
	s.expect(pump, offline(wire.Kicked, ""))
	s.expectRefusals("max_packet_size", 1)
}

func TestDevicesAndAttributesAreCapped(t *testing.T) {
	t.Parallel()
	s := start(t, func(cfg *gateway.Config) { cfg.Presence.MaxDevices, cfg.Presence.MaxAttributeBytes = 2, 1000 })
	c := s.Tool()
	c.Bind("first", mqtttest.Carrying(mqtttest.AttributesOfSize(900)))
	mqtttest.Equal(t, "more attributes", c.Publish(mqtttest.BindMessage("second", mqtttest.Carrying(mqtttest.AttributesOfSize(200)))), mqtttest.CodeQuotaExceeded)
	s.expectRefusals("max_attribute_bytes", 1)
	mqtttest.Equal(t, "too many for one device", c.Publish(mqtttest.BindMessage("second", mqtttest.Carrying(mqtttest.AttributesOfSize(4097)))), mqtttest.CodeInvalidPayload)
	s.expectRefusals("bad_payload", 1)
	c.Bind("second", mqtttest.Carrying(mqtttest.AttributesOfSize(100)))

	mqtttest.Equal(t, "a third device", c.Publish(mqtttest.BindMessage("third", "")), mqtttest.CodeQuotaExceeded)
	s.ExpectRefused(mqtttest.Options{ID: "third"}, mqtttest.CodeQuotaExceeded)
	s.expectRefusals("max_devices", 2)
	s.Connect("second")
}

func TestIDsAreCapped(t *testing.T) {
	t.Parallel()
	const codeBadID = 0x85
	s := start(t)
	s.Connect(strings.Repeat("x", wire.MaxID))
	s.ExpectRefused(mqtttest.Options{ID: strings.Repeat("x", wire.MaxID+1)}, codeBadID)
	s.expectRefusals("bad_client_id", 1)
}
