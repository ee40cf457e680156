// The link to the gateway: its status, its devices and its clock.

import { apiURL, reloadIfUpgraded, request } from './api.js';
import { Devices } from './devices.js';
import { Stream } from './stream.js';

const pollGap = 2000;
const pollTimeout = 10_000;
const refusedGap = 30_000; // each try may make the browser ask for a password
const longestSilence = 40_000; // the stream has a ping every 15 s

export class Gateway {
  status; // the latest; undefined before the first
  devices = new Devices();
  trouble; // why the data is stale; undefined while it is not

  #changed;
  #stream;
  #offset = 0; // from performance.now() to the gateway's clock
  #contact = 0; // when the data was last known to be current
  #heard = 0; // when the stream was last known to be alive
  #wasReady = false;
  #wake = () => {};

  constructor(changed) {
    this.#changed = changed;
    this.#stream = new Stream(this.devices, {
      event: () => this.#hear(),
      ready: () => this.#recover(),
      broken: () => this.#lose('its stream of changes broke off'),
    });
    document.addEventListener('visibilitychange', () => this.#wake());
    addEventListener('online', () => this.#wake());
  }

  get state() {
    if (this.trouble) return 'lost';
    if (this.#stream.ready) return 'live';
    return this.devices.loaded ? 'behind' : 'loading';
  }

  // The time on the gateway's clock. It stands still while the gateway is lost,
  // so that "up for 5m" does not grow without evidence.
  now() {
    return this.trouble ? this.#contact : this.#clock();
  }

  async run() {
    for (;;) {
      const gap = await this.#poll();
      this.#changed();
      await new Promise((resolve) => {
        this.#wake = resolve;
        setTimeout(resolve, gap);
      });
    }
  }

  #clock() {
    return performance.now() + this.#offset;
  }

  // Returns how long to wait for the next poll.
  async #poll() {
    try {
      this.status = await request(apiURL('status'), { timeout: pollTimeout });
    } catch (error) {
      this.#lose(error.status ? error.message : 'it does not answer');
      return error.status === 401 || error.status === 403 ? refusedGap : pollGap;
    }
    this.#offset = Date.parse(this.status.now) - performance.now();
    this.#tendStream();
    if (this.state === 'live' || this.state === 'loading') this.#contact = this.#clock();
    return pollGap;
  }

  #tendStream() {
    if (document.hidden) {
      // A browser has six connections to a host, and each tab's stream would hold one.
      this.#stream.pause();
      this.trouble = undefined;
    } else if (!this.#stream.isOpen) {
      this.#heard = this.#clock();
      this.#stream.open();
    } else if (this.#clock() - this.#heard > longestSilence) {
      this.#lose('its stream of changes went silent');
    }
  }

  #hear() {
    this.#heard = this.#clock();
    if (this.#stream.ready) this.#contact = this.#heard;
    this.#changed();
  }

  #lose(why) {
    this.trouble = why;
    this.#stream.abandon();
    this.#changed();
  }

  #recover() {
    if (this.#wasReady || this.trouble) reloadIfUpgraded();
    this.#wasReady = true;
    this.trouble = undefined;
  }
}
