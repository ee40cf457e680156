package e2e

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func dashboardOffersEachRoleWhatItMayDo(t *testing.T, browser context.Context) {
	s := startWithCustomer(t)
	s.api().as("root").sending("id,name,customer\nown,Feed pump,acme\nother,Secret,beta\n").expect(200, "POST /api/v1/roster")
	p := newTab(t, browser)
	p.mayFailRequests.Store(true)
	p.do(chromedp.Navigate(newFrontDoor(s).url + devicePage("own")))
	p.logIn("root", "wrong")
	p.see(".login", "Could not log in. Wrong user name or password.")
	p.logIn("root", mqtttest.PasswordOf("root"))
	p.see("#user", "root")
	p.act("retire")
	p.see(".verdict", "Retired")
	p.reloadsAfter(func() { p.click(button("logOut")) })

	p.logIn("viewer", mqtttest.PasswordOf("viewer"))
	p.see("main", "Feed pump", "Retired")
	p.mayFailRequests.Store(false) // A customer is offered nothing that gets a 403.
	for page, text := range map[string]string{
		"#/": "No open incident", "#/devices?retired=true": "Feed pump", "#/maintenance": "Nothing is planned",
		"#/roster": "Retired 1", "#/clients": "None since", "#/sites": "sees only its own devices", devicePage("own"): "Days in UTC",
	} {
		p.visit(page)
		p.see("main", text)
		const offered = `[...document.querySelectorAll('main :is(button, [data-action], [type=file]), .alert, a[href="#/gateway"]')]
			.filter((e) => e.checkVisibility()).map((e) => e.outerHTML).join()`
		mqtttest.Equal(t, page+" offers", inTab[string](p, offered), "")
	}

	p.mayFailRequests.Store(true)
	mqtttest.WriteFile(t, s.cfg.Auth.PasswordFile, mqtttest.PasswordLines("root")+mqtttest.PasswordLine("viewer", "changed"))
	s.reload()
	p.hurry()
	p.see(".login", "Your session has ended")
}

func dashboardWorksAnIncident(t *testing.T, browser context.Context) {
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(receiver.Close)
	s := start(t, func(cfg *gateway.Config) {
		cfg.Alerts = []gateway.Alert{{Match: "*", After: new(time.Second)}}
		cfg.Notify = []gateway.Channel{{Name: "oncall", Type: "webhook", URL: receiver.URL}}
	})
	hub := s.Connect("north")
	hub.Bind("pump-1", "")
	hub.Bind("pump-2", "")
	hub.Close()
	p := openTab(t, browser, s.dashboardURL()+"#/gateway")
	p.click(button("test"))
	p.see(".channels", "oncall", "The test was delivered")

	p.visit("#/")
	p.see(".attention", "north", "3 devices")
	p.click(button("acknowledge"))
	p.see(".incident", "Acknowledged")
	p.click(".incident .summary")
	p.await(`location.hash.startsWith('#/incidents/')`)
	p.seeRows("north", "pump-1", "pump-2")

	p.visit(devicePage("pump-1"))
	p.see(".outages", "Not yet", "Hub lost via north")
	p.visit("#/devices?q=pump")
	p.see(".found", "2 devices")
	p.click(button("plan"))
	p.see("dialog", "This covers 2 devices")
	p.fill("dialog [name=note]", "New seals")
	p.click(confirmButton)
	p.see("dialog", "The window is saved")
	p.visit("#/maintenance")
	p.see("[data-key=Now]", "pump-1, pump-2", "New seals", "1 h")
	p.act("end")
	p.see("[data-key=Now]", "No window is running")
}

func dashboardImportsARosterAndReportsByLabel(t *testing.T, browser context.Context) {
	s := start(t)
	for _, id := range []string{"pump-1", "pump-2", "stray"} {
		s.Connect(id)
		s.live.Await(id, online(""))
	}
	p := openTab(t, browser, s.dashboardURL()+"#/roster")
	p.mayFailRequests.Store(true)
	p.see(".roster", "Unlisted 3")
	p.upload("id,name\npump-1,A\npump-1,B\n")
	p.see(".preview", "Could not use this file", "pump-1")
	p.upload("id,name,customer\npump-1,Feed pump,acme\npump-2,,beta\npump-3,,acme\n")
	p.see(".preview", "This would add 3", "Feed pump, customer=acme")
	mqtttest.Equal(t, "the labels after a preview", s.RetainedRecord("pump-1").Labels, wire.Labels(""))
	p.click(button("apply"))
	p.see("main", "Added 3", "Never seen 1", "Unlisted 1")

	p.click(`.count[href$="listed=false"]`)
	p.seeRows("stray")
	p.click(".devices tbody .id a")
	p.click(button("edit"))
	p.fill("dialog [name=name]", "Boiler")
	p.fill("dialog [name=labels]", "customer")
	p.click(confirmButton)
	p.see("dialog", "is not written as key=value")
	p.fill("dialog [name=labels]", "customer=beta")
	p.click(confirmButton)
	p.see(".title", "Boiler stray customer=beta")

	p.visit("#/uptime?range=today&tz=Asia/Tokyo")
	p.fill("[name=group]", "customer")
	p.see(".rows", "2 groups", "acme 1", "beta 2")
	p.fill("[name=group]", "")
	p.fill("[name=label]", "customer=beta")
	p.see(".uptime", "2 devices", "Days in Asia/Tokyo")
	file := inTab[string](p, `fetch(document.querySelector('.title a[download]').href).then((r) => r.text())`)
	if strings.Count(file, "\n") != 3 || !strings.Contains(file, ",Boiler\n") || strings.Contains(file, "pump-1") {
		t.Errorf("the download is %q", file)
	}
}

func dashboardLogsInFromItsURL(t *testing.T, browser context.Context) {
	s := startWithLogins(t)
	door := newFrontDoor(s)
	withLogin := func(password string) string {
		u, err := url.Parse(door.url)
		noError(t, err)
		u.User = url.UserPassword("auditor", password)
		return u.String()
	}
	p := newTab(t, browser)
	p.mayFailRequests.Store(true)
	p.do(chromedp.Navigate(withLogin("wrong")))
	p.see(".login", "Log in")
	p.do(chromedp.Navigate(withLogin(mqtttest.PasswordOf("auditor"))))
	p.see("#user", "auditor")
	p.seeNo(button("logOut"))

	// Nobody is there to log a wall display in again.
	door.cut()
	s.stop()
	p.see("#link", "Not live")
	s.start()
	door.leadTo(s)
	p.awaitLive()
	p.see("#user", "auditor")
}

func dashboardShowsSitesAndRemotes(t *testing.T, browser context.Context) {
	broker := start(t)
	up, down := newWAN(t, broker.Addr), newWAN(t, broker.Addr)
	start(t, linkedTo("5", up.addr)).Connect("pump")
	s := start(t, attachedTo("5", "sites", down.addr))
	p := openTab(t, browser, s.dashboardURL())
	p.click(`#pages [href="#/sites"]`)
	p.see(".sites tbody", "plant Online", "1 0 0")
	p.see(".remote", "Remote pi", "mqtt://"+down.addr, "Reporting 1")

	up.cut()
	p.see(".sites tbody", "plant Offline Connection lost", "0 0 1")
	down.cut()
	p.see(".sites tbody", "plant Out of sight")
	p.see(".remote", "Went down")
	p.click(".sites tbody a")
	p.seeRows("plant/pump")
}
