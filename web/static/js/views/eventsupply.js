// Where a table's events come from: the page's own log, or a stream from the server. The server
// judges conditions, may still hold a range that the page has let go of, and has all the events
// of a recording that the page has only an outline of.

import { EventLog } from "../model/eventlog.js";
import { LineReader } from "../model/lines.js";
import { gapLine } from "../model/recording.js";
import { rangeParams } from "../model/time.js";
import { changeDetector } from "../ui/dom.js";

/** @typedef {import("../app.js").App} App */

// Of a large recording, the table has the first rows of its range, up to either of these.
const mostRows = 50_000;
const mostChars = 20e6;

/**
 * Returns the range that a selection or a pause has fixed. It comes from the URL
 * alone, so it is the same however much of the recording has been read.
 * @param {App} app
 */
export function fixedRange({ selection, pausedAt, lastSeconds }) {
  return selection ?? (pausedAt ? { from: Math.max(pausedAt - lastSeconds * 1000, 0), to: pausedAt } : null);
}

/** @param {App} app */
export function eventSupply(app) {
  const { source } = app;
  const { recording } = source;
  /** @type {{log: EventLog, stream: import("../api/stream.js").EventStream, cutAt: number} | null} */
  let fetched = null;
  let forgotRange = false;
  const [scopeChanged, askChanged, sessionChanged] = Array.from({ length: 3 }, changeDetector);

  function params() {
    const { where, type = "" } = app.params;
    const fixed = fixedRange(app);
    return {
      where: where || (source.outlined && /^[\w.]+\/\w+$/.test(type) && !type.startsWith("diag/") ? type : ""),
      ...(fixed ? rangeParams(fixed) : app.scopeParams),
      follow: fixed || !source.running ? "false" : "",
    };
  }

  /** @param {EventLog} log */
  function fetchInto(log) {
    const reader = new LineReader();
    let chars = 0;
    /** @param {string[]} lines */
    const onLines = (lines) => {
      for (const line of lines) {
        const row = reader.read(line);
        log.add(row);
        chars += line.length;
        if (!source.outlined || (log.end < mostRows && chars < mostChars)) continue;
        next.cutAt = row.when;
        return next.stream.close();
      }
    };
    const next = { log, stream: source.openStream(params(), onLines), cutAt: 0 };
    fetched = next;
  }

  /** Returns the log to show. Call it on every update. */
  function log() {
    const { range, at, last } = app.params;
    const { where } = params();
    // Not later on: a flood that pushes the range out of the page must not disturb its reader.
    if (scopeChanged(range, at, last) || source.phase === "loading") {
      const { forgotten } = recording.log;
      forgotRange = forgotten > 0 && (fixedRange(app)?.from ?? Infinity) < recording.log.snapshot()(forgotten).when;
    }
    const needed = !!source.path && (!!where || source.outlined || forgotRange);
    const nextSession = sessionChanged(source.path);
    if (askChanged(needed, where, range, at, last)) {
      fetched?.stream.close();
      fetched = null;
      if (needed) fetchInto(new EventLog());
    } else if (nextSession && fetched && !fixedRange(app)) {
      fetched.stream.close();
      const gap = recording.gaps.at(-1);
      if (gap) fetched.log.add(recording.reader.read(gapLine(gap)));
      fetchInto(fetched.log);
    }
    return fetched?.log ?? recording.log;
  }

  return {
    log,
    call: () => ({ path: `${source.path}/events`, params: params(), streams: true }),
    loading: () => (fetched ? fetched.stream.phase === "loading" && !fetched.cutAt : source.phase === "loading"),
    refusal: () => (fetched?.stream.phase === "failed" ? fetched.stream.problem : ""),
    /** The time at which the rows stop short, or 0. */
    cutAt: () => fetched?.cutAt ?? 0,
    close: () => fetched?.stream.close(),
  };
}
