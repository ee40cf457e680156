package broker

import (
	"errors"
	"fmt"
	"strings"

	"example.com/rollcall/broker/internal/codec"
	"example.com/rollcall/internal/topic"
)

const (
	// receiveMaximum is how many QoS 2 messages a client may leave unreleased.
	receiveMaximum = 1024

	// minFiltersPerPacket is how many filters one request may have, however low
	// MaxSubscriptions is.
	minFiltersPerPacket = 1024
)

// A publisher takes the messages of clients. It is the router.
type publisher interface {
	checkTopic(name string) error
	underFeedRoot(name string) bool
	publish(m *Message, from *session) error
}

// A claimReleaser takes back the client id of a connection that has ended. It is
// the sessionTable.
type claimReleaser interface {
	release(*claim)
}

// dispatcherDeps is what all dispatchers need of the broker's other parts.
type dispatcherDeps struct {
	sessions claimReleaser
	router   publisher
	limits   *Limits
	counters *counters
}

// A dispatcher acts on the packets that one client sends after its CONNECT. Only the
// goroutine that reads the connection uses it, so it has no lock.
type dispatcher struct {
	*dispatcherDeps
	conn     *conn
	decoder  codec.Decoder
	throttle *throttle // throttle is nil unless MaxPublishRate is set.
	bridge   bool      // bridge is set if the client is a Mosquitto bridge.
	claim    *claim
	session  *session // session is nil until start.
	sender   sender
}

func newDispatcher(c *conn, connect *codec.Connect, claim *claim, deps *dispatcherDeps) *dispatcher {
	d := &dispatcher{
		dispatcherDeps: deps, conn: c, bridge: connect.Bridge, claim: claim,
		decoder: codec.Decoder{Version: connect.Version, MaxTopicAliases: deps.limits.topicAliases()},
	}
	d.sender.init(c, &c.encoder, connect.ReceiveMaximum)
	return d
}

// start begins to deliver the session's messages. The CONNACK must have been queued.
func (d *dispatcher) start(s *session) {
	d.session = s
	d.sender.start(s)
}

func (d *dispatcher) endBatch() { d.sender.wakeIfAcknowledged() }

// close defers its later steps, so that they are taken even if the Peer panics.
func (d *dispatcher) close(cause Cause) {
	defer d.sessions.release(d.claim)
	defer d.sender.stop()
	d.claim.peer.Detach(cause)
}

func (d *dispatcher) wait() { d.sender.subacks.wait() }

// awaitTurn makes a client over its rate wait before its message is read. If it waited afterwards,
// a large message would hold room in the intake that other clients need.
func (d *dispatcher) awaitTurn(h codec.Header) error {
	if h.Type != codec.TypePublish {
		return nil
	}
	return d.throttle.wait()
}

func (d *dispatcher) handle(h codec.Header, body []byte) error {
	switch h.Type {
	case codec.TypePublish:
		return d.handlePublish(h, body)
	case codec.TypePuback, codec.TypePubrec, codec.TypePubcomp:
		return d.handleAck(h, body)
	case codec.TypePubrel:
		return d.handlePubrel(h, body)
	case codec.TypeSubscribe:
		return d.handleSubscribe(h, body)
	case codec.TypeUnsubscribe:
		return d.handleUnsubscribe(h, body)
	case codec.TypePingreq:
		return d.handlePingreq(h, body)
	case codec.TypeDisconnect:
		return d.handleDisconnect(h, body)
	case codec.TypeAuth:
		return fmt.Errorf("%w: an AUTH needs a CONNECT with an Authentication Method", codec.ProtocolError)
	case codec.TypeConnect:
		return fmt.Errorf("%w: second connect packet", codec.ProtocolError)
	}
	return fmt.Errorf("%w: a client cannot send a %v", codec.ProtocolError, h.Type)
}

func (d *dispatcher) handlePingreq(h codec.Header, body []byte) error {
	if err := d.decoder.Pingreq(h, body); err != nil {
		return err
	}
	var scratch [2]byte
	d.conn.queue(d.conn.encoder.AppendPingresp(scratch[:0]))
	return nil
}

func (d *dispatcher) handlePublish(h codec.Header, body []byte) error {
	p, err := d.decoder.Publish(h, body)
	if err != nil {
		return err
	}
	switch repeated, full := d.session.checkReceived(&p); {
	case repeated:
		// A repeated QoS 2 message is no failure, and its sender must go on to PUBREL.
		d.conn.queueAck(codec.Ack{Type: codec.TypePubrec, PacketID: p.PacketID})
		return nil
	case full:
		return codec.ReceiveMaximumExceeded
	}

	ack := codec.Ack{Type: codec.TypePuback, PacketID: p.PacketID}
	var received moment
	if p.QoS == 2 {
		// The journal writes by age. The time is taken before publishing, so that the packet id
		// reaches the disk no later than its message.
		ack.Type, received = codec.TypePubrec, d.session.deps.budget.now()
	}
	err = d.publish(&p)
	switch {
	case errors.Is(err, ErrUnavailable):
		d.conn.noteRefusal(ActionPublish, p.Topic, err)
		return nil // Without an answer, the client sends the message again on its next connection.
	case err != nil:
		d.conn.noteRefusal(ActionPublish, p.Topic, err)
		ack.Code, ack.Reason = reasonCode(err), err.Error()
		d.conn.deps.log.Warn("refused a message", "client", d.claim.id, "address", d.conn.socket.remoteAddr(), "topic", p.Topic, "error", err)
	case p.QoS == 2:
		d.session.awaitRelease(p.PacketID, received)
	}
	if p.QoS > 0 {
		d.conn.queueAck(ack)
	}
	return nil
}

// publish passes a client's message on, or returns why it is refused.
func (d *dispatcher) publish(p *codec.Publish) error {
	d.counters.received.Add(1)
	if d.bridge && p.Retain && d.router.underFeedRoot(p.Topic) {
		// This is one of the Feed's own messages coming back. On each connection a
		// bridge sends all that its broker retains, wherever that came from.
		return nil
	}
	if err := d.router.checkTopic(p.Topic); err != nil {
		return err
	}
	d.claim.publishing.Lock()
	defer d.claim.publishing.Unlock()
	if d.claim.willPublished {
		return errClosed
	}
	m := newMessage(p)
	err := d.claim.peer.Publish(m)
	switch {
	case errors.Is(err, ErrDiscard):
		return nil
	case err != nil:
		return err
	}
	return d.router.publish(m, d.session)
}

// handlePubrel completes a QoS 2 exchange that the client began.
func (d *dispatcher) handlePubrel(h codec.Header, body []byte) error {
	pubrel, err := d.decoder.Ack(h, body)
	if err != nil {
		return err
	}
	pubcomp := codec.Ack{Type: codec.TypePubcomp, PacketID: pubrel.PacketID}
	known := d.session.release(pubrel.PacketID)
	if !known {
		pubcomp.Code, pubcomp.Reason = codec.PacketIDNotFound, codec.PacketIDNotFound.Error()
	}
	d.conn.queueAck(pubcomp)
	return nil
}

// handleAck takes the client's answer to a message that it was sent.
func (d *dispatcher) handleAck(h codec.Header, body []byte) error {
	ack, err := d.decoder.Ack(h, body)
	if err != nil {
		return err
	}
	if err := d.checkAck(ack); err != nil {
		return err
	}
	if ack.Type != codec.TypePubrec || ack.Code.Failed() {
		d.session.acknowledge(ack.PacketID)
		return nil
	}
	answer := d.session.markReleased(ack.PacketID)
	if answer {
		d.conn.queueAck(codec.Ack{Type: codec.TypePubrel, PacketID: ack.PacketID})
	}
	return nil
}

// checkAck refuses an acknowledgement that is not the one which its message awaits. It
// accepts any for an unknown packet id, which a client may well have from before a restart.
func (d *dispatcher) checkAck(ack codec.Ack) error {
	awaited, inFlight := d.session.awaitedAck(ack.PacketID)
	repeatsPubrec := awaited == codec.TypePubcomp && ack.Type == codec.TypePubrec && !ack.Code.Failed()
	if inFlight && ack.Type != awaited && !repeatsPubrec {
		return fmt.Errorf("%w: a %v for packet id %d, which awaits a %v", codec.ProtocolError, ack.Type, ack.PacketID, awaited)
	}
	return nil
}

func (d *dispatcher) handleSubscribe(h codec.Header, body []byte) error {
	request, err := d.decoder.Subscribe(h, body)
	if err != nil {
		return err
	}
	if err := d.checkFilterCount(len(request.Subscriptions)); err != nil {
		return err
	}
	suback := codec.Suback{Type: codec.TypeSuback, PacketID: request.PacketID}
	var refused []Refused
	d.editSubscriptions(&suback, func() {
		for _, options := range request.Subscriptions {
			code, err := d.subscribeLocked(options)
			if err != nil {
				refused, suback.Reason = append(refused, Refused{Topic: options.Filter, Err: err}), err.Error()
			}
			suback.Codes = append(suback.Codes, code)
		}
	})
	// These are reported only now, since the edit holds up publishers.
	for _, r := range refused {
		d.conn.noteRefusal(ActionSubscribe, r.Topic, r.Err)
	}
	if len(refused) > 0 {
		last := refused[len(refused)-1]
		lastRefusal := fmt.Errorf("%q: %w", last.Topic, last.Err)
		d.conn.deps.log.Warn("refused a subscription", "client", d.claim.id, "address", d.conn.socket.remoteAddr(), "error", lastRefusal)
	}
	return nil
}

// subscribeLocked returns the SUBACK's code for one filter. It is called inside
// editSubscriptions.
func (d *dispatcher) subscribeLocked(options codec.Subscription) (codec.Code, error) {
	if d.bridge && !strings.HasPrefix(options.Filter, codec.SharePrefix) {
		// A bridge needs these options so as not to loop, and MQTT 3 cannot ask for them.
		options.NoLocal, options.RetainAsPublished = true, true
	}
	sub, code, err := newSubscription(options, d.session.feedRoot())
	if err != nil {
		return code, fmt.Errorf("%w: %w", ErrBadTopic, err)
	}
	if !d.claim.peer.MaySubscribe(sub.filter) {
		return codec.NotAuthorized, fmt.Errorf("%w: it may read nothing that this filter matches", ErrNotAuthorized)
	}
	if err := d.session.subscribeLocked(sub, d.claim.persistent()); err != nil {
		return codec.QuotaExceeded, err
	}
	return codec.Code(sub.qos), nil
}

func (d *dispatcher) handleUnsubscribe(h codec.Header, body []byte) error {
	request, err := d.decoder.Unsubscribe(h, body)
	if err != nil {
		return err
	}
	if err := d.checkFilterCount(len(request.Filters)); err != nil {
		return err
	}
	unsuback := codec.Suback{Type: codec.TypeUnsuback, PacketID: request.PacketID}
	d.editSubscriptions(&unsuback, func() {
		for _, filter := range request.Filters {
			unsuback.Codes = append(unsuback.Codes, d.unsubscribeLocked(filter))
		}
	})
	return nil
}

// unsubscribeLocked returns the UNSUBACK's code for one filter. It is called inside
// editSubscriptions.
func (d *dispatcher) unsubscribeLocked(filter string) codec.Code {
	existed := d.session.unsubscribeLocked(filter)
	switch {
	case existed:
		return codec.Success
	case topic.CheckFilter(filter) != nil:
		return codec.TopicFilterInvalid
	}
	return codec.NoSubscriptionExisted
}

// checkFilterCount bounds how long one request holds up all publishers.
func (d *dispatcher) checkFilterCount(n int) error {
	if limit := d.limits.MaxSubscriptions; n > max(limit, minFiltersPerPacket) {
		return fmt.Errorf("%w: %w in one packet", codec.QuotaExceeded, &LimitError{"max_subscriptions", limit})
	}
	return nil
}

// editSubscriptions calls edit, which fills in answer, and queues that answer ahead
// of any message that the edit brings. The answer is written once the edit is on disk.
func (d *dispatcher) editSubscriptions(answer *codec.Suback, edit func()) {
	subacks := &d.sender.subacks
	d.session.editSubscriptions(func() {
		edit()
		subacks.add(d.conn.encoder.AppendSuback(nil, *answer), d.session.writer.dirty())
	})
	d.sender.wake()
	if subacks.full() {
		subacks.wait()
	}
}

// handleDisconnect notes what a DISCONNECT asks for, and ends the reading.
func (d *dispatcher) handleDisconnect(h codec.Header, body []byte) error {
	disconnect, err := d.decoder.Disconnect(h, body)
	if err != nil {
		return err
	}
	if expiry := disconnect.SessionExpiry; expiry != nil {
		if *expiry > 0 && !d.claim.persistent() {
			return fmt.Errorf("%w: a DISCONNECT cannot give an expiry to a session that had none", codec.ProtocolError)
		}
		d.claim.expiry = min(*expiry, d.limits.SessionExpiry)
	}
	if disconnect.Code == codec.Success {
		d.claim.takeWill()
	}
	d.conn.end(Disconnected, codec.Success)
	return errInterrupted
}
