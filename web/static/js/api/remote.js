import { parseExact } from "../model/json.js";
import { ApiError, messageOf } from "./client.js";

/**
 * A poll that makes the program read a recording rests this many times as long as its answer
 * took. However large the recording, the program then spends about a twentieth of a core on it.
 */
const restFactor = 20;
/** The longest rest, since a slow network or a starved program makes answers slow too. */
const longestRestMs = 30_000;
const retryMs = 2000;

/**
 * The latest answer to a GET. Its owner says on every update what it wants, and
 * this fetches only when that has changed or gone stale, one call at a time.
 * @template T
 */
export class Remote {
  /** @type {T | null} */
  value = null;
  /** Why there is no answer to show. An outage does not count while there is an earlier answer. */
  error = "";
  #url = "";
  #text = "";
  #answeredAt = 0;
  /** How long the last two answers took. One slow answer may be chance, and earns no rest. */
  #tookMs = [0, 0];
  /** Whether the last call failed in a way that may pass. */
  #unreached = false;
  /** Doubles each time that it runs out, so that a slow server is heard in the end. */
  #patienceMs = 15_000;
  /** @type {AbortController | null} */
  #pending = null;
  #client;
  #onChange;
  #readsRecording;

  /**
   * @param {import("./client.js").Client} client
   * @param {() => void} onChange
   * @param {boolean} readsRecording Whether an answer costs the program a reading of a recording.
   */
  constructor(client, onChange, readsRecording) {
    this.#readsRecording = readsRecording;
    this.#client = client;
    this.#onChange = onChange;
  }

  /**
   * @param {import("./client.js").Call} call
   * @param {number} [staleMs] Without it, one answer is enough.
   */
  want(call, staleMs = Infinity) {
    const url = this.#client.url(call);
    const earnedMs = Math.min(Math.min(...this.#tookMs) * restFactor, longestRestMs);
    const restMs = this.#unreached ? retryMs : Math.max(staleMs, this.#readsRecording ? earnedMs : 0);
    if (url !== this.#url) {
      this.close();
      Object.assign(this, { value: null, error: "" });
    } else if (this.#pending || performance.now() - this.#answeredAt < restMs) {
      return this.value;
    }
    this.#url = url;
    this.#fetch(call, staleMs < Infinity);
    return this.value;
  }

  /** How long ago the answer came, in milliseconds. */
  get age() {
    return performance.now() - this.#answeredAt;
  }

  /** Makes the next want fetch anew. */
  expire() {
    this.close();
    this.#answeredAt = -Infinity;
  }

  close() {
    this.#pending?.abort();
    this.#pending = null;
  }

  /**
   * @param {import("./client.js").Call} call
   * @param {boolean} polled If so, a call that hangs must not hold up the next for ever.
   */
  async #fetch(call, polled) {
    this.#pending = new AbortController();
    const { signal } = this.#pending;
    const limit = polled ? AbortSignal.any([signal, AbortSignal.timeout(this.#patienceMs)]) : signal;
    const began = performance.now();
    try {
      const text = await this.#client.text(call, limit);
      if (signal.aborted) return;
      // The same answer stays the same object, so that nothing is drawn again for it.
      if (text !== this.#text || !this.value) this.value = parseExact(text);
      this.#text = text;
      this.#unreached = false;
      this.error = "";
    } catch (error) {
      if (signal.aborted) return;
      if (limit.aborted) this.#patienceMs *= 2;
      this.#unreached = error instanceof ApiError && error.passing;
      this.error = this.#unreached && this.value ? "" : messageOf(error);
    }
    this.#pending = null;
    this.#answeredAt = performance.now();
    this.#tookMs = [this.#tookMs[1], this.#answeredAt - began];
    this.#onChange();
  }
}
