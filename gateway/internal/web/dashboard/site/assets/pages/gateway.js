// The gateway's own state: its channels, and each part beside its limits.

import { apiURL } from '../core/api.js';
import { h, onAction, patch } from '../core/dom.js';
import { age, bytes, count, plural, sentence } from '../core/format.js';
import { href } from '../core/route.js';
import { action, ago, at, badge, card, download, facts, meter, name, note, pageTitle, table } from '../parts/bits.js';
import { channelVerdict, poolCard, storageVerdict, uplinkCard } from '../parts/health.js';
import { listenerFacts } from '../parts/welcome.js';

export class GatewayPage {
  title = 'Gateway';
  element = h('div.page.narrow.gateway');

  #gateway;

  // This holds the outcome of each channel's test by its name. One that is under way has none yet.
  #tests = new Map();

  constructor(gateway) {
    this.#gateway = gateway;
    onAction(this.element, { test: ({ id }) => this.#test(id) });
  }

  leave() {
    this.#tests.clear();
  }

  render() {
    const gateway = this.#gateway;
    const { status, session } = gateway;
    if (session.confined) {
      patch(this.element, pageTitle('Gateway'), note('Your login sees only its own devices, and nothing of the gateway itself.'));
      return;
    }
    const now = gateway.now();
    patch(
      this.element,
      pageTitle(
        'Gateway',
        h('span.dim', `Version ${status.version} · running for ${age(now - Date.parse(status.started))} · counts are since its start`),
        gateway.may('GET', 'backup') && download(apiURL('backup'), 'Download a backup'),
      ),
      this.#channelsCard(status, now),
      h('div.cards', poolCard(status.pool, now), status.uplink && uplinkCard(status.uplink, now), brokerCard(status), storageCard(status, now)),
    );
  }

  async #test(channel) {
    this.#tests.set(channel, undefined);
    this.#gateway.render();
    const sent = this.#gateway.change('POST', apiURL(`notify/${encodeURIComponent(channel)}/test`));
    this.#tests.set(channel, await sent.catch((error) => ({ delivered: false, answer: error.message })));
    this.#gateway.render();
  }

  #channelsCard({ channels = [], deadman }, now) {
    const rows = channels.map((channel) => this.#channelRow(channel, now));
    return card(
      'Notification channels',
      { kind: 'channels' },
      rows.length
        ? table(['Channel', 'State', 'Last sent', '#Waiting', '#Sent', '#Lost', '#'], rows)
        : note('Nobody is notified. Add a ', h('code', '[[notify]]'), ' entry to the config, and name it in ', h('code', '[[alerts]]'), '.'),
      deadman && deadmanNote(deadman, now),
    );
  }

  #channelRow(channel, now) {
    const id = channel.name;
    const outcome = this.#tests.get(id);
    const testing = this.#tests.has(id) && !outcome;
    return [
      [name(id), h('span.dim', ` ${channel.type}`)],
      [
        channelVerdict(channel),
        channel.error && h('p.note.bad', sentence(channel.error), channel.failingSince && [' Since ', at(channel.failingSince, now), '.']),
        outcome &&
          h('p.note', { role: 'status' }, h('b', outcome.delivered ? 'The test was delivered. ' : 'The test failed. '), sentence(outcome.answer)),
      ],
      channel.lastSent ? ago(channel.lastSent, now) : '–',
      count(channel.waiting),
      count(channel.sent),
      count(channel.refused + channel.dropped),
      this.#gateway.may('POST', 'notify/{name}/test') && action('test', testing ? 'Testing…' : 'Test', { id, kind: 'small', disabled: testing }),
    ];
  }
}

function deadmanNote({ lastPing, error }, now) {
  const last = lastPing ? ['Last ping ', ago(lastPing, now), '. '] : 'No ping yet. ';
  return note('Dead man’s switch: ', error ? badge('warn', 'Not pinging') : badge('good', 'Pinging'), ' ', last, error && sentence(error));
}

function brokerCard({ broker, listeners }) {
  if (!listeners.length) return null;
  const refusals = broker.refusals.filter((refusal) => refusal.count > 0);
  return card(
    'MQTT',
    { aside: h('a', { href: href('clients') }, 'Refused clients') },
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
    ),
    listenerFacts(listeners),
  );
}

function storageCard(status, now) {
  const { storage, devices, storeId, outageArchive } = status;
  return card(
    'Storage',
    { aside: storageVerdict(status) },
    meter('Devices', devices.total + devices.retired, devices.max),
    facts(
      ['Database', bytes(storage.bytes)],
      ['Outages', outageArchive && [`${bytes(outageArchive.bytes)}, since `, at(outageArchive.since, now)]],
      ['Commits', storage.commits],
      ['Failed commits', storage.failures],
      ['Waiting for a commit', plural(storage.backlog, 'change')],
      ['Store id', name(storeId)],
    ),
  );
}
