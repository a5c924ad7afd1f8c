// Builds and updates elements. A string only ever becomes a text node.

export const byId = (id) => document.getElementById(id);

const isPresent = (value) => value !== null && value !== undefined && value !== false;
const flattenChildren = (children) => children.flat(Infinity).filter(isPresent);

/** `h("a.chip", {href}, "text")`. A function is a listener, and `size` sets the CSS variable `--size`. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (name === "size") element.style.setProperty("--size", value);
    else if (isPresent(value)) element.setAttribute(name, value);
  }
  element.append(...flattenChildren(children));
  return element;
}

export function replace(parent, ...children) {
  parent.replaceChildren(...flattenChildren(children));
}

/**
 * Like `replace`, but keeps the elements that are there, and so their focus and their listeners.
 * Siblings are matched by `data-key`, or else in order.
 */
export function patch(parent, ...children) {
  patchChildren(parent, [...h("div", null, children).childNodes]);
}

function byKey(list) {
  let position = 0;
  return new Map(list.map((node) => [`${node.nodeName} ${node.dataset?.key ?? `#${position++}`}`, node]));
}

function patchChildren(parent, wanted) {
  const old = byKey([...parent.childNodes]);
  const next = [...byKey(wanted)].map(([key, node]) => (old.has(key) ? patchNode(old.get(key), node) : node));
  const kept = new Set(next);
  for (const node of old.values()) if (!kept.has(node)) node.remove();
  next.forEach((node, index) => {
    // Moving an element drops its focus, so those in its way give place and come back in their turn.
    if (node.contains(document.activeElement)) {
      while (parent.childNodes[index] !== node) parent.childNodes[index].remove();
    } else if (parent.childNodes[index] !== node) {
      parent.insertBefore(node, parent.childNodes[index] ?? null);
    }
  });
}

function patchNode(node, model) {
  if (node.isEqualNode(model)) return node;
  if (node.nodeType === Node.TEXT_NODE) {
    node.data = model.data;
    return node;
  }
  for (const name of node.getAttributeNames()) if (!model.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of model.attributes) {
    // The content security policy forbids setting the style attribute, but not the style object.
    if (name === "style") node.style.setProperty("--size", model.style.getPropertyValue("--size"));
    else node.setAttribute(name, value);
  }
  patchChildren(node, [...model.childNodes]);
  return node;
}

/** Shows a message, or hides the element when there is none. */
export function showMessage(element, message) {
  patch(element, message || null);
  element.hidden = !message;
}
