package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"
)

const (
	typeConnect   = 0x10
	typeConnack   = 0x20
	typePublish   = 0x30
	typePuback    = 0x40
	typeSubscribe = 0x82
	typeSuback    = 0x90

	// answerTimeout is how long a server may be silent before a message counts as lost.
	answerTimeout = 30 * time.Second
)

// A client speaks just enough MQTT 3.1.1, on one goroutine and without
// allocating, so that it is not what is measured. It writes only when it has
// nothing left to read.
type client struct {
	conn   *net.TCPConn
	stream io.ReadWriter // stream is conn, or TLS or a WebSocket over it.
	in     *bufio.Reader
	out    []byte
	nextID uint16
}

type message struct {
	topic, payload []byte
	qos            byte
	retain         bool
}

func appendField[S string | []byte](b []byte, s S) []byte {
	return append(binary.BigEndian.AppendUint16(b, uint16(len(s))), s...)
}

// A login is what a CONNECT says.
type login struct {
	id, user, password string
	persistent         bool
	will               *message                         // will, if there is one, is retained at QoS 1.
	over               func(*net.TCPConn) io.ReadWriter // over is nil for plain TCP.
}

func dial(address, id string, will *message) *client {
	return dialWith(address, login{id: id, will: will})
}

func dialWith(address string, l login) *client {
	c := &client{conn: must(net.Dial("tcp", address)).(*net.TCPConn)}
	c.stream, c.in = c.conn, bufio.NewReaderSize(c, 1024)
	if l.over != nil {
		c.stream = l.over(c.conn)
	}
	const flags = 7
	body := appendField([]byte("\x00\x04MQTT\x04\x00\x02\x58"), l.id) // The keepalive is 600 s.
	if !l.persistent {
		body[flags] |= 0x02
	}
	if l.will != nil {
		body[flags] |= 0x2c
		body = appendField(appendField(body, l.will.topic), l.will.payload)
	}
	if l.user != "" {
		body[flags] |= 0xc0
		body = appendField(appendField(body, l.user), l.password)
	}
	c.request(typeConnect, body, typeConnack)
	return c
}

// Read is the source of c.in.
func (c *client) Read(p []byte) (int, error) {
	c.flush()
	check(c.conn.SetReadDeadline(time.Now().Add(answerTimeout)))
	return c.stream.Read(p)
}

func (c *client) flush() {
	if len(c.out) > 0 {
		must(c.stream.Write(c.out))
		c.out = c.out[:0]
	}
}

// reset closes without leaving the port in TIME_WAIT.
func (c *client) reset() {
	_ = c.conn.SetLinger(0)
	_ = c.conn.Close()
}

// next returns the next packet, valid until the following call.
func (c *client) next(want byte) (flags byte, body []byte) {
	header := must(c.in.ReadByte())
	n := int(must(binary.ReadUvarint(c.in)))
	body = must(c.in.Peek(n))
	must(c.in.Discard(n))
	if header&0xf0 != want {
		check(fmt.Errorf("got packet %#x %q, want %#x", header, body, want))
	}
	return header & 0x0f, body
}

func (c *client) request(kind byte, body []byte, answer byte) {
	c.out = append(binary.AppendUvarint(append(c.out, kind), uint64(len(body))), body...)
	_, body = c.next(answer)
	if code := body[len(body)-1]; code > 1 || code == 1 && answer == typeConnack {
		check(fmt.Errorf("packet %#x was refused with %#x", kind, code))
	}
}

func (c *client) subscribe(filter string, qos byte) *client {
	c.request(typeSubscribe, append(appendField([]byte{0, 1}, filter), qos), typeSuback)
	return c
}

// wide gives a client that is to read a lot a buffer to match.
func (c *client) wide() *client {
	c.in = bufio.NewReaderSize(c, 64<<10)
	return c
}

func (c *client) publish(m *message) {
	header := typePublish | m.qos<<1
	if m.retain {
		header |= 1
	}
	c.out = binary.AppendUvarint(append(c.out, header), uint64(2+len(m.topic)+2*int(m.qos)+len(m.payload)))
	c.out = appendField(c.out, m.topic)
	if m.qos > 0 {
		c.nextID = c.nextID%65535 + 1
		c.out = binary.BigEndian.AppendUint16(c.out, c.nextID)
	}
	c.out = append(c.out, m.payload...)
}

// pipeline publishes the n messages that fill makes, with 16 in flight.
func (c *client) pipeline(n int, fill func(m *message, i int)) {
	const window = 16
	var m message
	inFlight := 0
	for i := range n {
		if inFlight == window {
			c.next(typePuback)
			inFlight--
		}
		fill(&m, i)
		c.publish(&m)
		inFlight += int(m.qos)
		if m.qos == 0 && i%window == 0 {
			c.flush()
		}
	}
	for c.flush(); inFlight > 0; inFlight-- {
		c.next(typePuback)
	}
}

// receive returns the next message, and acknowledges it.
func (c *client) receive() (topic, payload []byte) {
	flags, body := c.next(typePublish)
	end := 2 + int(binary.BigEndian.Uint16(body))
	topic, payload = body[2:end], body[end:]
	if flags&0x06 != 0 {
		c.out, payload = append(c.out, typePuback, 2, payload[0], payload[1]), payload[2:]
	}
	return topic, payload
}
