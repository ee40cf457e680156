// The roster: how much of the fleet it covers, and its import with a preview.

import { apiURL } from '../core/api.js';
import { h, onAction, patch } from '../core/dom.js';
import { count, pairs, plural } from '../core/format.js';
import { href } from '../core/route.js';
import { action, badge, download, failure, name, note, pageTitle, prose, table } from '../parts/bits.js';
import { field } from '../parts/dialog.js';
import { editEntry } from '../parts/manage.js';

const example = 'id,name,customer,line,parent,retired\npump-1,Feed pump 1,acme,north,router-1,';

export class RosterPage {
  title = 'Roster';

  #gateway;
  #top = h('div.stack');
  #file = h('input', { type: 'file', accept: '.csv,.tsv,.txt,text/csv' });
  #replace = h('input', { type: 'checkbox' });
  #outcome = h('div.preview', { 'aria-live': 'polite' });
  #import;

  // This is the file's content and the mode that the preview is of. Apply sends exactly that.
  #previewed;

  constructor(gateway) {
    this.#gateway = gateway;
    const replace = h('label.check', this.#replace, 'Replace the whole roster: remove the devices that the file lacks');
    this.#import = h(
      'section.card.fields',
      h('h2', 'Import a file'),
      h('p.dim', 'Save your sheet as CSV. Only id is required, and any other column is a label. Nothing changes until you have seen the preview.'),
      h('pre', h('code', example)),
      field('CSV file', this.#file),
      replace,
      this.#outcome,
    );
    this.#import.addEventListener('change', () => this.#preview());
    this.element = h('div.page.narrow.roster', this.#top, this.#import);
    onAction(this.element, { add: () => editEntry(gateway), apply: () => this.#apply() });
  }

  render() {
    const gateway = this.#gateway;
    const { total, listed, retired, reasons } = gateway.status.devices;
    const tile = (label, n, text, params) =>
      h('a.count', { href: href('devices', params) }, h('span.label', label), h('b', count(n)), h('span.dim', text));
    this.#import.hidden = !gateway.may('POST', 'roster');
    patch(
      this.#top,
      pageTitle(
        'Roster',
        download(apiURL('roster', { format: 'csv' }), 'Export'),
        total > listed && download(apiURL('roster', { format: 'csv', listed: 'false' }), 'Export the unlisted'),
        gateway.may('PUT', 'roster/{id}') && action('add', 'Add a device…'),
      ),
      h(
        'div.card.counts',
        tile('Listed', listed, 'Should be there', { listed: 'true' }),
        tile('Never seen', reasons.never_seen ?? 0, 'Listed, and yet to connect', { reason: 'never_seen' }),
        tile('Unlisted', total - listed, 'There, but not listed', { listed: 'false' }),
        tile('Retired', retired, 'Out of service', { retired: 'true' }),
      ),
    );
  }

  #send({ file, replace }, dryRun) {
    return this.#gateway.change('POST', apiURL('roster', { replace, dry_run: dryRun }), { file });
  }

  async #preview() {
    const [chosen] = this.#file.files;
    const mine = { replace: this.#replace.checked };
    this.#previewed = mine;
    patch(this.#outcome, chosen && note('Checking the file…'));
    if (!chosen) return;
    let view;
    try {
      mine.file = await chosen.arrayBuffer();
      view = preview(await this.#send(mine, true));
    } catch (error) {
      view = failure('use this file', error);
    }
    if (mine === this.#previewed) patch(this.#outcome, view);
  }

  async #apply() {
    patch(this.#outcome, note('Importing…'));
    try {
      const { added, changed, removed } = await this.#send(this.#previewed, false);
      patch(this.#outcome, h('p.callout.good', `Added ${count(added)}, changed ${count(changed)} and removed ${count(removed)}.`));
    } catch (error) {
      patch(this.#outcome, failure('import the file', error));
    }
    this.#file.value = '';
  }
}

function preview({ added, changed, removed, unchanged, changes }) {
  const total = added + changed + removed;
  if (total === 0) return h('p.callout.good', 'The roster already is as the file has it.');
  const summary = `This would add ${count(added)}, change ${count(changed)} and remove ${count(removed)}, and leave ${count(unchanged)} as they are.`;
  const apply = action('apply', `Apply ${plural(total, 'change')}`, { kind: removed ? 'danger' : 'primary' });
  return [
    h(`div.callout.decision.${removed ? 'warn' : 'plain'}`, h('b', summary), apply),
    table(['Device', 'Change', 'Before', 'After'], changes.map(changeRow)),
    total > changes.length && note(`These are the first ${count(changes.length)}.`),
  ];
}

function describe(entry) {
  if (!entry) return [];
  return [entry.name, ...pairs(entry.labels), entry.parent && `behind ${entry.parent}`, entry.retired && 'retired'].filter(Boolean);
}

// Shows of each side only what the other lacks.
function changeRow({ before, after }) {
  const only = (entry, other) => {
    const own = describe(entry).filter((part) => !describe(other).includes(part));
    return own.length ? prose(own.join(', ')) : '–';
  };
  const kind = (!before && badge('good', 'Add')) || (!after && badge('bad', 'Remove')) || badge('warn', 'Change');
  return [name((after ?? before).id), kind, only(before, after), only(after, before)];
}
