// The program that serves the page: whether it answers, and whether it is still the same one.

import { ApiError } from "./client.js";

/** @typedef {import("./types.js").Info} Info */

const checkEveryMs = 3000;
const patienceMs = 6000;
/** With this header, a token that is no longer right comes back as a refusal, where the browser's dialog would hold up the call. */
const call = { path: "info", headers: { "X-Requested-With": "diagpipe" } };

export class Process {
  reachable = true;
  /** Whether it no longer lets the page in, as after its token has changed. */
  refuses = false;
  /** How often it has restarted since the page was opened. */
  restarts = 0;
  /** The pid that it had before the last restart. */
  formerPid = 0;
  #checkedAt = performance.now();
  /** @type {Promise<void> | null} */
  #checking = null;
  #client;

  /**
   * @param {import("./client.js").Client} client
   * @param {Info} info
   */
  constructor(client, info) {
    this.#client = client;
    this.info = info;
  }

  /** Checks if that is due. Call it often. */
  watch() {
    if (performance.now() - this.#checkedAt > checkEveryMs) this.#checking ??= this.check();
  }

  async check() {
    try {
      /** @type {Info} */
      const info = await this.#client.send(call, AbortSignal.timeout(patienceMs));
      // Not the pid, which is the same each time in a container.
      if (info.started !== this.info.started) {
        this.restarts++;
        this.formerPid = this.info.process.pid;
      }
      this.info = info;
      this.reachable = true;
      this.refuses = false;
    } catch (error) {
      this.refuses = error instanceof ApiError && (error.status === 401 || error.status === 403);
      this.reachable = this.refuses;
    }
    this.#checkedAt = performance.now();
    this.#checking = null;
  }
}
