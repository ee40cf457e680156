// The first page: counts, the chart, what is wrong, and the list.

import { currentCensus } from '../core/census.js';
import { h, patch } from '../core/dom.js';
import { count, percent, plural } from '../core/format.js';
import { href } from '../core/route.js';
import { mark } from '../parts/bits.js';
import { poolCard, uplinkCard } from '../parts/health.js';
import { DeviceList } from '../parts/list.js';
import { Trend } from '../parts/trend.js';
import { duplicatesCard, outagesCard, reasonsCard } from '../parts/trouble.js';
import { welcome } from '../parts/welcome.js';

export class FleetPage {
  title = '';

  #gateway;
  #trend;
  #list;
  #fleet;
  #welcome = h('div');
  #counts = h('div.counts');
  #urgent = h('div.urgent');
  #side = h('div.side');

  constructor(gateway, render) {
    this.#gateway = gateway;
    this.#trend = new Trend(gateway, render);
    this.#list = new DeviceList(gateway, render);
    this.#fleet = h('div.fleet', h('h1.unseen', 'Devices'),
      h('div.card.summary', this.#counts, this.#trend.element), this.#list.element, h('div.beside', this.#urgent, this.#side));
    this.element = h('div.page', this.#welcome, this.#fleet);
  }

  leave() {
    this.#list.leave();
  }

  render(params) {
    const { status } = this.#gateway;
    const census = currentCensus(this.#gateway);
    const empty = census.total === 0 && status.devices.total === 0;
    this.#fleet.hidden = empty;
    patch(this.#welcome, empty && welcome(status));
    if (empty) return;

    const now = this.#gateway.now();
    patch(this.#counts, counts(census, params));
    patch(this.#urgent, outagesCard(census.outages, now), duplicatesCard(status.duplicates));
    patch(this.#side, poolCard(status.pool), uplinkCard(status.uplink, now), reasonsCard(census));
    this.#trend.render(params, census);
    this.#list.render(params);
  }
}

function counts({ total, reporting, notReporting, flapping, outages }, params) {
  const tile = (state, tone, label, n, detail) => h(`a.count.${n ? tone : 'idle'}`,
    { href: href('', { state, window: params.window }), 'data-key': state },
    h('span.label', mark(n ? tone : 'idle'), label), h('b', count(n)), h('span.dim', detail));
  const behindHubs = outages.reduce((sum, outage) => sum + outage.devices, 0);
  return [
    tile('reporting', 'good', 'Reporting', reporting, total > 0 && `${percent((100 * reporting) / total, 1)} of ${count(total)}`),
    tile('not_reporting', 'bad', 'Not reporting', notReporting,
      behindHubs ? `${count(behindHubs)} in ${plural(outages.length, 'outage')}` : 'No hub outage'),
    tile('flapping', 'warn', 'Flapping', flapping, flapping ? 'Keep dropping' : 'All steady'),
  ];
}
