// The providers parameter: Name[:keywords[:level[:key=value;key=value]]], with commas between.

/**
 * @typedef {object} Choice
 * @property {string} name
 * @property {bigint | string} [keywords] 0 or none means all.
 * @property {string} [level] None means verbose.
 * @property {Record<string, string>} [arguments]
 */

/** @param {Choice[]} choices Returns the shortest text that says them. */
export function formatProviders(choices) {
  return choices
    .map(({ name, keywords = 0n, level, arguments: args = {} }) => {
      const pairs = Object.entries(args).flatMap(([key, value]) => (value ? [`${key}=${value}`] : []));
      const parts = [
        namePattern(name),
        BigInt(keywords) ? hex(BigInt(keywords)) : "",
        level === "verbose" ? "" : (level ?? ""),
        pairs.join(";"),
      ];
      return parts.join(":").replace(/:+$/, "");
    })
    .join(",");
}

/** @param {string} name A program may declare a name that the grammar cannot spell. A wildcard stands in for what it cannot. */
function namePattern(name) {
  return name.replace(/[,:;="[\]{}\p{Cc}]|^\s|\s$/gu, "*");
}

/** @param {bigint} mask */
export function hex(mask) {
  return `0x${mask.toString(16)}`;
}

/** @param {bigint} mask Returns the numbers of its set bits. */
export function bitsOf(mask) {
  return Array.from({ length: 64 }, (_, i) => i).filter((i) => (mask >> BigInt(i)) & 1n);
}

/**
 * Whether a session's providers name this one.
 * @param {string | Choice[]} providers
 * @param {string} name
 */
export function records(providers, name) {
  const patterns =
    typeof providers === "string" ? providers.split(",").map((p) => p.split(":")[0]) : providers.map((p) => p.name);
  return patterns.some((pattern) => {
    const parts = pattern.trim().split("*");
    return new RegExp(`^${parts.map((p) => p.replace(/\W/g, "\\$&")).join(".*")}$`, "i").test(name);
  });
}
