package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/testcert"
)

func failsWith(text string) func(report.Uplink) bool {
	return func(u report.Uplink) bool { return !u.Connected && strings.Contains(strings.ToLower(u.Error), text) }
}

func TestUplinkLogsIn(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		dir := t.TempDir()
		passwords := mqtttest.WriteFile(t, filepath.Join(dir, "passwords"), mqtttest.PasswordLine("plant", "right-secret"))
		c, guarded := startMosquittoCentre(t, "listener\nallow_anonymous false\npassword_file "+passwords)
		password := mqtttest.WriteFile(t, filepath.Join(dir, "password"), "wrong-secret\n")
		s := start(t, linkedTo(protocol, guarded+"/?token=url-secret"), func(cfg *gateway.Config) {
			cfg.Uplink.Username, cfg.Uplink.PasswordFile = "plant", password
		})
		s.awaitLink("a refusal", failsWith("not authorized"))
		shown := s.api().expect(200, "GET /api/v1/status")
		mqtttest.WriteFile(t, password, "right-secret\r\n")
		c.expectEqual(s)
		mqtttest.Equal(t, "a secret is shown", strings.Contains(shown+s.log.String(), "secret"), false)
	})
}

func TestUplinkOverTLSWithAClientCertificate(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		ca := testcert.NewCA(t)
		server, own := ca.Server(), ca.Client("plant")
		c, secure := startMosquittoCentre(t, fmt.Sprintf("listener\ncafile %s\ncertfile %s\nkeyfile %s\nrequire_certificate true\nuse_identity_as_username true",
			ca.File, server.CertFile, server.KeyFile))
		trusted := mqtttest.WriteFile(t, filepath.Join(t.TempDir(), "ca.crt"), fileText(t, testcert.NewCA(t).File))
		s := start(t, linkedTo(protocol), func(cfg *gateway.Config) {
			u := &cfg.Uplink
			u.URL, u.CAFile, u.CertFile, u.KeyFile = gateway.URLs{"mqtts://" + secure}, trusted, own.CertFile, own.KeyFile
		})
		s.awaitLink("distrust", failsWith("certificate"))
		mqtttest.WriteFile(t, trusted, fileText(t, ca.File))
		c.expectEqual(s)
		mqtttest.Equal(t, "the centre knows the user", strings.Contains(c.stderr.String(), "u'plant'"), true)
	})
}

func TestUplinkWaitsForACertificateToBecomeValid(t *testing.T) {
	t.Parallel()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	noError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "centre"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(4 * time.Second), NotAfter: time.Now().Add(time.Hour),
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	noError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	noError(t, err)
	both := mqtttest.WriteFile(t, filepath.Join(t.TempDir(), "centre.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))+
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})))
	c, secure := startMosquittoCentre(t, fmt.Sprintf("listener\nallow_anonymous true\ncertfile %s\nkeyfile %[1]s", both))
	s := start(t, linkedTo("5"), func(cfg *gateway.Config) {
		u := &cfg.Uplink
		u.URL, u.CAFile, u.CertFile, u.KeyFile = gateway.URLs{"mqtts://" + secure}, both, both, both
		noError(t, cfg.CheckFiles())
	})
	c.expectEqual(s)
}

// Another gateway is the centre here, since Mosquitto may be built without WebSocket.
func TestUplinkOverWebSocket(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		ca := testcert.NewCA(t)
		server := ca.Server()
		far := start(t, func(cfg *gateway.Config) {
			cfg.Listeners = append(cfg.Listeners, gateway.Listener{Address: "127.0.0.1:0", Type: "wss", CertFile: server.CertFile, KeyFile: server.KeyFile})
		})
		s := start(t, linkedTo(protocol), func(cfg *gateway.Config) {
			cfg.Uplink.URL, cfg.Uplink.CAFile = gateway.URLs{fmt.Sprintf("wss://%s/mqtt", far.gw.Addrs()[1])}, ca.File
		})
		bindMany(t, s.Connect("hub"), "d", 100, 0)
		centre{t: t, addr: far.Addr}.expectEqual(s)
	})
}
