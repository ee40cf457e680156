// The small elements that every page uses.

import { h } from '../core/dom.js';
import { age, count, fullTime, moment, visible } from '../core/format.js';
import { href } from '../core/route.js';

// Any string that a device or a client chose.
export const name = (text) => h('bdi.name', { dir: 'ltr' }, visible(text));

export const deviceHref = (id) => href('device', { id });
export const deviceLink = (id) => h('a', { href: deviceHref(id) }, name(id));

// Each tone (good, bad, warn, idle) has a shape as well as a colour.
export const mark = (tone) => h(`span.mark.${tone}`, { 'aria-hidden': 'true' });
export const badge = (tone, text) => h(`span.badge.${tone}`, mark(tone), text);

// With these reasons the gateway could not tell, which is not the device's fault.
const undecided = new Set(['overloaded', 'strategy_error', 'shutdown', 'restart']);

export function toneOf({ isReporting, reason }) {
  if (isReporting) return 'good';
  return undecided.has(reason) ? 'warn' : 'bad';
}

export const stateLabel = ({ isReporting }) => (isReporting ? 'Reporting' : 'Not reporting');

export function timeOf(time, text) {
  return h('time', { datetime: new Date(time).toISOString(), title: fullTime(time) }, text);
}

export const at = (time, now) => timeOf(time, moment(time, now));
export const ago = (time, now) => timeOf(time, `${age(now - new Date(time))} ago`);

export function card(title, { aside, kind = '' }, ...body) {
  return h(`section.card${kind && `.${kind}`}`, { 'data-key': title }, h('header', h('h2', title), aside), body);
}

// Leaves out the pairs without a value.
export function facts(...pairs) {
  const known = pairs.filter(([, value]) => value || value === 0);
  return h('dl.facts', known.map(([term, value]) => h('div', h('dt', term), h('dd', typeof value === 'number' ? count(value) : value))));
}

export const note = (...text) => h('p.note', text);
export const failure = (action, error) => h('p.note.bad', { role: 'alert' }, `Could not ${action}: ${visible(error.message)}.`);

export function bar(share, tone) {
  const width = share > 0 ? `max(3px, ${(100 * Math.min(share, 1)).toFixed(1)}%)` : '0';
  return h(`span.bar.${tone}`, { 'aria-hidden': 'true' }, h('span', { style: { width } }));
}

// Past this share of a limit, it is near.
export const near = 0.8;

export function meter(label, used, limit, { format = count, harmless = false } = {}) {
  const share = limit > 0 ? used / limit : 0;
  const tone = harmless || share < near ? 'plain' : share < 1 ? 'warn' : 'bad';
  return h('div.meter', h('span', label), h('span', h('b', format(used)), h('span.dim', ` of ${format(limit)}`)), bar(share, tone));
}

// Links of which one is the current choice: each is [content, href, isCurrent].
export function choices(label, options) {
  return h('nav.choices', { 'aria-label': label },
    options.map(([content, href, current]) => h('a', { href, 'aria-current': current && 'true' }, content)));
}

export function table(headings, rows) {
  return h('table', h('thead', h('tr', headings.map((text) => h('th', { scope: 'col' }, text)))),
    h('tbody', rows.map((cells) => h('tr', cells.map((cell, i) => h('td', { 'data-label': headings[i] }, h('span', cell)))))));
}
