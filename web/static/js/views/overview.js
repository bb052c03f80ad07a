// How the process is doing: what is wrong, a chart for each vital sign, and one for each of its own gauges.

import { h, setText } from "../ui/dom.js";
import { placeholder } from "../ui/widgets.js";
import { metricCards } from "./cards.js";
import { lacking } from "./empty.js";
import { findingsPanel } from "./findings.js";
import { metrics } from "./metrics.js";

const vitalSigns = [
  metrics.requests,
  metrics.latency,
  metrics.errors,
  metrics.cpu,
  metrics.memory,
  metrics.gc,
  metrics.goroutines,
  metrics.scheduler,
  metrics.locks,
];

/**
 * @param {import("../app.js").App} app
 * @returns {import("../app.js").View}
 */
export function overviewView(app) {
  const { source } = app;
  const { recording } = source;
  const findings = findingsPanel(app);
  const cards = metricCards(app, vitalSigns, "timeline");
  /** @type {Map<string, HTMLElement>} Where each gauge's card says why it could not be read. */
  const gaugeProblems = new Map();
  const gaugeGrid = h("div", "cards");
  const gaugeSection = h("div", null, h("h2", "section", "The program's gauges"), gaugeGrid);
  const hint = h("p", "hint");
  const charts = h("div", null, hint, cards.el, gaugeSection);
  const nothing = placeholder();

  function updateGauges() {
    gaugeSection.hidden = recording.gauges.size === 0;
    for (const [key, { provider, name, unit, series, error }] of recording.gauges) {
      let problem = gaugeProblems.get(key);
      if (!problem) {
        const measure = { field: name, label: provider, color: "series-2", style: /** @type {const} */ ("area") };
        problem = h("p", "problem");
        gaugeProblems.set(key, problem);
        gaugeGrid.appendChild(cards.add({ title: name, unit, measures: [measure] }, () => series)).append(problem);
      }
      problem.hidden = !error;
      setText(problem, error ?? "");
    }
  }

  function update() {
    findings.update();
    charts.hidden = !source.takesRole("counters");
    nothing.show(charts.hidden ? "No counters" : "", lacking(app, "go.runtime"));
    const served = recording.counter("requests").values;
    const quiet = served.length > 5 && !served.some((n) => n > 0) && !recording.counter("inFlight").values.at(-1);
    setText(
      hint,
      quiet
        ? "No request has been seen. If the program serves HTTP, wrap its handler in diag.Middleware."
        : "Drag across any chart to see what the program was doing then.",
    );
    updateGauges();
    cards.update();
  }

  return { el: h("div", "view column", findings.el, charts, nothing.el), update, close: findings.close };
}
