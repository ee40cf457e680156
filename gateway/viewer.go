package gateway

import (
	"context"
	"errors"
	"fmt"

	"example.com/rollcall/gateway/internal/web/httpapi"
	"example.com/rollcall/internal/accounts"
	"example.com/rollcall/internal/wire"
)

func (a api) NeedsLogin() bool { return a.gate.policy.Load().accounts.HasPasswords() }

func (a api) LogIn(ctx context.Context, user, password, from string) (httpapi.Viewer, error) {
	policy := a.gate.policy.Load()
	login, err := a.gate.verify(ctx, policy, user, []byte(password), from)
	if errors.Is(err, accounts.ErrBadLogin) {
		return nil, httpapi.ErrBadLogin
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", httpapi.ErrUnavailable, err)
	}
	v := &viewer{gate: a.gate, login: login}
	if !v.Welcome() {
		return nil, httpapi.ErrForbidden
	}
	return v, nil
}

// A viewer serves one request, and so one goroutine.
type viewer struct {
	gate   *gate
	login  accounts.Login
	policy *policy
	grant  *accounts.Grant // under policy; nil if it is no longer welcome
}

func (v *viewer) Welcome() bool {
	if policy := v.gate.policy.Load(); policy != v.policy {
		v.policy, v.grant = policy, nil
		if policy.accounts.Honours(v.login) && isStaff(policy.accounts.Role(v.login.User)) {
			v.grant, _ = policy.accounts.Grant(v.login.User, "", true) // an assigned id is open to all
		}
	}
	return v.grant != nil
}

func (v *viewer) Admin() bool         { return v.Welcome() && v.grant.Role() == accounts.Admin }
func (v *viewer) Sees(id string) bool { return v.Welcome() && v.grant.MayRead(wire.PresenceTopic(id)) }
