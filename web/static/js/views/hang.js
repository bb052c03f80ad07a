// A hang as a picture: those that wait behind it, and then its root or its cycle. An arrow means "waits for".

import { count, plural } from "../model/format.js";
import { h, icon } from "../ui/dom.js";
import { frameText, sourcePlace, stackList } from "../ui/stack.js";
import { badge } from "../ui/widgets.js";

/** @typedef {import("../app.js").App} App */
/** @typedef {import("../api/types.js").Waiting} Waiting */

const mostInSight = 3;

/** @type {Record<string, string>} By pattern: what stands where the holder would. */
const missing = {
  "never-released": "Nobody is left to unlock it",
  "holder-unknown": "No holder was found",
  "no-receiver": "No receiver",
  "no-sender": "No sender",
};

/** @type {(app: App, evidence: import("../api/types.js").Evidence) => HTMLElement} */
export function hangPicture(app, { root = [], behind, cycle, pattern = "", count: total = 0 }) {
  const waiters = (behind ?? []).map((w) => card(app, w));
  const unlisted = total - [...root, ...(behind ?? [])].reduce((sum, w) => sum + w.count, 0);
  const folded = waiters.length > mostInSight + 1 ? waiters.splice(mostInSight) : [];
  /** @type {(title: string, kind: string, ...content: import("../ui/dom.js").Child[]) => HTMLElement} */
  const part = (title, kind, ...content) =>
    h("div", { class: kind, role: "group", "aria-label": title }, h("h3", null, title), ...content);
  const chain = [
    ...root.map((w) => card(app, w)),
    ...(missing[pattern] ? [h("p", "node absent", missing[pattern])] : []),
  ];
  return h(
    "div",
    "hang",
    waiters.length > 0 && [
      part(
        "Waiting behind it",
        "behind",
        waiters,
        folded.length > 0 && h("details", null, h("summary", "muted", plural(folded.length, "more place")), folded),
        unlisted > 0 && h("p", "muted", `and ${count(unlisted)} more`),
      ),
      icon("arrow"),
    ],
    part(
      cycle ? "The cycle" : "The root",
      "root",
      h(
        "div",
        "chain",
        chain.flatMap((node, i) => (i > 0 ? [icon("arrow"), node] : [node])),
      ),
      cycle && h("p", "loop", h("span", null, root.length > 1 ? "the last waits for the first" : "waits for itself")),
    ),
  );
}

/** @type {(app: App, waiting: Waiting) => HTMLElement} */
function card(app, { count: n, at, does, has, lockedAt, guess, route, stack }) {
  const canList = route && app.source.origin !== "dump";
  return h(
    "details",
    guess ? "node guessed" : "node",
    h(
      "summary",
      { title: "Show its stack" },
      h("span", "who", n > 1 && badge(`${count(n)}×`, "accent"), at.func ? frameText(at) : "unknown"),
      has &&
        h("span", "has", has, lockedAt?.func && [" from ", sourcePlace(lockedAt)], guess && badge("a guess", "warn")),
      h("span", "muted", does),
      route && (canList ? h("a", { href: app.href({ route }, "requests") }, route) : h("span", "muted", route)),
    ),
    stackList(stack ?? []),
  );
}
