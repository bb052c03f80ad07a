// Where a table's events come from: the page's own log, or a stream from the server. The server
// judges conditions, has the samples, and has the events that the page has let go of or never read.

import { EventLog } from "../model/eventlog.js";
import { LineReader } from "../model/lines.js";
import { gapLine } from "../model/recording.js";
import { rangeParams } from "../model/time.js";
import { changeDetector } from "../ui/dom.js";

/** @typedef {import("../app.js").App} App */

// Of a large recording, the table has the first rows of its range, up to either of these.
const mostRows = 50_000;
const mostChars = 20e6;

/** The parameters that may pick out older events. */
const filters = ["type", "level", "q", "failed", "activity", "earlier"];

/** @param {App["source"]} source Returns the providers whose samples it takes. */
export function sampleProviders(source) {
  return source.info?.taken.filter(({ measures }) => measures?.length).map(({ provider }) => provider) ?? [];
}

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
  let unread = false;
  const [scopeChanged, askChanged, sessionChanged, filtersChanged] = Array.from({ length: 4 }, changeDetector);

  /** Whether the type that was chosen may be of samples. */
  function wantsSamples() {
    const { type = "" } = app.params;
    return sampleProviders(source).some((provider) => type === provider || type.startsWith(`${provider}/`));
  }

  /** Whether the table needs events from before those that the page has read. Its newest rows do not. */
  function wantsUnread() {
    const fixed = fixedRange(app);
    if ((fixed ?? app.scope).from > recording.logFrom) return false;
    return !!fixed || [...filters, "event"].some((key) => app.params[key]);
  }

  function params() {
    const { where, type = "" } = app.params;
    const fixed = fixedRange(app);
    const byType = /^[\w.]+(\/\w+)?$/.test(type) && !/^diag\b/.test(type) && (type.includes("/") ? type : `${type}/*`);
    return {
      where: where || byType || "",
      samples: where || wantsSamples() ? "" : "false",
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
    const { where, samples } = params();
    // Not later on: a flood that pushes the range out of the page must not disturb its reader.
    if (scopeChanged(range, at, last) || source.phase === "loading") {
      const { forgotten } = recording.log;
      forgotRange = forgotten > 0 && (fixedRange(app)?.from ?? Infinity) < recording.log.snapshot()(forgotten).when;
    }
    // Nor when a row is clicked, which would fetch the table anew under the pointer.
    if (filtersChanged(range, at, last, recording.logFrom, ...filters.map((key) => app.params[key])))
      unread = wantsUnread();
    const needed = !!source.path && (!!app.params.where || !samples || source.outlined || forgotRange || unread);
    const nextSession = sessionChanged(source.path);
    if (askChanged(needed, needed && where, samples, range, at, last)) {
      fetched?.stream.close();
      fetched = null;
      if (needed) fetchInto(new EventLog());
    } else if (nextSession && fetched && !fixedRange(app)) {
      fetched.stream.close();
      const gap = recording.lastBreak;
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
    /** Whether the scope has older events than the table. */
    hasEarlier: () => !fetched && app.scope.from <= recording.logFrom,
    close: () => fetched?.stream.close(),
  };
}
