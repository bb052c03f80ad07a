// The live session. A server has one, which every page finds by its name.

import { formatProviders } from "../model/providers.js";

export const liveName = "dashboard";
/** @param {string} measure */
export const samplingName = (measure) => `${liveName} ${measure}`;

// With no reader it soon rests, and is deleted after the idle time, so a closed tab leaves
// none. That time lets a slow reload, or a look at another recording, come back to it.
const lifetime = { shared: "true", idle: "5m", duration: "1h" };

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
 * @param {import("./client.js").Client} client
 * @param {number} maxProviders
 * @param {AbortSignal} signal
 * @returns {Promise<import("./types.js").Session>}
 */
export async function joinOrStartLive(client, maxProviders, signal) {
  /** @type {{providers: import("./types.js").Provider[]}} */
  const { providers } = await client.send({ path: "providers" }, signal);
  // A program's provider that took a reserved name records nothing, and cannot be asked for.
  const own = providers.filter(({ name }) => !/^(|diag|go\..*)$/i.test(name));
  const choices = [...builtin, ...own.map(({ name }) => ({ name: name.replace(/^@/, "*"), level: "informational" }))];
  const params = { name: liveName, providers: formatProviders(choices.slice(0, maxProviders)), ...lifetime };
  return client.send({ method: "POST", path: "sessions", params }, signal);
}
