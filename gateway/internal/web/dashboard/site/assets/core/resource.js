// An answer of the API that a page keeps fresh by asking for it as it renders.

import { request } from './api.js';

const retryGap = 5000;

// Returns how long to wait before asking again. An answer that was slow is asked for less
// often, so that each request that a page repeats keeps a small board busy for a fifth of the time at most.
export const restAfter = (took, least) => Math.max(least, 4 * took);

export class Resource {
  // The value is the latest answer. It is kept when a later request fails.
  value;
  error;

  // This is set while the value is still that of an earlier URL.
  outdated = false;

  #gateway;
  #load;
  #url;
  #epoch;
  #underWay;
  #answeredAt = -Infinity;
  #took = 0;

  // Load takes the place of a plain request, for an answer that is made of several.
  constructor(gateway, load = request) {
    this.#gateway = gateway;
    this.#load = load;
  }

  // Requests url unless the last answer is younger than maxAge, and returns the value.
  // After a change of URL the old value stays until the answer comes, so the page does not flicker.
  want(url, maxAge) {
    const gateway = this.#gateway;
    if (url !== this.#url || gateway.epoch !== this.#epoch) {
      this.outdated ||= url !== this.#url && this.value !== undefined;
      this.#restart();
      this.#url = url;
      this.#epoch = gateway.epoch;
    }
    const rest = this.error ? retryGap : restAfter(this.#took, maxAge);
    if (!gateway.trouble && !this.#underWay && performance.now() - this.#answeredAt >= rest) this.#fetch();
    return this.value;
  }

  clear() {
    this.#restart();
    this.#url = undefined;
    this.value = undefined;
    this.outdated = false;
  }

  #restart() {
    this.#underWay?.abort();
    this.#underWay = undefined;
    this.#answeredAt = -Infinity;
    this.error = undefined;
  }

  async #fetch() {
    const mine = new AbortController();
    const began = performance.now();
    this.#underWay = mine;
    const [{ value, reason }] = await Promise.allSettled([this.#load(this.#url, { signal: mine.signal })]);
    if (mine.signal.aborted) return;
    this.#underWay = undefined;
    this.#answeredAt = performance.now();
    this.#took = this.#answeredAt - began;
    this.value = value ?? (this.outdated || reason?.status === 404 ? undefined : this.value);
    this.error = reason;
    this.outdated = false;
    this.#gateway.render();
  }
}
