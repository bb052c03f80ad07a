// A profile that the server has summed, as format=flame gives it and format=html holds it.

/**
 * @typedef {object} FlameData
 * @property {string} title
 * @property {string} summary
 * @property {string} mode
 * @property {string} unit
 * @property {number} total
 * @property {number} count Of samples.
 * @property {number} [idle] The weight that was left out as idle.
 * @property {number} sampledNs For how long samples were taken.
 * @property {number} longestSampleNs The most wall time that one sample stands for, of one goroutine.
 * @property {boolean} routeless A route was asked for, and no sample has any.
 * @property {string[]} notes
 * @property {string[]} funcs
 * @property {string[]} files
 * @property {boolean[]} user
 * @property {boolean[]} waits
 * @property {number[][]} lines Each is a function, a line and a weight.
 * @property {number[][]} paths Each is a weight, how many functions it shares with the path before, and the rest.
 */

/**
 * @param {FlameData} data
 * @param {number} [scale]
 * @returns {import("./samples.js").Profile}
 */
export function profileOf({ funcs, files, user, waits, paths }, scale = 1) {
  const frames = funcs.map((func, i) => ({ func, file: files[i], user: user[i], waits: waits[i] }));
  const profile = new Map();
  /** @type {number[]} */
  let path = [];
  for (const [weight, shared, ...rest] of paths) {
    path = path.slice(0, shared).concat(rest);
    profile.set({ frames: path.map((i) => frames[i]).reverse() }, Number(weight) * scale);
  }
  return profile;
}

/**
 * Returns the lines of a function that its time is spent in, heaviest first.
 * @param {FlameData} data
 * @param {string} func
 */
export function linesOf({ funcs, files, lines }, func) {
  return lines
    .filter(([i]) => funcs[i] === func)
    .map(([i, line, weight]) => ({ frame: { func, file: files[i], line }, weight: Number(weight) }))
    .sort((a, b) => b.weight - a.weight);
}
