package transport

import (
	"crypto/rsa"
	"crypto/tls"
	"slices"
)

// modernSuites returns the cipher suites that crypto/tls offers by default.
func modernSuites() (ids []uint16) {
	for _, suite := range tls.CipherSuites() {
		ids = append(ids, suite.ID)
	}
	return ids
}

// legacySuites returns the suites with RSA key exchange, but for those with RC4 or 3DES.
// crypto/tls chooses one only for a client that offers no better one.
func legacySuites() []uint16 {
	return []uint16{
		tls.TLS_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_RSA_WITH_AES_256_GCM_SHA384,
		tls.TLS_RSA_WITH_AES_128_CBC_SHA, tls.TLS_RSA_WITH_AES_256_CBC_SHA, tls.TLS_RSA_WITH_AES_128_CBC_SHA256,
	}
}

// cipherAdvice says what a listener lacks for a client that offers only legacy suites.
// It returns "" for any other client, and if nothing is lacking.
func cipherAdvice(config *tls.Config, hello *tls.ClientHelloInfo) string {
	offers := func(id uint16) bool { return slices.Contains(hello.CipherSuites, id) }
	if slices.ContainsFunc(modernSuites(), offers) || !slices.ContainsFunc(legacySuites(), offers) {
		return ""
	}
	if _, ok := config.Certificates[0].PrivateKey.(*rsa.PrivateKey); !ok {
		return "the client offers only RSA key exchange, which needs legacy_ciphers = true and a certificate with an RSA key"
	}
	if config.CipherSuites == nil {
		return "the client offers only RSA key exchange, which needs legacy_ciphers = true"
	}
	return ""
}
