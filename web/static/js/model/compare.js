// The baseline of a comparison: a profile to subtract, such that what is left has really changed.

import { profileOf } from "./flamedata.js";

/** @typedef {import("./flamedata.js").FlameData} FlameData */
/** @typedef {[now: FlameData, before: FlameData]} Pair */

/** @param {Pair} pair Returns the earlier profile, as if it had been sampled for as long. */
export function scaledBaseline([now, before]) {
  return profileOf(before, Number(now.sampledNs) / Number(before.sampledNs));
}

/**
 * The same for wall time. A goroutine that lives on weighs as much as the whole range, so two
 * accidents could make a background loop the greatest change. It may count as idle in one range and
 * not in the other. And a range takes whole samples, so it covers a little more or less than its length.
 * @param {Pair} busy Without the idle goroutines.
 * @param {Pair} all With them.
 * @param {boolean} showsIdle
 * @returns {import("./samples.js").Profile}
 */
export function wallBaseline(busy, all, showsIdle) {
  const [busyPaths, allPaths] = [byPath(busy), byPath(all)];
  const baseline = new Map();
  for (const [path, whole] of allPaths) {
    const part = busyPaths.get(path) ?? { now: 0, before: 0 };
    const everIdle = whole.now > 1.01 * part.now || whole.before > 1.01 * part.before;
    let change = everIdle ? changeOf(whole, all) : changeOf(part, busy);
    if (everIdle && !showsIdle) {
      const shown = part.now - part.before;
      change = Math.min(Math.max(change, Math.min(shown, 0)), Math.max(shown, 0));
    }
    const weight = (showsIdle ? whole : part).now - change;
    if (weight > 0) baseline.set(whole.stack, weight);
  }
  return baseline;
}

/** @type {(weights: {now: number, before: number}, pair: Pair) => number} Returns 0 for what the ranges' edges can explain. */
function changeOf({ now, before }, pair) {
  const [doubtNow, doubtBefore] = pair.map((data) => Number(data.longestSampleNs) / Number(data.sampledNs));
  // Exactly then, one true weight is within the doubt of both. What lasts is in every sample, so it is in both ranges.
  const mayBeSame = now > 0 && before > 0 && Math.abs(now - before) <= now * doubtBefore + before * doubtNow;
  return mayBeSame ? 0 : now - before;
}

/** @param {Pair} pair */
function byPath(pair) {
  /** @type {Map<string, {stack: import("./samples.js").Stack, now: number, before: number}>} */
  const paths = new Map();
  /** @type {(profile: import("./samples.js").Profile, side: "now" | "before") => void} */
  const add = (profile, side) => {
    for (const [stack, weight] of profile) {
      const path = stack.frames.map(({ func }) => func).join("\n");
      const weights = paths.get(path) ?? { stack, now: 0, before: 0 };
      weights[side] += weight;
      paths.set(path, weights);
    }
  };
  add(profileOf(pair[0]), "now");
  add(scaledBaseline(pair), "before");
  return paths;
}
