// The newest events, and a filtered view of them that is kept up to date in slices.

import { textPattern } from "./calltree.js";
import { levels } from "./lines.js";

/** @typedef {import("./lines.js").Row} Row */

export class EventLog {
  /** @type {Row[]} */
  rows = [];
  /** How many rows have been let go to make room. */
  forgotten = 0;
  #chars = 0;
  #maxRows;
  #maxChars;

  constructor(maxRows = 200_000, maxChars = 40e6) {
    this.#maxRows = maxRows;
    this.#maxChars = maxChars;
  }

  /** The number that the next row will have. */
  get end() {
    return this.forgotten + this.rows.length;
  }

  /** @param {Row} row */
  add(row) {
    this.rows.push(row);
    this.#chars += row.text.length;
    if (this.rows.length <= this.#maxRows && this.#chars <= this.#maxChars) return;
    const gone = this.rows.splice(0, Math.ceil(this.rows.length / 10));
    this.forgotten += gone.length;
    for (const { text } of gone) this.#chars -= text.length;
  }
}

/**
 * @typedef {object} Filter
 * @property {import("./time.js").Range} range
 * @property {string} [type] A provider, or Provider/Event. With none, all but samples, which would drown the rest.
 * @property {boolean} [samples] Shows them even so.
 * @property {string} [level] The least severe to show.
 * @property {string} [search] Looked for in the event's JSON and its stack.
 */

/**
 * A loss passes all but the range, since what was lost might have matched.
 * @param {Filter} filter
 * @returns {(row: Row) => boolean}
 */
export function rowTest({ range, type, samples, level, search }) {
  const rank = levels.includes(level ?? "") ? levels.indexOf(level ?? "") : Infinity;
  const pattern = search ? textPattern(search) : null;
  const provider = `${type}/`;
  return (row) => {
    const { name, isSample } = row.type;
    if (row.when < range.from || row.when >= range.to) return false;
    if (name === "diag/Lost") return true;
    if (row.type.rank > rank || (type ? name !== type && !name.startsWith(provider) : isSample && !samples))
      return false;
    return (
      !pattern || pattern.test(row.text) || pattern.test(name) || !!row.stack?.frames.some((f) => pattern.test(f.func))
    );
  };
}

export class FilteredLog {
  /** @type {Row[]} */
  rows = [];
  /** @type {number[]} The number of each in the log. */
  #numbers = [];
  #next = 0;
  #test;

  /**
   * @param {EventLog} log
   * @param {Filter} filter
   */
  constructor(log, filter) {
    this.log = log;
    this.#test = rowTest(filter);
  }

  /** Rows of the log that have not been looked at. */
  get behind() {
    return this.log.end - this.#next;
  }

  /**
   * Looks at new rows, and drops those that the log has dropped. Until this is
   * called the rows stay as they are, so a reader keeps their place in a flood.
   * @param {number} most
   */
  catchUp(most) {
    const { rows, forgotten, end } = this.log;
    const kept = this.#numbers.findIndex((n) => n >= forgotten);
    this.rows.splice(0, kept < 0 ? Infinity : kept);
    this.#numbers.splice(0, kept < 0 ? Infinity : kept);
    this.#next = Math.max(this.#next, forgotten);
    for (const stop = Math.min(end, this.#next + most); this.#next < stop; this.#next++) {
      const row = rows[this.#next - forgotten];
      if (!this.#test(row)) continue;
      this.rows.push(row);
      this.#numbers.push(this.#next);
    }
  }
}
