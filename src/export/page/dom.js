// Making elements, and bringing those on the page up to date.
const byId = id => document.getElementById(id);
const present = children => children.flat(Infinity).filter(child => child || child === 0);

// Text reaches the page only as text nodes and attribute values, never as markup: other users choose some of it.
function element(name, className, ...children) {
  const made = document.createElement(name);
  if (className) made.className = className;
  made.append(...present(children));
  return made;
}

function withAttributes(made, attributes) {
  for (const [name, value] of Object.entries(attributes)) if (known(value)) made.setAttribute(name, value);
  return made;
}

const svgElement = (name, attributes) =>
  withAttributes(document.createElementNS('http://www.w3.org/2000/svg', name), attributes);
const keyed = (key, made) => withAttributes(made, {'data-key': key});
const tag = (tone, text) => element('span', `tag ${tone}`, text);
const total = (label, figure, note) =>
  element('div', 'panel total', element('div', 'caption', label), element('b', '', figure), ' ',
          element('span', 'caption', note));
const finding = (tone, word, subject, message, more) =>
  element('div', `panel finding ${tone}`, tag(tone, word),
          element('div', '', subject && [element('b', '', subject), ': '], message,
                  more && element('div', 'muted', more)));
const section = (title, note, ...children) =>
  keyed(title, element('section', '',
    element('div', 'heading', element('h2', '', title), element('span', 'muted', note)), ...children));

// A column has a `heading` and a `cell`. On a phone the cells flow as text, and `lead` then says what a figure is.
const rowOf = (columns, item) => element('tr', '', columns.map(column =>
  withAttributes(element('td', column.kind, column.cell(item)), {'data-lead': column.lead})));
const table = (columns, items) => items.length > 0 && element('div', 'panel scrolls', element('table', '',
  element('thead', '', element('tr', '', columns.map(column => element('th', column.kind, column.heading)))),
  element('tbody', '', items.map(item => rowOf(columns, item)))));

// Changes only what differs, so that a selection, the focus and a resting pointer outlast a refresh.
function patch(parent, ...children) {
  const keyOf = node => node.dataset?.key ?? node.nodeName;
  const spare = groupBy(parent.childNodes, keyOf);
  const wanted = present(children).map(child => child instanceof Node ? child : new Text(child)).map(fresh => {
    const old = spare.get(keyOf(fresh))?.shift();
    return old ? update(old, fresh) : fresh;
  });
  for (const nodes of spare.values()) nodes.forEach(node => node.remove());
  const focused = document.activeElement;
  let next = parent.firstChild;
  for (const node of wanted) node === next ? next = next.nextSibling : parent.insertBefore(node, next);
  if (document.activeElement !== focused) focused.focus({preventScroll: true}); // its row has moved
}

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return old;
  if (old instanceof Text) return Object.assign(old, {data: fresh.data});
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const {name, value} of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The security policy refuses a style that is set as an attribute.
    name === 'style' ? old.style.cssText = value : old.setAttribute(name, value);
  }
  patch(old, [...fresh.childNodes]);
  return old;
}
