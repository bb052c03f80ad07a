// Requests and calls, whoever declared them. The server reserves these names for their fields.

/** @param {Record<string, any>} fields Returns the work's name, as the server's answers give it. */
export function workName({ method, operation, host = "", route, path = "" }) {
  const name = operation || host + (route || path);
  return method ? `${method} ${name}` : name;
}

/** @type {(row: import("./lines.js").Row, event: import("./lines.js").Event) => boolean} */
export function hasFailed({ type }, { fields, error }) {
  return !!error || ((type.role === "request" || type.role === "call") && fields.status >= 500);
}

/** @typedef {import("../api/types.js").Call} Call */
/** @typedef {{first: Call, calls: Call[], durationNs: number, failures: number}} CallGroup */

/**
 * Folds the calls that do the same thing from the same line, even if others come between them.
 * @param {Call[]} calls In order of their start.
 * @returns {CallGroup[]} In order of their first.
 */
export function foldCalls(calls) {
  /** @type {Map<string, CallGroup>} */
  const groups = new Map();
  for (const call of calls) {
    const key = JSON.stringify([call.kind, call.system, call.name, call.at]);
    const group = groups.get(key) ?? { first: call, calls: [], durationNs: 0, failures: 0 };
    groups.set(key, group);
    group.calls.push(call);
    group.durationNs += call.durationNs;
    if (call.failure || (call.status ?? 0) >= 500) group.failures++;
  }
  return [...groups.values()];
}

/** @typedef {import("../api/types.js").Request} Request */
/** @typedef {Request | {name: string, more: number}} RequestRow */

/** A run of one name is folded from this length, to its first few. */
const [crowd, few] = [16, 5];
/** A delay that a person notices. */
const noticedNs = 100e6;

/**
 * Folds each long run of one name that would keep other requests, slow or in flight, out of sight.
 * @param {Request[]} requests
 * @returns {RequestRow[]}
 */
export function foldCrowds(requests) {
  /** @type {RequestRow[]} */
  const rows = [];
  const lastOfNote = requests.findLastIndex(
    (r) => !r.stream && !r.longPoll && (r.inFlight || r.durationNs >= noticedNs),
  );
  for (let from = 0, to = 0; from < requests.length; from = to) {
    const { name } = requests[from];
    while (requests[to]?.name === name) to++;
    const folds = to - from >= crowd && to <= lastOfNote;
    rows.push(...requests.slice(from, folds ? from + few : to));
    if (folds) rows.push({ name, more: to - from - few });
  }
  return rows;
}
