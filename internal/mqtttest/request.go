package mqtttest

import "fmt"

// A Pending is a request that has been sent.
type Pending struct {
	c *Client

	// Guarded by the client's lock.
	done  bool
	ack   Ack
	codes []byte // of a SUBACK or UNSUBACK
}

// Wait returns the server's answer.
func (p *Pending) Wait() (Ack, error) {
	if err := p.c.await(func() bool { return p.done }); err != nil {
		return Ack{}, err
	}
	return p.ack, nil
}

// reserve takes a packet id, the given one unless it is zero, once the window
// has room.
func (c *Client) reserve(id uint16) (uint16, *Pending, error) {
	p := &Pending{c: c}
	err := c.await(func() bool {
		if len(c.pending) >= c.window || c.pending[id] != nil {
			return false
		}
		for id == 0 || c.pending[id] != nil {
			c.lastID++
			id = c.lastID
		}
		c.pending[id] = p
		return true
	})
	return id, p, err
}

func (c *Client) appendPublish(b []byte, m Message) (_ []byte, p *Pending, err error) {
	if m.QoS == 0 {
		p = &Pending{c: c, done: true}
	} else {
		m.PacketID, p, err = c.reserve(m.PacketID)
	}
	return c.version.appendPublish(b, m), p, err
}

// Send publishes without waiting for the answer.
func (c *Client) Send(m Message) (*Pending, error) {
	b, p, err := c.appendPublish(nil, m)
	if err != nil {
		return nil, err
	}
	return p, c.Write(b)
}

// Publish publishes, completes the exchange and returns its reason code.
func (c *Client) Publish(m Message) byte {
	c.t.Helper()
	p, err := c.Send(m)
	c.must("publish to "+m.Topic, err)
	ack, err := p.Wait()
	c.must("publish to "+m.Topic, err)
	return ack.Code
}

// Pipeline publishes message(0) to message(n-1), many to a write, and waits
// until the server has read them all. A refusal is an error.
func (c *Client) Pipeline(n int, message func(i int) Message) error {
	var (
		sent []*Pending
		b    []byte
	)
	// Half the window, so that a batch never waits for its own unwritten part.
	batch := max(1, c.window/2)
	for i := range n {
		next, p, err := c.appendPublish(b, message(i))
		if err != nil {
			return err
		}
		b, sent = next, append(sent, p)
		if (i+1)%batch == 0 || i == n-1 {
			if err := c.Write(b); err != nil {
				return err
			}
			b = b[:0]
		}
	}
	for i, p := range sent {
		ack, err := p.Wait()
		if err != nil {
			return err
		}
		if ack.Code >= 0x80 {
			return fmt.Errorf("message %d was refused with %#02x", i, ack.Code)
		}
	}
	return c.Ping()
}

// Subscribe returns the SUBACK's code for each filter.
func (c *Client) Subscribe(subs ...Subscription) []byte {
	c.t.Helper()
	return c.request("subscribe", func(id uint16) []byte { return c.version.subscribePacket(id, subs) })
}

// Unsubscribe returns the UNSUBACK's code for each filter; MQTT 3 has none.
func (c *Client) Unsubscribe(filters ...string) []byte {
	c.t.Helper()
	return c.request("unsubscribe", func(id uint16) []byte { return c.version.unsubscribePacket(id, filters) })
}

func (c *Client) request(action string, encode func(id uint16) []byte) []byte {
	c.t.Helper()
	id, p, err := c.reserve(0)
	c.must(action, err)
	c.must(action, c.Write(encode(id)))
	_, err = p.Wait()
	c.must(action, err)
	return p.codes
}

// Ping waits for a PINGRESP, which shows that the connection is alive and that
// the server has read all that was sent before.
func (c *Client) Ping() error {
	var n int
	c.update(func() { c.pings++; n = c.pings })
	if err := c.Write([]byte{typePingreq, 0}); err != nil {
		return err
	}
	return c.await(func() bool { return c.pongs >= n })
}
