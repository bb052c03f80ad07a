// Why a panel is empty, where the reason is the recording's and not the program's.

import { clock } from "../model/format.js";
import { parseTime } from "../model/time.js";

/** @typedef {import("../app.js").App} App */

/** @param {import("../model/recording.js").Gap} gap Says what the server lacks because of a gap between sessions. */
export function breakText({ to, restarted }) {
  const cause = restarted ? "The program restarted" : "The recording was broken off, and began again";
  return `${cause} at ${clock(to)}, and the server has nothing from before.`;
}

/**
 * Returns a title and advice if the server has none of the scope, so that its answer would mislead.
 * @param {App} app
 * @returns {[string, string] | null}
 */
export function whyUnanswered({ source, selection, scope }) {
  const { gaps, lastBreak, extent } = source.recording;
  const gap = gaps.find(({ from, to }) => from <= scope.from && to >= scope.to);
  if (gap && !gap.frozen) return ["Not recorded", "The page had no session then."];
  if (lastBreak && scope.to <= lastBreak.to) return ["No longer kept", breakText(lastBreak)];
  if (selection && extent && source.phase !== "loading" && (selection.to < extent.from || selection.from > extent.to)) {
    return (
      whyEvicted(source, selection) ?? [
        "Outside the recording",
        `It covers ${clock(extent.from)} to ${clock(extent.to)}. Clear the range.`,
      ]
    );
  }
  return null;
}

/** @type {(source: App["source"], selection: App["selection"]) => [string, string] | null} */
function whyEvicted({ about }, selection) {
  const oldest = about && "oldest" in about && about.evicted > 0 ? parseTime(about.oldest) : -Infinity;
  if (!selection || selection.from >= oldest) return null;
  return ["No longer kept", `The server has let go of what came before ${clock(oldest)}. A larger retain keeps more.`];
}

/**
 * Returns a title and advice if some of the scope has not been read, or cannot be. Only
 * when this gives null may a panel say that nothing happened.
 * @param {App} app
 * @returns {[string, string?] | null}
 */
export function whyEmpty(app) {
  const { source, selection, scope } = app;
  const { recording, phase } = source;
  if (phase === "loading") return ["Loading…"];
  if (phase === "stalled" || phase === "reconnecting") {
    if (scope.to >= recording.readTo) return ["Waiting for the program", "Nothing has been heard from it since then."];
  }
  const known = whyUnanswered(app) ?? whyEvicted(source, selection);
  if (known) return known;
  const { lastBreak, gaps } = recording;
  if (lastBreak && scope.from < lastBreak.to) return [`None since ${clock(lastBreak.to)}`, breakText(lastBreak)];
  const frozen = gaps.some((gap) => gap.frozen && gap.from <= scope.from && gap.to >= scope.to);
  return frozen ? ["The program did not run", "It was frozen, or starved of CPU, for all of this range."] : null;
}

/** @type {Record<string, string>} */
const originNames = {
  dump: "This goroutine dump",
  trace: "This execution trace",
  profile: "This profile",
  pprof: "What net/http/pprof gave",
};

const ownRecording = "a recording of a program that imports diagpipe";

/** @type {Record<string, string>} By a provider or a role: what else has its evidence. */
const otherSources = {
  "go.cpu": "A CPU profile, as from /debug/pprof/profile, has them",
  "go.wall": "An execution trace, as from /debug/pprof/trace, has them",
  "go.heap": "A heap profile, as from /debug/pprof/heap, has them",
  "go.goroutines": "A goroutine dump, as from /debug/pprof/goroutine?debug=2, has them",
  "go.runtime": "An execution trace, as from /debug/pprof/trace, has some",
  "@request": "An execution trace, as from /debug/pprof/trace, has them",
};

/** @type {(app: App, what: string) => string} The advice for a recording that was made without a provider. */
export function lacking({ onFiles, source }, what) {
  if (originNames[source.origin]) {
    const remedy = otherSources[what]
      ? `${otherSources[what]}, and so has ${ownRecording}`
      : `It takes ${ownRecording}`;
    return `${originNames[source.origin]} has none. ${remedy}, made with ${what}.`;
  }
  const remedy = onFiles ? "Record again with it." : "Switch to the live one, or start a session that includes it.";
  return `This recording was made without ${what}. ${remedy}`;
}
