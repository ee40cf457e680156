package transport

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"example.com/rollcall/internal/glob"
)

// Origins says which web pages may open a WebSocket. It keeps a page from reaching the
// broker through the browser of someone who can.
type Origins struct {
	// Pages are globs for the origins that may. If there are any, no other may.
	//
	// Otherwise a page from loopback may, and so may a page from the host that it connects to.
	// But an equal name alone proves nothing, as its owner can point it at any address (DNS
	// rebinding). So that host must be an IP address, or serve the page by HTTPS, or fit Hosts.
	Pages []string

	// Hosts are globs for the host names under which DNS rebinding is no danger.
	Hosts []string
}

// check takes the Origin and Host headers of a request.
func (o Origins) check(origin, host string) error {
	lower := strings.ToLower(origin)
	switch {
	case origin == "": // not a browser
	case len(o.Pages) == 0 && o.isOwn(lower, host):
	case matchesAny(o.Pages, lower):
	default:
		return fmt.Errorf("%w: to let %q in, add it to the listener's origins setting", ErrOrigin, origin)
	}
	return nil
}

func (o Origins) isOwn(origin, host string) bool {
	page, err := url.Parse(origin)
	if err != nil {
		return false
	}
	name := page.Hostname()
	if name == "localhost" || name == "127.0.0.1" || name == "::1" {
		return true
	}
	if name == "" || !strings.EqualFold(name, (&url.URL{Host: host}).Hostname()) {
		return false
	}
	// A page from HTTPS can only open wss, so its browser has checked a certificate for the name.
	_, err = netip.ParseAddr(name)
	return err == nil || page.Scheme == "https" || matchesAny(o.Hosts, name)
}

func matchesAny(globs []string, lower string) bool {
	return slices.ContainsFunc(globs, func(g string) bool { return glob.Match(strings.ToLower(g), lower) })
}
