// A profile, summed by function.

import { leafIndex } from "./calltree.js";

/** @typedef {import("./samples.js").Profile} Profile */
/** @typedef {import("./samples.js").Frame} Frame */

/**
 * @typedef {object} FunctionRow
 * @property {string} name
 * @property {boolean} user
 * @property {number} self
 * @property {number} total
 * @property {number} change Its total, less that in the baseline.
 * @property {number} blame The same for the stacks in which it is the innermost of the program's own functions, or
 *   else the leaf. A wrapper changes as much as all that it calls, and has no blame.
 */

/**
 * Returns each function's own weight and its weight with callees. A recursive
 * function counts once for each stack.
 * @param {Profile} profile
 * @param {{wall?: boolean, baseline?: Profile | null}} [options]
 * @returns {FunctionRow[]}
 */
export function functionRows(profile, { wall = false, baseline = null } = {}) {
  /** @type {Map<string, FunctionRow & {lastVisit: number}>} */
  const rows = new Map();
  let visit = 0;
  /** @type {(from: Profile, sign: 1 | -1) => void} */
  const add = (from, sign) => {
    for (const [{ frames }, weight] of from) {
      visit++;
      const leaf = leafIndex(frames, wall);
      const innermostOwn = frames.findIndex((frame) => frame.user);
      const blamed = innermostOwn < 0 ? leaf : innermostOwn;
      for (let i = 0; i < frames.length; i++) {
        const { func: name, user = false } = frames[i];
        let row = rows.get(name);
        if (!row) {
          row = { name, user, self: 0, total: 0, change: 0, blame: 0, lastVisit: 0 };
          rows.set(name, row);
        }
        if (i === leaf && sign > 0) row.self += weight;
        if (i === blamed) row.blame += sign * weight;
        if (row.lastVisit === visit) continue;
        row.lastVisit = visit;
        row.change += sign * weight;
        if (sign > 0) row.total += weight;
      }
    }
  };
  add(profile, 1);
  if (baseline) add(baseline, -1);
  return [...rows.values()];
}

/** @typedef {{frame: Frame, weight: number}} Share */

/**
 * Returns who calls a function and what it calls, each heaviest first. Of recursive calls, the
 * outermost gives the caller and the innermost the callee, so no list adds up to more than the total.
 * @param {Profile} profile
 * @param {string} name
 */
export function neighbours(profile, name) {
  /** @type {Map<string, Share>[]} */
  const [callers, callees] = [new Map(), new Map()];
  /** @type {(to: Map<string, Share>, key: string, frame: Frame, weight: number) => void} */
  const add = (to, key, frame, weight) => {
    to.set(key, { frame, weight: weight + (to.get(key)?.weight ?? 0) });
  };
  let total = 0;
  for (const [{ frames }, weight] of profile) {
    const inner = frames.findIndex((f) => f.func === name);
    if (inner < 0) continue;
    total += weight;
    const caller = frames[frames.findLastIndex((f) => f.func === name) + 1];
    if (caller) add(callers, caller.func, caller, weight);
    if (inner > 0) add(callees, frames[inner - 1].func, frames[inner - 1], weight);
  }
  /** @param {Map<string, Share>} shares */
  const sorted = (shares) => [...shares.values()].sort((a, b) => b.weight - a.weight);
  return { total, callers: sorted(callers), callees: sorted(callees) };
}
