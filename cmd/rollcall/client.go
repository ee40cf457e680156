package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"syscall"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"example.com/rollcall/gateway"
)

// errRefused marks a refusal that trying again will not change.
var errRefused = errors.New("the gateway refused the login")

var errLoginInURL = errors.New("--url must not hold a login; pass --user, and set " + passwordVariable)

// gatewayFlags find the gateway for the commands that are its MQTT clients.
type gatewayFlags struct {
	configFlag
	URL string `placeholder:"URL" help:"The gateway, such as mqtt://127.0.0.1:1883 or mqtts://edge:8883. Default: the config's first tcp listener, or else its first tls one."`
	loginFlags
}

// address returns the host and port to dial, and whether they speak TLS.
func (f gatewayFlags) address() (address string, encrypted bool, err error) {
	if f.URL != "" {
		return parseGatewayURL(f.URL)
	}
	cfg, file, err := f.load()
	if err != nil {
		return "", false, err
	}
	i := slices.IndexFunc(cfg.Listeners, func(l gateway.Listener) bool { return cmp.Or(l.Type, "tcp") == "tcp" })
	encrypted = i < 0 || f.wantsTLS()
	if encrypted {
		i = slices.IndexFunc(cfg.Listeners, func(l gateway.Listener) bool { return l.Type == "tls" })
	}
	if i < 0 {
		return "", false, fmt.Errorf(`%s: this needs a listener of type "tls", or without --ca-file and --cert-file of type "tcp"; add one, or pass --url`,
			cmp.Or(file, "the built-in settings"))
	}
	address, err = dialable(file, cfg.Listeners[i].Address)
	return address, encrypted, err
}

// dialable turns an address that a config file listens on into one to dial.
func dialable(file, address string) (string, error) {
	host, port, _ := net.SplitHostPort(address) // the config has been validated
	if port == "0" {
		return "", fmt.Errorf("%s: the listener has no fixed port; pass --url with the address that the gateway logged", file)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "localhost"
	}
	return net.JoinHostPort(host, port), nil
}

func parseGatewayURL(text string) (address string, encrypted bool, err error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Hostname() == "":
	case u.User != nil:
		return "", false, errLoginInURL
	case u.Scheme == "mqtt" || u.Scheme == "tcp":
		return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "1883")), false, nil
	case u.Scheme == "mqtts":
		return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "8883")), true, nil
	}
	return "", false, errors.New("--url must have the form mqtt://HOST[:PORT] or mqtts://HOST[:PORT]")
}

// A dialer is all that it takes to connect to the gateway, any number of times.
type dialer struct {
	address  string
	tls      *tls.Config // nil for plain TCP
	user     string
	password []byte
}

// dialer reads the files that the flags name, and may ask for a password.
func (f gatewayFlags) dialer(ctx context.Context, con console) (*dialer, error) {
	address, encrypted, err := f.address()
	if err != nil {
		return nil, err
	}
	d := &dialer{address: address, user: f.User}
	if encrypted {
		d.tls, err = f.tlsConfig()
		if err != nil {
			return nil, err
		}
	} else if f.wantsTLS() {
		// Going on would send the password in the clear.
		return nil, errors.New("--ca-file and --cert-file need an mqtts:// URL")
	}
	d.password, err = f.password(ctx, con)
	return d, err
}

func (d *dialer) dial(ctx context.Context) (conn net.Conn, err error) {
	if d.tls == nil {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", d.address)
	} else {
		conn, err = (&tls.Dialer{Config: d.tls}).DialContext(ctx, "tcp", d.address)
	}
	if err != nil {
		return nil, unreachable(d.address, err)
	}
	return conn, nil
}

// unreachable says what to do about a failure to connect.
func unreachable(address string, err error) error {
	switch _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); {
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf(`no gateway is running at %s; start one with "rollcall serve", or pass --url`, address)
	case untrusted:
		return fmt.Errorf("reach the gateway: %w; pass --ca-file with its authority, and --url with a name in its certificate", err)
	}
	return fmt.Errorf("reach the gateway: %w", err)
}

// A client is one MQTT 5 connection to the gateway.
type client struct {
	*paho.Client
	conn   net.Conn
	dialer *dialer // dialer is the one that made this connection.
}

// connect opens a clean session. With an empty id the gateway assigns one, and
// so takes the client for a tool and not a device.
func (d *dialer) connect(ctx context.Context, id string, handlers ...func(paho.PublishReceived) (bool, error)) (*client, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	conn, err := d.dial(ctx)
	if err != nil {
		return nil, err
	}
	// Paho writes a packet in pieces, which only a plain socket keeps together.
	cfg := paho.ClientConfig{Conn: packets.NewThreadSafeConn(conn), OnPublishReceived: handlers}
	c := &client{paho.NewClient(cfg), conn, d}
	ack, err := c.Connect(ctx, &paho.Connect{
		ClientID:     id,
		CleanStart:   true,
		KeepAlive:    30,
		Username:     d.user,
		UsernameFlag: d.user != "",
		Password:     d.password,
		PasswordFlag: d.user != "",
		// Without a Receive Maximum, paho allocates half a megabyte per client.
		Properties: &paho.ConnectProperties{ReceiveMaximum: new(uint16(256)), RequestProblemInfo: true},
	})
	if err != nil {
		return nil, d.explain(ack, err)
	}
	return c, nil
}

// explain says why a CONNECT failed. Ack is nil if there was no answer.
func (d *dialer) explain(ack *paho.Connack, err error) error {
	if ack == nil {
		return fmt.Errorf("open an MQTT 5 session with %s: %w", d.address, err)
	}
	reason := fmt.Sprintf("reason code %#02x", ack.ReasonCode)
	if ack.Properties != nil {
		reason = cmp.Or(printable(ack.Properties.ReasonString), reason)
	}
	byCertificate := d.tls != nil && len(d.tls.Certificates) > 0
	switch code := ack.ReasonCode; {
	case code != packets.ConnackBadUsernameOrPassword && code != packets.ConnackNotAuthorized:
		return fmt.Errorf("the gateway refused the connection: %s", reason)
	case d.user == "" && !byCertificate:
		return fmt.Errorf("%w: %s; pass --user", errRefused, reason)
	case code == packets.ConnackBadUsernameOrPassword && !byCertificate:
		return fmt.Errorf("%w: wrong user name or password", errRefused)
	}
	return fmt.Errorf("%w: %s", errRefused, reason)
}

// leave disconnects cleanly, and returns once no handler is running.
func (c *client) leave() {
	_ = c.Disconnect(&paho.Disconnect{}) // fails only if the connection is already gone
}

// drop ends the connection as a broken network does, without a DISCONNECT.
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
