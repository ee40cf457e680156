package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strings"

	"example.com/rollcall/broker/internal/codec"
)

const (
	// maxConnectSize caps what a client can make the broker hold before it is known.
	maxConnectSize = 32 << 10

	// assignedIDLength is within the 23 characters that every MQTT server must accept.
	assignedIDLength = 20
)

// A handshaker reads the CONNECT of each new connection and answers it. It keeps no
// state of its own.
type handshaker struct {
	handler     Handler
	lenient     func() bool
	pending     *pendingConns
	sessions    *sessionTable
	router      publisher
	limits      *Limits
	dispatching *dispatcherDeps
	stopping    <-chan struct{} // stopping is closed when the broker begins to close.
}

// handshake returns nil once c has a session and its CONNACK is queued.
func (h *handshaker) handshake(c *conn, l net.Listener) error {
	defer h.pending.remove(c)
	header, err := c.reader.readHeader()
	switch {
	case err != nil:
		return err
	case header.Type != codec.TypeConnect:
		return fmt.Errorf("%w: first packet must be connect", codec.ProtocolError)
	case header.PacketSize() > maxConnectSize:
		return fmt.Errorf("%w: a CONNECT has at most %d KiB", codec.PacketTooLarge, maxConnectSize>>10)
	}
	if header.BodySize > largeConnectSize {
		reserved := h.pending.reserve(c, header.BodySize)
		if !reserved {
			return refuseUnread(c)
		}
		defer h.pending.unreserve(header.BodySize)
	}
	body, err := c.reader.readBody(header)
	if err != nil {
		return err
	}
	connect, err := codec.DecodeConnect(header, body)
	if err != nil {
		c.clientID, c.encoder = connect.ClientID, newEncoder(connect)
		c.refuse(err)
		return err
	}
	h.pending.remove(c) // The Handler may take long, and c must not be evicted meanwhile.
	return h.answer(c, l, connect)
}

// refuseUnread reads only as much of a CONNECT as it takes to refuse it in its own
// protocol version.
func refuseUnread(c *conn) error {
	prefix, err := c.reader.peek(codec.ConnectPrefixSize)
	if err != nil {
		return err
	}
	c.encoder.Version = codec.ConnectVersion(prefix)
	err = fmt.Errorf("%w: too many large CONNECTs are waiting", ErrUnavailable)
	c.refuse(err)
	return err
}

// answer gives a connection its session, or refuses it.
func (h *handshaker) answer(c *conn, l net.Listener, connect *codec.Connect) error {
	h.configure(c, connect)
	claim, err := h.admit(c, l, connect)
	if errors.Is(err, errOvertaken) && claim != nil {
		// The client was allowed in. It gets the packets that it would have got had the Handler
		// answered in order: that it was connected, and then taken over.
		c.queue(c.encoder.AppendConnack(nil, h.connack(c.clientID, connect, !connect.CleanStart && h.sessions.contains(c.clientID))))
		c.queue(c.encoder.AppendDisconnect(nil, codec.SessionTakenOver))
		c.end(TakenOver, codec.SessionTakenOver)
		return err
	}
	if errors.Is(err, ErrWill) && connect.Will != nil {
		c.refuseFor(ActionWill, connect.Will.Topic, err)
		return err
	}
	if err != nil {
		c.refuse(err)
		return err
	}
	// From here on, closing the connection detaches the Peer and releases the claim.
	d := newDispatcher(c, connect, claim, h.dispatching)
	d.throttle = newThrottle(h.limits.MaxPublishRate, c, h.stopping, &d.counters.throttled)
	c.dispatcher = d

	s, resumed := h.sessions.openSession(claim, connect.CleanStart)
	// A Broker.Recheck between Peer.Attach and openSession did not find this Peer.
	if _, err := claim.peer.Recheck(); err != nil {
		claim.revoked.Store(true)
		c.refuse(err)
		return err
	}
	connack := c.encoder.AppendConnack(nil, h.connack(c.clientID, connect, resumed))
	if !c.encoder.Fits(len(connack)) {
		return fmt.Errorf("%w: the CONNACK exceeds the client's Maximum Packet Size", codec.PacketTooLarge)
	}
	c.queue(connack)
	d.start(s)
	return nil
}

// configure applies the options of a CONNECT that concern the connection itself.
func (h *handshaker) configure(c *conn, connect *codec.Connect) {
	c.clientID, c.serverAssignedID = connect.ClientID, connect.ClientID == ""
	if c.serverAssignedID {
		c.clientID = strings.ToLower(rand.Text()[:assignedIDLength])
	}
	c.encoder = newEncoder(connect)
	c.encoder.Aliases = codec.NewOutboundAliases(min(connect.MaxTopicAliases, h.limits.topicAliases()))
	keepAlive := h.limits.keepAlive(connect.KeepAlive)
	c.reader.setKeepAlive(keepAlive)
	if keepAlive == 0 {
		c.socket.enableTCPKeepAlive()
	}
}

func newEncoder(connect *codec.Connect) codec.Encoder {
	return codec.Encoder{Version: connect.Version, MaxPacketSize: connect.MaxPacketSize, OmitReasonStrings: connect.OmitReasonStrings}
}

// admit asks the Handler, and makes c the only connection of its client id. If the
// Handler allows the client, the claim is returned even with an error.
func (h *handshaker) admit(c *conn, l net.Listener, connect *codec.Connect) (*claim, error) {
	lenient := h.lenient()
	if lenient && connect.Will != nil && errors.Is(h.router.checkTopic(connect.Will.Topic), ErrNotAuthorized) {
		connect.Will = nil
	}
	if err := h.check(connect); err != nil {
		return nil, err
	}
	client := Client{
		ID: c.clientID, Assigned: connect.ClientID == "", User: connect.User, Password: connect.Password,
		Conn: c.socket.nc, Listener: l, Bridge: connect.Bridge,
	}
	claim := &claim{id: c.clientID, conn: c, acceptedAt: c.acceptedAt, inherits: lenient, expiry: min(connect.SessionExpiry, h.limits.SessionExpiry)}
	if connect.Version != codec.V5 && !connect.CleanStart {
		claim.expiry = h.limits.SessionExpiry // MQTT 3 has no way to ask for a time.
	}
	if connect.Will != nil {
		claim.will, claim.willDelay = newMessage(connect.Will), connect.WillDelay
		// A bridge sets this will by itself, and should connect even if it may not publish it.
		if isBridgeState(claim.will.Topic) {
			client.Bridge = true
		} else {
			client.Will = claim.will
		}
	}

	a := &arrival{acceptedAt: c.acceptedAt}
	a.ctx, a.cancel = context.WithCancelCause(context.Background())
	h.sessions.arrive(claim.id, a)
	defer h.sessions.depart(claim.id, a)
	client.Arrival, client.Context = a.number, a.ctx
	var err error
	a.watch(c, func() { claim.peer, err = h.handler.Admit(client) })
	if err != nil {
		return nil, cmp.Or(context.Cause(a.ctx), err)
	}
	c.user = claim.peer.User()
	return claim, h.sessions.acquire(claim, a)
}

// check returns why a CONNECT is refused whoever sent it, or nil.
func (h *handshaker) check(connect *codec.Connect) error {
	switch {
	case connect.Version != codec.V5 && !connect.CleanStart && connect.ClientID == "":
		return fmt.Errorf("%w: a session needs an id to be kept under", ErrBadID)
	case connect.EnhancedAuth:
		return errAuthMethod
	case connect.Will == nil:
		return nil
	}
	if err := h.router.checkTopic(connect.Will.Topic); err != nil {
		return fmt.Errorf("%w: %w", ErrWill, err)
	}
	return nil
}

func (h *handshaker) connack(clientID string, connect *codec.Connect, resumed bool) codec.Connack {
	connack := codec.Connack{
		SessionPresent: resumed, ReceiveMaximum: receiveMaximum, MaxPacketSize: h.limits.MaxPacketSize, MaxTopicAliases: h.limits.topicAliases(),
	}
	if keepAlive := h.limits.keepAlive(connect.KeepAlive); keepAlive != connect.KeepAlive {
		connack.KeepAlive = keepAlive
	}
	if connect.ClientID == "" {
		connack.AssignedID = clientID
	}
	if connect.SessionExpiry > h.limits.SessionExpiry {
		connack.SessionExpiry = &h.limits.SessionExpiry
	}
	return connack
}
