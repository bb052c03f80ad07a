// Above every view of a recording: what limits its answers about the scope. It cannot be dismissed.

import { clock, duration } from "../model/format.js";
import { changeDetector, fill, h } from "../ui/dom.js";
import { breakText } from "./empty.js";

/** @param {import("../app.js").App} app */
export function limitsNote(app) {
  const el = h("div", { class: "banner", role: "note", "aria-label": "Limits", hidden: true });
  const changed = changeDetector();
  return {
    el,
    /** @param {boolean} showsRecording */
    update(showsRecording) {
      const text = showsRecording ? limitsOf(app).join(" ") : "";
      if (!changed(text)) return;
      el.hidden = !text;
      fill(el, h("span", null, text));
    },
  };
}

/** @param {import("../app.js").App} app */
function limitsOf({ source, scope }) {
  const { gaps, lastBreak } = source.recording;
  const limits = (source.flaws ?? []).map(({ text }) => text.replace(/(?<!\.)$/, "."));
  if (lastBreak && scope.from < lastBreak.to) limits.push(`${breakText(lastBreak)} Its answers begin there.`);
  const freezes = gaps.filter((gap) => gap.frozen && gap.to > scope.from && gap.from < scope.to);
  if (freezes.length > 0) {
    const lasted = duration(freezes.reduce((sum, { from, to }) => sum + to - from, 0) * 1e6);
    const when = `${freezes.length > 1 ? `in ${freezes.length} spells ` : ""}from ${clock(freezes[0].from)}`;
    limits.push(`The program was frozen, or starved of CPU, for up to ${lasted} ${when}. Durations include that time.`);
  }
  return limits;
}
