package web

import (
	"example.com/rollcall/gateway/internal/access"
	"example.com/rollcall/gateway/internal/web/httpapi"
	"example.com/rollcall/internal/accounts"
	"example.com/rollcall/internal/wire"
)

// A viewer is a user who has logged in, as an [httpapi.Viewer]. It serves one
// request, and so one goroutine.
type viewer struct {
	guard *access.Guard
	login accounts.Login

	// grant is the user's rights under policy. It is nil if the user is no longer welcome.
	policy *access.Policy
	grant  *accounts.Grant
	// generation counts the reloads that have changed grant.
	generation int
}

// currentGrant follows a reload, if there has been one.
func (v *viewer) currentGrant() *accounts.Grant {
	policy := v.guard.Policy()
	if policy == v.policy {
		return v.grant
	}
	old := v.grant
	v.policy, v.grant = policy, nil
	if policy.Accounts.Honours(v.login) && access.IsStaff(policy.Accounts.Role(v.login.User)) {
		v.grant = policy.Accounts.HTTPGrant(v.login.User)
	}
	if old != nil && (v.grant == nil || !old.Equal(v.grant)) {
		v.generation++
	}
	return v.grant
}

func (v *viewer) Copy() httpapi.Viewer { return new(*v) }

func (v *viewer) Welcome() bool { return v.currentGrant() != nil }

func (v *viewer) Generation() int {
	v.currentGrant()
	return v.generation
}

func (v *viewer) Admin() bool {
	grant := v.currentGrant()
	return grant != nil && grant.Role() == accounts.Admin
}

func (v *viewer) User() string { return v.login.User }

func (v *viewer) Confined() bool {
	grant := v.currentGrant()
	return grant == nil || grant.Confined()
}

func (v *viewer) Sees(id string, labels wire.Labels) bool {
	grant := v.currentGrant()
	return grant != nil && grant.MayReadLabelled(wire.PresenceTopic(id), labels)
}

func (v *viewer) Unlimited() bool {
	grant := v.currentGrant()
	return grant != nil && grant.ReadsEveryRecord()
}
