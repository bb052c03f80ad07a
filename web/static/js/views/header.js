// The top of the page: the process, and the way to each view.

import { changeDetector, fill, h } from "../ui/dom.js";
import { toggleTheme } from "../ui/theme.js";
import { iconButton } from "../ui/widgets.js";
import { showHelp } from "./help.js";

/** @typedef {import("./pages.js").Page} Page */

/**
 * @param {import("../app.js").App} app
 * @param {Page[]} pages
 */
export function header(app, pages) {
  const links = pages.map((page) => h("a", null, page.title));
  const nav = h("nav", { "aria-label": "Views" }, links);
  const about = h("div", "process");
  const theme = iconButton("theme", "Switch between light and dark", () => {
    toggleTheme();
    app.refresh();
  });
  theme.setAttribute("aria-keyshortcuts", "t");
  const brand = h("div", "brand", h("img", { src: "icon.svg", alt: "" }), h("h1", null, "diagpipe"));
  const el = h("header", null, brand, nav, about, theme, iconButton("help", "Help", showHelp));
  const [processChanged, tabChanged] = [changeDetector(), changeDetector()];

  /**
   * @param {Page} current
   * @param {import("../api/source.js").Source | null} source A capture may be of another process than the server's.
   */
  function update(current, source) {
    const recorded = source?.name.kind === "live" ? null : source?.info?.process;
    const process = recorded?.pid ? recorded : app.onFiles ? null : app.info.process;
    if (processChanged(process?.pid, process?.name, process?.host, current)) {
      fill(about, process && [h("strong", null, process.name), ` · pid ${process.pid} · ${process.goVersion}`]);
      about.title = process ? `${process.host}, ${process.os}/${process.arch}` : "";
      document.title = [current.title, process?.name, "diagpipe"].filter(Boolean).join(" · ");
    }
    pages.forEach((page, i) => {
      links[i].href = app.href({}, page.name);
      links[i].ariaCurrent = page === current ? "page" : null;
    });
    if (tabChanged(current, innerWidth)) {
      const tab = links[pages.indexOf(current)];
      nav.scrollLeft = tab.offsetLeft - nav.offsetLeft - (nav.clientWidth - tab.offsetWidth) / 2;
    }
  }

  return { el, update };
}
