package gateway

import (
	"errors"

	"example.com/rollcall/internal/accounts"
	"example.com/rollcall/internal/transport"
)

// A policy is who may do what, read from the config and the files that it
// names. A reload replaces it whole.
type policy struct {
	accounts      *accounts.Policy
	doors         []door // by listener
	ignoreClients []string
	httpCerts     *transport.Certs // nil without TLS
	httpHosts     []string
}

// A door is a policy's terms for one listener.
type door struct {
	certs     *transport.Certs // nil without TLS
	origins   []string
	anonymous bool
}

// CheckFiles reads the password, ACL and certificate files that c names, and
// returns what would keep a gateway from starting with them.
func (c Config) CheckFiles() error {
	_, err := loadPolicy(c)
	return errors.Join(err, c.Uplink.checkFiles())
}

func loadPolicy(cfg Config) (*policy, error) {
	var rules []accounts.Rule
	for _, u := range cfg.Auth.Users {
		rules = append(rules, accounts.Rule{Match: u.Match, Role: accounts.Role(u.Role), Devices: u.Devices, Clients: u.Clients})
	}
	p := &policy{ignoreClients: cfg.Presence.IgnoreClients, httpHosts: cfg.HTTP.Hosts}
	var err error
	p.accounts, err = accounts.Load(cfg.Auth.PasswordFile, cfg.Auth.ACLFile, rules)
	errs := []error{err}
	for _, l := range cfg.Listeners {
		d := door{origins: l.Origins, anonymous: l.anonymous(cfg.Auth)}
		if l.encrypted() {
			d.certs, err = transport.LoadCerts(l.CertFile, l.KeyFile, l.ClientCAFile)
			errs = append(errs, err)
		}
		p.doors = append(p.doors, d)
	}
	if cfg.HTTP.CertFile != "" {
		p.httpCerts, err = transport.LoadCerts(cfg.HTTP.CertFile, cfg.HTTP.KeyFile, "")
		errs = append(errs, err)
	}
	return p, errors.Join(errs...)
}
