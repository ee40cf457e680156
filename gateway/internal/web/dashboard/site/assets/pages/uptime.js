// The uptime report, for the fleet or part of it.

import { apiURL } from '../core/api.js';
import { h, onAction, patch } from '../core/dom.js';
import { count, fullTime, plural, visible } from '../core/format.js';
import { Resource } from '../core/resource.js';
import { href } from '../core/route.js';
import { action, card, download, loaded, name, note, pageTitle, prose, table } from '../parts/bits.js';
import { dayColumns, totalsCells, totalsHeadings, uptimeTotals } from '../parts/days.js';
import { field, textInput } from '../parts/dialog.js';
import { LabelPicker, refined, selectorChips } from '../parts/filters.js';
import { chosenRange, RangePicker } from '../parts/range.js';

const firstRows = 50;
const mostRows = 5000;

// A report goes through every device, which is too much to ask for often.
const maxAge = 60_000;

const option = (value, label = value) => h('option', { value }, label);

export class UptimePage {
  title = 'Uptime';

  #gateway;
  #uptime;
  #labels;
  #range = new RangePicker();
  #heading = h('div');
  #chips = h('div.chips');
  #report = h('div.stack');
  #fields = {
    match: textInput({ name: 'match', placeholder: 'All, or such as pump-*' }),
    group: h('select', { name: 'group' }),
    below: h('input', { name: 'below', type: 'number', min: 0, max: 100, step: 'any', placeholder: 'Any' }),
    tz: h('select', { name: 'tz' }),
  };

  // These are what the fields and the report were last drawn from.
  #filled;
  #drawn = [];

  constructor(gateway) {
    this.#gateway = gateway;
    this.#uptime = new Resource(gateway);
    this.#labels = new LabelPicker(gateway);
    const { match, group, below, tz } = this.#fields;
    const fields = h(
      'div.options',
      field('Ids', match),
      field('Group by', group),
      field('Only below, in %', below),
      field('Time zone', tz),
      this.#labels.element,
    );
    fields.addEventListener('change', ({ target }) => location.assign(refined({ [target.name]: target.value.trim(), rows: '' })));
    this.element = h('div.page.narrow.uptime', this.#heading, h('div.card.controls', this.#range.element, fields, this.#chips), this.#report);
    onAction(this.element, { print: () => print() });
  }

  render(params) {
    const { preset, ...range } = chosenRange(params, this.#gateway);
    const { match, label, group, below } = params;
    const query = { ...range, match, label, group, below, detail: 'true', sort: 'percent' };
    const limit = Math.min(Number(params.rows) || firstRows, mostRows);
    const url = apiURL('uptime', { ...query, limit });
    this.#uptime.want(url, maxAge);
    this.#labels.render();
    this.#range.render({ ...range, preset });
    this.#fill(query);

    // A long table is drawn again only when it has changed.
    const inputs = [url, this.#uptime.value, this.#uptime.error];
    if (inputs.every((input, i) => input === this.#drawn[i])) return;
    this.#drawn = inputs;
    const csv = (label, changes) => download(apiURL('uptime', { ...query, ...changes, format: 'csv' }), label);
    const byDay = { by: 'day', group: '', below: '', sort: '' };
    patch(this.#heading, pageTitle('Uptime', csv('Download CSV'), csv('CSV by day', byDay), action('print', 'Print')));
    patch(this.#chips, selectorChips(params));
    this.#report.classList.toggle('outdated', this.#uptime.outdated);
    if (!this.#uptime.outdated)
      patch(
        this.#report,
        loaded(this.#uptime, 'the report', (uptime) => report(uptime, query, limit, this.#gateway.now())),
      );
  }

  #fill({ match, group = '', below = '', tz }) {
    const groups = [...new Set([...this.#labels.keys, group])].filter(Boolean);
    const filled = JSON.stringify([match, group, below, tz, groups]);
    if (filled === this.#filled) return;
    this.#filled = filled;
    const own = Intl.DateTimeFormat().resolvedOptions().timeZone;
    const zones = new Set([this.#gateway.status.timezone, own, 'UTC', tz, ...Intl.supportedValuesOf('timeZone')]);
    patch(
      this.#fields.tz,
      [...zones].map((zone) => option(zone)),
    );
    patch(
      this.#fields.group,
      option('', 'Device'),
      groups.map((key) => option(key, visible(key))),
    );
    for (const [key, value] of Object.entries({ match: match[0] ?? '', group, below, tz })) this.#fields[key].value = value;
  }
}

function report(uptime, query, limit, now) {
  const chosen = [...query.match, ...query.label].join(', ');
  const title = [uptime.from === uptime.to ? uptime.from : `${uptime.from} to ${uptime.to}`, chosen ? visible(chosen) : 'all devices'].join(', ');
  const rule =
    'Times are summed over the devices. Uptime is the time up, as a share of the time up and down. Planned and unknown time count as neither.';
  return [
    card(title, { aside: h('span.dim', `As of ${fullTime(now)}`), kind: 'overall' }, uptimeTotals(uptime.fleet), dayColumns(uptime), note(rule)),
    rowsCard(uptime, query, limit),
  ];
}

function rowsCard({ devices, groups, rows: total }, query, limit) {
  const { from, to, tz, group, below } = query;
  const deviceRow = (one) => [
    h('a.device-link', { href: href('device', { id: one.device, from, to, tz }) }, one.name && [prose(one.name), ' '], name(one.device)),
    ...totalsCells(one),
  ];
  const groupLink = (value) => h('a', { href: refined({ group: '', label: [...query.label, `${group}=${value}`] }) }, prose(value));
  const groupRow = (one) => [one.group ? groupLink(one.group) : 'Without this label', count(one.devices), ...totalsCells(one)];
  const rows = group ? groups.map(groupRow) : devices.map(deviceRow);
  const headings = group ? [visible(group), '#Devices'] : ['Device'];

  const title = `${plural(total, group ? 'group' : 'device')}${below ? ` below ${visible(below)}%` : ''}`;
  const more = limit < mostRows && h('a.screen-only', { href: refined({ rows: limit * 10 }) }, 'Show more');
  return card(
    title,
    { kind: 'rows', aside: rows.length > 1 && h('span.dim', 'Lowest first') },
    rows.length ? table([...headings, ...totalsHeadings], rows) : note('Nothing matches in this range.'),
    total > rows.length && note(`These are the lowest ${count(rows.length)}. The CSV file has all ${count(total)}. `, more),
  );
}
