// The choice of a range of days, which reports and a device's outages share.

import { h, patch } from '../core/dom.js';
import { dateIn } from '../core/format.js';
import { choices } from './bits.js';
import { field } from './dialog.js';
import { refined } from './filters.js';

const dayLength = 86_400_000;
const usualPreset = '30d';

const shifted = (date, days) => new Date(Date.parse(date) + days * dayLength).toISOString().slice(0, 10);
const firstOfMonth = (date) => `${date.slice(0, 8)}01`;
const lastMonthsEnd = (date) => shifted(firstOfMonth(date), -1);

// Each preset has a label, and gives its first and last day from today's date.
const presets = new Map([
  ['today', ['Today', (today) => [today, today]]],
  ['yesterday', ['Yesterday', (today) => [shifted(today, -1), shifted(today, -1)]]],
  ['7d', ['7 days', (today) => [shifted(today, -6), today]]],
  ['30d', ['30 days', (today) => [shifted(today, -29), today]]],
  ['this', ['This month', (today) => [firstOfMonth(today), today]]],
  ['last', ['Last month', (today) => [firstOfMonth(lastMonthsEnd(today)), lastMonthsEnd(today)]]],
]);

function todayIn(zone, now) {
  try {
    return dateIn(zone, now);
  } catch {
    // The browser does not know the zone. If the gateway does not either, its answer says so.
    return dateIn('UTC', now);
  }
}

// Returns the days and the zone that the URL chooses. The preset is undefined for dates of the user's own.
export function chosenRange(params, gateway) {
  const tz = params.tz || gateway.status.timezone;
  // Earlier versions called the presets for months "month".
  const named = params.range ?? params.month;
  const preset = presets.has(named) ? named : usualPreset;
  const [from, to] = presets.get(preset)[1](todayIn(tz, gateway.now()));
  if (params.from || params.to) return { tz, from: params.from ?? shifted(params.to, -29), to: params.to ?? to };
  return { tz, from, to, preset };
}

export class RangePicker {
  #presets = h('div');
  #from = h('input', { type: 'date', name: 'from', required: true });
  #to = h('input', { type: 'date', name: 'to', required: true });
  #drawn;

  element = h('div.range', this.#presets, h('div.dates', field('From', this.#from), field('To', this.#to)));

  constructor() {
    this.element.addEventListener('change', () => {
      const [from, to] = [this.#from.value, this.#to.value];
      // A year that is being typed passes through 0002, 0020 and 0202.
      if (from >= '1970' && to >= '1970') location.replace(refined({ from, to, range: '', month: '' }));
    });
  }

  render({ from, to, preset }) {
    const option = ([key, [label]]) => [label, refined({ range: key, month: '', from: '', to: '' }), key === preset];
    patch(this.#presets, choices('Range', [...presets].map(option)));
    if (this.#drawn === from + to) return;
    this.#drawn = from + to;
    if (this.#from.value !== from) this.#from.value = from;
    if (this.#to.value !== to) this.#to.value = to;
  }
}
