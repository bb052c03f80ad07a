// Why a panel is empty, where the reason is the recording's and not the program's.

import { clock } from "../model/format.js";
import { parseTime } from "../model/time.js";

/** @typedef {import("../app.js").App} App */

/**
 * Returns a title and advice if the scope has not been read, or cannot be. Only
 * when this gives null may a panel say that nothing happened.
 * @param {App} app
 * @returns {[string, string?] | null}
 */
export function whyEmpty({ source, selection, scope }) {
  const { recording, phase, about } = source;
  if (phase === "loading") return ["Loading…"];
  if (phase === "stalled" || phase === "reconnecting") {
    if (scope.to >= recording.readTo) return ["Waiting for the program", "Nothing has been heard from it since then."];
  }
  if (recording.gaps.some((gap) => gap.from <= scope.from && gap.to >= scope.to)) {
    return ["Not recorded", "The page had no session then."];
  }
  const oldest = about && "oldest" in about && about.evicted > 0 ? parseTime(about.oldest) : -Infinity;
  if (selection && selection.from < oldest && recording.gaps.length === 0) {
    return [
      "No longer kept",
      `The server has let go of what came before ${clock(oldest)}. A larger retain keeps more.`,
    ];
  }
  const { extent } = recording;
  if (selection && extent && (selection.to < extent.from || selection.from > extent.to)) {
    return ["Outside the recording", `It covers ${clock(extent.from)} to ${clock(extent.to)}. Clear the range.`];
  }
  return null;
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
