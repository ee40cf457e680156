// Starts the dashboard, and keeps the page that the URL names on the screen.

import { Gateway } from './core/gateway.js';
import { currentRoute } from './core/route.js';
import { LoginPage } from './pages/login.js';
import { MissingPage } from './pages/missing.js';
import { OverviewPage } from './pages/overview.js';
import { Frame } from './parts/frame.js';

// A page has `element`, `title` and `render(params)`, and may have `leave()`. Render is
// called after any change and once a second, and asks for whatever data is due.
// The overview is there at once, and the others join it when they have been fetched.
const pages = new Map();
const otherPages = new Map([
  ['devices', async () => (await import('./pages/devices.js')).DevicesPage],
  ['device', async () => (await import('./pages/device.js')).DevicePage],
  ['incidents', async () => (await import('./pages/incidents.js')).IncidentsPage],
  ['incident', async () => (await import('./pages/incident.js')).IncidentPage],
  ['maintenance', async () => (await import('./pages/maintenance.js')).MaintenancePage],
  ['uptime', async () => (await import('./pages/uptime.js')).UptimePage],
  ['roster', async () => (await import('./pages/roster.js')).RosterPage],
  ['sites', async () => (await import('./pages/sites.js')).SitesPage],
  ['clients', async () => (await import('./pages/clients.js')).ClientsPage],
  ['gateway', async () => (await import('./pages/gateway.js')).GatewayPage],
]);

// The pages that are not on the first screen are fetched after this time.
const prefetchDelay = 1500;

const main = document.querySelector('main');
const gateway = new Gateway(render);
const frame = new Frame(gateway);
const made = new Map();

// This holds the URL, the scroll position and the focus with which each page was left.
const places = new Map();
let shown;
let shownURL;

function render() {
  const { path, params } = currentRoute();
  const Page = otherPages.has(path) ? fetchedPage(path) : OverviewPage;
  if (gateway.loggedOut) show(LoginPage, params);
  else if (Page && gateway.status && !document.hidden) show(Page, params);
  frame.render(path, shown?.title);
}

// Returns a page's class, or begins to fetch it. A browser never tries a module again that has
// once failed, so such a page asks for a reload.
function fetchedPage(path) {
  if (!pages.has(path)) {
    pages.set(path, undefined);
    const fetching = otherPages.get(path)();
    fetching
      .catch(() => MissingPage)
      .then((Page) => {
        pages.set(path, Page);
        render();
      });
  }
  return pages.get(path);
}

function show(Page, params) {
  if (!made.has(Page)) made.set(Page, new Page(gateway));
  const previous = shown;
  shown = made.get(Page);
  if (shown !== previous) {
    places.set(previous, { url: shownURL, top: scrollY, focus: document.activeElement });
    previous?.leave?.();
    document.querySelector('dialog')?.close();
    main.replaceChildren(shown.element);
  }
  shownURL = location.href;
  shown.render(params);
  if (previous && shown !== previous) arrive(places.get(shown));
}

// Puts back a page as it was left, if its URL is the same as then.
function arrive(place) {
  const returning = place?.url === location.href;
  scrollTo(0, returning ? place.top : 0);
  const focus = returning && main.contains(place.focus) ? place.focus : (main.querySelector('[autofocus]') ?? main);
  focus.focus({ preventScroll: true });
}

history.scrollRestoration = 'manual';
addEventListener('hashchange', render);
document.addEventListener('visibilitychange', render);
setInterval(render, 1000);
setTimeout(() => [...otherPages.keys()].map(fetchedPage), prefetchDelay);
render();
gateway.run();
