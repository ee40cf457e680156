// The banners above every page, for trouble of the gateway's own.

import { h } from '../core/dom.js';
import { fullTime, plural, sentence, visible } from '../core/format.js';
import { href } from '../core/route.js';
import { mark, name } from './bits.js';
import { uplinkIsLate } from './health.js';

// The text must not tick, or a screen reader would say it again each second.
function banner(tone, heading, ...text) {
  return h(`p.alert.${tone}`, { 'data-key': heading }, mark(tone), h('span', h('strong', heading), ' ', text));
}

const details = () => h('a', { href: href('gateway') }, 'Details');

export function alerts(gateway) {
  const { trouble, status, loggedOut } = gateway;
  if (trouble && (!status || loggedOut)) return banner('bad', 'Cannot reach the gateway.', sentence(trouble), ' Trying again.');
  if (trouble) {
    const since = ` The state of every device is unknown since ${fullTime(gateway.now())}. Trying again.`;
    return banner('bad', 'Lost the gateway.', sentence(trouble), since);
  }
  if (!status || loggedOut) return null;
  return [storage(status), pool(status.pool), room(status.devices), uplink(status.uplink, gateway.now()), channels(status.channels ?? [])];
}

function storage({ problem, outageArchive }) {
  if (problem) {
    const risk = 'Until it can, the states shown may be out of date, and a crash can lose queued messages. ';
    return banner('bad', 'The gateway cannot save changes.', risk, h('code', visible(problem)));
  }
  return outageArchive?.problem && banner('warn', 'Outages cannot be saved.', h('code', visible(outageArchive.problem)));
}

function pool({ rejecting, lastRejection }) {
  if (!rejecting) return null;
  const cause = lastRejection && ['It has met ', h('code', lastRejection.limit), '. '];
  return banner('warn', 'The pool is rejecting evaluations.', cause, 'Devices that it has no room for read as not reporting. ', details());
}

// A customer's login is told of no limit, and so has a max of zero.
function room({ total, retired, max }) {
  if (max === 0 || total + retired < max) return null;
  return banner('warn', 'New devices are refused.', 'Forget some, or raise ', h('code', 'presence.max_devices'), '.');
}

function uplink(link, now) {
  if (!uplinkIsLate(link, now)) return null;
  const heading = link.connected ? 'The centre is not keeping up.' : 'The uplink is down.';
  return banner('warn', heading, `It is ${plural(link.recordsBehind, 'record')} behind, since ${fullTime(link.behindSince)}. `, details());
}

function channels(all) {
  const stuck = all.filter((channel) => channel.stuck);
  if (!stuck.length) return null;
  const names = stuck.map((channel, i) => [i > 0 && ', ', name(channel.name)]);
  return banner('warn', 'Notifications are not getting through.', 'They wait for ', names, '. ', details());
}
