// How the process is doing: a chart for each vital sign, and one for each of its own gauges.

import { encodeRange } from "../model/time.js";
import { h, setText } from "../ui/dom.js";
import { TimeAxis } from "../ui/timeaxis.js";
import { TimeChart } from "../ui/timechart.js";
import { placeholder } from "../ui/widgets.js";
import { lacking, metrics, readout } from "./metrics.js";

/**
 * @param {import("../app.js").App} app
 * @returns {import("../app.js").View}
 */
export function overviewView(app) {
  const { source } = app;
  const { recording } = source;
  const axis = new TimeAxis({
    redraw: update,
    onSelect: (range) => app.go({ range: encodeRange(range) }, { view: range ? "timeline" : "overview" }),
  });

  /**
   * @param {import("./metrics.js").Metric} metric
   * @param {Parameters<typeof readout>[1]} seriesOf
   */
  const card = (metric, seriesOf) => {
    const chart = new TimeChart(axis, metric.title);
    const { items, plot, show } = readout(metric, seriesOf);
    const [headline, ...others] = items;
    return {
      el: h(
        "section",
        { class: "panel metric", "aria-label": metric.title },
        h("h2", null, metric.title),
        h("div", "legend", headline, h("span", "spacer"), others),
        chart.el,
      ),
      readOut: () => show(axis),
      draw: () => chart.draw(recording.counter("goroutines").times.at(-1), plot),
    };
  };

  const cards = Object.values(metrics).map((metric) => card(metric, (field) => recording.counter(field)));
  /** @type {Map<string, {card: ReturnType<typeof card>, problem: HTMLElement}>} */
  const gauges = new Map();
  const gaugeGrid = h("div", "cards");
  const gaugeSection = h("div", null, h("h2", "section", "The program's gauges"), gaugeGrid);
  const hint = h("p", "hint");
  const charts = h(
    "div",
    null,
    hint,
    h(
      "div",
      "cards",
      cards.map((c) => c.el),
    ),
    gaugeSection,
  );
  const nothing = placeholder();

  function update() {
    axis.show({ window: app.window, selection: app.selection });
    charts.hidden = !source.has("go.runtime");
    nothing.show(charts.hidden ? "No counters" : "", lacking("go.runtime"));
    const served = recording.counter("requests").values;
    const quiet = served.length > 5 && !served.some((n) => n > 0);
    setText(
      hint,
      quiet
        ? "No request has been seen. If the program serves HTTP, wrap its handler in diag.Middleware."
        : "Drag across any chart to see what the program was doing then.",
    );

    gaugeSection.hidden = recording.gauges.size === 0;
    for (const [key, { provider, name, unit, series, error }] of recording.gauges) {
      let gauge = gauges.get(key);
      if (!gauge) {
        const measure = { field: name, label: provider, color: "series-2", style: /** @type {const} */ ("area") };
        gauge = { card: card({ title: name, unit, measures: [measure] }, () => series), problem: h("p", "problem") };
        gauges.set(key, gauge);
        gaugeGrid.appendChild(gauge.card.el).append(gauge.problem);
      }
      gauge.problem.hidden = !error;
      setText(gauge.problem, error);
    }
    // All the text first: each chart reads the layout, which a change of text would have made anew.
    const all = [...cards, ...[...gauges.values()].map((g) => g.card)];
    for (const c of all) c.readOut();
    for (const c of all) c.draw();
  }

  return { el: h("div", "view", charts, nothing.el), update };
}
