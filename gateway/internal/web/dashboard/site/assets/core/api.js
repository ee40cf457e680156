// Requests to the gateway's HTTP API.

import { queryString } from './route.js';

// Not the document's base URL: that may hold a login, which fetch refuses.
const root = location.origin + location.pathname;

export function apiURL(path, query = {}) {
  return new URL(`api/v1/${path}${queryString(query)}`, root).href;
}

export function deviceURL(id, tail = '', query = {}) {
  // A browser resolves these two in a path, however they are escaped.
  if (id === '.' || id === '..') return apiURL(`devices/-${tail}`, { ...query, id });
  return apiURL(`devices/${encodeURIComponent(id)}${tail}`, query);
}

// An APIError's status is 0 if there was no answer.
class APIError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export async function request(url, { method = 'GET', timeout = 60_000, reviver } = {}) {
  let response, text;
  try {
    // A change has to name its origin, which some browsers withhold under the page's own policy.
    const referrerPolicy = method === 'GET' ? 'no-referrer' : 'same-origin';
    response = await fetch(url, { method, referrerPolicy, cache: 'no-store', signal: AbortSignal.timeout(timeout) });
    text = await response.text();
  } catch {
    throw new APIError('the gateway does not answer', 0);
  }
  if (response.status === 204) return undefined;
  let body;
  try {
    body = JSON.parse(text, reviver);
  } catch {
    // A proxy's own page.
  }
  if (response.ok && body) return body;
  throw new APIError(body?.error ?? `unexpected answer (HTTP ${response.status})`, response.status);
}

// A reviver that keeps the digits of integers too large for a Number, such as
// a SIM card's among the attributes, in browsers that can.
export function exactIntegers(_, value, context) {
  const rounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return rounded && context?.source ? JSON.rawJSON(context.source) : value;
}

// Reloads the page if the gateway no longer serves this build of it.
export async function reloadIfUpgraded() {
  const script = new URL(new URL(import.meta.url).pathname, root);
  const response = await fetch(script, { method: 'HEAD', cache: 'no-store' }).catch(() => null);
  if (response?.status === 404) location.reload();
}
