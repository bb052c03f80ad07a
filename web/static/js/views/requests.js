// The slowest requests, and why the chosen one was slow.

import { changeDetector, fill, h } from "../ui/dom.js";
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
  const answer = app.remote();
  const detail = h("section", { class: "panel scrolls", "aria-label": "Explanation" });
  const [choiceChanged, detailChanged] = [changeDetector(), changeDetector()];
  let chosenAt = 0;

  function update() {
    list.update();
    const id = /^\d+$/.test(app.params.request ?? "") && app.source.path ? app.params.request : "";
    const path = `${app.source.path}/requests/${id}`;
    // An explanation costs the program a parse of its trace, so not one for each row that an arrow key passes.
    const now = performance.now();
    const hurried = now - chosenAt < 150;
    if (choiceChanged(id)) chosenAt = now;
    const value = id && !hurried ? answer.want({ path }, answer.value?.request.inFlight ? 2000 : Infinity) : null;
    const error = id && !hurried ? answer.error : "";
    if (!detailChanged(id, value, error)) return;
    if (value) fill(detail, explanation(app, value, path));
    else if (error)
      fill(
        detail,
        emptyState(
          "Cannot explain this request",
          error,
          button("Try again", () => answer.expire()),
        ),
      );
    else if (id) fill(detail, emptyState("Reading the trace…", ""));
    else
      fill(
        detail,
        emptyState("Why was it slow?", "Click a request to see where its time went, and what made it wait."),
      );
  }

  const close = () => {
    list.close?.();
    answer.close();
  };
  return { el: h("div", "view split requests-view", list.el, detail), update, close };
}
