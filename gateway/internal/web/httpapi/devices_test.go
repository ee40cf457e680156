package httpapi

import (
	"errors"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

func TestListFilters(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		equal(t, "no devices", r.expect(200, "GET "+devicesPath).text, `{"devices":[]}`+"\n")
		r.put(up("a/1"), down("b"), wire.Record{Device: "c", Reason: wire.HubLost, Via: "hub", Flapping: true})
		for query, want := range map[string]string{
			"":                     "a/1 b c",
			"?state=&reason=&hub=": "a/1 b c",
			"?state=reporting":     "a/1",
			"?state=not_reporting": "b c",
			"?state=flapping":      "c",
			"?reason=disconnected": "b",
			"?hub=hub":             "c",
			"?match=a*":            "a/1",
			"?match=b&hub=hub":     "",
		} {
			equal(t, query, r.listed(query), want)
		}
	})
}

func TestOnlyTheLastPageLacksNext(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.put(up("a"), up(`b"`), down("c"), up("d"), up("e"), down("f"))
		const pages = devicesPath + "?state=reporting&limit=2&after="
		first := get[report.Page](r, pages)
		equal(t, "next", first.Next, `b"`)
		last := get[report.Page](r, pages+url.QueryEscape(first.Next))
		equal(t, "last page", last.Devices[0].Device+last.Devices[1].Device+last.Next, "de")

		for i := range usualLimit {
			r.put(up(strconv.Itoa(i)))
		}
		equal(t, "default size", len(get[report.Page](r, devicesPath).Devices), usualLimit)

		for i := range 1000 {
			r.put(up(strconv.Itoa(i)))
		}
		equal(t, "a page of many chunks", len(get[report.Page](r, devicesPath+"?limit=999").Devices), 999)
	})
}

func TestEveryIDCanBeNamed(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for _, id := range []string{".", "..", "/", "//", "-", "a/history", "history", "../status", "%2F", "a b+c?#", "泵\n", "{id}"} {
			for _, form := range [][2]string{{url.PathEscape(id), ""}, {"-", "?id=" + url.QueryEscape(id)}} {
				r.put(up(id), down(id))
				path, query := devicesPath+"/"+form[0], form[1]
				equal(t, path, get[report.Device](r, path+query).Record.Device, id)
				equal(t, path+" history", len(get[report.History](r, path+"/history"+query).History), 2)
				r.expect(204, "DELETE "+path+query)
				r.expect(404, "GET "+path+query)
			}
		}
		r.expect(404, "GET "+devicesPath+"/")
		r.expect(404, "GET "+devicesPath+"/%ff")
	})
}

func TestForget(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.put(up("a1"), down("a2"), down("a3"), down("b"), down("c"))
		r.expect(409, "DELETE "+devicesPath+"/a1")
		r.expect(404, "DELETE "+devicesPath+"/a0")
		outcome := decode[report.Forgotten](t, r.expect(200, "DELETE "+devicesPath+"?match=a*"))
		equal(t, "outcome", outcome, report.Forgotten{Forgotten: 2, Bound: 1})
		equal(t, "left", r.listed(""), "a1 b c")

		r.problem = errors.New("disk full")
		r.expect(503, "DELETE "+devicesPath+"/b")
		r.expect(503, "DELETE "+devicesPath+"?match=c")
	})
}

func TestBadParameterIsNamed(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for line, name := range map[string]string{
			"GET /api/v1/devices?stat=reporting":                    "stat",
			"GET /api/v1/devices?state=up":                          "state",
			"GET /api/v1/devices?reason=gone":                       "reason",
			"GET /api/v1/devices?limit=0":                           "limit",
			"GET /api/v1/devices?limit=10001":                       "limit",
			"GET /api/v1/devices?hub=a&hub=b":                       "hub",
			"GET /api/v1/devices?match=100%":                        "match",
			"GET /api/v1/devices?match=a;b":                         "match",
			"GET /api/v1/devices?match=" + strings.Repeat("*", 513): "match",
			"DELETE /api/v1/devices":                                "match",
			"DELETE /api/v1/devices?match=":                         "match",
			"DELETE /api/v1/devices?match=*&state=sleeping":         "state",
			"DELETE /api/v1/devices/a?id=b":                         "id",
			"GET /api/v1/devices/a/history?limit=x":                 "limit",
			"GET /api/v1/uptime?from=yesterday":                     "from",
			"GET /api/v1/uptime?to=2026-02-30":                      "to",
			"GET /api/v1/uptime?from=1999-02-02&to=1999-02-01":      "from",
			"GET /api/v1/uptime?from=0001-01-01":                    "from",
			"GET /api/v1/uptime?month=13":                           "month",
			"GET /api/v1/uptime?month=last&to=1999-02-01":           "month",
			"GET /api/v1/uptime?by=hub":                             "by",
			"GET /api/v1/uptime?format=xml":                         "format",
			"GET /api/v1/trend?window=25h":                          "window",
			"GET /api/v1/events?after=soon":                         "after",
			"GET /api/v1/status?pretty":                             "pretty",
		} {
			if got := decode[report.Failure](t, r.expect(400, line)).Error; !strings.Contains(got, strconv.Quote(name)) {
				t.Errorf("%s: %q does not name %s", line, got, name)
			}
		}
	})
}

func TestOtherPathsAndMethods(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		equal(t, "page", r.expect(200, "GET /app.js?v=1").text, "dashboard")
		equal(t, "metrics", r.expect(200, "GET /metrics").text, "metrics")
		r.expect(200, "HEAD /healthz")
		r.expect(404, "GET /api/v2/devices")
		r.expect(404, "GET /api/v1/devices/a/b")
		equal(t, "Allow", r.expect(405, "POST "+devicesPath).Header.Get("Allow"), "GET, DELETE")
	})
}
