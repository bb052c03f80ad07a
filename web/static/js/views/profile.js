// The sum of the samples that a flame graph shows.
//
// The page adds up the samples that it has streamed, so that a live graph costs the program no
// more reading; the browser tests hold those sums to the server's. It asks the server for what it
// has not streamed: the samples of a large recording, and measures that are levels.

import { profileOf } from "../model/flamedata.js";
import { measures } from "../model/measures.js";
import { decodeRange, rangeParams } from "../model/time.js";
import { changeDetector } from "../ui/dom.js";

/** @typedef {import("../app.js").App} App */
/** @typedef {import("../model/samples.js").Profile} Profile */
/** @typedef {import("../api/remote.js").Remote<import("../model/flamedata.js").FlameData>} RemoteFlame */

/**
 * @typedef {object} Sum It is a new object whenever it has changed.
 * @property {string} measure
 * @property {Profile} profile
 * @property {Profile | null} baseline Scaled as if it had been sampled for as long.
 * @property {number} count Of samples.
 * @property {number} hiddenIdle
 * @property {boolean} [cut] The page has let the oldest samples go.
 * @property {boolean} [pending] The server has not answered yet.
 * @property {string} [error]
 */

const recomputeEveryMs = 1000;

/** @type {(app: App, measure: string) => import("../model/route.js").Params} The API's parameters for the filters on show. */
export function profileParams({ params }, measure) {
  return { mode: measure, route: params.route, showIdle: measure === "wall" && params.idle ? "true" : "" };
}

/** @param {App} app */
export function profileSummer(app) {
  const { source } = app;
  const { recording } = source;
  /** @type {RemoteFlame[]} */
  const [scoped, based] = [app.remote({ readsRecording: true }), app.remote()];
  const [askChanged, dataChanged, sumChanged, answerChanged] = Array.from({ length: 4 }, changeDetector);
  let summedAt = 0;
  /** @type {Sum} */
  let sum = { measure: "", profile: new Map(), baseline: null, count: 0, hiddenIdle: 0 };

  /** @param {string} measure Returns the baseline's range and its scale, if it was sampled. */
  function comparison(measure) {
    const range = decodeRange(app.params.base);
    const baseMs = range ? recording.sampledMs(measure, range) : 0;
    return range && baseMs > 0 ? { range, scale: recording.sampledMs(measure, app.scope) / baseMs } : null;
  }

  /** @param {string} measure */
  function sumInPage(measure) {
    const { route, idle, base, range, last, at } = app.params;
    const { scope } = app;
    const samples = recording.samples(measure);
    const asked = askChanged(measure, route, idle, base, range, last, at, source.phase) || sum.measure !== measure;
    if (!asked && sum.count > 0 && performance.now() - summedAt < recomputeEveryMs) return;
    if (!dataChanged(samples.version, scope.from) && !asked) return;
    summedAt = performance.now();
    const options = { route, showIdle: !!idle };
    const next = samples.sum(scope, options);
    // Samples that fall outside the scope change nothing, unless they are the baseline's.
    if (!sumChanged(next.count, next.hiddenIdle, scope.from, base && samples.version) && !asked) return;
    const other = comparison(measure);
    const baseline = other && samples.sum(other.range, { ...options, scale: other.scale }).profile;
    sum = { measure, ...next, baseline, cut: samples.keptFrom > scope.from };
  }

  /** @param {string} measure */
  function askServer(measure) {
    /** @param {import("../model/route.js").Params} range */
    const call = (range) => ({
      path: `${source.path}/trace`,
      params: { format: "flame", ...profileParams(app, measure), ...range },
    });
    const other = comparison(measure);
    const data = source.askable ? scoped.want(call(app.scopeParams), app.staleMs(3000)) : scoped.value;
    const before = other && source.askable ? based.want(call(rangeParams(other.range))) : null;
    if (!answerChanged(data, before, scoped.error) && sum.measure === measure) return;
    sum = {
      measure,
      profile: data ? profileOf(data) : new Map(),
      baseline: before && profileOf(before, other?.scale),
      count: data?.count ?? 0,
      hiddenIdle: data?.idle ?? 0,
      pending: !data && !scoped.error,
      error: scoped.error,
    };
  }

  return {
    /** @param {string} measure */
    update(measure) {
      if ((source.outlined || measures[measure].level) && source.takesMeasure(measure)) askServer(measure);
      else sumInPage(measure);
      return sum;
    },
    close() {
      scoped.close();
      based.close();
    },
  };
}
