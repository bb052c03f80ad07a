// A recording's events as they come: over a WebSocket, or as NDJSON where a proxy
// will not pass one. A stream that drops is resumed after the last line it gave.

import { ApiError, messageOf } from "./client.js";

/**
 * @typedef {object} StreamState
 * @property {"connecting" | "open" | "retrying" | "ended" | "failed"} phase
 * @property {"WebSocket" | "NDJSON"} [transport]
 * @property {string} [reason] Why it failed.
 */

/** A proxy may sit on an upgrade without answering it. */
const upgradeTimeoutMs = 4000;
const retryDelaysMs = [100, 500, 1000, 2000, 3000];
/** The longest that reading may keep the page from answering input. */
const turnMs = 12;

export class EventStream {
  /** @type {StreamState} */
  state = { phase: "connecting" };
  /** When it last gave a line, by performance.now. */
  heardAt = performance.now();
  #after = "";
  #sawEnd = false;
  #failures = 0;
  #stop = new AbortController();
  /** Ends the present connection alone. */
  #attempt = new AbortController();
  #attemptedAt = 0;
  #client;
  #call;
  #onLines;

  /**
   * @param {import("./client.js").Client} client
   * @param {import("./client.js").Call} call With follow=false, it ends at the present.
   * @param {(lines: string[]) => void} onLines
   */
  constructor(client, call, onLines) {
    this.#client = client;
    this.#call = call;
    this.#onLines = onLines;
    /** Settles when the stream has ended, failed or been closed. */
    this.done = this.#run();
  }

  close() {
    this.#stop.abort();
  }

  /**
   * Replaces a connection that has given nothing for so long. One that the network has forgotten never closes.
   * @param {number} ms
   */
  reconnectIfSilent(ms) {
    if (performance.now() - Math.max(this.heardAt, this.#attemptedAt) > ms) this.#attempt.abort();
  }

  async #run() {
    const follows = this.#call.params?.follow !== "false";
    let useSocket = follows;
    while (!this.#stop.signal.aborted) {
      this.#attempt = new AbortController();
      this.#attemptedAt = performance.now();
      const signal = AbortSignal.any([this.#stop.signal, this.#attempt.signal]);
      try {
        if (!useSocket || !(await this.#readSocket(signal))) {
          signal.throwIfAborted();
          // A browser is not told why an upgrade failed. A plain request either
          // gives the reason, or works, and then WebSockets are what is wrong.
          const response = await this.#client.open(this.#resumed(), signal);
          useSocket = false;
          await this.#readBody(response);
        }
        if (this.#sawEnd || !follows) {
          this.state = { phase: "ended" };
          return;
        }
      } catch (error) {
        if (error instanceof ApiError && !error.passing) {
          this.state = { phase: "failed", reason: messageOf(error) };
          return;
        }
        if (error instanceof SyntaxError) {
          this.state = { phase: "failed", reason: `The stream is not NDJSON: ${error.message}.` };
          return;
        }
      }
      this.state = { phase: "retrying" };
      await pause(retryDelaysMs[Math.min(this.#failures++, retryDelaysMs.length - 1)]);
    }
  }

  #resumed() {
    return { ...this.#call, params: { ...this.#call.params, after: this.#after } };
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
        clearTimeout(timer);
        signal.removeEventListener("abort", onAbort);
        // A dead peer would keep the close waiting, and what came meanwhile would be read twice.
        socket.onmessage = null;
        socket.close();
        resolve(worked);
      };
      const isOpen = () => socket.readyState === WebSocket.OPEN;
      const timer = setTimeout(() => {
        if (isOpen()) worked = true;
        else end();
      }, upgradeTimeoutMs);
      // Closing a socket that is still connecting is reported as an error, so that waits for onopen.
      const onAbort = () => isOpen() && end();
      signal.addEventListener("abort", onAbort);
      socket.onopen = () => {
        if (signal.aborted) end();
        else this.state = { phase: "open", transport: "WebSocket" };
      };
      socket.onmessage = ({ data }) => {
        worked = true;
        this.#deliver(data);
      };
      socket.onclose = end;
    });
  }

  /** @param {Response} response */
  async #readBody(response) {
    this.state = { phase: "open", transport: "NDJSON" };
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
    const lines = text.split("\n").filter((line) => line !== "");
    if (lines.length === 0 || this.#stop.signal.aborted) return;
    const last = JSON.parse(lines[lines.length - 1]);
    this.#after = String(last.seq);
    this.#sawEnd = last.provider === "diag" && last.event === "End";
    this.#failures = 0;
    this.heardAt = performance.now();
    this.#onLines(lines);
  }
}

/** @param {number} ms */
function pause(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** Lets other tasks run. A timer would do, but a hidden tab gets only one a second. */
function nextTask() {
  return new Promise((resolve) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(null);
  });
}
