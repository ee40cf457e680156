package e2e

import (
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"path/filepath"
	"testing"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
)

// staff are the users of a guarded site, of which pump-1 and pump-2 are devices.
var staff = []string{"pump-1", "pump-2", "hub-1", "hub-2", "viewer", "auditor", "root"}

func passwordOf(user string) string { return "secret-of-" + user }

// passwordLine is the same each time, and costs nothing to check.
func passwordLine(user, password string) string {
	const salt = "twelve bytes"
	key, text := sha512.Sum512([]byte(password+salt)), base64.StdEncoding.EncodeToString
	return fmt.Sprintf("%s:$6$%s$%s\n", user, text([]byte(salt)), text(key[:]))
}

func passwordLines(users ...string) (lines string) {
	for _, user := range users {
		lines += passwordLine(user, passwordOf(user))
	}
	return lines
}

// guarded starts a site with passwords and roles. Its first listener stays open
// to anonymous clients, the site's own among them; its second needs a login.
func guarded(t *testing.T, configure ...func(*gateway.Config)) *site {
	t.Helper()
	return start(t, func(cfg *gateway.Config) {
		cfg.Listeners[0].AllowAnonymous = new(true)
		cfg.Listeners = append(cfg.Listeners, gateway.Listener{Address: "127.0.0.1:0"})
		cfg.Auth.PasswordFile = putFile(t, filepath.Join(t.TempDir(), "passwords"), passwordLines(staff...))
		cfg.Auth.Users = []gateway.User{
			{Match: "hub-*", Role: "hub", Devices: []string{"valve-*"}, Clients: []string{"hub-*"}},
			{Match: "viewer", Role: "observer"},
			{Match: "auditor", Role: "observer"},
			{Match: "root", Role: "admin"},
		}
		for _, f := range configure {
			f(cfg)
		}
	})
}

// ownACL is what a site's own clients need of an ACL file.
const ownACL = "topic read presence/#\ntopic write devices/" + marker + "/bind\n"

func withACL(t *testing.T, lines string) func(*gateway.Config) {
	return func(cfg *gateway.Config) {
		cfg.Auth.ACLFile = putFile(t, filepath.Join(t.TempDir(), "acl"), ownACL+lines)
	}
}

// door returns a listener by its place in the config.
func (s *site) door(i int) endpoint { return endpoint{s.t, s.gw.Addrs()[i].String()} }

// as returns the options of a user whose client id is its name.
func as(user string) mqtttest.Options { return asClient(user, user) }

func asClient(user, id string) mqtttest.Options {
	return mqtttest.Options{ID: id, User: user, Password: []byte(passwordOf(user))}
}

func (s *site) logIn(user string) client {
	s.t.Helper()
	return s.door(1).connectWith(as(user))
}
