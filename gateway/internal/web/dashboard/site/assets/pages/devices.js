// The list of devices. The gateway searches and sorts, and sends one page.

import { apiURL, batches, request } from '../core/api.js';
import { h, onAction, patch } from '../core/dom.js';
import { count, plural, reasonLabel } from '../core/format.js';
import { Hold } from '../core/hold.js';
import { Resource } from '../core/resource.js';
import { amendRoute } from '../core/route.js';
import { action, choices, loaded, note, pager } from '../parts/bits.js';
import { attemptNow, textInput } from '../parts/dialog.js';
import { chip, LabelPicker, refined, selectorChips } from '../parts/filters.js';
import { forgetMany } from '../parts/manage.js';
import { globOf, planMaintenance } from '../parts/plan.js';
import { deviceTable, moveByArrows } from '../parts/rows.js';

const pageSize = 50;

// The gateway serves no page past this one, and takes a window of only so many single ids.
const lastPage = 201;
const mostPlanned = 200;

const noView = { state: '', reason: '', listed: '', retired: '' };
const views = [
  ['All', {}],
  ['Not reporting', { state: 'not_reporting' }],
  ['Reporting', { state: 'reporting' }],
  ['Flapping', { state: 'flapping' }],
  ['Never seen', { reason: 'never_seen' }],
  ['Unlisted', { listed: 'false' }],
  ['Retired', { retired: 'true' }],
];

const filterOf = ({ q, state, reason, hub, match, label, listed, retired = 'false' }) => ({ q, state, reason, hub, match, label, listed, retired });

export class DevicesPage {
  title = 'Devices';

  #gateway;
  #found;
  #labels;
  #hold;
  #search = textInput({ type: 'search', placeholder: 'Search id, name, hub, label or attribute', 'aria-label': 'Search devices' });
  #views = h('div');
  #chips = h('div.chips');
  #bar = h('div.selection');
  #rows = h('div');

  #url;
  #filter;
  #page;

  // The selection is these ids or, once `everything` is set, all that pass the filter.
  #selected = new Set();
  #everything = false;

  constructor(gateway) {
    this.#gateway = gateway;
    this.#found = new Resource(gateway, (url, options) => this.#load(url, options));
    this.#labels = new LabelPicker(gateway);
    const search = h('div.search', { role: 'search' }, this.#search, h('kbd', { 'aria-hidden': 'true' }, '/'));
    const list = h('section.card.list', h('div.toolbar', search, this.#labels.element, this.#views), this.#chips, this.#bar, this.#rows);
    this.element = h('div.page', h('h1.unseen', 'Devices'), list);
    this.#hold = new Hold(list, 'tbody');
    this.#listenToKeys();
    this.#listenToActions();
  }

  leave() {
    this.#hold.release();
  }

  render(params) {
    const page = Math.min(Math.max(Math.floor(params.page) || 1, 1), lastPage);
    this.#filter = filterOf(params);
    const url = apiURL('search', { ...this.#filter, sort: params.sort, offset: (page - 1) * pageSize, limit: pageSize });
    if (url !== this.#url) this.#deselect();
    if (page !== this.#page) scrollTo(0, 0);
    [this.#url, this.#page] = [url, page];
    const found = this.#found.want(url, 2000);

    if (this.#search.value !== (params.q ?? '')) this.#search.value = params.q ?? '';
    this.#labels.render();
    patch(this.#views, viewChoices(params));
    patch(this.#chips, chips(params));
    patch(this.#bar, found && this.#selectionBar(found));
    patch(
      this.#rows,
      loaded(this.#found, 'the devices', () => this.#table(found, params)),
    );
  }

  get #held() {
    return (this.#hold.active || this.#selected.size > 0) && this.#found.value?.devices.length > 0 && !this.#found.outdated;
  }

  // While the rows are held, the answer keeps the devices that are on the screen, each with its current record.
  async #load(url, options) {
    const fresh = await request(url, options);
    if (!this.#held) return fresh;
    const shown = this.#found.value.devices;
    const current = new Map(fresh.devices.map((record) => [record.device, record]));
    for (const only of batches(shown.map(({ device }) => device).filter((id) => !current.has(id)))) {
      const { devices } = await request(apiURL('search', { only, retired: 'any' }), options);
      for (const record of devices) current.set(record.device, record);
    }
    const moved = fresh.devices.length !== shown.length || shown.some((old, i) => old.device !== fresh.devices[i].device);
    return { total: fresh.total, moved, devices: shown.map((old) => current.get(old.device) ?? { ...old, forgotten: true }) };
  }

  #table({ devices, total }, params) {
    const first = (this.#page - 1) * pageSize;
    const link = (page) => refined({ page: page > 1 && page });
    const hasNext = first + pageSize < total;
    const range = devices.length ? `${count(first + 1)} to ${count(first + devices.length)} of ${count(total)}` : '';
    const selected = this.#gateway.may('DELETE', 'devices') ? this.#selected : undefined;
    return [
      devices.length ? deviceTable(devices, { sort: params.sort, selected, now: this.#gateway.now() }) : h('div.empty', note('No device matches.')),
      hasNext && this.#page === lastPage && note('To go further, narrow the search or turn the order round.'),
      (hasNext || first > 0) &&
        pager(range, ['Previous', first > 0 && link(this.#page - 1)], ['Next', hasNext && this.#page < lastPage && link(this.#page + 1)]),
    ];
  }

  #selectionBar({ devices, total, moved }) {
    const chosen = this.#everything ? total : this.#selected.size;
    const small = { kind: 'small' };
    const wholePage = !this.#everything && !this.#found.outdated && chosen === devices.length && total > chosen;
    return [
      h('span.found', { role: 'status' }, chosen ? `${count(chosen)} of ${count(total)} selected` : plural(total, 'device')),
      wholePage && action('pickEverything', `Select all ${count(total)}`, { kind: 'link' }),
      !chosen && moved && h('span.dim.held', 'Rows hold still while you use them.'),
      h(
        'span.actions',
        total > 0 && this.#gateway.may('POST', 'maintenance') && action('plan', 'Maintenance…', small),
        chosen > 0 && action('forget', 'Forget…', small),
      ),
    ];
  }

  #deselect() {
    this.#selected.clear();
    this.#everything = false;
  }

  #listenToActions() {
    const thenRender = (change) => (dataset) => {
      this.#everything = false;
      change(dataset);
      this.#gateway.render();
    };
    const shownIDs = () => this.#found.value.devices.map(({ device }) => device);
    onAction(this.element, {
      pick: thenRender(({ id }) => this.#selected.delete(id) || this.#selected.add(id)),
      pickAll: thenRender(() => {
        this.#selected = new Set(shownIDs().every((id) => this.#selected.has(id)) ? [] : shownIDs());
      }),
      pickEverything: thenRender(() => {
        this.#everything = true;
      }),
      plan: () => attemptNow('plan maintenance', async () => planMaintenance(this.#gateway, await this.#selector())),
      forget: () => {
        const ids = [...this.#selected];
        const which = this.#everything ? { filter: this.#filter, total: this.#found.value.total } : { ids, total: ids.length };
        forgetMany(this.#gateway, which, () => this.#deselect());
      },
    });
  }

  // Returns the selection, or else the filter, as a window can hold it. A window knows only ids
  // and labels, so any other filter becomes the ids that pass it now.
  async #selector() {
    if (this.#selected.size && !this.#everything) return { match: [...this.#selected].map(globOf) };
    const { match, label, retired, ...others } = this.#filter;
    if (retired === 'false' && !Object.values(others).some(Boolean)) return { match, label };
    const { devices, total } = await request(apiURL('search', { ...this.#filter, sort: 'name', limit: mostPlanned }));
    if (total > mostPlanned) throw new Error(`a window can name ${mostPlanned} devices one by one; for more, filter by label alone`);
    return { match: devices.map(({ device }) => globOf(device)) };
  }

  #listenToKeys() {
    this.#rows.addEventListener('keydown', moveByArrows);
    this.#search.addEventListener('input', () => {
      amendRoute({ q: this.#search.value, page: '' });
      this.#gateway.render();
    });
    this.#search.addEventListener('keydown', (event) => {
      if (event.key !== 'ArrowDown' && event.key !== 'Enter') return;
      event.preventDefault();
      this.#rows.querySelector('tbody .id a')?.focus();
    });
    addEventListener('keydown', (event) => {
      const typing = event.target.closest?.('dialog, [role=search]');
      if (event.key !== '/' || event.ctrlKey || event.metaKey || typing || !this.element.isConnected) return;
      event.preventDefault();
      this.#search.focus();
      this.#search.select();
    });
  }
}

function viewChoices(params) {
  const fits = ([, view]) => Object.entries(view).every(([key, value]) => params[key] === value);
  const current = views.findLast(fits);
  return choices(
    'Devices shown',
    views.map((view) => [view[0], refined({ ...noView, ...view[1] }), view === current]),
  );
}

function chips(params) {
  const { hub, reason, listed } = params;
  return [
    selectorChips(params),
    hub && chip('Hub', hub, { hub: '' }),
    reason && reason !== 'never_seen' && chip('Reason', reasonLabel(reason), { reason: '' }),
    listed === 'true' && chip('Roster', 'listed', { listed: '' }),
  ];
}
