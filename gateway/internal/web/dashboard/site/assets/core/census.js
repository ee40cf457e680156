// Counts the devices. The status has counts too, but these agree with the list
// at every moment, also for a viewer who may see only some devices.

export class Census {
  total = 0;
  reporting = 0;
  notReporting = 0;
  flapping = 0;
  reasons = {}; // of those not reporting; none is zero

  #behind = new Map(); // by hub
  #outages = new Map(); // by hub

  // Counts a row, or with n at -1 takes it back.
  add(row, n) {
    this.total += n;
    this[row.isReporting ? 'reporting' : 'notReporting'] += n;
    if (row.flapping) this.flapping += n;
    const behind = this.behind(row.via) + n;
    if (behind) this.#behind.set(row.via, behind);
    else this.#behind.delete(row.via);
    if (row.isReporting) return;

    this.reasons[row.reason] = (this.reasons[row.reason] ?? 0) + n;
    if (!this.reasons[row.reason]) delete this.reasons[row.reason];
    if (row.reason !== 'hub_lost') return;

    const { devices = 0, since = 0 } = this.#outages.get(row.via) ?? {};
    if (devices + n) this.#outages.set(row.via, { hub: row.via, devices: devices + n, since: Math.max(since, row.since) });
    else this.#outages.delete(row.via);
  }

  // How many devices a hub holds, or was the last to hold.
  behind(hub) {
    return this.#behind.get(hub) ?? 0;
  }

  // Largest first.
  get outages() {
    return [...this.#outages.values()].sort((a, b) => b.devices - a.devices || (a.hub < b.hub ? -1 : 1));
  }
}

// The status stands in until the devices have arrived.
export function currentCensus({ devices, status }) {
  return devices.loaded ? devices.census : { ...status.devices, outages: status.outages };
}
