// A request's calls against its time. Calls that repeat share a row.

import { count, duration, plural } from "../model/format.js";
import { foldCalls } from "../model/work.js";
import { h } from "../ui/dom.js";
import { frameText } from "../ui/stack.js";
import { badge, facts, notes } from "../ui/widgets.js";

/** @typedef {import("../api/types.js").Call} Call */

/** @type {Record<string, string>} A plain call needs no word. */
const kindNames = { pool: "pool wait", connection: "connection held", transaction: "transaction" };

/** About the least width of a bar, as a share of its lane. */
const leastShare = 0.005;

/**
 * @param {Call[]} calls
 * @param {number} requestNs
 * @param {number} omitted
 */
export function waterfall(calls, requestNs, omitted) {
  // A call may outlast its request.
  const spanNs = Math.max(requestNs, ...calls.map((c) => c.offsetNs + c.durationNs), 1);
  return [
    h(
      "div",
      { class: "waterfall", role: "group", "aria-label": "Calls" },
      h("div", "axis muted", h("span", null, "0"), h("span", null, duration(spanNs))),
      foldCalls(calls).map((group) => groupRow(group, spanNs)),
    ),
    notes([omitted > 0 && `${plural(omitted, "more call")} did not fit in the answer.`]),
  ];
}

/** @type {(group: import("../model/work.js").CallGroup, spanNs: number) => HTMLElement} */
function groupRow({ first, calls, durationNs, failures }, spanNs) {
  const share = (/** @type {number} */ ns) => `${((100 * Math.max(ns, 0)) / spanNs).toFixed(3)}%`;
  // A bar has a least width. Those that it widens are lowered, to the share of their time that the calls fill.
  const extentNs = Math.max(...calls.map((c) => c.offsetNs + c.durationNs)) - first.offsetNs;
  const filled = `${Math.min((100 * durationNs) / Math.max(extentNs, 1), 100).toFixed(1)}%`;
  /** @param {Call} call */
  const bar = (call) =>
    h("i", {
      class: call.failure ? "failed" : `call-${call.kind}`,
      style: {
        left: share(call.offsetNs),
        width: share(call.durationNs),
        height: call.durationNs < spanNs * leastShare && !call.failure ? filled : "100%",
      },
    });
  const slowest = Math.max(...calls.map((c) => c.durationNs));
  return h(
    "details",
    "call",
    h(
      "summary",
      null,
      h(
        "span",
        "call-name",
        calls.length > 1 && badge(`${count(calls.length)}×`, "accent"),
        kindNames[first.kind] && badge(kindNames[first.kind]),
        failures > 0 && badge(calls.length > 1 ? `${count(failures)} failed` : "failed", "bad"),
        calls.some((c) => c.inFlight) && badge("in flight", "warn"),
        h("span", { class: "code grows", title: first.name }, first.name),
      ),
      h("span", "lane", calls.map(bar)),
      h("b", "figure", duration(durationNs)),
    ),
    facts([
      ["Call", h("code", null, first.name)],
      ["To", first.system],
      ["From", first.at?.func && frameText(first.at)],
      ["Each", calls.length > 1 && `${duration(durationNs / calls.length)} on average, ${duration(slowest)} at most`],
      ["Status", calls.length === 1 && first.status],
      ["Failed with", calls.find((c) => c.failure)?.failure],
    ]),
  );
}
