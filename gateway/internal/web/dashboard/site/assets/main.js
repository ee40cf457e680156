// Starts the dashboard, and keeps the page that the URL names on the screen.

import { Gateway } from './core/gateway.js';
import { currentRoute } from './core/route.js';
import { ClientsPage } from './pages/clients.js';
import { DevicePage } from './pages/device.js';
import { DevicesPage } from './pages/devices.js';
import { GatewayPage } from './pages/gateway.js';
import { IncidentPage } from './pages/incident.js';
import { IncidentsPage } from './pages/incidents.js';
import { LoginPage } from './pages/login.js';
import { MaintenancePage } from './pages/maintenance.js';
import { OverviewPage } from './pages/overview.js';
import { RosterPage } from './pages/roster.js';
import { SitesPage } from './pages/sites.js';
import { UptimePage } from './pages/uptime.js';
import { Frame } from './parts/frame.js';

// A page has `element`, `title` and `render(params)`, and may have `leave()`. Render is
// called after any change and once a second, and asks for whatever data is due.
const pages = new Map([
  ['', OverviewPage],
  ['devices', DevicesPage],
  ['device', DevicePage],
  ['incidents', IncidentsPage],
  ['incident', IncidentPage],
  ['maintenance', MaintenancePage],
  ['uptime', UptimePage],
  ['roster', RosterPage],
  ['sites', SitesPage],
  ['clients', ClientsPage],
  ['gateway', GatewayPage],
]);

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
  if (gateway.loggedOut) show(LoginPage, params);
  else if (gateway.status && !document.hidden) show(pages.get(path) ?? OverviewPage, params);
  frame.render(path, shown?.title);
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
render();
gateway.run();
