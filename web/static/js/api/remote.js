import { parseExact } from "../model/json.js";
import { messageOf } from "./client.js";

/**
 * The latest answer to a GET. Its owner says on every update what it wants, and
 * this fetches only when that has changed or gone stale, one call at a time.
 * @template T
 */
export class Remote {
  /** @type {T | null} */
  value = null;
  error = "";
  #url = "";
  #text = "";
  #answeredAt = 0;
  /** @type {AbortController | null} */
  #pending = null;
  #client;
  #onChange;

  /**
   * @param {import("./client.js").Client} client
   * @param {() => void} onChange
   */
  constructor(client, onChange) {
    this.#client = client;
    this.#onChange = onChange;
  }

  /**
   * @param {import("./client.js").Call} call
   * @param {number} [staleMs]
   */
  want(call, staleMs = Infinity) {
    const url = this.#client.url(call);
    if (url !== this.#url) {
      this.close();
      Object.assign(this, { value: null, error: "" });
    } else if (this.#pending || performance.now() - this.#answeredAt < staleMs) {
      return this.value;
    }
    this.#url = url;
    this.#fetch(call);
    return this.value;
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

  /** @param {import("./client.js").Call} call */
  async #fetch(call) {
    this.#pending = new AbortController();
    const { signal } = this.#pending;
    try {
      const text = await (await this.#client.open(call, signal)).text();
      if (signal.aborted) return;
      // The same answer stays the same object, so that nothing is drawn again for it.
      if (text !== this.#text || !this.value) this.value = parseExact(text);
      this.#text = text;
      this.error = "";
    } catch (error) {
      if (signal.aborted) return;
      this.error = messageOf(error);
    }
    this.#pending = null;
    this.#answeredAt = performance.now();
    this.#onChange();
  }
}
