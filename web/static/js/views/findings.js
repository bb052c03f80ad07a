// What the server says is wrong, worst first, each with the way to its evidence.

import { noRecordingParams } from "../app.js";
import { h, icon, patch, setText } from "../ui/dom.js";
import { frameText } from "../ui/stack.js";
import { badge, copyButton, facts, notes } from "../ui/widgets.js";

/** @typedef {import("../app.js").App} App */
/** @typedef {import("../api/types.js").Finding} Finding */

/** A diagnosis reads the whole span that it is about, so a live one is about this much unless the user chose. */
const liveSeconds = 60;

/** @type {Record<string, Parameters<typeof badge>[1]>} */
const tones = { critical: "bad", warning: "warn" };

/** @type {Record<string, [string, string]>} By kind: the view that has the evidence, and the link's text. */
const evidenceViews = {
  "slow-requests": ["requests", "Requests"],
  pool: ["requests", "Requests"],
  errors: ["events", "Events"],
  "failing-calls": ["events", "Events"],
  retries: ["events", "Events"],
  "error-logs": ["events", "Events"],
  death: ["events", "Last events"],
  cpu: ["flame", "Flame graph"],
  "hot-code": ["flame", "Flame graph"],
  throttling: ["flame", "Flame graph"],
  gc: ["memory", "Memory"],
  "memory-limit": ["memory", "Memory"],
  "native-memory": ["memory", "Memory"],
  "heap-growth": ["memory", "Memory"],
  "goroutine-growth": ["goroutines", "Goroutines"],
  "goroutine-leak": ["goroutines", "Goroutines"],
  deadlock: ["goroutines", "Goroutines"],
  backlog: ["goroutines", "Goroutines"],
  stuck: ["goroutines", "Goroutines"],
  threads: ["goroutines", "Goroutines"],
  descriptors: ["events", "Events"],
  "connection-churn": ["events", "Events"],
};

/** @type {Record<string, import("../model/route.js").Params>} By kind: which events are its evidence. */
const eventFilters = {
  errors: { failed: "1" },
  "failing-calls": { failed: "1" },
  retries: { failed: "1" },
  "error-logs": { level: "error" },
  descriptors: { type: "go.descriptors" },
  "connection-churn": { type: "go.descriptors" },
};

/** @param {App} app */
export function findingsPanel(app) {
  const { source } = app;
  /** @type {import("../api/remote.js").Remote<import("../api/types.js").Diagnosis>} */
  const answer = app.remote({ readsRecording: true });
  const opened = performance.now();
  const recent = () => source.running && !app.selection && app.params.last === undefined;
  const call = () => ({
    path: `${source.path}/diagnose`,
    params: { ...app.scopeParams, ...(recent() && { last: `${liveSeconds}s` }) },
  });
  const about = h("span", "muted summary");
  const body = h("div", "findings");
  const curl = copyButton(() => app.client.curl(call()), "Copy the curl command for these findings", "terminal");
  const bar = h("div", "bar", h("h2", null, "Findings"), about, h("span", "spacer"), curl);

  function update() {
    // A young recording tells more with each second.
    const staleMs = app.staleMs(performance.now() - opened < 12_000 ? 3000 : 10_000);
    const { path, params } = call();
    const value = source.askable ? answer.want({ path, params: { ...params, format: "json" } }, staleMs) : answer.value;
    const age = value && staleMs < Infinity && answer.age > 15_000 && `as of ${Math.round(answer.age / 1000)} s ago`;
    const span = recent() && (app.pausedAt ? "in the minute before the pause" : "in the last minute");
    setText(about, [span, age].filter(Boolean).join(" · "));
    if (answer.error) patch(body, h("p", "problem", answer.error));
    else patch(body, value ? diagnosis(app, value) : h("p", "finding muted", "Looking…"));
  }

  return {
    el: h("section", { class: "panel", "aria-label": "Findings" }, bar, body),
    update,
    close: () => answer.close(),
  };
}

/** @type {(app: App, diagnosis: import("../api/types.js").Diagnosis) => import("../ui/dom.js").Child} */
function diagnosis(app, { findings, checked, unknown, notes: caveats }) {
  const scope = `${checked.length} things checked${unknown.length ? `, ${unknown.length} that it cannot tell` : ""}`;
  const details = h(
    "details",
    "checked muted",
    h("summary", null, scope),
    notes([
      checked.length > 0 && `Checked: ${checked.join(", ")}.`,
      ...unknown.map(({ kind, reason }) => `Cannot tell of ${kind}: ${reason}`),
      ...(caveats ?? []),
    ]),
  );
  if (findings?.length) return [...findings.map((f) => finding(app, f)), details];
  const verdict = checked.length > 0 ? badge("Nothing stands out", "good") : badge("Too little to tell");
  return h("div", "calm", verdict, details);
}

/** @type {(app: App, finding: Finding) => HTMLElement} */
function finding(app, f) {
  const [href, label] = evidenceLink(app, f);
  const { at, culprits } = f;
  const elsewhere = at?.func && !culprits.some(({ func, line }) => func === at.func && line === at.line);
  return h(
    "article",
    "finding",
    badge(f.severity, tones[f.severity]),
    h(
      "div",
      null,
      h("p", "headline", f.summary),
      !!f.details?.length &&
        h("details", "muted", h("summary", null, "Details"), h("pre", "crash", f.details.join("\n"))),
      f.advice && h("p", "muted", f.advice),
      (culprits.length > 0 || elsewhere) &&
        facts([
          [
            "Look at",
            culprits.length > 0 &&
              culprits.map((c) => h("div", null, frameText(c), " ", c.guess && badge("a guess", "warn"))),
          ],
          ["Shows in", elsewhere && frameText(at)],
        ]),
    ),
    h("a", { class: "more", href }, label, icon("arrow")),
  );
}

/** @type {(app: App, finding: Finding) => [string, string]} Returns its address and its text. */
function evidenceLink(app, { kind, at, evidence }) {
  const { request, route, capture, func = at?.func } = evidence ?? {};
  if (capture && app.source.name.id !== capture) {
    return [app.href({ src: `captures/${capture}`, last: "", ...noRecordingParams }), "Open"];
  }
  const [view, label] = evidenceViews[kind] ?? ["timeline", "Timeline"];
  if (request && view !== "goroutines") return [app.href({ request: String(request) }, "requests"), "Explain"];
  /** @type {Record<string, import("../model/route.js").Params>} */
  const params = {
    requests: { route },
    events: eventFilters[kind],
    flame: { mode: "cpu", func },
    memory: { func, heap: kind === "gc" ? "alloc" : "live" },
    goroutines: { func },
  };
  return [app.href(params[view] ?? {}, view), label];
}
