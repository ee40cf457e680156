// A device's recent records, as a strip through time and as a list.

import { h } from '../core/dom.js';
import { duration, moment, reasonLabel } from '../core/format.js';
import { at, mark, name, toneOf } from './bits.js';

// A record that comes within this time of a start is taken to be the start's own.
const startLength = 1000;

// Tells what set a record apart from the one before, where the state did not.
function differences(record, before) {
  if (!before) return [];
  const differs = (key) => JSON.stringify(record[key]) !== JSON.stringify(before[key]);
  return [
    differs('isBound') && !differs('isReporting') && (record.isBound ? 'now bound' : 'no longer bound'),
    differs('attributes') && 'attributes changed',
    ['name', 'labels', 'retired'].some(differs) && 'roster changed',
    differs('flapping') && (record.flapping ? 'began flapping' : 'stopped flapping'),
  ].filter(Boolean);
}

function spanOf(record, before) {
  const what = record.isReporting ? 'Reporting' : [h('span.unseen', 'Not reporting: '), reasonLabel(record.reason)];
  const more = [record.via && [' via ', name(record.via)], differences(record, before).map((text) => ` · ${text}`)];
  return { key: record.seq, start: Date.parse(record.time), tone: toneOf(record), text: [what, h('span.dim', more)] };
}

// Adds a span for each time that the gateway did not run. What held before goes on
// after it, as a lease does, unless a record of the start says otherwise.
function withStops(spans, stops) {
  const all = [...spans];
  for (const stop of stops) {
    const [from, to] = [Date.parse(stop.from), Date.parse(stop.to)];
    const before = spans.find(({ start }) => start <= from);
    if (!before) continue;
    all.push({ key: stop.from, start: from + 1, tone: 'warn', text: 'Unknown: the gateway was not running' });
    if (!spans.some(({ start }) => start > from && start < to + startLength)) all.push({ ...before, key: stop.to, start: to });
  }
  return all.sort((a, b) => b.start - a.start);
}

// History is newest first. While the gateway is lost, the time since then is unknown.
export function timeline(history, stops, gateway) {
  const now = gateway.clock();
  const recorded = history.map((record, i) => spanOf(record, history[i + 1]));
  const spans = withStops(recorded, stops);
  if (gateway.trouble) spans.unshift({ key: 'lost', start: gateway.now(), tone: 'warn', text: 'Unknown: the gateway does not answer' });
  for (const [i, span] of spans.entries()) span.length = Math.max(0, (spans[i - 1]?.start ?? now) - span.start);

  const whole = Math.max(1, now - spans.at(-1).start);
  const piece = ({ tone, length }) => h(`span.${tone}`, { style: { 'flex-grow': ((1000 * length) / whole).toFixed(2) } });
  const entry = ({ key, start, tone, text, length }) =>
    h('li', { 'data-key': key }, at(start, now), mark(tone), h('span', text), h('span.dim', duration(length / 1000)));
  return [
    h('div.strip', { 'aria-hidden': 'true' }, spans.toReversed().map(piece)),
    h('div.times', { 'aria-hidden': 'true' }, h('span', moment(spans.at(-1).start, now)), h('span', moment(now, now))),
    h('ol.timeline', spans.map(entry)),
  ];
}
