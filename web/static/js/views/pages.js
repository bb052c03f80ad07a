// The views, in the order of their tabs.

import { recordingsView } from "./captures.js";
import { descriptorsView } from "./descriptors.js";
import { eventsView } from "./events.js";
import { flameView } from "./flame.js";
import { goroutinesView } from "./goroutines.js";
import { memoryView } from "./memory.js";
import { overviewView } from "./overview.js";
import { requestsView } from "./requests.js";
import { sessionsView } from "./sessions.js";
import { timelineView } from "./timeline.js";
import { triggersView } from "./triggers.js";

/**
 * @typedef {object} Page
 * @property {string} name In the URL.
 * @property {string} title
 * @property {(app: import("../app.js").App) => import("../app.js").View} make
 * @property {boolean} [showsRecording]
 * @property {boolean} [showsSamples] In the mode that the URL names, which may be wall.
 */

/**
 * @param {boolean} onFiles There is then no process to start anything in.
 * @returns {Page[]}
 */
export function pagesFor(onFiles) {
  return [
    { name: "overview", title: "Overview", make: overviewView, showsRecording: true },
    { name: "timeline", title: "Timeline", make: timelineView, showsRecording: true, showsSamples: true },
    { name: "flame", title: "Flame graph", make: flameView, showsRecording: true, showsSamples: true },
    { name: "requests", title: "Requests", make: requestsView, showsRecording: true },
    { name: "events", title: "Events", make: eventsView, showsRecording: true },
    { name: "memory", title: "Memory", make: memoryView, showsRecording: true },
    { name: "goroutines", title: "Goroutines", make: goroutinesView, showsRecording: true },
    { name: "descriptors", title: "Descriptors", make: descriptorsView, showsRecording: true },
    ...(onFiles
      ? [{ name: "recordings", title: "Recordings", make: recordingsView }]
      : [
          { name: "sessions", title: "Sessions", make: sessionsView },
          { name: "triggers", title: "Triggers", make: triggersView },
        ]),
  ];
}

/** @param {import("../api/source.js").Source} source Returns the name of the first view that has something to show. */
export function firstPageFor(source) {
  if (source.origin === "dump" || source.origin === "trace") return "overview";
  if (source.takesRole("counters") || (source.about && "death" in source.about)) return "overview";
  if (source.takesMeasure("cpu") || source.takesMeasure("wall")) return "flame";
  if (source.takesMeasure("alloc") || source.takesMeasure("live")) return "memory";
  if (source.origin && source.takesMeasure("goroutines")) return "goroutines";
  return source.takesRole("request") ? "requests" : "events";
}
