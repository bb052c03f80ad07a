// The page's state, as it is written after the # of its URL: "#/flame?mode=wall".
// A fragment needs nothing from the server, so it works under any prefix.

/** @typedef {Record<string, string | undefined>} Params */
/** @typedef {{view: string, params: Params}} Route */

/**
 * @param {string} hash
 * @returns {Route}
 */
export function parseRoute(hash) {
  const [, view, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(hash) ?? [];
  return { view: view ?? "", params: Object.fromEntries(new URLSearchParams(query)) };
}

/** @param {Route} route */
export function formatRoute({ view, params }) {
  return `#/${view}${queryString(params)}`;
}

/** @param {Params} params Returns "?a=1&b=2", without the empty ones, and as legible as is safe. */
export function queryString(params) {
  /** @param {string} text */
  const encode = (text) => encodeURIComponent(text).replace(/%2F|%3A|%2C/g, decodeURIComponent);
  const pairs = Object.entries(params).flatMap(([key, value]) => (value ? [`${encode(key)}=${encode(value)}`] : []));
  return pairs.length ? `?${pairs.join("&")}` : "";
}

/** @typedef {{kind: "live" | "sessions" | "captures", id: string}} SourceName */

/**
 * Reads the src parameter: "sessions/3", "captures/7", or "live/3" for the live
 * session. Anything else is the live session too.
 * @param {string | undefined} text
 * @returns {SourceName}
 */
export function parseSource(text) {
  const match = /^(live|sessions|captures)\/(\w[\w.-]*)$/.exec(text ?? "");
  return match ? { kind: /** @type {SourceName["kind"]} */ (match[1]), id: match[2] } : { kind: "live", id: "" };
}
