// What surrounds every page: navigation, who is logged in, the state of the link, and alerts.

import { h, onAction, patch } from '../core/dom.js';
import { count, zonedClock } from '../core/format.js';
import { href } from '../core/route.js';
import { alerts } from './alerts.js';
import { action, badge, prose } from './bits.js';
import { attemptNow } from './dialog.js';

const sections = [
  ['', 'Overview'],
  ['devices', 'Devices'],
  ['incidents', 'Incidents'],
  ['maintenance', 'Maintenance'],
  ['uptime', 'Uptime'],
  ['roster', 'Roster'],
  ['sites', 'Sites'],
  ['clients', 'Clients'],
  ['gateway', 'Gateway'],
];
const parents = new Map([
  ['device', 'devices'],
  ['incident', 'incidents'],
]);

const fill = (id, ...children) => patch(document.getElementById(id), children);

export class Frame {
  #gateway;

  // The link to the devices leads back to the list as it was left.
  #lastList = href('devices');

  constructor(gateway) {
    this.#gateway = gateway;
    onAction(document.getElementById('user'), { logOut: () => attemptNow('log out', () => gateway.logOut()) });
    document.getElementById('skip').addEventListener('click', () => document.querySelector('main').focus());
  }

  render(path, title) {
    const gateway = this.#gateway;
    const inside = gateway.status && !gateway.loggedOut;
    if (path === 'devices') this.#lastList = location.hash;
    fill('pages', inside && this.#links(path));
    fill('clock', inside && h('span', { title: 'The gateway’s clock' }, zonedClock(gateway.now())));
    fill('link', (inside || gateway.trouble) && linkBadge(gateway));
    fill('user', inside && user(gateway.session));
    fill('alerts', alerts(gateway));
    document.body.classList.toggle('lost', Boolean(inside && gateway.trouble));
    const text = [inside && headline(gateway), title, 'rollcall'].filter(Boolean).join(' · ');
    if (document.title !== text) document.title = text;
  }

  #links(path) {
    const { session, status } = this.#gateway;
    const current = parents.get(path) ?? path;
    const open = status.incidents?.open;
    const link = ([to, label]) =>
      h(
        'a',
        { href: to === 'devices' && path !== to ? this.#lastList : href(to), 'aria-current': to === current && 'page' },
        label,
        to === 'incidents' && open > 0 && h('span.pill', count(open), h('span.unseen', ' open')),
      );
    const offered = { gateway: !session.confined, sites: Boolean(status.sites || status.remotes) };
    return sections.filter(([to]) => offered[to] ?? true).map(link);
  }
}

function linkBadge({ trouble, status }) {
  if (trouble) return badge('bad', 'Not live');
  return status.problem ? badge('bad', 'Not saving') : badge('good', 'Live');
}

// A browser that sends a Basic login has no session that it could end.
function user(session) {
  if (!session.user) return null;
  const role = session.role !== session.user && h('span.dim.role', ` · ${session.role}`);
  return [h('span.who', prose(session.user), role), session.csrfToken && action('logOut', 'Log out', { kind: 'small' })];
}

// Returns what a tab in the background should say.
function headline({ trouble, status }) {
  if (trouble) return 'Not live';
  if (status.problem) return 'Not saving';
  if (status.incidents?.open) return `${count(status.incidents.open)} open`;
  const { notReporting } = status.devices;
  return notReporting > 0 && `${count(notReporting)} down`;
}
