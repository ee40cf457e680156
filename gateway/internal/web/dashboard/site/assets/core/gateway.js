// The link to the gateway: who is logged in, its status and its clock.

import { apiURL, reloadIfUpgraded, request } from './api.js';
import { restAfter } from './resource.js';

const pollGap = 2000;
const pollTimeout = 10_000;

export class Gateway {
  // These are the latest answers. Both are undefined before the first.
  session;
  status;

  // Trouble says why the data is stale, and is undefined while it is not.
  trouble;
  loggedOut = false;

  // The epoch rises whenever every answer should be asked for again.
  epoch = 0;

  // The gateway's clock is performance.now() plus this offset.
  #offset = 0;
  #lastContact = 0;
  #wake = () => {};

  constructor(render) {
    this.render = render;
    document.addEventListener('visibilitychange', () => this.#wake());
    addEventListener('online', () => this.#wake());
  }

  // Reports whether the user may use a route, as in may('POST', 'devices/{id}/kick').
  may(method, path) {
    return this.session?.may.includes(`${method} /api/v1/${path}`) ?? false;
  }

  // Returns the time on the gateway's clock.
  clock() {
    return performance.now() + this.#offset;
  }

  // Returns the time that the data is from. It stands still while the gateway is lost,
  // so that "reporting for 5 min" does not grow without evidence.
  now() {
    return this.trouble ? this.#lastContact : this.clock();
  }

  // Sends a request that changes something, and then refreshes what is on the screen.
  async change(method, url, body = {}) {
    try {
      return await request(url, { ...body, method, csrfToken: this.session.csrfToken });
    } finally {
      this.epoch++;
      this.#wake();
      this.render();
    }
  }

  // Reloads the page afterwards, so that it keeps nothing that the user was shown.
  async logOut() {
    await request(apiURL('session'), { method: 'DELETE', csrfToken: this.session.csrfToken });
    location.reload();
  }

  async run() {
    for (;;) {
      const began = performance.now();
      await this.#poll();
      this.render();
      await new Promise((resolve) => {
        this.#wake = resolve;
        setTimeout(resolve, this.trouble ? pollGap : restAfter(performance.now() - began, pollGap));
      });
    }
  }

  async #poll() {
    try {
      const ask = (path) => request(apiURL(path), { timeout: pollTimeout });
      this.#accept(...(await Promise.all([ask('session'), ask('status')])));
    } catch (error) {
      // A gateway that does not answer leaves a login page as it is, with what has been typed.
      this.loggedOut ||= error.status === 401;
      this.trouble = error.status === 401 ? undefined : error.message;
    }
  }

  #accept(session, status) {
    // Another tab may have logged in as someone else, or a reload may have changed the role.
    const rights = (s) => JSON.stringify([s.user, s.role, s.confined]);
    if (this.session && rights(session) !== rights(this.session)) location.reload();
    if (this.trouble || this.loggedOut) {
      this.epoch++;
      reloadIfUpgraded();
    }
    this.session = session;
    this.status = status;
    this.trouble = undefined;
    this.loggedOut = false;
    this.#offset = Date.parse(status.now) - performance.now();
    this.#lastContact = this.clock();
  }
}
