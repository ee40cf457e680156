package httpapi

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"example.com/rollcall/internal/report"
)

const (
	sessionPath = "/api/v1/session"

	// csrfHeader carries a session's token in each request that changes something.
	csrfHeader = "X-CSRF-Token"

	// scriptHeader marks a request of a page's own script. A browser lets no other
	// site set it without CORS, which the gateway never grants.
	scriptHeader = "X-Requested-With"
)

// cookieName differs between gateways, since a browser shares cookies among the ports of a host.
func cookieName(storeID string) string {
	sum := sha256.Sum256([]byte(storeID))
	return fmt.Sprintf("rollcall_%x", sum[:4])
}

// authenticate returns the user that a request's cookie or its Basic login stands for.
func (s *Server) authenticate(r *http.Request) (Viewer, error) {
	cookies := r.CookiesNamed(s.cookieName())
	for _, cookie := range cookies {
		if v, ok := s.sessions.resume(cookie.Value); ok {
			return v, checkCSRF(r, v.session)
		}
	}
	if user, password, ok := r.BasicAuth(); ok {
		return s.cfg.Backend.LogIn(r.Context(), user, password, r.RemoteAddr)
	}
	if len(cookies) > 0 {
		return nil, refuse(http.StatusUnauthorized, "your session has ended; log in again")
	}
	return nil, refuse(http.StatusUnauthorized, "log in as an observer or admin")
}

func checkCSRF(r *http.Request, s *session) error {
	reads := r.Method == http.MethodGet || r.Method == http.MethodHead
	if reads || subtle.ConstantTimeCompare([]byte(r.Header.Get(csrfHeader)), []byte(s.csrfToken)) == 1 {
		return nil
	}
	return refuse(http.StatusForbidden, "the header %s does not have this session's token; reload the page", csrfHeader)
}

// wantsChallenge reports whether a 401 should ask for a Basic login. In answer to the
// dashboard, that would make the browser open a login box of its own.
func (s *Server) wantsChallenge(r *http.Request) bool {
	loggingIn := r.Method == http.MethodPost && r.URL.Path == sessionPath
	return !loggingIn && r.Header.Get(scriptHeader) == "" && len(r.CookiesNamed(s.cookieName())) == 0
}

func (s *Server) logIn(w http.ResponseWriter, r *request) error {
	if !s.cfg.Backend.NeedsLogin() {
		return refuse(http.StatusConflict, "this gateway has no auth.password_file, so nobody logs in")
	}
	login, err := readJSON[report.Login](w, r)
	if err != nil {
		return err
	}
	viewer, err := s.cfg.Backend.LogIn(r.Context(), login.User, login.Password, r.RemoteAddr)
	if err != nil {
		// The name is left out, since people type their password into its field.
		s.cfg.Log.Warn("refused a login to the dashboard", "address", r.RemoteAddr, "error", err)
		return err
	}
	for _, cookie := range r.CookiesNamed(s.cookieName()) {
		if old, ok := s.sessions.resume(cookie.Value); ok {
			s.sessions.end(old.session)
		}
	}
	begun, secret := s.sessions.begin(viewer.Copy())
	s.setCookie(w, r, secret, int(sessionLife.Seconds()))
	s.cfg.Log.Info("logged in to the dashboard", "user", viewer.User(), "address", r.RemoteAddr)
	r.viewer = sessionViewer{viewer, begun}
	return s.whoAmI(w, r)
}

func (s *Server) logOut(w http.ResponseWriter, r *request) error {
	if v, ok := r.viewer.(sessionViewer); ok {
		s.sessions.end(v.session)
	}
	s.setCookie(w, r, "", -1)
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// setCookie sets no Path. The browser then limits the cookie to /api/v1, under whatever prefix a proxy adds.
func (s *Server) setCookie(w http.ResponseWriter, r *request, value string, maxAge int) {
	http.SetCookie(w, &http.Cookie{
		Name: s.cookieName(), Value: value, MaxAge: maxAge, HttpOnly: true, SameSite: http.SameSiteStrictMode,
		// An https origin means that a proxy in front of the gateway speaks TLS.
		Secure: s.cfg.TLS || strings.HasPrefix(r.Header.Get("Origin"), "https://"),
	})
}

func (s *Server) whoAmI(w http.ResponseWriter, r *request) error {
	who := report.Session{User: r.viewer.User(), Role: "observer", Confined: r.viewer.Confined()}
	if r.viewer.Admin() {
		who.Role = "admin"
	}
	if v, ok := r.viewer.(sessionViewer); ok {
		who.CSRFToken, who.Expires = v.session.csrfToken, report.Time(v.session.expires)
	}
	seesAll := sync.OnceValue(r.seesAll)
	for _, rt := range s.routes {
		if rt.check(r.viewer, seesAll) == nil {
			who.May = append(who.May, rt.method+" "+rt.path)
		}
	}
	return reply(w, who)
}
