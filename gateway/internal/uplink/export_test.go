package uplink

import (
	"context"
	"crypto/tls"
	"net"
	"net/url"
)

// DialWith has the uplink make its connections with dial.
func (c *Config) DialWith(dial func(address string) (net.Conn, error)) {
	c.dial = func(_ context.Context, u *url.URL, _ *tls.Config) (net.Conn, error) { return dial(u.Host) }
}
