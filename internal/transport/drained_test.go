package transport

import (
	"crypto/tls"
	"io"
	"net"
	"strings"
	"testing"
)

func TestDrainedConnectionHidesNothing(t *testing.T) {
	forEach(t, "tls ws wss", func(t *testing.T, s *server) {
		c, conn := s.connect()
		must(t, c.send("abc"))
		for i, want := range []byte("abc") {
			if got := Drained(conn); got != (i == 0) {
				t.Fatalf("with %d bytes read, Drained is %v", i, got)
			}
			got := make([]byte, 1)
			if _, err := conn.Read(got); got[0] != want {
				t.Fatalf("got %q, %v", got, err)
			}
		}
		if !Drained(conn) {
			t.Error("it is not drained with all bytes read")
		}
	})
}

func TestBytesBehindAProxyHeaderAreNotHidden(t *testing.T) {
	s := listen(t, "tcp")
	s.trust("127.0.0.1/32")
	raw, conn := s.socket()
	_, _ = io.WriteString(raw, "PROXY TCP4 192.0.2.1 192.0.2.2 1000 1883\r\nab")
	for _, want := range []bool{false, true} {
		must(t, readError(conn))
		if got := Drained(conn); got != want {
			t.Errorf("Drained is %v", got)
		}
	}
}

// If this fails with a new Go, see whether crypto/tls now frees the buffer itself.
func TestDrainedFreesTheBufferOfALargeRecord(t *testing.T) {
	c, conn := listen(t, "tls").connect()
	for _, letter := range []string{"a", "b"} {
		sent := strings.Repeat(letter, 2*MaxRecordSize)
		must(t, c.send(sent))
		got := make([]byte, len(sent))
		if _, err := io.ReadFull(conn, got); string(got) != sent {
			t.Fatalf("the message changed: %v", err)
		}
		if !Drained(conn) || recordBuffer(conn.(*tlsConn).Conn).Cap() > maxKeptRecordBuffer {
			t.Fatal("the connection keeps its large buffer")
		}
	}
}

// A gatheringConn keeps what is written, once gathered is not nil.
type gatheringConn struct {
	net.Conn
	gathered []byte
}

func (c *gatheringConn) Write(p []byte) (int, error) {
	if c.gathered == nil {
		return c.Conn.Write(p)
	}
	c.gathered = append(c.gathered, p...)
	return len(p), nil
}

func TestDrainedKeepsPartOfATLSRecord(t *testing.T) {
	s := listen(t, "tls")
	raw, conn := s.socket()
	beneath := &gatheringConn{Conn: raw}
	c, read := tls.Client(beneath, s.client), make(chan error)
	go func() { read <- readError(conn) }()
	must(t, c.Handshake())
	beneath.gathered = []byte{}
	for _, record := range []string{"a", "b", "c"} {
		_, _ = io.WriteString(c, record)
	}
	cut := len(beneath.gathered) - 3
	_, _ = raw.Write(beneath.gathered[:cut])
	must(t, <-read)
	if Drained(conn) {
		t.Fatal("it is drained, with a whole record unread")
	}
	must(t, readError(conn))
	if !Drained(conn) {
		t.Fatal("it is not drained, with only part of a record")
	}
	_, _ = raw.Write(beneath.gathered[cut:])
	got := make([]byte, 1)
	if _, err := conn.Read(got); string(got) != "c" {
		t.Errorf("got %q, %v", got, err)
	}
}
