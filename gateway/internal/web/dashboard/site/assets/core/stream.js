// Feeds the gateway's server-sent events into the table of devices.

import { apiURL } from './api.js';

export class Stream {
  ready = false; // the table is current

  #devices;
  #on;
  #source;
  #after = ''; // where to resume; empty for a first pass

  constructor(devices, on) {
    this.#devices = devices;
    this.#on = on;
  }

  get isOpen() {
    return this.#source !== undefined;
  }

  open() {
    if (!this.#after) this.#devices.beginPass();
    this.#source = new EventSource(apiURL('events', { after: this.#after }));
    this.#source.onerror = this.#on.broken;
    this.#listen('presence', (record) => this.#devices.put(record));
    this.#listen('forgotten', ({ device }) => this.#devices.remove(device));
    this.#listen('ping', () => {});
    this.#listen('reset', () => {
      this.ready = false;
      this.#devices.beginPass();
    });
    this.#listen('ready', () => {
      this.ready = true;
      this.#devices.endPass();
      this.#on.ready();
    });
  }

  // The next open carries on from here.
  pause() {
    this.#source?.close();
    this.#source = undefined;
    this.ready = false;
  }

  // The next open starts afresh: a stream also ends when the viewer's rights change.
  abandon() {
    this.pause();
    this.#after = '';
  }

  #listen(name, handle) {
    this.#source.addEventListener(name, (event) => {
      this.#after = event.lastEventId;
      handle(JSON.parse(event.data));
      this.#on.event();
    });
  }
}
