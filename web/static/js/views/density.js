// The weight of the samples over time, as the server sums it: cores in use, or goroutines at work.

import { measures } from "../model/measures.js";
import { Series } from "../model/series.js";
import { parseTime } from "../model/time.js";
import { measureOf } from "./flamepanel.js";

/** @param {import("../app.js").App} app */
export function sampleDensity(app) {
  const { source } = app;
  /** @type {import("../api/remote.js").Remote<import("../api/types.js").SampleDensity>} */
  const answer = app.remote({ readsRecording: true });
  /** @type {typeof answer.value} */
  let shown = null;
  let series = new Series();
  let version = 0;

  function update() {
    const mode = measureOf(app);
    const call = { path: `${source.path}/samples`, params: { mode, ...app.windowParams } };
    const staleMs = source.running && !app.pausedAt ? 1000 : Infinity;
    const value = source.takesMeasure(mode) ? (source.askable ? answer.want(call, staleMs) : answer.value) : null;
    if (value === shown) return;
    shown = value;
    series = new Series();
    version++;
    if (!value) return;
    const { from, stepNs, weights, routes } = value;
    // A bar reaches to the next point, so the last needs a point to end it.
    for (const [i, weight] of [...weights, 0].entries()) {
      series.add(parseTime(from) + (i * stepNs) / 1e6, Number(weight) / stepNs);
    }
    for (const route of routes) source.recording.addRoute(route);
  }

  return {
    update,
    version: () => version,
    /** @returns {import("../ui/timechart.js").Plot} */
    plot: () => ({ unit: measures[measureOf(app)].rate, lines: [{ series, color: "density", style: "bars" }] }),
    notes: () => shown?.notes ?? [],
    close: () => answer.close(),
  };
}
