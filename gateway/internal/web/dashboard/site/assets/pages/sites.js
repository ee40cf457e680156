// The other brokers that the gateway reads, and the sites that report to it.

import { apiURL } from '../core/api.js';
import { h, patch } from '../core/dom.js';
import { count, reasonLabel, sentence } from '../core/format.js';
import { Resource } from '../core/resource.js';
import { href } from '../core/route.js';
import { ago, at, badge, card, deviceLink, facts, loaded, name, note, pageTitle, prose, table } from '../parts/bits.js';
import { remoteVerdict } from '../parts/health.js';

// The states are in the order in which they are listed.
const siteStates = new Map([
  ['offline', ['bad', 'Offline']],
  ['unknown', ['warn', 'Out of sight']],
  ['catching_up', ['warn', 'Catching up']],
  ['online', ['good', 'Online']],
]);
const rank = ({ state }) => [...siteStates.keys()].indexOf(state);

export class SitesPage {
  title = 'Sites and remotes';
  element = h('div.page.narrow');

  #gateway;
  #sites;

  constructor(gateway) {
    this.#gateway = gateway;
    this.#sites = new Resource(gateway);
  }

  render() {
    if (this.#gateway.session.confined) {
      patch(this.element, pageTitle(this.title), note('Your login sees only its own devices, and nothing of sites and remotes.'));
      return;
    }
    const { remotes = [], sites, conflicts = [] } = this.#gateway.status;
    const now = this.#gateway.now();
    if (sites) this.#sites.want(apiURL('sites'), 3000);
    const draw = (answer) => sitesTable(answer.sites, now);
    patch(
      this.element,
      pageTitle(this.title),
      sites && card('Sites', { kind: 'sites' }, loaded(this.#sites, 'the sites', draw)),
      remotes.length > 0 &&
        h(
          'div.cards',
          remotes.map((remote) => remoteCard(remote, now)),
        ),
      conflicts.length > 0 && conflictsCard(conflicts, now),
      !sites && !remotes.length && note('The gateway reads no other broker, and no site reports to it.'),
    );
  }
}

function sitesTable(sites, now) {
  if (!sites.length) return note('No site has reported yet.');
  const row = (site) => [
    h('a', { href: href('devices', { label: `site=${site.name}` }) }, prose(site.name)),
    [badge(...(siteStates.get(site.state) ?? ['idle', site.state])), site.reason && h('span.dim', ` ${reasonLabel(site.reason)}`)],
    at(site.since, now),
    site.lastContact ? ago(site.lastContact, now) : '–',
    ...[site.reporting, site.notReporting - site.unseen, site.unseen].map(count),
  ];
  const sorted = sites.toSorted((a, b) => rank(a) - rank(b));
  return table(['Site', 'State', 'Since', 'Last contact', '#Reporting', '#Down', '#Unknown'], sorted.map(row));
}

function remoteCard(remote, now) {
  const filters = (list, text) =>
    list?.length > 0 &&
    h(
      'p.callout.warn',
      h(
        'span',
        text,
        list.map((filter) => [' ', name(filter)]),
      ),
    );
  return card(
    `Remote ${remote.name}`,
    { kind: 'remote', aside: remoteVerdict(remote) },
    remote.error && h('p.note.bad', sentence(remote.error)),
    filters(remote.refused, 'Devices may be missing. Let the gateway’s login there read:'),
    filters(remote.cutShort, 'Devices may be missing, since the broker did not send all retained messages of:'),
    facts(
      ['Broker', name(remote.url)],
      [remote.connected ? 'Connected' : 'Went down', Date.parse(remote.since) > 0 && ago(remote.since, now)],
      ['Reporting', remote.reporting],
      ['Down', remote.notReporting - remote.unseen],
      ['Unknown', remote.unseen],
      ...(remote.sources ?? []).map(({ source, devices }) => [['Found by ', name(source)], devices]),
      ['Messages received', remote.received],
      ['Messages rejected', remote.rejected],
      ['Records published', remote.published > 0 && remote.published],
    ),
  );
}

function conflictsCard(conflicts, now) {
  const row = ({ device, holder, other, time }) => [deviceLink(device), prose(holder), prose(other), ago(time, now)];
  return card(
    'Ids in two places',
    {},
    note('If these are different devices, give one of the remotes an ', h('code', 'id_prefix'), '.'),
    table(['Device', 'Its record follows', 'Also heard from', 'When'], conflicts.map(row)),
  );
}
