// The URL's fragment holds all that chooses what is shown, so any view can be linked to.

// These parameters may be given more than once, so their values are lists.
const repeatable = ['label', 'match'];

// Leaves out the parameters without a value, and repeats one whose value is a list.
export function queryString(params) {
  const pairs = Object.entries(params).flatMap(([key, value]) => [value].flat().map((one) => [key, one]));
  const text = new URLSearchParams(pairs.filter(([, value]) => value)).toString();
  return text && `?${text}`;
}

export function href(path, params = {}) {
  return `#/${path}${queryString(params)}`;
}

export function currentRoute() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const search = new URLSearchParams(query);
  const params = Object.fromEntries(search);
  for (const key of repeatable) params[key] = search.getAll(key).filter(Boolean);

  // Notifications link to an incident in this form.
  const incident = path.match(/^incidents\/(\d+)$/);
  if (incident) return { path: 'incident', params: { id: incident[1] } };
  // The list of devices was once the first page, and bookmarks of its filters still work.
  if (path === '' && ['q', 'state', 'reason', 'hub'].some((key) => params[key])) return { path: 'devices', params };
  return { path, params };
}

// Changes the URL without a new entry in the history, and without a hashchange.
export function amendRoute(changes) {
  const { path, params } = currentRoute();
  history.replaceState(null, '', href(path, { ...params, ...changes }));
}
