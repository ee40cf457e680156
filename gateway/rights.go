package gateway

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/accounts"
)

// A pass is who a connection is, and what it may do.
type pass struct {
	gate     *gate
	door     int
	assigned bool           // its client id
	user     string         // empty if anonymous
	login    accounts.Login // if it gave a password

	grant atomic.Pointer[accounts.Grant]

	reviewing sync.Mutex
	policy    *policy  // that grant is from
	conn      net.Conn // nil once closed: a stored session must not keep its buffers
}

// logIn finds out who the client is. A user name that nothing can vouch for
// leaves it anonymous.
func (p *pass) logIn(policy *policy, c broker.Client) (err error) {
	if p.user, err = p.certified(policy); err != nil || p.user != "" || c.User == "" || !policy.accounts.HasPasswords() {
		return err
	}
	p.login, err = p.gate.verify(p.gate.ctx, policy, c.User, c.Password, c.Conn.RemoteAddr().String())
	switch {
	case errors.Is(err, accounts.ErrBadLogin):
		// Without the name, which people mistake the password's field for.
		return fmt.Errorf("%w: %w", broker.ErrBadLogin, err)
	case err != nil:
		return fmt.Errorf("%w: %w", broker.ErrUnavailable, err)
	}
	p.user = p.login.User
	return nil
}

// certified returns the user that the client's certificate names, if its
// listener asks for one.
func (p *pass) certified(policy *policy) (string, error) {
	certs := policy.doors[p.door].certs
	if certs == nil {
		return "", nil
	}
	user, err := certs.User(p.conn)
	if err != nil {
		return "", fmt.Errorf("%w: %w", broker.ErrBadLogin, err)
	}
	return user, nil
}

// review gives p its rights under a policy, if that is new to it.
func (p *peer) review(policy *policy) (changed bool, err error) {
	if policy == p.policy {
		return false, nil
	}
	certified := p.user // by logIn, a moment ago
	if p.policy != nil && p.conn != nil {
		if certified, err = p.certified(policy); err != nil {
			return false, err
		}
	}
	switch {
	case p.user == "" && !policy.doors[p.door].anonymous:
		return false, fmt.Errorf("%w: this listener needs a user name and a password", broker.ErrNotAuthorized)
	case p.login.User != "" && !policy.accounts.Honours(p.login):
		return false, fmt.Errorf("%w: the user is gone or has a new password", broker.ErrBadLogin)
	case p.login.User == "" && certified != p.user:
		return false, fmt.Errorf("%w: certificates no longer log in here", broker.ErrBadLogin)
	}
	grant, err := policy.accounts.Grant(p.user, p.client, p.assigned)
	if err != nil {
		return false, fmt.Errorf("%w: %w", broker.ErrNotAuthorized, err)
	}
	if p.id != p.client && !grant.MayBind(p.id) {
		return false, fmt.Errorf("%w: it may no longer be device %q", broker.ErrNotAuthorized, p.id)
	}
	if p.policy != nil && p.staff() && !isStaff(grant.Role()) && !p.assigned {
		return false, fmt.Errorf("%w: it is a device now, and has to connect as one", broker.ErrNotAuthorized)
	}
	old := p.grant.Swap(grant)
	p.policy = policy
	return old == nil || !old.Equal(grant), nil
}

// Recheck also takes from p the devices that it may no longer bind.
func (p *peer) Recheck() (changed bool, err error) {
	p.reviewing.Lock()
	defer p.reviewing.Unlock()
	if changed, err := p.review(p.gate.policy.Load()); !changed {
		return false, err
	}
	f, grant := p.fleet, p.grant.Load()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stopped {
		return false, nil
	}
	for d := range p.held {
		if !grant.MayBind(d.id()) {
			f.loseHubLocked(d)
		}
	}
	f.feedPoolLocked()
	return true, nil
}

func (p *pass) hangUp() {
	p.reviewing.Lock()
	defer p.reviewing.Unlock()
	p.conn = nil
}

func (p *pass) User() string                    { return p.user }
func (p *pass) MayRead(topic string) bool       { return p.grant.Load().MayRead(topic) }
func (p *pass) MaySubscribe(filter string) bool { return p.grant.Load().MaySubscribe(filter) }

// staff reports whether the client is an observer or an admin.
func (p *pass) staff() bool { return isStaff(p.grant.Load().Role()) }

func isStaff(role accounts.Role) bool {
	return role == accounts.Observer || role == accounts.Admin
}

// mayPublish treats a source's topics for a device as it does those under devices/.
func (p *pass) mayPublish(m *broker.Message, in intent) error {
	grant, sourced := p.grant.Load(), !in.native && in.ID != ""
	switch {
	case sourced && grant.MayBind(in.ID) && !grant.Denies(m.Topic):
	case sourced && in.changesBinding():
		return fmt.Errorf("%w: %q speaks for device %q, which it may not bind", broker.ErrNotAuthorized, m.Topic, in.ID)
	case !grant.MayPublish(m.Topic):
		return fmt.Errorf("%w: neither its role nor acl_file lets it publish to %q", broker.ErrNotAuthorized, m.Topic)
	}
	return nil
}

// mayTakeLocked says why p cannot have its client id, which previous has now.
// An anonymous client gives way, or it could lock a user out.
func (p *peer) mayTakeLocked(previous *peer) error {
	switch {
	case previous != nil && previous.user != "" && previous.user != p.user:
		return fmt.Errorf("%w: another user is connected with this client id", broker.ErrNotAuthorized)
	case p.staff() && p.fleet.devices[p.client] != nil && (previous == nil || previous.user != p.user):
		return fmt.Errorf("%w: this client id is a device's; use another, or forget the device", broker.ErrNotAuthorized)
	}
	return nil
}
