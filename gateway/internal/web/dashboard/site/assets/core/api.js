// Requests to the gateway's HTTP API.

import { queryString } from './route.js';

// The document's own base URL may hold a login, which fetch refuses.
const root = location.origin + location.pathname;

export function apiURL(path, query = {}) {
  return new URL(`api/v1/${path}${queryString(query)}`, root).href;
}

// Returns the URL of one device in a collection, which is "devices" or "roster".
export function itemURL(collection, id, tail = '', query = {}) {
  // A browser resolves these two in a path, however they are escaped.
  if (id === '.' || id === '..') return apiURL(`${collection}/-${tail}`, { ...query, id });
  return apiURL(`${collection}/${encodeURIComponent(id)}${tail}`, query);
}

// Splits ids into lists that each fit into one URL.
export function batches(ids) {
  const all = [];
  let room = 0;
  for (const id of ids) {
    const length = encodeURIComponent(id).length + '&only='.length;
    if (length > room || all.at(-1).length === 64) {
      all.push([]);
      room = 6000;
    }
    all.at(-1).push(id);
    room -= length;
  }
  return all;
}

// An APIError's status is 0 if there was no answer.
class APIError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

// Sends `json` or a CSV `file` as the body, and returns the answer's JSON.
export async function request(url, { method = 'GET', json, file, csrfToken, timeout = 120_000, signal } = {}) {
  // The first header keeps the browser from opening a login box of its own.
  const headers = { 'X-Requested-With': 'rollcall' };
  if (csrfToken) headers['X-CSRF-Token'] = csrfToken;
  if (json || file) headers['Content-Type'] = json ? 'application/json' : 'text/csv';
  let response;
  let text;
  try {
    response = await fetch(url, {
      method,
      headers,
      body: json ? JSON.stringify(json) : file,
      // A change has to name its origin, which some browsers withhold under the page's own policy.
      referrerPolicy: method === 'GET' ? 'no-referrer' : 'same-origin',
      cache: 'no-store',
      signal: signal ?? AbortSignal.timeout(timeout),
    });
    text = await response.text();
  } catch {
    throw new APIError('the gateway does not answer', 0);
  }
  if (response.status === 204) return undefined;
  const body = parse(text);
  if (response.ok && body) return body;
  throw new APIError(body?.error ?? `the answer was not the gateway’s (HTTP ${response.status})`, response.status);
}

// Turns a number that JavaScript would round or rewrite, such as a SIM card's, into a string
// with the digits as they were sent. It returns undefined for what is not JSON, such as a proxy's own page.
function parse(text) {
  const exact = (token) => (token[0] === '"' || String(Number(token)) === token ? token : `"${token}"`);
  try {
    return JSON.parse(text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g, exact));
  } catch {
    return undefined;
  }
}

// Reloads the page if the gateway no longer serves this build of it.
export async function reloadIfUpgraded() {
  const script = new URL(new URL(import.meta.url).pathname, root);
  const response = await fetch(script, { method: 'HEAD', cache: 'no-store' }).catch(() => null);
  if (response?.status === 404) location.reload();
}
