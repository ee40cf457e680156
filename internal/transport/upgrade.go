package transport

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"

	"github.com/gorilla/websocket"
)

const (
	// maxRequest caps the HTTP request, which may carry a browser's cookies.
	// Past it, the handshake fails.
	maxRequest = 32 << 10

	// readBuffer is all that an idle connection holds. Larger reads bypass it.
	readBuffer = 512
)

var (
	// Errors quote nothing of a bad request, which may hold a password.
	errNotHTTP  = errors.New("not an HTTP GET request; is the client set to the listener's type?")
	errTooLarge = fmt.Errorf("HTTP request is over %d bytes", maxRequest)
)

// WebSocket serves MQTT over WebSocket on l, at any path. It calls origins for
// each handshake, and refuses an Origin header that matches none of those
// globs. With no globs it allows pages from loopback, and from the IP address
// that the client connects to.
func WebSocket(l net.Listener, origins func() []string) net.Listener {
	u := &upgrader{origins, websocket.Upgrader{
		ReadBufferSize:  readBuffer,
		WriteBufferPool: new(sync.Pool),
		Subprotocols:    []string{"mqtt", "mqttv3.1"},
		CheckOrigin:     func(*http.Request) bool { return true }, // checkOrigin has run, and gives a better error
	}}
	return &listener{l, func(nc net.Conn) net.Conn { return &wsConn{Conn: nc, upgrader: u} }}
}

type upgrader struct {
	origins func() []string
	gorilla websocket.Upgrader
}

// upgrade reads the client's request and answers it.
func (u *upgrader) upgrade(nc net.Conn) (*websocket.Conn, error) {
	src := &requestReader{r: nc, left: maxRequest}
	br := bufio.NewReaderSize(src, readBuffer)
	req, err := readRequest(br)
	switch {
	case src.err != nil:
		return nil, src.err
	case err != nil:
		refuse(nc, http.StatusBadRequest)
		return nil, errNotHTTP
	}
	if err := checkOrigin(req.Header.Get("Origin"), req.Host, u.origins()); err != nil {
		refuse(nc, http.StatusForbidden)
		return nil, err
	}
	w := &hijacker{nc: nc, br: br, header: http.Header{}}
	ws, err := u.gorilla.Upgrade(w, req, nil)
	if err != nil {
		refuse(nc, cmp.Or(w.status, http.StatusBadRequest))
	}
	return ws, err
}

func readRequest(br *bufio.Reader) (*http.Request, error) {
	// A plain MQTT or TLS client might never send the end of a line.
	if first, err := br.Peek(1); err != nil || first[0] != http.MethodGet[0] {
		return nil, errNotHTTP
	}
	return http.ReadRequest(br)
}

func refuse(w io.Writer, status int) {
	const body = "This port serves MQTT over WebSocket.\n"
	_, _ = fmt.Fprintf(w, "HTTP/1.1 %d %s\r\nConnection: close\r\nSec-WebSocket-Version: 13\r\nContent-Length: %d\r\n\r\n%s",
		status, http.StatusText(status), len(body), body)
}

// A requestReader limits a request and keeps the reason that it was cut short,
// which net/http may report as a malformed line.
type requestReader struct {
	r    io.Reader
	left int
	err  error
}

func (r *requestReader) Read(p []byte) (n int, err error) {
	if r.left == 0 {
		r.err = errTooLarge
	}
	if r.err == nil {
		n, r.err = r.r.Read(p[:min(len(p), r.left)])
		r.left -= n
	}
	return n, r.err
}

// A hijacker is as much of an HTTP server as gorilla needs. Of a refusal it
// keeps only the status.
type hijacker struct {
	nc     net.Conn
	br     *bufio.Reader
	header http.Header
	status int
}

func (h *hijacker) Header() http.Header         { return h.header }
func (h *hijacker) WriteHeader(status int)      { h.status = status }
func (h *hijacker) Write(p []byte) (int, error) { return len(p), nil }

func (h *hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return h.nc, bufio.NewReadWriter(h.br, bufio.NewWriterSize(h.nc, readBuffer)), nil
}
