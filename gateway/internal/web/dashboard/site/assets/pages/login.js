// The login page.

import { apiURL, request } from '../core/api.js';
import { h, patch } from '../core/dom.js';
import { failure, note } from '../parts/bits.js';
import { field, textInput } from '../parts/dialog.js';

export class LoginPage {
  title = 'Log in';

  #outcome = h('div');
  #user = textInput({ name: 'user', autocomplete: 'username', required: true, autofocus: true });
  #password = h('input', { type: 'password', name: 'password', autocomplete: 'current-password', required: true });
  #submit = h('button.primary', 'Log in');

  // A POST keeps the password out of the URL, should the script ever fail to step in.
  element = h(
    'form.card.login.fields',
    { method: 'post' },
    h('h1', 'Log in'),
    field('User', this.#user),
    field('Password', this.#password),
    this.#outcome,
    this.#submit,
  );

  constructor(gateway) {
    patch(this.#outcome, gateway.session && note('Your session has ended. Log in again to carry on where you were.'));
    this.element.addEventListener('submit', (event) => {
      event.preventDefault();
      this.#logIn();
    });
  }

  render() {}

  async #logIn() {
    this.#submit.disabled = true;
    try {
      await request(apiURL('session'), { method: 'POST', json: { user: this.#user.value, password: this.#password.value } });
      await request(apiURL('session')).catch((error) => {
        throw error.status === 401 ? new Error('the browser did not keep the cookie; allow cookies for this site') : error;
      });
      location.reload();
    } catch (error) {
      patch(this.#outcome, failure('log in', error));
      this.#submit.disabled = false;
      this.#password.select();
    }
  }
}
