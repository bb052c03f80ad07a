// The newest events, and a filtered view of them that is kept up to date in slices.

import { textPattern } from "./calltree.js";
import { eventOf, levels } from "./lines.js";
import { isLoss, shownText } from "./summary.js";
import { firstAtOrAfter } from "./time.js";
import { hasFailed } from "./work.js";

/** @typedef {import("./lines.js").Row} Row */

const blockRows = 256;

/**
 * Rows, packed. An object and a string for each row of a flood would keep the
 * garbage collector copying, and its pauses are what a user would feel.
 */
class Block {
  chars = 0;
  #whens = new Float64Array(blockRows);
  #ends = new Uint32Array(blockRows);
  /** @type {Row["type"][]} */
  #types = [];
  /** @type {Row["stack"][]} */
  #stacks = [];
  /** @type {string[] | string} Joined once the block is full, which also frees the messages that they were cut from. */
  #texts = [];

  /** @param {Row} row */
  add({ when, type, text, stack }) {
    const texts = /** @type {string[]} */ (this.#texts);
    const i = texts.push(text) - 1;
    this.chars += text.length;
    this.#whens[i] = when;
    this.#ends[i] = this.chars;
    this.#types.push(type);
    this.#stacks.push(stack);
    if (texts.length === blockRows) this.#texts = texts.join("");
  }

  /**
   * @param {number} i
   * @returns {Row}
   */
  row(i) {
    const texts = this.#texts;
    const text = typeof texts === "string" ? texts.slice(i ? this.#ends[i - 1] : 0, this.#ends[i]) : texts[i];
    return { when: this.#whens[i], type: this.#types[i], text, stack: this.#stacks[i] };
  }
}

/** Rows are numbered from 0, and keep their numbers as older ones go. */
export class EventLog {
  /** How many rows have been let go to make room, and so the number of the oldest. */
  forgotten = 0;
  /** The number that the next row will have. */
  end = 0;
  /** @type {Block[]} */
  #blocks = [];
  #chars = 0;
  #maxRows;
  #maxChars;

  constructor(maxRows = 200_000, maxChars = 40e6) {
    this.#maxRows = maxRows;
    this.#maxChars = maxChars;
  }

  /** @param {Row} row */
  add(row) {
    const blocks = this.#blocks;
    if (this.end++ % blockRows === 0) blocks.push(new Block());
    blocks[blocks.length - 1].add(row);
    this.#chars += row.text.length;
    while (blocks.length > 1 && (this.end - this.forgotten > this.#maxRows || this.#chars > this.#maxChars)) {
      this.#chars -= blocks[0].chars;
      this.forgotten += blockRows;
      blocks.shift();
    }
  }

  /** @returns {(number: number) => Row} Gives the rows that the log has now, even after it has let them go. */
  snapshot() {
    const [blocks, first] = [[...this.#blocks], this.forgotten];
    return (number) => blocks[Math.floor((number - first) / blockRows)].row(number % blockRows);
  }
}

/**
 * @typedef {object} Filter
 * @property {import("./time.js").Range} range
 * @property {string} [type] A provider, or Provider/Event. With none, all but samples, which would drown the rest.
 * @property {boolean} [samples] Shows them even so.
 * @property {string} [level] The least severe to show.
 * @property {boolean} [failed] Keeps only work that failed, and events of the levels error and critical.
 * @property {string} [search] Looked for in what its row shows, in its JSON and in its stack.
 * @property {string} [activity] Keeps the events of this activity, and of those within it at any depth.
 */

/**
 * A loss passes all but the range, since what was lost might have matched.
 * @param {Filter} filter
 * @param {Family | null} family
 * @returns {(row: Row) => boolean}
 */
function rowTest({ range, type, samples, level, failed, search }, family) {
  const rank = levels.includes(level ?? "") ? levels.indexOf(level ?? "") : Infinity;
  // A row shows wider spaces than people type, and they may copy either.
  const pattern = search ? textPattern(search.trim().replace(/ +/g, " ")) : null;
  const provider = `${type}/`;
  return (row) => {
    const { name, role } = row.type;
    if (row.when < range.from || row.when >= range.to) return false;
    if (isLoss(row.type)) return true;
    if (row.type.rank > rank || (type ? name !== type && !name.startsWith(provider) : role === "sample" && !samples))
      return false;
    if (failed && !/^(error|critical)$/.test(row.type.level) && !hasFailed(row, eventOf(row))) return false;
    if (family && !family.has(row)) return false;
    if (!pattern || pattern.test(row.text) || pattern.test(name)) return true;
    return !!row.stack?.frames.some((f) => pattern.test(f.func)) || pattern.test(shownText(row).replace(/ +/g, " "));
  };
}

/** An activity and all within it. Which those are is known only as each ends, which is after its events. */
class Family {
  /** @type {Set<string>} */
  #members;
  /** @type {Map<string, string[]>} The children of activities that are not known to be members. */
  #strangers = new Map();

  /** @param {string} root */
  constructor(root) {
    this.#members = new Set([root]);
  }

  /** @param {Row} row */
  has(row) {
    return row.text.includes(',"activity":') && this.#members.has(String(eventOf(row).activity));
  }

  /** @param {Row} row Says whether it brought new members. */
  learnFrom(row) {
    if (!row.text.includes(',"durationNs":')) return false;
    const event = eventOf(row);
    const [id, parent] = [String(event.activity), String(event.parent)];
    if (!this.#members.has(parent)) {
      if (event.parent === undefined) this.#strangers.delete(id);
      else if (!this.#strangers.get(parent)?.push(id)) this.#strangers.set(parent, [id]);
      return false;
    }
    const found = new Set([id]);
    for (const member of found) {
      this.#members.add(member);
      for (const child of this.#strangers.get(member) ?? []) found.add(child);
    }
    return true;
  }
}

export class FilteredLog {
  /** @type {number[]} The numbers of the rows that pass. */
  numbers = [];
  #next = 0;
  /** The next row for the family to learn from. */
  #learnt = 0;
  #family;
  #test;

  /**
   * @param {EventLog} log
   * @param {Filter} filter
   */
  constructor(log, filter) {
    this.log = log;
    this.row = log.snapshot();
    this.#family = filter.activity ? new Family(filter.activity) : null;
    this.#test = rowTest(filter, this.#family);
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
    const { forgotten, end } = this.log;
    this.row = this.log.snapshot();
    this.numbers.splice(0, firstAtOrAfter(this.numbers, forgotten));
    if (this.#family && !this.#learn(this.#family, most)) return;
    this.#next = Math.max(this.#next, forgotten);
    for (const stop = Math.min(end, this.#next + most); this.#next < stop; this.#next++) {
      if (this.#test(this.row(this.#next))) this.numbers.push(this.#next);
    }
  }

  /** @type {(family: Family, most: number) => boolean} Says whether the family has seen every row. */
  #learn(family, most) {
    this.#learnt = Math.max(this.#learnt, this.log.forgotten);
    for (const stop = Math.min(this.log.end, this.#learnt + most); this.#learnt < stop; this.#learnt++) {
      if (!family.learnFrom(this.row(this.#learnt))) continue;
      this.numbers = [];
      this.#next = 0;
    }
    return this.#learnt === this.log.end;
  }

  /** @param {number} time Drops the rows from before it, for a span that moves. */
  dropBefore(time) {
    const oldest = this.numbers.length > 0 ? this.row(this.numbers[0]).when : Infinity;
    if (oldest < time) this.numbers = this.numbers.filter((n) => this.row(n).when >= time);
  }
}
