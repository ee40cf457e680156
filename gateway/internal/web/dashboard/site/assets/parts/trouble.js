// The cards that say what is wrong with the fleet, each leading to its devices.

import { h } from '../core/dom.js';
import { count, plural, reasonLabel } from '../core/format.js';
import { href } from '../core/route.js';
import { ago, at, bar, card, deviceLink, mark, name, note, toneOf } from './bits.js';

const mostOutages = 100;
const mostDuplicates = 5;

const down = (params) => href('', { state: 'not_reporting', ...params });

export function outagesCard(outages, now) {
  if (!outages.length) return null;
  const item = ({ hub, devices, since }) => h('li', { 'data-key': hub },
    h('a.outage', { href: down({ reason: 'hub_lost', hub, direct: hub ? '' : '1' }) },
      mark('bad'),
      h('span.who', hub ? name(hub) : 'A tool'),
      h('b', plural(devices, 'device')),
      h('span.dim', 'Lost at ', at(since, now), ', ', ago(since, now))));
  return card('Hub outages', { kind: 'outages', aside: outages.length > 1 && h('span.dim', count(outages.length)) },
    h('ul', outages.slice(0, mostOutages).map(item)),
    outages.length > mostOutages && note(`And ${count(outages.length - mostOutages)} smaller ones.`));
}

export function reasonsCard({ reasons, notReporting }) {
  const sorted = Object.entries(reasons).sort(([a, m], [b, n]) => n - m || (a < b ? -1 : 1));
  const item = ([reason, n]) => h('li', { 'data-key': reason },
    h('a.meter', { href: down({ reason }) }, h('span', reasonLabel(reason)), h('b', count(n)), bar(n / notReporting, toneOf({ reason }))));
  return card('Why not reporting', { kind: 'reasons' }, sorted.length ? h('ul', sorted.map(item)) : note('Every device is reporting.'));
}

export function duplicatesCard(duplicates, limit = mostDuplicates) {
  if (!duplicates.length) return null;
  const item = ({ client, addresses }) => h('li', { 'data-key': client }, deviceLink(client), h('div.dim', addresses.join(' and ')));
  return card('Duplicate ids', { kind: 'duplicates' },
    note('Two clients keep taking each of these ids from one another.'),
    h('ul', duplicates.slice(0, limit).map(item)),
    duplicates.length > limit && note(h('a', { href: href('gateway') }, `All ${count(duplicates.length)}`)));
}
