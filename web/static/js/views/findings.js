// What the server says is wrong, worst first, each with the way to its evidence.

import { plural } from "../model/format.js";
import { h, patch, setText } from "../ui/dom.js";
import { badge, copyButton, notes } from "../ui/widgets.js";
import { finding } from "./finding.js";

/** @typedef {import("../app.js").App} App */

/** A diagnosis reads the whole span that it is about, so a live one is about this much unless the user chose. */
const liveSeconds = 60;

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
    setText(
      about,
      [value?.findings?.length && plural(value.findings.length, "finding"), span, age].filter(Boolean).join(" · "),
    );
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
  const scope = `${plural(checked.length, "thing")} checked${unknown.length ? `, ${unknown.length} that it cannot tell` : ""}`;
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
  // The death of the process before this one is only a note about this one, but is what a reader must not miss.
  const ordered = (findings ?? []).toSorted((a, b) => +!!b.evidence?.capture - +!!a.evidence?.capture);
  if (ordered.length > 0) return [...ordered.map((f) => finding(app, f)), details];
  const verdict = checked.length > 0 ? badge("Nothing stands out", "good") : badge("Too little to tell");
  return h("div", "calm", verdict, details);
}
