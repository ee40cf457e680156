package accounts

import (
	"slices"
	"strings"

	"example.com/rollcall/internal/topic"
)

// mosquittoRights judge one client's topics as Mosquitto 2.0 does. Topics and names are
// plain text to them: no level is a device id, and a name with a slash spans levels.
type mosquittoRights struct {
	names
	acl     *acl     // nil without an ACL file
	section *section // the user's part of acl, or nil
}

func (r mosquittoRights) mayRead(name string) bool { return r.allows(name, reads) }

// mayPublish keeps all of $SYS but the state of bridges for the broker, whatever the file says.
func (r mosquittoRights) mayPublish(name string) bool {
	if strings.HasPrefix(name, "$SYS") && !topic.Match("$SYS/broker/connection/+/state", name) {
		return false
	}
	return r.allows(name, writes)
}

// allows takes the first answer from the user's denies, the user's grants, the patterns'
// denies and the patterns' grants. So a user's own grant beats a pattern's deny.
func (r mosquittoRights) allows(name string, grants func(*section) []filter) bool {
	switch {
	case strings.HasPrefix(name, "$share"):
		return false
	case r.acl == nil:
		return true
	case r.section != nil && r.matchesAny(r.section.deny, name):
		return false
	case r.section != nil && r.matchesAny(grants(r.section), name):
		return true
	}
	return r.patternsApply() && !r.matchesAny(r.acl.patterns.deny, name) && r.matchesAny(grants(&r.acl.patterns), name)
}

// patternsApply is false if a name holds a wildcard. The client then loses every pattern,
// even those that do not use that name.
func (r mosquittoRights) patternsApply() bool {
	return !topic.HasWildcard(r.user) && !topic.HasWildcard(r.clientID)
}

func (r mosquittoRights) matchesAny(filters []filter, name string) bool {
	return slices.ContainsFunc(filters, func(f filter) bool { return r.matches(f, name) })
}

func (r mosquittoRights) matches(f filter, name string) bool {
	rest, ok := name, !topic.Hides(f[0].text, name)
	for i := 0; ok && i < len(f); i++ {
		text := r.text(&f[i])
		rest, ok = topic.Cut(text, rest)
		ok = ok && text != "" // A pattern with %u does not apply to an anonymous client.
	}
	return ok && rest == ""
}

// text returns what a token stands for in a topic filter.
func (r mosquittoRights) text(t *token) string {
	if t.kind == clientID || t.kind == userName {
		return r.of(t.kind)
	}
	return t.text
}

// readScope is [Grant.ReadScope].
func (r mosquittoRights) readScope() (topics, prefixes []string) {
	if r.acl == nil {
		return nil, []string{""}
	}
	var filters []filter
	if r.section != nil {
		filters = r.section.read
	}
	if r.patternsApply() {
		filters = slices.Concat(filters, r.acl.patterns.read)
	}
	var s scope
	for _, f := range filters {
		var text strings.Builder
		for i := range f {
			text.WriteString(r.text(&f[i]))
		}
		s.add(topic.Prefix(text.String()))
	}
	return s.topics, s.prefixes
}
