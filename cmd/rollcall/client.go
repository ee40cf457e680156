package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"syscall"
	"time"

	"github.com/eclipse/paho.golang/paho"
)

// gatewayFlags find the gateway for the commands that are its clients.
type gatewayFlags struct {
	configFlag
	URL string `placeholder:"URL" help:"The gateway, such as mqtt://127.0.0.1:1883. Default: the config's first listener."`
}

// address returns the host and port to dial.
func (f gatewayFlags) address() (string, error) {
	if f.URL != "" {
		u, err := url.Parse(f.URL)
		if err != nil || (u.Scheme != "mqtt" && u.Scheme != "tcp") || u.Hostname() == "" || u.User != nil {
			return "", errors.New("--url must have the form mqtt://HOST or mqtt://HOST:PORT")
		}
		return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "1883")), nil
	}
	cfg, file, err := f.load()
	if err != nil {
		return "", err
	}
	host, port, _ := net.SplitHostPort(cfg.Listeners[0].Address) // validated
	if port == "0" {
		return "", fmt.Errorf("%s: the first listener has no fixed port; pass --url with the address that the gateway logged", file)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "localhost"
	}
	return net.JoinHostPort(host, port), nil
}

// A client is one MQTT 5 connection to the gateway.
type client struct {
	*paho.Client
	conn net.Conn
}

// connect opens a clean session. With an empty id the gateway assigns one, and
// so takes the client for a tool and not a device.
func connect(ctx context.Context, address, id string, handlers ...func(paho.PublishReceived) (bool, error)) (*client, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil, fmt.Errorf(`no gateway is running at %s; start one with "rollcall serve", or pass --url`, address)
	} else if err != nil {
		return nil, fmt.Errorf("reach the gateway: %w", err)
	}
	c := &client{paho.NewClient(paho.ClientConfig{Conn: conn, OnPublishReceived: handlers}), conn}
	_, err = c.Connect(ctx, &paho.Connect{
		ClientID:   id,
		CleanStart: true,
		KeepAlive:  30,
		// Without a Receive Maximum, paho allocates half a megabyte per client.
		Properties: &paho.ConnectProperties{ReceiveMaximum: new(uint16(256)), RequestProblemInfo: true},
	})
	if err != nil {
		return nil, fmt.Errorf("open an MQTT 5 session with %s: %w", address, err)
	}
	return c, nil
}

// leave disconnects cleanly, and returns once no handler is running.
func (c *client) leave() {
	_ = c.Disconnect(&paho.Disconnect{}) // fails only if the connection is already gone
}

// drop ends the connection as a broken network does, without a word.
func (c *client) drop() {
	_ = c.conn.Close()
	<-c.Done()
}

// pause waits for d, and reports whether ctx is still live.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
