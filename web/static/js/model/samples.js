// The samples of one measure, kept so that any range of them can be summed at once.

import { sameRoute } from "./routejoin.js";
import { Series } from "./series.js";

/**
 * @typedef {object} Frame
 * @property {string} func
 * @property {string} [file]
 * @property {number} [line]
 * @property {boolean} [user] The server says that it is the program's own code.
 * @property {boolean} [waits] The server says that it is only a means of waiting.
 */

/** @typedef {{frames: Frame[]}} Stack Leaf first. Equal stacks are nearly always one object. */
/** @typedef {Map<Stack, number>} Profile Weight by stack. */
/** @typedef {import("./time.js").Range} Range */

/**
 * @typedef {object} Sample
 * @property {number} when
 * @property {number} weight
 * @property {Stack} stack
 * @property {string} route
 * @property {boolean} idle
 * @property {boolean} [fed] It came from a feed, and not in the recording's own stream.
 */

const capacity = 400_000;

export class Samples {
  /** @type {Sample[]} In order of arrival. */
  all = [];
  /** Goes up whenever a sum may have changed. */
  version = 0;
  /** Samples from before this time have been let go. */
  keptFrom = -Infinity;
  /** @type {Range[]} What each feed has covered. There, the recording's own samples would count the same time again. */
  fedSpans = [];
  /** Whether the recording's own stream has had any. */
  hasOwn = false;
  /** @type {Map<number, {own: number, fed: number}>} The weight in each step of time. */
  #steps = new Map();
  #density = { version: 0, series: new Series() };
  #stepMs;
  #perSecond;

  /**
   * @param {number} stepMs Of the density.
   * @param {number} perSecond The weight in a second that is a density of 1.
   */
  constructor(stepMs, perSecond) {
    this.#stepMs = stepMs;
    this.#perSecond = perSecond;
  }

  /** @param {Sample} sample */
  add(sample) {
    if (this.all.length >= capacity) {
      this.all.splice(0, capacity / 10);
      this.keptFrom = this.all[0].when;
      for (const step of this.#steps.keys()) if (step * this.#stepMs < this.keptFrom) this.#steps.delete(step);
    }
    this.all.push(sample);
    this.version++;
    const step = Math.floor(sample.when / this.#stepMs);
    this.hasOwn ||= !sample.fed;
    if (sample.idle) return;
    const weights = this.#steps.get(step) ?? { own: 0, fed: 0 };
    weights[sample.fed ? "fed" : "own"] += sample.weight;
    this.#steps.set(step, weights);
  }

  /** Weight over time: cores in use, goroutines at work, or bytes a second. */
  get density() {
    if (this.#density.version !== this.version) {
      const series = new Series();
      let next = Infinity;
      for (const [step, { own, fed }] of [...this.#steps].sort(([a], [b]) => a - b)) {
        // A bar reaches to the next point, so a gap needs a point to end it.
        if (next < step) series.add(next * this.#stepMs, 0);
        series.add(step * this.#stepMs, Math.max(own, fed) / ((this.#stepMs / 1000) * this.#perSecond));
        next = step + 1;
      }
      if (next < Infinity) series.add(next * this.#stepMs, 0);
      this.#density = { version: this.version, series };
    }
    return this.#density.series;
  }

  /**
   * @param {Range} range
   * @param {{route?: string, showIdle?: boolean, scale?: number}} [options]
   */
  sum({ from, to }, { route, showIdle, scale = 1 } = {}) {
    /** @type {Profile} */
    const profile = new Map();
    let count = 0;
    let hiddenIdle = 0;
    const fedSpans = this.fedSpans.filter((span) => span.from < to && span.to >= from);
    for (const s of this.all) {
      if (s.when < from || s.when >= to || (route && !sameRoute(route, s.route))) continue;
      if (!s.fed && fedSpans.some((span) => s.when >= span.from && s.when <= span.to)) continue;
      if (s.idle && !showIdle) {
        hiddenIdle += s.weight;
        continue;
      }
      profile.set(s.stack, (profile.get(s.stack) ?? 0) + s.weight * scale);
      count++;
    }
    return { profile, count, hiddenIdle };
  }

  /** @param {Range} range Returns the parts of it in which the recording's own samples count, and there are some. */
  ownParts({ from, to }) {
    const parts = [];
    let next = from;
    for (const span of this.fedSpans.filter((s) => s.from <= s.to).sort((a, b) => a.from - b.from)) {
      parts.push({ from: next, to: Math.min(span.from, to) });
      next = Math.max(next, span.to);
    }
    parts.push({ from: next, to });
    return parts.filter((part) => this.all.some((s) => !s.fed && s.when > part.from && s.when < part.to));
  }
}
