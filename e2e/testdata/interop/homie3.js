// Runs the Homie 3 device "boiler". Usage: homie3.js URL
const HomieDevice = require('homie-device');
const obey = require('./commands');

const { hostname: host, port } = new URL(process.argv[2]);
const device = new HomieDevice({ name: 'Boiler', device_id: 'boiler', mqtt: { host, port, base_topic: 'homie/' } });
device.node('water', 'Water', 'sensor').advertise('temperature');
device.setup();
obey({ stop: () => device.end() });
