// An event on one line.

import { bytes, count, duration, place, plural, quantity, shortFunc } from "./format.js";
import { stringifyExact } from "./json.js";

/** @typedef {import("./lines.js").Event} Event */

/** @param {unknown} value Strings go unquoted, unless that would hide where they end. */
export function valueText(value) {
  return typeof value === "string" && /^[^\s"]+$/.test(value) ? value : stringifyExact(value);
}

/** @param {Event} lost */
export function lossText({ fields }) {
  const why =
    fields.cause === "dropped"
      ? "the session's buffer was full. Give it a larger buffer, or fewer providers."
      : "the server let them go before they were read. A larger retain keeps more.";
  return `${plural(fields.count, "event")} ${fields.cause}: ${why}`;
}

/** @type {(object: unknown) => string[][]} */
const pairsOf = (object) => Object.entries(object ?? {}).map(([key, value]) => [key, valueText(value).slice(0, 300)]);

/**
 * Returns keys and values; a value that speaks for itself has no key. The
 * built-in events lead with what matters in them.
 * @param {import("./lines.js").Row} row
 * @param {Event} event
 * @returns {string[][]}
 */
export function summarize({ type, stack }, { fields: f, durationNs, error }) {
  const ending = [
    ...(durationNs === undefined ? [] : [["took", duration(durationNs)]]),
    ...pairsOf(error && { error }),
  ];
  if (type.isSample) {
    const leaf = stack?.frames[0];
    return [
      ["", leaf ? `${shortFunc(leaf.func)} ${place(leaf)}` : ""],
      ["weight", duration(f.weight)],
      ...pairsOf(f.state && { state: f.state }),
    ];
  }
  switch (type.name) {
    case "go.http/Request":
    case "go.http/ClientRequest":
      return [["", `${f.method} ${f.host ?? ""}${f.path}`], ["status", String(f.status)], ...ending];
    case "go.log/Log":
      return [["", `${f.level} ${f.message}`], ...pairsOf(typeof f.attrs === "object" ? f.attrs : { attrs: f.attrs })];
    case "go.runtime/Counters":
      return [
        ["cpu", quantity(f.cpu, "cores")],
        ["heap", bytes(f.heapBytes)],
        ["goroutines", count(f.goroutines)],
      ];
    case "go.runtime/GC":
      return [
        ["cycle", String(f.cycle)],
        ["pause", duration(f.pause)],
      ];
  }
  return [...pairsOf(f), ...ending];
}
