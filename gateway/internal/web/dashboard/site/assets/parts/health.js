// The state of the gateway's own parts, each as a verdict and as a card.

import { h } from '../core/dom.js';
import { bytes, count, plural, sentence, visible } from '../core/format.js';
import { ago, at, badge, card, deviceLink, facts, meter, name } from './bits.js';

// An uplink may be behind for this long, as after a start, before that is worth a banner.
const uplinkPatience = 10_000;

export function poolVerdict({ rejecting, nearRejecting }) {
  if (rejecting) return badge('bad', 'Rejecting');
  return nearRejecting ? badge('warn', 'Near rejecting') : badge('good', 'Has room');
}

export const storageVerdict = ({ problem }) => (problem ? badge('bad', 'Writes fail') : badge('good', 'Saving'));

export function uplinkVerdict({ connected, caughtUp, recordsBehind }) {
  if (!connected) return badge('bad', 'Down');
  if (caughtUp) return badge('good', 'Caught up');
  return badge('warn', recordsBehind ? `${plural(recordsBehind, 'record')} behind` : 'Checking the centre');
}

export function uplinkIsLate(uplink, now) {
  if (!uplink || uplink.caughtUp || (uplink.connected && uplink.recordsBehind === 0)) return false;
  return now - Date.parse(uplink.behindSince) > uplinkPatience;
}

export function remoteVerdict({ connected, caughtUp, refused, cutShort }) {
  if (!connected) return badge('bad', 'Down');
  if (refused?.length || cutShort?.length) return badge('warn', 'Partly read');
  return caughtUp ? badge('good', 'Connected') : badge('warn', 'Catching up');
}

export function sitesVerdict({ online, offline, unknown }) {
  const away = offline + unknown;
  return away ? badge('bad', `${count(away)} of ${count(online + away)} away`) : badge('good', `${count(online)} online`);
}

export function channelVerdict({ stuck, error, lastSent }) {
  if (error) return stuck ? badge('bad', 'Stuck') : badge('warn', 'Failing');
  return lastSent ? badge('good', 'Working') : badge('idle', 'Nothing sent yet');
}

export function poolCard(pool, now) {
  const by = (limit, n) => [['Rejected by ', h('code', limit)], n > 0 && n];
  return card(
    'Pool',
    { kind: 'pool', aside: poolVerdict(pool) },
    pool.lastRejection && rejection(pool.lastRejection, now),
    meter('Workers', pool.workers, pool.maxWorkers, { harmless: true }),
    meter('Ready tasks', pool.ready, pool.maxQueued),
    meter('Blocked tasks', pool.blocked, pool.maxBlocked),
    facts(
      ['Running tasks', pool.running],
      ['Limit of blocked tasks per device', pool.maxBlockedPerDevice || 'No limit'],
      ['Evaluated', pool.completed],
      by('max_queued', pool.rejected.maxQueued),
      by('max_blocked', pool.rejected.maxBlocked),
      by('max_blocked_per_device', pool.rejected.maxBlockedPerDevice),
      by('max_attribute_bytes', pool.rejected.maxAttributeBytes),
    ),
  );
}

function rejection({ time, limit, device, slowDevice, why, fix }, now) {
  return h(
    'div.callout.warn',
    h('p', h('b', 'Last rejected ', ago(time, now)), ', by ', h('code', limit), '. ', visible(why)),
    facts(['Rejected device', device && deviceLink(device)], ['Slowest device', slowDevice && deviceLink(slowDevice)]),
    h('p', h('b', 'What to change: '), fix),
  );
}

export function uplinkCard(uplink, now) {
  return card(
    'Uplink',
    { kind: 'uplink', aside: uplinkVerdict(uplink) },
    uplink.error && h('p.note.bad', sentence(uplink.error)),
    uplink.maxSpoolBytes > 0 && meter('Spool', uplink.spoolBytes, uplink.maxSpoolBytes, { format: bytes }),
    facts(
      ['Centre', name(uplink.url)],
      ['Site', name(uplink.site)],
      [uplink.connected ? 'Connected' : 'Went down', Date.parse(uplink.since) > 0 && ago(uplink.since, now)],
      ['Records behind', uplink.recordsBehind],
      ['Behind since', uplink.behindSince && at(uplink.behindSince, now)],
      ['Spooled', plural(uplink.spoolMessages, 'message')],
      ['Forwarded', uplink.forwarded],
      ['Received', uplink.received],
      ['Dropped from a full spool', uplink.dropped],
      ['Refused by the centre', uplink.refused],
      ['Expired in the spool', uplink.expired],
    ),
  );
}
