// Uptime over a range of days, for the fleet or part of it.

import { apiURL } from '../core/api.js';
import { h, patch } from '../core/dom.js';
import { duration, percent, plural } from '../core/format.js';
import { Resource } from '../core/resource.js';
import { href } from '../core/route.js';
import { card, choices, deviceLink, failure, note, table } from '../parts/bits.js';
import { dayColumns, uptimeTotals } from '../parts/days.js';

const ranges = [['Last 30 days', undefined], ['This month', 'this'], ['Last month', 'last']];
const mostListed = 25;

// The report has a row for each device, which is too much to ask for often.
const maxAge = 300_000;

const csvLink = (selector, query, text) => h(selector, { href: apiURL('uptime', { ...query, format: 'csv' }), download: '' }, text);

export class UptimePage {
  title = 'Uptime';

  #uptime;
  #ranges = h('div');
  #report = h('div.stack');
  #fields = {
    from: h('input', { type: 'date' }),
    to: h('input', { type: 'date' }),
    match: h('input', { type: 'text', placeholder: 'pump-*', autocapitalize: 'off', spellcheck: 'false' }),
  };
  #query; // as drawn
  #drawn = [];

  constructor(gateway, render) {
    this.#uptime = new Resource(gateway, render);
    const { from, to, match } = this.#fields;
    const form = h('form', h('label', 'From', from), h('label', 'To', to), h('label', 'Devices', match), h('button', 'Show'));
    form.addEventListener('submit', (event) => {
      event.preventDefault();
      const month = from.value || to.value ? '' : this.#query.month;
      location.assign(href('uptime', { month, from: from.value, to: to.value, match: match.value.trim() }));
    });
    this.element = h('div.page.uptime',
      h('header.title', h('h1', 'Uptime'), csvLink('a.button', { month: 'last' }, 'Download last month as CSV')),
      h('div.range', this.#ranges, form), this.#report);
  }

  leave() {
    this.#uptime.clear();
  }

  render({ month, from, to, match }) {
    const query = { month, from, to, match };
    const url = apiURL('uptime', query);
    this.#uptime.want(url, maxAge);
    const { value, error } = this.#uptime;
    const inputs = [url, value, error];
    if (inputs.every((input, i) => input === this.#drawn[i])) return;
    if (url !== this.#drawn[0]) {
      for (const [key, field] of Object.entries(this.#fields)) field.value = query[key] ?? '';
    }
    this.#drawn = inputs;
    this.#query = query;

    patch(this.#ranges, choices('Range', ranges.map(([label, m]) => [label, href('uptime', { month: m, match }), m === month && !from && !to])));
    patch(this.#report, error && h('div.card', failure('load the report', error)), value ? report(value, query) : !error && note('Loading…'));
  }
}

function report(uptime, query) {
  const range = `${uptime.from} to ${uptime.to}`;
  if (!uptime.devices.length) return card(range, {}, note(query.match ? 'No device matches in this range.' : 'No device had been seen by then.'));
  const worst = uptime.devices.filter((d) => d.down > 0).sort((a, b) => a.percent - b.percent || b.down - a.down);
  const downloads = h('span.links', csvLink('a', query, 'CSV by device'), csvLink('a', { ...query, by: 'day' }, 'CSV by day'));
  const row = (d) => [deviceLink(d.device), percent(d.percent, 3), duration(d.down), duration(d.unknown)];
  return [
    card(`${plural(uptime.devices.length, 'device')}, ${range}`, { aside: downloads }, uptimeTotals(uptime.fleet), dayColumns(uptime),
      note('Times are summed over the devices. While the gateway is down or cannot tell, time is unknown and does not count against them.')),
    card('Lowest uptime', { kind: 'worst', aside: worst.length > mostListed && h('span.dim', `${mostListed} of ${plural(worst.length, 'device')} with downtime`) },
      worst.length ? table(['Device', 'Uptime', 'Down', 'Unknown'], worst.slice(0, mostListed).map(row)) : note('No device had any downtime.')),
  ];
}
