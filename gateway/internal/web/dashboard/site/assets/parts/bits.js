// The small elements that every page uses.

import { h } from '../core/dom.js';
import { age, count, fullTime, moment, pairs, sentence, visible } from '../core/format.js';
import { href } from '../core/route.js';

// Shows an id, or any other string that a device or a client chose.
export const name = (text) => h('bdi.name', { dir: 'ltr' }, visible(text));

// Shows what a person wrote, such as a name on the roster.
export const prose = (text) => h('bdi', visible(text));

export const deviceHref = (id) => href('device', { id });
export const deviceLink = (id, called) => h('a.device-link', { href: deviceHref(id) }, called && [prose(called), ' '], name(id));

export function labelLinks(labels) {
  return pairs(labels).map((label) => [h('a.tag', { href: href('devices', { label }) }, prose(label)), ' ']);
}

// Each tone (good, bad, warn, idle) has a shape as well as a colour.
export const mark = (tone) => h(`span.mark.${tone}`, { 'aria-hidden': 'true' });
export const badge = (tone, text) => h(`span.badge.${tone}`, mark(tone), h('span', text));

// With these reasons the gateway could not tell, which is not the device's fault.
const undecided = new Set(['overloaded', 'strategy_error', 'shutdown', 'restart', 'remote_lost', 'site_lost']);
const unexpected = new Set(['never_seen', 'blocked']);

export function toneOf({ isReporting, reason, retired }) {
  if (isReporting) return 'good';
  if (retired || unexpected.has(reason)) return 'idle';
  return undecided.has(reason) ? 'warn' : 'bad';
}

export const stateLabel = ({ isReporting }) => (isReporting ? 'Reporting' : 'Not reporting');

const timeOf = (time, text) => h('time', { datetime: new Date(time).toISOString(), title: fullTime(time) }, text);
export const at = (time, now) => timeOf(time, moment(time, now));
export const ago = (time, now) => timeOf(time, `${age(now - new Date(time))} ago`);

export function pageTitle(title, ...aside) {
  return h('header.title', h('h1', title), h('div.actions', aside));
}

export function card(title, { aside, kind = '' }, ...body) {
  return h(`section.card${kind && `.${kind}`}`, { 'data-key': title }, h('header', h('h2', title), aside), body);
}

// Makes a button whose click goes to the handler of that name in onAction.
export function action(handler, label, { id, kind = '', disabled = false } = {}) {
  return h(`button${kind && `.${kind}`}`, { type: 'button', 'data-action': handler, 'data-id': id, disabled }, label);
}

export const download = (url, label) => h('a.button', { href: url, download: '' }, label);

// Leaves out the pairs without a value.
export function facts(...all) {
  const known = all.filter(([, value]) => value || value === 0);
  return h(
    'dl.facts',
    known.map(([term, value]) => h('div', h('dt', term), h('dd', typeof value === 'number' ? count(value) : value))),
  );
}

export const note = (...text) => h('p.note', text);
export const failure = (attempt, error) => h('p.note.bad', { role: 'alert' }, `Could not ${attempt}. `, errorText(error));

// An error may list its causes a line each, as that of a roster file does.
const errorText = (error) => error.message.split('\n').map((line, i) => [i > 0 && h('br'), sentence(line)]);

// Shows what draw makes of a resource's value, or else why there is none. The banner
// already tells of a gateway that does not answer.
export function loaded({ value, error }, what, draw) {
  if (!value) return error ? failure(`load ${what}`, error) : note('Loading…');
  return [error?.status > 0 && failure(`refresh ${what}`, error), draw(value)];
}

export function bar(share, tone) {
  const width = share > 0 ? `max(3px, ${(100 * Math.min(share, 1)).toFixed(1)}%)` : '0';
  return h(`span.bar.${tone}`, { 'aria-hidden': 'true' }, h('span', { style: { width } }));
}

// Past this share of a limit, a meter warns.
const near = 0.8;

export function meter(label, used, limit, { format = count, harmless = false } = {}) {
  const share = limit > 0 ? used / limit : 0;
  const alarm = share < 1 ? 'warn' : 'bad';
  const tone = harmless || share < near ? 'plain' : alarm;
  return h('div.meter', h('span', label), h('span', h('b', format(used)), h('span.dim', ` of ${format(limit)}`)), bar(share, tone));
}

// Makes links of which one is the current choice. Each option is [content, href, isCurrent].
export function choices(label, options) {
  const link = ([content, to, current]) => h('a', { href: to, 'aria-current': current && 'true' }, content);
  return h('nav.choices', { 'aria-label': label }, options.map(link));
}

// Makes a table whose rows turn into lists on a phone. A heading that begins with # is that of a column of numbers.
export function table(headings, rows) {
  const kind = (i) => (headings[i].startsWith('#') ? '.number' : '');
  const label = (i) => headings[i].replace(/^#/, '');
  const cell = (content, i) => h(`td${kind(i)}${content === '–' ? '.blank' : ''}`, { 'data-label': label(i) }, h('span', content));
  const head = h(
    'tr',
    headings.map((_, i) => h(`th${kind(i)}`, { scope: 'col' }, label(i))),
  );
  return h(
    'table.stacking',
    h('thead', head),
    h(
      'tbody',
      rows.map((cells) => h('tr', cells.map(cell))),
    ),
  );
}

// Makes the links to the pages before and after. One without an href is left out.
export function pager(text, [backLabel, back], [onLabel, on]) {
  const link = (label, to) => to && h('a.button', { href: to, 'data-key': label }, label);
  return h('nav.pager', { 'aria-label': 'Pages of the list' }, h('span.dim', text), link(backLabel, back), link(onLabel, on));
}
