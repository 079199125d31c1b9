// Creates and updates elements. Strings become text nodes, so a feed cannot inject markup.

// An option of up to this length stays on one line, where a browser would break it after its hyphens.
const MAX_UNBROKEN_CODE = 24;

/** Create an element from `selector`, optional attributes and `children` (hyperscript): `h("p.muted", {title: "a"}, "text")`. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) element.setAttribute(name, value);
  }
  element.append(...flattenChildren(children));
  return element;
}

/**
 * Give `parent` these `children`, changing only nodes that differ, to preserve focus and selection.
 * Focus follows a link that moves. A link is identified by its `data-key`, or else by its `href`.
 */
export function setChildren(parent, ...children) {
  const template = document.createDocumentFragment();
  template.append(...flattenChildren(children));
  const focusedKey = parent.contains(document.activeElement) ? getFocusedLinkKey() : null;
  patchChildren(parent, template);
  if (focusedKey !== null && focusedKey !== getFocusedLinkKey()) focusLink(parent, focusedKey);
}

/** Return the key of the link that has the focus, or null. */
export function getFocusedLinkKey() {
  return getLinkKey(document.activeElement);
}

/** Focus the first link in `parent` that has `key`, if there is one. */
export function focusLink(parent, key) {
  [...parent.querySelectorAll("a[href]")].find((link) => getLinkKey(link) === key)?.focus({ preventScroll: true });
}

function getLinkKey(element) {
  return element.localName === "a" ? (element.getAttribute("data-key") ?? element.getAttribute("href")) : null;
}

/** Return a card with `title`, `caption` and `children`. */
export function renderCard(title, caption, ...children) {
  return h("section.card", h("h2", title), h("p.caption", caption), children);
}

/** Return a placeholder card with `title` and `paragraphs`. */
export function renderEmptyState(title, ...paragraphs) {
  return h("section.card.empty", h("h1", title), paragraphs.map((text) => h("p", text)));
}

/** Split `text` into strings and code elements at its backticks. */
export function renderInlineCode(text) {
  return text.split("`").map((part, index) => (index % 2 ? h(part.length <= MAX_UNBROKEN_CODE ? "code.short" : "code", part) : part));
}

/** Return a bar from `start` to `start + width`, both fractions of the track. */
export function renderMeter(start, width) {
  return h("div.meter", h("i", { style: `left: ${100 * start}%; width: ${100 * width}%` }));
}

function flattenChildren(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false);
}

function patchChildren(parent, template) {
  const current = [...parent.childNodes];
  const updated = [...template.childNodes];
  updated.forEach((node, index) => (current[index] ? patchNode(current[index], node) : parent.append(node)));
  current.slice(updated.length).forEach((node) => node.remove());
}

function patchNode(current, updated) {
  if (current.isEqualNode(updated)) return;
  // A link is never reused for another destination: a key press or a click that is under way would open that one.
  const isReusable = current.nodeName === updated.nodeName && current instanceof Element && getLinkKey(current) === getLinkKey(updated);
  if (!isReusable) return current.replaceWith(updated);
  if (current.localName === "details") updated.open = current.open; // The user's choice outlasts a refresh.
  for (const name of current.getAttributeNames()) {
    if (!updated.hasAttribute(name)) current.removeAttribute(name);
  }
  for (const { name, value } of updated.attributes) current.setAttribute(name, value);
  patchChildren(current, updated);
}
