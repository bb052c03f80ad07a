// One finding: its culprits, what is wrong, and the ways to its evidence.

import { noRecordingParams } from "../app.js";
import { h, icon } from "../ui/dom.js";
import { frameText } from "../ui/stack.js";
import { badge, facts } from "../ui/widgets.js";
import { cancellationFacts, holderList } from "./culprits.js";
import { hangPicture } from "./hang.js";

/** @typedef {import("../app.js").App} App */
/** @typedef {import("../api/types.js").Finding} Finding */
/** @typedef {[string, string, import("../model/route.js").Params?]} Way A view, the text of a link to it, and its filters. */

/** @type {Record<string, Parameters<typeof badge>[1]>} */
const tones = { critical: "bad", warning: "warn" };

/** @type {Record<string, Way>} */
const ways = {
  requests: ["requests", "Requests"],
  calls: ["events", "Failed calls", { where: "@call", failed: "1" }],
  cpu: ["flame", "Flame graph", { mode: "cpu" }],
  live: ["memory", "Memory", { heap: "live" }],
  goroutines: ["goroutines", "Goroutines"],
  descriptors: ["descriptors", "Descriptors"],
};

/** @type {Record<string, Way>} */
const waysByKind = {
  "slow-requests": ways.requests,
  pool: ways.requests,
  errors: ["events", "Failures", { failed: "1" }],
  "failing-calls": ways.calls,
  retries: ways.calls,
  "error-logs": ["events", "Error logs", { where: "@log", level: "error" }],
  death: ["events", "Last events"],
  cpu: ways.cpu,
  "hot-code": ways.cpu,
  throttling: ways.cpu,
  gc: ["memory", "Memory", { heap: "alloc" }],
  "memory-limit": ways.live,
  "heap-growth": ways.live,
  "native-memory": ["memory", "Memory"],
  "goroutine-growth": ways.goroutines,
  "goroutine-leak": ways.goroutines,
  deadlock: ways.goroutines,
  backlog: ways.goroutines,
  stuck: ways.goroutines,
  threads: ways.goroutines,
  descriptors: ways.descriptors,
  "connection-churn": ways.descriptors,
};

/** @type {(app: App, report: {summary: string, findings: Finding[]}) => HTMLElement} Returns what leads a report on groups. */
export function verdict(app, { summary, findings }) {
  return h("div", "verdict", findings.length > 0 ? findings.map((f) => finding(app, f)) : h("p", "finding", summary));
}

/** @type {(app: App, finding: Finding) => HTMLElement} */
export function finding(app, f) {
  const { at, culprits, evidence = {} } = f;
  const elsewhere = at?.func && !culprits.some(({ func, line }) => func === at.func && line === at.line);
  /** @param {import("../api/types.js").Frame} frame */
  const linked = (frame) => {
    const href = evidenceLinks(app, f, frame.func)[0]?.[0];
    return href ? h("a", { href }, frameText(frame)) : frameText(frame);
  };
  return h(
    "article",
    "finding",
    h(
      "div",
      "lead",
      badge(f.severity, tones[f.severity]),
      culprits.map((c) => h("span", "culprit", linked(c), c.guess && badge("a guess", "warn"))),
      h("span", "muted", f.kind),
      h(
        "span",
        "ways",
        evidenceLinks(app, f, culprits[0]?.func ?? at?.func).map(([href, label]) =>
          h("a", { class: "more", href }, label, icon("arrow")),
        ),
      ),
    ),
    h("p", "headline", f.summary),
    f.advice && h("p", "muted", f.advice),
    evidence.root && hangPicture(app, evidence),
    evidence.holders && holderList(app, evidence.holders),
    facts([["Shows in", elsewhere && !evidence.root && linked(at)], ...cancellationFacts(evidence.canceled)]),
    !!f.details?.length &&
      h(
        "details",
        { class: "muted", open: f.kind === "death" },
        h("summary", null, f.kind === "death" ? "Its last moments" : "Details"),
        h("pre", "crash", f.details.join("\n").trim()),
      ),
  );
}

/**
 * Returns the addresses and texts of the links that have something to show, the most telling first.
 * @type {(app: App, finding: Finding, func: string | undefined) => [string, string][]}
 */
function evidenceLinks(app, { kind, evidence = {} }, func) {
  const { request, route, capture, canceled } = evidence;
  const { source } = app;
  if (capture) return [[app.href({ src: `captures/${capture}`, last: "", ...noRecordingParams }, "overview"), "Open"]];
  // A dump has no events but its goroutines.
  const [view, label, filters] = source.origin === "dump" ? ways.goroutines : (waysByKind[kind] ?? ways.requests);
  const narrowed = view === "requests" ? { route } : ["flame", "memory", "goroutines"].includes(view) ? { func } : {};
  const shows = view !== app.route.view && (view !== "descriptors" || source.takes("go.descriptors"));
  /** @type {[string, string][]} */
  const links = shows ? [[app.href({ ...filters, ...narrowed }, view), label]] : [];
  if (request) {
    const explain = app.href({ request: String(request) }, "requests");
    links.splice(view === "requests" ? 0 : 1, view === "requests" ? 1 : 0, [explain, "Explain"]);
  }
  if (canceled) links.push([app.href({ type: "go.context" }, "events"), "Cancellations"]);
  return links;
}
