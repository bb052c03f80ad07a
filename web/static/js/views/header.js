// The top of the page: the process, and the way to each view.

import { h } from "../ui/dom.js";
import { toggleTheme } from "../ui/theme.js";
import { iconButton } from "../ui/widgets.js";
import { showHelp } from "./help.js";

/**
 * @typedef {object} Page
 * @property {string} name In the URL.
 * @property {string} title
 * @property {(app: import("../app.js").App) => import("../app.js").View} make
 * @property {boolean} [showsRecording]
 * @property {boolean} [showsSamples]
 */

/**
 * @param {import("../app.js").App} app
 * @param {Page[]} pages
 */
export function header(app, pages) {
  const { name, host, pid, goVersion, os, arch } = app.info.process;
  const links = pages.map((page) => h("a", null, page.title));
  const theme = iconButton("theme", "Switch between light and dark", () => {
    toggleTheme();
    app.refresh();
  });
  theme.setAttribute("aria-keyshortcuts", "t");
  const el = h(
    "header",
    "top",
    h("div", "brand", h("img", { src: "icon.svg", alt: "" }), h("h1", null, "diagpipe")),
    h("nav", { "aria-label": "Views" }, links),
    h(
      "div",
      { class: "process", title: `${host}, ${os}/${arch}` },
      h("strong", null, name),
      ` · pid ${pid} · ${goVersion}`,
    ),
    theme,
    iconButton("help", "Help", showHelp),
  );
  const update = () => {
    const current = pages.find((p) => p.name === app.route.view) ?? pages[0];
    pages.forEach((page, i) => {
      links[i].href = app.href({}, page.name);
      links[i].ariaCurrent = page === current ? "page" : null;
    });
  };
  return { el, update };
}
