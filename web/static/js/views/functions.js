// The profile by function, and for the chosen one its lines, callers and callees.

import { nameMatcher } from "../model/calltree.js";
import { linesOf } from "../model/flamedata.js";
import { amount, percent, shortFunc } from "../model/format.js";
import { functionRows, neighbours } from "../model/functions.js";
import { measures } from "../model/measures.js";
import { changeDetector, fill, h } from "../ui/dom.js";
import { sourcePlace } from "../ui/stack.js";
import { VirtualTable } from "../ui/table.js";
import { button, emptyState } from "../ui/widgets.js";

/** @typedef {import("../model/functions.js").FunctionRow} FunctionRow */
/** @typedef {import("../model/samples.js").Profile} Profile */

/** @type {Record<string, (row: FunctionRow) => number>} */
const orders = { self: (r) => r.self, total: (r) => r.total, change: (r) => Math.abs(r.blame) };

/**
 * @param {import("../app.js").App} app
 * @param {() => import("./profile.js").Sum} sum
 */
export function functionsPanel(app, sum) {
  let all = 0;
  /** @type {FunctionRow[]} */
  let rows = [];
  const text = (/** @type {number} */ weight) => amount(weight, measures[sum().measure].unit);
  /** @param {number} weight */
  const share = (weight) =>
    h(
      "span",
      { class: "amount", style: { "--share": String(weight / all) } },
      h("span", null, text(weight)),
      h("span", "muted", percent(weight / all)),
    );
  /** @param {FunctionRow} row */
  const change = ({ blame, change: withCallees }) => {
    const signed = (/** @type {number} */ weight) => (weight > 0 ? "+" : "") + text(weight);
    const title = `In it and the libraries that it calls. With all that it calls: ${signed(withCallees)}`;
    return h("span", { class: blame > 0 ? "rose" : blame < 0 ? "fell" : "muted", title }, signed(blame));
  };

  /** @type {VirtualTable<FunctionRow>} */
  const table = new VirtualTable({
    label: "Functions",
    kind: "functions",
    headings: [],
    onSelect: (row) => app.go({ func: row.name }, { replace: !!app.params.func }),
    render: (row) => {
      const name = h("span", { class: row.user ? "code own" : "code", title: row.name }, shortFunc(row.name));
      return { cells: [share(row.self), share(row.total), ...(sum().baseline ? [change(row)] : []), name] };
    },
  });
  const headings = Object.fromEntries(
    Object.keys(orders).map((sort) => [
      sort,
      button(sort, () => app.go({ sort }), { class: "sort", "data-key": sort }),
    ]),
  );
  const detail = h("section", { class: "panel scrolls", "aria-label": "Function" });
  const [rowsChanged, detailChanged] = [changeDetector(), changeDetector()];

  function update() {
    const { profile, baseline, measure } = sum();
    const { func = "", find = "", sort: asked = "" } = app.params;
    const sort = asked === "self" || asked === "total" ? asked : baseline ? "change" : "self";
    if (rowsChanged(sum(), sort, find)) {
      const matches = nameMatcher(find) ?? (() => true);
      const size = orders[sort];
      all = [...profile.values()].reduce((a, b) => a + b, 0) || 1;
      rows = functionRows(profile, { baseline, wall: measure === "wall" })
        .filter((r) => matches(r.name))
        .sort((a, b) => size(b) - size(a) || b.self - a.self || b.total - a.total || (a.name < b.name ? -1 : 1));
      table.el.classList.toggle("comparing", !!baseline);
      table.setHeadings([headings.self, headings.total, ...(baseline ? [headings.change] : []), "Function"]);
      for (const [name, el] of Object.entries(headings)) el.ariaPressed = String(name === sort);
    }
    table.show(rows, (row) => row.name === func);
    if (detailChanged(sum(), func)) fill(detail, describe(profile, func));
  }

  /**
   * @param {Profile} profile
   * @param {string} func
   */
  function describe(profile, func) {
    if (!func) return emptyState("No function chosen", "Click a frame or a row to see its lines, callers and callees.");
    const { total, callers, callees } = neighbours(profile, func);
    const { data } = sum();
    const lines = data ? linesOf(data, func) : [];
    /** @type {(title: string, shares: typeof callers, label: (frame: typeof callers[0]["frame"]) => HTMLElement) => HTMLElement} */
    const list = (title, shares, label) =>
      h(
        "div",
        { role: "group", "aria-label": title },
        h("h3", null, title),
        shares.length === 0 && h("p", "muted", "None"),
        shares
          .slice(0, 30)
          .map(({ frame, weight }) => h("div", "share", h("span", "muted", percent(weight / total)), label(frame))),
      );
    /** @param {string} side */
    const link =
      (side) =>
      (/** @type {{func: string}} */ { func }) =>
        button(shortFunc(func), () => app.go({ func }), { class: "link code", title: func, "data-key": side + func });
    return [
      h(
        "div",
        "bar",
        h("h2", { class: "code", title: func }, func),
        h("span", "spacer"),
        h("span", "muted", `${text(total)} in all`),
      ),
      h(
        "div",
        "neighbours",
        list("Lines", lines, sourcePlace),
        list("Callers", callers, link("from")),
        list("Callees", callees, link("to")),
      ),
    ];
  }

  return { el: h("div", "halves", h("div", "panel", table.el), detail), update };
}
