// The slowest requests, and why the chosen one was slow.

import { changeDetector, fill, h, patch } from "../ui/dom.js";
import { button, emptyState } from "../ui/widgets.js";
import { explanation } from "./explanation.js";
import { requestsPanel } from "./requestspanel.js";

/**
 * @param {import("../app.js").App} app
 * @returns {import("../app.js").View}
 */
export function requestsView(app) {
  const list = requestsPanel(app);
  /** @type {import("../api/remote.js").Remote<import("../api/types.js").Explanation>} */
  const answer = app.remote({ readsRecording: true });
  const detail = h("section", { class: "panel scrolls", "aria-label": "Explanation" });
  const [choiceChanged, detailChanged] = [changeDetector(), changeDetector()];
  let chosenAt = 0;
  let explained = "";

  function update() {
    list.update();
    const { source, params } = app;
    const id = /^\d+$/.test(params.request ?? "") && source.path ? params.request : "";
    const path = `${source.path}/requests/${id}`;
    // An explanation costs the program a parse of its trace, so not one for each row that an arrow key passes.
    const now = performance.now();
    const asked = id && now - chosenAt >= 150;
    if (choiceChanged(id)) chosenAt = now;
    const value = asked ? answer.want({ path }, answer.value?.request.inFlight ? 2000 : Infinity) : null;
    const error = asked ? answer.error : "";
    // One in flight is drawn each time, for any text that a selection has kept from changing.
    if (!detailChanged(params.request, id, value, error) && !value?.request.inFlight) return;
    if (value) (explained === path ? patch : fill)(detail, explanation(app, value, path));
    else fill(detail, noExplanation(params.request, error));
    explained = value ? path : "";
  }

  /** @type {(request: string | undefined, error: string) => HTMLElement} */
  function noExplanation(request, error) {
    const title = "Cannot explain this request";
    if (error)
      return emptyState(
        title,
        error,
        button("Try again", () => answer.expire()),
      );
    if (request === "gone")
      return emptyState(title, "It is from before the gap, and the server no longer has that session.");
    if (request) return emptyState("Reading the trace…", "");
    return emptyState("Why was it slow?", "Click a request to see where its time went, and what made it wait.");
  }

  const close = () => {
    list.close?.();
    answer.close();
  };
  return { el: h("div", "view split requests-view", list.el, detail), update, close };
}
