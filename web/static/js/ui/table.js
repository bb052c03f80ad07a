// A table of any length: only the rows in sight are in the document.

import { changeDetector, fill, h } from "./dom.js";

/**
 * @template Row
 * @typedef {object} Spec
 * @property {string} label
 * @property {string} kind A class, which gives the columns their widths.
 * @property {import("./dom.js").Child[]} headings
 * @property {(row: Row) => {cells: import("./dom.js").Child[], class?: string}} render
 * @property {(row: Row) => void} onSelect
 * @property {(atEnd: boolean) => void} [onScroll] Called when the user scrolls.
 */

const rowHeight = 28;
const spare = 3;

/** @template Row */
export class VirtualTable {
  #head = h("div", { class: "row head", role: "row" });
  #body = h("div", { class: "body", role: "rowgroup" });
  /** @type {Row[]} */
  #rows = [];
  /** @type {(row: Row) => boolean} */
  #isSelected = () => false;
  /** @type {Map<Row, HTMLElement>} */
  #shown = new Map();
  #ownScrollTop = 0;
  #headingsChanged = changeDetector();
  #spec;

  /** @param {Spec<Row>} spec */
  constructor(spec) {
    this.#spec = spec;
    this.el = h("div", { class: `table ${spec.kind}`, role: "grid", tabindex: 0, "aria-label": spec.label });
    // A key in a brief table opens the full view, where the same table takes over the focus.
    this.el.dataset.key = spec.label;
    this.el.append(this.#head, this.#body);
    this.setHeadings(spec.headings);
    this.el.addEventListener("keydown", (e) => this.#key(e));
    this.el.addEventListener("scroll", () => {
      const { scrollTop, clientHeight, scrollHeight } = this.el;
      if (this.#wasScrolled()) spec.onScroll?.(scrollTop + clientHeight >= scrollHeight - 2);
      this.#ownScrollTop = scrollTop;
      this.#draw();
    });
  }

  /** @param {import("./dom.js").Child[]} headings */
  setHeadings(headings) {
    if (this.#headingsChanged(...headings))
      fill(
        this.#head,
        headings.map((c) => h("div", { role: "columnheader" }, c)),
      );
  }

  /**
   * @param {Row[]} rows A row that was shown before is not rendered again.
   * @param {(row: Row) => boolean} isSelected
   * @param {boolean} [toEnd]
   */
  show(rows, isSelected, toEnd = false) {
    this.#rows = rows;
    this.#isSelected = isSelected;
    // A scroll whose event is still to come must not be undone, nor taken for our own.
    const scrolled = this.#wasScrolled();
    this.#body.style.height = `${rows.length * rowHeight}px`;
    this.el.setAttribute("aria-rowcount", String(rows.length + 1));
    if (!scrolled) {
      if (toEnd) this.el.scrollTop = this.el.scrollHeight;
      this.#ownScrollTop = this.el.scrollTop;
    }
    this.#draw();
  }

  /** @param {number} index Scrolls no further than it takes to show that row. */
  reveal(index) {
    const y = index * rowHeight;
    this.el.scrollTop = Math.min(y, Math.max(this.el.scrollTop, y + 2 * rowHeight - this.el.clientHeight));
    this.#ownScrollTop = this.el.scrollTop;
  }

  /** Whether the user has scrolled. The browser does too, when the table grows taller while at its end. */
  #wasScrolled() {
    const { scrollTop, clientHeight, scrollHeight } = this.el;
    return Math.abs(scrollTop - Math.min(this.#ownScrollTop, scrollHeight - clientHeight)) >= 1.5;
  }

  #draw() {
    const first = Math.max(Math.floor(this.el.scrollTop / rowHeight) - spare, 0);
    const visible = this.#rows.slice(first, first + Math.ceil(this.el.clientHeight / rowHeight) + 2 * spare);
    const before = this.#shown;
    this.#shown = new Map(visible.map((row) => [row, before.get(row) ?? this.#render(row)]));
    for (const [row, el] of before) if (!this.#shown.has(row)) el.remove();
    let index = first;
    let next = this.#body.firstChild;
    for (const [row, el] of this.#shown) {
      el.style.translate = `0 ${index * rowHeight}px`;
      el.setAttribute("aria-rowindex", String(index + 2));
      el.setAttribute("aria-selected", String(this.#isSelected(row)));
      if (el === next) next = el.nextSibling;
      else this.#body.insertBefore(el, next);
      index++;
    }
  }

  /** @param {Row} row */
  #render(row) {
    const { cells, class: extra = "" } = this.#spec.render(row);
    // On the press, not the click: a live row may be gone by the time that the button is let go.
    const onmousedown = (/** @type {MouseEvent} */ e) => e.button === 0 && this.#spec.onSelect(row);
    return h(
      "div",
      { class: `row ${extra}`, role: "row", onmousedown },
      cells.map((c) => h("div", { role: "gridcell" }, c)),
    );
  }

  /** @param {KeyboardEvent} e */
  #key(e) {
    const page = Math.floor(this.el.clientHeight / rowHeight) - 1;
    /** @type {Record<string, number>} */
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, Home: -Infinity, End: Infinity };
    const step = steps[e.key];
    if (!step || e.target !== this.el || this.#rows.length === 0) return;
    e.preventDefault();
    const selected = this.#rows.findIndex(this.#isSelected);
    const top = Math.ceil(this.el.scrollTop / rowHeight);
    const from = selected >= 0 ? selected : step > 0 ? top - 1 : Math.min(top + page, this.#rows.length);
    const index = Math.max(0, Math.min(from + step, this.#rows.length - 1));
    this.reveal(index);
    this.#spec.onSelect(this.#rows[index]);
  }
}
