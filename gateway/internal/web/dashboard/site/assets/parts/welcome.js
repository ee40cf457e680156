// What a gateway without devices shows: how to connect the first.

import { h } from '../core/dom.js';
import { plural } from '../core/format.js';
import { href } from '../core/route.js';
import { facts, name, note } from './bits.js';

const schemes = { tcp: 'mqtt', tls: 'mqtts', ws: 'ws', wss: 'wss' };

function endpoint({ type, address, anonymous }) {
  const [, bound, port] = address.match(/^(.*):(\d+)$/);
  const host = ['', '0.0.0.0', '[::]'].includes(bound) ? location.hostname : bound;
  return { type, anonymous, host, port, url: `${schemes[type]}://${host}:${port}`, local: /^(127\.|\[::1\])/.test(bound) };
}

export function listenerFacts(listeners) {
  return facts(...listeners.map(endpoint).map((e) => [name(e.url), e.anonymous ? 'No login needed' : 'Needs a login']));
}

function step(heading, command, ...text) {
  return h('li', h('h2', heading), h('p.dim', text), h('pre', h('code', command)));
}

function commands({ type, anonymous, host, port, url }) {
  const tls = type === 'tls';
  const mosquitto = `-h ${host.replace(/[[\]]/g, '')} -p ${port}${tls ? ' --cafile CA.crt' : ''}${anonymous ? '' : ' -u pump-1 -P PASSWORD'}`;
  return h(
    'ul.steps',
    step(
      'Connect a device',
      `mosquitto_sub ${mosquitto} -i pump-1 -t 'devices/pump-1/#'`,
      'Any MQTT client will do. Its client id is its name, and it is reporting while it stays connected.',
    ),
    step(
      'Or try a made-up fleet',
      `rollcall simulate --url ${url}${tls ? ' --ca-file CA.crt' : ''}${anonymous ? '' : ' --user USER'}`,
      'Some of its devices drop out, and now and then a hub takes its sensors with it.',
    ),
  );
}

export function welcome({ listeners, tools }) {
  const endpoints = listeners.map(endpoint);
  const best = endpoints.find((e) => e.type === 'tcp') ?? endpoints.find((e) => e.type === 'tls');
  return h(
    'section.card.welcome',
    h('h1', 'No devices yet'),
    h('p.dim', 'The first one appears here as soon as it connects.'),
    best ? commands(best) : h('p', 'Connect an MQTT client over WebSocket, with the device’s name as its client id.'),
    h('h2', 'The gateway listens on'),
    listenerFacts(listeners),
    endpoints.every((e) => e.local) &&
      note('Only the gateway’s own machine can connect. For others, add to ', h('code', '[[listeners]]'), ' in ', h('code', 'gateway.toml'), '.'),
    tools.length > 0 &&
      note(
        'Already connected one? ',
        h('a', { href: href('clients') }, `${plural(tools.length, 'client')} ignored as ${tools.length === 1 ? 'a tool' : 'tools'}`),
        '.',
      ),
  );
}
