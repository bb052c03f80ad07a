// The events, and all that there is to say about the chosen one.

import { duration } from "../model/format.js";
import { stringifyExact } from "../model/json.js";
import { eventOf } from "../model/lines.js";
import { changeDetector, fill, h } from "../ui/dom.js";
import { stackList } from "../ui/stack.js";
import { badge, copyButton, facts, iconButton, notes } from "../ui/widgets.js";
import { activityHref, eventsPanel } from "./eventspanel.js";

/**
 * @param {import("../app.js").App} app
 * @returns {import("../app.js").View}
 */
export function eventsView(app) {
  const list = eventsPanel(app);
  const detail = h("section", { class: "panel scrolls", "aria-label": "Event" });
  const changed = changeDetector();
  const update = () => {
    list.update();
    const row = list.selected();
    detail.hidden = !row;
    if (changed(row)) fill(detail, row && describe(app, row));
  };
  return { el: h("div", "view split events-view", list.el, detail), update, close: list.close };
}

/**
 * @param {import("../app.js").App} app
 * @param {import("../model/lines.js").Row} row
 */
function describe(app, row) {
  const event = eventOf(row);
  const { name, level, role } = row.type;
  /** @type {(title: string, values: Record<string, unknown> | undefined) => HTMLElement | false} */
  const part = (title, values) =>
    Object.keys(values ?? {}).length > 0 &&
    h(
      "div",
      null,
      h("h3", null, title),
      facts(
        Object.entries(values ?? {}).map(([key, value]) => [
          key,
          h("span", "code value", typeof value === "string" && value ? value : stringifyExact(value, 2)),
        ]),
      ),
    );
  /** @type {(id: number | bigint | undefined, ownEnd: boolean) => HTMLElement | false} */
  const activity = (id, ownEnd) => {
    if (id === undefined) return false;
    const href = ownEnd ? activityHref(app, id, row.when, event.durationNs) : activityHref(app, id);
    return h("a", { href, title: "Show its events" }, `#${id}`);
  };
  const explainable = event.durationNs !== undefined && role !== "call" && row.when >= app.source.recording.sessionFrom;
  return [
    h(
      "div",
      "bar",
      h("h2", null, name),
      level && badge(level, row.type.rank < 2 ? "bad" : level === "warning" ? "warn" : ""),
      h("span", "spacer"),
      copyButton(() => stringifyExact({ ...event, ...(row.stack && { stack: row.stack.frames }) }), "Copy as JSON"),
      iconButton("close", "Close", () => app.go({ event: "" }, { replace: true })),
    ),
    h(
      "div",
      "padded",
      facts([
        ["Number", String(event.seq)],
        ["Written", event.time],
        ["Started", event.start],
        [
          "Took",
          event.durationNs !== undefined && [
            duration(event.durationNs),
            explainable && " · ",
            explainable && h("a", { href: app.href({ request: String(event.activity) }, "requests") }, "Explain"),
          ],
        ],
        ["Failed with", event.error],
        ["Activity", activity(event.activity, event.durationNs !== undefined)],
        ["Parent", activity(event.parent, false)],
      ]),
      part("Fields", event.fields),
      part("Labels", event.labels),
      row.stack && h("div", null, h("h3", null, "Stack"), stackList(row.stack.frames)),
      notes([event.cut && "A field was too long for an event, and lost its tail."]),
    ),
  ];
}
