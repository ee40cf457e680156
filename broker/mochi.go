package broker

import (
	"log/slog"
	"net"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"
)

// receiveMaximum is how many QoS 2 messages a client may leave unreleased.
const receiveMaximum = 1024

// newMochi returns a server that is never started: its event loop would copy
// every client each second, for sessions, wills and retained messages that it
// does not hold here.
func newMochi(limits Limits) (*mqtt.Server, error) {
	caps := mqtt.NewDefaultServerCapabilities()
	caps.MaximumPacketSize = uint32(limits.MaxPacketSize)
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
	switch hook {
	case mqtt.OnPacketRead, mqtt.OnPacketEncode, mqtt.OnConnect, mqtt.OnConnectAuthenticate,
		mqtt.OnSessionEstablished, mqtt.OnACLCheck, mqtt.OnPublish:
		return true
	}
	return false
}

// OnPacketRead sees a packet before mochi validates it.
func (*hooks) OnPacketRead(cl *mqtt.Client, pk packets.Packet) (packets.Packet, error) {
	c := connOf(cl)
	if pk.FixedHeader.Type == packets.Connect && c.peer == nil {
		c.prepareConnect(&pk)
		return pk, nil
	}
	c.heard = true
	if c.intercept(&pk) {
		// What mochi ignores: an acknowledgement of nothing.
		pk.FixedHeader.Type, pk.PacketID = packets.Puback, 0
	}
	return pk, nil
}

// intercept reports whether it has dealt with pk in mochi's place.
func (c *conn) intercept(pk *packets.Packet) bool {
	switch pk.FixedHeader.Type {
	case packets.Puback, packets.Pubrec, packets.Pubcomp:
		// Mochi would look these up among the ids of the other direction.
		c.acknowledged(pk)
		return true
	case packets.Subscribe:
		return pk.SubscribeValidate() == packets.CodeSuccess && c.subscribe(pk)
	case packets.Unsubscribe:
		return pk.UnsubscribeValidate() == packets.CodeSuccess && c.unsubscribe(pk)
	case packets.Publish:
		// Mochi would drop a message to $SYS without an answer.
		if pk.TopicName != "" && pk.TopicName[0] == '$' {
			if err := c.b.checkTopic(pk.TopicName); err != nil {
				c.refuse(pk, err)
				return true
			}
		}
	case packets.Disconnect:
		c.disconnect(pk)
	}
	return false
}

func (*hooks) OnConnect(cl *mqtt.Client, pk packets.Packet) error {
	return connOf(cl).connect(cl, &pk)
}

// OnConnect and OnPublish decide, since they can give a reason.
func (*hooks) OnConnectAuthenticate(*mqtt.Client, packets.Packet) bool { return true }
func (*hooks) OnACLCheck(*mqtt.Client, string, bool) bool              { return true }

func (*hooks) OnPacketEncode(cl *mqtt.Client, pk packets.Packet) packets.Packet {
	switch c := connOf(cl); {
	case pk.FixedHeader.Type == packets.Connack && !c.v5 && pk.ReasonCode != 0:
		// Mochi refuses an invalid CONNECT with a code of MQTT 5.
		if pk.ReasonCode == packets.ErrUnspecifiedError.Code { // a session, but no id to keep it under
			pk.ReasonCode = packets.Err3ClientIdentifierNotValid.Code
		} else {
			pk.ReasonCode = packets.Err3UnsupportedProtocolVersion.Code
		}
	case pk.FixedHeader.Type == packets.Connack:
		pk.Properties.ReceiveMaximum = receiveMaximum
		pk.SessionPresent = c.resumed && cl.Properties.ProtocolVersion > 3 // 3.1 has no such flag
		pk.Properties.MaximumPacketSize = uint32(c.b.cfg.Limits.MaxPacketSize)
	case pk.FixedHeader.Type == packets.Pubrec && pk.ReasonCode == packets.ErrPacketIdentifierInUse.Code:
		// A repeated QoS 2 message is no failure, and its sender must go on to PUBREL.
		pk.ReasonCode, pk.Properties.ReasonString = packets.CodeSuccess.Code, ""
	}
	return pk
}

// OnSessionEstablished follows the CONNACK.
func (*hooks) OnSessionEstablished(cl *mqtt.Client, _ packets.Packet) {
	c := connOf(cl)
	c.b.server.Clients.Delete(cl.ID) // or mochi would hand its state to the id's next connection
	c.heard = true
	c.session.Load().attach(c)
}

// OnPublish has mochi acknowledge the message and do no more with it.
func (*hooks) OnPublish(cl *mqtt.Client, pk packets.Packet) (packets.Packet, error) {
	c := connOf(cl)
	if err := c.publish(&pk); err != nil {
		c.refuse(&pk, err)
		return pk, packets.ErrRejectPacket // any other error is acknowledged as a success
	}
	return pk, packets.CodeSuccessIgnore
}
