// Times are Unix milliseconds with a fraction, which is good to a quarter of a microsecond.

/** @typedef {{from: number, to: number}} Range From included, to not. */

/** @type {Range} */
export const allTime = { from: -Infinity, to: Infinity };

// Neighbours in a stream nearly always share their second, and Date.parse is slow.
let lastSecond = "none";
let lastSecondMs = 0;

/** @param {string} text RFC 3339. */
export function parseTime(text) {
  if (!text.endsWith("Z")) return Date.parse(text);
  if (!text.startsWith(lastSecond)) {
    lastSecond = text.slice(0, 19);
    lastSecondMs = Date.parse(`${lastSecond}Z`);
  }
  let nanoseconds = 0;
  for (let i = 20; i < 29; i++) nanoseconds = nanoseconds * 10 + (i < text.length - 1 ? text.charCodeAt(i) - 48 : 0);
  return lastSecondMs + nanoseconds / 1e6;
}

/** @param {Range | null} range The API's parameters for it. */
export function rangeParams(range) {
  if (!range) return {};
  return { from: new Date(Math.floor(range.from)).toISOString(), to: new Date(Math.ceil(range.to)).toISOString() };
}

/** @param {Range | null} range Its form in the page's URL. */
export function encodeRange(range) {
  return range ? `${Math.floor(range.from)}-${Math.ceil(range.to)}` : "";
}

/**
 * @param {string | undefined} text
 * @returns {Range | null}
 */
export function decodeRange(text) {
  const match = /^(\d{1,14})-(\d{1,14})$/.exec(text ?? "");
  return match && +match[1] < +match[2] ? { from: +match[1], to: +match[2] } : null;
}

/**
 * Scales a window about a point, keeping it within bounds.
 * @param {Range} window
 * @param {number} factor Below 1 zooms in.
 * @param {number} about
 * @param {Range} bounds
 */
export function zoomed(window, factor, about, bounds) {
  const length = window.to - window.from;
  const next = Math.min(Math.max(length * factor, 20), bounds.to - bounds.from);
  const from = about - ((about - window.from) / length) * next;
  return shifted({ from, to: from + next }, 0, bounds);
}

/**
 * Moves a window, keeping it within bounds.
 * @param {Range} window
 * @param {number} by
 * @param {Range} bounds
 * @returns {Range}
 */
export function shifted(window, by, bounds) {
  const length = window.to - window.from;
  const from = Math.max(bounds.from, Math.min(window.from + by, bounds.to - length));
  return { from, to: from + length };
}

/**
 * Returns the index of the first time that is not before t.
 * @param {number[]} times Ascending.
 * @param {number} t
 */
export function firstAtOrAfter(times, t) {
  let low = 0;
  let high = times.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] < t) low = middle + 1;
    else high = middle;
  }
  return low;
}
