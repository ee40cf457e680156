package access

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"example.com/rollcall/internal/transport"
)

// Ports are the open listeners. Each new connection gets the proxies, the certificates and
// the origins of the policy that is then in force.
type Ports struct {
	// MQTT is in the order of the config.
	MQTT []net.Listener
	// HTTP is nil if the API is off.
	HTTP net.Listener
}

// Listen opens the ports of the guard's policy. Clients wait until someone accepts them.
func Listen(g *Guard) (*Ports, error) {
	ports, first := new(Ports), g.Policy()
	for i, cfg := range first.Listeners {
		l, err := listenTCP(cfg.Address)
		if err != nil {
			ports.Close()
			return nil, err
		}
		l = transport.Proxied(l, func() []netip.Prefix { return g.Policy().Listeners[i].Proxies })
		if first.certs[i] != nil {
			l = transport.TLS(l, func() *transport.Certs { return g.Policy().certs[i] })
		}
		if cfg.webSocket() {
			l = transport.WebSocket(l, func() transport.Origins { return g.Policy().origins(i) })
		}
		ports.MQTT = append(ports.MQTT, l)
	}
	if first.HTTP.Address == "" {
		return ports, nil
	}
	l, err := listenTCP(first.HTTP.Address)
	if err != nil {
		ports.Close()
		return nil, fmt.Errorf(`%w; that is "http.address", which "" turns off`, err)
	}
	if first.httpCerts != nil {
		l = transport.TLS(l, func() *transport.Certs { return g.Policy().httpCerts })
	}
	ports.HTTP = l
	return ports, nil
}

func listenTCP(address string) (net.Listener, error) {
	// MQTT has a keepalive of its own, and TCP's would wake sleeping radios.
	l, err := (&net.ListenConfig{KeepAlive: -1}).Listen(context.Background(), "tcp", address)
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fmt.Errorf("listen on %s: %w", address, op.Err)
	}
	return l, err
}

// Close closes the listeners, and none of their connections.
func (p *Ports) Close() {
	for _, l := range p.MQTT {
		_ = l.Close()
	}
	if p.HTTP != nil {
		_ = p.HTTP.Close()
	}
}
