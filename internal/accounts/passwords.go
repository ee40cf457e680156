package accounts

import (
	"errors"
	"fmt"
	"strings"

	"example.com/rollcall/internal/textfile"
)

// passwords is a password file.
type passwords struct {
	byUser map[string]*account
	all    []*account // the values of byUser, in the order of the file
}

type account struct {
	line int
	hash hash
}

func newPasswords() *passwords { return &passwords{byUser: map[string]*account{}} }

// find returns nil for an unknown user, and for all users if p is nil.
func (p *passwords) find(user string) *account {
	if p == nil {
		return nil
	}
	return p.byUser[user]
}

func (p *passwords) add(n int, line string) error {
	user, encoded, ok := splitEntry(line)
	if !ok {
		return errors.New(`expected user:hash, as "rollcall passwd" and mosquitto_passwd write it`)
	}
	if first := p.byUser[user]; first != nil {
		return fmt.Errorf("line %d has the same user; remove one of the two", first.line)
	}
	h, err := parseHash(encoded)
	if err != nil {
		return err
	}
	a := &account{line: n, hash: h}
	p.byUser[strings.Clone(user)] = a // otherwise the key would keep the whole file in memory
	p.all = append(p.all, a)
	return nil
}

func splitEntry(line string) (user, encoded string, ok bool) {
	user, encoded, ok = strings.Cut(line, ":")
	user = textfile.Trim(user)
	return user, textfile.Trim(encoded), ok && user != ""
}
