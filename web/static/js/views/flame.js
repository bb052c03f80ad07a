// The flame graph in full: a strip to choose and compare ranges on, the graph, and its functions.

import { compact } from "../model/format.js";
import { decodeRange, encodeRange } from "../model/time.js";
import { changeDetector, fill, h } from "../ui/dom.js";
import { TimeAxis } from "../ui/timeaxis.js";
import { TimeChart } from "../ui/timechart.js";
import { toggle } from "../ui/widgets.js";
import { densityPlot, flamePanel, modeOf } from "./flamepanel.js";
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
  const sampler = h("span", "muted sampler");
  /** @type {import("../api/remote.js").Remote<import("../api/types.js").SamplerStatus>} */
  const status = app.remote();
  const [adviceChanged, samplerChanged] = [changeDetector(), changeDetector()];

  function drawStrip() {
    strip.draw(`${source.recording.samples[modeOf(app)].version} ${modeOf(app)}`, () => densityPlot(app));
  }

  function update() {
    const baseline = decodeRange(app.params.base);
    axis.show({ window: app.window, selection: app.selection, baseline });
    drawStrip();
    compare.show(!!baseline);
    if (adviceChanged(app.params.base, app.params.range)) fill(advice, comparisonAdvice(baseline, !!app.selection));
    const now = source.live && modeOf(app) === "cpu" ? status.want({ path: "sample/status" }, 2000) : null;
    if (samplerChanged(now, source.about, modeOf(app))) describeSampler(now);
    flame.update();
    functions.update();
  }

  /** @param {import("../api/types.js").SamplerStatus | null} now Without it, the recording's own notes say how it was sampled. */
  function describeSampler(now) {
    // The status covers the process, where other sessions may have other engines.
    const own = now?.engines?.filter((e) => source.about?.notes?.some((note) => note.includes(`${e.name} engine`)));
    const engines = (own?.length ? own : now?.engines) ?? [];
    const rates = engines.map((e) => `${e.name} engine · ${compact(e.achievedHz)} of ${e.hz} Hz`);
    const threaded = engines.some((e) => e.name === "signal");
    const recorded = (source.about?.notes ?? []).filter((note) => new RegExp(modeOf(app), "i").test(note));
    const reasons = [
      ...engines.map((e) => e.caveat),
      ...(now?.fallbacks ?? []).map((f) => `Not ${f.engine}: ${f.reason}`),
      threaded && now?.policyReason,
    ];
    fill(
      sampler,
      (rates.length ? [...rates, threaded && `${now?.policy} policy`] : recorded).filter(Boolean).join(" · "),
    );
    sampler.title = [...reasons, ...recorded].filter(Boolean).join("\n");
  }

  const top = h(
    "section",
    { class: "panel strip", "aria-label": "Range" },
    h("div", "bar", compare.el, advice, h("span", "spacer"), sampler),
    strip.el,
  );
  return { el: h("div", "view flame-view", top, flame.el, functions.el), update, close: () => status.close() };
}

/**
 * @param {import("../model/time.js").Range | null} baseline
 * @param {boolean} selected
 */
function comparisonAdvice(baseline, selected) {
  if (!baseline) return selected ? "Makes this range the baseline" : "Drag to select a range";
  if (!selected) return `The baseline is ${describeRange(baseline)}. Drag the range to compare with it.`;
  /** @param {string} name */
  const swatch = (name) => h("i", { class: "swatch", style: { background: `var(--${name})` } });
  return [swatch("more"), "more", swatch("less"), `less time a second than in ${describeRange(baseline)}`];
}
