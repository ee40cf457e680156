// Package pemfile reads certificates and keys from PEM files, as people save them.
//
// # Guarantees
//
//   - A file may be UTF-8, or UTF-16 with a byte order mark. It may have any line ends,
//     indented lines and text between its blocks, and may be joined from several files.
//   - A block that is damaged is an error, and is not skipped.
//   - An error names the file and what is wrong with it, and quotes nothing of a key.
package pemfile

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// KeyPair returns the certificate chain in certFile with its key. The two may be one file.
func KeyPair(certFile, keyFile string) (tls.Certificate, error) {
	certs, err := read(certFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	keys, err := read(keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	pair, err := tls.X509KeyPair(encode(certs), encode(keys))
	switch {
	case err == nil:
		return pair, nil
	case slices.ContainsFunc(keys, encrypted):
		return pair, fmt.Errorf(`the key in %s is encrypted; write it without a passphrase with `+
			`"openssl pkey -in %[1]s -out plain.key", and use that file`, keyFile)
	}
	return pair, fmt.Errorf("%s with the key %s: %w", certFile, keyFile, err)
}

// Authorities returns the certificates in a file, of which there must be at least one.
func Authorities(file string) (*x509.CertPool, error) {
	blocks, err := read(file)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(encode(blocks)) {
		return nil, fmt.Errorf("%s holds no PEM certificate; its first block is %q", file, blocks[0].Type)
	}
	return pool, nil
}

// encrypted recognizes both PKCS #8 and OpenSSL's older format.
func encrypted(b *pem.Block) bool {
	return b.Type == "ENCRYPTED PRIVATE KEY" || strings.Contains(b.Headers["Proc-Type"], "ENCRYPTED")
}

// read returns the blocks in a file, of which there is at least one.
func read(file string) ([]*pem.Block, error) {
	raw, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	// The blocks are decoded one by one, since pem.Decode passes over a damaged one in silence.
	const begin = "\n-----BEGIN "
	var blocks []*pem.Block
	for i, rest := range strings.Split(tidy(string(text)), begin)[1:] {
		block, _ := pem.Decode([]byte(begin + rest))
		if block == nil {
			return nil, fmt.Errorf("%s: PEM block %d is damaged or cut short; copy it again", file, i+1)
		}
		blocks = append(blocks, block)
	}
	if len(blocks) == 0 {
		return nil, fmt.Errorf(`%s holds no PEM certificate or key: no line starts with "-----BEGIN". Convert a binary file with `+
			`"openssl x509" (.cer, .der), "openssl pkey" (a key) or "openssl pkcs12 -nodes" (.pfx, .p12)`, file)
	}
	return blocks, nil
}

// tidy returns the lines of text without the space around them, each after a line feed.
func tidy(text string) string {
	// Joining files leaves byte order marks inside, and can put an END and a BEGIN on one line.
	text = strings.ReplaceAll(text, "\uFEFF", "")
	text = strings.NewReplacer("\r", "\n", "\u00a0", " ", "----------BEGIN", "-----\n-----BEGIN").Replace(text)
	var tidied strings.Builder
	for line := range strings.Lines(text) {
		if line := strings.TrimSpace(line); line != "" {
			tidied.WriteString("\n" + line)
		}
	}
	return tidied.String()
}

func encode(blocks []*pem.Block) (text []byte) {
	for _, b := range blocks {
		text = append(text, pem.EncodeToMemory(b)...)
	}
	return text
}
