package broker

import (
	"cmp"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"
)

// receiveMaximum is how many QoS 2 messages a client may leave unreleased.
const receiveMaximum = 1024

// newMochi returns a server that is never started: its event loop would copy
// every client each second, for sessions, wills and retained messages that it
// does not hold here. Nor is it left to read connections, for which it takes
// two goroutines and 20 KB of stack each; it is handed their packets.
func newMochi(limits Limits) (*mqtt.Server, error) {
	caps := mqtt.NewDefaultServerCapabilities()
	caps.MaximumSessionExpiryInterval = uint32(limits.SessionExpiry / time.Second)
	caps.MaximumMessageExpiryInterval = 0
	// At its limit mochi takes no PUBLISH at all, not even a repeat or one at QoS 0.
	caps.ReceiveMaximum = receiveMaximum + 1
	caps.MaximumClientWritesPending = 0 // nothing takes that way
	caps.TopicAliasMaximum = 0          // an aliased topic reaches hooks empty
	caps.Compatibilities.NoInheritedPropertiesOnAck = true
	server := mqtt.New(&mqtt.Options{
		Capabilities:            caps,
		ClientNetReadBufferSize: 1024,
		Logger:                  slog.New(slog.DiscardHandler), // it logs whole packets, passwords too
	})
	return server, server.AddHook(new(hooks), nil)
}

// unreleased returns the packet ids of a client's QoS 2 messages that await PUBREL.
func unreleased(inbound *mqtt.Inflight) (ids []uint16) {
	if inbound != nil {
		for _, pk := range inbound.GetAll(false) {
			ids = append(ids, pk.PacketID)
		}
	}
	return ids
}

// newInbound is the reverse of unreleased.
func newInbound(ids []uint16) *mqtt.Inflight {
	inbound := mqtt.NewInflights()
	inbound.ResetReceiveQuota(receiveMaximum + 1)
	for _, id := range ids {
		inbound.Set(packets.Packet{FixedHeader: packets.FixedHeader{Type: packets.Pubrec}, PacketID: id})
		inbound.DecreaseReceiveQuota()
	}
	return inbound
}

// readHeader waits for the next packet, and refuses a large one before any
// memory is set aside for it.
func (c *conn) readHeader(header *packets.FixedHeader) error {
	if err := c.client.ReadFixedHeader(header); err != nil {
		return err
	}
	size := 1 + varintLen(header.Remaining) + header.Remaining
	c.unread -= size
	switch limit := c.b.cfg.Limits.MaxPacketSize; {
	case size > limit:
		return fmt.Errorf("%w: %w", packets.ErrPacketTooLarge, &LimitError{"max_packet_size", limit})
	case c.peer == nil && header.Type != packets.Connect:
		return packets.ErrProtocolViolationRequireFirstConnect
	case c.peer == nil && size > maxConnectSize:
		return fmt.Errorf("%w: a CONNECT has at most %d KiB", packets.ErrPacketTooLarge, maxConnectSize>>10)
	}
	return nil
}

// handle reads the rest of a packet and acts on it.
func (c *conn) handle(header *packets.FixedHeader) error {
	pk, err := c.client.ReadPacket(header)
	if err != nil {
		return err
	}
	c.heard = true
	switch header.Type {
	case packets.Puback, packets.Pubrec, packets.Pubcomp:
		// Mochi would look these up among the ids of the other direction.
		c.acknowledged(&pk)
		return nil
	case packets.Subscribe:
		return c.subscribe(&pk)
	case packets.Unsubscribe:
		return c.unsubscribe(&pk)
	case packets.Disconnect:
		return c.disconnect(&pk)
	case packets.Publish:
		// Mochi would drop a message to $SYS without an answer.
		if c.realTopic = ""; strings.HasPrefix(pk.TopicName, "$") {
			c.realTopic, pk.TopicName = pk.TopicName, "-"
		}
	}
	return c.b.server.InjectPacket(c.client, pk)
}

// mochiConn is a connection as mochi sees it. Deadlines and closing stay with
// conn: mochi's keepalive overflows above 43,690 s, and covers writes as well.
type mochiConn struct{ *conn }

func (m mochiConn) Read(p []byte) (int, error) { return m.read(p) }

// Write is given one packet at a time.
func (m mochiConn) Write(p []byte) (int, error) {
	// Mochi also sends DISCONNECT to MQTT 3 clients, and not on every error.
	if p[0]>>4 != packets.Disconnect {
		m.socket.queue(p)
	}
	return len(p), nil
}

func (m mochiConn) LocalAddr() net.Addr            { return m.socket.nc.LocalAddr() }
func (m mochiConn) RemoteAddr() net.Addr           { return m.socket.nc.RemoteAddr() }
func (mochiConn) Close() error                     { return nil }
func (mochiConn) SetDeadline(time.Time) error      { return nil }
func (mochiConn) SetReadDeadline(time.Time) error  { return nil }
func (mochiConn) SetWriteDeadline(time.Time) error { return nil }

// hooks passes mochi's calls on to the connection that they are about. All of
// them come from that connection's goroutine.
type hooks struct{ mqtt.HookBase }

func connOf(cl *mqtt.Client) *conn { return cl.Net.Conn.(mochiConn).conn }

func (*hooks) ID() string { return "rollcall" }

func (*hooks) Provides(hook byte) bool {
	return hook == mqtt.OnPacketEncode || hook == mqtt.OnACLCheck || hook == mqtt.OnPublish
}

// OnPublish decides, since it can give a reason.
func (*hooks) OnACLCheck(*mqtt.Client, string, bool) bool { return true }

func (*hooks) OnPacketEncode(cl *mqtt.Client, pk packets.Packet) packets.Packet {
	switch {
	case pk.FixedHeader.Type == packets.Connack:
		pk.Properties.ReceiveMaximum = receiveMaximum
		pk.Properties.MaximumPacketSize = uint32(connOf(cl).b.cfg.Limits.MaxPacketSize)
	case pk.FixedHeader.Type == packets.Pubrec && pk.ReasonCode == packets.ErrPacketIdentifierInUse.Code:
		// A repeated QoS 2 message is no failure, and its sender must go on to PUBREL.
		pk.ReasonCode, pk.Properties.ReasonString = packets.CodeSuccess.Code, ""
	}
	return pk
}

// OnPublish has mochi acknowledge the message and do no more with it.
func (*hooks) OnPublish(cl *mqtt.Client, pk packets.Packet) (packets.Packet, error) {
	c := connOf(cl)
	pk.TopicName = cmp.Or(c.realTopic, pk.TopicName)
	if err := c.publish(&pk); err != nil {
		c.refuse(&pk, err)
		return pk, packets.ErrRejectPacket // any other error is acknowledged as a success
	}
	return pk, packets.CodeSuccessIgnore
}
