// The dialog that confirms forgetting a device, and does it.

import { deviceURL, request } from '../core/api.js';
import { h, patch } from '../core/dom.js';
import { failure, name } from './bits.js';

export class ForgetDialog {
  #heading = h('h2', { id: 'forget-heading' });
  #outcome = h('div');
  #cancel = h('button', { type: 'button' }, 'Cancel'); // first, so it gets the focus
  #confirm = h('button.danger', { type: 'button' }, 'Forget');
  #id;

  element = h('dialog', { 'aria-labelledby': 'forget-heading' }, this.#heading,
    h('p.dim', 'Its record is deleted for every subscriber, and it leaves the uptime reports. If it connects again, it starts as a new device.'),
    this.#outcome, h('div.actions', this.#cancel, this.#confirm));

  constructor(forgotten) {
    this.#cancel.addEventListener('click', () => this.element.close());
    this.#confirm.addEventListener('click', async () => {
      const id = this.#id;
      this.#confirm.disabled = true;
      try {
        await request(deviceURL(id), { method: 'DELETE' });
        this.element.close();
        forgotten(id);
      } catch (error) {
        patch(this.#outcome, failure('forget it', error));
      }
      this.#confirm.disabled = false;
    });
  }

  open(id) {
    this.#id = id;
    patch(this.#heading, 'Forget ', name(id), '?');
    patch(this.#outcome);
    this.element.showModal();
  }
}
