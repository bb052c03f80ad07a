// All that the page knows of one recording, built from its stream. Each part is bounded.

import { EventLog } from "./eventlog.js";
import { LineReader } from "./lines.js";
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

/**
 * When nothing was recorded: between one live session and the next, or while the process did not run.
 * @typedef {Range & {restarted: boolean, frozen?: boolean}} Gap
 */

/** Counters that come later than usual by this factor, and by this many milliseconds, show a freeze. */
const freezeFactor = 3;
const leastFreezeMs = 2000;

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
  /** @type {Gap[]} */
  gaps = [];
  /** Events that the server dropped or evicted before this page could read them. */
  lost = 0;
  /** The time of the last event that was read. */
  readTo = 0;
  /** Goes up whenever anything is added. */
  version = 0;
  /** Up to this seq the stream is an outline, which only charts can use. */
  wholeAfter = 0;
  /** The log lacks events from before this time. */
  logFrom = -Infinity;
  /** The usual time between counters, in milliseconds. */
  #countersMs = Infinity;
  /** @type {Map<string, Series>} */
  #counters = new Map();

  /** @param {string} field */
  counter(field) {
    const series = this.#counters.get(field) ?? new Series();
    this.#counters.set(field, series);
    return series;
  }

  /** The last gap between sessions. The server has nothing from before its end. */
  get lastBreak() {
    return this.gaps.findLast((gap) => !gap.frozen);
  }

  /** What came before this time is only in the page. */
  get sessionFrom() {
    return this.lastBreak?.to ?? -Infinity;
  }

  /** @param {string[]} lines */
  add(lines) {
    for (const line of lines) {
      const row = this.reader.read(line);
      if (this.wholeAfter && JSON.parse(row.text).seq > this.wholeAfter) this.wholeAfter = 0;
      if (this.wholeAfter) this.logFrom = Math.max(this.logFrom, parseTime(JSON.parse(row.text).time));
      else this.log.add(row);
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
    this.#breakLines(gap);
    this.log.add(this.reader.read(gapLine(gap)));
    this.reach(to);
    this.version++;
  }

  /** @param {Gap} gap */
  #breakLines(gap) {
    this.gaps.push(gap);
    for (const series of [...this.#counters.values(), ...[...this.gauges.values()].map((g) => g.series)]) {
      series.add(Math.max(gap.from, series.times.at(-1) ?? 0) + 0.01, NaN);
    }
  }

  /** @param {Row} row */
  #digest(row) {
    const { when, text, type } = row;
    if (type.role === "counters" || type.name === "go.memory/Resident") this.#addCounters(JSON.parse(text));
    else if (type.role === "request") this.#addRequest(row);
    else if (type.name === "diag/Lost") this.lost += JSON.parse(text).fields.count;
    else if (type.name === "go.runtime/GC") {
      const { cycle, pause } = JSON.parse(text).fields;
      this.collections.add({ when, value: pause, bad: false, label: `Collection ${cycle}` });
    }
  }

  /** @param {Row} row */
  #addRequest(row) {
    const event = JSON.parse(row.text);
    const { fields, activity, durationNs } = event;
    this.addRoute(fields.route);
    // A stream is long on purpose, and would only flatten the chart.
    if (fields.stream) return;
    const label = [workName(fields), fields.status || event.error].filter(Boolean).join(" · ");
    this.requests.add({ when: row.when, value: durationNs, bad: hasFailed(row, event), label, id: String(activity) });
  }

  /** @param {string | undefined} route */
  addRoute(route) {
    if (route && this.routes.size < 1000) this.routes.add(route);
  }

  /** @type {(when: number, intervalMs: number) => void} */
  #noticeFreeze(when, intervalMs) {
    const usual = this.#countersMs;
    if (intervalMs > Math.max(freezeFactor * usual, usual + leastFreezeMs)) {
      this.#breakLines({ from: when - intervalMs, to: when, restarted: false, frozen: true });
    } else if (intervalMs > 0) {
      // The ones just after a freeze come early.
      this.#countersMs = usual < Infinity ? Math.max(intervalMs, usual / 2) : intervalMs;
    }
  }

  /** @param {{time: string, fields: Record<string, any>}} event */
  #addCounters({ time, fields }) {
    const when = parseTime(time);
    this.#noticeFreeze(when, fields.interval / 1e6);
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

/** @param {Gap} gap Returns it as a line of a stream, so that it is a row among the events. */
export function gapLine({ from, to, restarted }) {
  const fields = { missingNs: Math.round((to - from) * 1e6), restarted };
  return JSON.stringify({ seq: 0, time: new Date(to).toISOString(), provider: "diag", event: "Gap", fields });
}
