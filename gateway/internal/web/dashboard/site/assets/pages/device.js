// One device: how it reads, why, and what can be done about it.

import { apiURL, itemURL } from '../core/api.js';
import { h, onAction, patch } from '../core/dom.js';
import { age, attributeText, capital, duration, plural, sentence, setting, visible } from '../core/format.js';
import { Resource } from '../core/resource.js';
import { href } from '../core/route.js';
import { action, ago, at, badge, card, deviceLink, facts, labelLinks, loaded, mark, name, note, prose, stateLabel, toneOf } from '../parts/bits.js';
import { refined } from '../parts/filters.js';
import { IncidentList } from '../parts/incidents.js';
import { block, editEntry, forget, kick, retire, unblock, unlist } from '../parts/manage.js';
import { Past } from '../parts/past.js';
import { globOf, planMaintenance } from '../parts/plan.js';
import { timeline } from '../parts/timeline.js';

const longHistory = 200;
const shortHistory = 10;

const deadlineLabels = {
  heartbeat: 'Its heartbeat times out',
  lease: 'Its lease ends',
  grace: 'Its offline grace ends',
  retry: 'It is evaluated again',
  flapping: 'Its flapping is reviewed',
};

export class DevicePage {
  title = '';

  #gateway;
  #id;
  #device;
  #history;
  #incidents;
  #windows;
  #behind;
  #past;
  #list;
  #top = h('div.stack');
  #timeline = h('div');
  #side = h('div.stack');
  #split;

  constructor(gateway) {
    this.#gateway = gateway;
    [this.#device, this.#history, this.#incidents, this.#windows, this.#behind] = Array.from({ length: 5 }, () => new Resource(gateway));
    this.#past = new Past(gateway);
    this.#list = new IncidentList(gateway, this.#top);
    this.#split = h('div.split', h('div.stack', this.#past.element, this.#timeline), this.#side);
    this.element = h('div.page.device', this.#top, this.#split);

    const entry = () => this.#device.value.roster ?? { id: this.#id };
    onAction(this.element, {
      edit: () => editEntry(gateway, entry()),
      retire: () => retire(gateway, entry()),
      unlist: () => unlist(gateway, this.#id),
      plan: () => planMaintenance(gateway, { match: [globOf(this.#id)] }),
      kick: () => kick(gateway, this.#device.value),
      block: () => block(gateway, this.#device.value),
      unblock: () => unblock(gateway, this.#id),
      forget: () => forget(gateway, this.#id),
    });
  }

  leave() {
    for (const part of [this.#device, this.#history, this.#incidents, this.#windows, this.#behind, this.#past]) part.clear();
    this.#list.release();
  }

  render(params) {
    const { id = '' } = params;
    if (id !== this.#id) {
      this.leave();
      scrollTo(0, 0);
    }
    this.#id = id;
    const device = this.#device.want(itemURL('devices', id), 2000);
    this.title = visible(device?.record.name ?? id);
    this.#split.hidden = !device;
    if (!device) {
      const { error } = this.#device;
      patch(this.#top, heading({ device: id }), h('div.card', error?.status === 404 ? unknown(error) : loaded(this.#device, 'the device')));
      return;
    }

    const gateway = this.#gateway;
    patch(
      this.#top,
      heading(device.record, gateway),
      loaded(this.#device, 'the device', () => this.#verdict(device)),
      this.#incidentsCard(),
    );
    this.#past.render(params);
    patch(this.#timeline, this.#timelineCard(device, params.history));
    const manage = gateway.may('DELETE', 'devices/{id}') && manageCard(device);
    patch(this.#side, recordCard(device, gateway.now()), bindingsCard(device), ruleCard(device.rule), attributesCard(device.record), manage);
  }

  #verdict(device) {
    const { record } = device;
    const now = this.#gateway.now();
    if (this.#gateway.trouble) {
      const last = `When the gateway last answered, it was ${stateLabel(record).toLowerCase()}.`;
      return h('section.card.verdict.warn', h('h2', mark('warn'), 'Unknown', h('span.dim', 'since ', at(now, now))), h('p.explanation', last));
    }
    const windows = this.#windows.want(apiURL('maintenance', { match: globOf(this.#id) }), 15_000)?.windows ?? [];
    const behind = this.#behind.want(apiURL('search', { hub: this.#id, limit: 1 }), 30_000)?.total;
    const tone = toneOf(record);
    return h(
      `section.card.verdict.${tone}`,
      h('h2', mark(tone), standing(record, now), record.flapping && badge('warn', 'Flapping'), record.retired && badge('idle', 'Retired')),
      h('p.explanation', visible(device.explanation)),
      findings(device, now),
      windows.filter(({ from, to }) => Date.parse(from) <= now && now < Date.parse(to)).map((running) => maintenance(running, now)),
      behind > 0 && h('p', h('a', { href: href('devices', { hub: record.device }) }, `Hub of ${plural(behind, 'device')}`)),
    );
  }

  #incidentsCard() {
    const answer = this.#incidents.want(apiURL('incidents', { state: 'unresolved', match: globOf(this.#id) }), 3000);
    const list = this.#list.draw(answer?.incidents ?? []);
    return list && card('Incidents', {}, list);
  }

  #timelineCard(device, long) {
    const older = long && this.#history.want(itemURL('devices', this.#id, '/history', { limit: longHistory }), 3000);
    const history = older?.history ?? device.history.slice(0, shortHistory);
    const aside = h(
      'span.links',
      h('a', { href: href('incidents', { state: 'all', match: globOf(this.#id) }) }, 'Its incidents'),
      !long && device.history.length > shortHistory && h('a', { href: refined({ history: 'long' }) }, 'Show more'),
    );
    return card('Timeline', { aside }, history.length > 0 && timeline(history, device.stops ?? [], this.#gateway));
  }
}

// The gateway's answer says more than "no such device" if a client with this id was refused.
function unknown({ message }) {
  const [, refusal] = message.split(/, but (.*)/s);
  return [note('The gateway has no record of this device. It was never seen, or has been forgotten.'), refusal && h('p', sentence(refusal))];
}

function heading({ device, name: called, labels }, gateway) {
  return h(
    'header.title',
    h('div', h('h1', called ? prose(called) : name(device)), h('p.subtitle', called && [name(device), ' '], labelLinks(labels))),
    h(
      'div.actions',
      gateway?.may('PUT', 'roster/{id}') && action('edit', 'Edit…'),
      gateway?.may('POST', 'maintenance') && action('plan', 'Maintenance…'),
    ),
  );
}

function standing(record, now) {
  if (record.reason === 'never_seen') return 'Never seen';
  return [h('span', `${stateLabel(record)} for ${age(now - Date.parse(record.since))}`), h('span.dim', 'since ', at(record.since, now))];
}

function findings({ record, duplicate, deadlines, refusal, unknownPayload }, now) {
  const deadline = ({ kind, at: time }) =>
    h('p', mark('idle'), deadlineLabels[kind] ?? capital(kind), ` in ${duration((Date.parse(time) - now) / 1000)}, at `, at(time, now), '.');
  const lostWith = href('devices', { state: 'not_reporting', reason: 'hub_lost', hub: record.via });
  return [
    refusal && h('p', mark('warn'), h('b', 'What to change: '), visible(refusal.fix)),
    duplicate && h('p', mark('warn'), `Duplicate id: ${duplicate.addresses.join(' and ')} both use it.`),
    unknownPayload && h('p', mark('warn'), 'No source understood ', name(unknownPayload.payload), ' on ', name(unknownPayload.topic), '.'),
    deadlines.map(deadline),
    record.reason === 'hub_lost' && record.via && h('p', h('a', { href: lostWith }, 'All devices lost with ', name(record.via))),
  ];
}

function maintenance({ to, note: text }, now) {
  return h('p', mark('idle'), h('a', { href: href('maintenance') }, 'In maintenance'), ' until ', at(to, now), text && [': ', prose(text)]);
}

function recordCard({ record, roster, remote, site, address, lastHeard, lastEvaluated, statusTopic }, now) {
  return card(
    'Record',
    {},
    facts(
      ['Reason', h('code', record.reason)],
      ['On the roster', roster ? 'Yes' : 'No'],
      ['Hub', record.via && record.via !== remote && deviceLink(record.via)],
      ['Remote', remote && name(remote)],
      ['Site', site && name(site)],
      ['Parent', roster?.parent && deviceLink(roster.parent)],
      ['Address', address && name(address)],
      ['Last heard', lastHeard && ago(lastHeard, now)],
      ['Last evaluated', lastEvaluated && ago(lastEvaluated, now)],
      ['Status topic', statusTopic && name(statusTopic)],
    ),
  );
}

// The client that took a lease holds nothing, and may be long gone.
function bindingsCard({ bindings }) {
  const kinds = { direct: 'Its own connection', explicit: 'Held by' };
  const binding = ({ kind, client, user, address, ttl }) =>
    kind === 'lease'
      ? facts(['Lease', setting(ttl)], ['Taken out by', client && name(client)])
      : facts(
          [kinds[kind] ?? capital(kind), client ? name(client) : 'A client'],
          ['User', user && name(user)],
          ['Address', address && name(address)],
        );
  return card('Bindings', {}, bindings.length ? bindings.map(binding) : note('Nothing holds this device.'));
}

function ruleCard({ number, match, labels, strategy, url, timeout, offlineGrace, ttl }) {
  return card(
    'Rule',
    { aside: h('span.dim', number ? `Number ${number} in the config` : 'The default') },
    facts(
      ['Matches', number > 0 && [name(match), ' ', labelLinks(labels)]],
      ['Strategy', h('code', strategy)],
      ['URL', url && name(url)],
      ['Timeout', timeout && setting(timeout)],
      ['Offline grace', offlineGrace && setting(offlineGrace)],
      ['Time to live', ttl && setting(ttl)],
    ),
  );
}

function attributesCard({ attributes }) {
  const pair = ([key, value]) => [name(key), name(attributeText(value))];
  return attributes && card('Attributes', { kind: 'attributes' }, facts(...Object.entries(attributes).map(pair)));
}

function whyNotForgotten({ record, roster }) {
  if (record.reason === 'blocked') return 'It is blocked. Unblock it first.';
  if (roster) return 'It is on the roster. Retire it to keep its past, or remove it from the roster first.';
  return record.isBound && 'It is still bound. Switch it off or kick it first.';
}

function manageCard(device) {
  const { record, roster } = device;
  const row = (handler, label, text, disabled) =>
    h('li', { 'data-key': handler }, h('span.dim', text), action(handler, label, { kind: 'small', disabled }));
  const obstacle = whyNotForgotten(device);
  return card(
    'Manage',
    { kind: 'manage' },
    h(
      'ul',
      record.retired ? row('retire', 'Reinstate…', 'Put it back in service.') : row('retire', 'Retire…', 'Stop watching it, and keep its past.'),
      roster && row('unlist', 'Remove…', 'Take it off the roster.'),
      record.isBound && row('kick', 'Kick…', 'End its connection and bindings.'),
      record.reason === 'blocked' ? row('unblock', 'Unblock…', 'Let it in again.') : row('block', 'Block…', 'Keep this id out.'),
      row('forget', 'Forget…', obstacle ? `It cannot be forgotten yet. ${obstacle}` : 'Delete its record and its past.', Boolean(obstacle)),
    ),
  );
}
