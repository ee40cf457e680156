package transport

import (
	"bufio"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
)

// controlTimeout is how long a pong or another control frame may wait to be written.
const controlTimeout = time.Second

var (
	errNotUpgraded = errors.New("WebSocket handshake is not complete")
	errTextFrame   = errors.New("WebSocket text frame; MQTT needs binary frames")
)

// A wsConn is the byte stream that a WebSocket's binary messages make up.
type wsConn struct {
	net.Conn
	upgrader   *upgrader
	ws         atomic.Pointer[websocket.Conn] // nil until upgraded
	halfClosed atomic.Bool

	// These belong to Read.
	frames  *bufio.Reader // is the buffer that gorilla reads through; nil until upgraded
	message io.Reader     // nil between messages
	readErr error         // is final, since gorilla cannot resume a frame

	mu            sync.Mutex
	writeDeadline time.Time // the deadline that the caller set
}

// NetConn returns the TCP or TLS connection beneath.
func (c *wsConn) NetConn() net.Conn { return c.Conn }

func (c *wsConn) Read(p []byte) (n int, err error) {
	if c.halfClosed.Load() {
		// Even after an interrupted Read, let the caller wait for the hang-up.
		if _, err := io.Copy(io.Discard, c.Conn); err != nil {
			return 0, err
		}
		return 0, io.EOF
	}
	for n == 0 && len(p) > 0 && c.readErr == nil {
		switch ws := c.ws.Load(); {
		case ws == nil:
			c.readErr = handshakeError("WebSocket", c.upgrade())
		case c.message == nil:
			c.readErr = streamError(c.nextMessage(ws))
		default:
			n, err = c.message.Read(p)
			if errors.Is(err, io.EOF) {
				c.message, err = nil, nil
			}
			c.readErr = streamError(err)
		}
	}
	if n > 0 {
		return n, nil
	}
	return 0, c.readErr
}

func (c *wsConn) upgrade() error {
	frames := bufio.NewReaderSize(nil, readBuffer)
	ws, err := c.upgrader.upgrade(gorillaConn{c.Conn, c}, frames)
	if err != nil {
		return err
	}
	ws.SetPingHandler(func(data string) error {
		// A failure is for Write to report: the client may have more to say.
		_ = ws.WriteControl(websocket.PongMessage, []byte(data), time.Now().Add(controlTimeout))
		return nil
	})
	c.frames = frames
	c.ws.Store(ws)
	return nil
}

func (c *wsConn) nextMessage(ws *websocket.Conn) error {
	kind, message, err := ws.NextReader()
	if err == nil && kind != websocket.BinaryMessage {
		_ = c.sendClose(websocket.CloseUnsupportedData)
		return errTextFrame
	}
	c.message = message
	return err
}

// Write sends p as one binary message.
func (c *wsConn) Write(p []byte) (int, error) {
	ws := c.ws.Load()
	if ws == nil {
		return 0, errNotUpgraded
	}
	if err := ws.WriteMessage(websocket.BinaryMessage, p); err != nil {
		return 0, streamError(err)
	}
	return len(p), nil
}

// streamError turns gorilla's errors into those of a plain socket.
func streamError(err error) error {
	if _, ok := errors.AsType[*websocket.CloseError](err); ok {
		return io.EOF
	}
	if e, ok := errors.AsType[net.Error](err); ok && e.Timeout() {
		return os.ErrDeadlineExceeded
	}
	return err
}

func (c *wsConn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *wsConn) SetWriteDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writeDeadline = t
	return c.Conn.SetWriteDeadline(t)
}

// CloseWrite tells the client that nothing more will come. From then on Read
// discards what the client sends, until it hangs up.
func (c *wsConn) CloseWrite() error {
	c.halfClosed.Store(true)
	if err := c.sendClose(websocket.CloseNormalClosure); err != nil {
		return err
	}
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

func (c *wsConn) Close() error {
	_ = c.sendClose(websocket.CloseNormalClosure)
	return c.Conn.Close()
}

func (c *wsConn) sendClose(code int) error {
	ws := c.ws.Load()
	if ws == nil {
		return errNotUpgraded
	}
	return sayGoodbye(c.Conn, func() error {
		return ws.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(code, ""), time.Now().Add(controlTimeout))
	})
}

// A gorillaConn keeps gorilla from clearing the caller's deadlines, which it
// would do after the handshake and before each message.
type gorillaConn struct {
	net.Conn
	owner *wsConn
}

func (gorillaConn) SetDeadline(time.Time) error { return nil }

// SetWriteDeadline is called before each frame. Only a control frame has a
// deadline of its own, and needs it: the caller's may have passed long ago.
func (g gorillaConn) SetWriteDeadline(t time.Time) error {
	g.owner.mu.Lock()
	defer g.owner.mu.Unlock()
	if t.IsZero() {
		t = g.owner.writeDeadline
	}
	return g.Conn.SetWriteDeadline(t)
}
