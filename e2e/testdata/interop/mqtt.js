// Runs MQTT.js with the options given. It says on the topic of its will what it is told to,
// and nothing by itself after a reconnect. Usage: mqtt.js URL OPTIONS_AS_JSON
const mqtt = require('mqtt');
const obey = require('./commands');

const options = JSON.parse(process.argv[3]);
const client = mqtt.connect(process.argv[2], { reconnectPeriod: 200, ...options });
client.on('connect', () => console.log('connected'));
obey({
  say: (word) => client.publishAsync(options.will.topic, word, { retain: true, qos: 1 }),
  cut: () => client.stream.destroy(),
  stop: () => client.endAsync(),
});
