// Starts the dashboard, and keeps the page that the URL names on the screen.

import { Gateway } from './core/gateway.js';
import { currentRoute } from './core/route.js';
import { DevicePage } from './pages/device.js';
import { FleetPage } from './pages/fleet.js';
import { GatewayPage } from './pages/gateway.js';
import { UptimePage } from './pages/uptime.js';
import { renderFrame } from './parts/frame.js';

// A page has `element`, `title`, `render(params)` and `leave()`. Render is called
// after any change and once a second, and asks for whatever data is due.
const pages = { '': FleetPage, device: DevicePage, uptime: UptimePage, gateway: GatewayPage };

// However fast devices change, they are drawn this often at most.
const renderGap = 200;

const main = document.querySelector('main');
const gateway = new Gateway(renderSoon);
const made = new Map();
let shown, timer;

function renderSoon() {
  timer ??= setTimeout(render, renderGap);
}

function render() {
  clearTimeout(timer);
  timer = undefined;
  const { path, params } = currentRoute();
  const known = Object.hasOwn(pages, path) ? path : '';
  if (gateway.status && !document.hidden) {
    gateway.devices.flush();
    show(pages[known], params);
  }
  renderFrame(gateway, known, shown?.title);
}

function show(Page, params) {
  if (!made.has(Page)) made.set(Page, new Page(gateway, render));
  const previous = shown;
  shown = made.get(Page);
  if (shown !== previous) {
    previous?.leave();
    main.replaceChildren(shown.element);
    scrollTo(0, 0);
    if (previous) main.focus({ preventScroll: true });
  }
  shown.render(params);
}

addEventListener('hashchange', render);
document.addEventListener('visibilitychange', render);
setInterval(renderSoon, 1000);
render();
gateway.run();
