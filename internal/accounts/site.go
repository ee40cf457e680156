package accounts

import (
	"strings"

	"example.com/rollcall/internal/wire"
)

const (
	sitesPrefix = wire.SitesRoot + "/"

	// An uplink's default client id is its site's name after uplinkPrefix. For an audit it
	// connects a second time, with auditSuffix after its client id.
	uplinkPrefix = "rollcall-"
	auditSuffix  = "-audit"
)

// AsCentre returns the policy for a broker that the uplinks of sites write to. There a user
// with the role [Device] may be the site of its own name.
func (p *Policy) AsCentre() *Policy {
	centre := *p
	centre.isCentre = true
	return &centre
}

// sitePrefix returns what the topics of the user's site begin with, or "" if the user cannot be a site.
func (p *Policy) sitePrefix(r Rule, user string) string {
	if !p.isCentre || r.Role != Device || !wire.IsSiteName(user) {
		return ""
	}
	return sitesPrefix + user + "/"
}

// isUplinkID reports whether id is one that the uplink of the user's site connects with, and nobody else's.
func (p *Policy) isUplinkID(r Rule, user, id string) bool {
	if p.sitePrefix(r, user) == "" || p.checkFree(user, id) != nil {
		return false
	}
	name := strings.TrimPrefix(id, uplinkPrefix)
	return name == user || name == user+auditSuffix && !p.HasUser(name)
}

// IsUplink reports whether a client of a centre is the uplink of a site. WillTopic is empty without a will.
func (g *Grant) IsUplink(willTopic string) bool {
	if !g.isCentre {
		return false
	}
	if name, isAudit := strings.CutSuffix(g.clientID, auditSuffix); isAudit && (name == g.user || strings.HasPrefix(name, uplinkPrefix)) {
		return true
	}
	return belowSite(willTopic) == "status"
}

// belowSite returns what follows sites/<site>/ in a topic, or "" for any other topic.
func belowSite(topic string) string {
	rest, ok := strings.CutPrefix(topic, sitesPrefix)
	if !ok {
		return ""
	}
	_, rest, _ = strings.Cut(rest, "/")
	return rest
}

func (g *Grant) ownsSite(topic string) bool {
	return g.sitePrefix != "" && strings.HasPrefix(topic, g.sitePrefix)
}

// speaksForAnotherSite reports whether a user who is no admin would write what only another site's uplink should.
func (g *Grant) speaksForAnotherSite(topic string) bool {
	if !g.isCentre || g.role == "" || g.role == Admin || g.ownsSite(topic) {
		return false
	}
	rest := belowSite(topic)
	return rest == "status" || rest == "checkpoint" || strings.HasPrefix(rest, presencePrefix)
}
