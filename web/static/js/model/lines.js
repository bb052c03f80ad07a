// Reading the lines of a stream. A flood is mostly events that nobody will look
// at, so a line is only split here, and is parsed in full when it is shown.

import { parseExact } from "./json.js";
import { parseTime } from "./time.js";

/** @typedef {import("./samples.js").Stack} Stack */

/**
 * @typedef {object} EventType
 * @property {string} name Provider/Event.
 * @property {string} level
 * @property {number} rank The level's place in levels.
 * @property {"request" | "call" | "log" | "counters" | "sample" | ""} role
 * @property {string} measure Of a sample.
 */

/**
 * @typedef {object} Row
 * @property {number} when The time that ranges go by: its start if it has one.
 * @property {EventType} type
 * @property {string} text Its JSON, without the stack.
 * @property {Stack | null} stack
 */

/**
 * @typedef {object} Event
 * @property {number | bigint} seq
 * @property {string} time
 * @property {Record<string, any>} fields
 * @property {number | bigint} [activity]
 * @property {number | bigint} [parent]
 * @property {string} [start]
 * @property {number} [durationNs]
 * @property {string} [error]
 * @property {string} [unit] Of a sample's weight.
 * @property {boolean} [cut]
 * @property {Record<string, string>} [labels]
 */

export const levels = ["critical", "error", "warning", "informational", "verbose"];

// The server's own order of keys. A line in any other order takes the slow way.
const head =
  /^\{"seq":\d+,"time":"([^"]+)",("provider":"[^"\\]*","event":"[^"\\]*"(?:,"(?:level|role|measure|unit)":"\w+")*),"fields":\{/;
const stackKey = ',"stack":[{"func":';
/** The characters of stack text that are remembered in order to share stacks. */
const stackBudget = 24e6;

export class LineReader {
  /** @type {Map<string, EventType>} Every type met so far. */
  types = new Map();
  /** @type {Map<string, Stack>} */
  #stacks = new Map();
  #stackChars = 0;
  /** @type {Map<string, import("./samples.js").Frame>} */
  #frames = new Map();

  /**
   * @param {string} line
   * @returns {Row}
   */
  read(line) {
    const match = head.exec(line);
    if (!match) return this.#readInFull(line);
    const type = this.#type(match[2]);
    // Quotes within a string are escaped, so these can only be keys. The fields of a sample
    // are known; in another event they may be a field's, and only a parse can tell.
    const stackAt = line.indexOf(stackKey);
    if (type.role === "sample" && stackAt >= 0 && line.endsWith("}]}")) {
      const text = `${line.slice(0, stackAt)}}`;
      const { start } = JSON.parse(text);
      const stack = this.#stack(line.slice(stackAt + ',"stack":'.length, -1));
      return { when: parseTime(start ?? match[1]), type, text, stack };
    }
    if (stackAt >= 0) return this.#readInFull(line);
    const start = line.includes(',"start":"') && JSON.parse(line).start;
    return { when: parseTime(start || match[1]), type, text: line, stack: null };
  }

  /**
   * @param {string} line
   * @returns {Row}
   */
  #readInFull(line) {
    const { provider, event, level, role, measure, start, time, stack } = JSON.parse(line);
    const stackText = stack?.length ? JSON.stringify(stack) : "";
    const tail = `,"stack":${stackText}}`;
    return {
      when: parseTime(start ?? time),
      type: this.#type(JSON.stringify({ provider, event, level, role, measure }).slice(1, -1)),
      text: line.endsWith(tail) ? `${line.slice(0, -tail.length)}}` : line,
      stack: stackText ? this.#stack(stackText) : null,
    };
  }

  /** @param {string} keys The provider, event, level, role and measure, as JSON without its braces. */
  #type(keys) {
    let type = this.types.get(keys);
    if (!type) {
      const { provider, event, level = "", role = "", measure = "" } = JSON.parse(`{${keys}}`);
      type = { name: `${provider}/${event}`, level, rank: levels.indexOf(level), role, measure };
      this.types.set(detached(keys), type);
    }
    return type;
  }

  /** @param {string} text */
  #stack(text) {
    let stack = this.#stacks.get(text);
    if (!stack) {
      this.#stackChars += text.length;
      if (this.#stackChars > stackBudget) {
        this.#stacks.clear();
        this.#frames.clear();
        this.#stackChars = text.length;
      }
      stack = { frames: JSON.parse(text).map((/** @type {any} */ frame) => this.#frame(frame)) };
      this.#stacks.set(detached(text), stack);
    }
    return stack;
  }

  /** @param {import("./samples.js").Frame} frame */
  #frame(frame) {
    const key = `${frame.func} ${frame.line}`;
    const known = this.#frames.get(key);
    if (known && known.file === frame.file && known.waits === frame.waits) return known;
    this.#frames.set(key, frame);
    return frame;
  }
}

/** @param {string} text Copies it. A slice would keep alive the whole message that it came in. */
function detached(text) {
  return ` ${text}`.slice(1);
}

/**
 * @param {Row} row
 * @returns {Event}
 */
export function eventOf(row) {
  return parseExact(row.text);
}
