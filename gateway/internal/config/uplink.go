package config

import (
	"errors"
	"slices"
	"strings"

	"example.com/rollcall/gateway/internal/mqttclient"
	"example.com/rollcall/gateway/internal/uplink"
	"example.com/rollcall/internal/topic"
	"example.com/rollcall/internal/wire"
)

// UplinkConfig links the site to a central broker. It is off without a URL.
// docs/uplink.md explains what crosses the link.
type UplinkConfig struct {
	URL      URLs   `toml:"url"`       // The next address is tried when one fails.
	Site     string `toml:"site"`      // At the centre, everything is under sites/<site>/.
	Protocol string `toml:"protocol"`  // The protocol is "5" or "3.1.1".
	ClientID string `toml:"client_id"` // An empty id means "rollcall-<site>".

	Username     string `toml:"username"`
	Password     string `toml:"password"`
	PasswordFile string `toml:"password_file"` // This file has one line, and stands in place of Password.
	CAFile       string `toml:"ca_file"`       // Without this PEM file, the system's authorities are trusted.
	CertFile     string `toml:"cert_file"`     // CertFile and KeyFile hold the site's own certificate.
	KeyFile      string `toml:"key_file"`

	// Forward and Receive are filters on the site's topics, for the messages that
	// go to the centre and those that come from it.
	Forward []string `toml:"forward"`
	Receive []string `toml:"receive"`

	// MaxSpoolBytes caps the forwarded messages that wait on disk. Past it, the
	// oldest are dropped.
	MaxSpoolBytes int64 `toml:"max_spool_bytes"`
}

// URLs is a list of addresses. In a file, one alone needs no brackets.
type URLs []string

// UnmarshalTOML reads text or a list of texts.
func (u *URLs) UnmarshalTOML(value any) error {
	entries, ok := value.([]any)
	if !ok {
		entries = []any{value}
	}
	*u = nil
	for _, entry := range entries {
		text, ok := entry.(string)
		if !ok {
			return errors.New("an address must be text in quotes")
		}
		*u = append(*u, text)
	}
	return nil
}

// broker checks the keys that say how someone else's broker is reached.
func (v validator) broker(table string, urls URLs, protocol string, l mqttclient.Login) {
	for _, text := range urls {
		u, err := mqttclient.ParseURL(text)
		v.require(err == nil, "url", "%v", err)
		v.require(err != nil || mqttclient.Encrypted(u) || l.CAFile+l.CertFile == "", "url", "must be mqtts:// or wss:// for ca_file or cert_file to apply")
	}
	p := mqttclient.Protocol(protocol)
	v.require(p == mqttclient.MQTT5 || p == mqttclient.MQTT311, "protocol", `must be "5" or "3.1.1", not %q`, protocol)
	v.require(l.Password == "" || l.PasswordFile == "", "password", `and "%s.password_file" exclude each other`, table)
	v.require(l.Username != "" || l.Password+l.PasswordFile == "", "username", "must be given with a password")
	v.require((l.CertFile == "") == (l.KeyFile == ""), "cert_file", `and "%s.key_file" go together`, table)
}

func (c UplinkConfig) validate(v validator) {
	if len(c.URL) == 0 {
		return
	}
	v.broker("uplink", c.URL, c.Protocol, c.login())
	v.require(wire.IsSiteName(c.Site), "site", `must be 1 to 64 letters, digits, - and _, such as "plant-1", not %q`, c.Site)
	for _, filter := range c.Forward {
		v.uplinkFilter("forward", filter)
	}
	for i, filter := range c.Receive {
		v.uplinkFilter("receive", filter)
		if j := slices.IndexFunc(c.Receive[:i], func(other string) bool { return topic.Overlap(filter, other) }); j >= 0 {
			v.require(false, "receive", "has %q and %q, which overlap; some brokers would send a command once for each", c.Receive[j], filter)
		}
	}
	atLeast(v, "max_spool_bytes", c.MaxSpoolBytes, 64<<10)
}

func (v validator) uplinkFilter(key, filter string) {
	err := topic.CheckFilter(filter)
	v.require(err == nil, key, "is not valid: %v", err)
	v.require(!strings.HasPrefix(filter, "$"), key, "has %q, but topics that start with $ stay at the site", filter)
	v.require(!uplink.Reserved(filter), key, "has %q, but the uplink itself writes status, checkpoint and presence/ at the centre", filter)
}

func (c UplinkConfig) login() mqttclient.Login {
	return mqttclient.Login{
		Owner: "the uplink", Username: c.Username, Password: c.Password, PasswordFile: c.PasswordFile,
		CAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile,
	}
}

func (c UplinkConfig) checkFiles() error {
	if len(c.URL) == 0 {
		return nil
	}
	return c.login().Check()
}
