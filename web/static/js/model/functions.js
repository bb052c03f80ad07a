// A profile, summed by function.

/** @typedef {import("./samples.js").Profile} Profile */
/** @typedef {import("./samples.js").Frame} Frame */
/** @typedef {{name: string, self: number, total: number, base: number}} FunctionRow */

/**
 * Returns each function's own time and its time with callees. A recursive
 * function counts once for each stack.
 * @param {Profile} profile
 * @param {Profile | null} [baseline]
 * @returns {FunctionRow[]}
 */
export function functionRows(profile, baseline = null) {
  /** @type {Map<string, FunctionRow & {lastVisit: number}>} */
  const rows = new Map();
  let visit = 0;
  /** @type {(from: Profile, sum: "total" | "base") => void} */
  const add = (from, sum) => {
    for (const [{ frames }, weight] of from) {
      visit++;
      for (let i = 0; i < frames.length; i++) {
        const name = frames[i].func;
        let row = rows.get(name);
        if (!row) {
          row = { name, self: 0, total: 0, base: 0, lastVisit: 0 };
          rows.set(name, row);
        }
        if (i === 0 && sum === "total") row.self += weight;
        if (row.lastVisit !== visit) row[sum] += weight;
        row.lastVisit = visit;
      }
    }
  };
  add(profile, "total");
  if (baseline) add(baseline, "base");
  return [...rows.values()];
}

/** @typedef {{frame: Frame, weight: number}} Share */

/**
 * Returns who calls a function, what it calls, and which of its lines the time
 * is spent in, each heaviest first. Of recursive calls, the outermost gives the
 * caller and the innermost the rest, so no list adds up to more than the total.
 * @param {Profile} profile
 * @param {string} name
 */
export function neighbours(profile, name) {
  /** @type {Map<string, Share>[]} */
  const [callers, callees, lines] = [new Map(), new Map(), new Map()];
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
    add(lines, `${frames[inner].file}:${frames[inner].line}`, frames[inner], weight);
  }
  /** @param {Map<string, Share>} shares */
  const sorted = (shares) => [...shares.values()].sort((a, b) => b.weight - a.weight);
  return { total, callers: sorted(callers), callees: sorted(callees), lines: sorted(lines) };
}
