package accounts

import (
	"slices"
	"strings"

	"example.com/rollcall/internal/topic"
)

// ReadsEveryRecord reports whether the client may read presence/<id> whatever the id is.
// It is false wherever the answer would take a closer look at the ACL file.
func (g *Grant) ReadsEveryRecord() bool {
	if g.ruleSet != Roles || !g.unconfined() {
		return false
	}
	if g.acl == nil {
		return true
	}
	own := g.section != nil && slices.ContainsFunc(g.section.deny, mayCoverRecords)
	return !own && !slices.ContainsFunc(g.acl.patterns.deny, mayCoverRecords)
}

// mayCoverRecords goes by the text that a filter has before its first wildcard or name.
func mayCoverRecords(f filter) bool {
	if f[0].kind != piece {
		return true
	}
	start, _ := topic.Prefix(f[0].text)
	return strings.HasPrefix(presencePrefix, start) || strings.HasPrefix(start, presencePrefix)
}
