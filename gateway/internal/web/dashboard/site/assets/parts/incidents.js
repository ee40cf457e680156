// An incident as a row of a list, and the list that holds still while it is in use.

import { apiURL } from '../core/api.js';
import { h, onAction } from '../core/dom.js';
import { age, capital, plural, visible } from '../core/format.js';
import { Hold } from '../core/hold.js';
import { href } from '../core/route.js';
import { action, at, badge, mark, prose } from './bits.js';
import { attemptNow } from './dialog.js';

const severities = ['critical', 'warning', 'info'];
const severityTones = { critical: 'bad', warning: 'warn', info: 'idle' };

export const incidentTone = ({ state, severity }) => (state === 'resolved' ? 'good' : severityTones[severity]);

// Puts first what nobody has taken on, then what is most severe, then what is newest.
export function byUrgency(a, b) {
  const taken = (incident) => Number(incident.state !== 'open');
  return taken(a) - taken(b) || severities.indexOf(a.severity) - severities.indexOf(b.severity) || b.id - a.id;
}

export function handleAcknowledge(element, gateway) {
  const acknowledge = ({ id }) => attemptNow('acknowledge it', () => gateway.change('POST', apiURL(`incidents/${id}/ack`)));
  onAction(element, { acknowledge });
}

// Returns the button that acknowledges an incident, or else its state.
export function incidentStanding({ id, state, severity, acknowledgedBy }, gateway) {
  if (state === 'resolved') return badge('good', 'Resolved');
  if (state === 'acknowledged') return badge('idle', ['Acknowledged', acknowledgedBy && [' by ', prose(acknowledgedBy)]]);
  if (!gateway.may('POST', 'incidents/{id}/ack')) return badge('bad', 'Open');
  return action('acknowledge', 'Acknowledge', { id, kind: severity === 'critical' ? 'primary' : '' });
}

// The summary of a resolved incident tells how it ended, and may not name its subject.
export function incidentFacts({ kind, subject, name, severity, down, since, resolved }, now) {
  const length = age((resolved ? Date.parse(resolved) : now) - Date.parse(since));
  return [
    resolved && subject && [`${capital(kind)}: `, prose(name ?? subject), ' · '],
    `${capital(severity)} · `,
    down > 1 && `${plural(down, 'device')} · `,
    resolved ? [at(since, now), `, for ${length}`] : [`${length}, since `, at(since, now)],
  ];
}

export class IncidentList {
  #gateway;
  #hold;
  #shown = [];

  // Element is the one that the list will be drawn in.
  constructor(gateway, element) {
    this.#gateway = gateway;
    this.#hold = new Hold(element, '.incident-list');
    handleAcknowledge(element, gateway);
  }

  release() {
    this.#hold.release();
  }

  // While the list is in use, a new incident joins at its end and one that has left keeps its
  // place, so that a click on Acknowledge cannot land on another.
  draw(incidents) {
    if (this.#hold.active) {
      const fresh = new Map(incidents.map((incident) => [incident.id, incident]));
      const kept = this.#shown.map((old) => fresh.get(old.id) ?? { ...old, left: true });
      this.#shown = [...kept, ...incidents.filter(({ id }) => !kept.some((old) => old.id === id))];
    } else {
      this.#shown = incidents;
    }
    return (
      this.#shown.length > 0 &&
      h(
        'ul.incident-list',
        this.#shown.map((incident) => this.#row(incident)),
      )
    );
  }

  #row(incident) {
    const tone = incident.left ? 'idle' : incidentTone(incident);
    return h(
      `li.incident.${tone}.${incident.left ? 'left' : incident.state}`,
      { 'data-key': incident.id },
      mark(tone),
      h(
        'div',
        h('a.summary', { href: href(`incidents/${incident.id}`) }, visible(incident.summary)),
        incident.cause && !incident.resolved && h('span.cause', ` ${visible(incident.cause)}`),
        h('p.dim', incidentFacts(incident, this.#gateway.now())),
      ),
      incident.left ? badge('idle', 'No longer listed') : incidentStanding(incident, this.#gateway),
    );
  }
}
