// Under the header: which recording is on show, what part of it, and how its streams are doing.

import { liveName, samplingName } from "../api/livesession.js";
import { noRecordingParams } from "../app.js";
import { clock, duration, moment, plural } from "../model/format.js";
import { measures } from "../model/measures.js";
import { changeDetector, fill, h, icon, setText } from "../ui/dom.js";
import { button, chip, dropdown } from "../ui/widgets.js";
import { fileName, isQuietEnd } from "./captures.js";

/** @typedef {import("../api/types.js").Session} Session */
/** @typedef {import("../api/types.js").Capture} Capture */

const ownNames = [liveName, samplingName("cpu"), samplingName("wall")];

const spans = [
  ["10", "Last 10 s"],
  ["60", "Last minute"],
  ["300", "Last 5 min"],
  ["900", "Last 15 min"],
  ["0", "All"],
];

/** @type {Record<import("../api/source.js").Phase, [string, string]>} A word and its tone. */
const statuses = {
  loading: ["Loading…", ""],
  live: ["Live", "good"],
  stalled: ["No data: stalled", "bad"],
  reconnecting: ["Reconnecting…", "warn"],
  ended: ["Recorded", ""],
  restarted: ["Ended by a restart", "warn"],
  gone: ["Gone", "bad"],
  failed: ["Unavailable", "bad"],
};

/** @param {import("../app.js").App} app */
export function sourceBar(app) {
  const picker = sourcePicker(app);
  const span = dropdown("Time span", (last) => app.go({ last, range: "", window: "" }));
  const status = h("span", { class: "status", role: "status" });
  const [lost, gap] = [h("a", "badge warn"), h("a", "badge warn")];
  const thinned = "It is large, so charts show the slowest of each moment. The server answers the rest, exactly.";
  const outline = h("span", { class: "badge", title: thinned }, "outline");
  const range = chip("Clear the range", () => app.go({ range: "" }));
  const pause = button("", () => app.togglePause(), { "aria-keyshortcuts": "p" });
  const el = h(
    "div",
    "bar source",
    picker.el,
    status,
    outline,
    lost,
    gap,
    h("span", "spacer"),
    range.el,
    span.el,
    pause,
  );
  const pauseChanged = changeDetector();

  function update() {
    const { source, selection, pausedAt } = app;
    const { recording } = source;
    picker.update();
    span.show(spans, app.lastSeconds < Infinity ? String(app.lastSeconds) : "0");
    const [text, tone] = statusOf(app);
    setText(status, text);
    status.dataset.tone = tone;
    status.title = source.transport ? `Streaming over ${source.transport}` : "";
    outline.hidden = !source.outlined;
    lost.href = gap.href = app.href({ type: "diag", range: "", at: "", last: "0" }, "events");
    lost.hidden = recording.lost === 0;
    setText(lost, `${plural(recording.lost, "event")} lost`);
    const gaps = recording.gaps.filter(({ to, frozen }) => !frozen && to > app.window.from);
    gap.hidden = gaps.length === 0;
    setText(gap, `${duration(gaps.reduce((sum, { from, to }) => sum + to - from, 0) * 1e6)} not recorded`);
    range.show(selection ? describeRange(selection) : "");
    pause.hidden = !source.running && !pausedAt;
    if (pauseChanged(pausedAt)) fill(pause, icon(pausedAt ? "play" : "pause"), pausedAt ? "Resume" : "Pause");
  }

  return { el, update };
}

/** @param {import("../model/time.js").Range} range */
export function describeRange({ from, to }) {
  return `${clock(from, to - from < 10_000)} + ${duration((to - from) * 1e6)}`;
}

/** @param {import("../app.js").App} app */
function statusOf({ source, pausedAt }) {
  const phase = source.worstPhase;
  const { extent, readTo } = source.recording;
  if (phase === "live" && pausedAt) return ["Paused", "warn"];
  const { sampling, flaws } = source;
  if (phase === "live" && sampling?.problem) return [`No ${measures[sampling.measure].samples}`, "warn"];
  if (phase === "ended" && !flaws) return statuses.loading;
  if (phase === "ended" && flaws?.length)
    return [flaws.some((f) => f.aspect === "damage") ? "Damaged" : "Cut short", "warn"];
  if (phase === "ended" && source.name.kind === "live") return ["Ended", "warn"];
  if (phase === "loading" && source.outlined && extent && readTo) {
    return [`Loading… ${Math.floor((100 * (readTo - extent.from)) / (extent.to - extent.from))}%`, ""];
  }
  return statuses[phase];
}

/** @param {import("../app.js").App} app */
function sourcePicker(app) {
  /** @type {import("../api/remote.js").Remote<{sessions: Session[]}>} */
  const sessions = app.remote();
  /** @type {import("../api/remote.js").Remote<{captures: Capture[]}>} */
  const captures = app.remote();
  const { el, show } = dropdown("Recording", (src) => app.go({ src, last: "", route: "", ...noRecordingParams }));
  /** @param {number} staleMs */
  const list = (staleMs) => {
    if (!app.onFiles) sessions.want({ path: "sessions" }, staleMs);
    captures.want({ path: "captures" }, staleMs);
  };
  for (const type of ["pointerenter", "focus"]) el.addEventListener(type, () => list(500));
  list(Infinity);
  const update = () => {
    const { name, about } = app.source;
    const options = new Map(app.onFiles ? [] : [["", "This process, now"]]);
    for (const item of [...(sessions.value?.sessions ?? []), ...(captures.value?.captures ?? []), about]) {
      if (!item) continue;
      if (!("state" in item))
        options.set(
          `captures/${item.id}`,
          captureTitle(item, app.onFiles ? fileName(item, captures.value?.captures ?? []) : ""),
        );
      else if (!ownNames.includes(item.name ?? "") || (item === about && name.kind !== "live")) {
        options.set(`sessions/${item.id}`, `Session ${item.id}${item.name ? ` · ${item.name}` : ""}`);
      }
    }
    show([...options], name.kind === "live" ? "" : `${name.kind}/${name.id}`);
  };
  return { el, update };
}

/** @type {(capture: Capture, file: string) => string} */
function captureTitle(capture, file) {
  const { death, name, time } = capture;
  if (death) return `${isQuietEnd(capture) ? "Stop" : "Death"} ${moment(time)}${file ? ` · ${file}` : ""}`;
  return file || `Capture ${moment(time)}${name ? ` · ${name}` : ""}`;
}
