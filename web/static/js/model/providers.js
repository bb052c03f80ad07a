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

/** @param {string} value Returns why it cannot be the value of a provider's argument, or "". */
export function argumentProblem(value) {
  const separator = /[,;]/.exec(value);
  return separator ? `it takes one value, with no "${separator[0]}" in it.` : "";
}
