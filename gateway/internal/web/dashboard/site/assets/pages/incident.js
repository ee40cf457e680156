// One incident. Notifications link here.

import { apiURL, batches, request } from '../core/api.js';
import { h, patch } from '../core/dom.js';
import { count, visible } from '../core/format.js';
import { Resource } from '../core/resource.js';
import { href } from '../core/route.js';
import { at, card, deviceLink, facts, labelLinks, loaded, mark, name, note, pageTitle, prose } from '../parts/bits.js';
import { handleAcknowledge, incidentFacts, incidentStanding, incidentTone } from '../parts/incidents.js';
import { deviceTable } from '../parts/rows.js';

// Loads an incident, and the records that its devices have now.
async function load(url, options) {
  const incident = await request(url, options);
  const found = batches(incident.devices).map((only) => request(apiURL('search', { only, retired: 'any' }), options));
  // No records are served while the disk fails, and the incident about that must still open.
  const pages = await Promise.all(found).catch(() => []);
  return { ...incident, records: pages.flatMap((page) => page.devices) };
}

export class IncidentPage {
  title = '';
  element = h('div.page.narrow');

  #gateway;
  #incident;

  constructor(gateway) {
    this.#gateway = gateway;
    this.#incident = new Resource(gateway, load);
    handleAcknowledge(this.element, gateway);
  }

  leave() {
    this.#incident.clear();
  }

  render({ id = '' }) {
    this.title = `Incident #${visible(id)}`;
    const incident = this.#incident.want(apiURL(`incidents/${encodeURIComponent(id)}`), 2000);
    const current = incident && !this.#incident.outdated;
    patch(
      this.element,
      pageTitle(this.title, current && incidentStanding(incident, this.#gateway)),
      loaded(this.#incident, 'the incident', () => details(incident, this.#gateway)),
    );
  }
}

function details(incident, gateway) {
  const { summary, cause, since, opened, acknowledged, acknowledgedBy, resolved } = incident;
  const now = gateway.now();
  const tone = incidentTone(incident);
  return [
    h(
      `section.card.verdict.${tone}`,
      h('h2', mark(tone), h('span.summary', visible(summary))),
      cause && h('p.explanation', visible(cause)),
      h('p.dim', incidentFacts(incident, now)),
      nextStep(incident, gateway),
    ),
    card(
      'Course',
      {},
      facts(
        ['Subject', subject(incident)],
        ['Began', at(since, now)],
        ['Opened', at(opened, now)],
        ['Acknowledged', acknowledged && [at(acknowledged, now), acknowledgedBy && [' by ', prose(acknowledgedBy)]]],
        ['Resolved', resolved && at(resolved, now)],
      ),
    ),
    devicesCard(incident, now),
  ];
}

const isDevice = ({ kind }) => kind === 'device' || kind === 'hub';

function subject(incident) {
  if (!incident.subject) return null;
  return isDevice(incident) ? [deviceLink(incident.subject, incident.name), ' ', labelLinks(incident.labels)] : name(incident.subject);
}

function nextStep(incident, { session }) {
  const link = (to, text) => h('p', h('a', { href: to }, text));
  if (isDevice(incident)) return incident.subject && link(href('device', { id: incident.subject }), 'Open the device');
  if (incident.kind === 'mass') return link(href('devices', { state: 'not_reporting' }), 'All devices that are not reporting');
  if (session.confined) return null;
  return incident.kind === 'gateway' ? link(href('gateway'), 'The state of the gateway') : link(href('sites'), 'Sites and remotes');
}

function devicesCard({ kind, subject: hub, down, devices, records }, now) {
  if (!records.length) return null;
  const more = down > devices.length && `These are ${count(devices.length)} of its ${count(down)} devices. `;
  const all = kind === 'hub' && hub && h('a', { href: href('devices', { hub }) }, 'All devices of this hub');
  return card('Its devices, as they are now', { kind: 'list' }, deviceTable(records, { now, sortable: false }), more && note(more, all));
}
