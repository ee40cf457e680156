package wire

import (
	"net/url"
	"strings"
	"unicode"
)

// An Origin says where the gateway hears of a device. The zero value is its own broker.
type Origin struct {
	// Remote names the entry of [[remotes]] whose broker carries the device's messages.
	Remote string
	// Site names the site whose own gateway decides whether the device is there.
	Site string
}

// String describes an origin for a person, as in `remote "pi"`.
func (o Origin) String() string {
	switch {
	case o.Site != "" && o.Remote != "":
		return `site "` + o.Site + `" on remote "` + o.Remote + `"`
	case o.Site != "":
		return `site "` + o.Site + `"`
	case o.Remote != "":
		return `remote "` + o.Remote + `"`
	}
	return "the gateway's own broker"
}

const (
	// SitesRoot is the topic level under which uplinks write at the centre.
	SitesRoot = "sites"

	// SiteLabel is the key of the label that the centre gives each device of a site.
	SiteLabel = "site"
)

// A SiteStatus is the payload of sites/<site>/status. A will cannot know Seq or Devices.
type SiteStatus struct {
	StoreID  string  `json:"storeId"`
	Online   bool    `json:"online"`
	Reason   Reason  `json:"reason,omitzero"` // Reason says why the site is not online.
	CaughtUp bool    `json:"caughtUp"`
	Seq      *uint64 `json:"seq,omitempty"`
	Devices  *int    `json:"devices,omitempty"`
}

// IsSiteName reports whether name is one that every broker takes, both in a topic and in a client id.
func IsSiteName(name string) bool {
	return name != "" && len(name) <= 64 && !strings.ContainsFunc(name, func(r rune) bool {
		return r > unicode.MaxASCII || r != '-' && r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
}

// EscapeForAnyBroker is [Escape] for a topic on someone else's broker. It also escapes the characters
// that make some brokers hang up, or that they take for a wildcard.
func EscapeForAnyBroker(id string) string {
	level := Escape(id)
	if level == "*" || level == ">" {
		return url.QueryEscape(level)
	}
	isUnsafe := func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r) || r > unicode.MaxASCII && unicode.Is(unicode.Noncharacter_Code_Point, r)
	}
	if !strings.ContainsFunc(level, isUnsafe) {
		return level
	}
	var b strings.Builder
	for _, r := range level {
		if isUnsafe(r) {
			b.WriteString(url.PathEscape(string(r)))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// UnescapeFromAnyBroker undoes [EscapeForAnyBroker], which takes only plain percent-decoding.
func UnescapeFromAnyBroker(level string) (id string, err error) { return url.PathUnescape(level) }
