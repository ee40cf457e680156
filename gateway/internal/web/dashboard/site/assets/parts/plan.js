// The dialog that starts a maintenance window.

import { apiURL, request } from '../core/api.js';
import { h, patch } from '../core/dom.js';
import { localInput, pairs, plural } from '../core/format.js';
import { ask, field, lines, parseLabels, textInput } from './dialog.js';

const usualLength = 3_600_000;

// The search counts the devices of at most this many globs.
const mostCounted = 64;

// Returns the narrowest glob that fits an id. Globs have no escapes, so a star becomes a question mark.
export const globOf = (id) => id.replaceAll('*', '?');

// Match and label fill in the devices, as lists of globs and of key=value.
export function planMaintenance(gateway, { match = [], label = [] } = {}) {
  const now = gateway.clock();
  const time = (key, value) => h('input', { type: 'datetime-local', name: key, value: localInput(value), required: true });
  const covered = h('p.covered', { role: 'status' });
  const form = ask({
    title: 'Plan maintenance',
    body: [
      h('p.dim', 'In the window nobody is notified of these devices, and their time down counts as planned.'),
      h(
        'div.pair',
        field('Ids', textInput({ name: 'match', rows: 3, value: match.join('\n') }, 'textarea'), 'One on each line; * is any text.'),
        field('Labels', textInput({ name: 'labels', rows: 3, value: label.join('\n') }, 'textarea'), 'One key=value on each line.'),
      ),
      covered,
      h('div.pair', field('From', time('from', now)), field('To', time('to', now + usualLength))),
      field('Note', h('input', { name: 'note', autocomplete: 'off', autofocus: true })),
    ],
    confirm: 'Save',
    attempt: 'save the window',
    run: async (fields) => {
      const [from, to] = [fields.from, fields.to].map((text) => new Date(text).toISOString());
      const json = { match: lines(fields.match), labels: parseLabels(fields.labels), from, to, note: fields.note };
      if (!json.match.length && !pairs(json.labels).length) throw new Error('give an id or a label; the id * covers every device');
      await gateway.change('POST', apiURL('maintenance'), { json });
      return 'The window is saved. The Maintenance page lists it.';
    },
  });
  keepCounting(form, covered);
}

// Says how many devices the fields choose, so that a slip of the finger does not silence the fleet.
function keepCounting(form, output) {
  let latest;
  const recount = async () => {
    latest?.abort();
    latest = new AbortController();
    const { signal } = latest;
    const [match, label] = [lines(form.elements.match.value), lines(form.elements.labels.value)];
    const countable = match.length + label.length > 0 && match.length <= mostCounted;
    const found = countable && (await request(apiURL('search', { match, label, limit: 1 }), { signal }).catch(() => null));
    if (!signal.aborted) patch(output, found && `This covers ${plural(found.total, 'device')} now.`);
  };
  form.addEventListener('input', (event) => event.target.matches('textarea') && recount());
  recount();
}
