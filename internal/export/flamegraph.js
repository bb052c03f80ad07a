// The script of the html format: the dashboard's flame graph, with a few controls.
// html.go puts the modules that it imports before it, in the same script.

import { buildTree, nameMatcher } from "../../web/static/js/model/calltree.js";
import { profileOf } from "../../web/static/js/model/flamedata.js";
import { amount, percent } from "../../web/static/js/model/format.js";
import { h } from "../../web/static/js/ui/dom.js";
import { FlameGraph } from "../../web/static/js/ui/flamegraph.js";
import { startTheme } from "../../web/static/js/ui/theme.js";

/** @param {import("../../web/static/js/model/flamedata.js").FlameData} data */
function showProfile(data) {
  const { unit } = data;
  const profile = profileOf(data);
  const invert = h("input", { type: "checkbox", onchange: () => zoomTo((tree = build())) });
  const build = () => buildTree(profile, { inverted: invert.checked, wall: data.mode === "wall" });
  let tree = build();
  let zoom = tree;

  const graph = new FlameGraph(zoomTo);
  const search = h("input", {
    type: "search",
    placeholder: "Search: text or /regexp/",
    "aria-label": "Search functions",
    oninput: draw,
  });
  const reset = h("button", { type: "button", onclick: () => zoomTo(tree) }, "Reset zoom");
  const matched = h("span", { class: "muted", role: "status" });

  /** @param {typeof tree} node */
  function zoomTo(node) {
    zoom = node;
    draw();
  }

  function draw() {
    const matches = nameMatcher(search.value);
    const weight = matches ? tree.matched(matches) : 0;
    matched.textContent = matches && `Matched ${amount(weight, unit)} (${percent(weight / (tree.total || 1))})`;
    reset.hidden = zoom === tree;
    graph.show({ zoom, matches, selected: "", comparing: false, unit });
  }

  addEventListener("keydown", (e) => {
    if (e.target === search) return;
    if (e.key === "Escape") zoomTo(tree);
    if (e.key !== "/") return;
    e.preventDefault();
    search.focus();
  });
  addEventListener("resize", draw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);

  const notes = h(
    "ul",
    "notes",
    data.notes.map((note) => h("li", null, note)),
  );
  const bar = h("div", "bar", search, h("label", "keyword", invert, "Leaves first"), reset, matched);
  document.title = data.title;
  document.body.append(
    h("header", null, h("h1", null, data.title), h("p", "muted", data.summary), notes),
    h("section", "panel", bar, graph.el),
  );
  draw();
}

startTheme();
showProfile(JSON.parse(document.getElementById("profile")?.textContent ?? ""));
