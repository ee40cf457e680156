// Uptime as totals, as a column for each day, and as the cells of a table.

import { h } from '../core/dom.js';
import { count, dayName, duration, percent } from '../core/format.js';
import { table } from './bits.js';

const dayLength = 86_400_000;
const mostColumns = 92;
const parts = ['down', 'planned', 'unknown', 'up'];

export const totalsHeadings = ['#Uptime', '#Down', '#Outages', '#Longest', '#Planned', '#Unknown'];

export function totalsCells({ percent: share, down, outages, longest, planned, unknown }) {
  const time = (seconds) => (seconds ? duration(seconds) : '–');
  return [h('b', percent(share, 3)), time(down), outages ? count(outages) : '–', time(longest), time(planned), time(unknown)];
}

export function uptimeTotals({ percent: share, up, down, planned, unknown, outages }) {
  const figure = (kind, label, text) => h('div', h(`dt${kind}`, label), h('dd', text));
  return h(
    'dl.totals',
    figure('', 'Uptime', percent(share, 3)),
    figure('', 'Outages', count(outages)),
    figure('.key.up', 'Up', duration(up)),
    figure('.key.down', 'Down', duration(down)),
    figure('.key.planned', 'Planned', duration(planned)),
    figure('.key.unknown', 'Unknown', duration(unknown)),
  );
}

// Joins neighbouring days where a column for each would be too thin to see.
function periods({ from, to, days }) {
  const [start, end] = [Date.parse(from), Date.parse(to)];
  const length = (end - start) / dayLength + 1;
  const width = Math.ceil(length / mostColumns);
  const all = Array.from({ length: Math.ceil(length / width) }, (_, i) => ({ first: start + i * width * dayLength }));
  for (const day of days) {
    const period = all[Math.floor((Date.parse(day.date) - start) / dayLength / width)];
    for (const part of parts) period[part] = (period[part] ?? 0) + day[part];
  }
  return all;
}

function column(period) {
  const whole = parts.reduce((sum, part) => sum + (period[part] ?? 0), 0);
  const piece = (part) => period[part] > 0 && h(`span.${part}`, { style: { 'flex-grow': (1000 * period[part]) / whole } });
  return h('span.day', { title: `${dayName(period.first)}: ${whole ? `${duration(period.down)} down` : 'no data'}` }, parts.map(piece));
}

// The table under the columns has their figures for a finger, a keyboard and a screen reader.
export function dayColumns(uptime) {
  const known = uptime.days.filter((day) => parts.some((part) => day[part] > 0));
  const rows = known.toReversed().map((day) => [dayName(day.date), ...totalsCells(day)]);
  const zone = `Days in ${uptime.timezone ?? 'UTC'}`;
  return h(
    'div.days',
    h('div.columns', { 'aria-hidden': 'true' }, periods(uptime).map(column)),
    h('div.times', h('span', dayName(uptime.from)), h('span', zone), h('span', dayName(uptime.to))),
    uptime.utc_days_through && h('p.note', `Days up to ${uptime.utc_days_through} are in UTC, and have no outages: none were kept then.`),
    rows.length > 0 && h('details', h('summary', 'Day by day'), table(['Day', ...totalsHeadings], rows)),
  );
}
