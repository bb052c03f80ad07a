// The samples of one mode, kept so that any range of them can be summed at once.

import { Series } from "./series.js";

/** @typedef {{func: string, file?: string, line?: number}} Frame */
/** @typedef {{frames: Frame[]}} Stack Leaf first. Equal stacks are nearly always one object. */
/** @typedef {Map<Stack, number>} Profile Nanoseconds by stack. */
/** @typedef {{when: number, weight: number, stack: Stack, route: string, idle: boolean}} Sample */

const capacity = 400_000;
const densityStepMs = 250;

export class Samples {
  /** @type {Sample[]} In order of arrival. */
  all = [];
  /** Counts every sample ever added. */
  version = 0;
  /** Samples from before this time have been let go. */
  keptFrom = -Infinity;
  /** @type {Set<string>} */
  routes = new Set();
  /** @type {Map<number, number>} Sampled nanoseconds in each step of time. */
  #steps = new Map();
  #density = { version: 0, series: new Series() };

  /** @param {Sample} sample */
  add(sample) {
    if (this.all.length >= capacity) {
      this.all.splice(0, capacity / 10);
      this.keptFrom = this.all[0].when;
      for (const step of this.#steps.keys()) if (step * densityStepMs < this.keptFrom) this.#steps.delete(step);
    }
    this.all.push(sample);
    this.version++;
    if (sample.route && this.routes.size < 1000) this.routes.add(sample.route);
    const step = Math.floor(sample.when / densityStepMs);
    if (!sample.idle) this.#steps.set(step, (this.#steps.get(step) ?? 0) + sample.weight);
  }

  /** Sampled time over elapsed time: cores in use, or goroutines at work. */
  get density() {
    if (this.#density.version !== this.version) {
      const series = new Series();
      let next = Infinity;
      for (const step of [...this.#steps.keys()].sort((a, b) => a - b)) {
        // A bar reaches to the next point, so a gap needs a point to end it.
        if (next < step) series.add(next * densityStepMs, 0);
        series.add(step * densityStepMs, (this.#steps.get(step) ?? 0) / (densityStepMs * 1e6));
        next = step + 1;
      }
      if (next < Infinity) series.add(next * densityStepMs, 0);
      this.#density = { version: this.version, series };
    }
    return this.#density.series;
  }

  /**
   * @param {import("./time.js").Range} range
   * @param {{route?: string, showIdle?: boolean, scale?: number}} [options]
   */
  sum({ from, to }, { route, showIdle, scale = 1 } = {}) {
    /** @type {Profile} */
    const profile = new Map();
    let count = 0;
    let hiddenIdle = 0;
    for (const s of this.all) {
      if (s.when < from || s.when >= to || (route && s.route !== route)) continue;
      if (s.idle && !showIdle) {
        hiddenIdle += s.weight;
        continue;
      }
      profile.set(s.stack, (profile.get(s.stack) ?? 0) + s.weight * scale);
      count++;
    }
    return { profile, count, hiddenIdle };
  }
}
