// One line above the view, for news that changes how to read it.

import { clock } from "../model/format.js";
import { changeDetector, fill, h } from "../ui/dom.js";
import { button, iconButton } from "../ui/widgets.js";
import { wayOut } from "./unavailable.js";

/** @typedef {import("../api/source.js").Source} Source */
/** @typedef {[string, (() => HTMLElement)?]} Notice Its text and its action. With no action, it can be dismissed. */

/** @param {import("../app.js").App} app */
export function banner(app) {
  const el = h("div", { class: "banner", role: "alert", hidden: true });
  const changed = changeDetector();
  /** @type {Set<string>} */
  const dismissed = new Set();

  /**
   * @param {Source | null} source
   * @returns {(Notice | false | null)[]} The most pressing first.
   */
  function notices(source) {
    const { reachable, refuses, restarts, formerPid, info } = app.process;
    const who = app.onFiles ? "diagpipe view" : "The program";
    return [
      refuses && [
        `${who} no longer lets this page in: its token or your rights have changed. What is on show may be out of date.`,
        () => button("Log in again", () => location.reload()),
      ],
      ...(source ? sourceNotices(source) : []),
      !reachable &&
        source?.phase !== "live" && [
          `${who} does not answer. What is on show may be out of date. The page keeps trying.`,
          () => button("Try now", () => app.process.check()),
        ],
      restarts > 0 &&
        !app.onFiles && [
          `The program restarted at ${clock(Date.parse(info.started))}. It was pid ${formerPid}, and the page now follows pid ${info.process.pid}.`,
        ],
      !!source?.sampling &&
        app.linkEnded && [
          "The live recording in that link has ended, so this is a new one. To keep one, start a session.",
        ],
    ];
  }

  /**
   * @param {Source} source
   * @returns {(Notice | false)[]}
   */
  function sourceNotices(source) {
    const { phase, sampling } = source;
    /** @type {(label: string, action: () => void) => () => HTMLElement} */
    const offer = (label, action) => () => button(label, action);
    return [
      phase === "failed" && [source.problem, offer("Try again", () => source.resume())],
      phase === "restarted" && [
        "The program restarted, and this recording went with it. This is what the page had read.",
        () => wayOut(app),
      ],
      phase === "ended" &&
        source.name.kind === "live" && [
          `The dashboard's session has ended (${source.endReason}).`,
          offer("Go on recording", () => source.resume()),
        ],
      !!sampling?.problem && [sampling.problem, offer("Sample again", () => sampling.retry())],
    ];
  }

  /** @param {Source | null} source */
  function update(source) {
    const [text, action] = notices(source).find((notice) => notice && !dismissed.has(notice[0])) || [""];
    if (!changed(text, source)) return;
    const dismiss = () => {
      dismissed.add(text);
      app.refresh();
    };
    el.hidden = !text;
    fill(el, text && [h("span", null, text), action?.() ?? iconButton("close", "Dismiss", dismiss)]);
  }

  return { el, update };
}
