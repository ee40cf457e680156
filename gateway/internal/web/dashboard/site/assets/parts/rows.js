// The table of devices.

import { h } from '../core/dom.js';
import { age, pairs, reasonLabel, visible } from '../core/format.js';
import { href } from '../core/route.js';
import { at, deviceLink, labelLinks, mark, name, toneOf } from './bits.js';
import { refined } from './filters.js';

// Selected is a Set of ids, or undefined for a user who can do nothing with a selection.
export function deviceTable(records, { sort, selected, now, sortable = true }) {
  const order = sortable && (sort ?? '');
  const all = records.every((record) => selected?.has(record.device));
  const head = h(
    'tr',
    selected && h('th.pick', checkbox('pickAll', undefined, 'Select this page', all)),
    sortHeading('state', 'State', order, '', ''),
    sortHeading('id', 'Device', order, 'name', '-name'),
    sortHeading('since', 'Since', order, '-since', 'since'),
    h('th.labels', { scope: 'col' }, 'Labels'),
    h('th.via', { scope: 'col' }, 'Hub'),
    h('th.attributes', { scope: 'col' }, 'Attributes'),
  );
  return h(
    sortable ? 'table.devices' : 'table.devices.fixed-order',
    h('thead', head),
    h(
      'tbody',
      records.map((record) => row(record, selected, now)),
    ),
  );
}

// The heading leads to the first order, and from there to the second. Current is false if there is no choice.
function sortHeading(kind, label, current, first, second) {
  if (current === false) return h(`th.${kind}`, { scope: 'col' }, label);
  const direction = current.startsWith('-') ? 'descending' : 'ascending';
  const link = h('a', { href: refined({ sort: current === first ? second : first }) }, label);
  return h(`th.${kind}`, { scope: 'col', 'aria-sort': [first, second].includes(current) && direction }, link);
}

function checkbox(handler, id, label, checked) {
  return h('label', h('input', { type: 'checkbox', 'data-action': handler, 'data-id': id, 'aria-label': label, checked }));
}

function row(record, selected, now) {
  const id = record.device;
  const seen = record.reason !== 'never_seen';
  return h(
    'tr',
    { 'data-key': id },
    selected && h('td.pick', checkbox('pick', id, `Select ${visible(id)}`, selected.has(id))),
    state(record),
    h('td.id', deviceLink(id, record.name)),
    h('td.since', seen && [age(now - Date.parse(record.since)), ' ', h('span.dim', at(record.since, now))]),
    h('td.labels', labelLinks(record.labels)),
    h('td.via', record.via && h('a', { href: href('devices', { hub: record.via }), title: 'Only the devices of this hub' }, name(record.via))),
    h(
      'td.attributes',
      h(
        'div',
        pairs(record.attributes).map((pair) => [name(pair.slice(0, 120)), ' ']),
      ),
    ),
  );
}

function state(record) {
  if (record.forgotten) return h('td.state.idle', mark('idle'), 'Forgotten');
  const tone = toneOf(record);
  return h(
    `td.state.${tone}`,
    mark(tone),
    record.isReporting ? 'Reporting' : [h('span.unseen', 'Not reporting: '), reasonLabel(record.reason)],
    record.flapping && h('span.tag.warn', 'flapping'),
    record.retired && h('span.tag', 'retired'),
  );
}

// Lets the arrow keys go from one device's link to the next.
export function moveByArrows(event) {
  const step = { ArrowDown: 'nextElementSibling', ArrowUp: 'previousElementSibling' }[event.key];
  const link = step && event.target.closest('tbody tr')?.[step]?.querySelector('.id a');
  if (!link) return;
  event.preventDefault();
  link.focus();
}
