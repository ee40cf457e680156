package notify

import (
	"errors"
	"fmt"
	"net/mail"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A Type is the protocol of a channel.
type Type string

// The types of channel.
const (
	Webhook      Type = "webhook"
	Email        Type = "email"
	Slack        Type = "slack"
	Ntfy         Type = "ntfy"
	PagerDuty    Type = "pagerduty"
	Alertmanager Type = "alertmanager"
	MQTT         Type = "mqtt"
)

// isForPeople reports whether a person reads each message, so that one summary can stand for many.
func (t Type) isForPeople() bool { return t == Email || t == Slack || t == Ntfy }

// keepsState reports whether the receiver holds an alert open until it is resolved.
func (t Type) keepsState() bool { return t == PagerDuty || t == Alertmanager }

// farBehind returns how many notifications may wait before some are summarized or left out.
// It is higher where a program reads them, which may want every one.
func (t Type) farBehind() int {
	if t == Webhook || t == MQTT {
		return 100
	}
	return 10
}

// pace returns the least time between two messages that keeps clear of the service's rate limit.
func (t Type) pace() time.Duration {
	switch t {
	case Slack:
		return time.Second
	case PagerDuty:
		return time.Minute / 120
	}
	return 0
}

// keys returns the keys that apply to a type, and those of them that it needs. They are nil for an unknown type.
func (t Type) keys() (allowed, needed []string) {
	switch t {
	case Webhook, Ntfy, Alertmanager:
		return []string{"url", "url_file", "ca_file", "secret_file", "username", "password_file"}, []string{"url"}
	case Slack:
		return []string{"url", "url_file", "ca_file"}, []string{"url"}
	case PagerDuty:
		return []string{"url", "url_file", "ca_file", "secret_file"}, []string{"secret_file"}
	case Email:
		return []string{"url", "ca_file", "username", "password_file", "from", "to", "plaintext"}, []string{"url", "from", "to"}
	case MQTT:
		return []string{"topic"}, []string{"topic"}
	}
	return nil, nil
}

// Settings are what a reload can change.
type Settings struct {
	Channels []Channel
	Deadman  Deadman

	// Site is what messages call this gateway. If it is empty, they use the host's name.
	Site string

	// PublicURL is where people reach the dashboard. Without it, messages have no link.
	PublicURL string

	// Location is the zone of the times in messages. Nil means UTC.
	Location *time.Location
}

// A Channel is one place that notifications go to. Its fields are the keys of a [[notify]] entry.
type Channel struct {
	Name, Type                     string
	URL, URLFile                   string
	SecretFile                     string
	Username, PasswordFile, CAFile string
	From                           string
	To                             []string
	Plaintext                      bool
	Topic                          string
}

// Deadman is the dead man's switch. It is off without a URL.
type Deadman struct {
	URL, URLFile string
	Every        time.Duration
}

// maxRecipients caps a mail's recipients, each of which takes a transaction of its own.
const maxRecipients = 20

// plainName is what a channel may be called, and also what ntfy takes as a topic.
var plainName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// Check reports each mistake that can be seen without reading a file. The problem
// continues a sentence that starts with the key.
func (c Channel) Check(report func(key, problem string)) {
	if !plainName.MatchString(c.Name) {
		report("name", fmt.Sprintf(`must be 1 to 64 letters, digits, - and _, such as "oncall", not %q`, c.Name))
	}
	if !c.checkKeys(report) {
		return
	}
	if _, err := parseURL(c.URL, Type(c.Type)); c.URL != "" && err != nil {
		report("url", err.Error())
	}
	if (c.Username == "") != (c.PasswordFile == "") {
		report("username", `and "password_file" go together`)
	}
	if c.Username != "" && c.SecretFile != "" && Type(c.Type) != Webhook {
		report("username", `and "secret_file" exclude each other`)
	}
	if c.Plaintext && (c.Username != "" || c.CAFile != "" || strings.HasPrefix(c.URL, "smtps:")) {
		report("plaintext", "excludes a login, ca_file and smtps://")
	}
	if _, err := mail.ParseAddress(c.From); c.From != "" && err != nil {
		report("from", fmt.Sprintf("must be a mail address, not %q", c.From))
	}
	if len(c.To) > maxRecipients {
		report("to", fmt.Sprintf("can hold %d addresses at most", maxRecipients))
	}
	for _, to := range c.To {
		if _, err := mail.ParseAddress(to); err != nil {
			report("to", fmt.Sprintf("must hold mail addresses, not %q", to))
		}
	}
}

// checkKeys reports the keys that are missing or do not apply, and whether the type is known.
func (c Channel) checkKeys(report func(key, problem string)) bool {
	allowed, needed := Type(c.Type).keys()
	if allowed == nil {
		report("type", fmt.Sprintf(`must be "webhook", "email", "slack", "ntfy", "pagerduty", "alertmanager" or "mqtt", not %q`, c.Type))
		return false
	}
	for _, k := range []struct {
		key   string
		given bool
	}{
		{"url", c.URL != ""}, {"url_file", c.URLFile != ""}, {"secret_file", c.SecretFile != ""},
		{"username", c.Username != ""}, {"password_file", c.PasswordFile != ""}, {"ca_file", c.CAFile != ""},
		{"from", c.From != ""}, {"to", len(c.To) > 0}, {"plaintext", c.Plaintext}, {"topic", c.Topic != ""},
	} {
		switch {
		case k.given && !slices.Contains(allowed, k.key):
			report(k.key, fmt.Sprintf("does not apply to the type %q", c.Type))
		case k.key == "url" && c.URLFile != "":
			if k.given {
				report("url", `and "url_file" exclude each other`)
			}
		case !k.given && slices.Contains(needed, k.key):
			report(k.key, fmt.Sprintf("must be given for the type %q", c.Type))
		}
	}
	return true
}

// Check is like [Channel.Check].
func (d Deadman) Check(report func(key, problem string)) {
	if _, err := parseURL(d.URL, Webhook); d.URL != "" && err != nil {
		report("url", err.Error())
	}
	if d.URL != "" && d.URLFile != "" {
		report("url", `and "deadman.url_file" exclude each other`)
	}
	if d.URL+d.URLFile != "" && d.Every < time.Second {
		report("every", fmt.Sprintf("must be at least 1s, not %v", d.Every))
	}
}

// parseURL reads the address of a channel. Its errors do not repeat it, since it may hold a token.
func parseURL(text string, t Type) (*url.URL, error) {
	u, err := url.Parse(text)
	valid := err == nil && u.Hostname() != ""
	switch {
	case t == Email && (!valid || u.Scheme != "smtp" && u.Scheme != "smtps" || u.User != nil):
		return nil, errors.New(`must be like "smtp://mail.example.com:587" or "smtps://mail.example.com:465", without a login`)
	case t != Email && (!valid || u.Scheme != "http" && u.Scheme != "https"):
		return nil, errors.New("must start with http:// or https:// and a host")
	case t == Ntfy && !plainName.MatchString(u.Path[strings.LastIndex(u.Path, "/")+1:]):
		return nil, errors.New(`must end in a topic of 1 to 64 letters, digits, - and _, such as "https://ntfy.example.com/plant-1"`)
	}
	return u, nil
}
