// A recording's events as they come: over a WebSocket, or as NDJSON where a proxy
// will not pass one. A stream that drops is resumed after the last line it gave.
//
// Every stream in the page is one of these, and asks the server for heartbeats. So
// silence always means trouble, however quiet the session or narrow the condition.

import { parseTime } from "../model/time.js";
import { ApiError, messageOf, pause } from "./client.js";

/**
 * @typedef {"loading" | "live" | "stalled" | "reconnecting" | "ended" | "gone" | "failed"} StreamPhase
 * - loading: reading what the server had kept.
 * - live: at the present.
 * - stalled: the connection is open, and even the heartbeats are overdue.
 * - reconnecting: the connection broke, or was given up.
 * - ended: all was read.
 * - gone: the server no longer has the recording.
 * - failed: the server refused.
 */

const retryDelaysMs = [100, 500, 1000, 2000];
/** The longest that reading may keep the page from answering input. */
const turnMs = 12;
// Silence is counted in ticks and not by the clock, so that a page which was itself
// too busy to read does not blame the server.
const tickMs = 500;
const stalledTicks = 7;
const giveUpTicks = 16;
/** A proxy may sit on an upgrade without answering it. */
const upgradeTicks = 8;

export class EventStream {
  /** @type {StreamPhase} */
  phase = "loading";
  /** @type {"WebSocket" | "NDJSON" | ""} */
  transport = "";
  /** Why it failed. */
  problem = "";
  /** Why the session ended, if it has. */
  endReason = "";
  /** The seq of the last line. */
  after;
  #follows;
  #caughtUp = false;
  #failures = 0;
  #silentTicks = 0;
  #stop = new AbortController();
  /** Ends the present connection alone. */
  #attempt = new AbortController();
  #client;
  #call;
  #onLines;
  #onHeartbeat;

  /**
   * @param {import("./client.js").Client} client
   * @param {import("./client.js").Call} call With follow=false, it ends at the present.
   * @param {(lines: string[]) => void} onLines
   * @param {(serverTime: number) => void} [onHeartbeat] Called while it is live.
   */
  constructor(client, call, onLines, onHeartbeat) {
    this.#client = client;
    this.#call = call;
    this.#onLines = onLines;
    this.#onHeartbeat = onHeartbeat;
    this.#follows = call.params?.follow !== "false";
    this.after = call.params?.after ?? "";
    const watchdog = setInterval(() => this.#tick(), tickMs);
    /** Settles when the stream has ended, failed or been closed. */
    this.done = this.#run().finally(() => clearInterval(watchdog));
  }

  close() {
    this.#stop.abort();
  }

  get closed() {
    return this.#stop.signal.aborted;
  }

  #tick() {
    this.#silentTicks++;
    if (this.#silentTicks >= stalledTicks && this.phase !== "reconnecting") this.phase = "stalled";
    // A connection that the network has forgotten never closes.
    if (this.#silentTicks >= giveUpTicks) this.#attempt.abort();
  }

  async #run() {
    let trySocket = this.#follows;
    let socketHasWorked = false;
    while (!this.closed) {
      this.#attempt = new AbortController();
      this.#silentTicks = 0;
      this.#caughtUp = false;
      const signal = AbortSignal.any([this.#stop.signal, this.#attempt.signal]);
      try {
        if (trySocket && (await this.#readSocket(signal))) {
          socketHasWorked = true;
        } else {
          signal.throwIfAborted();
          // A browser is not told why an upgrade failed. A plain request either
          // gives the reason, or works, and then WebSockets are what is wrong.
          const response = await this.#client.open(this.#resumed(), signal);
          trySocket = socketHasWorked;
          await this.#readBody(response);
        }
        if (this.endReason || !this.#follows) return this.#end("ended");
      } catch (error) {
        if (error instanceof ApiError && !error.passing) return this.#end(error.gone ? "gone" : "failed", error);
        if (error instanceof SyntaxError) return this.#end("failed", `The stream is not NDJSON: ${error.message}`);
      }
      if (this.closed) return;
      this.phase = "reconnecting";
      await pause(retryDelaysMs[Math.min(this.#failures++, retryDelaysMs.length - 1)]);
    }
  }

  /** @type {(phase: StreamPhase, error?: unknown) => void} */
  #end(phase, error) {
    this.phase = phase;
    this.problem = error ? messageOf(error) : "";
  }

  #resumed() {
    return { ...this.#call, params: { ...this.#call.params, after: this.after, heartbeat: "1s" } };
  }

  /**
   * @param {AbortSignal} signal
   * @returns {Promise<boolean>} Whether it worked, once it is over. A proxy may accept the upgrade and then hang up.
   */
  #readSocket(signal) {
    return new Promise((resolve) => {
      const socket = new WebSocket(this.#client.url(this.#resumed()).replace(/^http/, "ws"));
      let worked = false;
      const end = () => {
        clearInterval(timer);
        signal.removeEventListener("abort", onAbort);
        // A dead peer would keep the close waiting, and what came meanwhile would be read twice.
        socket.onmessage = null;
        socket.close();
        resolve(worked);
      };
      const isOpen = () => socket.readyState === WebSocket.OPEN;
      const timer = setInterval(() => this.#silentTicks >= upgradeTicks && !isOpen() && end(), tickMs);
      // Closing a socket that is still connecting is reported as an error, so that waits for onopen.
      const onAbort = () => isOpen() && end();
      signal.addEventListener("abort", onAbort);
      socket.onopen = () => signal.aborted && end();
      socket.onmessage = ({ data }) => {
        worked = true;
        this.transport = "WebSocket";
        this.#deliver(data);
      };
      socket.onclose = end;
    });
  }

  /** @param {Response} response */
  async #readBody(response) {
    this.transport = "NDJSON";
    const reader = /** @type {ReadableStream<Uint8Array>} */ (response.body).getReader();
    const decoder = new TextDecoder();
    let partial = "";
    let turnEnds = performance.now() + turnMs;
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      // One read can hold megabytes, and awaiting one that is ready does not yield.
      for (let at = 0; at < read.value.length; at += 65536) {
        const text = partial + decoder.decode(read.value.subarray(at, at + 65536), { stream: true });
        const whole = text.lastIndexOf("\n") + 1;
        partial = text.slice(whole);
        this.#deliver(text.slice(0, whole));
        if (performance.now() > turnEnds) {
          await nextTask();
          turnEnds = performance.now() + turnMs;
        }
      }
    }
  }

  /** @param {string} text Whole lines. */
  #deliver(text) {
    if (text === "" || this.closed) return;
    const lines = [];
    let beat = null;
    for (const line of text.split("\n")) {
      if (line.startsWith('{"heartbeat":')) beat = JSON.parse(line);
      else if (line !== "") lines.push(line);
    }
    this.#failures = this.#silentTicks = 0;
    if (beat) this.#caughtUp = this.#follows && beat.caughtUp;
    this.phase = this.#caughtUp ? "live" : "loading";
    if (lines.length > 0) {
      const last = JSON.parse(lines[lines.length - 1]);
      this.after = String(last.seq);
      if (last.provider === "diag" && last.event === "End") this.endReason = last.fields.reason;
      this.#onLines(lines);
    }
    if (beat && this.#caughtUp) this.#onHeartbeat?.(parseTime(beat.heartbeat));
  }
}

/** Lets other tasks run. A timer would do, but a hidden tab gets only one a second. */
function nextTask() {
  return new Promise((resolve) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(null);
  });
}
