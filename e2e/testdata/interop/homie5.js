// Runs the Homie 5 device "bridge", and its child "lamp" on the same connection.
// Usage: homie5.js URL
const { lastValueFrom } = require('rxjs');
const { HomieDevice } = require('node-homie');
const obey = require('./commands');

async function main() {
  const root = new HomieDevice({ id: 'bridge', name: 'Bridge', children: ['lamp'] }, { url: process.argv[2], reconnectPeriod: 200 });
  await root.onInit();
  const child = new HomieDevice({ id: 'lamp', name: 'Lamp', root: 'bridge', parent: 'bridge' }, root.mqtt);
  await obey({
    child: () => child.onInit(),
    state: (state) => lastValueFrom(child.updateState$(state)),
  });
}
main();
