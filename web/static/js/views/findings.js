// What the server says is wrong, worst first, each with the way to its evidence.

import { plural } from "../model/format.js";
import { h, patch, setText } from "../ui/dom.js";
import { badge, copyButton, notes } from "../ui/widgets.js";
import { whyUnanswered } from "./empty.js";
import { finding } from "./finding.js";

/** @typedef {import("../app.js").App} App */

/** @param {App} app */
export function findingsPanel(app) {
  const { source } = app;
  /** @type {import("../api/remote.js").Remote<import("../api/types.js").Diagnosis>} */
  const answer = app.remote({ readsRecording: true });
  const opened = performance.now();
  const call = () => ({ path: `${source.path}/diagnose`, params: app.recentParams });
  const about = h("span", "muted summary");
  const body = h("div", "findings");
  const curl = copyButton(() => app.client.curl(call()), "Copy the curl command for these findings", "terminal");
  const bar = h("div", "bar", h("h2", null, "Findings"), about, h("span", "spacer"), curl);

  function update() {
    // A young recording tells more with each second.
    const staleMs = app.staleMs(performance.now() - opened < 12_000 ? 3000 : 10_000);
    const { path, params } = call();
    const unanswered = whyUnanswered(app);
    if (source.askable && !unanswered) answer.want({ path, params: { ...params, format: "json" } }, staleMs);
    const { value } = answer;
    const found = value?.findings?.length && plural(value.findings.length, "finding");
    setText(about, unanswered ? "" : [found, app.recentText, app.ageOf(answer)].filter(Boolean).join(" · "));
    if (unanswered) patch(body, h("p", "finding muted", unanswered.join(". ")));
    else if (answer.error) patch(body, h("p", "problem", answer.error));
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
  const whole = app.source.flaws?.length === 0;
  const calm = whole ? badge("Nothing stands out", "good") : badge("Nothing stands out in what was read", "warn");
  const verdict = checked.length > 0 ? calm : badge("Too little to tell");
  return h("div", "calm", verdict, details);
}
