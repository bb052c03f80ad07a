// JSON that keeps 64-bit integers exact. JSON.parse rounds them to 53 bits.

const longDigits = /\d{16}/;
// Strings are matched too, so that digits inside them are passed over.
const token = /"(?:[^"\\]|\\.)*"|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?/g;
const integer = /^-?\d+$/;
// No string in an event can pose as a number, since its author cannot know this.
const marker = `int${Math.random()}:`;

/**
 * Parses JSON. An integer that a number cannot hold becomes a bigint.
 * @param {string} text
 * @returns {any}
 */
export function parseExact(text) {
  if (!longDigits.test(text)) return JSON.parse(text);
  const marked = text.replace(token, (t) =>
    integer.test(t) && !Number.isSafeInteger(Number(t)) ? `"${marker}${t}"` : t,
  );
  return JSON.parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(marker) ? BigInt(value.slice(marker.length)) : value,
  );
}

/**
 * The inverse of parseExact.
 * @param {unknown} value
 * @param {number} [indent]
 */
export function stringifyExact(value, indent) {
  const text = JSON.stringify(value, (_, v) => (typeof v === "bigint" ? marker + v : v), indent);
  return text.replace(new RegExp(`"${marker}(-?\\d+)"`, "g"), "$1");
}
