package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/accounts"
	"example.com/rollcall/internal/glob"
	"example.com/rollcall/internal/transport"
	"example.com/rollcall/internal/wire"
)

// loginPatience is how long a password waits to be hashed. By then its client
// has given up.
const loginPatience = 30 * time.Second

// A gate is the listeners, and decides who comes in through them.
type gate struct {
	ctx       context.Context // ends the logins that wait
	cancel    context.CancelFunc
	listeners []net.Listener // in the order of the config
	http      net.Listener   // nil if HTTP is off
	checker   *accounts.Checker
	policy    atomic.Pointer[policy]
	fleet     *fleet
}

// openGate takes the ports. Nobody is accepted until the broker serves them.
func openGate(cfg Config) (*gate, error) {
	p, err := loadPolicy(cfg)
	if err != nil {
		return nil, err
	}
	g := &gate{checker: accounts.NewChecker()}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.policy.Store(p)
	for i, lc := range cfg.Listeners {
		l, err := listen(lc.Address)
		if err != nil {
			g.close()
			return nil, err
		}
		if lc.encrypted() {
			l = transport.TLS(l, func() *transport.Certs { return g.policy.Load().doors[i].certs })
		}
		if lc.webSocket() {
			l = transport.WebSocket(l, func() []string { return g.policy.Load().doors[i].origins })
		}
		g.listeners = append(g.listeners, l)
	}
	if cfg.HTTP.Address == "" {
		return g, nil
	}
	if g.http, err = listen(cfg.HTTP.Address); err != nil {
		g.close()
		return nil, fmt.Errorf(`%w; that is "http.address", which "" turns off`, err)
	}
	if p.httpCerts != nil {
		g.http = transport.TLS(g.http, func() *transport.Certs { return g.policy.Load().httpCerts })
	}
	return g, nil
}

func listen(address string) (net.Listener, error) {
	// MQTT has a keepalive of its own, and TCP's would wake sleeping radios.
	l, err := (&net.ListenConfig{KeepAlive: -1}).Listen(context.Background(), "tcp", address)
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fmt.Errorf("listen on %s: %w", address, op.Err)
	}
	return l, err
}

func (g *gate) close() {
	g.cancel()
	for _, l := range g.listeners {
		_ = l.Close()
	}
	if g.http != nil {
		_ = g.http.Close()
	}
}

// Admit implements [broker.Handler].
func (g *gate) Admit(c broker.Client) (broker.Peer, error) {
	if err := wire.CheckID(c.ID); err != nil {
		return nil, fmt.Errorf("%w: %w", broker.ErrBadID, err)
	}
	policy := g.policy.Load()
	p := &peer{fleet: g.fleet, client: c.ID, id: c.ID, address: c.Conn.RemoteAddr().String()}
	p.gate, p.door, p.conn, p.assigned = g, slices.Index(g.listeners, c.Listener), c.Conn, c.Assigned
	if err := p.logIn(policy, c); err != nil {
		return nil, err
	}
	if _, err := p.review(policy); err != nil {
		return nil, err
	}
	p.tool = c.Assigned || p.staff() || p.user == "" && glob.MatchAny(policy.ignoreClients, c.ID)
	if c.Will == nil {
		return p, nil
	}
	in := g.fleet.interpret(c.Will)
	if err := p.mayPublish(c.Will, in); err != nil {
		return nil, fmt.Errorf("will: %w", err)
	}
	if in.leaves() && !in.native && !g.fleet.sources.Shared(c.Will.Topic) && !p.staff() {
		p.id, p.tool = in.ID, false
	}
	return p, nil
}

// verify checks a password that came from a host and port.
func (g *gate) verify(ctx context.Context, p *policy, user string, password []byte, from string) (accounts.Login, error) {
	ctx, cancel := context.WithTimeout(ctx, loginPatience)
	defer cancel()
	host, _, _ := net.SplitHostPort(from)
	return g.checker.Verify(ctx, p.accounts, user, password, host)
}
