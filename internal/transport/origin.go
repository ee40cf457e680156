package transport

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"example.com/rollcall/internal/glob"
)

// checkOrigin keeps a web page from reaching the broker through the browser of
// someone who can. Host is the request's Host header.
func checkOrigin(origin, host string, allowed []string) error {
	lower := strings.ToLower(origin)
	switch {
	case origin == "": // not a browser
	case len(allowed) == 0 && isLocalOrigin(lower, host):
	case slices.ContainsFunc(allowed, func(p string) bool { return glob.Match(strings.ToLower(p), lower) }):
	default:
		return fmt.Errorf("%w: to let %q in, add it to the listener's origins setting", ErrOrigin, origin)
	}
	return nil
}

// isLocalOrigin reports whether the page comes from the browser's own machine
// or from the address that it is connecting to. An equal name proves nothing,
// as its owner can point it at any address (DNS rebinding).
func isLocalOrigin(origin, host string) bool {
	u, err := url.Parse(origin)
	if err != nil {
		return false
	}
	name := u.Hostname()
	if name == "localhost" || name == "127.0.0.1" || name == "::1" {
		return true
	}
	_, err = netip.ParseAddr(name)
	return err == nil && strings.EqualFold(name, (&url.URL{Host: host}).Hostname())
}
