// Runs the Sparkplug edge node plant/edge, which is born only when it is told to be.
// Usage: sparkplug.js URL CLIENT_ID
const sparkplug = require('sparkplug-client');
const obey = require('./commands');

const [serverUrl, clientId] = process.argv.slice(2);
const node = sparkplug.newClient({
  serverUrl, clientId, username: '', password: '', groupId: 'plant', edgeNode: 'edge', publishDeath: true,
});
const payload = () => ({ timestamp: Date.now(), metrics: [{ name: 'level', type: 'int32', value: 1 }] });

let devices;
function birth(...names) {
  devices = names;
  node.publishNodeBirth(payload());
  for (const name of devices) node.publishDeviceBirth(name, payload());
}

node.on('birth', () => {
  console.log('connected');
  if (devices) birth(...devices);
});
node.on('ncmd', () => birth(...devices));
node.once('birth', () => obey({
  birth,
  data: (name) => (name ? node.publishDeviceData(name, payload()) : node.publishNodeData(payload())),
  death: (name) => node.publishDeviceDeath(name, { timestamp: Date.now() }),
  stop: () => node.stop(),
}));
