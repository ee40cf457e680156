package notify

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"
	"unicode"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"example.com/rollcall/internal/pemfile"
	"example.com/rollcall/internal/textfile"
)

const pagerDutyURL = "https://events.pagerduty.com/v2/enqueue"

// A Plan is [Settings] with the files that they name read and checked.
type Plan struct {
	channels []*channel
	place    place

	deadman      *endpoint // nil while the switch is off
	deadmanEvery time.Duration
}

// A channel is a [Channel] with its files read.
type channel struct {
	endpoint
	Name string
	Type Type

	settings    Channel
	signer      *standardwebhooks.Webhook // nil unless a webhook has a secret
	destination string
}

// Load reads the files of settings that have passed their Check. The error has a line for each mistake.
func Load(s Settings) (*Plan, error) {
	host, _ := os.Hostname() // Without one, the site is called "rollcall".
	plan := &Plan{deadmanEvery: s.Deadman.Every, place: place{
		site: cmp.Or(s.Site, host, "rollcall"), publicURL: strings.TrimRight(s.PublicURL, "/"), location: cmp.Or(s.Location, time.UTC),
	}}
	var errs []error
	for _, settings := range s.Channels {
		c, err := loadChannel(settings)
		if err != nil {
			errs = append(errs, fmt.Errorf("channel %q: %w", settings.Name, err))
		}
		plan.channels = append(plan.channels, c)
	}
	if d := s.Deadman; d.URL+d.URLFile != "" {
		e, err := loadEndpoint(Channel{URL: d.URL, URLFile: d.URLFile})
		if err != nil {
			errs = append(errs, fmt.Errorf("deadman: %w", err))
		}
		plan.deadman = &e
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	return plan, nil
}

func loadChannel(s Channel) (*channel, error) {
	if Type(s.Type) == PagerDuty {
		s.URL = cmp.Or(s.URL, pagerDutyURL)
	}
	e, err := loadEndpoint(s)
	if err != nil {
		return nil, err
	}
	c := &channel{endpoint: e, Name: s.Name, Type: Type(s.Type), settings: s}
	c.destination = notificationID(s.Type, e.url.String(), e.secret, s.Topic, strings.Join(s.To, ","))
	switch {
	case c.Type == Webhook && e.secret != "":
		c.signer, err = standardwebhooks.NewWebhook(e.secret)
		if err != nil {
			return nil, fmt.Errorf(`secret_file %s must hold "whsec_" and a key in base64, such as that of "openssl rand -base64 32"`, s.SecretFile)
		}
	case c.Type == PagerDuty && len(e.secret) != routingKeyLength:
		return nil, fmt.Errorf("secret_file %s must hold an integration key of %d characters", s.SecretFile, routingKeyLength)
	}
	return c, nil
}

func loadEndpoint(s Channel) (endpoint, error) {
	address, urlErr := readLine("url_file", s.URLFile)
	secret, secretErr := readLine("secret_file", s.SecretFile)
	password, passwordErr := readLine("password_file", s.PasswordFile)
	roots, caErr := readAuthorities(s.CAFile)
	if err := cmp.Or(urlErr, secretErr, passwordErr, caErr); err != nil {
		return endpoint{}, err
	}
	e := endpoint{url: new(url.URL), secret: secret, username: s.Username, password: password, tls: &tls.Config{RootCAs: roots}}
	e.client = newClient(e.tls)
	if text := cmp.Or(address, s.URL); text != "" {
		u, err := parseURL(text, Type(s.Type))
		if err != nil {
			return endpoint{}, fmt.Errorf("the address in url_file %s %w", s.URLFile, err)
		}
		e.url = u
	}
	return e, nil
}

// readLine returns the one line of a file, or "" if there is no path.
func readLine(key, path string) (string, error) {
	if path == "" {
		return "", nil
	}
	text, err := textfile.Read(path)
	if err != nil {
		return "", fmt.Errorf("read %s: %w", key, err)
	}
	line := strings.TrimSpace(text)
	if line == "" || strings.ContainsFunc(line, unicode.IsControl) {
		return "", fmt.Errorf("%s %s must hold one line of text", key, path)
	}
	return line, nil
}

// readAuthorities returns nil, which stands for the system's, if there is no path.
func readAuthorities(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	return pemfile.Authorities(path)
}

func (c *channel) newSender(cfg Config) sender {
	switch c.Type {
	case Email:
		return &emailSender{channel: c, log: cfg.Log}
	case Slack:
		return slackSender{c}
	case Ntfy:
		return ntfySender{c}
	case PagerDuty:
		return pagerDutySender{c}
	case Alertmanager:
		return alertmanagerSender{c}
	case MQTT:
		return mqttSender{topic: c.settings.Topic, publish: cfg.Publish}
	}
	return webhookSender{c}
}
