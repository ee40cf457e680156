// What surrounds every page: navigation, the state of the link, and alerts.

import { h, patch } from '../core/dom.js';
import { capital, count, fullTime, visible, zonedClock } from '../core/format.js';
import { href } from '../core/route.js';
import { badge, mark } from './bits.js';

const sections = [['', 'Devices'], ['uptime', 'Uptime'], ['gateway', 'Gateway']];
const links = { live: ['good', 'Live'], loading: ['idle', 'Loading'], behind: ['warn', 'Catching up'], lost: ['bad', 'Not live'] };

const fill = (id, ...children) => patch(document.getElementById(id), children);

export function renderFrame(gateway, path, title) {
  const section = path === 'device' ? '' : path;
  fill('pages', sections.map(([to, label]) => h('a', { href: href(to), 'aria-current': to === section && 'page' }, label)));
  fill('clock', gateway.now() > 0 && gateway.status && h('span', { title: 'The gateway’s clock' }, zonedClock(gateway.now())));
  const stuck = gateway.state === 'live' && gateway.status.problem;
  fill('link', stuck ? badge('bad', 'Not saving') : badge(...links[gateway.state]));
  fill('alerts', gateway.trouble ? lost(gateway) : gateway.status && faults(gateway.status));
  document.body.dataset.link = gateway.state;
  const text = [headline(gateway), title, 'rollcall'].filter(Boolean).join(' · ');
  if (document.title !== text) document.title = text;
}

// What a tab in the background should say.
function headline({ trouble, status }) {
  if (trouble) return 'Not live';
  if (status?.problem) return 'Not saving';
  return status?.devices.notReporting > 0 && `${count(status.devices.notReporting)} down`;
}

// The text must not tick, or a screen reader would say it again each time.
function alert(tone, heading, ...text) {
  return h(`p.alert.${tone}`, { 'data-key': heading }, mark(tone), h('span', h('strong', heading), ' ', text));
}

function lost(gateway) {
  const why = `${capital(visible(gateway.trouble))}. `;
  if (!gateway.status) return alert('bad', 'Cannot reach the gateway.', why, 'Trying again.');
  return alert('bad', 'Lost the gateway.', why, `What you see is from ${fullTime(gateway.now())}. Trying again.`);
}

function faults({ problem, pool, devices }) {
  const details = h('a', { href: href('gateway') }, 'Details');
  return [
    problem && alert('bad', 'The gateway cannot save changes.',
      'Until it can, the states shown may be out of date, and a crash can lose queued messages. ', h('code', visible(problem))),
    pool.rejecting && alert('warn', 'The pool is rejecting evaluations.',
      'Devices that it has no room for read as not reporting. ', details),
    devices.total >= devices.max && alert('warn', 'New devices are refused.',
      'Forget some, or raise ', h('code', 'presence.max_devices'), '.'),
  ];
}
