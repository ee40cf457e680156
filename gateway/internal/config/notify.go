package config

import (
	"net/url"
	"slices"
	"strings"
	"time"

	"example.com/rollcall/gateway/internal/notify"
)

// A Channel is a place that notifications go to. docs/notifications.md says which
// keys each type takes.
type Channel struct {
	Name string `toml:"name"` // Alert rules refer to the channel by this name.
	Type string `toml:"type"` // "webhook", "email", "slack", "ntfy", "pagerduty", "alertmanager" or "mqtt"

	URL     string `toml:"url"`
	URLFile string `toml:"url_file"` // This file stands in place of a URL that holds a token.

	// SecretFile holds a webhook's signing key, PagerDuty's integration key, or a bearer token.
	SecretFile string `toml:"secret_file"`

	Username     string `toml:"username"`
	PasswordFile string `toml:"password_file"`
	CAFile       string `toml:"ca_file"` // Without this PEM file, the system's authorities are trusted.

	From      string   `toml:"from"` // From and To are mail addresses.
	To        []string `toml:"to"`
	Plaintext bool     `toml:"plaintext"` // Plaintext sends mail without TLS, as to a relay on the same host.

	Topic string `toml:"topic"` // The type "mqtt" publishes on this topic of the gateway's own broker.
}

// DeadmanConfig pings an outside service while the gateway is healthy. It is off without a URL.
type DeadmanConfig struct {
	URL     string        `toml:"url"`
	URLFile string        `toml:"url_file"` // This file stands in place of URL.
	Every   time.Duration `toml:"every"`
}

// maxChannels bounds the memory, the connections and the metrics that channels take.
const maxChannels = 100

// channelNames returns the names of the [[notify]] entries, in their order.
func (c Config) channelNames() []string {
	names := make([]string, len(c.Notify))
	for i, channel := range c.Notify {
		names[i] = channel.Name
	}
	return names
}

func (c Config) validateNotify(v validator) {
	v.require(len(c.Notify) <= maxChannels, "notify", "can have %d entries at most", maxChannels)
	names := c.channelNames()
	for i, channel := range c.Notify {
		v := v.entry("notify", i)
		notify.Channel(channel).Check(v.mistake)
		v.require(!slices.Contains(names[:i], channel.Name), "name", "%q is that of an earlier entry", channel.Name)
		if channel.Topic != "" {
			v.topicPrefix("topic", channel.Topic)
		}
	}
	notify.Deadman(c.Deadman).Check(v.table("deadman").mistake)
	if text := c.HTTP.PublicURL; text != "" {
		u, err := url.Parse(text)
		ok := err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.User == nil
		v.table("http").require(ok && len(text) <= 255 && !strings.ContainsAny(text, "?#<>|\" "), "public_url",
			`must be like "https://rollcall.example.com", in 255 bytes at most and without a login, ? or #`)
	}
}

// mistake records a problem that continues the key's name.
func (v validator) mistake(key, problem string) { v.require(false, key, "%s", problem) }

func (c *Config) notifyPaths() []*string {
	paths := []*string{&c.Deadman.URLFile}
	for i := range c.Notify {
		n := &c.Notify[i]
		paths = append(paths, &n.URLFile, &n.SecretFile, &n.PasswordFile, &n.CAFile)
	}
	return paths
}

func (c Config) checkNotifyFiles() error {
	_, err := notify.Load(ForNotify(c))
	return err
}

// ForNotify returns the channels, and what their messages say about the gateway.
func ForNotify(c Config) notify.Settings {
	s := notify.Settings{Deadman: notify.Deadman(c.Deadman), Site: c.Uplink.Site, PublicURL: c.HTTP.PublicURL, Location: ForTimezone(c)}
	for _, channel := range c.Notify {
		s.Channels = append(s.Channels, notify.Channel(channel))
	}
	return s
}

// ForOutbox returns the folder of the notifications that wait.
func ForOutbox(c Config) string { return c.Storage.Path + ".notify" }
