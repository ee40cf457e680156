package httpapi

import (
	"errors"
	"strings"
	"testing"

	"example.com/rollcall/internal/report"
)

// everything returns a request for each route, and one for the dashboard.
func (r *rig) everything() []string {
	lines := []string{"GET /"}
	for _, rt := range r.server.routes {
		lines = append(lines, rt.method+" "+strings.Replace(rt.path, "{id}", "a", 1))
	}
	return lines
}

func TestOnlyHealthAndTheLoginPageAnswerWithoutALogin(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.login.Store(true)
		r.peer = "192.0.2.1:1"
		for _, line := range r.everything() {
			if line == "GET /healthz" || line == "GET /" || line == "POST "+sessionPath {
				continue
			}
			if r.expect(401, line).Header.Get("WWW-Authenticate") == "" {
				t.Errorf("%s: no challenge", line)
			}
			r.expect(401, line, header("Authorization", "Basic YWRtaW46eA==")) // This is admin:x.
			r.expect(403, line, as("pump-1"))
		}
		r.expect(200, "GET /api/v1/status", as("observer"), host("any.test"))
		r.expect(200, "GET /healthz")
		r.problem = errors.New("disk full")
		equal(t, "cause", decode[report.Failure](t, r.expect(503, "GET /healthz")).Error, "disk full")
	})
}

func TestOnlyAdminsChangeAndBackUp(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.login.Store(true)
		r.put(down("a"))
		for line, status := range map[string]int{
			"DELETE /api/v1/devices/a": 204, "DELETE /api/v1/devices?match=b": 200, "GET /api/v1/backup": 200,
		} {
			r.expect(403, line, as("observer"))
			r.expect(status, line, as("admin"))
		}
	})
}

func TestOnlyLoopbackIsServedWithoutPasswords(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for _, name := range []string{"localhost:8383", "LocalHost", "127.0.0.2:1", "[::1]:8383", "[::1]", "gw.plant.TEST:80"} {
			r.expect(200, "GET /", host(name))
		}
		for _, name := range []string{"evil.test", "localhost.evil.test", "127.0.0.1.evil.test", "192.0.2.1", "0.0.0.0:8383"} {
			r.expect(403, "GET /", host(name))
		}
		r.peer = "[::1]:1"
		r.expect(200, "GET /")
		r.peer = "192.0.2.1:1"
		for _, line := range r.everything() {
			r.expect(403, line, header("X-Forwarded-For", "127.0.0.1"))
		}
	})
}

func TestOtherSitesGetNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		crossSite, link := header("Sec-Fetch-Site", "cross-site"), header("Sec-Fetch-Dest", "document")
		for _, login := range []bool{false, true} {
			r.login.Store(login)
			for _, line := range r.everything() {
				for _, o := range []option{
					crossSite, header("Sec-Fetch-Site", "same-site"),
					header("Origin", "https://evil.test"), header("Origin", "http://localhost:3000"), header("Origin", "null"),
				} {
					r.expect(403, line, as("admin"), o)
				}
			}
			r.expect(200, "GET /", as("admin"), crossSite, link)
			r.expect(403, "GET /", as("admin"), crossSite, header("Sec-Fetch-Dest", "iframe"))
			r.expect(403, "GET /api/v1/backup", as("admin"), crossSite, link)
			r.expect(403, "GET /api/v1/backup", as("admin"), header("Referer", "http://evil.test/"))
			r.expect(200, "GET /api/v1/status", as("admin"), header("Referer", "http://localhost/"))
			for _, o := range []option{header("Sec-Fetch-Site", "same-origin"), header("Sec-Fetch-Site", "none"), header("Origin", "http://localhost")} {
				r.expect(200, "DELETE /api/v1/devices?match=*", as("admin"), o)
			}
		}
	})
}

func TestEveryAnswerConfinesTheBrowser(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for _, a := range []answer{r.expect(200, "GET /"), r.expect(200, "GET /api/v1/status"), r.expect(403, "GET /", host("evil.test"))} {
			equal(t, "sniffing", a.Header.Get("X-Content-Type-Options"), "nosniff")
			policy := a.Header.Get("Content-Security-Policy")
			if !strings.Contains(policy, "default-src 'self';") || !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
				t.Errorf("policy %q is too loose", policy)
			}
		}
	})
}

func TestNoAnswerNamesAHiddenDevice(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.login.Store(true)
		r.put(down("hidden-1"), down("pump-1"), down("hidden-2"), down("pump-2"), down("z-hidden"))
		must(t, r.Forget("hidden-2"))
		r.status.Outages = []report.Outage{{Hub: "hidden-hub"}, {Hub: "pump-hub"}}
		r.status.Duplicates = []report.Duplicate{{Client: "hidden-1"}}
		r.status.Tools = []report.Tool{{Client: "hidden-tool"}}
		r.status.UnknownPayloads = []report.UnknownPayload{{Device: "hidden-1"}}
		user := as("pump-admin")

		for _, target := range []string{"devices?limit=2", "uptime", "uptime?format=csv", "outages", "outages?format=csv", "status"} {
			if text := r.expect(200, "GET /api/v1/"+target, user).text; strings.Contains(text, "hidden") || !strings.Contains(text, "pump-") {
				t.Errorf("%s: got %s, want pumps only", target, text)
			}
		}
		r.follow("", user).expect("presence store:2", "presence store:4", "ready store:6")
		r.expect(404, "GET /api/v1/devices/hidden-1", user)
		r.expect(404, "GET /api/v1/devices/hidden-1/history", user)
		r.expect(404, "DELETE /api/v1/devices/-?id=hidden-1", user)
		r.expect(403, "GET /api/v1/backup", user)
		r.expect(200, "DELETE /api/v1/devices?match=*", user)
		equal(t, "left", r.listed("", as("admin")), "hidden-1 z-hidden")
	})
}

func TestPagesOfANamedProxyAreNoOtherSite(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		const forget = "DELETE /api/v1/devices?match=*"
		admin, upstream, script := as("admin"), host("127.0.0.1:8383"), header(scriptHeader, "rollcall")
		for _, login := range []bool{false, true} {
			r.login.Store(login)
			for _, name := range []string{"Origin", "Referer"} {
				own := header(name, "http://gw.plant.test:8080")
				r.expect(200, forget, admin, script, own, upstream)
				r.expect(200, forget, admin, script, own, host("gw.plant.test"))
				r.expect(403, forget, admin, script, own, host("gw.plant.test:8383"))
				r.expect(403, forget, admin, script, own, upstream, header("Sec-Fetch-Site", "same-site"))
				if text := r.expect(403, forget, admin, script, header(name, "http://other.test"), upstream).text; !strings.Contains(text, "http.hosts") {
					t.Errorf("the answer does not name the setting: %s", text)
				}
			}
		}
		r.expect(200, "GET /main.js", admin, header("Origin", "http://other.test"), upstream)
		r.expect(403, "GET /api/v1/devices/main.js", admin, header("Origin", "http://other.test"), upstream)
		r.server.cfg.Hosts = func() []string { return []string{"*"} }
		r.expect(403, forget, admin, script, header("Origin", "http://other.test"), upstream)
	})
}

// A form on another site can make a browser send these, along with a Basic login that it remembers.
func TestAFormOfANeighbouringSiteIsRefused(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		const kick = "POST /api/v1/devices/a/kick"
		// Android's WebView adds this header to every request, with the name of its app.
		webView := header(scriptHeader, "com.example.kiosk")
		for _, login := range []bool{false, true} {
			r.login.Store(login)
			for _, page := range []string{"http://wiki.plant.test", "http://gw.plant.test:3000", "http://evil.test"} {
				for _, name := range []string{"Origin", "Referer"} {
					r.expect(403, kick, as("admin"), host("gw.plant.test"), header(name, page))
					r.expect(403, kick, as("admin"), host("gw.plant.test"), header(name, page), webView)
				}
			}
		}
	})
}
