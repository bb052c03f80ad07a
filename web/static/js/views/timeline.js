// Everything on one time axis, and under it what happened in the selected range.

import { decodeRange, encodeRange } from "../model/time.js";
import { h, setText } from "../ui/dom.js";
import { TimeAxis } from "../ui/timeaxis.js";
import { TimeChart } from "../ui/timechart.js";
import { button, iconButton, placeholder } from "../ui/widgets.js";
import { sampleDensity } from "./density.js";
import { lacking } from "./empty.js";
import { eventsPanel } from "./eventspanel.js";
import { flamePanel, measureOf } from "./flamepanel.js";
import { mayHave, metrics, readout } from "./metrics.js";
import { requestsPanel } from "./requestspanel.js";

/**
 * @param {import("../app.js").App} app
 * @returns {import("../app.js").View}
 */
export function timelineView(app) {
  const { source } = app;
  const { recording } = source;
  const density = sampleDensity(app);
  const axis = new TimeAxis({
    redraw: drawTracks,
    onSelect: (range) => app.go({ range: encodeRange(range) }),
    onWindow: (window) => {
      const whole = window.to - window.from >= axis.bounds.to - axis.bounds.from - 1;
      app.go({ window: whole ? "" : encodeRange(window) }, { replace: true });
    },
  });

  /**
   * @param {string} title
   * @param {import("../ui/dom.js").Child} caption
   * @param {() => import("../ui/timechart.js").Plot} plot
   * @param {ConstructorParameters<typeof TimeChart>[2] & {size?: string, readOut?: () => void, recorded?: () => boolean}} [options]
   */
  const track = (title, caption, plot, { size = "", readOut, recorded, ...options } = {}) => {
    const chart = new TimeChart(axis, title, { timeLabels: false, ...options });
    return {
      el: h("div", `track ${size}`, h("div", "track-name", h("h3", null, title), caption), chart.el),
      readOut,
      recorded,
      draw() {
        chart.draw(`${recording.version} ${density.version()}`, plot);
      },
    };
  };
  /** @param {import("./metrics.js").Metric} metric */
  const counterTrack = (metric) => {
    const headline = { ...metric, measures: metric.measures.slice(0, 1) };
    const { items, plot, show } = readout(headline, (field) => recording.counter(field));
    return track(metric.title, items, plot, { readOut: () => show(axis), recorded: () => mayHave(source, headline) });
  };
  const tracks = [
    track(
      "Requests",
      "Click to explain",
      () => ({ unit: "ns", marks: recording.requests.within(axis.window), markStyle: "dots" }),
      {
        size: "tall",
        recorded: () => source.takesRole("request"),
        // The server cannot explain a request of an earlier session, and may have given its id to another.
        onMark: (mark) =>
          app.go({ request: mark.when < recording.sessionFrom ? "gone" : mark.id }, { view: "requests" }),
      },
    ),
    counterTrack(metrics.cpu),
    counterTrack(metrics.memory),
    counterTrack(metrics.goroutines),
    track(
      "GC",
      "pauses",
      () => ({ unit: "ns", marks: recording.collections.within(axis.window), markStyle: "stems" }),
      {
        recorded: () => source.takesRole("counters"),
      },
    ),
    track("Samples", "density", density.plot, { size: "labelled", timeLabels: true }),
  ];

  const toRange = button("Zoom to range", () => app.go({ window: app.params.range }));
  const reset = button("Show all", () => app.go({ window: "" }));
  const bar = h(
    "div",
    "bar",
    h("h2", null, "Timeline"),
    h("span", "muted summary", "Drag to select a range"),
    h("span", "spacer"),
    toRange,
    reset,
    iconButton("minus", "Zoom out", () => axis.zoom(2)),
    iconButton("plus", "Zoom in", () => axis.zoom(0.5)),
  );
  const [noCounters, nothing] = [h("p", "foot muted"), placeholder()];
  const charts = h(
    "div",
    null,
    bar,
    tracks.map((t) => t.el),
    noCounters,
  );
  const panels = [
    flamePanel(app, { brief: true }),
    requestsPanel(app, { brief: true }),
    eventsPanel(app, { brief: true }),
  ];
  const el = h(
    "div",
    "view timeline",
    h("section", { class: "panel", "aria-label": "Timeline" }, charts, nothing.el),
    h(
      "div",
      "below",
      panels.map((p) => p.el),
    ),
  );

  /** The track of samples stays while any does, since it has the times. */
  function hideUnrecorded() {
    for (const t of tracks) t.el.hidden = t.recorded?.() === false;
    charts.hidden = !tracks.some((t) => t.recorded?.()) && !source.takesMeasure(measureOf(app));
    setText(noCounters, source.takesRole("counters") ? "" : `No counters. ${lacking(app, "go.runtime")}`);
    nothing.show(charts.hidden ? "No requests, counters or samples" : "", lacking(app, "go.runtime"));
  }

  function drawTracks() {
    // All the text first: each chart reads the layout, which a change of text would have made anew.
    for (const t of tracks) t.readOut?.();
    for (const t of tracks) t.draw();
  }

  return {
    el,
    update() {
      const zoomedTo = decodeRange(app.params.window);
      axis.show({ window: zoomedTo ?? app.window, bounds: app.window, selection: app.selection, gaps: recording.gaps });
      toRange.hidden = !app.selection || app.params.range === app.params.window;
      reset.hidden = !zoomedTo;
      density.update();
      hideUnrecorded();
      drawTracks();
      for (const p of panels) p.update();
    },
    close() {
      for (const p of [density, ...panels]) p.close?.();
    },
  };
}
