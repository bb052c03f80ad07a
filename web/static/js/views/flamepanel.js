// The flame graph of the scope, with its controls. The timeline shows it in brief.

import { buildTree, nameMatcher } from "../model/calltree.js";
import { amount, duration, percent, plural } from "../model/format.js";
import { measures } from "../model/measures.js";
import { changeDetector, h, icon, setText } from "../ui/dom.js";
import { FlameGraph } from "../ui/flamegraph.js";
import { isDark } from "../ui/theme.js";
import { button, copyButton, dropdown, placeholder, textBox, toggle } from "../ui/widgets.js";
import { lacking, whyEmpty, whyUnanswered } from "./empty.js";
import { profileCall, profileSummer } from "./profile.js";

/** @typedef {import("../app.js").App} App */
/** @typedef {{param: string, measures: string[]}} Modes The measures that a panel offers, and where the URL keeps the choice. */

/** @type {Modes} */
export const timeModes = { param: "mode", measures: ["cpu", "wall"] };

/** @type {(app: App, modes?: Modes) => string} Returns the measure that was chosen, or else the first that was recorded. */
export function measureOf({ params, source }, { param, measures: offered } = timeModes) {
  return offered.find((m) => m === params[param]) ?? offered.find((m) => source.takesMeasure(m)) ?? offered[0];
}

/**
 * @param {App} app
 * @param {{brief?: boolean, modes?: Modes}} [options]
 */
export function flamePanel(app, { brief = false, modes = timeModes } = {}) {
  const { source } = app;
  const summer = profileSummer(app);
  let sum = summer.update(measureOf(app, modes));
  let tree = buildTree(new Map());

  const graph = new FlameGraph((node) => app.go({ zoom: node.key, func: node.parent ? node.name : "" }));
  const choices = modes.measures.map((m) =>
    toggle(measures[m].label, () => app.go({ [modes.param]: m, zoom: "" }), measures[m].title),
  );
  const invert = toggle(
    "Invert",
    (on) => app.go({ invert: on ? "1" : "", zoom: "" }),
    "Leaves first, their callers under them",
  );
  invert.el.setAttribute("aria-keyshortcuts", "i");
  const idle = toggle("Idle", (on) => app.go({ idle: on ? "1" : "" }), "Include goroutines that only waited for work");
  const route = dropdown("Route", (value) => app.go({ route: value, zoom: "" }));
  route.el.hidden = modes !== timeModes;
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
    () => app.client.curl({ ...profileCall(app, sum.measure, "pprof"), saveAs: `${sum.measure}.pb.gz` }),
    "Copy the curl command for this profile",
    "terminal",
  );
  const nothing = placeholder();
  const segments = h(
    "div",
    { class: "segments", role: "group", "aria-label": "Mode" },
    choices.map((c) => c.el),
  );
  const controls = brief
    ? [h("h2", null, "Flame graph"), segments, summary, h("span", "spacer"), unzoom, full]
    : [segments, route.el, invert.el, idle.el, summary, h("span", "spacer"), unzoom, matched, search.el, curl];
  const el = h(
    "section",
    { class: "panel flame-panel", "aria-label": "Flame graph" },
    h("div", "bar", controls),
    h("div", "content", graph.el, nothing.el),
  );
  const [treeChanged, sceneChanged, turnedOver] = Array.from({ length: 3 }, changeDetector);

  function drawGraph() {
    const { find = "", func = "", zoom: key = "", invert: inverted } = app.params;
    const { profile, baseline, measure } = sum;
    if (turnedOver(inverted)) graph.el.scrollTop = 0;
    if (treeChanged(sum, inverted))
      tree = buildTree(profile, { inverted: !!inverted, wall: measure === "wall", baseline });
    if (!sceneChanged(tree, key, find, func, isDark(), graph.el.clientWidth, graph.el.clientHeight)) return;
    const found = tree.find(key);
    const zoom = found?.total ? found : tree;
    const matches = nameMatcher(find);
    graph.show({ zoom, matches, selected: func, comparing: !!baseline, unit: measures[measure].unit });
    unzoom.hidden = zoom === tree;
    matched.hidden = !matches || tree.total === 0;
    if (matches) setText(matched, `${percent(tree.matched(matches) / tree.total)} matched`);
  }

  function update() {
    const { params } = app;
    const measure = measureOf(app, modes);
    sum = summer.update(measure);
    for (const [i, m] of modes.measures.entries()) choices[i].show(m === measure);
    invert.show(!!params.invert);
    idle.show(!!params.idle);
    idle.el.hidden = measure !== "wall";
    route.show(routeOptions(source.recording.routes), params.route);
    search.show(params.find);
    full.href = app.href({ zoom: params.zoom, func: params.func }, "flame");
    curl.hidden = !source.askable;
    drawGraph();
    const some = !!sum.data?.count;
    const text = some ? [describeSum(app, sum, brief), summer.age()].filter(Boolean).join(" · ") : "";
    setText(summary, text);
    summary.title = (some && sum.data?.notes.join("\n")) || "";
    if (some) nothing.show("");
    else nothing.show(...whyNoSamples(app, sum));
  }

  return { el, update, close: summer.close, sum: () => sum };
}

/** @param {Set<string>} routes */
export function routeOptions(routes) {
  // OpenTelemetry names a request that has no route by its method alone.
  const named = [...routes].filter((route) => !/^(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)$/.test(route));
  return [["", "All routes"], ...named.sort().map((r) => [r, r])];
}

/** @type {(app: App, sum: import("./profile.js").Sum, brief: boolean) => string} */
function describeSum({ scope, params, source }, { measure, data, baselineUnsampled }, brief) {
  if (!data) return "";
  const { unit, level, provider } = measures[measure];
  const sampledNs = Number(data.sampledNs);
  const partly = unit === "nanoseconds" && sampledNs > 0 && sampledNs / 1e6 < 0.8 * (scope.to - scope.from);
  const perf =
    source.samplesOnShow(measure) && source.info?.notes.some((n) => n.subject === provider && n.aspect === "engine");
  const parts = [
    amount(Number(data.total), unit) + (level ? "" : ` in ${plural(data.count, "sample")}`),
    partly && `sampled for ${duration(sampledNs)}`,
    !!data.idle && `${amount(Number(data.idle), unit)} idle not shown`,
    !!params.route && perf && "only samples taken while on show have routes",
    !brief && baselineUnsampled && "nothing to compare with: the baseline was not sampled",
  ];
  return parts.filter(Boolean).join(" · ");
}

/** @type {(app: App, sum: import("./profile.js").Sum) => [string, string?]} */
function whyNoSamples(app, { measure, data, error }) {
  const { source, params } = app;
  const { provider, unit, samples } = measures[measure];
  const title = "No samples";
  const unanswered = whyUnanswered(app);
  if (unanswered) return unanswered;
  if (error) return ["Cannot sum the samples", error];
  if (!data && source.takesMeasure(measure) && (source.askable || source.growing)) return ["Loading…"];
  if (data?.routeless) {
    const why = "None was taken within a request, or their engine, such as perf, knows no routes.";
    return ["These samples have no routes", `${why} Choose all routes.`];
  }
  if (data?.idle && !params.route)
    return [title, "Every goroutine only waited for work. Turn on Idle in the flame graph to see them."];
  const sampling = source.samplesOnShow(measure) && source.sampling;
  if (sampling && data) {
    if (sampling.problem) return [title, sampling.problem];
    if (sampling.measure && !params.range && !app.pausedAt && data.sampledNs < 3e9)
      return ["Sampling…", `The first ${samples} come within a few seconds.`];
    if (data.sampledNs <= 0)
      return [title, `The page takes ${samples} only while they are on show, and has none from then.`];
    if (params.route) return [title, "None was taken in this route while the graph was on show. Choose all routes."];
  }
  const refusal = sampling ? undefined : source.info?.notes.find((note) => note.subject === provider && !note.aspect);
  if (!source.takesMeasure(measure)) return [title, refusal?.text ?? lacking(app, provider)];
  const known = whyEmpty(app);
  if (known) return known;
  if (refusal) return [title, refusal.text];
  if (params.route) return [title, "None was taken in this route. Choose all routes, or a longer range."];
  if (params.range) return [title, "None was taken in this range. Select a longer one."];
  if (unit === "bytes") return [title, "The runtime tells of allocations after each collection, and none has come."];
  return [
    title,
    measure === "cpu" ? "The program has used next to no CPU. To see where it waits, switch to Wall." : "",
  ];
}
