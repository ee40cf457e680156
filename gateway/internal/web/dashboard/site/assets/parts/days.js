// Uptime as totals, and as a column for each day.

import { h } from '../core/dom.js';
import { duration, percent, utcDay } from '../core/format.js';

const dayLength = 86_400_000;
const mostColumns = 92;

export function uptimeTotals({ up, down, unknown, percent: share }) {
  const figure = (kind, label, text) => h('div', h(`dt${kind}`, label), h('dd', text));
  return h('dl.totals', figure('', 'Uptime', percent(share, 3)),
    figure('.key.up', 'Up', duration(up)), figure('.key.down', 'Down', duration(down)), figure('.key.unknown', 'Unknown', duration(unknown)));
}

// Joins neighbouring days where a column for each would be too thin to see.
function periods({ from, to, days }) {
  const byDate = new Map(days.map((day) => [Date.parse(day.date), day]));
  const [start, end] = [Date.parse(from), Date.parse(to)];
  const width = Math.ceil(((end - start) / dayLength + 1) / mostColumns) * dayLength;
  const all = [];
  for (let first = start; first <= end; first += width) {
    const period = { first, last: Math.min(first + width - dayLength, end), up: 0, down: 0, unknown: 0 };
    for (let date = first; date <= period.last; date += dayLength) {
      for (const part of ['up', 'down', 'unknown']) period[part] += byDate.get(date)?.[part] ?? 0;
    }
    all.push(period);
  }
  return all;
}

function column(period) {
  const { first, last, up, down, unknown } = period;
  const whole = up + down + unknown;
  const when = first === last ? utcDay(first) : `${utcDay(first)} to ${utcDay(last)}`;
  const share = percent(up + down ? (100 * up) / (up + down) : null);
  const text = whole ? `${when}: ${share} up, ${duration(down)} down, ${duration(unknown)} unknown` : `${when}: no data`;
  return h('span.day', { role: 'img', title: text, 'aria-hidden': !whole && 'true' },
    ['down', 'unknown', 'up'].map((part) => period[part] > 0 && h(`span.${part}`, { style: { 'flex-grow': (1000 * period[part]) / whole } })));
}

export function dayColumns(uptime) {
  return h('div.days', h('div.columns', periods(uptime).map(column)),
    h('div.times', h('span', utcDay(uptime.from)), h('span', 'Days in UTC'), h('span', utcDay(uptime.to))));
}
