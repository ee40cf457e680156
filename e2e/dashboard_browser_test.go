package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"example.com/rollcall/internal/report"
)

// browserPatience is long, since a browser is the first to starve on a busy machine.
const browserPatience = 3 * time.Minute

// A proxy in front of a gateway has an address of its own on loopback. The browser
// resolves its name to that address, and does not take the name for loopback.
const proxyName, proxyIP = "gateway.plant.test", "127.0.0.2"

// startChromium returns the context of a browser that can reach only loopback.
// As root, chromedp adds --no-sandbox.
func startChromium(t *testing.T) context.Context {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("the dashboard's tests need chromium on PATH")
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path),
		chromedp.DisableGPU,
		chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP "+proxyName+" "+proxyIP+", MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.WSURLReadTimeout(browserPatience),
	)...)
	t.Cleanup(stop)
	browser, _ := chromedp.NewContext(allocator)
	t.Cleanup(func() { _ = chromedp.Cancel(browser) }) // If the browser does not close, stop kills it.
	if err := chromedp.Do(browser); err != nil {
		t.Fatalf("start %s: %v", path, err)
	}
	return browser
}

// A tab has the dashboard open. Any error in its console fails the test.
type tab struct {
	t   *testing.T
	ctx context.Context

	// mayFailRequests lets the browser log requests that got an error or no answer.
	mayFailRequests atomic.Bool
}

func (s *site) dashboardURL() string { return "http://" + s.gw.HTTPAddr().String() + "/" }

// openTab returns once the page is live.
func openTab(t *testing.T, browser context.Context, url string) *tab {
	t.Helper()
	p := newTab(t, browser)
	p.do(chromedp.Navigate(url))
	p.awaitLive()
	return p
}

func newTab(t *testing.T, browser context.Context) *tab {
	t.Helper()
	ctx, closeTab := chromedp.NewContext(browser, chromedp.WithNewWindow(true))
	p := &tab{t: t, ctx: ctx}
	console := chromedp.Console(ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		for m, err := range console {
			if err != nil {
				return
			}
			if m.Source == "network" && p.mayFailRequests.Load() {
				continue
			}
			if m.IsException() || m.Type == chromedp.ConsoleError {
				t.Errorf("in the console: %s (%s:%d)", m.Text, m.URL, m.Line+1)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		reading.Wait()
	})

	// Without this, only one of the tabs that are open at once would have the keyboard.
	if _, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true}); err != nil {
		t.Fatal(err)
	}
	p.do(chromedp.EmulateViewport(1280, 800))
	return p
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, browserPatience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		p.t.Fatal(err)
	}
}

// script is Sprintf, with each argument as a JavaScript literal.
func script(format string, args ...any) string {
	literals := make([]any, len(args))
	for i, arg := range args {
		literals[i], _ = json.Marshal(arg) // Strings and numbers always encode.
	}
	return fmt.Sprintf(format, literals...)
}

func inTab[T any](p *tab, expression string) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, browserPatience)
	defer cancel()
	v, err := chromedp.Run(ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	if err != nil {
		p.t.Fatalf("evaluate %s: %v", expression, err)
	}
	return v
}

// await waits until an expression is true. It outlasts a reload.
func (p *tab) await(expression string) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, browserPatience)
	defer cancel()
	for {
		ok, err := chromedp.Run(ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		if ok {
			return
		}
		if ctx.Err() != nil {
			p.t.Fatalf("waited for %s (%v); the page reads:\n%.3000s", expression, err, p.text("body"))
		}
		time.Sleep(30 * time.Millisecond)
	}
}

// reloadsAfter runs cause, and waits until the page has been loaded anew.
func (p *tab) reloadsAfter(cause func()) {
	p.t.Helper()
	inTab[bool](p, `window.beforeReload = true`)
	cause()
	p.await(`!window.beforeReload`)
}

func (p *tab) awaitLive() {
	p.t.Helper()
	p.await(`document.querySelector('#link')?.innerText === 'Live'`)
}

// textScript is an element's text, with each run of white space as one space.
const textScript = `(document.querySelector(%s)?.innerText ?? '').replace(/\s+/g, ' ')`

func (p *tab) text(selector string) string {
	p.t.Helper()
	return inTab[string](p, script(textScript, selector))
}

// see waits until the first element that fits selector has each of the texts.
func (p *tab) see(selector string, texts ...string) {
	p.t.Helper()
	p.await(script(`%s.every((text) => `+textScript+`.includes(text))`, texts, selector))
}

func (p *tab) seeNo(selector string) {
	p.t.Helper()
	p.await(script(`!document.querySelector(%s)`, selector))
}

// seeRows waits until the list shows exactly these ids.
func (p *tab) seeRows(ids ...string) {
	p.t.Helper()
	p.await(script(`[...document.querySelectorAll('.devices .id .name')].map((e) => e.textContent).join('\n') === %s`, strings.Join(ids, "\n")))
}

func rowOf(id string) string { return fmt.Sprintf(`tr[data-key=%q]`, id) }

// click clicks what is on top at the middle of an element. Finding it and
// clicking are one step, or a live change could move it in between.
func (p *tab) click(selector string) {
	p.t.Helper()
	p.await(script(`((element) => {
		if (!element || element.disabled) return false;
		element.scrollIntoView({block: 'center'});
		const box = element.getClientRects()[0];
		if (!box) return false;
		const top = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
		if (!element.contains(top)) return false;
		top.closest('a, button, input')?.focus();
		top.click();
		return true;
	})(document.querySelector(%s))`, selector))
}

// fill gives a field a value, as a person who then leaves it does.
func (p *tab) fill(selector, value string) {
	p.t.Helper()
	p.await(script(`((field, value) => {
		if (!field) return false;
		field.value = value;
		return field.value === value && ['input', 'change'].every((type) => field.dispatchEvent(new Event(type, {bubbles: true})));
	})(document.querySelector(%s), %s)`, selector, value))
}

// upload puts a file with this text into the page's file field.
func (p *tab) upload(text string) {
	p.t.Helper()
	inTab[bool](p, script(`((field, transfer) => {
		transfer.items.add(new File([%s], 'roster.csv'));
		field.files = transfer.files;
		return field.dispatchEvent(new Event('change', {bubbles: true}));
	})(document.querySelector('[type=file]'), new DataTransfer())`, text))
}

// act clicks the button of an action, and confirms the dialog that this opens.
func (p *tab) act(action string) {
	p.t.Helper()
	p.click(button(action))
	p.click(confirmButton)
	p.seeNo("dialog")
}

const confirmButton = "dialog .actions > :nth-child(2)"

func button(action string) string { return "[data-action=" + action + "]" }

func (p *tab) logIn(user, password string) {
	p.t.Helper()
	p.fill(".login [name=user]", user)
	p.fill(".login [name=password]", password)
	p.click(".login button")
}

// hurry makes the page ask for the status now, and not at its next poll.
func (p *tab) hurry() {
	p.t.Helper()
	inTab[bool](p, `dispatchEvent(new Event('online'))`)
}

func (p *tab) press(keys string) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(keys))
}

// search presses the slash, and types text. It does not use press for the slash, since that
// would also type a slash into the search field, which a real keyboard does not.
func (p *tab) search(text string) {
	p.t.Helper()
	slash := input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: "/", Text: "/"}
	if _, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, slash); err != nil {
		p.t.Fatal(err)
	}
	p.press(text)
}

func (p *tab) visit(fragment string) {
	p.t.Helper()
	inTab[bool](p, script(`new Promise((done) => {
		const before = location.href;
		addEventListener('hashchange', () => done(true), {once: true});
		location.hash = %s;
		if (location.href === before) done(true);
	})`, fragment))
}

// A frontDoor is a reverse proxy that serves the dashboard under a prefix. It
// keeps its address when the gateway restarts, and can alter what the gateway says.
type frontDoor struct {
	url      string
	upstream atomic.Pointer[string]
	amend    atomic.Pointer[func(*report.Status)]
	upgraded atomic.Bool // Once this is set, the next check for a script finds it gone.
}

func newFrontDoor(s *site) *frontDoor {
	d := new(frontDoor)
	d.leadTo(s)
	server := httptest.NewServer(http.StripPrefix("/plant-1", &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", *d.upstream.Load()
		},
		ModifyResponse: d.alter,
		ErrorHandler:   func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		ErrorLog:       log.New(io.Discard, "", 0),
	}))
	s.T.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	d.url = server.URL + "/plant-1/"
	return d
}

func (d *frontDoor) leadTo(s *site) { d.upstream.Store(new(s.gw.HTTPAddr().String())) }

// cut leads nowhere, so that whoever gets the gateway's port next is left alone.
func (d *frontDoor) cut() { d.upstream.Store(new("")) }

func (d *frontDoor) amendStatus(amend func(*report.Status)) { d.amend.Store(&amend) }

func (d *frontDoor) alter(r *http.Response) error {
	if r.Request.Method == http.MethodHead && d.upgraded.Swap(false) {
		r.StatusCode = http.StatusNotFound
	}
	amend := d.amend.Load()
	if amend == nil || r.Request.URL.Path != "/api/v1/status" {
		return nil
	}
	defer r.Body.Close()
	var status report.Status
	if err := json.NewDecoder(r.Body).Decode(&status); err != nil {
		return err
	}
	(*amend)(&status)
	body, err := json.Marshal(status)
	r.Body = io.NopCloser(bytes.NewReader(body))
	r.Header.Del("Content-Length")
	return err
}
