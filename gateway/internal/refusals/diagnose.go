package refusals

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/transport"
)

// A CauseError tells the operator more of an error than its text tells the client.
type CauseError struct {
	Cause Cause
	// TopicDevice is the device that the refused topic names, if that is known.
	TopicDevice string
	Err         error
}

func (e *CauseError) Error() string { return e.Err.Error() }
func (e *CauseError) Unwrap() error { return e.Err }

// Because returns an error that has the text of err, and is recorded with a cause.
func Because(cause Cause, err error) error { return &CauseError{Cause: cause, Err: err} }

// A LoginError says whose CONNECT an error refuses. Its text is that of Err.
type LoginError struct {
	// User must be in the password file or be named by a valid certificate, or else be "".
	User string
	// Device is the device that the client's will names, or "".
	Device string
	Err    error
}

func (e *LoginError) Error() string { return e.Err.Error() }
func (e *LoginError) Unwrap() error { return e.Err }

// A diagnosis is what can be learned from a refusal's error.
type diagnosis struct {
	cause Cause
	// detail adds to the cause's own words, and may name any device or user.
	detail      string
	certificate string
	topicDevice string
}

func diagnose(r broker.Refused) diagnosis {
	d := diagnosis{cause: Cause(r.Kind)}
	if given, ok := errors.AsType[*CauseError](r.Err); ok {
		d.cause, d.topicDevice = given.Cause, given.TopicDevice
	}
	switch {
	case r.Action == broker.ActionHandshake:
		d = diagnoseHandshake(r.Err)
	case d.cause == protocolError && r.Action == broker.ActionConnect && r.ClientID == "":
		d.cause = badConnect
	}
	if d.detail == "" && !adviceFor(d.cause).saysAll {
		d.detail = r.Err.Error()
	}
	return d
}

func diagnoseHandshake(err error) diagnosis {
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok && len(bad.UnverifiedCertificates) > 0 {
		return diagnoseCertificate(bad)
	}
	const mqttConnect = 0x10 // This is the first byte that an MQTT client sends.
	header, isHeader := errors.AsType[tls.RecordHeaderError](err)
	op, isOp := errors.AsType[*net.OpError](err)
	switch {
	case isHeader && header.RecordHeader[0] == mqttConnect:
		return diagnosis{cause: plainOnTLS}
	case errors.Is(err, transport.ErrOrigin):
		return diagnosis{cause: badOrigin}
	case isOp && op.Op == "remote error":
		return diagnosis{cause: rejectedByClient}
	case isOp && op.Op == "local error" && strings.Contains(op.Err.Error(), "bad record MAC"):
		// Under TLS 1.3 OpenSSL sends its alert unencrypted, so crypto/tls fails to decrypt it.
		return diagnosis{cause: rejectedByClient}
	case strings.Contains(err.Error(), "client didn't provide a certificate"): // crypto/tls has no type for this error.
		return diagnosis{cause: noCertificate}
	}
	return diagnosis{cause: badHandshake}
}

func diagnoseCertificate(bad *tls.CertificateVerificationError) diagnosis {
	cert := bad.UnverifiedCertificates[0]
	d := diagnosis{cause: untrustedCertificate, certificate: cert.Subject.String()}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](bad); ok && invalid.Reason == x509.Expired {
		d.cause = expiredCertificate
		d.detail = fmt.Sprintf("%q is valid from %s to %s", invalid.Cert.Subject,
			invalid.Cert.NotBefore.Format(time.RFC3339), invalid.Cert.NotAfter.Format(time.RFC3339))
	} else {
		d.detail = fmt.Sprintf("%q, issued by %q: %v", d.certificate, cert.Issuer, bad.Err)
	}
	return d
}
