// Builds and updates elements. A string only ever becomes a text node or an
// attribute's value, never markup.

// h('a.button.small', { href }, 'text', child). Absent children are skipped, lists
// are flattened, and `style` is an object of properties.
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
  return children.flat(Infinity).filter((child) => present(child) && child !== '')
    .map((child) => (child instanceof Node ? child : new Text(child)));
}

const keyOf = (node) => node.dataset?.key;

// Makes parent's content equal to children by changing what differs, so that focus,
// a selection and a click under way survive. Siblings with a data-key are matched
// by it, others by position. Listeners are not copied: put them on parent.
export function patch(parent, ...children) {
  const wanted = toNodes(children);
  const wantedKeys = new Set(wanted.map(keyOf));
  const keyed = new Map();
  for (const old of [...parent.children]) {
    if (keyOf(old) === undefined) continue;
    if (wantedKeys.has(keyOf(old))) keyed.set(keyOf(old), old);
    else old.remove();
  }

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

function update(old, next) {
  if (old === next || old.isEqualNode(next)) return old;
  if (old instanceof Text) {
    old.data = next.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (!next.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === 'style') old.style.cssText = value; // the CSP forbids the attribute
    else old.setAttribute(name, value);
  }
  patch(old, [...next.childNodes]);
  return old;
}
