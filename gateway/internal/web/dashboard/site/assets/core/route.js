// The URL's fragment holds all that chooses what is shown, so any view can be linked to.

export function queryString(params) {
  const text = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return text && `?${text}`;
}

export function href(path, params = {}) {
  return `#/${path}${queryString(params)}`;
}

export function currentRoute() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { path, params: Object.fromEntries(new URLSearchParams(query)) };
}

// Changes the URL without a new entry in the history, and without a hashchange.
export function amendRoute(changes) {
  const { path, params } = currentRoute();
  history.replaceState(null, '', href(path, { ...params, ...changes }));
}
