// The profile that a flame graph shows, as the server sums it.

import { scaledBaseline, wallBaseline } from "../model/compare.js";
import { profileOf } from "../model/flamedata.js";
import { decodeRange, rangeParams } from "../model/time.js";
import { changeDetector } from "../ui/dom.js";

/** @typedef {import("../app.js").App} App */
/** @typedef {import("../model/samples.js").Profile} Profile */
/** @typedef {import("../model/flamedata.js").FlameData} FlameData */

/**
 * @typedef {object} Sum It is a new object whenever it has changed.
 * @property {string} measure
 * @property {FlameData | null} data Null until the server has answered.
 * @property {Profile} profile
 * @property {Profile | null} baseline Scaled as if it had been sampled for as long.
 * @property {boolean} baselineUnsampled
 * @property {string} error
 */

const refreshEveryMs = 1000;
/** Samples reach the recording a little after they were taken. */
const lateMs = 5000;

/** @type {(app: App, measure: string, format: string, range?: import("../model/route.js").Params, idle?: boolean) => import("../api/client.js").Call} */
export function profileCall(
  { source, params, scopeParams },
  measure,
  format,
  range = scopeParams,
  idle = !!params.idle,
) {
  const showIdle = measure === "wall" && idle ? "true" : "";
  return { path: `${source.path}/trace`, params: { format, mode: measure, route: params.route, showIdle, ...range } };
}

/** @param {App} app */
export function profileSummer(app) {
  const { source } = app;
  /** @type {import("../api/remote.js").Remote<FlameData>[]} The scope and the baseline; then both with Idle the other way. */
  const remotes = Array.from({ length: 4 }, () => app.remote({ readsRecording: true }));
  const [scoped] = remotes;
  const [runningChanged, answerChanged] = [changeDetector(), changeDetector()];
  /** @type {Sum} */
  let sum = { measure: "", data: null, profile: new Map(), baseline: null, baselineUnsampled: false, error: "" };

  /** @param {string} measure Returns the answers of as many remotes as are needed. */
  function ask(measure) {
    if (!source.takesMeasure(measure)) return [];
    if (runningChanged(source.running)) for (const remote of remotes) remote.expire();
    const base = decodeRange(app.params.base);
    const settled = !source.running || (base?.to ?? 0) < app.bounds.to - lateMs;
    return remotes.slice(0, base ? (measure === "wall" ? 4 : 2) : 1).map((remote, i) => {
      if (!source.askable) return remote.value?.mode === measure ? remote.value : null;
      const [range, staleMs] =
        i % 2
          ? [rangeParams(base), settled ? Infinity : refreshEveryMs]
          : [app.scopeParams, app.staleMs(refreshEveryMs)];
      return remote.want(profileCall(app, measure, "flame", range, !!app.params.idle === i < 2), staleMs);
    });
  }

  /** @type {(measure: string, answers: (FlameData | null)[]) => Profile | null} */
  function baselineOf(measure, [now, before, otherNow, otherBefore]) {
    if (!now?.sampledNs || !before?.sampledNs) return null;
    if (measure !== "wall") return scaledBaseline([now, before]);
    if (!otherNow?.sampledNs || !otherBefore?.sampledNs) return null;
    return app.params.idle
      ? wallBaseline([otherNow, otherBefore], [now, before], true)
      : wallBaseline([now, before], [otherNow, otherBefore], false);
  }

  return {
    /** @param {string} measure */
    update(measure) {
      const answers = ask(measure);
      const [data = null, before, otherNow, otherBefore] = answers;
      const error = answers.length > 0 ? scoped.error : "";
      if (!answerChanged(measure, error, data, before, otherNow, otherBefore)) return sum;
      sum = {
        measure,
        data,
        profile: data ? profileOf(data) : new Map(),
        baseline: baselineOf(measure, answers),
        baselineUnsampled: !!before && !before.sampledNs,
        error,
      };
      return sum;
    },
    age: () => app.ageOf(scoped),
    close() {
      for (const remote of remotes) remote.close();
    },
  };
}
