package mqtttest

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"time"
)

func (c *Client) readLoop(r *bufio.Reader) {
	var err error
	for err == nil {
		var p packet
		p, err = readPacket(r)
		if err == nil {
			err = c.handle(&p)
		}
	}
	if errors.Is(err, ErrProtocol) {
		c.t.Errorf("client %q: %v", c.opts.ID, err)
	}
	c.update(func() { c.closure.Err = err })
	close(c.done)
}

// ackLoop writes for readLoop, which would deadlock if it waited on a server
// that is itself waiting to write.
func (c *Client) ackLoop() {
	for {
		select {
		case <-c.ackDue:
			_ = c.Write(nil) // readLoop reports a broken socket
		case <-c.done:
			return
		}
	}
}

func (c *Client) handle(p *packet) error {
	if limit := c.opts.MaxPacketSize; limit != 0 && p.size > int(limit) {
		return fmt.Errorf("%w: %d bytes exceed the Maximum Packet Size of %d", ErrProtocol, p.size, limit)
	}
	c.mu.Lock()
	for c.paused && !c.closing {
		c.waitLocked(time.Time{})
	}
	closing := c.closing
	c.mu.Unlock()
	switch {
	case closing:
		return net.ErrClosed
	case p.header&0xF0 == typePublish:
		return c.handlePublish(p)
	}
	c.update(func() { c.handleControlLocked(p) })
	return p.err
}

func (c *Client) handlePublish(p *packet) error {
	m := p.message(c.version)
	if p.err != nil {
		return p.err
	}
	if err := c.resolveAlias(&m); err != nil {
		return err
	}
	var inflight int
	c.update(func() {
		if m.QoS > 0 {
			c.unacked[m.PacketID] = true
			inflight = len(c.unacked)
		}
		if !c.opts.ManualAcks {
			c.ackLocked(m)
		}
		if c.opts.OnMessage == nil {
			c.inbox = append(c.inbox, m)
		}
	})
	if c.opts.OnMessage != nil {
		c.opts.OnMessage(m)
	}
	if limit := int(c.opts.ReceiveMaximum); limit != 0 && inflight > limit {
		return fmt.Errorf("%w: %d messages in flight exceed the Receive Maximum of %d", ErrProtocol, inflight, limit)
	}
	return nil
}

// resolveAlias fills in the topic of a message that came with an alias alone.
func (c *Client) resolveAlias(m *Message) error {
	if alias, ok := m.Properties.Get(PropTopicAlias); ok {
		if alias.Number == 0 || alias.Number > uint32(c.opts.TopicAliasMaximum) {
			return fmt.Errorf("%w: topic alias %d with a maximum of %d", ErrProtocol, alias.Number, c.opts.TopicAliasMaximum)
		}
		if m.Topic == "" {
			m.Topic, m.TopicOmitted = c.aliases[alias.Number], true
		}
		c.aliases[alias.Number] = m.Topic
	}
	if m.Topic == "" {
		return fmt.Errorf("%w: a message has no topic, and no alias that was given one", ErrProtocol)
	}
	return nil
}

func (c *Client) handleControlLocked(p *packet) {
	switch p.header {
	case typePuback, typePubrec, typePubcomp:
		id := p.uint16()
		ack := Ack{Code: p.code(), Properties: p.properties(c.version)}
		if p.header == typePubrec && ack.Code < 0x80 {
			c.queueLocked(typePubrel|flagsReserved, id)
			return
		}
		c.answerLocked(id, ack, nil)
	case typePubrel | flagsReserved:
		id := p.uint16()
		delete(c.unacked, id)
		c.queueLocked(typePubcomp, id)
	case typeSuback, typeUnsuback:
		id := p.uint16()
		ack := Ack{Properties: p.properties(c.version)}
		c.answerLocked(id, ack, p.body)
	case typePingresp:
		c.pongs++
	case typeDisconnect:
		c.closure.Disconnect, c.closure.Code = true, p.code()
	default:
		p.malformed()
	}
}

// answerLocked ignores an unknown id, which answers a packet sent as raw bytes.
func (c *Client) answerLocked(id uint16, ack Ack, codes []byte) {
	if p := c.pending[id]; p != nil {
		p.done, p.ack, p.codes = true, ack, codes
		delete(c.pending, id)
	}
}

func (c *Client) ackLocked(m Message) {
	switch m.QoS {
	case 1:
		delete(c.unacked, m.PacketID)
		c.queueLocked(typePuback, m.PacketID)
	case 2:
		c.queueLocked(typePubrec, m.PacketID)
	}
}

func (c *Client) queueLocked(header byte, id uint16) {
	c.acks = appendAck(c.acks, header, id)
	select {
	case c.ackDue <- struct{}{}:
	default:
	}
}
