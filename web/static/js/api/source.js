// The recording that the page shows: a session, a capture, or the live process.
//
// The live process is a series of sessions. When one is lost, to a long cut or to a restart,
// the next goes on in the same recording, after a gap.

import { Recording } from "../model/recording.js";
import { parseTime } from "../model/time.js";
import { ApiError, messageOf, pause } from "./client.js";
import { joinOrStartLive } from "./livesession.js";
import { Sampling } from "./sampling.js";
import { EventStream } from "./stream.js";

/** @typedef {import("./types.js").Session | import("./types.js").Capture} About */
/** @typedef {import("./stream.js").StreamPhase | "restarted"} Phase Restarted is gone, along with its process. */

// A finished recording that is past either of these is read as an outline.
const mostBytes = 32 * 2 ** 20;
const mostEvents = 200_000;
const outlineSteps = 1000;
/** Of what a running session has already, only this many events are read. Charts get an outline of the rest. */
const mostReplayed = 300;

const patienceMs = 15_000;
const checkEveryMs = 3000;

export class Source {
  recording = new Recording();
  /** Where it is in the API, such as "sessions/3". Empty until that is known. */
  path = "";
  /** @type {About | null} As it was when opened. */
  about = null;
  /** @type {import("./types.js").RecordingInfo | null} */
  info = null;
  /** @type {Map<string, number>} The sessions that it has been, each with the process's count of restarts then. */
  sessions = new Map();
  /** @type {import("./types.js").RecordingInfo["notes"] | null} How its file is cut or damaged. Null until that is known. */
  flaws = null;
  /** Whether the page has only an outline of it, and must ask the server for events. */
  outlined = false;
  /** Why it failed or is gone. */
  problem = "";
  /** @type {Phase | null} While no stream can say. */
  #phase = "loading";
  /** @type {EventStream | null} */
  #stream = null;
  /** @type {Set<EventStream>} Those that views have opened. */
  #otherStreams = new Set();
  #closed = false;
  #check = new AbortController();
  #checkedAt = performance.now();
  /** Lets #run go on, when it waits for the user. */
  #goOn = () => {};
  /** The process's count of restarts when the session was opened. */
  #restarts;
  #client;
  #process;

  /**
   * @param {import("./client.js").Client} client
   * @param {import("./process.js").Process} process
   * @param {import("../model/route.js").SourceName} name
   */
  constructor(client, process, name) {
    this.#client = client;
    this.#process = process;
    this.#restarts = process.restarts;
    this.name = name;
    /** Only the live source can have samples added. */
    this.sampling = name.kind === "live" ? new Sampling(client) : null;
    this.#run();
  }

  /** @returns {Phase} That of its own stream. */
  get phase() {
    return this.#phase ?? this.#stream?.phase ?? "loading";
  }

  /** @returns {Phase} The same, unless another stream on show is in trouble. */
  get worstPhase() {
    if (this.phase !== "live" && this.phase !== "ended") return this.phase;
    const phases = [...this.#otherStreams].filter((s) => !s.closed).map((s) => s.phase);
    return phases.find((phase) => phase === "stalled" || phase === "reconnecting") ?? this.phase;
  }

  get transport() {
    return this.#stream?.transport ?? "";
  }

  get endReason() {
    return this.#stream?.endReason ?? "";
  }

  /** Whether more may come: from a running session, or from a recording that is still loading. */
  get growing() {
    return ["loading", "live", "stalled", "reconnecting"].includes(this.phase);
  }

  /** Whether its end is the present. */
  get running() {
    return this.growing && (this.about ? isRunning(this.about) : this.name.kind === "live");
  }

  /** Whether the server can be asked about it. */
  get askable() {
    return !!this.path && !["gone", "restarted", "failed"].includes(this.phase);
  }

  /** What it was made from, if providers did not write it: "dump", "trace", "profile" or "pprof". */
  get origin() {
    return this.info?.notes.find(({ subject }) => subject === "origin")?.aspect ?? "";
  }

  /** @param {string} name A provider's. Until the server has said, it may take any. */
  takes(name) {
    return this.info?.taken.some(({ provider }) => provider === name) ?? true;
  }

  /** @param {string} role Until the server has said, it may take any. */
  takesRole(role) {
    return this.info?.taken.some(({ roles }) => roles?.includes(role)) ?? true;
  }

  /** @param {string} measure Whether it is sampled while it is on show. */
  samplesOnShow(measure) {
    return !!this.sampling && (measure === "cpu" || measure === "wall");
  }

  /** @param {string} measure */
  takesMeasure(measure) {
    if (this.samplesOnShow(measure)) return true;
    return this.info?.taken.some(({ measures }) => measures?.includes(measure)) ?? true;
  }

  /**
   * Opens another stream of it, whose trouble then shows as the source's.
   * @param {import("../model/route.js").Params} params
   * @param {(lines: string[]) => void} onLines
   */
  openStream(params, onLines) {
    const stream = new EventStream(this.#client, { path: `${this.path}/events`, params }, onLines);
    this.#otherStreams.add(stream);
    stream.done.then(() => this.#otherStreams.delete(stream));
    return stream;
  }

  /** Notices when a recording that was read to its end is deleted. Call it often. */
  watch() {
    if (this.phase !== "ended" || this.name.kind === "live" || performance.now() - this.#checkedAt < checkEveryMs)
      return;
    this.#checkedAt = performance.now();
    this.#client
      .send({ path: this.path }, AbortSignal.timeout(checkEveryMs))
      .catch((error) => (error instanceof ApiError && error.gone ? this.#markGone(messageOf(error)) : undefined));
  }

  /** Goes on after a failure, or after somebody stopped the live session. What the page holds stays. */
  resume() {
    this.#goOn();
  }

  close() {
    this.#closed = true;
    this.#stream?.close();
    this.#check.abort();
  }

  async #run() {
    while (!this.#closed) {
      try {
        await this.#open();
        await this.#read();
      } catch (error) {
        if (this.#closed) return;
        if (error instanceof ApiError && error.unreached) {
          this.#phase = "reconnecting";
          await pause(1000);
        } else if (error instanceof ApiError && error.gone && this.name.kind !== "live") {
          return this.#markGone(messageOf(error));
        } else {
          await this.#failUntilResumed(messageOf(error));
        }
        continue;
      }
      if (!(await this.#shouldGoOn())) return;
    }
  }

  /** Says, once a stream is over, whether to open another. */
  async #shouldGoOn() {
    const stream = this.#stream;
    if (this.#closed || !stream) return false;
    if (stream.phase === "failed") {
      await this.#failUntilResumed(stream.problem);
    } else if (this.name.kind !== "live") {
      if (stream.phase === "gone" || stream.endReason === "deleted") await this.#markGone(stream.problem);
      return false;
    } else if (["stopped", "deleted", "failed"].includes(stream.endReason)) {
      await this.#untilResumed();
    } else {
      this.#phase = "reconnecting";
      // A tab that nobody looks at does not keep the program recording for ever.
      while (document.hidden && !this.#closed) await pause(500);
    }
    return true;
  }

  /** @param {string} problem */
  async #failUntilResumed(problem) {
    this.#phase = "failed";
    this.problem = problem;
    await this.#untilResumed();
  }

  async #untilResumed() {
    await new Promise((resolve) => {
      this.#goOn = () => resolve(null);
    });
    this.#phase = "loading";
  }

  /** @param {string} problem */
  async #markGone(problem) {
    await this.#process.check();
    this.#phase = this.#process.restarts > this.#restarts ? "restarted" : "gone";
    this.problem = problem;
  }

  async #open() {
    const { kind, id } = this.name;
    const signal = AbortSignal.timeout(patienceMs);
    const before = this.about;
    if (before) await this.#process.check();
    /** @type {About} */
    const about = await (kind === "live"
      ? joinOrStartLive(this.#client, this.#process.info.limits.providers, signal)
      : this.#client.send({ path: `${kind}/${id}` }, signal));
    const path = `${kind === "captures" ? kind : "sessions"}/${about.id}`;
    this.info = await this.#client.send({ path: `${path}/info` }, signal);
    if (before && before.id !== about.id && "started" in about) {
      this.recording.addGap(parseTime(about.started), this.#process.restarts > this.#restarts);
      this.#stream = null;
    }
    this.#restarts = this.#process.restarts;
    this.sessions.set(about.id, this.#restarts);
    Object.assign(this, { about, path });
    const { from, to } = spanOf(about);
    for (const time of [from, to]) if (time > 0) this.recording.reach(time);
    if (kind === "captures") this.#findFlaws();
    else this.flaws = [];
  }

  /** Only a reading to its end shows whether a file is whole, and the views do not wait for that. */
  async #findFlaws() {
    const call = { path: `${this.path}/info`, params: { whole: "true" } };
    while (!this.flaws && !this.#closed) {
      try {
        this.info = await this.#client.send(call, this.#check.signal);
        this.flaws = this.info?.notes.filter((note) => note.subject === "file") ?? [];
      } catch (error) {
        if (error instanceof ApiError && error.passing) await pause(1000);
        else this.flaws = [{ subject: "file", aspect: "damage", text: messageOf(error) }];
      }
    }
  }

  async #read() {
    const { about, recording } = this;
    if (this.#closed || !about) return;
    this.outlined = isLarge(about);
    const { from, to } = spanOf(about);
    const after = this.#stream?.after;
    if (!this.#stream) recording.wholeAfter = isRunning(about) ? Math.max(about.offered - mostReplayed, 0) : 0;
    const params = {
      follow: isRunning(about) ? "" : "false",
      samples: "false",
      step: this.outlined ? `${Math.max(Math.ceil((to - from) / outlineSteps), 10)}ms` : "",
      charts: recording.wholeAfter ? String(recording.wholeAfter) : "",
      after,
    };
    this.#stream = new EventStream(
      this.#client,
      { path: `${this.path}/events`, params },
      (lines) => recording.add(lines),
      (now) => recording.reach(now),
    );
    this.#phase = null;
    await this.#stream.done;
    // Until it is known what comes next.
    if (this.#stream.phase === "gone") this.#phase = "reconnecting";
  }
}

/**
 * @param {About} about
 * @returns {about is import("./types.js").Session & {state: "running"}}
 */
function isRunning(about) {
  return "state" in about && about.state === "running";
}

/** @param {About} about A running session's span ends where it begins. */
function spanOf(about) {
  const [from, to] = "state" in about ? [about.oldest, about.stopped ?? about.oldest] : [about.from, about.to];
  return { from: parseTime(from ?? ""), to: parseTime(to ?? "") };
}

/** @param {About} about */
function isLarge(about) {
  if (!("state" in about)) return about.bytes > mostBytes;
  return !!about.stopped && about.offered - about.dropped - about.evicted > mostEvents;
}
