package httpapi

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"example.com/rollcall/internal/glob"
	"example.com/rollcall/internal/wire"
)

var errOtherSite = refuse(http.StatusForbidden, "requests from other web sites are refused")

// protect sets the headers that confine what a browser does with an answer.
func protect(h http.Header) {
	h.Set("Content-Security-Policy",
		"default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("X-Frame-Options", "DENY")
	// Behind a proxy that rewrites Host, a Referer would make the dashboard look like another site.
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
}

// admit returns who is asking, or refuses. The viewer is nil for a public path.
func (s *Server) admit(r *http.Request, public bool) (Viewer, error) {
	needsLogin := s.cfg.Backend.NeedsLogin()
	err := s.checkSite(r)
	if err == nil && !needsLogin {
		err = s.checkLocal(r)
	}
	if err != nil {
		s.cfg.Log.Warn("refused an HTTP request", "address", r.RemoteAddr, "error", err)
		return nil, err
	}
	if !needsLogin {
		return localViewer{s.cfg.Backend}, nil
	}
	if public {
		return nil, nil
	}
	return s.authenticate(r)
}

// checkSite refuses a request that a page from elsewhere made a browser send,
// other than by a link to something outside the API.
func (s *Server) checkSite(r *http.Request) error {
	toAPI := strings.HasPrefix(r.URL.Path, apiRoot)
	if r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document" && !toAPI {
		return nil
	}
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return nil
	case "":
	default:
		return errOtherSite
	}
	// A site that points its own name at a proxy can set the header too, but it has no session.
	// Nor can it borrow a Basic login that the proxy adds, since such a request is checked below.
	if fromOwnScript(r) && s.cfg.Backend.NeedsLogin() && r.Header.Get("Authorization") == "" {
		return nil
	}
	// Chromium sends Origin when it loads a module. Behind a proxy that replaces Host, checking it would
	// keep the dashboard from starting. The scripts are the same for everyone, and hold no data.
	if r.Method == http.MethodGet && !toAPI && strings.HasSuffix(r.URL.Path, ".js") {
		return nil
	}
	// Over plain HTTP beyond loopback a browser sends no Sec-Fetch-Site. That leaves Origin and, for
	// an image, Referer. A GET is checked too, since one can start a backup or hold a stream.
	if toAPI {
		if err := s.checkPage(r, r.Referer()); err != nil {
			return err
		}
	}
	return s.checkPage(r, r.Header.Get("Origin"))
}

// fromOwnScript reports whether the browser takes the page that sent r to have the gateway's origin.
// The value matters, since Android's WebView sets this header in every request, to its app's name.
func fromOwnScript(r *http.Request) bool { return r.Header.Get(scriptHeader) == "rollcall" }

// checkPage refuses a request unless the gateway served the page that sent it.
// Page is that page's URL, or "" if the request names none.
func (s *Server) checkPage(r *http.Request, page string) error {
	if page == "" {
		return nil
	}
	from, err := url.Parse(page)
	if err != nil || from.Host == "" {
		return errOtherSite
	}
	if from.Host == r.Host {
		return nil
	}
	// The globs in http.hosts can also fit other sites, so a name alone proves nothing.
	if !fromOwnScript(r) {
		return errOtherSite
	}
	name, to := strings.ToLower(from.Hostname()), &url.URL{Host: r.Host}
	if to.Port() != "" && strings.EqualFold(name, to.Hostname()) {
		// The page may well be another program's on the same machine.
		return refuse(http.StatusForbidden, "%v; if %q is a proxy in front of this gateway, have it pass on the Host header "+
			"(nginx: proxy_set_header Host $http_host)", errOtherSite, from.Host)
	}
	// A bare * would vouch for every site.
	if slices.ContainsFunc(s.hosts(), func(pattern string) bool { return pattern != "*" && fits(pattern, name) }) {
		return nil
	}
	return refuse(http.StatusForbidden, "%v; if %q is a proxy in front of this gateway, add that name to http.hosts", errOtherSite, name)
}

// checkLocal stands in for a login. The peer alone is not enough: a web site
// can point its own name at loopback (DNS rebinding).
func (s *Server) checkLocal(r *http.Request) error {
	if peer, err := netip.ParseAddrPort(r.RemoteAddr); err != nil || !peer.Addr().IsLoopback() {
		return refuse(http.StatusForbidden, "only loopback is served; set auth.password_file to serve other machines")
	}
	name := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	if isLoopback(name) || slices.ContainsFunc(s.hosts(), func(pattern string) bool { return fits(pattern, name) }) {
		return nil
	}
	return refuse(http.StatusForbidden, "host %q is not served; use localhost, or add it to http.hosts", name)
}

func (s *Server) hosts() []string {
	if s.cfg.Hosts == nil {
		return nil
	}
	return s.cfg.Hosts()
}

// fits takes a host name in lower case.
func fits(pattern, name string) bool { return glob.Match(strings.ToLower(pattern), name) }

func isLoopback(name string) bool {
	addr, err := netip.ParseAddr(name)
	return name == "localhost" || err == nil && addr.IsLoopback()
}

// A localViewer is whoever is let in while there is no password file.
type localViewer struct{ backend Backend }

func (localViewer) Admin() bool                   { return true }
func (localViewer) User() string                  { return "" }
func (localViewer) Confined() bool                { return false }
func (localViewer) Sees(string, wire.Labels) bool { return true }
func (localViewer) Unlimited() bool               { return true }
func (localViewer) Generation() int               { return 0 }
func (v localViewer) Copy() Viewer                { return v }
func (v localViewer) Welcome() bool               { return !v.backend.NeedsLogin() }
