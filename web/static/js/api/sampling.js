// Samples that the live source takes only while they are on show, in sessions of their own. Wall
// samples cost the program more than the rest, and CPU samples keep it from its own profiler.
//
// The URL names the latest of those sessions. One that no tab shows any more is stopped and
// kept, so a reload or a second tab reads the same samples, and a curl command finds them.

import { measures } from "../model/measures.js";
import { parseTime } from "../model/time.js";
import { ApiError, messageOf } from "./client.js";
import { samplingName, startSampling } from "./livesession.js";
import { EventStream } from "./stream.js";

/**
 * @typedef {object} Feed One session, as this page reads it.
 * @property {string} id
 * @property {ReturnType<import("../model/recording.js").Recording["feed"]>} sink
 * @property {EventStream | null} stream While it is being read.
 * @property {string} after The seq to read on from.
 * @property {boolean} ours This page started it and has not let go of it, so another's stop is news.
 * @property {boolean} read There is no more to read.
 * @property {boolean} gone
 */

const mostKept = 4;
/** Well within the sessions' idle time. */
const keepEveryMs = 2500;

export class SamplingSessions {
  /** Why no samples are being taken, though they are wanted. It stays until retry. */
  problem = "";
  /** @type {Feed[]} Oldest first. */
  #feeds = [];
  #starting = false;
  #retryAt = 0;
  #keptAt = 0;
  #client;
  #recording;

  /**
   * @param {import("./client.js").Client} client
   * @param {import("../model/recording.js").Recording} recording
   * @param {"cpu" | "wall"} measure It is also the URL's parameter for these sessions.
   */
  constructor(client, recording, measure) {
    this.measure = measure;
    this.#client = client;
    this.#recording = recording;
  }

  /** The sessions that the server still has, for the URL. */
  get ids() {
    return this.#kept.map((feed) => feed.id);
  }

  get #kept() {
    return this.#feeds.filter((feed) => !feed.gone).slice(-mostKept);
  }

  get streams() {
    return this.#feeds.flatMap((feed) => feed.stream ?? []);
  }

  /** @param {import("../model/time.js").Range} range Returns the paths of the sessions that have samples in it. */
  pathsWithin({ from, to }) {
    return this.#kept.filter(({ sink }) => sink.span.from < to && sink.span.to >= from).map((f) => `sessions/${f.id}`);
  }

  /**
   * @param {string[]} ids From the URL.
   * @param {boolean} shown
   * @param {boolean} mayStart
   */
  update(ids, shown, mayStart) {
    for (const id of ids.slice(-mostKept)) if (!this.#feeds.some((feed) => feed.id === id)) this.#add(id, false);
    if (!shown) return this.close();
    for (const feed of this.#feeds) if (!feed.read && !feed.stream) this.#read(feed);
    const free = !this.#starting && !this.problem && performance.now() > this.#retryAt;
    if (mayStart && free && this.#feeds.every((feed) => feed.read)) this.#start();
  }

  retry() {
    this.problem = "";
  }

  /** Stops reading. */
  close() {
    this.problem = "";
    for (const feed of this.#feeds) {
      feed.ours = false;
      if (!feed.stream) continue;
      feed.stream.close();
      feed.after = feed.stream.after;
      feed.stream = null;
      this.#keptAt = 0;
    }
  }

  /** Stops the sessions that nobody reads, and keeps the server from deleting them. Call it every second or so. */
  keep() {
    if (performance.now() - this.#keptAt < keepEveryMs) return;
    this.#keptAt = performance.now();
    for (const feed of this.#kept.filter(({ stream }) => !stream)) {
      this.#keepOne(feed).catch((error) => {
        if (error instanceof ApiError && error.gone) feed.gone = feed.read = true;
      });
    }
  }

  /** @param {Feed} feed */
  async #keepOne(feed) {
    const path = `sessions/${feed.id}`;
    const signal = AbortSignal.timeout(2 * keepEveryMs);
    /** @type {import("./types.js").Session} */
    const { name, state, readers } = await this.#client.send({ path }, signal);
    // A link may name any session, and must not get one stopped that is not the dashboard's.
    if (name !== samplingName(this.measure)) return;
    if (state === "running" && readers === 0 && !feed.stream) {
      await this.#client.send({ method: "POST", path: `${path}/stop` }, signal);
    }
    await this.#client.text({ path: `${path}/events`, params: { follow: "false", last: "1ms" } }, signal);
  }

  /** @type {(id: string, ours: boolean) => void} */
  #add(id, ours) {
    const sink = this.#recording.feed(this.measure);
    this.#feeds.push({ id, ours, sink, stream: null, after: "", read: false, gone: false });
    if (this.measure !== "cpu") return;
    // An idle program gives no CPU samples, so they do not tell when the session began.
    this.#client.send({ path: `sessions/${id}` }).then(
      ({ name, started }) => name === samplingName(this.measure) && sink.reach(parseTime(started)),
      () => {}, // Its stream meets the same trouble, and reports it.
    );
  }

  /** @param {Feed} feed */
  async #read(feed) {
    const { provider, samples } = measures[this.measure];
    const call = { path: `sessions/${feed.id}/events`, params: { where: `${provider}/Sample`, after: feed.after } };
    const stream = new EventStream(this.#client, call, feed.sink.add, feed.sink.reach);
    feed.stream = stream;
    await stream.done;
    if (stream.closed) return;
    feed.stream = null;
    feed.read = true;
    feed.gone = stream.phase !== "ended" || stream.endReason === "deleted";
    if (stream.phase === "failed") this.problem = stream.problem;
    else if (feed.ours && ["stopped", "deleted", "failed"].includes(stream.endReason)) {
      this.problem = `The session that took ${samples} has ended (${stream.endReason}).`;
    }
  }

  async #start() {
    this.#starting = true;
    try {
      this.#add((await startSampling(this.#client, this.measure)).id, true);
    } catch (error) {
      if (!(error instanceof ApiError && error.unreached)) this.problem = messageOf(error);
    }
    this.#retryAt = performance.now() + 1000;
    this.#starting = false;
  }
}
