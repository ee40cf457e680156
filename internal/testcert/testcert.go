// Package testcert makes certificates for tests.
package testcert

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// A CA is a certificate authority that lasts as long as its test.
type CA struct {
	File string // its certificate, as PEM

	t    testing.TB
	pair Pair
}

// A Pair is a certificate and its key, as PEM files and in memory.
type Pair struct {
	CertFile, KeyFile string
	TLS               tls.Certificate
}

// NewCA returns an authority that is unrelated to any other.
func NewCA(t testing.TB) *CA {
	t.Helper()
	ca := &CA{t: t}
	ca.pair = ca.issue(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "test CA"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	})
	ca.File = ca.pair.CertFile
	return ca
}

// Server issues a certificate for localhost, 127.0.0.1 and ::1.
func (ca *CA) Server() Pair {
	ca.t.Helper()
	return ca.issue(serverTemplate())
}

// RSAServer is [CA.Server] with an RSA key.
func (ca *CA) RSAServer() Pair {
	ca.t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	ca.check(err)
	return ca.issueFor(key, serverTemplate())
}

func serverTemplate() *x509.Certificate {
	return &x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost"},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
}

// Client issues a client certificate.
func (ca *CA) Client(commonName string) Pair {
	ca.t.Helper()
	return ca.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: commonName, Organization: []string{"test"}},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

// ClientConfig trusts the servers of ca, and presents the certificate, if one
// is given.
func (ca *CA) ClientConfig(present ...Pair) *tls.Config {
	cfg := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost"}
	cfg.RootCAs.AddCert(ca.pair.TLS.Leaf)
	for _, p := range present {
		cfg.Certificates = append(cfg.Certificates, p.TLS)
	}
	return cfg
}

// issue signs cert for a new key.
func (ca *CA) issue(cert *x509.Certificate) Pair {
	ca.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	ca.check(err)
	return ca.issueFor(key, cert)
}

// issueFor signs cert, with its own key if the authority has none yet.
func (ca *CA) issueFor(key crypto.Signer, cert *x509.Certificate) Pair {
	ca.t.Helper()
	parent, signer := ca.pair.TLS.Leaf, ca.pair.TLS.PrivateKey
	if parent == nil {
		parent, signer = cert, key
	}
	cert.NotBefore, cert.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	certDER, err := x509.CreateCertificate(rand.Reader, cert, parent, key.Public(), signer)
	ca.check(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	ca.check(err)

	dir := ca.t.TempDir()
	p := Pair{CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem")}
	ca.check(os.WriteFile(p.CertFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600))
	ca.check(os.WriteFile(p.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	p.TLS, err = tls.LoadX509KeyPair(p.CertFile, p.KeyFile)
	ca.check(err)
	return p
}

func (ca *CA) check(err error) {
	ca.t.Helper()
	if err != nil {
		ca.t.Fatalf("make a certificate: %v", err)
	}
}
