// An event on one line.

import { amount, count, duration, place, plural, quantity, shortFunc } from "./format.js";
import { stringifyExact } from "./json.js";
import { eventOf } from "./lines.js";
import { workName } from "./work.js";

/** @typedef {import("./lines.js").Event} Event */

/** @param {unknown} value Strings go unquoted, unless that would hide where they end. */
export function valueText(value) {
  return typeof value === "string" && /^[^\s"]+$/.test(value) ? value : stringifyExact(value);
}

/** @param {import("./lines.js").EventType} type Whether it stands for events that are missing. */
export function isLoss({ name }) {
  return name === "diag/Lost" || name === "diag/Gap";
}

/** @param {Event} loss */
export function lossText({ fields }) {
  if (fields.missingNs !== undefined) {
    return `Nothing was recorded for ${duration(fields.missingNs)}${fields.restarted ? ": the program restarted" : ""}.`;
  }
  const why =
    fields.cause === "dropped"
      ? "the session's buffer was full. Give it a larger buffer, or fewer providers."
      : "the server let them go before they were read. A larger retain keeps more.";
  return `${plural(fields.count, "event")} ${fields.cause}: ${why}`;
}

/** @type {(object: unknown) => string[][]} */
const pairsOf = (object) => Object.entries(object ?? {}).map(([key, value]) => [key, valueText(value).slice(0, 300)]);

/** The fields that a request or a call leads with, or that say nothing on one line. */
const workFields = new Set("route operation method host path status system kind stream traceparent".split(" "));

/**
 * Returns keys and values; a value that speaks for itself has no key. An event
 * with a role leads with what matters in it.
 * @param {import("./lines.js").Row} row
 * @param {Event} event
 * @returns {string[][]}
 */
export function summarize({ type, stack }, { fields: f, durationNs, error, unit = "" }) {
  const ending = [
    ...(durationNs === undefined ? [] : [["took", duration(durationNs)]]),
    ...pairsOf(error && { error }),
  ];
  switch (type.role) {
    case "sample": {
      const at = stack?.frames.find((frame) => !frame.waits);
      return [
        ["", at ? `${shortFunc(at.func)} ${place(at)}` : ""],
        ["weight", amount(Number(Object.values(f)[0]), unit)],
        ...pairsOf(f.state && { state: f.state }),
      ];
    }
    case "request":
    case "call": {
      const own = Object.entries(f).filter(([key, value]) => value && !workFields.has(key));
      return [
        ["", workName(f.path ? { ...f, route: "", operation: "" } : f)],
        ...pairsOf(f.status ? { status: f.status } : null),
        ...ending,
        ...pairsOf(f.system && { system: f.system }),
        ...pairsOf(f.kind && { kind: f.kind }),
        ...pairsOf(Object.fromEntries(own)),
      ];
    }
    case "log":
      return [["", `${f.level} ${f.message}`], ...pairsOf(typeof f.attrs === "object" ? f.attrs : { attrs: f.attrs })];
    case "counters":
      return [
        ["cpu", quantity(known(f.cpu), "cores")],
        ["heap", quantity(known(f.heapBytes), "bytes")],
        ["goroutines", f.goroutines >= 0 ? count(f.goroutines) : "–"],
      ];
  }
  if (type.name === "go.runtime/GC") return [...pairsOf({ cycle: f.cycle }), ["pause", duration(f.pause)]];
  return [...pairsOf(f), ...ending];
}

/** @param {number | undefined} reading One that is not known is negative, or left out. */
function known(reading = -1) {
  return reading >= 0 ? reading : NaN;
}

/** @param {import("./lines.js").Row} row Returns the text that its row in the table shows. */
export function shownText(row) {
  return summarize(row, eventOf(row))
    .map(([key, value]) => (key ? `${key}=${value}` : value))
    .join(" ");
}
