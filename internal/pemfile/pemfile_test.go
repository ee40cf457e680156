package pemfile

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/testcert"
)

func content(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func save(t *testing.T, text string) string {
	return mqtttest.WriteFile(t, filepath.Join(t.TempDir(), "saved.pem"), text)
}

func TestFilesAreReadAsPeopleSaveThem(t *testing.T) {
	ca := testcert.NewCA(t)
	server := ca.Server()
	leaf, root, key := content(t, server.CertFile), content(t, ca.File), content(t, server.KeyFile)
	rootBlock, _ := pem.Decode([]byte(root))
	wantChain := [][]byte{server.TLS.Leaf.Raw, rootBlock.Bytes}
	wantPool := x509.NewCertPool()
	wantPool.AppendCertsFromPEM([]byte(leaf + root))

	replace := func(oldNew ...string) func(string) string { return strings.NewReplacer(oldNew...).Replace }
	for name, change := range map[string]func(string) string{
		"byte order mark":   func(s string) string { return "\uFEFF" + s },
		"mark and no end":   func(s string) string { return "\uFEFF" + strings.TrimSpace(s) },
		"no last line end":  strings.TrimSpace,
		"CRLF":              replace("\n", "\r\n"),
		"CR":                replace("\n", "\r"),
		"indented":          replace("\n", "\n \t"),
		"double spaced":     replace("\n", " \n\n"),
		"no-break spaces":   replace(" ", "\u00a0"),
		"Latin-1 text":      func(s string) string { return "subject=M\xfcller\n" + s },
		"commented example": func(s string) string { return "# -----BEGIN CERTIFICATE-----\n" + s },
		"UTF-16": func(s string) string {
			s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
			return s
		},
	} {
		t.Run(name, func(t *testing.T) {
			joined := save(t, change(leaf)+change(root)+change(key))
			for _, keyFile := range []string{joined, save(t, change(key))} {
				if pair, err := KeyPair(joined, keyFile); err != nil || !reflect.DeepEqual(pair.Certificate, wantChain) {
					t.Errorf("got %d certificates, %v; want the chain of 2", len(pair.Certificate), err)
				}
			}
			if pool, err := Authorities(joined); err != nil || !pool.Equal(wantPool) {
				t.Errorf("did not get both authorities: %v", err)
			}
		})
	}
}

func TestErrorsNameTheFileAndTheCause(t *testing.T) {
	ca := testcert.NewCA(t)
	server := ca.Server()
	cert, key := content(t, server.CertFile), content(t, server.KeyFile)
	secret := strings.Split(key, "\n")[2]
	asKey := func(file string) error { _, err := KeyPair(server.CertFile, file); return err }
	asCert := func(file string) error { _, err := KeyPair(file, server.KeyFile); return err }
	asAuthorities := func(file string) error { _, err := Authorities(file); return err }
	const oldEncryptedKey = "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\nAAAA\n-----END RSA PRIVATE KEY-----\n"
	for _, tt := range []struct {
		load       func(string) error
		text, want string
	}{
		{asKey, "-----BEGIN ENCRYPTED PRIVATE KEY-----\nAAAA\n-----END ENCRYPTED PRIVATE KEY-----\n", `is encrypted; write it without a passphrase with "openssl pkey`},
		{asKey, oldEncryptedKey, "is encrypted"},
		{asKey, key[:len(key)-30], "block 1 is damaged"},
		{asKey, content(t, ca.Server().KeyFile), "does not match"},
		{asCert, string(server.TLS.Leaf.Raw), "no line starts with"},
		{asCert, key, "may have been switched"},
		{asCert, cert + cert[:200] + "\n" + cert, "block 2 is damaged"},
		{asAuthorities, "", "no line starts with"},
		{asAuthorities, key, `holds no PEM certificate; its first block is "PRIVATE KEY"`},
	} {
		file := save(t, tt.text)
		err := tt.load(file)
		if err == nil || !strings.Contains(err.Error(), file) || !strings.Contains(err.Error(), tt.want) || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v, want the file's name and %q", err, tt.want)
		}
	}
}
