// The controls that narrow a page down by label, and the chips that show what is chosen.

import { apiURL } from '../core/api.js';
import { h, patch } from '../core/dom.js';
import { count, visible } from '../core/format.js';
import { Resource } from '../core/resource.js';
import { currentRoute, href } from '../core/route.js';
import { prose } from './bits.js';

// These parameters say where in a list one is, which means nothing under another filter.
const firstPage = { page: '', before: '' };

// Returns the URL of this page with some parameters changed.
export function refined(changes) {
  const { path, params } = currentRoute();
  return href(path, { ...params, ...firstPage, ...changes });
}

// Makes a link that removes a filter.
export function chip(label, text, changes) {
  const cross = h('span', { role: 'img', 'aria-label': 'remove' }, '×');
  return h('a.chip', { href: refined(changes), 'data-key': label + text }, h('span.dim', label), prose(text), cross);
}

export function selectorChips(params) {
  const chips = (key, label) => params[key].map((text) => chip(label, text, { [key]: params[key].filter((other) => other !== text) }));
  return [chips('match', 'Id'), chips('label', 'Label')];
}

// A LabelPicker is a menu of the labels in use. Choosing one replaces the filter on its key.
export class LabelPicker {
  element = h('select', { 'aria-label': 'Filter by label', name: 'label', hidden: true });

  #labels;
  #drawn;

  constructor(gateway) {
    this.#labels = new Resource(gateway);
    this.element.addEventListener('change', (event) => {
      event.stopPropagation();
      const chosen = this.element.value;
      const key = chosen.slice(0, chosen.indexOf('=') + 1);
      this.element.value = '';
      location.assign(refined({ label: [...currentRoute().params.label.filter((old) => !old.startsWith(key)), chosen] }));
    });
  }

  get keys() {
    return this.#labels.value?.labels.map(({ key }) => key) ?? [];
  }

  render() {
    const answer = this.#labels.want(apiURL('labels'), 60_000);
    if (answer === this.#drawn) return;
    this.#drawn = answer;
    this.element.hidden = !answer?.labels.length;
    patch(this.element, h('option', { value: '' }, 'Label…'), answer?.labels.map(group));
  }
}

function group({ key, values, more }) {
  const option = ({ value, devices }) => h('option', { value: `${key}=${value}` }, `${visible(value)} (${count(devices)})`);
  return h('optgroup', { label: visible(key) }, values.map(option), more && h('option', { disabled: true }, 'Search for the others'));
}
