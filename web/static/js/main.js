// Starts the page, and keeps the view that the URL names up to date.

import { Client, messageOf } from "./api/client.js";
import { App } from "./app.js";
import { hideTooltip } from "./ui/canvas.js";
import { fill, h } from "./ui/dom.js";
import { startTheme } from "./ui/theme.js";
import { button, emptyState } from "./ui/widgets.js";
import { banner } from "./views/banner.js";
import { header } from "./views/header.js";
import { startKeys } from "./views/help.js";
import { limitsNote } from "./views/limits.js";
import { firstPageFor, pagesFor } from "./views/pages.js";
import { sourceBar } from "./views/sourcebar.js";
import { unavailableView } from "./views/unavailable.js";

/** @typedef {import("./views/pages.js").Page} Page */

const updateEveryMs = 200;

/** @param {App} app */
function run(app) {
  const pages = pagesFor(app.onFiles);
  const [top, bar, notice, main] = [header(app, pages), sourceBar(app), banner(app), h("main")];
  const limits = limitsNote(app);
  /** @type {{make: Page["make"], source: unknown, view: import("./app.js").View} | null} */
  let shown = null;
  let timer = 0;

  /** Returns the page that the URL names. One that names none gets the best for its recording, once that is known. */
  function choosePage() {
    const named = pages.find((p) => p.name === app.route.view);
    if (named) return named;
    const { source } = app;
    const best = pages.find((p) => p.name === firstPageFor(source)) ?? pages[0];
    if (source.info || source.name.kind === "live") app.setUrl({}, { view: best.name, replace: true });
    return best;
  }

  function refresh() {
    // Counted from the last update, so that one never follows hard on the heels of a key.
    clearTimeout(timer);
    timer = setTimeout(refresh, updateEveryMs);
    const page = choosePage();
    const source = page.showsRecording ? app.source : null;
    app.tend(!!page.showsSamples);
    if (document.hidden && shown) return;

    const lost =
      source && (source.phase === "gone" || (!source.growing && !source.recording.extent && !source.askable));
    const make = lost ? unavailableView : page.make;
    if (shown?.make !== make || shown.source !== source) {
      shown?.view.close?.();
      hideTooltip();
      shown = { make, source, view: make(app) };
      fill(main, shown.view.el);
      main.scrollTop = 0;
    }
    top.update(page, source);
    bar.el.hidden = !source;
    if (source) bar.update();
    notice.update(lost ? null : source);
    limits.update(!!source && !lost);
    shown.view.update();
  }

  app.refresh = refresh;
  fill(document.body, top.el, bar.el, notice.el, limits.el, main);
  startKeys(app, pages);
  addEventListener("resize", refresh);
  document.addEventListener("visibilitychange", refresh);
  refresh();
}

async function start() {
  const client = new Client(location);
  let app;
  try {
    /** @type {import("./api/types.js").Info} */
    const info = await client.send({ path: "info" });
    client.needsToken = info.access.includes("token");
    const files = info.view ? (await client.send({ path: "captures" })).captures : [];
    app = new App(client, info, files[0]?.id);
  } catch (error) {
    fill(document.body, emptyState("The dashboard cannot start", messageOf(error), button("Try again", start)));
    return;
  }
  run(app);
}

startTheme();
start();
