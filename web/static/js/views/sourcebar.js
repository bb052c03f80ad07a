// Under the header: which recording is on show, what part of it, and how its stream is doing.

import { ownNames } from "../api/source.js";
import { noRecordingParams } from "../app.js";
import { clock, duration, moment, plural } from "../model/format.js";
import { changeDetector, fill, h, icon, setText } from "../ui/dom.js";
import { button, dropdown, iconButton } from "../ui/widgets.js";

/** @typedef {import("../api/types.js").Session} Session */
/** @typedef {import("../api/types.js").Capture} Capture */

const spans = [
  ["10", "Last 10 s"],
  ["60", "Last minute"],
  ["300", "Last 5 min"],
  ["900", "Last 15 min"],
  ["0", "All"],
];

/** @param {import("../app.js").App} app */
export function sourceBar(app) {
  const picker = sourcePicker(app);
  const span = dropdown("Time span", (last) => app.go({ last, range: "", window: "" }));
  const status = h("span", { class: "status", role: "status" });
  const lost = h("a", "badge warn");
  const rangeText = h("span");
  const range = h(
    "span",
    "chip",
    rangeText,
    iconButton("close", "Clear the range", () => app.go({ range: "" })),
  );
  const pause = button("", () => app.togglePause(), { "aria-keyshortcuts": "p" });
  const banner = h("div", { class: "banner", role: "alert" });
  const el = h(
    "div",
    null,
    h("div", "bar source", picker.el, status, lost, h("span", "spacer"), range, span.el, pause),
    banner,
  );
  const [pauseChanged, bannerChanged] = [changeDetector(), changeDetector()];
  /** @type {unknown} The source whose notice the user has read. */
  let dismissed = null;

  function update() {
    const { source, selection, pausedAt } = app;
    picker.update();
    span.show(spans, app.lastSeconds < Infinity ? String(app.lastSeconds) : "0");
    const [text, tone] = statusOf(app);
    setText(status, text);
    status.dataset.tone = tone;
    status.title = source.state.transport ? `Streaming over ${source.state.transport}` : "";
    lost.hidden = source.recording.lost === 0;
    lost.href = app.href({ type: "diag", range: "", at: "", last: "0" }, "events");
    setText(lost, `${plural(source.recording.lost, "event")} lost`);
    range.hidden = !selection;
    if (selection) setText(rangeText, describeRange(selection));
    pause.hidden = !source.live && !pausedAt;
    if (pauseChanged(pausedAt)) fill(pause, icon(pausedAt ? "play" : "pause"), pausedAt ? "Resume" : "Pause");
    if (bannerChanged(source, source.state.phase, source.replaced, dismissed)) {
      fill(banner, ...notice());
      banner.hidden = !banner.hasChildNodes();
    }
  }

  /** @returns {import("../ui/dom.js").Child[]} */
  function notice() {
    const { source } = app;
    const { phase, reason } = source.state;
    const own = source.name.kind === "live";
    const again = button(own ? "Start recording again" : "Try again", () => app.reopen());
    const toLive = !own && h("a", { class: "button", href: app.href({ src: "", ...noRecordingParams }) }, "Go live");
    if (phase === "failed") return [h("span", null, reason), again, toLive];
    if (phase === "ended" && own)
      return [h("span", null, `The live recording has ended (${source.recording.endReason}).`), again];
    if (!source.replaced || dismissed === source) return [];
    const dismiss = () => {
      dismissed = source;
      app.refresh();
    };
    return [
      h("span", null, "The live recording in that link has ended, so this is a new one. To keep one, start a session."),
      iconButton("close", "Dismiss", dismiss),
    ];
  }

  return { el, update };
}

/** @param {import("../model/time.js").Range} range */
export function describeRange({ from, to }) {
  return `${clock(from, to - from < 10_000)} + ${duration((to - from) * 1e6)}`;
}

/** @param {import("../app.js").App} app Returns a word and its tone. */
function statusOf({ source, pausedAt }) {
  const { phase } = source.state;
  if (phase === "failed") return ["Unavailable", "bad"];
  if (phase === "retrying") return ["Reconnecting…", "warn"];
  if (phase === "connecting") return ["Connecting…", ""];
  if (phase === "ended") return ["Recorded", ""];
  if (!source.live) return ["Loading…", ""];
  if (pausedAt) return ["Paused", "warn"];
  return source.silent ? ["No data: the program or the network has stalled", "bad"] : ["Live", "good"];
}

/** @param {import("../app.js").App} app */
function sourcePicker(app) {
  /** @type {import("../api/remote.js").Remote<{sessions: Session[]}>} */
  const sessions = app.remote();
  /** @type {import("../api/remote.js").Remote<{captures: Capture[]}>} */
  const captures = app.remote();
  const { el, show } = dropdown("Recording", (src) => app.go({ src, last: "", ...noRecordingParams }));
  for (const type of ["pointerenter", "focus"]) {
    el.addEventListener(type, () => {
      sessions.want({ path: "sessions" }, 500);
      captures.want({ path: "captures" }, 500);
    });
  }
  const update = () => {
    const { name, about } = app.source;
    const options = new Map([["", "This process, now"]]);
    for (const item of [...(sessions.value?.sessions ?? []), ...(captures.value?.captures ?? []), about]) {
      if (!item || (ownNames.includes(item.name ?? "") && (item !== about || name.kind === "live"))) continue;
      const label = item.name ? ` · ${item.name}` : "";
      if ("state" in item) options.set(`sessions/${item.id}`, `Session ${item.id}${label}`);
      else options.set(`captures/${item.id}`, `Capture ${moment(item.time)}${label}`);
    }
    show([...options], name.kind === "live" ? "" : `${name.kind}/${name.id}`);
  };
  return { el, update };
}
