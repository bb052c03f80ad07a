// Round numbers for the axes of charts.

/**
 * Returns a round top for an axis, whose half is round too.
 * @param {number} max
 * @param {string} unit
 */
export function axisTop(max, unit) {
  if (!(max > 0)) return unit === "ns" ? 1e6 : 2;
  const base = unit.startsWith("bytes") ? 1024 ** Math.max(0, Math.floor(Math.log2(max) / 10)) : 1;
  const power = 10 ** Math.floor(Math.log10(max / base)) * base;
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= max) ?? 10);
}

const steps = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 15e3, 3e4, 6e4, 12e4, 3e5, 6e5, 18e5, 36e5];

/**
 * Returns round times within a range.
 * @param {import("./time.js").Range} range
 * @param {number} most
 */
export function timeTicks({ from, to }, most) {
  const least = (to - from) / Math.max(most, 1);
  const step = steps.find((s) => s >= least) ?? Math.ceil(least / 36e5) * 36e5;
  const times = [];
  for (let t = Math.ceil(from / step) * step; t <= to; t += step) times.push(t);
  return { step, times };
}
