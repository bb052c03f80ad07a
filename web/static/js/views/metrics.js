// The counters that are charted, and the legend that reads them out.

import { quantity } from "../model/format.js";
import { h, setText } from "../ui/dom.js";
import { swatch } from "../ui/widgets.js";

/**
 * @typedef {object} Measure
 * @property {string} field Of the counters' event.
 * @property {string} label
 * @property {string} [color] Without one it is read out but not drawn.
 * @property {"area" | "dashed"} [style]
 * @property {string} [unit] If not the chart's.
 */

/** @typedef {{title: string, unit: string, measures: Measure[]}} Metric The first measure is the headline. */

/** @satisfies {Record<string, Metric>} */
export const metrics = {
  requests: {
    title: "Requests",
    unit: "/s",
    measures: [
      { field: "requestRate", label: "served", color: "series-1", style: "area" },
      { field: "inFlight", label: "in flight", unit: "" },
    ],
  },
  latency: {
    title: "Latency",
    unit: "ns",
    measures: [
      { field: "latencyP99", label: "p99", color: "series-3" },
      { field: "latencyP90", label: "p90", color: "series-2" },
      { field: "latencyP50", label: "p50", color: "series-1", style: "area" },
    ],
  },
  errors: {
    title: "Errors",
    unit: "/s",
    measures: [{ field: "errorRate", label: "failed", color: "bad", style: "area" }],
  },
  cpu: {
    title: "CPU",
    unit: "cores",
    measures: [
      { field: "cpu", label: "in use", color: "series-1", style: "area" },
      { field: "gcCPU", label: "GC", color: "series-4" },
      { field: "cpuLimit", label: "limit", unit: "" },
    ],
  },
  memory: {
    title: "Memory",
    unit: "bytes",
    measures: [
      { field: "heapBytes", label: "heap", color: "series-2", style: "area" },
      { field: "heapGoalBytes", label: "goal", color: "series-4", style: "dashed" },
      { field: "rssBytes", label: "resident", color: "series-1" },
    ],
  },
  outside: {
    title: "Outside Go",
    unit: "bytes",
    measures: [
      { field: "cHeap", label: "C's heap", color: "kind-lock" },
      { field: "anonymous", label: "anonymous", color: "kind-gc" },
      { field: "mappedFiles", label: "files", color: "muted" },
      { field: "threadStacks", label: "thread stacks", color: "kind-network" },
      { field: "shared", label: "shared", color: "kind-running" },
    ],
  },
  allocation: {
    title: "Allocation",
    unit: "bytes/s",
    measures: [
      { field: "allocRate", label: "allocated", color: "series-3", style: "area" },
      { field: "allocObjectRate", label: "objects", unit: "/s" },
    ],
  },
  gc: {
    title: "Garbage collection",
    unit: "ns",
    measures: [
      { field: "gcPauseMax", label: "longest pause", color: "series-4", style: "area" },
      { field: "gcRate", label: "cycles", unit: "/s" },
      { field: "allocRate", label: "allocating", unit: "bytes/s" },
    ],
  },
  goroutines: {
    title: "Goroutines",
    unit: "",
    measures: [
      { field: "goroutines", label: "in all", color: "series-2", style: "area" },
      { field: "runnable", label: "runnable", color: "series-3" },
      { field: "threads", label: "threads" },
    ],
  },
  scheduler: {
    title: "Scheduler latency",
    unit: "ns",
    measures: [
      { field: "schedLatencyP99", label: "p99", color: "series-3" },
      { field: "schedLatencyP50", label: "p50", color: "series-1", style: "area" },
    ],
  },
  locks: {
    title: "Mutex waits",
    unit: "ns",
    measures: [{ field: "mutexWait", label: "blocked in each interval", color: "series-3", style: "area" }],
  },
};

/**
 * Says whether a chart of the metric may show anything. What another tool recorded has only some of the counters.
 * @param {import("../api/source.js").Source} source
 * @param {Metric} metric
 */
export function mayHave(source, { measures }) {
  if (!source.origin) return source.takesRole("counters");
  return measures.some(({ field }) => source.recording.counter(field).values.some(Number.isFinite));
}

/**
 * Ties a metric to its data.
 * @param {Metric} metric
 * @param {(field: string) => import("../model/series.js").Series} seriesOf
 */
export function readout({ unit, measures }, seriesOf) {
  const values = measures.map(() => h("b"));
  const items = measures.map(({ label, color }, i) =>
    h("span", "measure", color && swatch(color), values[i], h("span", null, label)),
  );
  const lines = measures.flatMap(({ field, color, style }) =>
    color ? [{ series: seriesOf(field), color, style }] : [],
  );
  return {
    items,
    plot: () => ({ unit, lines: lines.toReversed() }),
    /** @param {import("../ui/timeaxis.js").TimeAxis} axis With no cursor it reads the last value on show, which a pause holds still. */
    show({ cursor, window }) {
      measures.forEach((m, i) => {
        setText(values[i], quantity(seriesOf(m.field).at(cursor ?? window.to, cursor === null), m.unit ?? unit));
      });
    },
  };
}
