// What stands in for every view of a recording that is gone, or that cannot be opened.

import { noRecordingParams } from "../app.js";
import { h } from "../ui/dom.js";
import { button, placeholder } from "../ui/widgets.js";

/**
 * @param {import("../app.js").App} app
 * @returns {import("../app.js").View}
 */
export function unavailableView(app) {
  const { source } = app;
  const message = placeholder();
  const actions = () => [
    source.phase === "failed" && button("Try again", () => source.resume()),
    source.name.kind !== "live" && wayOut(app),
  ];
  const update = () => {
    const title = source.phase === "failed" ? "This recording cannot be opened" : "This recording is gone";
    message.show(title, source.problem || "It was deleted.", actions);
  };
  return { el: h("div", "view", message.el), update };
}

/** @param {import("../app.js").App} app Returns a link away from a recording that is no more. */
export function wayOut(app) {
  const href = app.href({ src: "", ...noRecordingParams }, app.onFiles ? "recordings" : undefined);
  return h("a", { class: "button", href }, app.onFiles ? "Choose another" : "Go live");
}
