// The flame graph of the scope, with its controls. The timeline shows it in brief.

import { buildTree, nameMatcher } from "../model/calltree.js";
import { duration, percent, plural } from "../model/format.js";
import { decodeRange } from "../model/time.js";
import { changeDetector, h, icon, setText } from "../ui/dom.js";
import { FlameGraph } from "../ui/flamegraph.js";
import { isDark } from "../ui/theme.js";
import { button, copyButton, dropdown, placeholder, textBox, toggle } from "../ui/widgets.js";
import { lacking } from "./metrics.js";

/** @typedef {import("../app.js").App} App */
/** @typedef {import("../model/samples.js").Profile} Profile */

const recomputeEveryMs = 1000;

/** @param {App} app */
export function modeOf(app) {
  return app.params.mode === "wall" ? "wall" : "cpu";
}

/**
 * @param {App} app
 * @returns {import("../ui/timechart.js").Plot}
 */
export function densityPlot(app) {
  const series = app.source.recording.samples[modeOf(app)].density;
  return { unit: modeOf(app) === "cpu" ? "cores" : "goroutines", lines: [{ series, color: "density", style: "bars" }] };
}

/**
 * Sums the samples of the scope, and those of the baseline as if it had been sampled for as long.
 * @param {App} app
 */
function summarize(app) {
  const { scope, params } = app;
  const { recording } = app.source;
  const samples = recording.samples[modeOf(app)];
  const options = { route: params.route, showIdle: !!params.idle };
  const base = decodeRange(params.base);
  const baseMs = base ? recording.sampledMs(modeOf(app), base) : 0;
  const scale = recording.sampledMs(modeOf(app), scope) / baseMs;
  const baseline = base && baseMs > 0 ? samples.sum(base, { ...options, scale }).profile : null;
  return { ...samples.sum(scope, options), baseline, cut: samples.keptFrom > scope.from };
}

/**
 * @param {App} app
 * @param {{brief?: boolean}} [options]
 */
export function flamePanel(app, { brief = false } = {}) {
  const { source } = app;
  const graph = new FlameGraph((node) => app.go({ zoom: node.key, func: node.parent ? node.name : "" }));
  const cpu = toggle("CPU", () => app.go({ mode: "", zoom: "" }), "Where the CPU's time goes");
  const wall = toggle("Wall", () => app.go({ mode: "wall", zoom: "" }), "Where elapsed time goes, waiting included");
  const invert = toggle(
    "Invert",
    (on) => app.go({ invert: on ? "1" : "", zoom: "" }),
    "Leaves first, their callers under them",
  );
  invert.el.setAttribute("aria-keyshortcuts", "i");
  const idle = toggle("Idle", (on) => app.go({ idle: on ? "1" : "" }), "Include goroutines that only waited for work");
  const route = dropdown("Route", (value) => app.go({ route: value, zoom: "" }));
  const searchAttributes = {
    placeholder: "Search functions",
    "aria-label": "Search functions",
    "aria-keyshortcuts": "/",
  };
  const search = textBox(searchAttributes, "input", (find) => app.go({ find }, { replace: true }));
  const matched = h("span", "badge accent");
  const summary = h("span", "muted summary");
  const unzoom = button("Reset zoom", () => app.go({ zoom: "" }));
  const full = h("a", "more", "Open", icon("arrow"));
  const curl = copyButton(
    () => {
      const showIdle = modeOf(app) === "wall" && app.params.idle ? "true" : "";
      const params = { format: "pprof", mode: modeOf(app), route: app.params.route, showIdle, ...app.scopeParams };
      const path = (modeOf(app) === "wall" && source.wallPath) || source.path;
      return app.client.curl({ path: `${path}/trace`, params, saveAs: `${modeOf(app)}.pb.gz` });
    },
    "Copy the curl command for this profile",
    "terminal",
  );
  const nothing = placeholder();
  const modes = h("div", { class: "segments", role: "group", "aria-label": "Mode" }, cpu.el, wall.el);
  const controls = brief
    ? [h("h2", null, "Flame graph"), modes, summary, h("span", "spacer"), unzoom, full]
    : [modes, route.el, invert.el, idle.el, summary, h("span", "spacer"), unzoom, matched, search.el, curl];
  const el = h(
    "section",
    { class: "panel flame-panel", "aria-label": "Flame graph" },
    h("div", "bar", controls),
    h("div", "content", graph.el, nothing.el),
  );

  const [askChanged, dataChanged, sumChanged, treeChanged, sceneChanged] = Array.from({ length: 5 }, changeDetector);
  let summedAt = 0;
  let sum = summarize(app);
  let tree = buildTree(new Map(), false);

  function recompute() {
    const { mode, route, idle, base, range, last, at } = app.params;
    const asked = askChanged(mode, route, idle, base, range, last, at, source.growing);
    if (!asked && sum.count > 0 && performance.now() - summedAt < recomputeEveryMs) return;
    if (!dataChanged(source.recording.samples[modeOf(app)].version, app.scope.from) && !asked) return;
    summedAt = performance.now();
    const next = summarize(app);
    // Samples that fall outside the scope change nothing.
    if (sumChanged(next.count, next.hiddenIdle, app.scope.from) || asked) sum = next;
  }

  function drawGraph() {
    const { find = "", func = "", zoom: key = "" } = app.params;
    if (treeChanged(sum, app.params.invert)) tree = buildTree(sum.profile, !!app.params.invert, sum.baseline);
    if (!sceneChanged(tree, key, find, func, isDark(), graph.el.clientWidth, graph.el.clientHeight)) return;
    const found = tree.find(key);
    const zoom = found?.total ? found : tree;
    const matches = nameMatcher(find);
    graph.show({ zoom, matches, selected: func, comparing: !!sum.baseline });
    unzoom.hidden = zoom === tree;
    matched.hidden = !matches || tree.total === 0;
    if (matches) setText(matched, `${percent(tree.matched(matches) / tree.total)} matched`);
  }

  function update() {
    const { params } = app;
    const mode = modeOf(app);
    recompute();
    cpu.show(mode === "cpu");
    wall.show(mode === "wall");
    invert.show(!!params.invert);
    idle.show(!!params.idle);
    idle.el.hidden = mode !== "wall";
    route.show(routeOptions(source.recording.samples[mode].routes), params.route);
    search.show(params.find);
    full.href = app.href({ zoom: params.zoom, func: params.func }, "flame");
    drawGraph();
    const parts = [
      `${duration(tree.total)} in ${plural(sum.count, "sample")}`,
      brief && params.route,
      sum.hiddenIdle > 0 && `${duration(sum.hiddenIdle)} idle not shown`,
      !brief && params.base && !sum.baseline && "nothing to compare with: the baseline was not sampled",
      sum.cut && "the oldest no longer fit in this page",
    ];
    setText(summary, sum.count ? parts.filter(Boolean).join(" · ") : "");
    nothing.show(sum.count ? "" : "No samples", whyNoSamples(app, sum.hiddenIdle));
  }

  return { el, update, close() {}, sum: () => sum };
}

/** @param {Set<string>} routes */
export function routeOptions(routes) {
  return [["", "All routes"], ...[...routes].sort().map((r) => [r, r])];
}

/**
 * @param {App} app
 * @param {number} hiddenIdle
 */
function whyNoSamples(app, hiddenIdle) {
  const { source, params } = app;
  const wall = modeOf(app) === "wall";
  if (!source.has(`go.${modeOf(app)}`)) return lacking(`go.${modeOf(app)}`);
  const refusal = source.about?.notes?.find((note) => note.startsWith(`go.${modeOf(app)} `));
  if (refusal) return refusal;
  if (wall && source.wallError) return source.wallError;
  if (hiddenIdle > 0) return "Every goroutine only waited for work. Turn on Idle in the flame graph to see them.";
  if (params.route) return "None was taken in this route. Choose all routes, or a longer range.";
  if (wall && source.name.kind === "live")
    return "Wall samples are taken only while this mode is on show. Wait a moment, and clear any pause or earlier range.";
  if (params.range) return "None was taken in this range. Select a longer one.";
  return wall ? "None has arrived." : "The program has used next to no CPU. To see where it waits, switch to Wall.";
}
