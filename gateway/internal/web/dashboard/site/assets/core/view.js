// Some rows, kept in order as they change.

const compare = (a, b) => (a < b ? -1 : a > b ? 1 : 0);
export const byName = (a, b) => compare(a.sortKey, b.sortKey) || compare(a.id, b.id);

// Devices that were lost together are milliseconds apart, and should read in order of name.
const bySecond = (a, b) => Math.floor(a.since / 1000) - Math.floor(b.since / 1000);

const orders = {
  name: byName,
  newest: (a, b) => bySecond(b, a) || byName(a, b),
  oldest: (a, b) => bySecond(a, b) || byName(a, b),
};

export const isOrder = (name) => Object.hasOwn(orders, name);

// With its length before each number, pump-9 sorts before pump-10.
export function sortKey(id) {
  return id.toLowerCase().replace(/\d+/g, (digits) => `0${String.fromCharCode(digits.length)}${digits}`);
}

// Past this many changes, one pass over the rows costs less than a splice for each.
const mostSplices = 200;

export class View {
  rows = [];

  #test;
  #compare;

  constructor(test, order) {
    this.#test = test;
    this.#compare = orders[order];
  }

  // The rows must be in order of name.
  fill(rows) {
    this.rows = rows.filter(this.#test);
    if (this.#compare !== byName) this.rows.sort(this.#compare);
  }

  // Gone is a Set of rows that fill or apply was given before.
  apply(gone, added) {
    if (gone.size + added.length > mostSplices) {
      this.rows = this.rows.filter((row) => !gone.has(row)).concat(added.filter(this.#test)).sort(this.#compare);
      return;
    }
    for (const row of gone) {
      if (this.#test(row)) this.rows.splice(this.#place(row), 1);
    }
    for (const row of added) {
      if (this.#test(row)) this.rows.splice(this.#place(row), 0, row);
    }
  }

  // Returns the index of the first row that is not before this one.
  #place(row) {
    let [low, high] = [0, this.rows.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.#compare(this.rows[middle], row) < 0) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
