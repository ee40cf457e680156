// The table of every device's current record. Changes are taken in one by one,
// and reach the census and the view in batches, through `flush`.

import { Census } from './census.js';
import { attributeText } from './format.js';
import { byName, sortKey, View } from './view.js';

function toRow(record, old) {
  const via = record.via ?? '';
  const attributes = Object.entries(record.attributes ?? {}).map(([key, value]) => `${key}=${attributeText(value)}`).join(' ');
  return {
    id: record.device,
    seq: record.seq,
    isReporting: record.isReporting,
    flapping: record.flapping ?? false,
    reason: record.reason,
    since: Date.parse(record.since),
    via,
    attributes,
    sortKey: old?.sortKey ?? sortKey(record.device),
    searchText: `${record.device}\n${via}\n${attributes}`.toLowerCase(),
  };
}

export class Devices {
  loaded = false; // a first pass has ended
  census = new Census();
  view = new View(() => false, 'name');

  #rows = new Map();
  #all = new View(() => true, 'name'); // so that a search has nothing to sort
  #pass; // a first pass under way; the old rows stay until it is whole
  #pending = new Map(); // by id, the row that the census and the views still have, if any

  get(id) {
    return this.#rows.get(id);
  }

  // Makes `view` the rows that pass a test.
  select(test, order) {
    this.view = new View(test, order);
    this.view.fill(this.#all.rows);
  }

  beginPass() {
    this.#pass = new Map();
  }

  endPass() {
    if (!this.#pass) return;
    this.#rows = this.#pass;
    this.#pass = undefined;
    this.#pending.clear();
    this.#all.fill([...this.#rows.values()].sort(byName));
    this.view.fill(this.#all.rows);
    this.census = new Census();
    for (const row of this.#all.rows) this.census.add(row, 1);
    this.loaded = true;
  }

  put(record) {
    this.#tableFor(record.device).set(record.device, toRow(record, this.get(record.device)));
  }

  remove(id) {
    this.#tableFor(id).delete(id);
  }

  flush() {
    const gone = new Set([...this.#pending.values()].filter(Boolean));
    const added = [...this.#pending.keys()].map((id) => this.get(id)).filter(Boolean);
    this.#pending.clear();
    this.#all.apply(gone, added);
    this.view.apply(gone, added);
    for (const row of gone) this.census.add(row, -1);
    for (const row of added) this.census.add(row, 1);
  }

  // Returns the table that a change to id belongs in, and notes the change.
  #tableFor(id) {
    if (this.#pass) return this.#pass;
    if (!this.#pending.has(id)) this.#pending.set(id, this.get(id));
    return this.#rows;
  }
}
