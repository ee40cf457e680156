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

func TestDashboard(t *testing.T) {
	needCores(t)
	browser := startChromium(t)
	t.Run("a large fleet", func(t *testing.T) { dashboardHoldsALargeFleet(t, browser) })
	for name, test := range map[string]func(*testing.T, context.Context){
		"from empty to live": dashboardGoesFromEmptyToLive,
		"search and outage":  dashboardSearchesAndGroupsAnOutage,
		"device page":        dashboardExplainsAndForgetsADevice,
		"hostile ids":        dashboardShowsHostileIDsAsText,
		"keyboard":           dashboardWorksByKeyboard,
		"lost gateway":       dashboardLosesTheGatewayAndRecovers,
		"gateway's state":    dashboardShowsTheGatewaysState,
	} {
		runParallel(t, name, func(t *testing.T) { test(t, browser) })
	}
}

func devicePage(id string) string { return "#/device?id=" + url.QueryEscape(id) }

func dashboardGoesFromEmptyToLive(t *testing.T, browser context.Context) {
	s := start(t)
	p := openTab(t, browser, s.dashboardURL())
	_, port, _ := net.SplitHostPort(s.Addr)
	p.see(".welcome", "No devices yet", "mosquitto_sub -h 127.0.0.1 -p "+port+" -i pump-1", "mqtt://"+s.Addr, "ignored as")

	pump := s.Connect("pump-1")
	s.Connect("pump-2")
	p.seeRows("pump-1", "pump-2")
	p.seeNo(".welcome")
	p.see(reportingCount, "Reporting 2 100% of 2")

	pump.Close()
	p.see(rowOf("pump-1"), "Connection lost")
	p.see(downCount, "Not reporting 1 ")
	p.await(`document.querySelector('.chart').ariaLabel.startsWith('1 of 2 reporting')`)
	p.click(downCount)
	p.seeRows("pump-1")
	since := s.live.Await("pump-1", offline(wire.ConnectionLost, "")).Since
	p.await(script(`Date.parse(document.querySelector('.window time').dateTime) === %s`, since.UnixMilli()))

	// A tab in the background lets go of its stream, and catches up afterwards.
	const setHidden = `Object.defineProperty(document, 'hidden', {value: %s, configurable: true}).dispatchEvent(new Event('visibilitychange'))`
	inTab[bool](p, script(setHidden, true))
	p.see("#link", "Catching up")
	s.Connect("pump-1")
	s.live.Await("pump-1", online(""))
	inTab[bool](p, script(setHidden, false))
	p.see(".empty", "Every device is reporting")

	p.click(`#pages a[href="#/uptime"]`)
	p.see(".uptime", "2 devices", "Download last month as CSV")
	answer := inTab[string](p, `fetch(document.querySelector('.title a[download]').href).then(
		async (r) => r.headers.get('Content-Disposition') + await r.text())`)
	if !strings.Contains(answer, "-01-to-") || !strings.Contains(answer, "device,up_seconds,") {
		t.Errorf("last month's uptime is %q", answer)
	}
	p.mayFailRequests.Store(true)
	p.visit("#/uptime?month=never")
	p.see(".uptime", "Could not load the report", "must be YYYY-MM")
}

func dashboardSearchesAndGroupsAnOutage(t *testing.T, browser context.Context) {
	s := start(t)
	north, south := s.Connect("north"), s.Connect("south")
	north.Bind("valve-10", `{"attributes":{"fw":"2.7"}}`)
	north.Bind("valve-9", "")
	for _, id := range names("meter-", 500) {
		south.Bind(id, "")
	}
	p := openTab(t, browser, s.dashboardURL())
	p.see(".found", "504 devices")

	p.click(".search input")
	p.press("VALVE")
	p.seeRows("valve-9", "valve-10")
	p.do(chromedp.Reload())
	p.seeRows("valve-9", "valve-10")
	mqtttest.Equal(t, "the search after a reload", inTab[string](p, `document.querySelector('.search input').value`), "VALVE")
	for query, want := range map[string][]string{
		"fw=2.7":   {"valve-10"},
		"north":    {"north", "valve-9", "valve-10"},
		"m*-*499":  {"meter-499"},
		"north -9": {"valve-9"},
		"(.*":      nil,
	} {
		p.visit("#/?q=" + url.QueryEscape(query))
		p.seeRows(want...)
	}

	south.Close()
	p.see(".outages", "south 500 devices")
	mqtttest.Equal(t, "outages", inTab[int](p, `document.querySelectorAll('.outage').length`), 1)
	p.click(".outage")
	p.see(".found", "500 of 504")
	p.see(".window .row", "Hub lost", "south")
	p.click(".window .row")
	p.see(".verdict", "Not reporting", `its hub "south" ended`)
}

func dashboardExplainsAndForgetsADevice(t *testing.T, browser context.Context) {
	s := start(t, func(cfg *gateway.Config) {
		cfg.Devices = []gateway.Rule{{Match: "pump-*", Strategy: gateway.Heartbeat, Timeout: 90 * time.Minute}}
	})
	hub := s.Connect("hub")
	hub.Bind("pump-1", `{"ttl":7200,"attributes":{"iccid":8944500102198304826}}`)
	p := openTab(t, browser, s.dashboardURL()+devicePage("pump-1"))
	p.mayFailRequests.Store(true) // A refresh can cross the deletion.
	p.see(".verdict", "Reporting for", "Heartbeat times out in 1h", "Lease expires in")
	p.see(`[data-key=Rule]`, "Number 1", "pump-*", "heartbeat", "Timeout 1h 30m")
	p.see(`[data-key=Bindings]`, "Lease hub", "Time to live 2h")
	p.see(`[data-key=Attributes]`, "iccid 8944500102198304826")
	p.see(`[data-key="Last 30 days"]`, "Uptime", "Down 0s")
	p.seeNo(".forget")

	hub.Unbind("pump-1")
	p.see(".verdict", "Not reporting for", "declared gone")
	p.see(".timeline li:nth-child(1)", "Unbound via hub")
	p.see(".timeline li:nth-child(2)", "Reporting via hub")

	p.click(".forget")
	p.see("dialog[open]", "Forget pump-1?")
	p.press(kb.Enter) // The focus is on Cancel.
	p.seeNo("dialog[open]")
	mqtttest.Equal(t, "the record after Cancel", s.RetainedRecord("pump-1").Reason, wire.Unbound)

	p.click(".forget")
	hub.Bind("pump-1", "")
	p.see(".verdict", "Reporting for")
	p.click("dialog .danger")
	p.see("dialog[open]", "Could not forget it")

	hub.Unbind("pump-1")
	p.see(".verdict", "Not reporting for")
	p.click("dialog .danger")
	s.live.Await("pump-1", deleted)
	p.see("main", "It has been forgotten")
	p.click(".title a")
	p.seeRows("hub")
}

func dashboardShowsHostileIDsAsText(t *testing.T, browser context.Context) {
	const markup = `<img src=x onerror=alert(1)>"'&amp;`
	long := strings.Repeat("W", wire.MaxID)
	shownAs := map[string]string{
		markup: markup, long: long, "..": "..", "a/b?c#d%2F+e&id=f": "a/b?c#d%2F+e&id=f", "__proto__": "__proto__",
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
		p.visit("#/")
		p.see(".outages", "7 devices")
		p.await(script(`[...document.querySelectorAll('.window .row')].some((row) => {
			const link = row.querySelector('a');
			return row.dataset.key === %s && link.textContent === %s && (link.click(), true);
		})`, id, shown))
		p.see("main", "Devices / "+shown, hubID, markup+" "+markup, "Days in UTC")
		check(shown)
	}
	for page, text := range map[string]string{
		"#/?hub=" + url.QueryEscape(hubID): "7 of 8",
		"#/uptime":                         "Lowest uptime",
		"#/gateway":                        "mosq-" + markup,
		devicePage("<i>" + long):           "no record of this device",
	} {
		p.visit(page)
		p.see("main", text)
		check(page)
	}
}

func dashboardWorksByKeyboard(t *testing.T, browser context.Context) {
	s := start(t)
	hub := s.Connect("hub")
	for _, id := range names("pump-", 100) {
		hub.Bind(id, "")
	}
	p := openTab(t, browser, s.dashboardURL())
	p.see(".found", "101 devices")
	cursorIsOn := func(id string) {
		t.Helper()
		p.await(script(`document.getElementById(document.activeElement.getAttribute('aria-activedescendant'))?.dataset.key === %s`, id))
	}

	p.search("pump")
	p.see(".found", "100 of 101")
	p.press(kb.ArrowDown)
	cursorIsOn("pump-0")
	p.press(kb.End + kb.ArrowUp)
	cursorIsOn("pump-98")

	hub.Bind("a-pump", "")
	p.see(".found", "101 of 102")
	cursorIsOn("pump-98")
	p.press(kb.Enter)
	p.see("h1", "pump-98")
	inTab[bool](p, `history.back(), true`)
	cursorIsOn("pump-98")

	// The rows are no stops for Tab: two headings, and it has left the list.
	p.press(kb.Tab + kb.Tab)
	p.see(":focus", "Since")
	p.press(kb.Tab)
	p.seeNo(".grid :focus")
}

func dashboardLosesTheGatewayAndRecovers(t *testing.T, browser context.Context) {
	s := start(t)
	door := newFrontDoor(s)
	s.Connect("pump-1")
	s.Connect("pump-2")
	p := openTab(t, browser, door.url)
	p.mayFailRequests.Store(true)
	p.seeRows("pump-1", "pump-2")

	door.cut()
	s.stop()
	p.see("#alerts", "Lost the gateway", "What you see is from")
	p.see("#link", "Not live")
	p.await(`getComputedStyle(document.querySelector('main')).filter.includes('grayscale') && document.title.startsWith('Not live')`)
	stoppedAt := p.text("#clock")

	s.start()
	s.Connect("pump-3")
	if err := s.gw.Forget("pump-2"); err != nil {
		t.Fatal(err)
	}
	p.see("#alerts", "It does not answer")
	mqtttest.Equal(t, "the clock while the gateway is lost", p.text("#clock"), stoppedAt)
	door.leadTo(s)
	p.awaitLive()
	p.seeRows("pump-1", "pump-3")
	p.see(rowOf("pump-1"), "Gateway stopped")
	p.seeNo(".alert")

	// It comes back as another build.
	inTab[bool](p, `window.oldBuild = true`)
	door.cut()
	s.stop()
	s.start()
	door.upgraded.Store(true)
	door.leadTo(s)
	p.await(`!window.oldBuild`)
	p.seeRows("pump-1", "pump-3")
}

func dashboardShowsTheGatewaysState(t *testing.T, browser context.Context) {
	s := start(t)
	s.Connect("pump-1")
	s.Connect("mqttx_laptop")
	door := newFrontDoor(s)
	door.amendStatus(func(st *report.Status) {
		st.Now = st.Now.Add(72*time.Hour + time.Minute)
		st.Pool.Blocked = st.Pool.MaxBlocked * 9 / 10
		st.Duplicates = []report.Duplicate{{Client: "pump-1", Addresses: [2]string{"192.0.2.1:4000", "192.0.2.2:4000"}}}
		st.Uplink = &report.Uplink{
			Site: "plant-1", URL: "mqtt://centre.example:1883", Since: st.Now.Add(-2 * time.Hour), Error: "connection refused",
			Lag: 1200, SpoolMessages: 40, SpoolBytes: 1 << 20, MaxSpoolBytes: 64 << 20,
		}
	})
	p := openTab(t, browser, door.url)
	p.see(rowOf("pump-1")+" .for", "3d") // The age is by the gateway's clock, not the browser's.
	p.see(".pool", "Near rejecting", "90,000 of 100,000")
	p.see(".duplicates", "pump-1 192.0.2.1:4000 and 192.0.2.2:4000")
	p.see(".uplink", "Down", "connection refused", "1 MiB of 64 MiB", "Lag in seq 1,200", "2h ago")
	p.seeNo(".alert")

	door.amendStatus(func(st *report.Status) { st.Problem, st.Pool.Rejecting = "no space left on device", true })
	p.click(`#pages a[href="#/gateway"]`)
	p.see("#alerts", "cannot save changes", "no space left on device", "The pool is rejecting")
	p.see("#link", "Not saving")
	p.see(".tools", "mqttx_laptop Its id is in ignore_clients")
	p.seeNo(".uplink")
}

func dashboardHoldsALargeFleet(t *testing.T, browser context.Context) {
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
	expectFewElements := func() {
		t.Helper()
		if rows := inTab[int](p, `document.querySelectorAll('.row').length`); rows > 60 {
			t.Errorf("the list has elements for %d rows", rows)
		}
	}
	p.see(reportingCount, "Reporting "+all)
	expectFewElements()

	inTab[int](p, `document.querySelector('.scroller').scrollTop = 1e9`)
	p.see(".window .row:last-child", ids[size-1])
	expectFewElements()

	hub.Close()
	p.see(downCount, "Not reporting "+all)
	p.see(rowOf(ids[size-1]), "Hub lost")
	expectFewElements()
	p.search("-14999")
	p.seeRows("pump-14999")
}
