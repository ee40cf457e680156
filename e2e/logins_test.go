package e2e

import (
	"path/filepath"
	"testing"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
)

// knownUsers are those of startWithLogins. The two pumps are devices.
var knownUsers = []string{"pump-1", "pump-2", "hub-1", "hub-2", "viewer", "auditor", "root"}

// startWithLogins starts a site with passwords and roles. Its first listener stays open
// to anonymous clients, the site's own among them; its second needs a login.
func startWithLogins(t *testing.T, configure ...func(*gateway.Config)) *site {
	t.Helper()
	return start(t, func(cfg *gateway.Config) {
		cfg.Listeners[0].AllowAnonymous = new(true)
		cfg.Listeners = append(cfg.Listeners, gateway.Listener{Address: "127.0.0.1:0"})
		cfg.Auth.PasswordFile = mqtttest.WriteFile(t, filepath.Join(t.TempDir(), "passwords"), mqtttest.PasswordLines(knownUsers...))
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

// withACL adds an ACL file with these lines, and with those that the site's own clients need.
func withACL(t *testing.T, lines string) func(*gateway.Config) {
	const ownACL = "topic read presence/#\ntopic write devices/" + marker + "/bind\n"
	return func(cfg *gateway.Config) {
		cfg.Auth.ACLFile = mqtttest.WriteFile(t, filepath.Join(t.TempDir(), "acl"), ownACL+lines)
	}
}

// listener returns a listener by its place in the config.
func (s *site) listener(i int) endpoint { return endpointAt(s.T, s.gw.Addrs()[i].String()) }

func (s *site) logIn(user string) *mqtttest.Client {
	s.T.Helper()
	return s.listener(1).ConnectWith(mqtttest.As(user))
}
