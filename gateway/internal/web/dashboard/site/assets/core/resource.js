// An answer of the API that a page keeps fresh by asking for it as it renders.

import { request } from './api.js';

const retryGap = 5000;

export class Resource {
  value; // the latest answer for the URL, kept when a later request fails
  error;

  #gateway;
  #changed;
  #options;
  #url;
  #pending; // identifies the request whose answer is still wanted
  #answered = -Infinity;

  constructor(gateway, changed, options) {
    this.#gateway = gateway;
    this.#changed = changed;
    this.#options = options;
  }

  // Requests url, unless the last answer is younger than maxAge.
  want(url, maxAge) {
    if (url !== this.#url) this.clear();
    this.#url = url;
    if (this.#gateway.trouble) {
      this.#answered = -Infinity;
    } else if (!this.#pending && performance.now() - this.#answered >= (this.error ? retryGap : maxAge)) {
      this.#fetch();
    }
  }

  clear() {
    this.#url = this.#pending = this.value = this.error = undefined;
    this.#answered = -Infinity;
  }

  async #fetch() {
    const mine = (this.#pending = request(this.#url, this.#options));
    const [{ value, reason }] = await Promise.allSettled([mine]);
    if (mine !== this.#pending) return;
    this.#pending = undefined;
    this.#answered = performance.now();
    this.value = value ?? this.value;
    this.error = reason;
    this.#changed();
  }
}
