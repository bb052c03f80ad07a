// Memory: how much there is, where it is allocated, and what keeps it alive.

import { h } from "../ui/dom.js";
import { metricCards } from "./cards.js";
import { flamePanel } from "./flamepanel.js";
import { functionsPanel } from "./functions.js";
import { holdersPanel } from "./holders.js";
import { metrics } from "./metrics.js";

/**
 * @param {import("../app.js").App} app
 * @returns {import("../app.js").View}
 */
export function memoryView(app) {
  const cards = metricCards(app, [metrics.memory, metrics.allocation, metrics.gc]);
  const outside = cards.add(metrics.outside, (field) => app.source.recording.counter(field));
  cards.el.firstChild?.after(outside);
  // Only a running process has a heap to walk.
  const holders = app.source.name.kind === "live" ? holdersPanel(app) : null;
  const flame = flamePanel(app, { modes: { param: "heap", measures: ["alloc", "live"] } });
  const functions = functionsPanel(app, flame.sum);
  return {
    el: h("div", "view column memory-view", cards.el, holders?.el, flame.el, functions.el),
    update() {
      outside.hidden = !app.source.takes("go.memory");
      for (const part of [cards, holders, flame, functions]) part?.update();
    },
    close() {
      holders?.close();
      flame.close();
    },
  };
}
