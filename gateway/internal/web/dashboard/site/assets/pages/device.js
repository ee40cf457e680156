// One device, and why it reads as it does.

import { apiURL, deviceURL, exactIntegers } from '../core/api.js';
import { h, patch } from '../core/dom.js';
import { age, attributeText, capital, duration, plural, setting, visible } from '../core/format.js';
import { Resource } from '../core/resource.js';
import { href } from '../core/route.js';
import { ago, at, badge, card, deviceLink, facts, failure, mark, name, note, stateLabel, toneOf } from '../parts/bits.js';
import { dayColumns, uptimeTotals } from '../parts/days.js';
import { ForgetDialog } from '../parts/forget.js';
import { timeline } from '../parts/timeline.js';

const longHistory = 200;
const shortHistory = 20; // what comes with the device

const deadlineLabels = {
  heartbeat: 'Heartbeat times out', lease: 'Lease expires', grace: 'Offline grace ends',
  retry: 'Evaluated again', flapping: 'Flapping is reviewed',
};

export class DevicePage {
  title = '';

  #gateway;
  #device;
  #history;
  #uptime;
  #body = h('div.device');
  #dialog;
  #id;
  #forgotten; // the id last forgotten from here

  constructor(gateway, render) {
    this.#gateway = gateway;
    this.#device = new Resource(gateway, render, { reviver: exactIntegers });
    this.#history = new Resource(gateway, render, { reviver: exactIntegers });
    this.#uptime = new Resource(gateway, render);
    this.#dialog = new ForgetDialog((id) => {
      this.#forgotten = id;
      render();
    });
    this.element = h('div.page', this.#body, this.#dialog.element);
    this.#body.addEventListener('click', (event) => event.target.closest('.forget') && this.#dialog.open(this.#id));
  }

  leave() {
    this.#dialog.element.close();
    this.#clear();
  }

  render({ id = '', history }) {
    if (id !== this.#id) this.leave();
    this.#id = id;
    this.title = visible(id);
    const { devices } = this.#gateway;
    const row = devices.get(id);
    if (!id || (devices.loaded && !row)) {
      this.#clear();
      patch(this.#body, heading(id), h('div.card', note(id === this.#forgotten ? 'It has been forgotten.' : 'The gateway has no record of this device.')));
      return;
    }

    // The stream tells of a new record; the rest, such as when it was heard, takes asking.
    const maxAge = (seq) => (row?.seq > seq ? 300 : 5000);
    this.#device.want(deviceURL(id), maxAge(this.#device.value?.record.seq));
    this.#uptime.want(apiURL('uptime', { device: id, by: 'day' }), 30_000);
    if (history) this.#history.want(deviceURL(id, '/history', { limit: longHistory }), maxAge(this.#history.value?.history[0].seq));
    else this.#history.clear();

    const { value, error } = this.#device;
    const problem = error && !this.#gateway.trouble && h('div.card', failure(value ? 'refresh this page' : 'load the device', error));
    patch(this.#body, heading(id, value?.record), problem, value ? this.#details(value) : !error && note('Loading…'));
  }

  #clear() {
    for (const resource of [this.#device, this.#history, this.#uptime]) resource.clear();
  }

  #details(device) {
    const now = this.#gateway.now();
    const id = this.#id;
    const history = this.#history.value?.history ?? device.history;
    const older = !this.#history.value && history.length >= shortHistory && h('a', { href: href('device', { id, history: 'long' }) }, 'Show more');
    return [
      verdict(device, now, this.#gateway.devices.census.behind(id)),
      h('div.split', { 'data-key': 'details' },
        h('div.stack', uptimeCard(id, this.#uptime), card('Timeline', { aside: older }, timeline(history, now))),
        h('div.stack', recordCard(device, now), bindingsCard(device), ruleCard(device.rule), attributesCard(device.record))),
    ];
  }
}

function heading(id, record) {
  return h('header.title',
    h('h1', h('a.dim', { href: href('') }, 'Devices'), h('span.dim', { 'aria-hidden': 'true' }, ' / '), name(id)),
    record && !record.isBound && h('button.forget', { type: 'button' }, 'Forget…'));
}

function verdict({ record, explanation, duplicate, deadlines }, now, behind) {
  const tone = toneOf(record);
  const deadline = ({ kind, at: time }) => h('p', mark('idle'), deadlineLabels[kind] ?? capital(kind),
    ` in ${duration((Date.parse(time) - now) / 1000)}, at `, at(time, now));
  return h(`section.card.verdict.${tone}`, { 'data-key': 'verdict' },
    h('h2', mark(tone), h('span', `${stateLabel(record)} for ${age(now - Date.parse(record.since))}`),
      h('span.dim', 'since ', at(record.since, now)), record.flapping && badge('warn', 'Flapping')),
    h('p.explanation', visible(explanation)),
    duplicate && h('p', mark('warn'), `Duplicate id: ${duplicate.addresses.join(' and ')} both use it.`),
    deadlines.map(deadline),
    record.reason === 'hub_lost' && record.via && h('p',
      h('a', { href: href('', { state: 'not_reporting', reason: 'hub_lost', hub: record.via }) }, 'All devices lost with ', name(record.via))),
    behind > 0 && h('p', h('a', { href: href('', { hub: record.device }) }, `Hub of ${plural(behind, 'device')}`)));
}

function recordCard({ record, address, lastHeard, lastEvaluated, statusTopic }, now) {
  return card('Record', {}, facts(
    ['Reason', h('code', record.reason)],
    ['Hub', record.via && deviceLink(record.via)],
    ['Address', address && name(address)],
    ['Last heard', lastHeard && ago(lastHeard, now)],
    ['Last evaluated', lastEvaluated && ago(lastEvaluated, now)],
    ['Status topic', statusTopic && name(statusTopic)],
    ['Sequence number', record.seq]));
}

function bindingsCard({ bindings }) {
  const binding = ({ kind, client, user, address, ttl }) => facts(
    [capital(kind), client ? name(client) : 'No client'], ['User', user && name(user)],
    ['Address', address && name(address)], ['Time to live', ttl && setting(ttl)]);
  return card('Bindings', {}, bindings.length ? bindings.map(binding) : note('None: nothing holds this device.'));
}

function ruleCard({ number, match, strategy, url, timeout, offlineGrace, ttl }) {
  return card('Rule', { aside: h('span.dim', number ? `Number ${number} in the config` : 'The default') }, facts(
    ['Matches', number > 0 && name(match)],
    ['Strategy', h('code', strategy)],
    ['URL', url && name(url)],
    ['Timeout', timeout && setting(timeout)],
    ['Offline grace', offlineGrace && setting(offlineGrace)],
    ['Time to live', ttl && setting(ttl)]));
}

function attributesCard({ attributes }) {
  return attributes && card('Attributes', { kind: 'attributes' },
    facts(...Object.entries(attributes).map(([key, value]) => [name(key), name(attributeText(value))])));
}

function uptimeCard(device, { value, error }) {
  const csv = h('a', { href: apiURL('uptime', { device, by: 'day', format: 'csv' }), download: '' }, 'CSV');
  return card('Last 30 days', { aside: csv },
    value ? [uptimeTotals(value.fleet), dayColumns(value)] : error ? failure('load its uptime', error) : note('Loading…'));
}
