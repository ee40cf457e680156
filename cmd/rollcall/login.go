package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"

	"golang.org/x/term"

	"example.com/rollcall/internal/pemfile"
)

// passwordVariable holds the password, which as an argument every user of the
// machine could read.
const passwordVariable = "ROLLCALL_PASSWORD"

// loginFlags say who a command is to the gateway, and how it knows the gateway.
type loginFlags struct {
	User     string `short:"u" placeholder:"NAME" help:"Log in as this user. The password is taken from ROLLCALL_PASSWORD, or else asked for."`
	CAFile   string `name:"ca-file" placeholder:"FILE" help:"Over TLS, trust the authorities in this PEM file. Default: the system's."`
	CertFile string `and:"certificate" placeholder:"FILE" help:"Over TLS, log in with this client certificate."`
	KeyFile  string `and:"certificate" placeholder:"FILE" help:"The key of --cert-file."`
}

// password returns the password of User, or nil without one.
func (f loginFlags) password(ctx context.Context, con console) ([]byte, error) {
	if f.User == "" {
		return nil, nil
	}
	if password, ok := os.LookupEnv(passwordVariable); ok {
		return []byte(password), nil
	}
	terminal := int(os.Stdin.Fd())
	state, err := term.GetState(terminal)
	if err != nil {
		return nil, fmt.Errorf("--user needs a password: set %s, since there is no terminal to ask on", passwordVariable)
	}
	// An interrupted read would leave the echo off.
	defer func() { _ = term.Restore(terminal, state) }()

	fmt.Fprintf(con.err, "Password for %s: ", f.User)
	defer fmt.Fprintln(con.err)
	password, err := interruptible(ctx, func() ([]byte, error) { return term.ReadPassword(terminal) })
	if err != nil {
		return nil, fmt.Errorf("read the password: %w", err)
	}
	return password, nil
}

// wantsTLS reports whether a flag was given that only TLS has a use for.
func (f loginFlags) wantsTLS() bool { return f.CAFile != "" || f.CertFile != "" }

func (f loginFlags) tlsConfig() (*tls.Config, error) {
	cfg := new(tls.Config)
	if f.CAFile != "" {
		authorities, err := pemfile.Authorities(f.CAFile)
		if err != nil {
			return nil, fmt.Errorf("read --ca-file: %w", err)
		}
		cfg.RootCAs = authorities
	}
	if f.CertFile != "" {
		pair, err := pemfile.KeyPair(f.CertFile, f.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("load certificate: %w", err)
		}
		cfg.Certificates = []tls.Certificate{pair}
	}
	return cfg, nil
}
