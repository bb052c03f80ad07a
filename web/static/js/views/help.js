// The keys that work everywhere, and the dialog that lists them all.

import { h } from "../ui/dom.js";

import { iconButton } from "../ui/widgets.js";

/** @type {Record<string, [string[], string][]>} */
const guide = {
  Everywhere: [
    [["1", "…", "9", "0"], "Go to a view"],
    [["p"], "Pause or resume"],
    [["/"], "Search"],
    [["Esc"], "Clear the selection, the zoom, then the range"],
    [["t"], "Light or dark"],
    [["?"], "This help"],
  ],
  Charts: [
    [["Drag"], "Select a range"],
    [["←", "→"], "Move the cursor; with Shift, select"],
    [["+", "-"], "Zoom the timeline; or pinch, or Ctrl and wheel"],
    [["[", "]"], "Pan it; or Shift and drag"],
  ],
  "Flame graph and tables": [
    [["←", "↑", "↓", "→"], "Move between frames or rows"],
    [["Enter"], "Zoom to a frame; or click it"],
    [["i"], "Invert the flame graph"],
    [["f"], "Follow the newest events"],
  ],
};

export function showHelp() {
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    {
      "aria-label": "Help",
      onclose: () => dialog.remove(),
      onclick: (/** @type {Event} */ e) => e.target === dialog && dialog.close(),
    },
    h(
      "div",
      "bar",
      h("h2", null, "Finding what is slow"),
      h("span", "spacer"),
      iconButton("close", "Close", () => dialog.close()),
    ),
    h(
      "div",
      "padded",
      h(
        "p",
        null,
        "Drag across a spike in any chart. The timeline opens on that range, with its flame graph, requests and events. Click a slow request to see what it waited for, and who made it wait.",
      ),
      Object.entries(guide).map(([title, keys]) => [
        h("h3", null, title),
        h(
          "dl",
          "facts keys",
          keys.map(([names, does]) => [
            h(
              "dt",
              null,
              names.map((n) => (n === "…" ? n : h("kbd", null, n))),
            ),
            h("dd", null, does),
          ]),
        ),
      ]),
    ),
  );
  document.body.appendChild(dialog).showModal();
}

/**
 * A control takes part by naming its key in aria-keyshortcuts.
 * @param {import("../app.js").App} app
 * @param {import("./pages.js").Page[]} pages
 */
export function startKeys(app, pages) {
  addEventListener("keydown", (e) => {
    if (e.ctrlKey || e.metaKey || e.altKey || e.defaultPrevented || document.querySelector("dialog")) return;
    if (e.target instanceof HTMLElement && e.target.matches("input:not([type=checkbox]), select, textarea")) {
      if (e.key === "Escape") e.target.blur();
      return;
    }
    const page = /^\d$/.test(e.key) && pages[(Number(e.key) + 9) % 10];
    const control = document.querySelector(`[aria-keyshortcuts="${CSS.escape(e.key)}"]`);
    if (page) app.go({}, { view: page.name });
    else if (e.key === "?") showHelp();
    else if (e.key === "Escape") stepOut(app);
    else if (control instanceof HTMLInputElement) control.focus();
    else if (control instanceof HTMLElement && control.offsetParent) control.click();
    else return;
    e.preventDefault();
  });
}

/** @param {import("../app.js").App} app Undoes the narrowest choice. */
function stepOut(app) {
  const layers = [["request"], ["event"], ["activity"], ["zoom", "func"], ["base"], ["range"], ["window"]];
  const layer = layers.find((keys) => keys.some((key) => app.params[key]));
  if (layer) app.go(Object.fromEntries(layer.map((key) => [key, ""])));
}
