// Runs Zigbee2MQTT on the data folder in ZIGBEE2MQTT_DATA. Only its radio adapter is replaced.
const { EventEmitter } = require('node:events');
const { Adapter } = require('zigbee-herdsman/dist/adapter');
const { Zdo } = require('zigbee-herdsman');
const { Controller } = require('zigbee2mqtt/dist/controller');
const obey = require('./commands');

// Radio is an adapter whose network has been formed, and whose every request succeeds.
class Radio extends EventEmitter {
  hasZdoMessageOverhead = false;
  async start() { return 'resumed'; }
  async stop() {}
  async permitJoin() {}
  async supportsBackup() { return false; }
  async getCoordinatorIEEE() { return '0x00124b0000000000'; }
  async getCoordinatorVersion() { return { type: 'ZStack3x0', meta: {} }; }
  async getNetworkParameters() { return { panID: 0x1a62, extendedPanID: '0xdddddddddddddddd', channel: 11, nwkUpdateID: 0 }; }
  async sendZdo() { return [Zdo.Status.SUCCESS, undefined]; }
  async sendZclFrameToAll() {}
}

const radio = new Radio();
Adapter.create = async () => radio;

const exit = async (code) => process.exit(code);
const controller = new Controller(() => exit(1), exit);
const device = (name) => controller.zigbee.resolveEntity(name).zh;

controller.start().then(() => console.log('started')).then(() => obey({
  stop: () => controller.stop(),
  announce(name) {
    const { networkAddress: nwkAddress, ieeeAddr: eui64 } = device(name);
    radio.emit('zdoResponse', Zdo.ClusterId.END_DEVICE_ANNOUNCE, [Zdo.Status.SUCCESS, { nwkAddress, eui64 }]);
  },
  leave(name) {
    const { networkAddress, ieeeAddr } = device(name);
    radio.emit('deviceLeave', { networkAddress, ieeeAddr });
  },
}));
