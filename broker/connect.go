package broker

import (
	"bytes"
	"cmp"
	"fmt"
	"net"
	"strings"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"
)

const (
	// maxWindow caps the messages that await one client's acknowledgement.
	maxWindow = 1024

	// maxConnectSize caps what a client can make the broker hold before it is known.
	maxConnectSize = 32 << 10
)

// placeholder stands in for an empty will or password, which mochi refuses
// although both are legal. It is told from a client's bytes by its address.
var placeholder = []byte{0}

func orPlaceholder(b []byte, present bool) []byte {
	if present && len(b) == 0 {
		return placeholder
	}
	return b
}

func withoutPlaceholder(b []byte) []byte {
	if len(b) == 0 || &b[0] == &placeholder[0] {
		return nil
	}
	return b
}

// prepareConnect lets legal CONNECTs through mochi's validation.
func (c *conn) prepareConnect(pk *packets.Packet) {
	c.bridge = pk.ProtocolVersion&bridgeBit != 0
	pk.ProtocolVersion &^= bridgeBit
	c.v5 = pk.ProtocolVersion == 5
	pk.Connect.WillPayload = orPlaceholder(pk.Connect.WillPayload, pk.Connect.WillFlag)
	pk.Connect.Password = orPlaceholder(pk.Connect.Password, pk.Connect.PasswordFlag)
}

// handshake reads CONNECT and answers it.
func (c *conn) handshake() error {
	c.client = c.b.server.NewClient(mochiConn{c}, "", "", false)
	var header packets.FixedHeader
	if err := c.readHeader(&header); err != nil {
		return err
	}
	if size := int64(header.Remaining); size > plainConnectSize {
		if !c.b.reserve(c, size) {
			return c.refuseUnread(header)
		}
		defer c.b.admitting.Add(-size)
	}
	return c.connect(&header)
}

// refuseUnread reads no more of a CONNECT than it takes to answer in its protocol version.
func (c *conn) refuseUnread(header packets.FixedHeader) error {
	header.Remaining = len("\x00\x06MQIsdp\x03") // the longer of the two openings
	// Decoding fails, but not before the version.
	pk, _ := c.client.ReadPacket(&header)
	if c.readErr != nil {
		return c.readErr
	}
	c.prepareConnect(&pk)
	return c.refuseConnect(fmt.Errorf("%w: too many large CONNECTs are waiting", ErrUnavailable))
}

// connect gives a CONNECT a session, or refuses it.
func (c *conn) connect(header *packets.FixedHeader) error {
	cl := c.client
	pk, err := cl.ReadPacket(header)
	if err != nil {
		return err
	}
	c.b.settle(c)
	c.prepareConnect(&pk)
	cl.ParseConnect("", pk)
	c.negotiate(cl, &pk)
	if err = c.validate(&pk); err == nil {
		err = c.admit(Client{
			ID:       c.id,
			Assigned: pk.Connect.ClientIdentifier == "",
			User:     string(pk.Connect.Username),
			Password: withoutPlaceholder(pk.Connect.Password),
			Conn:     c.socket.nc,
			Listener: c.listener,
			Will:     c.declaredWill(),
		})
	}
	if err != nil {
		return c.refuseConnect(err)
	}
	s, resumed := c.b.claimSession(c, pk.Connect.Clean)
	if s.inbound == nil {
		s.inbound = cl.State.Inflight
	}
	cl.State.Inflight = s.inbound
	c.session.Store(s)
	// A Broker.Recheck since Attach has not found the session.
	if _, err := c.peer.Recheck(); err != nil {
		c.expelled.Store(true)
		return c.refuseConnect(err)
	}
	// MQTT 3.1 has no Session Present.
	if err := c.b.server.SendConnack(cl, packets.CodeSuccess, resumed && pk.ProtocolVersion > 3, nil); err != nil {
		return err
	}
	c.heard = true
	s.attach(c)
	return nil
}

func (c *conn) validate(pk *packets.Packet) error {
	switch code := pk.ConnectValidate(); {
	case code != packets.CodeSuccess:
		return code
	case !c.v5 && !pk.Connect.Clean && pk.Connect.ClientIdentifier == "":
		return fmt.Errorf("%w: a session needs an id to be kept under", ErrBadID)
	case pk.Properties.AuthenticationMethod != "":
		return errAuthMethod
	}
	return nil
}

// negotiate takes over the CONNECT's options that concern delivery.
func (c *conn) negotiate(cl *mqtt.Client, pk *packets.Packet) {
	c.id = strings.Clone(cl.ID) // mochi's strings keep their whole packet in memory
	c.keepalive = time.Duration(pk.Connect.Keepalive) * time.Second
	if c.keepalive == 0 {
		probe(c.socket.nc)
	}
	c.window = min(int(cmp.Or(pk.Properties.ReceiveMaximum, maxWindow)), maxWindow)
	c.maxPacket = int(min(pk.Properties.MaximumPacketSize, 1<<30))
	c.terse = pk.Properties.RequestProblemInfoFlag && pk.Properties.RequestProblemInfo == 0
	cl.State.Inflight.ResetSendQuota(0)

	if c.setExpiry(pk.Properties.SessionExpiryInterval); !c.v5 && !pk.Connect.Clean {
		c.expiry = c.b.cfg.Limits.SessionExpiry
	}
	if will := &pk.Connect; will.WillFlag {
		payload := bytes.Clone(withoutPlaceholder(will.WillPayload))
		c.will = newMessage(will.WillTopic, payload, will.WillQos, will.WillRetain, &will.WillProperties)
		c.willDelay = time.Duration(will.WillProperties.WillDelayInterval) * time.Second
		cl.Properties.Will = mqtt.Will{} // mochi would publish it unchecked
	}
}

func (c *conn) setExpiry(seconds uint32) {
	c.expiry = min(time.Duration(seconds)*time.Second, c.b.cfg.Limits.SessionExpiry)
}

// probe has TCP find out when a client without a keepalive is gone.
func probe(nc net.Conn) {
	switch nc := nc.(type) {
	case *net.TCPConn:
		_ = nc.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: time.Minute, Interval: 10 * time.Second, Count: 6})
	case interface{ NetConn() net.Conn }:
		probe(nc.NetConn())
	}
}

// admit makes c the only connection of its client id.
func (c *conn) admit(client Client) error {
	if c.will != nil {
		if err := c.b.checkTopic(c.will.Topic); err != nil {
			return fmt.Errorf("will: %w", err)
		}
	}
	peer, err := c.b.cfg.Handler.Admit(client)
	if err != nil {
		return err
	}
	previous, err := c.b.takeID(c, peer)
	if previous != nil {
		// It in turn has waited for the one before it.
		previous.end(TakenOver, packets.ErrSessionTakenOver)
		<-previous.done
	}
	return err
}

func (b *Broker) takeID(c *conn, peer Peer) (previous *conn, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, fmt.Errorf("%w: shutting down", ErrUnavailable)
	}
	limits := &b.cfg.Limits
	if b.owners[c.id] == nil && len(b.owners) >= limits.MaxConnections {
		return nil, &LimitError{"max_connections", limits.MaxConnections}
	}
	s := b.sessions[c.id]
	// One from an earlier run gives way, since its user may be gone.
	if s != nil && s.kept && s.user != "" && s.user != peer.User() && s.peer.Load() != nil {
		return nil, fmt.Errorf("%w: another user has a session under this client id", ErrNotAuthorized)
	}
	adds := c.expiry > 0 && (s == nil || !s.kept)
	if adds && b.kept >= limits.MaxSessions {
		return nil, &LimitError{"max_sessions", limits.MaxSessions}
	}
	if err := peer.Attach(); err != nil {
		return nil, err
	}
	// The session comes later, and by then others may have asked for the same place.
	if c.peer, c.promised = peer, adds; adds {
		b.kept++
	}
	previous, b.owners[c.id] = b.owners[c.id], c
	return previous, nil
}

func (c *conn) refuseConnect(err error) error {
	c.b.cfg.Log.Warn("refused a connection", "client", c.id, "address", c.socket.nc.RemoteAddr(), "error", err)
	code, v3 := c.b.refusals.answer(err)
	if !c.v5 {
		code = v3
	}
	ack := packets.Packet{FixedHeader: packets.FixedHeader{Type: packets.Connack}, ReasonCode: code.Code}
	ack.Properties.ReasonString = code.Reason
	c.send(ack)
	c.will = nil
	c.end(Kicked, packets.ErrUnspecifiedError)
	return err
}

// disconnect notes what a DISCONNECT asks for, and ends the reading.
func (c *conn) disconnect(pk *packets.Packet) error {
	if pk.Properties.SessionExpiryIntervalFlag {
		if c.expiry == 0 && pk.Properties.SessionExpiryInterval > 0 {
			return packets.ErrProtocolViolationZeroNonZeroExpiry
		}
		c.setExpiry(pk.Properties.SessionExpiryInterval)
	}
	if c.v5 && pk.FixedHeader.Remaining == 1 {
		// Mochi does not decode a reason code that stands alone. It is the
		// last byte that the client may send.
		pk.ReasonCode = c.lastByte
	}
	if pk.ReasonCode == packets.CodeDisconnect.Code {
		c.will = nil
	}
	c.end(Disconnected, packets.CodeDisconnect)
	return errInterrupted
}
