package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/rollcall/gateway/internal/mqttclient"
	"example.com/rollcall/gateway/internal/remote"
	"example.com/rollcall/gateway/internal/sources"
	"example.com/rollcall/internal/wire"
)

// maxIDPrefix leaves most of an id to the device.
const maxIDPrefix = 64

// A Remote is someone else's broker, which the gateway reads as a client. docs/remotes.md
// explains what it can see there. The address and the login are as in [UplinkConfig].
type Remote struct {
	Name     string `toml:"name"`
	URL      URLs   `toml:"url"`
	Protocol string `toml:"protocol"`  // An empty protocol means "5".
	ClientID string `toml:"client_id"` // An empty id means one that no other gateway has.

	Username     string `toml:"username"`
	Password     string `toml:"password"`
	PasswordFile string `toml:"password_file"`
	CAFile       string `toml:"ca_file"`
	CertFile     string `toml:"cert_file"`
	KeyFile      string `toml:"key_file"`

	// Sources names presets, or "sites". Nil means those of [PresenceConfig]. The entries
	// of [[sources]] and the bind topics always apply.
	Sources []string `toml:"sources"`

	// Match chooses the sites whose name fits one of its globs. Without any, all are read.
	Match Globs `toml:"match"`

	// IDPrefix goes before the id of each device, and before the name of each site.
	IDPrefix string `toml:"id_prefix"`

	// Publish keeps presence/<id> on the broker. Nothing else is ever written there.
	Publish bool `toml:"publish"`
}

// Globs is a list of globs. In a file, one alone needs no brackets.
type Globs []string

// UnmarshalTOML reads text or a list of texts.
func (g *Globs) UnmarshalTOML(value any) error {
	if (*URLs)(g).UnmarshalTOML(value) != nil {
		return errors.New("a glob must be text in quotes")
	}
	return nil
}

func (r Remote) login() mqttclient.Login {
	return mqttclient.Login{
		Owner: "the remote " + r.Name, Username: r.Username, Password: r.Password, PasswordFile: r.PasswordFile,
		CAFile: r.CAFile, CertFile: r.CertFile, KeyFile: r.KeyFile,
	}
}

func (r Remote) sourceNames(c Config) []string {
	if r.Sources == nil {
		return c.Presence.Sources
	}
	return r.Sources
}

func (c Config) validateRemotes(all validator) {
	for i, r := range c.Remotes {
		v := all.entry("remotes", i)
		v.require(wire.IsSiteName(r.Name), "name", `must be 1 to 64 letters, digits, - and _, such as "pi", not %q`, r.Name)
		v.require(!slices.ContainsFunc(c.Remotes[:i], func(other Remote) bool { return other.Name == r.Name }), "name", "is that of an earlier entry")
		v.require(len(r.URL) > 0, "url", `must be given, such as "mqtt://broker.example.com:1883"`)
		v.broker("remotes", r.URL, cmp.Or(r.Protocol, string(mqttclient.MQTT5)), r.login())
		v.sourceNames(r.Sources)
		v.require(len(r.Match) == 0 || slices.Contains(r.sourceNames(c), sources.Sites), "match", `chooses sites, and needs "sites" among the sources`)
		isText := r.IDPrefix == "" || wire.CheckID(r.IDPrefix) == nil && strings.TrimSpace(r.IDPrefix) == r.IDPrefix
		v.require(isText && len(r.IDPrefix) <= maxIDPrefix, "id_prefix", "must be text of at most %d bytes, without space around it", maxIDPrefix)
	}
}

func (v validator) sourceNames(names []string) {
	known := append(sources.Presets(), sources.Sites)
	for _, name := range names {
		v.require(slices.Contains(known, name), "sources", "has no preset %q; there are %s", name, strings.Join(known, ", "))
	}
}

func (c *Config) remotePaths() (paths []*string) {
	for i := range c.Remotes {
		r := &c.Remotes[i]
		paths = append(paths, &r.PasswordFile, &r.CAFile, &r.CertFile, &r.KeyFile)
	}
	return paths
}

func (c Config) checkRemoteFiles() error {
	var errs []error
	for _, r := range c.Remotes {
		errs = append(errs, r.login().Check())
	}
	return errors.Join(errs...)
}

// ReadsOwnSites reports whether the source "sites" is on for the gateway's own broker.
func ReadsOwnSites(c Config) bool { return slices.Contains(c.Presence.Sources, sources.Sites) }

// ForRemotes returns the remotes' settings, to which the caller adds the other parts and the log.
// The id of the gateway's store keeps its client ids apart from those of other gateways.
func ForRemotes(c Config, storeID string) (all []remote.Config, _ error) {
	for _, r := range c.Remotes {
		names := r.sourceNames(c)
		set, err := sources.New(sources.WithoutPlaced(names, c.Sources), c.Sources)
		if err == nil {
			err = r.login().Check()
		}
		if err != nil {
			return nil, err
		}
		cfg := remote.Config{
			Name: r.Name, Sources: set, Sites: slices.Contains(names, sources.Sites), Match: r.Match, IDPrefix: r.IDPrefix, Publish: r.Publish,
			Client: mqttclient.Options{
				Protocol: cmp.Or(mqttclient.Protocol(r.Protocol), mqttclient.MQTT5), Login: r.login(), MaxPacketSize: c.Limits.MaxPacketSize,
				ClientID: cmp.Or(r.ClientID, fmt.Sprintf("rollcall-%.8s-%s", strings.ToLower(storeID), r.Name)),
			},
		}
		for _, text := range r.URL {
			address, _ := mqttclient.ParseURL(text) // Validate has parsed it once.
			cfg.URLs = append(cfg.URLs, address)
		}
		all = append(all, cfg)
	}
	return all, nil
}
