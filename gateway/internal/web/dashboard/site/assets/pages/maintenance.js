// Maintenance windows: those that are running, those to come, and those of the last month.

import { apiURL } from '../core/api.js';
import { h, onAction, patch } from '../core/dom.js';
import { duration, pairs } from '../core/format.js';
import { Resource } from '../core/resource.js';
import { href } from '../core/route.js';
import { action, at, card, loaded, note, pageTitle, prose, table } from '../parts/bits.js';
import { ask } from '../parts/dialog.js';
import { planMaintenance } from '../parts/plan.js';

const dayLength = 86_400_000;
const daysBack = 30;
const mostNamed = 4;

export class MaintenancePage {
  title = 'Maintenance';
  element = h('div.page.narrow');

  #gateway;
  #ahead;
  #past;

  constructor(gateway) {
    this.#gateway = gateway;
    this.#ahead = new Resource(gateway);
    this.#past = new Resource(gateway);
    onAction(this.element, {
      plan: () => planMaintenance(gateway),
      end: ({ id }) => this.#remove(id, 'End', 'Devices that are still down open incidents again. The time so far stays planned.'),
      cancel: ({ id }) => this.#remove(id, 'Delete', 'It has not begun, so nothing else changes.'),
    });
  }

  render() {
    const now = this.#gateway.now();
    const today = Math.floor(now / dayLength) * dayLength;
    const [from, to] = [today - daysBack * dayLength, today + dayLength].map((time) => new Date(time).toISOString());
    this.#ahead.want(apiURL('maintenance'), 5000);
    this.#past.want(apiURL('maintenance', { from, to }), 15_000);

    const phase = (one) => Number(Date.parse(one.from) <= now) + Number(Date.parse(one.to) <= now);
    const list = (resource, wanted, nothing, button) =>
      loaded(resource, 'the windows', ({ windows, truncated }) => {
        const chosen = windows.filter((one) => phase(one) === wanted);
        const rows = (button ? chosen : chosen.toReversed()).map((one) => this.#row(one, button));
        return [
          rows.length ? table(['Devices', 'Note', 'From', 'To', 'Length', '#'], rows) : note(nothing),
          truncated && note('Later ones are left out.'),
        ];
      });
    patch(
      this.element,
      pageTitle('Maintenance', this.#gateway.may('POST', 'maintenance') && action('plan', 'Plan maintenance…', { kind: 'primary' })),
      note('In a window nobody is notified, and time down counts as planned. A device that is still down at its end opens an incident.'),
      card('Now', { kind: 'windows' }, list(this.#ahead, 1, 'No window is running.', ['end', 'End…'])),
      card('To come', { kind: 'windows' }, list(this.#ahead, 0, 'Nothing is planned.', ['cancel', 'Delete…'])),
      card(`The last ${daysBack} days`, { kind: 'windows' }, list(this.#past, 2, 'No window has ended.')),
    );
  }

  #row({ id, match, labels, from, to, note: text }, button) {
    const now = this.#gateway.now();
    const names = [...match, ...pairs(labels)];
    const shown = names.slice(0, mostNamed).join(', ') + (names.length > mostNamed ? ` and ${names.length - mostNamed} more` : '');
    const mayEnd = button && this.#gateway.may('DELETE', 'maintenance/{id}');
    return [
      h('a', { href: href('devices', { match, label: pairs(labels) }) }, prose(shown || 'All devices')),
      text ? prose(text) : '–',
      at(from, now),
      at(to, now),
      duration((Date.parse(to) - Date.parse(from)) / 1000),
      id ? mayEnd && action(...button, { id, kind: 'small' }) : h('span.tag', 'recurs, from the config'),
    ];
  }

  #remove(id, verb, text) {
    const run = async () => {
      await this.#gateway.change('DELETE', apiURL(`maintenance/${id}`));
    };
    ask({ title: `${verb} this window?`, body: h('p.dim', text), confirm: verb, attempt: `${verb.toLowerCase()} it`, run });
  }
}
