// The gateway's own state: each part beside its limits, and the clients it ignored.

import { h, patch } from '../core/dom.js';
import { age, bytes, count, plural } from '../core/format.js';
import { ago, badge, card, facts, meter, name, note, table } from '../parts/bits.js';
import { poolCard, uplinkCard } from '../parts/health.js';
import { duplicatesCard } from '../parts/trouble.js';
import { listenerFacts } from '../parts/welcome.js';

const whyIgnored = {
  assigned_id: 'It gave no client id',
  home_assistant: 'Its will is Home Assistant’s',
  ignore_clients: 'Its id is in ignore_clients',
  role: 'It is an observer or admin',
};

export class GatewayPage {
  title = 'Gateway';
  element = h('div.page.gateway');

  #gateway;

  constructor(gateway) {
    this.#gateway = gateway;
  }

  leave() {}

  render() {
    const { status } = this.#gateway;
    const { pool, uplink } = status;
    const now = this.#gateway.now();
    patch(this.element,
      h('header.title', h('h1', 'Gateway'),
        h('span.dim', `Version ${status.version} · running for ${age(now - Date.parse(status.started))} · counts are since its start`)),
      h('div.cards',
        poolCard(pool, poolFacts(pool)),
        brokerCard(status),
        storageCard(status),
        uplink && uplinkCard(uplink, now, ['Centre', name(uplink.url)], ['Site', name(uplink.site)],
          ['Forwarded', uplink.forwarded], ['Received', uplink.received], ['Refused by the centre', uplink.refused],
          ['Expired in the spool', uplink.expired])),
      duplicatesCard(status.duplicates, Infinity),
      toolsCard(status.tools, now));
  }
}

function poolFacts({ running, minWorkers, maxBlockedPerDevice, completed, rejected }) {
  const by = (limit, n) => [['Rejected by ', h('code', limit)], n];
  return facts(
    ['Running tasks', running],
    ['Minimum of workers', minWorkers],
    ['Limit of blocked tasks per device', maxBlockedPerDevice || 'No limit'],
    ['Evaluated', completed],
    by('max_queued', rejected.maxQueued),
    by('max_blocked', rejected.maxBlocked),
    by('max_blocked_per_device', rejected.maxBlockedPerDevice),
    ['Rejected for queued attributes', rejected.maxAttributeBytes]);
}

function brokerCard({ broker, listeners }) {
  const refusals = (broker.refusals ?? []).filter((refusal) => refusal.count > 0);
  return card('MQTT', {},
    broker.maxConnections > 0 ? meter('Connections', broker.connections, broker.maxConnections) : facts(['Connections', broker.connections]),
    facts(
      ['Sessions', broker.sessions],
      ['Messages received', broker.received],
      ['Messages sent', broker.sent],
      ['Messages dropped', broker.dropped],
      ['Messages throttled', broker.throttled],
      ['Slowest subscriber’s lag in seq', broker.subscriberLag],
      ['Stale unbinds', broker.staleUnbinds],
      ['Duplicate ids', broker.duplicateIds],
      ...refusals.map(({ kind, count: n }) => [['Refused: ', h('code', kind)], n]),
      ['Refusals', refusals.length === 0 && count(0)]),
    listenerFacts(listeners));
}

function storageCard({ storage, devices, problem, storeId }) {
  return card('Storage', { aside: problem ? badge('bad', 'Writes fail') : badge('good', 'Saving') },
    meter('Devices', devices.total, devices.max),
    facts(
      ['File size', bytes(storage.bytes)],
      ['Commits', storage.commits],
      ['Failed commits', storage.failures],
      ['Waiting for a commit', plural(storage.backlog, 'change')],
      ['Sequence number', storage.seq],
      ['Store id', name(storeId)]));
}

function toolsCard(tools, now) {
  const row = (tool) => [
    name(tool.client), whyIgnored[tool.why] ?? tool.why, tool.user ? name(tool.user) : '–', name(tool.address),
    tool.connected ? badge('good', 'Connected') : badge('idle', 'Gone'), ago(tool.time, now),
  ];
  return card('Clients ignored as tools', { kind: 'tools' },
    note('A tool gets no presence record. If one of these is a device, give it a client id of its own.'),
    tools.length ? table(['Client', 'Why', 'User', 'Address', 'State', 'Last connected'], tools.map(row)) : note('None so far.'));
}
