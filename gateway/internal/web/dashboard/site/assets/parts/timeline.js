// A device's recent records, as a strip through time and as a list.

import { h } from '../core/dom.js';
import { duration, moment, reasonLabel } from '../core/format.js';
import { at, mark, name, stateLabel, toneOf } from './bits.js';

// Tells what set a record apart from the one before, where the state did not.
function differences(record, before) {
  if (!before) return [];
  return [
    record.isBound !== before.isBound && record.isReporting === before.isReporting && (record.isBound ? 'now bound' : 'no longer bound'),
    JSON.stringify(record.attributes) !== JSON.stringify(before.attributes) && 'attributes changed',
    record.flapping !== before.flapping && (record.flapping ? 'began flapping' : 'stopped flapping'),
  ].filter(Boolean);
}

// History is newest first.
export function timeline(history, now) {
  const spans = history.map((record, i) => ({
    record,
    before: history[i + 1],
    length: Math.max(0, (i ? Date.parse(history[i - 1].time) : now) - Date.parse(record.time)),
  }));
  const whole = Math.max(1, spans.reduce((sum, span) => sum + span.length, 0));
  const piece = ({ record, length }) => h(`span.${toneOf(record)}`, {
    style: { 'flex-grow': ((1000 * length) / whole).toFixed(2) },
    title: `${moment(record.time, now)}: ${stateLabel(record)}`,
  });
  const entry = ({ record, before, length }) => h('li', { 'data-key': record.seq },
    at(record.time, now),
    mark(toneOf(record)),
    h('span', record.isReporting ? 'Reporting' : [h('span.unseen', 'Not reporting: '), reasonLabel(record.reason)],
      h('span.dim', record.via && [' via ', name(record.via)], differences(record, before).map((text) => ` · ${text}`))),
    h('span.dim', duration(length / 1000)));
  return [
    h('div.strip', { 'aria-hidden': 'true' }, spans.toReversed().map(piece)),
    h('div.times', { 'aria-hidden': 'true' }, h('span', moment(history.at(-1).time, now)), h('span', moment(now, now))),
    h('ol.timeline', spans.map(entry)),
  ];
}
