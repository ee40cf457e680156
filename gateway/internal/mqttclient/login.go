package mqttclient

import (
	"crypto/tls"
	"fmt"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"example.com/rollcall/internal/pemfile"
)

// A Login says how the client and the broker know each other. Its files are read
// for each connection, so a renewed certificate needs no restart.
type Login struct {
	Owner string // Owner says in errors whose files these are, such as "the uplink".

	Username, Password, PasswordFile string
	CAFile                           string // if empty, the system's authorities are used
	CertFile, KeyFile                string
}

type credentials struct {
	username, password string
	tls                *tls.Config
}

// Check reads the files. It does not look at a certificate's dates, since the
// machine may not know the date yet.
func (l Login) Check() error {
	_, err := l.load()
	return err
}

func (l Login) load() (credentials, error) {
	c := credentials{username: l.Username, password: l.Password, tls: &tls.Config{MinVersion: tls.VersionTLS12}}
	if l.PasswordFile != "" {
		text, err := os.ReadFile(l.PasswordFile)
		if err == nil {
			text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
		}
		if err != nil {
			return c, fmt.Errorf("load %s's password: %w", l.Owner, err)
		}
		c.password = strings.TrimRight(string(text), "\r\n")
		if c.password == "" || strings.Contains(c.password, "\n") {
			return c, fmt.Errorf("load %s's password: %s must hold one line, the password itself", l.Owner, l.PasswordFile)
		}
	}
	if l.CAFile != "" {
		authorities, err := pemfile.Authorities(l.CAFile)
		if err != nil {
			return c, fmt.Errorf("load %s's CA: %w", l.Owner, err)
		}
		c.tls.RootCAs = authorities
	}
	if l.CertFile != "" {
		pair, err := pemfile.KeyPair(l.CertFile, l.KeyFile)
		if err != nil {
			return c, fmt.Errorf("load %s's certificate: %w", l.Owner, err)
		}
		c.tls.Certificates = []tls.Certificate{pair}
	}
	return c, nil
}
