// Requests to the gateway's HTTP API.

import { queryString } from './route.js';

// The document's own base URL may hold a login, which fetch refuses.
const root = location.origin + location.pathname;

// A wall display has its login in its URL, as in http://user:password@gateway/. A browser would
// send that only when it is challenged, and the dashboard's requests never are.
let basicLogin = loginOf(new URL(document.baseURI));

function loginOf({ username, password }) {
  const byte = (_, hex) => String.fromCharCode(Number.parseInt(hex, 16));
  return username && `Basic ${btoa(`${username}:${password}`.replace(/%([0-9a-f]{2})/gi, byte))}`;
}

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
  // This header tells the gateway that its own page asks, so it sets off no login box of the browser's.
  const headers = { 'X-Requested-With': 'rollcall' };
  if (basicLogin) headers.Authorization = basicLogin;
  if (csrfToken) headers['X-CSRF-Token'] = csrfToken;
  if (json || file) headers['Content-Type'] = json ? 'application/json' : 'text/csv';
  let response;
  let text;
  try {
    response = await fetch(url, {
      method,
      headers,
      body: json ? JSON.stringify(json) : file,
      // The gateway checks the Origin of a change, and some browsers send "null" under no-referrer.
      referrerPolicy: method === 'GET' ? 'no-referrer' : 'same-origin',
      cache: 'no-store',
      signal: signal ?? AbortSignal.timeout(timeout),
    });
    text = await response.text();
  } catch {
    throw new APIError('the gateway does not answer', 0);
  }
  if (response.status === 401) basicLogin = '';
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
