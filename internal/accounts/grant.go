package accounts

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"example.com/rollcall/internal/selector"
	"example.com/rollcall/internal/wire"
)

// ErrNeedsPassword refuses a user name that was given while there was no password file. It leaves
// the name out, since people type passwords there by mistake.
var ErrNeedsPassword = errors.New("its user has to give a password now")

// A Grant is what one connection may do under one [Policy]. It is immutable,
// and shares everything but its names with the Policy.
type Grant struct {
	names
	ruleSet          RuleSet
	role             Role
	devices          []string          // globs on the ids that a hub acts for
	visible          selector.Selector // is zero unless an observer is confined to the devices that it chooses
	acl              *acl              // nil without an ACL file
	section          *section          // the user's part of acl, or nil
	serverAssignedID bool              // is set if the client left its id empty
	isCentre         bool              // is set if sites write to this broker
	sitePrefix       string            // is sites/<user>/ if the user may be a site, and else empty
}

// Grant returns the rights of user, who is "" if anonymous, on a connection
// with clientID. It fails if the user may not use that id. One that the
// server assigned is open to all.
func (p *Policy) Grant(user, clientID string, assigned bool) (*Grant, error) {
	r := p.rule(user)
	if !assigned && p.ruleSet == Roles {
		if err := p.checkClientID(r, user, clientID); err != nil {
			return nil, err
		}
	}
	return p.newGrant(p.ruleSet, r, names{clientID, user}, assigned), nil
}

// UnprovenGrant is [Policy.Grant] for a client that has not logged in, and gives a user name
// that nothing vouches for, or "". Under [Roles] it is anonymous. [Mosquitto] applies the ACL
// file to that name, but it has no role.
func (p *Policy) UnprovenGrant(claimedUser, clientID string, assigned bool) (*Grant, error) {
	if p.ruleSet == Roles {
		return p.Grant("", clientID, assigned)
	}
	if claimedUser != "" && p.HasPasswords() {
		return nil, ErrNeedsPassword
	}
	return p.newGrant(Mosquitto, Rule{}, names{clientID, claimedUser}, assigned), nil
}

// HTTPGrant returns the rights of user over HTTP, where [Roles] apply under either rule set.
// A request has no client id, so it is treated as a client that was assigned one.
func (p *Policy) HTTPGrant(user string) *Grant {
	return p.newGrant(Roles, p.rule(user), names{user: user}, true)
}

func (p *Policy) newGrant(ruleSet RuleSet, r Rule, n names, assigned bool) *Grant {
	g := &Grant{names: n, ruleSet: ruleSet, role: r.Role, devices: r.Devices, acl: p.acl, serverAssignedID: assigned}
	g.isCentre, g.sitePrefix = p.isCentre, p.sitePrefix(r, n.user)
	if r.Role == Observer {
		g.visible = selector.New(r.Labels, r.Devices...)
	}
	if p.acl != nil {
		g.section = p.acl.users[n.user]
	}
	return g
}

// RuleSet returns the rules that g follows.
func (g *Grant) RuleSet() RuleSet { return g.ruleSet }

func (g *Grant) mosquitto() mosquittoRights { return mosquittoRights{g.names, g.acl, g.section} }

// Role returns the user's role, or "" for an anonymous client.
func (g *Grant) Role() Role { return g.role }

// MayPublish reports whether the client may publish on topic.
func (g *Grant) MayPublish(topic string) bool {
	// The bare root is refused too, since a subscriber to presence/# would get it.
	if topic == wire.PresenceRoot || strings.HasPrefix(topic, presencePrefix) {
		return false
	}
	if g.ruleSet == Mosquitto {
		return g.mosquitto().mayPublish(topic) && (g.acl != nil || !g.speaksForAnotherSite(topic))
	}
	return g.role != Observer && (g.unconfined() || g.owns(topic) || g.ownsSite(topic) || g.listed(topic, writes, false)) && !g.Denies(topic)
}

// MayBind reports whether the client may bind the device id.
func (g *Grant) MayBind(id string) bool { return g.MayPublish(wire.DeviceTopic(id, wire.VerbBind)) }

// MayHold reports whether the client may hold the device id, which was announced on a
// source's topic, or on none if that is "". Under [Mosquitto] the right to publish there is enough.
func (g *Grant) MayHold(id, sourceTopic string) bool {
	return g.MayBind(id) || g.ruleSet == Mosquitto && sourceTopic != "" && g.MayPublish(sourceTopic)
}

// MayRead reports whether the client may be sent a message on topic, if the device that the
// topic names has no labels. It neither allocates nor locks.
func (g *Grant) MayRead(topic string) bool { return g.MayReadLabelled(topic, "") }

// MayReadLabelled is [Grant.MayRead] for a topic whose device has labels. They make a
// difference only if [Grant.NeedsLabels].
func (g *Grant) MayReadLabelled(topic string, labels wire.Labels) bool {
	return g.mayRead(topic, g.visible.MatchesLabels(labels))
}

func (g *Grant) mayRead(topic string, labelsFit bool) bool {
	if g.ruleSet == Mosquitto {
		return g.mosquitto().mayRead(topic)
	}
	return (g.unconfined() || labelsFit && g.owns(topic) || g.ownsSite(topic) || g.listed(topic, reads, false)) && !g.Denies(topic)
}

// Confined reports whether the client is an observer who sees only some devices.
func (g *Grant) Confined() bool { return g.ruleSet == Roles && !g.visible.IsZero() }

// NeedsLabels reports whether what the client may read depends on the devices' labels.
func (g *Grant) NeedsLabels() bool { return g.ruleSet == Roles && len(g.visible.Labels) > 0 }

// Denies reports whether a deny in the ACL file covers topic for this client, as [Roles] read it.
func (g *Grant) Denies(topic string) bool { return g.listed(topic, denials, true) }

// unconfined reports whether the role reaches every topic.
func (g *Grant) unconfined() bool {
	return g.role == Admin || g.role == Observer && g.visible.IsZero() || g.role == "" && g.acl == nil
}

// owns reports whether topic is under devices/<id>/, or is presence/<id>, for
// an id that the client acts for, or that an observer's globs choose.
func (g *Grant) owns(topic string) bool {
	if !namesID(topic) {
		return false
	}
	root, rest, _ := strings.Cut(topic, "/")
	level, _, deeper := strings.Cut(rest, "/")
	if deeper == (root == wire.PresenceRoot) {
		return false
	}
	if g.role == Observer {
		return len(g.devices) == 0 || spellsAny(level, g.devices)
	}
	return spells(level, g.user) || !g.serverAssignedID && spells(level, g.clientID) || spellsAny(level, g.devices)
}

func reads(s *section) []filter   { return s.read }
func writes(s *section) []filter  { return s.write }
func denials(s *section) []filter { return s.deny }

// listed reports whether topic is in that list of the user's section or of the patterns.
func (g *Grant) listed(topic string, list func(*section) []filter, denying bool) bool {
	if g.acl == nil {
		return false
	}
	m := matcher{names: g.names, topic: topic, namesID: namesID(topic), denying: denying}
	return g.section != nil && m.matchesAny(list(g.section)) || m.matchesAny(list(&g.acl.patterns))
}

// Equal reports whether two grants of one client rest on the same rules.
func (g *Grant) Equal(other *Grant) bool {
	if g.ruleSet != other.ruleSet || g.role != other.role || !slices.Equal(g.devices, other.devices) || (g.acl == nil) != (other.acl == nil) {
		return false
	}
	if !g.visible.Equal(other.visible) {
		return false
	}
	return g.acl == nil || reflect.DeepEqual(g.section, other.section) && reflect.DeepEqual(g.acl.patterns, other.acl.patterns)
}
