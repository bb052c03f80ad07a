// All that the page knows of one recording, built from its stream. Each part is bounded.

import { EventLog } from "./eventlog.js";
import { LineReader } from "./lines.js";
import { Samples } from "./samples.js";
import { Series } from "./series.js";
import { parseTime } from "./time.js";

/** @typedef {import("./lines.js").Row} Row */
/** @typedef {{when: number, value: number, bad: boolean, label: string, id?: string}} Mark A point in time, with nanoseconds. */

/** Fields of go.runtime/Counters that cover an interval, and so mean nothing in the first event. */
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

export class Recording {
  reader = new LineReader();
  log = new EventLog();
  samples = { cpu: new Samples(), wall: new Samples() };
  requests = new Marks();
  collections = new Marks();
  /** @type {Map<string, {provider: string, name: string, unit: string, error: string, series: Series}>} */
  gauges = new Map();
  /** @type {Set<string>} */
  routes = new Set();
  /** @type {import("./time.js").Range | null} What the events cover. */
  extent = null;
  /** Events that the server dropped or evicted before this page could read them. */
  lost = 0;
  /** Why the session ended, once it has. */
  endReason = "";
  /** Goes up whenever anything is added. */
  version = 0;
  /** @type {Map<string, Series>} */
  #counters = new Map();
  /** @type {import("./time.js").Range[]} What each wall feed has covered. */
  #wallSpans = [];

  /** @param {string} field Of go.runtime/Counters. */
  counter(field) {
    const series = this.#counters.get(field) ?? new Series();
    this.#counters.set(field, series);
    return series;
  }

  /** @param {string[]} lines */
  add(lines) {
    for (const line of lines) {
      const row = this.reader.read(line);
      this.log.add(row);
      this.#digest(row);
      this.extent ??= { from: row.when, to: row.when + 1 };
      if (row.when < this.extent.from) this.extent.from = row.when;
      if (row.when >= this.extent.to) this.extent.to = row.when + 0.01;
    }
    this.version++;
  }

  /** @returns {(lines: string[]) => void} Takes the stream of a wall session, whose samples and losses alone belong here. */
  wallFeed() {
    const span = { from: Infinity, to: -Infinity };
    this.#wallSpans.push(span);
    return (lines) => {
      for (const line of lines) {
        const row = this.reader.read(line);
        if (row.type.name === "diag/Lost") {
          this.log.add(row);
          this.#digest(row);
        }
        if (!row.type.isSample) continue;
        this.#addSample(row);
        span.from = Math.min(span.from, row.when);
        span.to = Math.max(span.to, row.when);
      }
      this.version++;
    };
  }

  /**
   * Returns for how many milliseconds of a range the sampler ran, and its samples are still here.
   * @param {"cpu" | "wall"} mode
   * @param {import("./time.js").Range} range
   */
  sampledMs(mode, range) {
    const spans = mode === "wall" && this.#wallSpans.length > 0 ? this.#wallSpans : this.extent ? [this.extent] : [];
    const from = Math.max(range.from, this.samples[mode].keptFrom);
    return spans.reduce((sum, span) => sum + Math.max(Math.min(span.to, range.to) - Math.max(span.from, from), 0), 0);
  }

  /** @param {Row} row */
  #digest(row) {
    if (row.type.isSample) return this.#addSample(row);
    const { when, text } = row;
    switch (row.type.name) {
      case "go.runtime/Counters":
        return this.#addCounters(JSON.parse(text));
      case "go.runtime/GC": {
        const { cycle, pause } = JSON.parse(text).fields;
        return this.collections.add({ when, value: pause, bad: false, label: `Collection ${cycle}` });
      }
      case "go.http/Request": {
        const { fields, activity, durationNs } = JSON.parse(text);
        if (fields.route && this.routes.size < 1000) this.routes.add(fields.route);
        const label = `${fields.method} ${fields.route || fields.path} · ${fields.status}`;
        return this.requests.add({ when, value: durationNs, bad: fields.status >= 500, label, id: String(activity) });
      }
      case "diag/Lost":
        this.lost += JSON.parse(text).fields.count;
        return;
      case "diag/End":
        this.endReason = JSON.parse(text).fields.reason;
    }
  }

  /** @param {Row} row */
  #addSample({ when, type, text, stack }) {
    if (!stack) return;
    const { fields, labels } = JSON.parse(text);
    const samples = type.name === "go.cpu/Sample" ? this.samples.cpu : this.samples.wall;
    samples.add({ when, weight: fields.weight, stack, route: labels?.route ?? "", idle: fields.idle === true });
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
