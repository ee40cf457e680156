package mqtttest

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

func connectedPair(t *testing.T) (client, server net.Conn) {
	l := NewListener()
	client, err := l.Dial("")
	if err != nil {
		t.Fatal(err)
	}
	server, err = l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	return client, server
}

func TestConnectionBuffersLikeASocket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := connectedPair(t)
		_ = client.SetWriteDeadline(time.Now().Add(time.Minute))
		if n, err := client.Write(make([]byte, SocketBuffer+1)); n != SocketBuffer || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("an unread write took %d bytes and ended with %v", n, err)
		}
		_ = client.Close()
		if all, err := io.ReadAll(server); len(all) != SocketBuffer || err != nil {
			t.Errorf("read %d bytes after Close, and then %v", len(all), err)
		}
		if _, err := server.Write([]byte("x")); err == nil {
			t.Error("a write to a closed peer succeeded")
		}
	})
}

func TestNewDeadlineAppliesToAWaitingRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, server := connectedPair(t)
		start := time.Now()
		time.AfterFunc(time.Second, func() { _ = server.SetReadDeadline(start.Add(time.Hour)) })
		if _, err := server.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(start) != time.Hour {
			t.Errorf("the read ended after %v with %v", time.Since(start), err)
		}
	})
}

func TestClosedListenerEndsWaitingConnections(t *testing.T) {
	l := NewListener()
	waiting, _ := l.Dial("")
	_ = l.Close()
	if _, err := waiting.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("a connection that was never accepted read %v", err)
	}
	if _, err := l.Dial(""); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Dial after Close returned %v", err)
	}
}
