package embedded

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/access"
	"example.com/rollcall/gateway/internal/ingest"
	"example.com/rollcall/gateway/internal/refusals"
	"example.com/rollcall/internal/accounts"
)

// An identity is who a connection is, and what it may do. It outlives the
// connection if that leaves a session behind.
type identity struct {
	clientID string
	// deviceID is the client id, unless the client's will names it as another device.
	deviceID string
	// deviceTopic is the topic of that will, if there is one.
	deviceTopic string
	// serverAssignedID is set if the client left its id empty.
	serverAssignedID bool
	// listener is the index of the listener that accepted the connection.
	listener int
	// user is empty for an anonymous client.
	user string
	// claimedUser is the name that an anonymous client gave while there was no password file.
	claimedUser string
	// login is nil unless the user gave a password, and not a certificate.
	login *accounts.Login

	grant atomic.Pointer[accounts.Grant]

	mu sync.Mutex
	// policy is the one that grant comes from.
	policy *access.Policy
	// conn is nil once the connection has closed, since a stored session must not
	// keep its buffers in memory.
	conn net.Conn
}

// logIn finds out who the client is, and gives it its rights. A user name that
// nothing can vouch for leaves the client anonymous.
func (id *identity) logIn(ctx context.Context, guard *access.Guard, policy *access.Policy, c broker.Client) error {
	certified, err := policy.CertifiedUser(id.listener, c.Conn)
	if err != nil {
		return refusals.Because(refusals.BadCertificate, fmt.Errorf("%w: %w", broker.ErrBadLogin, err))
	}
	id.user = certified
	if certified == "" && c.User != "" && policy.Accounts.HasPasswords() {
		login, err := guard.Verify(ctx, policy, c.User, c.Password, c.Conn.RemoteAddr().String())
		switch {
		case errors.Is(err, accounts.ErrBadLogin):
			// The error leaves the user name out, since people type passwords there by mistake.
			return refusals.Because(loginCause(policy, c.User), fmt.Errorf("%w: %w", broker.ErrBadLogin, err))
		case err != nil:
			return fmt.Errorf("%w: %w", broker.ErrUnavailable, err)
		}
		id.user, id.login = login.User, &login
	}
	if id.user == "" {
		id.claimedUser = c.User
	}
	grant, err := id.grantUnder(policy, certified)
	if err != nil {
		return err
	}
	id.grant.Store(grant)
	id.policy, id.conn = policy, c.Conn
	return nil
}

// grantUnder returns the client's rights under a policy. Certified is the user that
// the client's certificate names under that policy, or "".
func (id *identity) grantUnder(policy *access.Policy, certified string) (*accounts.Grant, error) {
	switch {
	case id.user == "" && !policy.Listeners[id.listener].AllowAnonymous:
		return nil, refusals.Because(refusals.NoLogin, fmt.Errorf("%w: this listener needs a user name and a password", broker.ErrNotAuthorized))
	case id.login != nil && !policy.Accounts.Honours(*id.login):
		return nil, refusals.Because(refusals.LoginWithdrawn, fmt.Errorf("%w: the user is gone or has a new password", broker.ErrBadLogin))
	case id.login == nil && certified != id.user:
		return nil, refusals.Because(refusals.LoginWithdrawn, fmt.Errorf("%w: certificates no longer log in here", broker.ErrBadLogin))
	}
	grantFor, user := policy.Accounts.Grant, id.user
	if user == "" {
		grantFor, user = policy.Accounts.UnprovenGrant, id.claimedUser
	}
	grant, err := grantFor(user, id.clientID, id.serverAssignedID)
	if err != nil {
		cause := refusals.ForbiddenID
		if errors.Is(err, accounts.ErrNeedsPassword) {
			cause = refusals.NoLogin
		}
		return nil, refusals.Because(cause, fmt.Errorf("%w: %w", broker.ErrNotAuthorized, err))
	}
	return grant, nil
}

// update gives the client its rights under the guard's policy, if that is new to
// it. An error means that the client is no longer allowed in.
func (id *identity) update(guard *access.Guard) (changed bool, err error) {
	id.mu.Lock()
	defer id.mu.Unlock()
	policy := guard.Policy()
	if policy == id.policy {
		return false, nil
	}
	certified := id.user // A closed connection has no certificate left to check.
	if id.conn != nil {
		certified, err = policy.CertifiedUser(id.listener, id.conn)
		if err != nil {
			return false, refusals.Because(refusals.BadCertificate, fmt.Errorf("%w: %w", broker.ErrBadLogin, err))
		}
	}
	grant, err := id.grantUnder(policy, certified)
	switch {
	case err != nil:
		return false, err
	case id.deviceID != id.clientID && !grant.MayHold(id.deviceID, id.deviceTopic):
		return false, &refusals.CauseError{
			Cause: refusals.NotItsDevice, TopicDevice: id.deviceID,
			Err: fmt.Errorf("%w: it may no longer be device %q", broker.ErrNotAuthorized, id.deviceID),
		}
	case id.isStaff() && !access.IsStaff(grant.Role()) && !id.serverAssignedID:
		return false, refusals.Because(refusals.LoginWithdrawn, fmt.Errorf("%w: it is a device now, and has to connect as one", broker.ErrNotAuthorized))
	}
	id.policy = policy
	return !id.grant.Swap(grant).Equal(grant), nil
}

func (id *identity) connectionClosed() {
	id.mu.Lock()
	defer id.mu.Unlock()
	id.conn = nil
}

func (id *identity) User() string                    { return id.user }
func (id *identity) MaySubscribe(filter string) bool { return id.grant.Load().MaySubscribe(filter) }

// MayHold implements [ingest.Rights].
func (id *identity) MayHold(device, sourceTopic string) bool {
	return id.grant.Load().MayHold(device, sourceTopic)
}

// ReadScope implements [broker.ScopedPeer].
func (id *identity) ReadScope() (topics, prefixes []string) { return id.grant.Load().ReadScope() }

func (id *identity) isStaff() bool { return access.IsStaff(id.grant.Load().Role()) }

func (id *identity) followsMosquitto() bool { return id.grant.Load().RuleSet() == accounts.Mosquitto }

// mayPublish treats a source's topics for a device as it does those under devices/. Under
// Mosquitto's rules they are topics like any other.
func (id *identity) mayPublish(m ingest.Message) error {
	grant, fromSource := id.grant.Load(), !m.Native && m.ID != ""
	switch {
	case grant.RuleSet() == accounts.Mosquitto:
		if !grant.MayPublish(m.Topic) {
			return refuseMessage(refusals.ACL, m, fmt.Errorf("%w: acl_file does not let it publish to %q", broker.ErrNotAuthorized, m.Topic))
		}
	case fromSource && grant.MayBind(m.ID) && !grant.Denies(m.Topic):
		return nil
	case fromSource && m.ChangesBinding():
		return refuseMessage(refusals.NotItsDevice, m, fmt.Errorf("%w: %q speaks for device %q, which it may not bind", broker.ErrNotAuthorized, m.Topic, m.ID))
	case !grant.MayPublish(m.Topic):
		return refuseMessage(refusals.ACL, m, fmt.Errorf("%w: neither its role nor acl_file lets it publish to %q", broker.ErrNotAuthorized, m.Topic))
	}
	return nil
}
