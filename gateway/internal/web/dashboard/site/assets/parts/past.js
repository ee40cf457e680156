// One device's uptime and outages, over any range of days.

import { apiURL } from '../core/api.js';
import { h, onAction, patch } from '../core/dom.js';
import { count, duration, reasonLabel } from '../core/format.js';
import { Resource } from '../core/resource.js';
import { action, at, deviceLink, loaded, note, table } from './bits.js';
import { dayColumns, uptimeTotals } from './days.js';
import { chosenRange, RangePicker } from './range.js';

const firstOutages = 10;
const mostOutages = 1000;

export class Past {
  #gateway;
  #uptime;
  #outages;
  #range = new RangePicker();
  #header = h('header');
  #body = h('div');
  #limit = firstOutages;

  element = h('section.card.past', this.#header, this.#range.element, this.#body);

  constructor(gateway) {
    this.#gateway = gateway;
    this.#uptime = new Resource(gateway);
    this.#outages = new Resource(gateway);
    onAction(this.element, {
      moreOutages: () => {
        this.#limit *= 10;
        gateway.render();
      },
    });
  }

  clear() {
    this.#uptime.clear();
    this.#outages.clear();
    this.#limit = firstOutages;
  }

  render(params) {
    const range = chosenRange(params, this.#gateway);
    const query = { device: params.id, from: range.from, to: range.to, tz: range.tz };
    const days = { ...query, by: 'day', detail: 'true' };
    this.#uptime.want(apiURL('uptime', days), 15_000);
    this.#outages.want(apiURL('outages', { ...query, limit: this.#limit }), 5000);

    const csv = (path, of, label) => h('a', { href: apiURL(path, { ...of, format: 'csv' }), download: '' }, label);
    patch(this.#header, h('h2', 'Uptime and outages'), h('span.links', csv('uptime', days, 'Days as CSV'), csv('outages', query, 'Outages as CSV')));
    this.#range.render(range);
    patch(
      this.#body,
      h(
        'div',
        loaded(this.#uptime, 'its uptime', (uptime) => [uptimeTotals(uptime.fleet), dayColumns(uptime)]),
      ),
      h(
        'div.outages',
        loaded(this.#outages, 'its outages', (page) => this.#list(page)),
      ),
    );
  }

  #list({ outages, next }) {
    if (!outages.length) return note('No outage in this range.');
    const now = this.#gateway.now();
    const row = ({ start, end, seconds, reason, via, count: folded, planned }) => [
      at(start, now),
      end ? at(end, now) : 'Not yet',
      [reasonLabel(reason), via && [' via ', deviceLink(via)], folded > 1 && ` (${count(folded)} outages)`, planned > 0 && h('span.tag', 'planned')],
      duration(seconds),
    ];
    const more = this.#limit < mostOutages ? action('moreOutages', 'Show more', { kind: 'small' }) : note('The CSV file has the rest.');
    return [table(['Went down', 'Came back', 'Cause', '#Length'], outages.map(row)), next && more];
  }
}
