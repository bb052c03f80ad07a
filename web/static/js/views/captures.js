// Saved recordings: what triggers captured, how earlier runs died, or the files that diagpipe view was given.

import { bytes, moment } from "../model/format.js";
import { changeDetector, fill, h, setText } from "../ui/dom.js";
import { badge, facts, keyedList, notes, placeholder } from "../ui/widgets.js";
import { actionsOn, disclosure } from "./actions.js";

/** @typedef {import("../app.js").App} App */
/** @typedef {import("../api/types.js").Capture} Capture */

/**
 * @param {App} app
 * @returns {import("../app.js").View}
 */
export function recordingsView(app) {
  const panel = capturesPanel(app);
  return { ...panel, el: h("div", "view", panel.el) };
}

/** @param {App} app */
export function capturesPanel(app) {
  /** @type {import("../api/remote.js").Remote<import("../api/types.js").CaptureList>} */
  const captures = app.remote();
  const reload = () => {
    captures.expire();
    app.refresh();
  };
  const list = keyedList((/** @type {Capture} */ c) => captureItem(app, c, captures.value?.captures ?? [], reload));
  const [storage, nothing, changed] = [h("span", "muted"), placeholder(), changeDetector()];

  function update() {
    const saved = captures.want({ path: "captures" }, 1000);
    const error = captures.error || saved?.error;
    const advice = "One appears here each time a trigger fires, and for each death that the black box finds.";
    if (error) nothing.show("Cannot list the captures", error);
    else nothing.show(saved?.captures.length === 0 ? "No captures" : "", advice);
    if (!changed(saved)) return;
    list.show(saved?.captures ?? []);
    if (!saved || app.onFiles) return;
    const where = saved.storage === "disk" ? "on disk" : "in memory; set DIAG_CAPTURE_DIR to keep them";
    const parts = [
      saved.deathBytes && `${bytes(saved.deathBytes)} on disk in the black box`,
      (saved.usedBytes || !saved.deathBytes) && `${bytes(saved.usedBytes)} ${where}`,
    ];
    setText(storage, parts.filter(Boolean).join(" · "));
  }

  const title = app.onFiles ? "Recordings" : "Captures";
  const bar = h("div", "bar", h("h2", null, title), h("span", "spacer"), storage);
  return {
    el: h("section", { class: "panel", "aria-label": title }, bar, list.el, nothing.el),
    update,
    close: () => captures.close(),
  };
}

/** @param {Capture} capture Whether it is of a run that ended with no sign of a fault, as at a deployment. */
export function isQuietEnd({ death }) {
  return death?.kind === "unknown" && !death.doubt;
}

/** @type {(capture: Capture, all: Capture[]) => string} Returns as much of the end of its path as tells it from the others. */
export function fileName({ id, file = "" }, all) {
  /** @type {(path: string, parts: number) => string} */
  const end = (path, parts) => path.split(/[/\\]/).slice(-parts).join("/");
  const others = all.flatMap((c) => (c.id !== id && c.file ? [c.file] : []));
  if (others.includes(file)) return `${end(file, 1)} (${id})`;
  let parts = 1;
  while (parts < file.length && others.some((other) => end(other, parts) === end(file, parts))) parts++;
  return end(file, parts);
}

/** @type {(app: App, capture: Capture, all: Capture[], reload: () => void) => {el: HTMLElement, show: () => void}} */
function captureItem(app, c, all, reload) {
  const { death, process } = c;
  const actions = actionsOn(app, `captures/${c.id}`, reload);
  const about = facts([
    [isQuietEnd(c) ? "Ended" : "Died", death?.summary],
    ["Id", c.id],
    ["File", c.file],
    ["Process", process?.pid && `${process.name}, pid ${process.pid} on ${process.host}`],
    ["Providers", c.providers && h("code", null, c.providers)],
    ["Covers", Date.parse(c.from) > 0 && `${moment(c.from)} to ${moment(c.to)}`],
  ]);
  const { el, head } = disclosure(
    false,
    about,
    death?.text && h("details", "muted", h("summary", null, "Crash text"), h("pre", "crash", death.text)),
    notes(c.notes),
    c.error && h("p", "problem", c.error),
    !c.error && actions.open(),
    actions.download(),
    !app.onFiles && actions.remove(),
    actions.problem,
  );
  fill(
    head,
    death &&
      (isQuietEnd(c)
        ? badge("ended without Close")
        : badge(`death: ${death.probable ? "probably " : ""}${death.kind}`, "bad")),
    h("b", null, (app.onFiles && fileName(c, all)) || moment(c.time)),
    !death && !c.file?.endsWith(c.name ?? "") && c.name,
    death ? h("span", "muted grows", death.summary) : h("code", "muted grows", c.when),
    c.error && badge("unreadable", "bad"),
    h("span", "figure", bytes(c.bytes)),
  );
  return { el, show() {} }; // A capture never changes.
}
