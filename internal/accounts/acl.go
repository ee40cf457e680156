package accounts

import (
	"errors"
	"strings"
	"unicode"

	"example.com/rollcall/internal/textfile"
	"example.com/rollcall/internal/topic"
)

// An acl is an ACL file.
type acl struct {
	users    map[string]*section // "" is the part before the first user line
	patterns section             // for everyone, wherever in the file they stand
	depth    int                 // the most levels in any filter
}

// A section holds filters by what they do. A readwrite one is in two lists.
type section struct{ read, write, deny []filter }

type aclParser struct {
	acl     *acl
	current *section
	ruleSet RuleSet
}

func newACLParser(ruleSet RuleSet) *aclParser {
	anonymous := &section{}
	return &aclParser{&acl{users: map[string]*section{"": anonymous}}, anonymous, ruleSet}
}

func (p *aclParser) add(_ int, line string) error {
	keyword, rest := cutWord(line)
	// Mosquitto would read the remark as part of a user's name, and so apply
	// none of the section.
	if strings.Contains(strings.Join(strings.Fields(line), " "), " # ") {
		return errors.New("a comment needs a line of its own")
	}
	// A no-break space that was pasted from a web page looks like a space, and would make a
	// deny miss.
	if strings.Contains(line, "\u00a0") {
		return errors.New("there is a no-break space (U+00A0) here; type an ordinary space in its place")
	}
	// Mosquitto splits at spaces only. To it "topic read<tab>a" grants a topic that begins
	// with "read", so the line as it was meant would open what has been closed.
	if first, _, _ := strings.Cut(rest, " "); p.ruleSet == Mosquitto && keyword != "user" && strings.ContainsFunc(first, unicode.IsSpace) {
		return errors.New("Mosquitto reads a tab as part of the topic; put a space in its place, or remove the line") //nolint:staticcheck // It is a name.
	}
	switch keyword {
	case "user":
		if rest == "" {
			return errors.New("the user name is missing")
		}
		if p.acl.users[rest] == nil {
			p.acl.users[rest] = &section{}
		}
		p.current = p.acl.users[rest]
		return nil
	case "topic":
		return p.addFilter(p.current, rest, false)
	case "pattern":
		return p.addFilter(&p.acl.patterns, rest, true)
	}
	return errors.New(`a line starts with "user", "topic", "pattern" or "#"`)
}

func (p *aclParser) addFilter(s *section, rest string, isPattern bool) error {
	lists := map[string][]*[]filter{
		"read": {&s.read}, "write": {&s.write}, "readwrite": {&s.read, &s.write}, "deny": {&s.deny},
	}
	access, text := cutWord(rest)
	if text == "" && lists[access] == nil {
		access, text = "readwrite", access
	}
	switch {
	case text == "":
		return errors.New("the topic is missing")
	case lists[access] == nil:
		return errors.New(`the access must be "read", "write", "readwrite" or "deny"; a topic with a space in it needs one too`)
	case topic.CheckFilter(text) != nil:
		return errors.New("in a topic, + must be a whole level, and # the whole last level")
	}
	f := compile(text, isPattern)
	for _, list := range lists[access] {
		*list = append(*list, f)
	}
	p.acl.depth = max(p.acl.depth, strings.Count(text, "/")+1)
	return nil
}

func cutWord(s string) (word, rest string) {
	if i := strings.IndexFunc(s, unicode.IsSpace); i >= 0 {
		return s[:i], textfile.Trim(s[i:])
	}
	return s, ""
}
