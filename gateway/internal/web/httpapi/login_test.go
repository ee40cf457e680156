package httpapi

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/internal/report"
)

func withBody(text string) option {
	return func(r *http.Request) { r.Body = io.NopCloser(strings.NewReader(text)) }
}

func credentials(user, password string) option {
	return withBody(fmt.Sprintf(`{"user":%q,"password":%q}`, user, password))
}

// logIn returns the options that send a new session's cookie and its token.
func (r *rig) logIn(user string) (cookie, token option) {
	r.t.Helper()
	r.login.Store(true)
	a := r.expect(200, "POST "+sessionPath, credentials(user, user))
	return func(req *http.Request) { req.AddCookie(a.Cookies()[0]) }, header(csrfHeader, decode[report.Session](r.t, a).CSRFToken)
}

func TestACookieIsKeptFromScriptsAndOtherSites(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.expect(409, "POST "+sessionPath, credentials("admin", "admin"))
		r.login.Store(true)
		a := r.expect(200, "POST "+sessionPath, credentials("admin", "admin"))
		r.contract(as("admin")).Check(t, a.Response, a.text)
		c := a.Cookies()[0]
		if !c.HttpOnly || c.SameSite != http.SameSiteStrictMode || c.Secure || strings.Contains(a.text, c.Value) {
			t.Errorf("got the cookie %v, and %s", c, a.text)
		}
		a = r.expect(200, "POST "+sessionPath, credentials("admin", "admin"), header("Origin", "https://localhost"))
		equal(t, "Secure behind a proxy with TLS", a.Cookies()[0].Secure, true)

		equal(t, "cookies for a wrong password", len(r.expect(401, "POST "+sessionPath, credentials("admin", "x")).Cookies()), 0)
		r.expect(403, "POST "+sessionPath, credentials("pump-1", "pump-1"))
	})
}

func TestAChangeNeedsTheSessionsOwnToken(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		cookie, token := r.logIn("admin")
		_, otherToken := r.logIn("admin")
		const forget = "DELETE /api/v1/devices?match=*"
		r.expect(403, forget, cookie)
		r.expect(403, forget, cookie, otherToken)
		r.expect(403, forget, cookie, token, header("Sec-Fetch-Site", "cross-site"))
		r.expect(200, forget, cookie, token)
		r.expect(200, forget, as("admin"))

		// A proxy that replaces Host makes the dashboard's origin look like another site's.
		proxied := header("Origin", "http://proxy.test")
		r.expect(403, forget, cookie, token, proxied)
		r.expect(200, forget, cookie, token, proxied, header(scriptHeader, "rollcall"))
	})
}

func TestTheDashboardNeverSetsOffTheBrowsersLoginBox(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		cookie, token := r.logIn("admin")
		r.expect(204, "DELETE "+sessionPath, cookie, token)
		for _, a := range []answer{
			r.expect(200, "GET /"),
			r.expect(401, "GET "+sessionPath, header(scriptHeader, "rollcall")),
			r.expect(401, "POST "+sessionPath, credentials("admin", "x")),
			r.expect(401, "GET /api/v1/uptime?format=csv", cookie),
		} {
			equal(t, "challenge", a.Header.Get("WWW-Authenticate"), "")
		}
	})
}

func TestASessionEnds(t *testing.T) {
	for name, end := range map[string]func(r *rig, cookie, token option){
		"at log out": func(r *rig, cookie, token option) { r.expect(204, "DELETE "+sessionPath, cookie, token) },
		"at a new login": func(r *rig, cookie, _ option) {
			r.expect(200, "POST "+sessionPath, credentials("admin", "admin"), cookie)
		},
		"when idle":     func(*rig, option, option) { time.Sleep(sessionIdle) },
		"with its user": func(r *rig, _, _ option) { r.revoked.Store(true) },
		"however busy": func(r *rig, cookie, _ option) {
			for range sessionLife/(sessionIdle/2) - 1 {
				time.Sleep(sessionIdle / 2)
				r.expect(200, "GET "+sessionPath, cookie)
			}
			time.Sleep(sessionIdle / 2)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				cookie, token := r.logIn("admin")
				r.expect(200, "GET /api/v1/status", cookie)
				end(r, cookie, token)
				r.expect(401, "GET /api/v1/status", cookie)
			})
		})
	}
}

func TestAStreamEndsWithItsSession(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		cookie, token := r.logIn("observer")
		stream := r.open("GET /api/v1/events", cookie)
		r.expect(204, "DELETE "+sessionPath, cookie, token)
		r.put(up("later"))
		text, err := io.ReadAll(stream.Body)
		must(t, err)
		equal(t, "a change after the log out", strings.Contains(string(text), "later"), false)
	})
}

func TestOneUserCannotLogOutTheOthers(t *testing.T) {
	table, backend := sessionTable{byKey: map[sessionKey]*session{}}, new(fake)
	_, other := table.begin(fakeViewer{backend: backend})
	for range maxSessions + 1 {
		table.begin(localViewer{backend})
	}
	_, alive := table.resume(other)
	equal(t, "the other user's session is alive", alive, true)
	equal(t, "sessions", len(table.byKey), maxSessions)
}

func TestASessionSaysWhatItsUserMayDo(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for user, mayKick := range map[string]bool{"admin": true, "observer": false} {
			cookie, _ := r.logIn(user)
			who := get[report.Session](r, sessionPath, cookie)
			equal(t, "role", who.Role, user)
			equal(t, user+" may kick", slices.Contains(who.May, "POST /api/v1/devices/{id}/kick"), mayKick)
			equal(t, user+" may list", slices.Contains(who.May, "GET /api/v1/devices"), true)
		}
	})
}

func TestAnAdminIsNotOfferedWhatTheACLRefuses(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		cookie, token := r.logIn("pump-admin")
		offered := func(line string) bool { return slices.Contains(get[report.Session](r, sessionPath, cookie).May, line) }
		lines := []string{"GET /api/v1/backup", "POST /api/v1/roster", "POST /api/v1/maintenance", "DELETE /api/v1/maintenance/{id}"}
		r.put(down("pump-1"))
		for _, line := range lines {
			equal(t, line+" while no device is hidden", offered(line), true)
		}
		r.put(down("hidden"))
		for _, line := range lines {
			equal(t, line, offered(line), false)
			r.expect(403, strings.Replace(line, "{id}", "1", 1), cookie, token)
		}
		equal(t, "kick", offered("POST /api/v1/devices/{id}/kick"), true)
	})
}

func TestPollsOfAnUnlimitedUserReadNoRecords(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		cookie, _ := r.logIn("admin")
		for _, path := range []string{sessionPath, "/api/v1/status"} {
			r.expect(200, "GET "+path, cookie)
			equal(t, "passes over the records for "+path, r.passes.Swap(0), 0)
		}
	})
}
