// The list of devices, with its search and filters.

import { currentCensus } from '../core/census.js';
import { h, patch } from '../core/dom.js';
import { rowFilter } from '../core/filter.js';
import { age, count, plural, reasonLabel, visible } from '../core/format.js';
import { amendRoute, href } from '../core/route.js';
import { isOrder } from '../core/view.js';
import { at, choices, deviceHref, mark, name, note, toneOf } from './bits.js';
import { VirtualGrid } from './virtual.js';

const states = [['All', undefined], ['Not reporting', 'not_reporting'], ['Reporting', 'reporting'], ['Flapping', 'flapping']];

export class DeviceList {
  #gateway;
  #search = h('input', {
    type: 'search', placeholder: 'Search id, hub or attribute', 'aria-label': 'Search devices', 'aria-keyshortcuts': '/',
    autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false',
  });
  #filters = h('div.filters');
  #empty = h('div.empty', { role: 'status' });
  #grid = new VirtualGrid('Devices', (row) => cells(row, this.#gateway.now()), (row) => location.assign(deviceHref(row.id)));
  #selected; // the filter and order of the rows, as text
  #opened = false; // a device was opened from here, and Back should return to its row

  constructor(gateway, render) {
    this.#gateway = gateway;
    this.element = h('section.card.list', { 'aria-label': 'Devices' },
      h('div.toolbar', h('div.search', { role: 'search' }, this.#search, h('kbd', { 'aria-hidden': 'true' }, '/')), this.#filters),
      this.#grid.element, this.#empty);
    this.#search.addEventListener('input', () => {
      amendRoute({ q: this.#search.value });
      render();
    });
    this.#search.addEventListener('keydown', (event) => {
      if (event.key !== 'ArrowDown' && event.key !== 'Enter') return;
      event.preventDefault();
      this.#grid.element.focus();
    });
    addEventListener('keydown', (event) => {
      if (event.key !== '/' || event.ctrlKey || event.metaKey || event.target === this.#search || !this.#search.offsetParent) return;
      event.preventDefault();
      this.#search.focus();
      this.#search.select();
    });
  }

  leave() {
    this.#grid.park();
    this.#opened = this.#grid.element.contains(document.activeElement);
  }

  render(params) {
    const { q = '', state, reason, hub, direct } = params;
    if (this.#search.value !== q) this.#search.value = q;
    const usual = state === 'not_reporting' ? 'newest' : 'name';
    const order = isOrder(params.sort) ? params.sort : usual;
    const found = this.#select({ q, state, reason, hub, direct }, order);

    const { devices } = this.#gateway;
    const { total } = currentCensus(this.#gateway);
    patch(this.#filters, filters(params),
      devices.loaded && h('span.found', found === total ? plural(total, 'device') : `${count(found)} of ${count(total)}`));
    patch(this.#grid.head, headings(params, order));
    patch(this.#empty, found === 0 && note(devices.loaded ? nothing(params) : 'Loading devices…'));
    this.#grid.draw();
    if (this.#opened) this.#grid.element.focus();
    this.#opened = false;
  }

  // Returns the number of rows.
  #select(filter, order) {
    const { devices } = this.#gateway;
    const key = JSON.stringify([filter, order]);
    const changed = key !== this.#selected;
    if (changed) devices.select(rowFilter(filter), order);
    // On a phone, the link that chose the filter may be a screen away.
    if (changed && this.#selected && document.activeElement !== this.#search) this.element.scrollIntoView({ block: 'nearest' });
    this.#selected = key;
    this.#grid.setRows(devices.view.rows, { rewind: changed });
    return devices.view.rows.length;
  }
}

function nothing({ q, state, reason, hub, direct }) {
  if (q || reason || hub || direct) return 'No device matches.';
  if (state === 'not_reporting') return 'Every device is reporting.';
  return state === 'flapping' ? 'No device is flapping.' : 'No devices.';
}

function filters(params) {
  const chip = (key, label, content) => params[key] && h('a.chip',
    { href: href('', { ...params, [key]: '' }), 'data-key': key, title: 'Remove this filter' },
    h('span.dim', label), content(params[key]), h('span', { role: 'img', 'aria-label': 'remove' }, '×'));
  return [
    choices('State', states.map(([label, state]) => [label, href('', { ...params, state, reason: '', sort: '' }), state === params.state])),
    chip('hub', 'Hub', name),
    chip('direct', 'Hub', () => 'none'),
    chip('reason', 'Reason', (reason) => visible(reasonLabel(reason))),
  ];
}

function headings(params, order) {
  const heading = (kind, content, sorted) => h(`div.${kind}`, { role: 'columnheader', 'aria-sort': sorted }, content);
  const sortBy = (sort, label) => h('a', { href: href('', { ...params, sort }) }, label);
  return [
    heading('id', sortBy('name', 'Device'), order === 'name' && 'ascending'),
    heading('state', 'State'),
    heading('since', sortBy(order === 'newest' ? 'oldest' : 'newest', 'Since'), { newest: 'descending', oldest: 'ascending' }[order]),
    heading('for', 'For'),
    heading('via', 'Hub'),
    heading('attributes', 'Attributes'),
  ];
}

function cells(row, now) {
  const cell = (kind, ...content) => h(`div.${kind}`, { role: 'gridcell' }, content);
  const tone = toneOf(row);
  return [
    cell('id', mark(tone), h('a', { href: deviceHref(row.id), tabindex: -1, title: visible(row.id) }, name(row.id))),
    cell(`state.${tone}`, row.isReporting ? 'Reporting' : [h('span.unseen', 'Not reporting: '), reasonLabel(row.reason)],
      row.flapping && h('span.tag', 'flapping')),
    cell('since', at(row.since, now)),
    cell('for', age(now - row.since)),
    cell('via', row.via && name(row.via)),
    cell('attributes', row.attributes && name(row.attributes.slice(0, 120))),
  ];
}
