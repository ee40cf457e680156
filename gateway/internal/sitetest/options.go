package sitetest

import (
	"path/filepath"

	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/sources"
	"example.com/rollcall/internal/mqtttest"
)

// WithRule adds an entry to [[devices]].
func WithRule(r config.Rule) Option {
	return func(s *Site) { s.Config.Devices = append(s.Config.Devices, r) }
}

// WithPresets turns on every preset, so that a test shows if one gets in another's way.
func WithPresets(s *Site) {
	s.Config.Presence.Sources = sources.Presets()
}

// WithLogins adds a password file and roles. The first listener stays open to
// anonymous clients, such as [Site.Live], and a second one needs a login.
//
// The users pump-1 and pump-2 are devices, hub-1 and hub-2 are hubs for valve-*,
// viewer and auditor are observers, and root is an admin.
func WithLogins(s *Site) {
	cfg := &s.Config
	cfg.Listeners[0].AllowAnonymous = new(true)
	cfg.Listeners = append(cfg.Listeners, config.Listener{Address: "127.0.0.1:0"})
	passwords := mqtttest.PasswordLines("pump-1", "pump-2", "hub-1", "hub-2", "viewer", "auditor", "root")
	cfg.Auth.PasswordFile = mqtttest.WriteFile(s.T, filepath.Join(s.T.TempDir(), "passwords"), passwords)
	cfg.Auth.Users = []config.User{
		{Match: "hub-*", Role: "hub", Devices: []string{"valve-*"}, Clients: []string{"hub-*"}},
		{Match: "viewer", Role: "observer"},
		{Match: "auditor", Role: "observer"},
		{Match: "root", Role: "admin"},
	}
}

// WithACL sets an ACL file that has these lines, and lets anonymous clients read presence.
func WithACL(lines string) Option {
	return func(s *Site) {
		s.Config.Auth.ACLFile = mqtttest.WriteFile(s.T, filepath.Join(s.T.TempDir(), "acl"), "topic read presence/#\n"+lines)
	}
}

// LogIn connects a user of [WithLogins] to the second listener, with its name as the client id.
func (s *Site) LogIn(user string) *mqtttest.Client {
	s.T.Helper()
	return s.Listener(1).ConnectWith(mqtttest.As(user))
}
