import { firstAtOrAfter } from "./time.js";

/** The points that a series keeps: some hours, at one a second. */
const capacity = 20_000;

/** One measurement over time. NaN is a gap. */
export class Series {
  /** @type {number[]} */
  times = [];
  /** @type {number[]} */
  values = [];

  /**
   * Adds a point. A time that is not after the last replaces that point's value.
   * @param {number} time
   * @param {number} value
   */
  add(time, value) {
    const last = this.times.length - 1;
    if (time <= this.times[last]) {
      this.values[last] = value;
      return;
    }
    if (last >= capacity) {
      this.times.splice(0, capacity / 10);
      this.values.splice(0, capacity / 10);
    }
    this.times.push(time);
    this.values.push(value);
  }

  /** @param {number} time Returns the index of the nearest point, or -1 if there is none. */
  nearest(time) {
    const after = Math.min(firstAtOrAfter(this.times, time), this.times.length - 1);
    return after > 0 && time - this.times[after - 1] < this.times[after] - time ? after - 1 : after;
  }

  /**
   * Returns the value at a time, or NaN if no point is near.
   * @param {number} time
   * @param {boolean} [orBefore] Passes over a later point, however near.
   */
  at(time, orBefore = false) {
    let i = this.nearest(time);
    if (orBefore && this.times[i] > time) i--;
    if (i < 0) return NaN;
    const spacing = (this.times[this.times.length - 1] - this.times[0]) / Math.max(this.times.length - 1, 1);
    return Math.abs(this.times[i] - time) > 2 * Math.max(spacing, 1000) ? NaN : this.values[i];
  }

  /** @param {import("./time.js").Range} range Returns the indices to draw: those within, and one to each side. */
  span({ from, to }) {
    const start = Math.max(firstAtOrAfter(this.times, from) - 1, 0);
    return [start, Math.min(firstAtOrAfter(this.times, to) + 1, this.times.length)];
  }
}
