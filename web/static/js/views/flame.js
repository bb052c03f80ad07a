// The flame graph in full: a strip to choose and compare ranges on, the graph, and its functions.

import { compact } from "../model/format.js";
import { measures } from "../model/measures.js";
import { decodeRange, encodeRange } from "../model/time.js";
import { changeDetector, fill, h, setText } from "../ui/dom.js";
import { TimeAxis } from "../ui/timeaxis.js";
import { TimeChart } from "../ui/timechart.js";
import { swatch, toggle } from "../ui/widgets.js";
import { sampleDensity } from "./density.js";
import { flamePanel, measureOf } from "./flamepanel.js";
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
  const density = sampleDensity(app);
  const sampler = samplerLabel(app, density.notes);
  const adviceChanged = changeDetector();

  function drawStrip() {
    strip.draw(density.version(), density.plot);
  }

  function update() {
    const baseline = decodeRange(app.params.base);
    axis.show({ window: app.window, selection: app.selection, baseline, gaps: source.recording.gaps });
    density.update();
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
    for (const part of [density, sampler, flame]) part.close();
  };
  return { el: h("div", "view flame-view", top, flame.el, functions.el), update, close };
}

/**
 * Says how the samples on show are taken.
 * @param {import("../app.js").App} app
 * @param {() => import("../api/types.js").RecordingInfo["notes"]} notes
 */
function samplerLabel(app, notes) {
  const { source } = app;
  const el = h("span", "muted sampler");
  /** @type {import("../api/remote.js").Remote<import("../api/types.js").SamplerStatus>} */
  const status = app.remote();

  function update() {
    const measure = measureOf(app);
    const own = notes().filter((note) => note.subject === measures[measure].provider);
    const [engine, rate] = ["engine", "rate"].map((aspect) => own.findLast((note) => note.aspect === aspect)?.text);
    const now = source.running ? status.want({ path: "sample/status" }, 2000) : null;
    // The status is of the whole process. With several engines, only the note says which is this session's.
    const all = (measure === "cpu" && now?.engines) || [];
    const engines = all.filter((e) => all.length === 1 || engine?.includes(`by the ${e.name} engine`));
    const threaded = engines.some((e) => e.name === "signal");
    const rates = new Set([
      ...engines.map(
        (e) => `${e.name} engine · ${compact(e.achievedHz)} of ${e.hz} Hz${threaded ? ` · ${now?.policy} policy` : ""}`,
      ),
      ...((measure === "wall" && now?.wall.uses) || []).map(({ engine: name, hz }) => {
        const taken = name === "snapshot" && now?.wall.snapshot;
        return taken ? `${name} engine · ${compact(taken.achievedHz)} of ${hz} Hz` : `${name} engine`;
      }),
    ]);
    setText(el, rates.size === 1 ? [...rates][0] : (measure === "wall" && rate) || (engine ?? ""));
    const fallbacks = ((measure === "cpu" && now?.fallbacks) || []).map((f) => `Not ${f.engine}: ${f.reason}`);
    const reasons = [
      engine,
      rate,
      ...rates,
      ...engines.map((e) => e.caveat),
      ...fallbacks,
      threaded && now?.policyReason,
    ];
    el.title = reasons.filter(Boolean).join("\n");
  }

  return { el, update, close: () => status.close() };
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
