// What stands in for a page whose script could not be fetched.

import { h, onAction } from '../core/dom.js';
import { action, note } from '../parts/bits.js';

export class MissingPage {
  title = '';
  element = h('div.card', note('This page could not be fetched from the gateway.'), action('reload', 'Reload'));

  constructor() {
    onAction(this.element, { reload: () => location.reload() });
  }

  render() {}
}
