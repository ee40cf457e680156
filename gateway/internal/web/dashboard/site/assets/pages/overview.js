// The first page. It tells what needs a person now, then how the fleet is doing, and why.

import { apiURL } from '../core/api.js';
import { h, patch } from '../core/dom.js';
import { count, percent, plural } from '../core/format.js';
import { Hold } from '../core/hold.js';
import { Resource } from '../core/resource.js';
import { href } from '../core/route.js';
import { badge, card, facts, loaded, mark, name } from '../parts/bits.js';
import { channelVerdict, poolVerdict, remoteVerdict, sitesVerdict, storageVerdict, uplinkVerdict } from '../parts/health.js';
import { byUrgency, IncidentList } from '../parts/incidents.js';
import { Trend } from '../parts/trend.js';
import { latestLossesCard, lostHubsCard, reasonsCard } from '../parts/trouble.js';
import { welcome } from '../parts/welcome.js';

const mostIncidents = 5;
const mostLosses = 8;

// The most urgent incidents are picked from this many of the latest.
const consideredIncidents = 100;

export class OverviewPage {
  title = '';

  #gateway;
  #incidents;
  #windows;
  #losses;
  #list;
  #trend;
  #summary;
  #attention = h('div.stack');
  #counts = h('div.counts');
  #cards = h('div.thirds');
  #hold = new Hold(this.#cards, '.losses');

  constructor(gateway) {
    this.#gateway = gateway;
    this.#incidents = new Resource(gateway);
    this.#windows = new Resource(gateway);
    this.#losses = new Resource(gateway);
    this.#list = new IncidentList(gateway, this.#attention);
    this.#trend = new Trend(gateway);
    this.#summary = h('div.card.fleet', this.#counts, this.#trend.element);
    this.element = h('div.page', h('h1.unseen', 'Overview'), this.#attention, this.#summary, this.#cards);
  }

  leave() {
    this.#list.release();
    this.#hold.release();
  }

  render(params) {
    const { status, session } = this.#gateway;
    const now = this.#gateway.now();
    const open = this.#incidents.want(apiURL('incidents', { state: 'unresolved', limit: consideredIncidents }), 2000);
    const empty = status.devices.total + status.devices.retired === 0 && !session.confined;
    this.#summary.hidden = empty;
    this.#cards.hidden = empty;
    patch(this.#attention, (!empty || open?.incidents.length > 0) && this.#incidentsCard(), empty && welcome(status));
    if (empty) return;

    // A search goes through every record, so it is not repeated while there is nothing to find.
    const allWell = status.devices.notReporting === 0 && this.#losses.value?.total === 0;
    const maxAge = this.#hold.active || allWell ? Infinity : 3000;
    const losses = this.#losses.want(apiURL('search', { state: 'not_reporting', limit: mostLosses }), maxAge);
    patch(this.#counts, counts(status.devices));
    this.#trend.render(params);
    patch(
      this.#cards,
      h('div.stack', latestLossesCard(losses, now)),
      h('div.stack', lostHubsCard(status.outages, now), reasonsCard(status.devices)),
      !session.confined && h('div.stack', healthCard(status)),
    );
  }

  #incidentsCard() {
    const now = this.#gateway.now();
    const windows = this.#windows.want(apiURL('maintenance'), 15_000)?.windows ?? [];
    const running = windows.filter(({ from, to }) => Date.parse(from) <= now && now < Date.parse(to)).length;
    const aside = h(
      'span.links',
      h('a', { href: href('maintenance') }, running ? `Maintenance: ${plural(running, 'window')} now` : 'Maintenance'),
      h('a', { href: href('incidents', { state: 'resolved' }) }, 'Past incidents'),
    );
    const draw = ({ incidents }) => {
      const { open = 0, acknowledged = 0 } = this.#gateway.status.incidents ?? {};
      const all = h('a', { href: href('incidents') }, `All ${count(Math.max(open + acknowledged, incidents.length))} incidents`);
      return [
        this.#list.draw(incidents.toSorted(byUrgency).slice(0, mostIncidents)) || h('p.calm', mark('good'), 'No open incident.'),
        incidents.length > mostIncidents && h('p.note', all),
      ];
    };
    return card('Needs attention', { kind: 'attention', aside }, loaded(this.#incidents, 'the incidents', draw));
  }
}

function counts({ total, reporting, notReporting, flapping, reasons }) {
  const tile = (state, tone, label, n, detail) =>
    h(
      `a.count.${n ? tone : 'idle'}`,
      { href: href('devices', { state }), 'data-key': state },
      h('span.label', mark(n ? tone : 'idle'), label),
      h('b', count(n)),
      h('span.dim', detail),
    );
  const share = (n) => (total > 0 ? `${percent((100 * n) / total, 1)} of ${count(total)}` : 'No devices');
  return [
    tile('reporting', 'good', 'Reporting', reporting, share(reporting)),
    tile('not_reporting', 'bad', 'Not reporting', notReporting, reasons.never_seen ? `${count(reasons.never_seen)} never seen` : share(notReporting)),
    tile('flapping', 'warn', 'Flapping', flapping, flapping ? 'Keep dropping' : 'All steady'),
  ];
}

function healthCard(status) {
  const { pool, uplink, channels = [], remotes = [], sites, duplicates, broker } = status;
  const refused = broker.refusals.reduce((sum, refusal) => sum + refusal.count, 0);
  const clients = (n, text) => n > 0 && h('a', { href: href('clients') }, badge('warn', text));
  return card(
    'Gateway',
    { kind: 'health', aside: h('a', { href: href('gateway') }, 'Details') },
    facts(
      ['Storage', storageVerdict(status)],
      ['Pool', poolVerdict(pool)],
      ['Uplink', uplink && uplinkVerdict(uplink)],
      ...remotes.map((remote) => [['Remote ', name(remote.name)], h('a', { href: href('sites') }, remoteVerdict(remote))]),
      ['Sites', sites && h('a', { href: href('sites') }, sitesVerdict(sites))],
      ...channels.map((channel) => [['Channel ', name(channel.name)], channelVerdict(channel)]),
      ['Notifications', !channels.length && badge('idle', 'No channel')],
      ['Clients', clients(refused, plural(refused, 'refusal'))],
      ['Duplicate ids', clients(duplicates.length, count(duplicates.length))],
    ),
  );
}
