// The flame graph in full: a strip to choose and compare ranges on, the graph, and its functions.

import { compact } from "../model/format.js";
import { measures } from "../model/measures.js";
import { decodeRange, encodeRange } from "../model/time.js";
import { changeDetector, fill, h, setText } from "../ui/dom.js";
import { TimeAxis } from "../ui/timeaxis.js";
import { TimeChart } from "../ui/timechart.js";
import { swatch, toggle } from "../ui/widgets.js";
import { densityPlot, flamePanel, measureOf } from "./flamepanel.js";
import { functionsPanel } from "./functions.js";
import { describeRange } from "./sourcebar.js";

/**
 * @param {import("../app.js").App} app
 * @returns {import("../app.js").View}
 */
export function flameView(app) {
  const { source } = app;
  const flame = flamePanel(app);
  const functions = functionsPanel(app, flame.sum);
  const axis = new TimeAxis({ redraw: drawStrip, onSelect: (range) => app.go({ range: encodeRange(range) }) });
  const strip = new TimeChart(axis, "Samples");
  // What is on show becomes the baseline, and the next range is compared with it.
  const compare = toggle("Compare", (on) => app.go(on ? { base: encodeRange(app.scope), range: "" } : { base: "" }));
  const advice = h("span", "muted key");
  const sampler = samplerLabel(app);
  const adviceChanged = changeDetector();

  function drawStrip() {
    const measure = measureOf(app);
    strip.draw(`${source.recording.samples(measure).version} ${measure}`, () => densityPlot(app, measure));
  }

  function update() {
    const baseline = decodeRange(app.params.base);
    axis.show({ window: app.window, selection: app.selection, baseline, gaps: source.recording.gaps });
    drawStrip();
    compare.show(!!baseline);
    if (adviceChanged(app.params.base, app.params.range)) fill(advice, comparisonAdvice(baseline, !!app.selection));
    for (const part of [sampler, flame, functions]) part.update();
  }

  const top = h(
    "section",
    { class: "panel strip", "aria-label": "Range" },
    h("div", "bar", compare.el, advice, h("span", "spacer"), sampler.el),
    strip.el,
  );
  const close = () => {
    sampler.close();
    flame.close();
  };
  return { el: h("div", "view flame-view", top, flame.el, functions.el), update, close };
}

/** @param {import("../app.js").App} app Says how the samples on show are taken. */
function samplerLabel(app) {
  const { source } = app;
  const el = h("span", "muted sampler");
  /** @type {import("../api/remote.js").Remote<import("../api/types.js").SamplerStatus>} */
  const status = app.remote();
  /** @type {import("../api/remote.js").Remote<import("../api/types.js").RecordingInfo>} */
  const recorded = app.remote();

  function update() {
    const measure = measureOf(app);
    const id = source.sampling(measure)?.ids.at(-1);
    const path = id ? `sessions/${id}` : source.askable && source.path;
    // A sampler may change its engine while it runs.
    const info = path ? recorded.want({ path: `${path}/info` }, source.running ? 2000 : Infinity) : null;
    const engine = info?.notes.findLast((n) => n.subject === measures[measure].provider && n.aspect === "engine")?.text;
    const now = source.running ? status.want({ path: "sample/status" }, 2000) : null;
    // The status is of the whole process. With several engines, only the note says which is this session's.
    const all = (measure === "cpu" && now?.engines) || [];
    const engines = all.filter((e) => all.length === 1 || engine?.includes(`by the ${e.name} engine`));
    const threaded = engines.some((e) => e.name === "signal");
    const rates = new Set([
      ...engines.map(
        (e) => `${e.name} engine · ${compact(e.achievedHz)} of ${e.hz} Hz${threaded ? ` · ${now?.policy} policy` : ""}`,
      ),
      ...((measure === "wall" && now?.wall.uses) || []).map((use) => `${use.engine} engine · ${use.hz} Hz`),
    ]);
    setText(el, rates.size === 1 ? [...rates][0] : (engine ?? ""));
    const fallbacks = ((measure === "cpu" && now?.fallbacks) || []).map((f) => `Not ${f.engine}: ${f.reason}`);
    const reasons = [engine, ...rates, ...engines.map((e) => e.caveat), ...fallbacks, threaded && now?.policyReason];
    el.title = reasons.filter(Boolean).join("\n");
  }

  const close = () => {
    status.close();
    recorded.close();
  };
  return { el, update, close };
}

/**
 * @param {import("../model/time.js").Range | null} baseline
 * @param {boolean} selected
 */
function comparisonAdvice(baseline, selected) {
  if (!baseline) return selected ? "Makes this range the baseline" : "Drag to select a range";
  if (!selected) return `The baseline is ${describeRange(baseline)}. Drag the range to compare with it.`;
  return [swatch("more"), "more", swatch("less"), `less time a second than in ${describeRange(baseline)}`];
}
