// Package accounts decides who a client is and what it may do, from
// Mosquitto's password and ACL files and the roles of the config.
//
// # Guarantees
//
//   - Nobody may publish under presence/.
//   - At a centre an account speaks only for the site of its name, unless it is an admin or the ACL file says more.
//   - An unknown user and a wrong password get the same error, each after a hash.
//   - Hashing is bounded, and a flooding host cannot lock out another.
//   - Errors name the file and the line, and never hold a hash or a password.
//   - A file may be UTF-8, or UTF-16 with a byte order mark, with any line ends.
//
// Under [Roles]:
//
//   - A deny beats every grant, whatever the role, and an observer may publish nothing.
//   - An observer with devices or labels reads only those devices' topics, and what the ACL file adds.
//   - Both spellings of a device id in a topic get the same answer.
//   - No client id or user name widens a pattern or dodges a deny.
//
// Under [Mosquitto], every other topic gets the answer that Mosquitto 2.0 gives.
//
// Nothing here knows which connections or records exist.
package accounts

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"example.com/rollcall/internal/glob"
	"example.com/rollcall/internal/textfile"
	"example.com/rollcall/internal/wire"
)

// A RuleSet is a way of deciding what a client may do over MQTT.
type RuleSet string

const (
	// Roles gives each role its topics and client ids, and the ACL file adds to them.
	Roles RuleSet = "roles"
	// Mosquitto leaves topics to the ACL file alone, and lets anyone use any client id.
	Mosquitto RuleSet = "mosquitto"
)

// A Role is what a user may do before the ACL file is consulted.
type Role string

const (
	Device   Role = "device"   // uses its own topics and reads its own presence
	Hub      Role = "hub"      // does the same for its devices too
	Observer Role = "observer" // reads everything, or only some devices, and publishes nothing
	Admin    Role = "admin"    // reads and publishes everything
)

// A Rule is one [[auth.users]] entry. The first whose Match fits a user
// applies, and a user that none fits is a [Device].
type Rule struct {
	// Match is a glob on the user name.
	Match string
	// Role defaults to [Device].
	Role Role
	// Devices are globs on the ids that a [Hub] acts for, or that an [Observer] is confined to.
	Devices []string
	// Labels confines an [Observer] to the devices that have them.
	Labels wire.Labels
	// Clients are globs on the client ids that the user may use. Without any, a
	// device or hub has its user name, and the other roles any id that is free.
	Clients []string
}

func (r Rule) isTool() bool { return r.Role == Observer || r.Role == Admin }

// Check reports each fault of r. The problem continues a sentence that starts with the key.
func (r Rule) Check(report func(key, problem string)) {
	if r.Match == "" {
		report("match", `must be given; "*" matches every user`)
	}
	switch {
	case !slices.Contains([]Role{"", Device, Hub, Observer, Admin}, r.Role):
		report("role", fmt.Sprintf(`must be "device", "hub", "observer" or "admin", not %q`, r.Role))
	case len(r.Devices) > 0 && r.Role != Hub && r.Role != Observer:
		report("devices", `needs role = "hub" or "observer"`)
	case r.Labels != "" && r.Role != Observer:
		report("labels", `needs role = "observer"`)
	case r.Role == Observer && r.Devices != nil && (len(r.Devices) == 0 || slices.Contains(r.Devices, "")):
		report("devices", `must have a glob in each entry, or be left out for an observer who sees every device`)
	}
}

// A Policy is the accounts as they were at one [Load]. It is immutable.
type Policy struct {
	ruleSet   RuleSet
	rules     []Rule
	passwords *passwords // nil without a password file
	acl       *acl       // nil without an ACL file
	isCentre  bool       // is set by [Policy.AsCentre]
}

// Load reads the two files, of which either may be "" for none. The error has
// a line for each mistake. An empty ruleSet means [Roles].
func Load(ruleSet RuleSet, passwordFile, aclFile string, rules []Rule) (*Policy, error) {
	p := &Policy{ruleSet: cmp.Or(ruleSet, Roles)}
	var errs []error
	for i, r := range rules {
		r.Role = cmp.Or(r.Role, Device)
		r.Devices, r.Clients = slices.Clone(r.Devices), slices.Clone(r.Clients)
		r.Check(func(key, problem string) {
			errs = append(errs, fmt.Errorf("[[auth.users]] entry %d: %s %s", i+1, key, problem))
		})
		p.rules = append(p.rules, r)
	}
	if passwordFile != "" {
		p.passwords = newPasswords()
		errs = append(errs, textfile.ParseFile("password file", passwordFile, p.passwords.add))
	}
	if aclFile != "" {
		parser := newACLParser(p.ruleSet)
		p.acl = parser.acl
		errs = append(errs, textfile.ParseFile("ACL file", aclFile, parser.add))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return p, nil
}

// RuleSet returns the rules that apply over MQTT.
func (p *Policy) RuleSet() RuleSet { return p.ruleSet }

// HasPasswords reports whether there is a password file, even an empty one.
func (p *Policy) HasPasswords() bool { return p.passwords != nil }

// HasUser reports whether user is in the password file. No client may be told the answer.
func (p *Policy) HasUser(user string) bool { return p.passwords.find(user) != nil }

// Role returns the role of user, or "" for the anonymous user "".
func (p *Policy) Role(user string) Role { return p.rule(user).Role }

func (p *Policy) rule(user string) Rule {
	if user == "" {
		return Rule{}
	}
	for _, r := range p.rules {
		if glob.Match(r.Match, user) {
			return r
		}
	}
	return Rule{Role: Device}
}

// Honours reports whether the user of l is still there with the same hash. It
// is false for a Login that [Checker.Verify] did not make.
func (p *Policy) Honours(l Login) bool {
	a := p.passwords.find(l.User)
	return a != nil && a.hash.id == l.hash
}

// checkClientID says why user, who falls under r, may not choose id.
func (p *Policy) checkClientID(r Rule, user, id string) error {
	switch {
	case len(r.Clients) > 0 && !glob.MatchAny(r.Clients, id):
		return fmt.Errorf("user %q may not use client id %q; add it to clients in the [[auth.users]] entry with match = %q",
			user, id, r.Match)
	case user == "" || r.isTool():
		return p.checkFree(user, id)
	case len(r.Clients) == 0 && id != user && !p.isUplinkID(r, user, id):
		return fmt.Errorf("user %q may not use client id %q; use the user name as the client id, "+
			"or set clients in an [[auth.users]] entry for this user", user, id)
	}
	return nil
}

// checkFree says which device or hub id is kept for, if any.
func (p *Policy) checkFree(user, id string) error {
	if p.passwords.find(id) != nil {
		if r := p.rule(id); !r.isTool() && len(r.Clients) == 0 {
			return fmt.Errorf("client id %q belongs to the %s of that name in auth.password_file; choose another client id", id, r.Role)
		}
	}
	for _, r := range p.rules {
		if r.isTool() {
			continue
		}
		setting, globs := "clients", r.Clients
		if len(globs) == 0 {
			if id == user {
				continue // an earlier rule took this name, so no device has it
			}
			setting, globs = "match", []string{r.Match}
		}
		for _, g := range globs {
			// A bare * would leave tools no id at all.
			if g != "*" && glob.Match(g, id) {
				return fmt.Errorf("client id %q is kept for a %s by %q in %s of [[auth.users]]; choose another client id, or narrow that setting",
					id, r.Role, g, setting)
			}
		}
	}
	return nil
}
