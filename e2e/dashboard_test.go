package e2e

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

const (
	reportingCount = `.count[data-key=reporting]`
	downCount      = `.count[data-key=not_reporting]`
)

type browserTests map[string]func(*testing.T, context.Context)

func (tests browserTests) run(t *testing.T, browser context.Context) {
	for name, test := range tests {
		runParallel(t, name, func(t *testing.T) { test(t, browser) })
	}
}

func TestDashboard(t *testing.T) {
	needCores(t)
	browserTests{
		"from empty to live": dashboardGoesFromEmptyToLive,
		"search":             dashboardSearchesAndKeepsItsPlace,
		"device page":        dashboardExplainsAndManagesADevice,
		"logins":             dashboardOffersEachRoleWhatItMayDo,
		"incidents":          dashboardWorksAnIncident,
		"roster":             dashboardImportsARosterAndReportsByLabel,
	}.run(t, startChromium(t))
}

func TestDashboardAtLength(t *testing.T) {
	needLong(t)
	needCores(t)
	browser := startChromium(t)
	t.Run("a large fleet", func(t *testing.T) { dashboardIsSentOnlyWhatItShows(t, browser) })
	browserTests{
		"rows hold still":  dashboardHoldsRowsStill,
		"hostile ids":      dashboardShowsHostileIDsAsText,
		"lost gateway":     dashboardLosesTheGatewayAndRecovers,
		"sites":            dashboardShowsSitesAndRemotes,
		"login in the URL": dashboardLogsInFromItsURL,
		"gateway's state":  dashboardShowsTheGatewaysState,
	}.run(t, browser)
}

func devicePage(id string) string { return "#/device?id=" + url.QueryEscape(id) }

func dashboardGoesFromEmptyToLive(t *testing.T, browser context.Context) {
	s := start(t)
	p := openTab(t, browser, s.dashboardURL())
	_, port, _ := net.SplitHostPort(s.Addr)
	p.see(".welcome", "No devices yet", "mosquitto_sub -h 127.0.0.1 -p "+port+" -i pump-1", "mqtt://"+s.Addr, "ignored as")

	s.Connect("pump-1").Close()
	s.Connect("pump-2")
	since := s.live.Await("pump-1", offline(wire.ConnectionLost, "")).Since
	s.live.Await("pump-2", online(""))
	p.hurry()
	p.see(reportingCount, "Reporting 1 50% of 2")
	p.see(".losses", "pump-1 Connection lost")
	p.await(`document.querySelector('.chart').ariaLabel.startsWith('1 of 2 reporting')`)
	p.click(downCount)
	p.seeRows("pump-1")
	p.await(script(`Date.parse(document.querySelector('.devices time').dateTime) === %s`, since.UnixMilli()))
}

func dashboardSearchesAndKeepsItsPlace(t *testing.T, browser context.Context) {
	s := start(t)
	hub := s.Connect("north")
	hub.Bind("valve-10", `{"attributes":{"fw":"2.7","iccid":8949000012345678901}}`)
	hub.Bind("valve-9", "")
	for _, id := range names("meter-", 120) {
		hub.Bind(id, "")
	}
	p := openTab(t, browser, s.dashboardURL()+"#/devices")
	p.see(".found", "123 devices")

	p.search("VALVE")
	p.seeRows("valve-9", "valve-10")
	p.see(rowOf("valve-10"), "iccid=8949000012345678901")
	p.press(kb.ArrowDown + kb.ArrowDown)
	p.see(":focus", "valve-10")
	p.visit("#/?q=" + url.QueryEscape("8949*901"))
	p.seeRows("valve-10")

	p.visit("#/devices?q=meter&sort=name")
	p.see(".found", "120 devices")
	p.click("th.id a")
	p.see(".devices tbody tr", "meter-119")
	p.click(".pager [data-key=Next]")
	p.see(".pager", "51 to 100 of 120")
	p.click(rowOf("meter-30") + " .id a")
	p.see(".verdict", `held by its hub "north"`)
	inTab[bool](p, `history.back(), true`)
	p.see(":focus", "meter-30")
	p.see(".devices tbody tr", "meter-69")
	p.await(`scrollY > 0 && document.activeElement.getBoundingClientRect().bottom < innerHeight`)

	hub.Unbind("meter-69")
	s.live.Await("meter-69", offline(wire.Unbound, "north"))
	p.click(rowOf("meter-69") + " input")
	p.click(rowOf("meter-68") + " input")
	p.click(button("forget"))
	p.click(confirmButton)
	p.see("dialog", "Forgot 1 device.", "Kept 1 as still bound")
	s.live.Await("meter-69", deleted)
}

func dashboardExplainsAndManagesADevice(t *testing.T, browser context.Context) {
	s := start(t, func(cfg *gateway.Config) {
		cfg.Devices = []gateway.Rule{{Match: "pump-*", Strategy: gateway.Heartbeat, Timeout: 90 * time.Minute}}
	})
	s.Connect("hub").Bind("pump-1", `{"ttl":31536000}`)
	s.live.Await("pump-1", online("hub"))
	p := openTab(t, browser, s.dashboardURL()+devicePage("pump-1"))
	p.mayFailRequests.Store(true) // The device is asked for after it has been forgotten.
	p.see(".verdict", "Reporting for", "a lease of 365 days", "Its heartbeat times out in 1 h", "Its lease ends in")
	p.see(`[data-key=Rule]`, "Number 1", "pump-*", "heartbeat", "Timeout 1 h 30 min")
	p.see(".manage", "cannot be forgotten yet. It is still bound")

	p.click(button("kick"))
	p.see("dialog[open]", "Kick pump-1?")
	p.press(kb.Enter) // The focus is on Cancel.
	p.seeNo("dialog")
	mqtttest.Equal(t, "the record after Cancel", s.RetainedRecord("pump-1").Reason, wire.Bound)

	p.act("block")
	p.see(".verdict", "An admin has blocked it")
	p.see(".timeline", "Blocked", "Reporting via hub")
	p.act("unblock")
	p.act("retire")
	p.see(".verdict", "Retired")
	p.see(".manage", "It is on the roster")
	p.act("unlist")
	p.act("forget")
	s.live.Await("pump-1", deleted)
	p.see("main", "no record of this device")
}

func dashboardHoldsRowsStill(t *testing.T, browser context.Context) {
	s := start(t)
	s.Connect("pump-1")
	last := s.Connect("pump-2")
	p := openTab(t, browser, s.dashboardURL()+"#/devices")
	p.seeRows("pump-1", "pump-2")
	point := func(event, selector string) {
		inTab[bool](p, script(`document.querySelector(%s).dispatchEvent(new PointerEvent(%s, {bubbles: true}))`, selector, event))
	}

	// A hold ends a minute after the last move, and a busy machine can take longer than that.
	moving := inTab[int](p, `setInterval(() => document.querySelector('.devices tbody').dispatchEvent(new PointerEvent('pointermove', {bubbles: true})), 200)`)
	point("pointermove", rowOf("pump-1"))
	s.Connect("pump-0")
	last.Close()
	p.see(".list", "3 devices", "Connection lost", "Rows hold still")
	p.seeRows("pump-1", "pump-2")
	inTab[bool](p, script(`clearInterval(%s), true`, moving))
	point("pointerleave", ".list")
	p.seeRows("pump-2", "pump-0", "pump-1")
}

func dashboardShowsHostileIDsAsText(t *testing.T, browser context.Context) {
	const markup, persian = `<img src=x onerror=alert(1)>"'&amp;`, "حسگر\u200cدما"
	long := strings.Repeat("W", wire.MaxID)
	shownAs := map[string]string{
		markup: markup, long: long, "..": "..", "a/b?c#d%2F+e&id=f": "a/b?c#d%2F+e&id=f", "__proto__": "__proto__", persian: persian,
		"pump\u202egpj.exe": `pump\u{202e}gpj.exe`, "bell\a\n ": `bell\u{7}\u{a}\u{20}`,
	}
	s := start(t)
	hubID := "<b>" + long[:200]
	hub := s.Connect(hubID)
	for id := range shownAs {
		hub.Bind(id, fmt.Sprintf(`{"attributes":{%q:%[1]q,%q:[%[2]q]}}`, markup, long))
	}
	hub.Close()
	s.Connect("mosq-" + markup + long[:200])

	p := openTab(t, browser, s.dashboardURL())
	p.do(chromedp.EmulateViewport(320, 700))
	check := func(page string) {
		t.Helper()
		mqtttest.Equal(t, page+": elements made from ids", inTab[int](p, `document.querySelectorAll('main img, .name *').length`), 0)
		mqtttest.Equal(t, page+": pixels too wide for a phone", inTab[int](p, `document.documentElement.scrollWidth - document.documentElement.clientWidth`), 0)
	}
	for id, shown := range shownAs {
		p.visit("#/devices")
		p.await(script(`[...document.querySelectorAll('.devices tbody tr')].some((row) => {
			const link = row.querySelector('.id a');
			return row.dataset.key === %s && link.textContent === %s && (link.click(), true);
		})`, id, shown))
		p.see(".device", shown, hubID, markup+" "+markup, "Days in UTC")
		check(shown)
	}
	p.mayFailRequests.Store(true)
	for page, text := range map[string]string{
		"#/": "8 devices",
		"#/devices?hub=" + url.QueryEscape(hubID): long,
		"#/uptime":                   "Lowest first",
		"#/clients":                  "mosq-" + markup,
		devicePage("<i>" + long[:9]): "no record of this device",
	} {
		p.visit(page)
		p.see("main", text)
		check(page)
	}
}

func dashboardLosesTheGatewayAndRecovers(t *testing.T, browser context.Context) {
	s := start(t)
	door := newFrontDoor(s)
	s.Connect("pump-1")
	s.live.Await("pump-1", online(""))
	p := openTab(t, browser, door.url+devicePage("pump-1"))
	p.mayFailRequests.Store(true)
	p.see(".verdict", "Reporting for")

	door.cut()
	s.stop()
	p.see("#alerts", "Lost the gateway", "unknown since")
	p.see(".verdict", "Unknown since")
	p.see(".timeline li", "Unknown: the gateway does not answer")
	p.await(`document.querySelector('.strip > :last-child').matches('.warn') && document.title.startsWith('Not live')`)

	time.Sleep(time.Second) // A shorter stop is not shown.
	s.start()
	door.leadTo(s)
	p.awaitLive()
	p.see(".timeline", "Unknown: the gateway was not running", "Gateway stopped")
	p.seeNo(".alert")

	// It comes back as another build.
	p.reloadsAfter(func() {
		door.cut()
		p.see("#link", "Not live")
		door.upgraded.Store(true)
		door.leadTo(s)
	})
	p.see(".verdict", "Not reporting for")
}

func dashboardShowsTheGatewaysState(t *testing.T, browser context.Context) {
	s := start(t)
	s.Connect("pump-1")
	s.Connect("mqttx_laptop")
	door := newFrontDoor(s)
	door.amendStatus(func(st *report.Status) {
		st.Now = st.Now.Add(72*time.Hour + time.Minute)
		st.Problem, st.Pool.Rejecting = "no space left on device", true
		st.Pool.LastRejection = &report.Rejection{Time: st.Now, Limit: "pool.max_queued", SlowDevice: "meter-7", Why: "Why.", Fix: "Fix."}
		st.Duplicates = []report.Duplicate{{Client: "pump-1", Addresses: [2]string{"192.0.2.1:4000", "192.0.2.2:4000"}}}
		st.Uplink = &report.Uplink{Site: "plant-1", Connected: true, RecordsBehind: 1200, BehindSince: st.Now.Add(-time.Hour)}
	})
	p := newTab(t, browser)
	p.do(chromedp.Navigate(door.url + "#/devices?q=pump"))
	p.see("#link", "Not saving")
	p.see(rowOf("pump-1")+" .since", "3 days") // The age is by the gateway's clock, not the browser's.
	p.see("#alerts", "no space left on device", "It has met pool.max_queued", "It is 1,200 records behind, since")
	p.visit("#/gateway")
	p.see(".pool", "Rejecting", "Why.", "Slowest device meter-7", "What to change: Fix.")
	p.see(".uplink", "1,200 records behind")
	p.visit("#/clients")
	p.see(".duplicates", "pump-1 192.0.2.1:4000 and 192.0.2.2:4000")
	p.see(".tools", "mqttx_laptop", "Its id is in ignore_clients", "change its client id")
}

func dashboardIsSentOnlyWhatItShows(t *testing.T, browser context.Context) {
	size := fleetSize()
	all := fmt.Sprintf("%d,001", size/1000)
	s := start(t)
	s.live.Disconnect()
	ids := names("pump-", size)
	hub := s.Connect("hub")
	if err := hub.Pipeline(size, func(i int) mqtttest.Message { return mqtttest.BindMessage(ids[i], "") }); err != nil {
		t.Fatal(err)
	}
	p := openTab(t, browser, s.dashboardURL())
	p.see(reportingCount, "Reporting "+all)
	// Six polls of the status leave time for three searches. One is allowed, since a lost poll renews every answer.
	const asked = `performance.getEntriesByType('resource').filter((r) => r.name.includes(%s)).length`
	p.await(script(asked+` > 0`, "/search"))
	inTab[bool](p, `performance.clearResourceTimings(), true`)
	p.await(script(asked+` >= 6`, "/status"))
	if n := inTab[int](p, script(asked, "/search")); n > 1 {
		t.Errorf("the overview searched %d times for losses, although all devices are reporting", n)
	}
	hub.Close()
	p.see(downCount, "Not reporting "+all)
	p.visit("#/uptime")
	p.see(".rows", all+" devices")
	p.visit("#/devices?sort=-name")
	p.see(".devices tbody tr", ids[size-1], "Hub lost")
	p.search("-14999")
	p.seeRows("pump-14999")
	if largest := inTab[int](p, `Math.max(...performance.getEntriesByType('resource').map((r) => r.decodedBodySize))`); largest > 64<<10 {
		t.Errorf("the browser was sent an answer of %d bytes", largest)
	}
}
