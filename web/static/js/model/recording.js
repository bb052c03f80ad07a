// All that the page knows of one recording, built from its stream. Each part is bounded.

import { EventLog } from "./eventlog.js";
import { LineReader } from "./lines.js";
import { measures } from "./measures.js";
import { RouteJoin } from "./routejoin.js";
import { Samples } from "./samples.js";
import { Series } from "./series.js";
import { parseTime } from "./time.js";
import { hasFailed, workName } from "./work.js";

/** @typedef {import("./lines.js").Row} Row */
/** @typedef {{when: number, value: number, bad: boolean, label: string, id?: string}} Mark A point in time, with nanoseconds. */

/** Counters that cover an interval, and so mean nothing in the first event. */
const perInterval = /^(cpu|gcCPU|throttled|mutexWait)$|Rate$|^gcPause|^schedLatency|^latency/;

/** Marks, thinned to the few largest in each tenth of a second. */
export class Marks {
  /** @type {Map<number, Mark[]>} */
  #slots = new Map();

  /** @param {Mark} mark */
  add(mark) {
    const key = Math.floor(mark.when / 100);
    const slot = this.#slots.get(key) ?? [];
    this.#slots.set(key, slot);
    if (this.#slots.size > 36_000) this.#slots.delete(this.#slots.keys().next().value ?? key);
    // The first few stay whatever their size, or a busy service would seem to have no quick requests.
    if (slot.length < 10) {
      slot.push(mark);
      return;
    }
    /** @type {(a: Mark, b: Mark) => boolean} */
    const lesser = (a, b) => (a.bad === b.bad ? a.value < b.value : b.bad);
    let least = 4;
    for (let i = 5; i < slot.length; i++) if (lesser(slot[i], slot[least])) least = i;
    if (lesser(slot[least], mark) || mark.value > Math.max(...slot.map((m) => m.value))) slot[least] = mark;
  }

  /** @param {import("./time.js").Range} range */
  within({ from, to }) {
    const found = [];
    for (const [key, slot] of this.#slots) {
      if (key * 100 + 100 < from || key * 100 > to) continue;
      for (const mark of slot) if (mark.when >= from && mark.when < to) found.push(mark);
    }
    return found;
  }
}

/** @typedef {import("./time.js").Range} Range */

export class Recording {
  reader = new LineReader();
  log = new EventLog();
  requests = new Marks();
  collections = new Marks();
  /** @type {Map<string, {provider: string, name: string, unit: string, error: string, series: Series}>} */
  gauges = new Map();
  /** @type {Set<string>} */
  routes = new Set();
  /** @type {Range | null} What the events cover. */
  extent = null;
  /** @type {(Range & {restarted: boolean})[]} When nothing was recorded, between one live session and the next. */
  gaps = [];
  /** Events that the server dropped or evicted before this page could read them. */
  lost = 0;
  /** The time of the last event that was read. */
  readTo = 0;
  /** Goes up whenever anything is added. */
  version = 0;
  /** @type {Map<string, Samples>} By measure. */
  #samples = new Map();
  #densityStepMs = 250;
  #routeJoin = new RouteJoin();
  /** @type {Map<string, Series>} */
  #counters = new Map();

  /** @param {string} field */
  counter(field) {
    const series = this.#counters.get(field) ?? new Series();
    this.#counters.set(field, series);
    return series;
  }

  /** @param {string} measure */
  samples(measure) {
    let samples = this.#samples.get(measure);
    if (!samples) {
      // The runtime tells of allocations only after a collection, so theirs come in bursts.
      const inBytes = measures[measure]?.unit === "bytes";
      samples = inBytes ? new Samples(4 * this.#densityStepMs, 1) : new Samples(this.#densityStepMs, 1e9);
      this.#samples.set(measure, samples);
    }
    return samples;
  }

  /** What came before this time is only in the page: the session that the server has began later. */
  get sessionFrom() {
    return this.gaps.at(-1)?.to ?? -Infinity;
  }

  /**
   * Readies it for a stream that has one sample in each step.
   * @param {Range} span
   * @param {number} stepMs
   */
  expectOutline(span, stepMs) {
    if (span.from > 0 && span.to > span.from) this.extent = { ...span };
    // A whole number of steps, or some bars would get one sample more than their neighbours.
    this.#densityStepMs = stepMs * Math.ceil(this.#densityStepMs / stepMs);
    this.#samples.clear();
  }

  /** @param {string[]} lines */
  add(lines) {
    for (const line of lines) {
      const row = this.reader.read(line);
      this.log.add(row);
      this.#digest(row);
      this.reach(row.when);
      if (row.when > this.readTo) this.readTo = row.when;
    }
    this.version++;
  }

  /** @param {number} time Extends the recording to a time, whether or not anything happened then. */
  reach(time) {
    this.extent ??= { from: time, to: time + 0.01 };
    if (time < this.extent.from) this.extent.from = time;
    if (time >= this.extent.to) this.extent.to = time + 0.01;
  }

  /**
   * Marks the time up to the start of a new session as not recorded.
   * @param {number} to
   * @param {boolean} restarted
   */
  addGap(to, restarted) {
    const gap = { from: Math.min(this.extent?.to ?? to, to), to, restarted };
    this.gaps.push(gap);
    for (const series of [...this.#counters.values(), ...[...this.gauges.values()].map((g) => g.series)]) {
      series.add(gap.from + 0.01, NaN);
    }
    // Another process numbers its activities afresh.
    if (restarted) this.#routeJoin = new RouteJoin();
    this.add([gapLine(gap)]);
  }

  /** @param {string} measure Returns what takes the stream of another session, whose samples and losses alone belong here. */
  feed(measure) {
    const span = { from: Infinity, to: -Infinity };
    const samples = this.samples(measure);
    samples.fedSpans.push(span);
    /** @param {number} time One at which that session ran. */
    const reach = (time) => {
      span.from = Math.min(span.from, time);
      span.to = Math.max(span.to, time);
      samples.version++;
    };
    /** @param {string[]} lines */
    const add = (lines) => {
      for (const line of lines) {
        const row = this.reader.read(line);
        if (row.type.name === "diag/Lost") {
          this.log.add(row);
          this.#digest(row);
        }
        if (row.type.measure !== measure) continue;
        this.#addSample(row, true);
        reach(row.when);
      }
      this.version++;
    };
    return { span, add, reach };
  }

  /**
   * Returns for how many milliseconds of a range the sampler ran, and its samples are still here.
   * @param {string} measure
   * @param {Range} range
   */
  sampledMs(measure, range) {
    const { keptFrom, fedSpans, hasOwn } = this.samples(measure);
    const from = Math.max(range.from, keptFrom);
    /** @param {Range[]} spans */
    const overlap = (spans) =>
      spans.reduce((sum, span) => sum + Math.max(Math.min(span.to, range.to) - Math.max(span.from, from), 0), 0);
    if (fedSpans.length > 0 && !hasOwn) return overlap(fedSpans);
    return this.extent ? overlap([this.extent]) - overlap(this.gaps) : 0;
  }

  /** @param {Row} row */
  #digest(row) {
    const { when, text, type } = row;
    if (type.role === "sample") this.#addSample(row);
    else if (type.role === "counters" || type.name === "go.memory/Resident") this.#addCounters(JSON.parse(text));
    else if (type.role === "request") this.#addRequest(row);
    else if (type.name === "diag/Lost") this.lost += JSON.parse(text).fields.count;
    else if (type.name === "go.runtime/GC") {
      const { cycle, pause } = JSON.parse(text).fields;
      this.collections.add({ when, value: pause, bad: false, label: `Collection ${cycle}` });
    } else if (text.includes(',"durationNs":')) {
      const { activity, parent = 0, durationNs } = JSON.parse(text);
      if (durationNs !== undefined) this.#endActivity(activity, parent);
    }
  }

  /** @param {Row} row */
  #addRequest(row) {
    const event = JSON.parse(row.text);
    const { fields, activity, durationNs } = event;
    this.#addRoute(fields.route);
    this.#endActivity(activity, fields.route ?? "");
    // A stream is long on purpose, and would only flatten the chart.
    if (fields.stream) return;
    const label = [workName(fields), fields.status || event.error].filter(Boolean).join(" · ");
    this.requests.add({ when: row.when, value: durationNs, bad: hasFailed(row, event), label, id: String(activity) });
  }

  /** @param {string | undefined} route */
  #addRoute(route) {
    if (route && this.routes.size < 1000) this.routes.add(route);
  }

  /** @type {(activity: number, routeOrParent: string | number) => void} */
  #endActivity(activity, routeOrParent) {
    if (this.#routeJoin.end(activity, routeOrParent)) for (const samples of this.#samples.values()) samples.version++;
  }

  /** @param {Row} row */
  #addSample({ when, type, text, stack }, fed = false) {
    // The server sums those.
    if (measures[type.measure]?.level) return;
    const { fields, labels, activity } = JSON.parse(text);
    const weight = Math.max(fields.weight ?? Object.values(fields)[0], 0);
    const sample = {
      when,
      weight,
      stack: stack ?? noStack,
      route: labels?.route ?? "",
      idle: fields.idle === true,
      fed,
    };
    if (!sample.route && activity) this.#routeJoin.add(sample, activity);
    this.#addRoute(sample.route);
    this.samples(type.measure).add(sample);
  }

  /** @param {{time: string, fields: Record<string, any>}} event */
  #addCounters({ time, fields }) {
    const when = parseTime(time);
    for (const [field, value] of Object.entries(fields)) {
      if (typeof value !== "number" || (fields.interval === 0 && perInterval.test(field))) continue;
      const unknown = value < 0 || (field.startsWith("latency") && fields.requests === 0);
      this.counter(field).add(when, unknown ? NaN : value);
    }
    for (const { provider, name, unit, value, error } of fields.gauges ?? []) {
      const key = `${provider}/${name}`;
      const gauge = this.gauges.get(key) ?? { provider, name, unit, error, series: new Series() };
      this.gauges.set(key, gauge);
      gauge.error = error;
      gauge.series.add(when, Number(value));
    }
  }
}

const noStack = { frames: [{ func: "[no stack]" }] };

/** @param {Range & {restarted: boolean}} gap Returns it as a line of a stream, so that it is a row among the events. */
export function gapLine({ from, to, restarted }) {
  const fields = { missingNs: Math.round((to - from) * 1e6), restarted };
  return JSON.stringify({ seq: 0, time: new Date(to).toISOString(), provider: "diag", event: "Gap", fields });
}
