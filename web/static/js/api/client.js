// Calls to the HTTP API.

import { curlCommand } from "../model/curl.js";
import { parseExact } from "../model/json.js";
import { queryString } from "../model/route.js";

/** @typedef {import("../model/curl.js").Call} Call */

/** A refusal by the server, or with status 0, a failure to reach it. */
export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }

  /** Whether the server is away. A proxy then answers 502 to 504. */
  get unreached() {
    return this.status === 0 || (this.status >= 502 && this.status <= 504);
  }

  /** Whether the same call may work later. */
  get passing() {
    return this.unreached || this.status === 429;
  }

  /** Whether what it asked for does not exist, or no longer does. */
  get gone() {
    return this.status === 404 || this.status === 410;
  }
}

const unreached = () => new ApiError(0, "The server cannot be reached. Check that the program is still running.");

export class Client {
  /** Whether curl needs a token. It is set once /info has answered. */
  needsToken = false;

  /**
   * The API is wherever the page is, whatever a proxy did to the path. The URL is
   * built from the origin, since fetch refuses one that holds the credentials
   * that the page may have been opened with.
   * @param {{origin: string, pathname: string}} page
   */
  constructor({ origin, pathname }) {
    this.base = origin + pathname.replace(/\/(index\.html)?$/, "").concat("/");
  }

  /** @param {Call} call */
  url({ path, params = {} }) {
    return this.base + path + queryString(params);
  }

  /** @param {Call} call */
  curl(call) {
    return curlCommand(this.base, call, this.needsToken);
  }

  /**
   * Returns the response, or throws an ApiError that says why there is none.
   * @param {Call} call
   * @param {AbortSignal} [signal]
   */
  async open(call, signal) {
    const { method = "GET", path, params = {}, headers } = call;
    const body = method === "POST" ? new URLSearchParams(queryString(params)) : undefined;
    let response;
    try {
      response = await fetch(body ? this.base + path : this.url(call), {
        method,
        headers,
        body,
        signal,
        cache: "no-store",
      });
    } catch {
      throw unreached();
    }
    if (!response.ok) throw new ApiError(response.status, await reason(response));
    return response;
  }

  /**
   * @param {Call} call
   * @param {AbortSignal} [signal]
   * @returns {Promise<any>} The answer's JSON, or null if it is empty.
   */
  async send(call, signal) {
    const text = await this.text(call, signal);
    return text ? parseExact(text) : null;
  }

  /**
   * @param {Call} call
   * @param {AbortSignal} [signal]
   */
  async text(call, signal) {
    const response = await this.open(call, signal);
    return response.text().catch(() => Promise.reject(unreached()));
  }
}

/** @param {Response} response */
async function reason(response) {
  const text = await response.text().catch(() => "");
  const type = response.headers.get("Content-Type") ?? "";
  if (type.includes("problem+json")) return String(JSON.parse(text).detail);
  if (type.startsWith("text/plain") && text) return text.trim();
  return `The server answered ${response.status} ${response.statusText}.`;
}

/** @param {unknown} error Returns it as a sentence. */
export function messageOf(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.replace(/^[a-z](?=[a-z]* )/, (c) => c.toUpperCase()).replace(/(?<![.!?])$/, ".");
}

/** @param {number} ms */
export function pause(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}
