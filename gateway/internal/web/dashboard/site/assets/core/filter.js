// Turns the URL's parameters into a test for rows.

const states = new Map([
  ['reporting', (row) => row.isReporting],
  ['not_reporting', (row) => !row.isReporting],
  ['flapping', (row) => row.flapping],
]);

// `direct` picks the devices without a hub, which an empty `hub` cannot say.
export function rowFilter({ state, reason, hub, direct, q = '' }) {
  const tests = [
    states.get(state),
    reason && ((row) => row.reason === reason),
    hub && ((row) => row.via === hub),
    direct && ((row) => row.via === ''),
    ...q.toLowerCase().split(/\s+/).filter(Boolean).map(wordTest),
  ].filter(Boolean);
  return (row) => tests.every((test) => test(row));
}

// A word with * must fit the whole id. Any other is looked for in id, hub and attributes.
function wordTest(word) {
  if (!word.includes('*')) return (row) => row.searchText.includes(word);
  const [first, ...middle] = word.split('*');
  const last = middle.pop();
  return (row) => {
    const id = row.id.toLowerCase();
    let at = first.length;
    for (const part of middle) {
      at = id.indexOf(part, at);
      if (at < 0) return false;
      at += part.length;
    }
    return id.startsWith(first) && id.endsWith(last) && at + last.length <= id.length;
  };
}
