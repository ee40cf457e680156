// The dialogs by which an admin changes devices.

import { apiURL, batches, itemURL, request } from '../core/api.js';
import { h } from '../core/dom.js';
import { count, pairs, plural } from '../core/format.js';
import { deviceHref, name } from './bits.js';
import { ask, field, parseLabels, textInput } from './dialog.js';

const forgetting = 'The record is deleted for every subscriber, and leaves the uptime reports. A device that connects again starts as a new one.';

function confirmChange(gateway, { verb, id, text, method, url, json, danger = true }) {
  ask({
    title: [`${verb} `, name(id), '?'],
    body: h('p.dim', text),
    confirm: verb,
    attempt: `${verb.toLowerCase()} it`,
    danger,
    run: async () => {
      await gateway.change(method, url, { json });
    },
  });
}

// The gateway cannot close a connection to someone else's broker.
const elsewhere = ({ remote, site }) => (remote || site ? ' This changes only its record here: it stays connected to its own broker.' : '');

export function kick(gateway, device) {
  const id = device.record.device;
  const text = `Its connection and its bindings end at once. It may come back by itself.${elsewhere(device)}`;
  confirmChange(gateway, { verb: 'Kick', id, text, method: 'POST', url: itemURL('devices', id, '/kick') });
}

export function block(gateway, device) {
  const id = device.record.device;
  const text = `It is kicked, and its id can neither connect nor be bound until it is unblocked, also after a restart.${elsewhere(device)}`;
  confirmChange(gateway, { verb: 'Block', id, text, method: 'PUT', url: itemURL('devices', id, '/block') });
}

export function unblock(gateway, id) {
  const text = 'It may connect and be bound again.';
  confirmChange(gateway, { verb: 'Unblock', id, text, method: 'DELETE', url: itemURL('devices', id, '/block'), danger: false });
}

export function forget(gateway, id) {
  confirmChange(gateway, { verb: 'Forget', id, text: forgetting, method: 'DELETE', url: itemURL('devices', id) });
}

export function retire(gateway, entry) {
  const { id, retired } = entry;
  const text = retired
    ? 'It is counted, listed and watched again.'
    : 'It opens no more incidents, gathers no more downtime, and leaves the lists and counts. Its past stays in the reports.';
  const json = { ...entry, retired: !retired };
  confirmChange(gateway, { verb: retired ? 'Reinstate' : 'Retire', id, text, method: 'PUT', url: itemURL('roster', id), json, danger: false });
}

export function unlist(gateway, id) {
  const text = 'It is taken off the roster, and loses its name and its labels. If it was never seen, it is forgotten.';
  confirmChange(gateway, { verb: 'Remove', id, text, method: 'DELETE', url: itemURL('roster', id) });
}

// Edits an entry of the roster or, without one, adds a device.
export function editEntry(gateway, entry) {
  ask({
    title: entry ? ['Edit ', name(entry.id)] : 'Add a device to the roster',
    body: [
      !entry && field('Id', textInput({ name: 'id', required: true }), 'The client id that it connects with, or the id that its hub binds.'),
      field('Name', textInput({ name: 'name', value: entry?.name })),
      field('Labels', textInput({ name: 'labels', rows: 4, value: pairs(entry?.labels).join('\n') }, 'textarea'), 'One key=value on each line.'),
      field('Parent', textInput({ name: 'parent', value: entry?.parent }), 'The id of a device that it depends on, such as its router.'),
    ],
    confirm: 'Save',
    attempt: 'save it',
    run: async (form) => {
      const id = entry?.id ?? form.id.trim();
      const json = { name: form.name, labels: parseLabels(form.labels), parent: form.parent.trim(), retired: entry?.retired };
      if (!entry) await refuseIfListed(id);
      await gateway.change('PUT', itemURL('roster', id), { json });
      if (!entry) location.assign(deviceHref(id));
    },
  });
}

// Adding a device must not overwrite the entry that it has.
async function refuseIfListed(id) {
  const { total } = await request(apiURL('search', { only: id, listed: 'true', retired: 'any' }));
  if (total > 0) throw new Error('that id is on the roster already; open the device to edit it');
}

// Forgets the devices with these ids or, without ids, all that pass a filter.
export function forgetMany(gateway, { ids, filter, total }, done) {
  // The route insists on a glob, so that nobody forgets everything by oversight.
  const queries = ids ? batches(ids).map((only) => ({ only })) : [{ ...filter, match: filter.match.length ? filter.match : '*' }];
  ask({
    title: `Forget ${plural(total, 'device')}?`,
    body: h('p.dim', forgetting, ' Those that are bound, on the roster or blocked are kept.'),
    confirm: 'Forget',
    attempt: 'forget them',
    danger: true,
    run: async () => {
      const answers = [];
      for (const query of queries) answers.push(await gateway.change('DELETE', apiURL('devices', query)));
      const [forgotten, bound, listed] = ['forgotten', 'bound', 'listed'].map((key) => answers.reduce((sum, one) => sum + one[key], 0));
      done();
      return [
        `Forgot ${plural(forgotten, 'device')}.`,
        bound > 0 && ` Kept ${count(bound)} as still bound: kick those first.`,
        listed > 0 && ` Kept ${count(listed)} as on the roster or blocked: retire, remove or unblock those.`,
      ];
    },
  });
}
