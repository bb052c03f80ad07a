// What the charts of one view share: the span of time, the cursor and the
// selection, and the ways in which a pointer or a key changes them.

import { shifted, zoomed } from "../model/time.js";

/** @typedef {import("../model/time.js").Range} Range */

/**
 * @typedef {object} Handlers
 * @property {() => void} redraw
 * @property {(range: Range | null) => void} onSelect
 * @property {(window: Range) => void} [onWindow] Without it, there is no zooming or panning.
 */

export class TimeAxis {
  /** @type {Range} */
  window = { from: 0, to: 1 };
  /** @type {Range} How far the window may be moved. */
  bounds = this.window;
  /** @type {Range | null} */
  baseline = null;
  /** @type {import("../model/recording.js").Gap[]} */
  gaps = [];
  /** @type {number | null} */
  cursor = null;
  /** @type {Range | null} */
  #selection = null;
  /** @type {number | null} Where the range that is being drawn began. */
  #anchor = null;
  #handlers;

  /** @param {Handlers} handlers */
  constructor(handlers) {
    this.#handlers = handlers;
  }

  /** @param {{window: Range, bounds?: Range, selection: Range | null, baseline?: Range | null, gaps: TimeAxis["gaps"]}} state */
  show({ window, bounds = window, selection, baseline = null, gaps }) {
    // Time stands still under a drag.
    if (this.#anchor === null) Object.assign(this, { window, bounds });
    this.#selection = selection;
    this.baseline = baseline;
    this.gaps = gaps;
  }

  /** @returns {Range | null} */
  get selection() {
    const [a, b] = [this.#anchor, this.cursor];
    return a === null || b === null || a === b ? this.#selection : { from: Math.min(a, b), to: Math.max(a, b) };
  }

  get #length() {
    return this.window.to - this.window.from;
  }

  /**
   * @param {number} factor
   * @param {number} [about]
   */
  zoom(factor, about) {
    const middle = this.selection ?? this.window;
    const centre = Math.max(this.window.from, Math.min((middle.from + middle.to) / 2, this.window.to));
    this.#handlers.onWindow?.(zoomed(this.window, factor, about ?? centre, this.bounds));
  }

  /** @param {number} share Of the window's length. */
  pan(share) {
    this.#handlers.onWindow?.(shifted(this.window, share * this.#length, this.bounds));
  }

  /**
   * @param {HTMLElement} el A chart whose whole width is the window.
   * @param {(e: MouseEvent) => boolean} onClick Says whether it used a press that did not become a drag.
   */
  attach(el, onClick) {
    /** @param {MouseEvent} e */
    const timeAt = (e) => {
      const { left, width } = el.getBoundingClientRect();
      return this.window.from + Math.max(0, Math.min((e.clientX - left) / width, 1)) * this.#length;
    };
    /** @type {{x: number, pans: boolean} | null} */
    let press = null;
    el.addEventListener("pointerdown", (e) => {
      if (e.button > 1) return;
      press = { x: e.clientX, pans: e.shiftKey || e.button === 1 };
      if (!press.pans) this.cursor = this.#anchor = timeAt(e);
      el.setPointerCapture(e.pointerId);
    });
    el.addEventListener("pointermove", (e) => {
      if (press?.pans) {
        this.pan((press.x - e.clientX) / el.clientWidth);
        press.x = e.clientX;
      }
      this.cursor = timeAt(e);
      this.#handlers.redraw();
    });
    el.addEventListener("pointerup", (e) => {
      const ended = press;
      press = null;
      if (!ended || ended.pans) return;
      this.cursor = timeAt(e);
      if (Math.abs(e.clientX - ended.x) > 3) return this.#commit();
      this.#anchor = null;
      if (!onClick(e)) this.#handlers.onSelect(null);
    });
    const leave = () => {
      press = this.cursor = this.#anchor = null;
      this.#handlers.redraw();
    };
    el.addEventListener("pointercancel", leave);
    for (const type of ["pointerleave", "blur"]) el.addEventListener(type, () => press || leave());
    el.addEventListener("keydown", (e) => this.#key(e));
    el.addEventListener("keyup", (e) => e.key === "Shift" && !press && this.#anchor !== null && this.#commit());
    if (this.#handlers.onWindow)
      el.addEventListener("wheel", (e) => this.#wheel(e, timeAt(e), el.clientWidth), { passive: false });
  }

  #commit() {
    const range = this.selection;
    this.#anchor = null;
    this.#handlers.onSelect(range);
  }

  /**
   * A plain turn of the wheel is left to scroll the page. A pinch comes with ctrlKey.
   * @type {(e: WheelEvent, at: number, width: number) => void}
   */
  #wheel(e, at, width) {
    if (e.ctrlKey || e.metaKey) this.zoom(Math.exp(Math.max(-40, Math.min(e.deltaY, 40)) / 120), at);
    else if (Math.abs(e.deltaX) > Math.abs(e.deltaY)) this.pan(e.deltaX / width);
    else return;
    e.preventDefault();
  }

  /** @param {KeyboardEvent} e */
  #key(e) {
    if (e.altKey || e.metaKey || e.ctrlKey) return;
    if (e.key === "ArrowLeft" || e.key === "ArrowRight") {
      const { from, to } = this.window;
      this.cursor ??= to;
      if (e.shiftKey) this.#anchor ??= this.cursor;
      this.cursor = Math.max(from, Math.min(this.cursor + this.#length * (e.key === "ArrowLeft" ? -0.025 : 0.025), to));
      this.#handlers.redraw();
    } else if (e.key === "+" || e.key === "=") this.zoom(0.5);
    else if (e.key === "-") this.zoom(2);
    else if (e.key === "[") this.pan(-0.25);
    else if (e.key === "]") this.pan(0.25);
    else return;
    e.preventDefault();
  }
}
