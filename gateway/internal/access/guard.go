package access

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"example.com/rollcall/internal/accounts"
)

// loginTimeout is how long a password waits to be hashed. By then its client has given up.
const loginTimeout = 30 * time.Second

// A Guard holds the policy in force, and checks passwords for MQTT and HTTP
// together, so that one limit on hashing covers both. It is safe for concurrent use.
type Guard struct {
	checker *accounts.Checker
	policy  atomic.Pointer[Policy]
}

// NewGuard returns a guard with its first policy.
func NewGuard(p *Policy) *Guard {
	g := &Guard{checker: accounts.NewChecker()}
	g.policy.Store(p)
	return g
}

// Policy returns the policy in force.
func (g *Guard) Policy() *Policy { return g.policy.Load() }

// Apply puts a policy in force. It must have the same listeners as the first, in
// the same order. Connections keep their rights until they are checked again.
func (g *Guard) Apply(p *Policy) { close(g.policy.Swap(p).replaced) }

// Verify checks, under a policy, a password that came from a host and port.
func (g *Guard) Verify(ctx context.Context, p *Policy, user string, password []byte, from string) (accounts.Login, error) {
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	host, _, _ := net.SplitHostPort(from)
	return g.checker.Verify(ctx, p.Accounts, user, password, host)
}
