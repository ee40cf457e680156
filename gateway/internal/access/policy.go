// Package access decides who may come in and what they may do. It reads the
// password, ACL and certificate files into a [Policy], checks logins against the
// one in force, and opens the ports whose TLS follows it.
package access

import (
	"errors"
	"net"
	"net/netip"

	"example.com/rollcall/internal/accounts"
	"example.com/rollcall/internal/transport"
)

// Config says where clients connect, and names the files that say who may.
type Config struct {
	Listeners []Listener

	// HTTP has no Address if the API is off. Only its Address and TLS are used.
	HTTP Listener
	// HTTPHosts are globs for the further host names that the API answers to.
	HTTPHosts []string

	PasswordFile, ACLFile string
	RuleSet               accounts.RuleSet
	Users                 []accounts.Rule

	// IgnoreClients are globs for the client ids of anonymous tools.
	IgnoreClients []string

	// IsCentre is set if the gateway reads sites from its own broker.
	IsCentre bool
}

// A Listener is a port, and the terms on which clients come in through it.
type Listener struct {
	Address string

	// Type is "tcp", "tls", "ws" or "wss".
	Type string

	// Proxies are the networks from which a PROXY protocol header is required and believed.
	Proxies []netip.Prefix

	// TLS is on if it has a CertFile.
	TLS transport.TLSConfig

	// Origins are globs for the web pages that may open a WebSocket.
	Origins []string

	AllowAnonymous bool
}

func (l Listener) webSocket() bool { return l.Type == "ws" || l.Type == "wss" }

// loadCerts returns nil without TLS.
func (l Listener) loadCerts() (*transport.Certs, error) {
	if l.TLS.CertFile == "" {
		return nil, nil
	}
	return transport.LoadCerts(l.TLS)
}

// A Policy is a [Config] with the content of its files. It is immutable: a reload
// replaces it whole.
type Policy struct {
	Config
	Accounts *accounts.Policy

	// certs has an entry for each of Listeners. Like httpCerts, it is nil without TLS.
	certs     []*transport.Certs
	httpCerts *transport.Certs

	replaced chan struct{}
}

// Load reads the files that cfg names. The error has a line for each mistake.
func Load(cfg Config) (*Policy, error) {
	users, err := accounts.Load(cfg.RuleSet, cfg.PasswordFile, cfg.ACLFile, cfg.Users)
	if err == nil && cfg.IsCentre {
		users = users.AsCentre()
	}
	p, errs := &Policy{Config: cfg, Accounts: users, replaced: make(chan struct{})}, []error{err}
	for _, l := range cfg.Listeners {
		certs, err := l.loadCerts()
		p.certs, errs = append(p.certs, certs), append(errs, err)
	}
	p.httpCerts, err = cfg.HTTP.loadCerts()
	return p, errors.Join(append(errs, err)...)
}

// Replaced is closed once another policy is in force.
func (p *Policy) Replaced() <-chan struct{} { return p.replaced }

// CertifiedUser returns the user that a connection's client certificate names. It
// returns "" if the listener, given by its index, asks for no certificate.
func (p *Policy) CertifiedUser(listener int, conn net.Conn) (string, error) {
	if p.certs[listener] == nil {
		return "", nil
	}
	return p.certs[listener].User(conn)
}

// origins says which web pages may open a WebSocket on a listener, given by its index.
func (p *Policy) origins(listener int) transport.Origins {
	l := p.Listeners[listener]
	origins := transport.Origins{Pages: l.Origins, Hosts: p.HTTPHosts}
	// A site that points its name at the gateway has no password, and fails the browser's check of the certificate.
	if !l.AllowAnonymous || l.TLS.CertFile != "" {
		origins.Hosts = []string{"*"}
	}
	return origins
}

// IsStaff reports whether a role is that of a person or a program which watches
// the fleet, and so is no device.
func IsStaff(role accounts.Role) bool { return role == accounts.Observer || role == accounts.Admin }
