package httpapi

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"example.com/rollcall/internal/glob"
)

// protect sets the headers that confine what a browser does with an answer.
func protect(h http.Header) {
	h.Set("Content-Security-Policy",
		"default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("X-Frame-Options", "DENY")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
}

// admit returns who is asking, or refuses. The viewer is nil for a public path.
func (s *Server) admit(r *http.Request, public bool) (Viewer, error) {
	if fromOtherSite(r) {
		return nil, refuse(http.StatusForbidden, "requests from other web sites are refused")
	}
	if !s.cfg.Backend.NeedsLogin() {
		return localViewer{s.cfg.Backend}, s.checkLocal(r)
	}
	if public {
		return nil, nil
	}
	user, password, ok := r.BasicAuth()
	if !ok {
		return nil, refuse(http.StatusUnauthorized, "log in as an observer or admin")
	}
	return s.cfg.Backend.LogIn(r.Context(), user, password, r.RemoteAddr)
}

// fromOtherSite reports whether a page from elsewhere made a browser send r,
// other than by a link to something outside the API.
func fromOtherSite(r *http.Request) bool {
	if r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document" && !strings.HasPrefix(r.URL.Path, apiRoot) {
		return false
	}
	// Over plain HTTP beyond loopback, this is all that a browser says of an image.
	if from, err := url.Parse(r.Referer()); strings.HasPrefix(r.URL.Path, apiRoot) && r.Header.Get("Sec-Fetch-Site") == "" &&
		(err != nil || from.Host != "" && from.Host != r.Host) {
		return true
	}
	// The check lets every GET pass, but one can start a backup or hold a stream.
	asChange := &http.Request{Method: http.MethodPost, URL: r.URL, Host: r.Host, Header: r.Header}
	return new(http.CrossOriginProtection).Check(asChange) != nil
}

// checkLocal stands in for a login. The peer alone is not enough: a web site
// can point its own name at loopback (DNS rebinding).
func (s *Server) checkLocal(r *http.Request) error {
	if peer, err := netip.ParseAddrPort(r.RemoteAddr); err != nil || !peer.Addr().IsLoopback() {
		return refuse(http.StatusForbidden, "only loopback is served; set auth.password_file to serve other machines")
	}
	name := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	if addr, err := netip.ParseAddr(name); name == "localhost" || err == nil && addr.IsLoopback() {
		return nil
	}
	fits := func(pattern string) bool { return glob.Match(strings.ToLower(pattern), name) }
	if s.cfg.Hosts != nil && slices.ContainsFunc(s.cfg.Hosts(), fits) {
		return nil
	}
	return refuse(http.StatusForbidden, "host %q is not served; use localhost, or add it to http.hosts", name)
}

// A localViewer is whoever is let in while there is no password file.
type localViewer struct{ backend Backend }

func (localViewer) Admin() bool      { return true }
func (localViewer) Sees(string) bool { return true }
func (localViewer) Generation() int  { return 0 }
func (v localViewer) Welcome() bool  { return !v.backend.NeedsLogin() }
