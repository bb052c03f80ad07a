// Starts the page, and keeps the view that the URL names up to date.

import { Client, messageOf } from "./api/client.js";
import { App } from "./app.js";
import { hideTooltip } from "./ui/canvas.js";
import { fill, h } from "./ui/dom.js";
import { startTheme } from "./ui/theme.js";
import { button, emptyState } from "./ui/widgets.js";
import { eventsView } from "./views/events.js";
import { flameView } from "./views/flame.js";
import { header } from "./views/header.js";
import { startKeys } from "./views/help.js";
import { overviewView } from "./views/overview.js";
import { requestsView } from "./views/requests.js";
import { sessionsView } from "./views/sessions.js";
import { sourceBar } from "./views/sourcebar.js";
import { timelineView } from "./views/timeline.js";
import { triggersView } from "./views/triggers.js";

/** @type {import("./views/header.js").Page[]} */
const pages = [
  { name: "overview", title: "Overview", make: overviewView, showsRecording: true },
  { name: "timeline", title: "Timeline", make: timelineView, showsRecording: true, showsSamples: true },
  { name: "flame", title: "Flame graph", make: flameView, showsRecording: true, showsSamples: true },
  { name: "requests", title: "Requests", make: requestsView, showsRecording: true },
  { name: "events", title: "Events", make: eventsView, showsRecording: true },
  { name: "sessions", title: "Sessions", make: sessionsView },
  { name: "triggers", title: "Triggers", make: triggersView },
];

const updateEveryMs = 200;

/**
 * @param {Client} client
 * @param {import("./api/types.js").Info} info
 */
function run(client, info) {
  client.needsToken = info.access.includes("token");
  const app = new App(client, info, refresh);
  const top = header(app, pages);
  const bar = sourceBar(app);
  const main = h("main");
  /** @type {{page: unknown, source: unknown, view: import("./app.js").View} | null} */
  let shown = null;

  let timer = 0;

  function refresh() {
    // Counted from the last update, so that one never follows hard on the heels of a key.
    clearTimeout(timer);
    timer = setTimeout(refresh, updateEveryMs);
    const page = pages.find((p) => p.name === app.route.view) ?? pages[0];
    const source = page.showsRecording ? app.source : null;
    const open = app.releaseOtherSource();
    open?.watch();
    open?.wantWall(!!page.showsSamples && app.params.mode === "wall" && !document.hidden);
    if (document.hidden && shown) return;
    if (shown?.page !== page || shown.source !== source) {
      shown?.view.close?.();
      hideTooltip();
      shown = { page, source, view: page.make(app) };
      fill(main, shown.view.el);
      main.scrollTop = 0;
      document.title = `${page.title} · ${info.process.name} · diagpipe`;
    }
    top.update();
    bar.el.hidden = !source;
    if (source) bar.update();
    shown.view.update();
  }

  fill(document.body, top.el, bar.el, main);
  startKeys(app, pages);
  addEventListener("resize", refresh);
  document.addEventListener("visibilitychange", refresh);

  refresh();
}

async function start() {
  const client = new Client(location);
  let info;
  try {
    info = await client.send({ path: "info" });
  } catch (error) {
    fill(document.body, emptyState("The dashboard cannot start", messageOf(error), button("Try again", start)));
    return;
  }
  run(client, info);
}

startTheme();
start();
