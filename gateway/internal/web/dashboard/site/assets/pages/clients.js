// The clients that did not get what they wanted, each with why and what to change.

import { apiURL } from '../core/api.js';
import { h, patch } from '../core/dom.js';
import { count, plural, visible } from '../core/format.js';
import { Resource } from '../core/resource.js';
import { ago, badge, card, deviceLink, loaded, mark, name, note, pageTitle } from '../parts/bits.js';
import { refined } from '../parts/filters.js';

const firstRefusals = 25;

const refused = {
  handshake: 'TLS handshake failed',
  connection: 'Connection refused',
  will: 'Will refused',
  publish: 'Publish refused',
  subscription: 'Subscription refused',
  closed: 'Connection closed',
};

// Each cause has why the client counts as a tool, and what to change if it is a device.
const toolCauses = {
  assigned_id: ['It gave no client id.', 'If it is a device, give it a client id of its own.'],
  home_assistant: ['Its will is Home Assistant’s.', 'If it is a device, give it another will topic.'],
  ignore_clients: ['Its id is in ignore_clients.', 'If it is a device, change its client id, or narrow presence.ignore_clients.'],
  role: ['It logged in as an observer or admin.', 'If it is a device, give it a login of its own, with the role device.'],
  uplink: ['It is the uplink of a site.', 'If it is a device, give it another will topic, and a client id that does not end in -audit.'],
};

export class ClientsPage {
  title = 'Clients';
  element = h('div.page.narrow.clients');

  #gateway;
  #refusals;

  constructor(gateway) {
    this.#gateway = gateway;
    this.#refusals = new Resource(gateway);
  }

  render({ all }) {
    const { status, session } = this.#gateway;
    const now = this.#gateway.now();
    this.#refusals.want(apiURL('refusals'), 5000);
    const refusals = ({ refusals: list }) => [
      findings(list.slice(0, all ? undefined : firstRefusals).map((one) => refusal(one, now))),
      !all && list.length > firstRefusals && note(h('a', { href: refined({ all: 'yes' }) }, `Show all ${count(list.length)}`)),
    ];
    const { duplicates, unknownPayloads, tools } = status;
    patch(
      this.element,
      pageTitle('Clients'),
      card('Refused', { kind: 'refusals' }, loaded(this.#refusals, 'the refusals', refusals)),
      duplicates.length > 0 && card('Duplicate ids', { kind: 'duplicates' }, findings(duplicates.map(duplicate))),
      unknownPayloads.length > 0 && card('Payloads that were not understood', {}, findings(unknownPayloads.map((one) => payload(one, now)))),
      !session.confined &&
        card('Ignored as tools', { kind: 'tools' }, note('A tool gets no presence record.'), findings(tools.map((one) => tool(one, now)))),
    );
  }
}

const findings = (items) => (items.length ? h('ul.findings', items) : note('None since the gateway started.'));

function finding(tone, { who, where, why, fix }) {
  return h('li', mark(tone), h('div', h('p', who), h('p.dim', where)), h('div', h('p', why), h('p', h('b', 'What to change: '), fix)));
}

const origin = (user, address) => [user && ['User ', name(user), ' · '], name(address), ' · '];

function refusal({ client, user, address, what, topic, why, fix, count: times, last }, now) {
  return finding('bad', {
    who: client ? name(client) : 'A client without an id',
    where: [origin(user, address), times > 1 && `${plural(times, 'time')}, last `, ago(last, now)],
    why: [h('b', refused[what] ?? what), topic && [' on ', name(topic)], '. ', visible(why)],
    fix: visible(fix),
  });
}

function duplicate({ client, addresses }) {
  return finding('warn', {
    who: deviceLink(client),
    where: addresses.join(' and '),
    why: 'Two clients keep taking this id from one another.',
    fix: 'Give each a client id of its own.',
  });
}

function payload({ device, topic, payload: text, count: times, time }, now) {
  return finding('warn', {
    who: deviceLink(device),
    where: [`${plural(times, 'time')}, last `, ago(time, now)],
    why: ['It sent ', name(text), ' on ', name(topic), ', which means neither online nor offline.'],
    fix: 'Change what the device sends, or add a source that knows this word.',
  });
}

function tool({ client, user, address, why: cause, connected, time }, now) {
  const [why, fix] = toolCauses[cause] ?? [cause, ''];
  return finding('idle', {
    who: [name(client), ' ', connected && badge('good', 'Connected')],
    where: [origin(user, address), ago(time, now)],
    why,
    fix,
  });
}
