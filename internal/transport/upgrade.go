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

	// wrongPort is the answer to a request that does not ask for a WebSocket.
	wrongPort = "This port serves MQTT over WebSocket."
)

var (
	// Errors quote nothing of a bad request, which may hold a password.
	errNotHTTP  = errors.New("not an HTTP GET request; is the client set to the listener's type?")
	errTooLarge = fmt.Errorf("HTTP request is over %d bytes", maxRequest)
)

// WebSocket serves MQTT over WebSocket on l, at any path. It calls origins for
// each handshake, and refuses a page that those do not allow.
func WebSocket(l net.Listener, origins func() Origins) net.Listener {
	u := &upgrader{origins, websocket.Upgrader{
		ReadBufferSize:  0, // Gorilla then reads through the hijacker's buffer, into which Drained can look.
		WriteBufferPool: new(sync.Pool),
		Subprotocols:    []string{"mqtt", "mqttv3.1"},
		CheckOrigin:     func(*http.Request) bool { return true }, // Origins.check has run, and gives a better error
	}}
	return &listener{l, func(nc net.Conn) net.Conn { return &wsConn{Conn: nc, upgrader: u} }}
}

type upgrader struct {
	origins func() Origins
	gorilla websocket.Upgrader
}

// upgrade reads the client's request and answers it. The result reads nc through br.
func (u *upgrader) upgrade(nc net.Conn, br *bufio.Reader) (*websocket.Conn, error) {
	src := &requestReader{r: nc, left: maxRequest}
	br.Reset(src)
	req, err := readRequest(br)
	switch {
	case src.err != nil:
		return nil, src.err
	case err != nil:
		refuse(nc, http.StatusBadRequest, wrongPort)
		return nil, errNotHTTP
	}
	if err := u.origins().check(req.Header.Get("Origin"), req.Host); err != nil {
		refuse(nc, http.StatusForbidden, err.Error())
		return nil, err
	}
	w := &hijacker{nc: nc, br: br, header: http.Header{}}
	ws, err := u.gorilla.Upgrade(w, req, nil)
	if err != nil {
		refuse(nc, cmp.Or(w.status, http.StatusBadRequest), wrongPort)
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

func refuse(w io.Writer, status int, reason string) {
	const headers = "Connection: close\r\nSec-WebSocket-Version: 13\r\nContent-Type: text/plain; charset=utf-8\r\nX-Content-Type-Options: nosniff\r\n"
	_, _ = fmt.Fprintf(w, "HTTP/1.1 %d %s\r\n%sContent-Length: %d\r\n\r\n%s\n", status, http.StatusText(status), headers, len(reason)+1, reason)
}

// A requestReader limits a request or a header, and keeps the reason that it was cut
// short, which its parser may report as a malformed line.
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
