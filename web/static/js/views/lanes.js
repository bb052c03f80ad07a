// A lane for each goroutine that a request ran on or waited for, with a line from each waker to whom it woke.

import { duration, place, plural, shortFunc } from "../model/format.js";
import { h } from "../ui/dom.js";
import { frameText, stackList } from "../ui/stack.js";
import { badge, facts, notes, swatch } from "../ui/widgets.js";
import { requestLink } from "./culprits.js";

/** @typedef {import("../api/types.js").Lane} Lane */
/** @typedef {import("../api/types.js").Stretch} Stretch */

/** A wait of less than this share of the request gets no line, or the lines would hide the lanes. */
const leastWake = 0.02;
const mostListed = 5;

/** @type {Record<string, string>} */
export const kindNames = {
  running: "Running",
  runnable: "Waiting for a CPU",
  lock: "Locks",
  channel: "Channels",
  network: "Network",
  sleep: "Sleep",
  syscall: "System calls",
  gc: "Garbage collection",
  call: "Calls",
  pool: "A pool",
  timeout: "A timeout",
  child: "Its goroutines",
  unknown: "Not traced",
};

/** @type {(app: import("../app.js").App, lanes: Lane[], requestNs: number, omitted: number) => import("../ui/dom.js").Child} */
export function goroutineLanes(app, lanes, requestNs, omitted) {
  const share = (/** @type {number} */ ns) => `${((100 * ns) / Math.max(requestNs, 1)).toFixed(3)}%`;
  const wakes = lanes.flatMap(({ stretches }, to) =>
    stretches.flatMap((s) => {
      const from = lanes.findIndex((lane) => lane.goroutine === s.wokenBy);
      return from >= 0 && s.durationNs >= leastWake * requestNs ? [{ from, to, atNs: s.offsetNs + s.durationNs }] : [];
    }),
  );

  /** @param {number} row Returns the pieces of the lines that cross it. */
  const wakePieces = (row) =>
    wakes.flatMap(({ from, to, atNs }) => {
      const [top, bottom] = [Math.min(from, to), Math.max(from, to)];
      const roles = [row === top && "top", row === bottom && "bottom", row === from && "waker", row === to && "woken"];
      const style = { left: share(atNs) };
      return row < top || row > bottom ? [] : [h("u", { class: roles.filter(Boolean).join(" "), style })];
    });

  /** @type {(lane: Lane, row: number) => HTMLElement} */
  const laneRow = ({ goroutine, relation, of, guess, at, stack, request, durationNs, stretches }, row) =>
    h(
      "details",
      guess ? "call guessed" : "call",
      h(
        "summary",
        null,
        h(
          "span",
          "call-name",
          badge(relation ?? "itself", relation ? "" : "accent"),
          guess && badge("a guess", "warn"),
          h("span", { class: "code grows", title: at?.func }, at?.func ? shortFunc(at.func) : `goroutine ${goroutine}`),
        ),
        h(
          "span",
          "wakes",
          h(
            "span",
            "lane",
            stretches.map((s) =>
              h("i", {
                title: describe(s),
                style: { left: share(s.offsetNs), width: share(s.durationNs), background: `var(--kind-${s.kind})` },
              }),
            ),
          ),
          wakePieces(row),
        ),
        h("b", "figure", duration(durationNs)),
      ),
      facts([
        ["Goroutine", `${goroutine}${of ? `, behind goroutine ${of}` : ""}`],
        ["In", at?.func && frameText(at)],
        ["For", request && requestLink(app, request)],
        ["Longest", longest(stretches).map((s) => h("div", null, swatch(`kind-${s.kind}`), " ", describe(s)))],
        ["Stack", stack && stackList(stack)],
      ]),
    );

  const kinds = new Set(lanes.flatMap(({ stretches }) => stretches.map((s) => s.kind)));
  return [
    h(
      "div",
      { class: "waterfall lanes", role: "group", "aria-label": "Goroutines" },
      h("div", "axis muted", h("span", null, "0"), h("span", null, duration(requestNs))),
      lanes.map(laneRow),
    ),
    h(
      "div",
      "legend",
      [...kinds].map((kind) => h("span", "measure", swatch(`kind-${kind}`), h("span", null, kindNames[kind] ?? kind))),
      wakes.length > 0 && h("span", "measure", h("span", null, "● waker"), h("span", null, "○ woken")),
    ),
    notes([omitted > 0 && `${plural(omitted, "more goroutine")} took less of its time.`]),
  ];
}

/** @param {Stretch[]} stretches Returns the longest, in the order of time. */
function longest(stretches) {
  const kept = stretches.toSorted((a, b) => b.durationNs - a.durationNs).slice(0, mostListed);
  return stretches.filter((s) => kept.includes(s));
}

/** @param {Stretch} stretch */
function describe({ offsetNs, durationNs, kind, parts, at, wokenBy, wokenAt }) {
  const where = (/** @type {Stretch["at"]} */ frame) =>
    frame?.func ? ` in ${shortFunc(frame.func)} ${place(frame)}` : "";
  const what = (kindNames[kind] ?? kind) + (parts ? `, the most of ${parts} brief states` : where(at));
  return `${duration(durationNs)} from +${duration(offsetNs)}: ${what}${wokenBy ? `, woken by goroutine ${wokenBy}${where(wokenAt)}` : ""}`;
}
