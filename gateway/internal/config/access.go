package config

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"example.com/rollcall/internal/accounts"
	"example.com/rollcall/internal/glob"
	"example.com/rollcall/internal/transport"
	"example.com/rollcall/internal/wire"
)

// A Listener is an address on which MQTT clients connect.
type Listener struct {
	Address string `toml:"address"` // The address is host:port. Port 0 takes a free one.
	Type    string `toml:"type"`    // The type is "tcp", "tls", "ws" or "wss". Empty means "tcp".

	// CertFile and KeyFile are PEM, for "tls" and "wss". With ClientCAFile each
	// client needs a certificate, whose common name is its user name.
	CertFile     string `toml:"cert_file"`
	KeyFile      string `toml:"key_file"`
	ClientCAFile string `toml:"client_ca_file"`

	// Origins are globs for the web pages that may use "ws" and "wss". Without
	// any, those from loopback and from the gateway's own host may.
	Origins []string `toml:"origins"`

	// AllowAnonymous lets in clients that do not log in. If nil, it is true on
	// loopback while there is no password file.
	AllowAnonymous *bool `toml:"allow_anonymous"`

	// ProxyProtocol lists the networks, such as "10.0.0.0/24", or the single addresses
	// from which a PROXY protocol header is required and believed.
	ProxyProtocol []string `toml:"proxy_protocol"`

	// MaxRecordSize is the most plain bytes in a TLS record. Zero means 16,384.
	MaxRecordSize int `toml:"max_record_size"`

	// LegacyCiphers also allows RSA key exchange, which is all that some modems have.
	LegacyCiphers bool `toml:"legacy_ciphers"`
}

func (l Listener) kind() string { return cmp.Or(l.Type, "tcp") }

func (l Listener) encrypted() bool { return l.Type == "tls" || l.Type == "wss" }

func (l Listener) webSocket() bool { return l.Type == "ws" || l.Type == "wss" }

func (l Listener) anonymous(auth AuthConfig) bool {
	if l.AllowAnonymous != nil {
		return *l.AllowAnonymous
	}
	return loopback(l.Address) && auth.PasswordFile == "" && l.ClientCAFile == ""
}

func (l Listener) proxies() (networks []netip.Prefix, err error) {
	for _, text := range l.ProxyProtocol {
		network, err := netip.ParsePrefix(text)
		if err != nil {
			address, err := netip.ParseAddr(text)
			if err != nil {
				return nil, fmt.Errorf(`must list networks or addresses, such as "10.0.0.0/24" or "10.0.0.5", not %q`, text)
			}
			network = netip.PrefixFrom(address, address.BitLen())
		}
		networks = append(networks, network)
	}
	return networks, nil
}

func (l Listener) validate(v validator, earlier []Listener, auth AuthConfig) {
	port, ok := v.address(l.Address, "127.0.0.1:1883")
	taken := slices.ContainsFunc(earlier, func(e Listener) bool { return e.Address == l.Address })
	v.require(!ok || port == 0 || !taken, "address", "repeats %q", l.Address)
	v.require(slices.Contains([]string{"", "tcp", "tls", "ws", "wss"}, l.Type), "type", `must be "tcp", "tls", "ws" or "wss", not %q`, l.Type)
	if l.encrypted() {
		v.require(l.CertFile != "", "cert_file", "must be given for type %q", l.Type)
		v.require(l.KeyFile != "", "key_file", "must be given for type %q", l.Type)
	} else {
		v.require(l.CertFile+l.KeyFile+l.ClientCAFile == "", "type", `must be "tls" or "wss" for cert_file, key_file or client_ca_file to apply`)
		v.require(l.MaxRecordSize == 0, "max_record_size", `needs type = "tls" or "wss"`)
		v.require(!l.LegacyCiphers, "legacy_ciphers", `needs type = "tls" or "wss"`)
	}
	const least, most = transport.MinRecordSize, transport.MaxRecordSize
	size := cmp.Or(l.MaxRecordSize, most)
	v.require(least <= size && size <= most, "max_record_size", "must be from %d to %d, not %d", least, most, size)
	_, err := l.proxies()
	v.require(err == nil, "proxy_protocol", "%v", err)
	v.require(l.webSocket() || len(l.Origins) == 0, "origins", `needs type = "ws" or "wss"`)
	if anonymous := l.anonymous(auth); l.ClientCAFile != "" {
		v.require(!anonymous, "allow_anonymous", "contradicts client_ca_file, which requires a certificate of every client")
	} else {
		v.require(!ok || anonymous || auth.PasswordFile != "", "address", "%q would let nobody in: set auth.password_file or "+
			"the listener's client_ca_file, or allow_anonymous = true to admit anyone who can reach it", l.Address)
	}
}

// HTTPConfig says where the API, the metrics and the dashboard are served.
type HTTPConfig struct {
	Address  string `toml:"address"`   // The address is host:port. An empty one turns HTTP off.
	CertFile string `toml:"cert_file"` // CertFile and KeyFile turn TLS on.
	KeyFile  string `toml:"key_file"`

	// Hosts are globs for the gateway's own host names, such as that of a proxy in front of it.
	// Pages from them may use the API, and without a password file no other name is served.
	Hosts []string `toml:"hosts"`

	// PublicURL is where people reach the dashboard. Notifications link to it.
	PublicURL string `toml:"public_url"`
}

func (h HTTPConfig) validate(v validator, auth AuthConfig) {
	v.require((h.CertFile == "") == (h.KeyFile == ""), "cert_file", `and "http.key_file" go together`)
	if h.Address != "" {
		_, ok := v.address(h.Address, "127.0.0.1:8383")
		v.require(!ok || loopback(h.Address) || auth.PasswordFile != "", "address", "%q is beyond loopback, which needs auth.password_file", h.Address)
	}
}

func loopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

// AuthConfig says who may log in, and what each may do.
type AuthConfig struct {
	PasswordFile string `toml:"password_file"` // Both files are in Mosquitto's formats.
	ACLFile      string `toml:"acl_file"`
	Users        []User `toml:"users"` // The first entry that matches a user applies.

	// Rules is "roles" or "mosquitto". With "mosquitto" the ACL file alone decides what a
	// client may do over MQTT, as in Mosquitto 2.0. Empty means "roles".
	Rules string `toml:"rules"`
}

func (a AuthConfig) validate(v validator, listeners []Listener) {
	known := []accounts.RuleSet{"", accounts.Roles, accounts.Mosquitto}
	v.require(slices.Contains(known, accounts.RuleSet(a.Rules)), "rules", `must be "roles" or "mosquitto", not %q`, a.Rules)
	logins := a.PasswordFile != "" || slices.ContainsFunc(listeners, func(l Listener) bool { return l.ClientCAFile != "" })
	v.require(logins || len(a.Users) == 0, "password_file", "or a listener's client_ca_file must be given "+
		"for [[auth.users]] to apply: without logins every client is anonymous")
	for i, u := range a.Users {
		u.validate(v.entry("users", i), a.Users[:i])
	}
}

// A User gives a role to the users whose name fits the glob Match. Any other
// user is a device.
type User struct {
	Match   string   `toml:"match"`
	Role    string   `toml:"role"`    // The role is "device", "hub", "observer" or "admin". Empty means "device".
	Devices []string `toml:"devices"` // These globs say what a hub may bind, or what an observer sees.
	Clients []string `toml:"clients"` // These globs say which client ids it may use. The default is its user name.

	// Labels confines an observer to the devices that have them all.
	Labels wire.Labels `toml:"labels"`
}

func (u User) rule() accounts.Rule {
	return accounts.Rule{Match: u.Match, Role: accounts.Role(u.Role), Devices: u.Devices, Labels: u.Labels, Clients: u.Clients}
}

// hides reports whether u fits every name that a later entry does. It misses some such pairs.
func (u User) hides(later User) bool {
	if strings.Contains(u.Match, "?") && strings.Contains(later.Match, "*") {
		return false
	}
	return later.Match != "" && glob.Match(u.Match, later.Match)
}

func (u User) validate(v validator, earlier []User) {
	for _, e := range earlier {
		v.require(!e.hides(u), "match", "%q would never apply, since the first entry that fits does: move it above %q", u.Match, e.Match)
	}
	u.rule().Check(func(key, problem string) { v.require(false, key, "%s", problem) })
}
