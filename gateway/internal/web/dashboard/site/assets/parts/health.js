// The pool and the uplink at a glance. `more` is what a card adds on the gateway's page.

import { h } from '../core/dom.js';
import { bytes, plural, visible } from '../core/format.js';
import { ago, badge, card, facts, meter, near } from './bits.js';

function poolVerdict(pool) {
  if (pool.rejecting) return badge('bad', 'Rejecting');
  // A full queue only adds a worker, until there are max_workers.
  const queueNear = pool.workers >= near * pool.maxWorkers && pool.ready > 0 && pool.ready >= near * pool.maxQueued;
  const blockedNear = pool.blocked > 0 && pool.blocked >= near * pool.maxBlocked;
  return queueNear || blockedNear ? badge('warn', 'Near rejecting') : badge('good', 'Has room');
}

export function poolCard(pool, ...more) {
  const rejected = Object.values(pool.rejected).reduce((a, b) => a + b, 0);
  return card('Pool', { kind: 'pool', aside: poolVerdict(pool) },
    meter('Workers', pool.workers, pool.maxWorkers, { harmless: true }),
    meter('Ready tasks', pool.ready, pool.maxQueued),
    meter('Blocked tasks', pool.blocked, pool.maxBlocked),
    more.length ? more : rejected > 0 && facts(['Rejected since the start', rejected]));
}

function uplinkVerdict({ connected, caughtUp }) {
  if (!connected) return badge('bad', 'Down');
  return caughtUp ? badge('good', 'Caught up') : badge('warn', 'Catching up');
}

export function uplinkCard(uplink, now, ...more) {
  if (!uplink) return null;
  return card('Uplink', { kind: 'uplink', aside: uplinkVerdict(uplink) },
    uplink.error && h('p.note.bad', visible(uplink.error)),
    uplink.maxSpoolBytes > 0 && meter('Spool', uplink.spoolBytes, uplink.maxSpoolBytes, { format: bytes }),
    facts(
      [uplink.connected ? 'Connected' : 'Went down', Date.parse(uplink.since) > 0 && ago(uplink.since, now)],
      ['Lag in seq', uplink.lag],
      ['Spooled', plural(uplink.spoolMessages, 'message')],
      ['Dropped', uplink.dropped > 0 && plural(uplink.dropped, 'message')],
      ...more));
}
