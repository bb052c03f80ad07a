// Samples that the live session gets only while they are on show. Wall samples cost the program
// more than the rest, and CPU samples keep it from its own profiler. The server takes them for as
// long as any page keeps asking, and sums them as the live session's own.

import { ApiError, messageOf } from "./client.js";

/** Well within the 3 s for which one call holds. */
const askEveryMs = 700;

export class Sampling {
  /** The measure on show, or "". */
  measure = "";
  /** Why no samples are being taken, though they are wanted. It stays until retry. */
  problem = "";
  #path = "";
  #askAt = 0;
  #restart = true;
  #client;

  /** @param {import("./client.js").Client} client */
  constructor(client) {
    this.#client = client;
  }

  /**
   * Call it often.
   * @param {string} path Of the live session.
   * @param {string} measure
   */
  want(path, measure) {
    if (path !== this.#path || measure !== this.measure) {
      this.#path = path;
      this.measure = measure;
      this.retry();
    }
    if (measure && !this.problem && performance.now() >= this.#askAt) this.#ask();
  }

  retry() {
    this.problem = "";
    this.#restart = true;
    this.#askAt = 0;
  }

  async #ask() {
    const [path, mode] = [this.#path, this.measure];
    const params = { mode, restart: this.#restart ? "true" : "" };
    this.#askAt = Infinity;
    try {
      await this.#client.send({ method: "POST", path: `${path}/samples`, params }, AbortSignal.timeout(15_000));
      this.#restart = false;
    } catch (error) {
      const current = path === this.#path && mode === this.measure;
      if (current && !(error instanceof ApiError && error.unreached)) this.problem = messageOf(error);
    }
    this.#askAt = Math.min(this.#askAt, performance.now() + askEveryMs);
  }
}
