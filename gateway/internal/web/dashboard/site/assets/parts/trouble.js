// The cards that say what is wrong with the fleet, each leading to its devices.

import { h } from '../core/dom.js';
import { count, plural, reasonLabel } from '../core/format.js';
import { href } from '../core/route.js';
import { ago, bar, card, deviceLink, mark, name, note, toneOf } from './bits.js';

const mostHubs = 5;

const down = (params) => href('devices', { state: 'not_reporting', ...params });

// Lists the hubs that are still away. One that is back has left the list, whatever it left behind.
export function lostHubsCard(hubs, now) {
  if (!hubs.length) return null;
  const item = ({ hub, devices, since }) =>
    h(
      'li',
      { 'data-key': hub },
      h(
        'a.entry',
        { href: down({ reason: 'hub_lost', hub }) },
        mark('bad'),
        h('span', hub ? name(hub) : 'A tool'),
        h('span.dim', `${plural(devices, 'device')}, `, ago(since, now)),
      ),
    );
  const more = hubs.length > mostHubs && note(h('a', { href: down({ reason: 'hub_lost' }) }, `And ${count(hubs.length - mostHubs)} more`));
  return card('Hubs that are away', { kind: 'hubs' }, h('ul', hubs.slice(0, mostHubs).map(item)), more);
}

export function latestLossesCard(found, now) {
  const lost = found?.devices.filter((record) => toneOf(record) !== 'idle') ?? [];
  const item = (record) =>
    h(
      'li.entry',
      { 'data-key': record.device },
      mark(toneOf(record)),
      deviceLink(record.device, record.name),
      h('span.dim', `${reasonLabel(record.reason)}, `, ago(record.since, now)),
    );
  const aside = found?.total > 0 && h('a', { href: down() }, 'Show all');
  return card('Latest losses', { kind: 'losses', aside }, lost.length ? h('ul', lost.map(item)) : note(found ? 'None.' : 'Loading…'));
}

export function reasonsCard({ reasons, notReporting }) {
  const sorted = Object.entries(reasons).sort(([a, m], [b, n]) => n - m || a.localeCompare(b));
  const item = ([reason, n]) => {
    const share = bar(n / notReporting, toneOf({ reason }));
    return h('li', { 'data-key': reason }, h('a.meter', { href: down({ reason }) }, h('span', reasonLabel(reason)), h('b', count(n)), share));
  };
  return card('Why not reporting', { kind: 'reasons' }, sorted.length ? h('ul', sorted.map(item)) : note('Every device is reporting.'));
}
