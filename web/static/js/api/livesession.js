// The sessions that the page starts for itself.

import { measures } from "../model/measures.js";
import { formatProviders } from "../model/providers.js";

/** @typedef {import("./client.js").Client} Client */
/** @typedef {import("./types.js").Session} Session */

export const liveName = "dashboard";
/** @param {string} measure */
export const samplingName = (measure) => `${liveName} ${measure}`;

// The server deletes a session that has had no reader for the idle time, so a closed
// tab leaves none. That time also lets a reload, or a dropped stream, carry on.
const lifetime = { idle: "10s", duration: "1h" };

// With a wildcard, a provider that cannot start leaves a note instead of failing the session.
const builtin = [
  { name: "@request" },
  { name: "@call" },
  ...[
    "@log",
    "go.runtime",
    "go.cpu*",
    "go.sched*",
    "go.heap*",
    "go.goroutines*",
    "go.waits*",
    "go.descriptors*",
    "go.memory*",
  ].map((name) => ({
    name,
    level: "informational",
  })),
];

/**
 * Returns the live session with this id if that still runs, or else starts one.
 * @param {Client} client
 * @param {string} id
 * @param {number} maxProviders
 * @param {AbortSignal} signal
 * @returns {Promise<Session>}
 */
export async function joinOrStartLive(client, id, maxProviders, signal) {
  if (id) {
    /** @type {{sessions: Session[]}} */
    const { sessions } = await client.send({ path: "sessions" }, signal);
    const same = sessions.find((s) => s.id === id && s.name === liveName && s.state === "running");
    if (same) return same;
  }
  /** @type {{providers: import("./types.js").Provider[]}} */
  const { providers } = await client.send({ path: "providers" }, signal);
  // A program's provider that took a reserved name records nothing, and cannot be asked for.
  const own = providers.filter(({ name }) => !/^(|diag|go\..*)$/i.test(name));
  const choices = [...builtin, ...own.map(({ name }) => ({ name: name.replace(/^@/, "*"), level: "informational" }))];
  const params = { name: liveName, providers: formatProviders(choices.slice(0, maxProviders)), ...lifetime };
  return client.send({ method: "POST", path: "sessions", params }, signal);
}

/**
 * It takes requests too, since a download needs them to find the route of a sample.
 * @param {Client} client
 * @param {string} measure
 * @returns {Promise<Session>}
 */
export function startSampling(client, measure) {
  const params = { name: samplingName(measure), providers: `${measures[measure].provider},@request`, ...lifetime };
  // The server lends the runtime's CPU profiler, whose samples have routes, only to a session that ends soon.
  if (measure === "cpu") params.duration = "5m";
  return client.send({ method: "POST", path: "sessions", params }, AbortSignal.timeout(15_000));
}
