// The dialog that asks before something is done, does it, and tells what went wrong.

import { h, patch } from '../core/dom.js';
import { failure } from './bits.js';

export function field(label, control, hint) {
  return h('label.field', h('span', label), control, hint && h('span.hint', hint));
}

// Makes a text field that a phone does not correct.
export function textInput(attributes, tag = 'input') {
  const { value = '', ...rest } = attributes;
  const input = h(tag, { autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', ...rest });
  input.value = value;
  return input;
}

export function lines(text) {
  const trimmed = text.split('\n').map((line) => line.trim());
  return trimmed.filter(Boolean);
}

// Reads one key=value from each line.
export function parseLabels(text) {
  const entry = (line) => {
    const [, key, value] = line.match(/^([^=]+)=(.+)$/) ?? [];
    if (!key) throw new Error(`the label “${line}” is not written as key=value`);
    return [key.trim(), value.trim()];
  };
  return Object.fromEntries(lines(text).map(entry));
}

// Opens a dialog. Run is given the form's fields by name. If it returns something, that is
// shown as the outcome, and otherwise the dialog closes. Attempt completes "Could not …".
export function ask({ title, body, confirm, attempt, danger = false, run }) {
  const outcome = h('div');
  // Cancel comes first, so it has the focus in a dialog without fields.
  const cancel = h('button', { type: 'button' }, 'Cancel');
  const submit = h(danger ? 'button.danger' : 'button.primary', confirm);
  const content = h('div.fields', body);
  const form = h('form', h('h2', { id: 'dialog-title' }, title), content, outcome, h('div.actions', cancel, submit));
  const dialog = h('dialog', { 'aria-labelledby': 'dialog-title' }, form);

  cancel.addEventListener('click', () => dialog.close());
  dialog.addEventListener('close', () => dialog.remove());
  form.addEventListener('submit', async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      const result = await run(Object.fromEntries(new FormData(form)));
      if (!result) return dialog.close();
      patch(outcome, h('p', { role: 'status' }, result));
      content.remove();
      submit.remove();
      cancel.textContent = 'Close';
      cancel.focus();
    } catch (error) {
      patch(outcome, failure(attempt, error));
    }
    submit.disabled = false;
  });
  document.body.append(dialog);
  dialog.showModal();
  return form;
}

// Does something that needs no confirmation, and opens a dialog only if it fails.
export async function attemptNow(attempt, run) {
  try {
    await run();
  } catch (error) {
    const again = async () => {
      await run();
    };
    ask({ title: 'That did not work', body: failure(attempt, error), confirm: 'Try again', attempt, run: again });
  }
}
