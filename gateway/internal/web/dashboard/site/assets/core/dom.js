// Builds and updates elements. A string only ever becomes a text node or an
// attribute's value, never markup.

// Builds an element, as in h('a.button.small', { href }, 'text', child). Absent children are
// skipped, lists are flattened, and `style` is an object of properties.
export function h(selector, ...rest) {
  return build((tag) => document.createElement(tag), selector, rest);
}

export function svg(selector, ...rest) {
  return build((tag) => document.createElementNS('http://www.w3.org/2000/svg', tag), selector, rest);
}

const present = (value) => value !== undefined && value !== null && value !== false;

function build(create, selector, rest) {
  const [tag, ...classes] = selector.split('.');
  const element = create(tag);
  if (classes.length) element.setAttribute('class', classes.join(' '));
  const { style = {}, ...attributes } = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (present(value)) element.setAttribute(name, value);
  }
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  element.append(...toNodes(rest));
  return element;
}

function toNodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => present(child) && child !== '')
    .map((child) => (child instanceof Node ? child : new Text(child)));
}

const keyOf = (node) => node.dataset?.key;

// Makes parent's content equal to children by changing what differs, so that focus,
// a selection and a click under way survive. Siblings with a data-key are matched
// by it, others by position. Listeners are not copied, so use onAction.
export function patch(parent, ...children) {
  const wanted = toNodes(children);
  const keyed = keepWanted(parent, wanted);
  let at = parent.firstChild;
  for (const next of wanted) {
    const old = keyOf(next) === undefined ? at : keyed.get(keyOf(next));
    const fits = old?.nodeName === next.nodeName && keyOf(old) === keyOf(next);
    const node = fits ? update(old, next) : next;
    if (node === at) at = at.nextSibling;
    else parent.insertBefore(node, at);
  }
  while (at) {
    const surplus = at;
    at = at.nextSibling;
    surplus.remove();
  }
}

// Removes the keyed children that are no longer wanted, and returns the others by their keys.
function keepWanted(parent, wanted) {
  const wantedKeys = new Set(wanted.map(keyOf));
  const keyed = new Map();
  for (const old of [...parent.children]) {
    if (keyOf(old) === undefined) continue;
    if (wantedKeys.has(keyOf(old))) keyed.set(keyOf(old), old);
    else old.remove();
  }
  return keyed;
}

function update(old, next) {
  if (old === next || old.isEqualNode(next)) return old;
  if (old instanceof Text) {
    old.data = next.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    // Whether a <details> is open is the user's choice.
    if (name !== 'open' && !next.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The content security policy forbids setting the style as an attribute.
    if (name === 'style') old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  if (old.type === 'checkbox') old.checked = next.checked;
  patch(old, [...next.childNodes]);
  return old;
}

// Calls the handler that a clicked element's data-action names, with that element's dataset.
export function onAction(parent, handlers) {
  parent.addEventListener('click', (event) => {
    const { dataset } = event.target.closest('[data-action]') ?? {};
    if (dataset && Object.hasOwn(handlers, dataset.action)) handlers[dataset.action](dataset);
  });
}
