// Charts of counters, side by side on one time axis, with one cursor that reads them all out.

import { encodeRange } from "../model/time.js";
import { h } from "../ui/dom.js";
import { TimeAxis } from "../ui/timeaxis.js";
import { TimeChart } from "../ui/timechart.js";
import { mayHave, readout } from "./metrics.js";

/** @typedef {import("./metrics.js").Metric} Metric */

/**
 * @param {import("../app.js").App} app
 * @param {Metric[]} metrics
 * @param {string} [rangeView] The view that a dragged range opens, if not this one.
 */
export function metricCards(app, metrics, rangeView) {
  const { source } = app;
  const { recording } = source;
  const axis = new TimeAxis({
    redraw: update,
    onSelect: (range) => app.go({ range: encodeRange(range) }, { view: range ? rangeView : undefined }),
  });
  /** @type {{readOut: () => void, draw: () => void}[]} */
  const cards = [];

  /** @type {(metric: Metric, seriesOf: Parameters<typeof readout>[1]) => HTMLElement} Returns the card, to be put anywhere. */
  function add(metric, seriesOf) {
    const chart = new TimeChart(axis, metric.title);
    const { items, plot, show } = readout(metric, seriesOf);
    const [headline, ...others] = items;
    cards.push({
      readOut() {
        if (source.origin) card.hidden = !mayHave(source, metric);
        show(axis);
      },
      draw: () => chart.draw(recording.counter("goroutines").times.at(-1), plot),
    });
    const card = h(
      "section",
      { class: "panel metric", "aria-label": metric.title },
      h("h2", null, metric.title),
      h("div", "legend", headline, h("span", "others", others)),
      chart.el,
    );
    return card;
  }

  const el = h(
    "div",
    "cards",
    metrics.map((metric) => add(metric, (field) => recording.counter(field))),
  );

  function update() {
    el.hidden = !source.takesRole("counters");
    axis.show({ window: app.window, selection: app.selection, gaps: recording.gaps });
    // All the text first: each chart reads the layout, which a change of text would have made anew.
    for (const card of cards) card.readOut();
    for (const card of cards) card.draw();
  }

  return { el, add, update };
}
