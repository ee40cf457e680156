package mqttclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"slices"
	"strconv"
	"time"

	paho311 "github.com/eclipse/paho.mqtt.golang"
)

// connectTimeout is how long an address gets to answer CONNECT, from the dial on.
const connectTimeout = 20 * time.Second

// ParseURL reads the address of a broker. Its error continues a sentence that
// starts with the key, and leaves out the text, which may hold a password.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Hostname() == "" || !slices.Contains([]string{"mqtt", "mqtts", "ws", "wss"}, u.Scheme):
		return nil, errors.New(`must start with mqtt://, mqtts://, ws:// or wss:// and name a host, such as "mqtts://central.example.com:8883"`)
	case u.User != nil:
		return nil, errors.New("must not hold a login; use username, and password or password_file")
	case !validPort(u.Port()):
		return nil, errors.New("must have a port from 1 to 65535, or none")
	}
	return u, nil
}

func validPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return text == "" || err == nil && port > 0
}

// Encrypted reports whether an address is reached over TLS.
func Encrypted(u *url.URL) bool { return u.Scheme == "mqtts" || u.Scheme == "wss" }

// display leaves out the path and the query, where some services take a token.
func display(u *url.URL) string { return u.Scheme + "://" + u.Host }

func dial(ctx context.Context, u *url.URL, secure *tls.Config) (net.Conn, error) {
	switch u.Scheme {
	case "mqtt":
		return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "1883")))
	case "mqtts":
		return (&tls.Dialer{Config: secure}).DialContext(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "8883")))
	}
	return dialWebSocket(ctx, u, secure)
}

// dialWebSocket leaves the library's dial, which takes no context, to end by itself.
func dialWebSocket(ctx context.Context, u *url.URL, secure *tls.Config) (net.Conn, error) {
	opened, failed := make(chan net.Conn), make(chan error, 1)
	go func() {
		conn, err := paho311.NewWebsocket(u.String(), secure, connectTimeout, nil, nil)
		if err != nil {
			failed <- err
			return
		}
		select {
		case opened <- conn:
		case <-ctx.Done():
			conn.Close()
		}
	}()
	select {
	case conn := <-opened:
		return conn, nil
	case err := <-failed:
		return nil, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
