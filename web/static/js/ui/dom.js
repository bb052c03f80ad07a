// Building elements. Text only ever becomes text nodes: nothing here parses markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Child */

/**
 * Makes an element. Of the attributes, "on…" are listeners, "style" is an object,
 * and those that are false or undefined are left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, any> | string | null} [attributes] A string is the class.
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes, ...children) {
  const el = document.createElement(tag);
  for (const [name, value] of Object.entries(
    typeof attributes === "string" ? { class: attributes } : (attributes ?? {}),
  )) {
    if (value === false || value === undefined) continue;
    if (name.startsWith("on")) el.addEventListener(name.slice(2), value);
    // Through the CSSOM, which a content security policy allows where it forbids the attribute.
    else if (name === "style") for (const key in value) el.style.setProperty(key, value[key]);
    else el.setAttribute(name, value === true ? "" : value);
  }
  el.append(...nodes(children));
  return el;
}

/** @param {Child[]} children */
function nodes(children) {
  return children
    .flat(2)
    .filter((c) => c || c === 0)
    .map((c) => (c instanceof Node ? c : String(c)));
}

/**
 * Replaces an element's children. Focus on one with a data-key passes to its successor.
 * @param {Element} el
 * @param {...Child} children
 */
export function fill(el, ...children) {
  const focused = el.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  el.replaceChildren(...nodes(children));
  const successor = focused && el.querySelector(`[data-key="${CSS.escape(focused)}"]`);
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}

/**
 * Like fill, for content that is drawn again while someone reads it. The nodes that are there
 * stay wherever they can, and with them the focus, the selected text and what was unfolded.
 * So the children must have no listeners, other than buttons that do the same each time.
 * @param {Element} el
 * @param {...Child} children
 */
export function patch(el, ...children) {
  patchChildren(el, h("div", null, ...children));
}

/** @type {(el: Node, model: Node) => void} */
function patchChildren(el, model) {
  const wanted = [...model.childNodes];
  while (el.childNodes.length > wanted.length) el.lastChild?.remove();
  wanted.forEach((next, i) => {
    const node = el.childNodes[i];
    if (!node) el.appendChild(next);
    else if (node.nodeName !== next.nodeName) node.replaceWith(next);
    else if (node instanceof Element && next instanceof Element) patchElement(node, next);
    // New text would undo a selection in it, so that waits.
    else if (node.nodeValue !== next.nodeValue && !isSelected(node)) node.nodeValue = next.nodeValue;
  });
}

/** @type {(el: Element, model: Element) => void} */
function patchElement(el, model) {
  for (const name of new Set([...el.getAttributeNames(), ...model.getAttributeNames()])) {
    const value = model.getAttribute(name);
    if (name === "open" || value === el.getAttribute(name)) continue;
    if (value === null) el.removeAttribute(name);
    else if (name === "style" && el instanceof HTMLElement) el.style.cssText = value;
    else el.setAttribute(name, value);
  }
  patchChildren(el, model);
}

/** @param {Node} node */
function isSelected(node) {
  const selection = getSelection();
  return !!selection && !selection.isCollapsed && selection.containsNode(node, true);
}

/**
 * Sets text, and leaves the same text alone, so that a selection of it survives.
 * @param {Element} el
 * @param {string} text
 */
export function setText(el, text) {
  if (el.textContent !== text) el.textContent = text;
}

/**
 * Returns a function that says whether its arguments differ from those of the
 * call before. Views are updated several times a second, and use it to do nothing.
 */
export function changeDetector() {
  /** @type {unknown[] | null} */
  let last = null;
  return (/** @type {unknown[]} */ ...now) => {
    const before = last;
    last = now;
    return before?.length !== now.length || now.some((value, i) => !Object.is(value, before[i]));
  };
}

const iconPaths = {
  pause: "M5.5 3.5v9M10.5 3.5v9",
  play: "M5 3.2v9.6l7.5-4.8z",
  close: "M4 4l8 8M12 4l-8 8",
  copy: "M5.5 5.5h8v8h-8zM10.5 3.5v-1h-8v8h1",
  check: "M3 8.5l3.2 3.2L13 4.8",
  theme: "M13.5 9.5A5.8 5.8 0 0 1 6.5 2.5a5.8 5.8 0 1 0 7 7z",
  help: "M5.7 5.8a2.3 2.3 0 1 1 3.5 2c-.8.5-1.2 1-1.2 1.9M8 12.4v.1",
  terminal: "M3 4.5L6.5 8 3 11.5M8.5 12H13",
  download: "M8 2.5v8M4.5 7L8 10.5 11.5 7M3 13.5h10",
  plus: "M8 3.5v9M3.5 8h9",
  minus: "M3.5 8h9",
  arrow: "M3 8h10M9 4l4 4-4 4",
};

/** @typedef {keyof typeof iconPaths} IconName */

/** @param {IconName} name */
export function icon(name) {
  const namespace = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(namespace, "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(namespace, "path")).setAttribute("d", iconPaths[name]);
  return svg;
}
