package notify

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/wneessen/go-mail"

	"example.com/rollcall/internal/report"
)

// An emailSender sends plain text over SMTP. Each recipient has a transaction of its own,
// so that one wrong address does not keep the mail from the others.
type emailSender struct {
	*channel
	log *slog.Logger

	mu sync.Mutex
	// served holds the latest pairs of a message and a recipient that need no retry, at most maxServed.
	served []string
}

const maxServed = 20 * maxRecipients

func (s *emailSender) send(ctx context.Context, m message) (string, error) {
	client, hangUp, err := s.connect(ctx)
	if err != nil {
		if strings.Contains(err.Error(), "does not support STARTTLS") {
			err = errors.New("the server offers no STARTTLS; use smtps://, or set plaintext = true")
		}
		return "", fmt.Errorf("connect to %s: %w", s.url.Host, withoutURL(err))
	}
	defer hangUp()

	var accepted int
	var rejected []string
	var retry, final error
	for _, to := range s.settings.To {
		if s.isServed(m.id + to) {
			accepted++
			continue
		}
		err := s.sendTo(client, m, to)
		switch reason, permanent := smtpFailure(err); {
		case err == nil:
			accepted++
			s.markServed(m.id + to)
		case permanent && reason == mail.ErrSMTPRcptTo:
			rejected, final = append(rejected, to), err
		case permanent && reason == mail.ErrSMTPDataClose:
			rejected, final = append(rejected, to), &failure{text: err.Error(), refused: true}
		default:
			retry = err
		}
	}
	switch {
	case retry != nil:
		return "", retry
	case accepted == 0:
		return "", final
	case final != nil:
		s.log.Warn("the mail server rejected some recipients", "channel", s.Name, "to", rejected, "error", s.redact(final.Error()))
		return fmt.Sprintf("accepted, but not for %s: %v", strings.Join(rejected, ", "), final), nil
	}
	return "accepted for " + strings.Join(s.settings.To, ", "), nil
}

// smtpFailure returns the step that failed, and whether the server answered it with 5xx.
func smtpFailure(err error) (reason mail.SendErrReason, permanent bool) {
	if failed, ok := errors.AsType[*mail.SendError](err); ok {
		return failed.Reason, failed.ErrorCode() >= 500
	}
	return 0, false
}

// connect returns a client that has started TLS and logged in, and whose connection ends with ctx.
func (s *emailSender) connect(ctx context.Context) (client *mail.Client, hangUp func(), err error) {
	config, implicit := s.tls.Clone(), s.url.Scheme == "smtps"
	config.ServerName = s.url.Hostname()
	closeSocket := func() {}
	dial := func(_ context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		// The library does not watch the context once it has dialled.
		stop := context.AfterFunc(ctx, func() { conn.Close() })
		closeSocket = func() { stop(); conn.Close() }
		if implicit {
			return tls.Client(conn, config), nil
		}
		return conn, nil
	}
	options := []mail.Option{mail.WithPort(s.port()), mail.WithTLSConfig(config), mail.WithDialContextFunc(dial), mail.WithTimeout(sendTimeout)}
	if implicit {
		options = append(options, mail.WithSSL())
	} else if s.settings.Plaintext {
		options = append(options, mail.WithTLSPolicy(mail.NoTLS))
	}
	if s.username != "" {
		// A login is always under TLS, where these two work with the most servers.
		options = append(options, mail.WithOpportunisticSMTPAuth(mail.SMTPAuthPlain, mail.SMTPAuthLogin))
		options = append(options, mail.WithUsername(s.username), mail.WithPassword(s.password))
	}
	client, err = mail.NewClient(s.url.Hostname(), options...)
	if err == nil {
		err = client.DialWithContext(ctx)
	}
	if err != nil {
		closeSocket()
		return nil, nil, cmp.Or(ctx.Err(), err)
	}
	return client, func() { client.Close(); closeSocket() }, nil
}

func (s *emailSender) port() int {
	port, err := strconv.Atoi(s.url.Port())
	switch {
	case err == nil:
		return port
	case s.url.Scheme == "smtps":
		return mail.DefaultPortSSL
	case s.settings.Plaintext:
		return mail.DefaultPort
	}
	return mail.DefaultPortTLS
}

func (s *emailSender) sendTo(client *mail.Client, m message, to string) error {
	msg := mail.NewMsg(mail.WithNoDefaultUserAgent())
	if err := errors.Join(msg.From(s.settings.From), msg.To(to)); err != nil {
		return err
	}
	// A name that looks like an encoded word would be decoded by the reader's program.
	msg.Subject(strings.ReplaceAll(m.title, "=?", "= ?"))
	msg.SetMessageIDWithValue(notificationID(m.id, to) + "@rollcall.invalid")
	msg.SetGenHeader("Auto-Submitted", "auto-generated")
	if m.entry != nil {
		// Mail programs show the mails that share a reference as one thread.
		msg.SetGenHeader(mail.HeaderReferences, "<"+notificationID(m.entry.Alert)+"@rollcall.invalid>")
	}
	if m.severity == report.Critical && !m.isOver {
		msg.SetImportance(mail.ImportanceHigh)
	}
	body := m.body() + "\n"
	if m.link != "" {
		body += "\n" + m.link + "\n"
	}
	msg.SetBodyString(mail.TypeTextPlain, body)
	if err := client.Send(msg); !msg.IsDelivered() {
		return err
	}
	return nil
}

func (s *emailSender) isServed(key string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Contains(s.served, key)
}

func (s *emailSender) markServed(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.served = append(s.served, key)
	s.served = slices.Delete(s.served, 0, max(len(s.served)-maxServed, 0))
}
