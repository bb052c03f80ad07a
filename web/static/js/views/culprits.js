// Who an answer names: another request, the holders of a connection or a row, the origin of a cancellation.

import { count, duration } from "../model/format.js";
import { h } from "../ui/dom.js";
import { frameText, stackList } from "../ui/stack.js";
import { badge } from "../ui/widgets.js";

/** @typedef {import("../app.js").App} App */

/** @type {(app: App, request: import("../api/types.js").Request) => HTMLElement} It is a link if it can be explained. */
export function requestLink(app, { id, name, unrecorded }) {
  const text = `${name} #${id}`;
  if (unrecorded) return h("span", null, text, h("span", "muted", ", which this recording does not have"));
  return h("a", { href: app.href({ request: String(id) }, "requests") }, text);
}

/** @type {(app: App, holders: import("../api/types.js").Holder[]) => HTMLElement} */
export function holderList(app, holders) {
  return h(
    "div",
    { role: "group", "aria-label": "Held by" },
    holders.map(({ at, stack, count: most, durationNs, request, leaked }) =>
      h(
        "details",
        "link-step",
        h(
          "summary",
          null,
          h("span", "muted", most > 1 ? `${count(most)} taken in` : "taken in"),
          at.func ? frameText(at) : "an unknown place",
          h("span", "muted", `for ${most > 1 ? "up to " : ""}${duration(durationNs)}`),
          leaked && badge("never given back", "bad"),
          request && requestLink(app, request),
        ),
        stack && stackList(stack),
      ),
    ),
  );
}

/** @type {(canceled?: import("../api/types.js").Cancellation) => [string, import("../ui/dom.js").Child][]} */
export function cancellationFacts(canceled) {
  const { madeAt, canceledAt, timeoutNs } = canceled ?? {};
  return [
    ["Cancelled in", canceledAt && frameText(canceledAt)],
    ["Context made in", madeAt && frameText(madeAt)],
    ["Its timeout", !!timeoutNs && duration(timeoutNs)],
  ];
}
