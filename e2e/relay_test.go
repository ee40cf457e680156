package e2e

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// A relay carries one connection to the gateway, and can fail as a network
// does. A client that reconnects by itself gets no answer.
type relay struct {
	addr     string
	upstream *net.TCPConn
	silent   atomic.Bool
}

func newRelay(t *testing.T, gatewayAddr string) *relay {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var wg sync.WaitGroup
	t.Cleanup(func() {
		_ = l.Close()
		wg.Wait()
	})
	upstream, err := net.Dial("tcp", gatewayAddr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = upstream.Close() })

	r := &relay{addr: l.Addr().String(), upstream: upstream.(*net.TCPConn)}
	wg.Go(func() {
		down, err := l.Accept()
		if err != nil {
			return
		}
		wg.Go(func() { _, _ = io.Copy(r, down) })
		_, _ = io.Copy(down, upstream)
		_ = down.Close()
	})
	return r
}

// Write passes on what the client sends.
func (r *relay) Write(p []byte) (int, error) {
	if r.silent.Load() {
		return len(p), nil
	}
	return r.upstream.Write(p)
}

// silence drops what the client sends from now on, and leaves the socket open.
func (r *relay) silence() { r.silent.Store(true) }

// reset sends the gateway a TCP RST.
func (r *relay) reset() {
	_ = r.upstream.SetLinger(0)
	_ = r.upstream.Close()
}
