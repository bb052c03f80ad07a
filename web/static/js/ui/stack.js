// Frames and stacks. A stack opens at the program's own frames, and folds the rest.

import { packageOf, place, plural, shortFunc } from "../model/format.js";
import { h } from "./dom.js";

/** @typedef {import("../model/samples.js").Frame} Frame */

/** @param {Frame} frame */
export function sourcePlace(frame) {
  return h("span", { class: "place", title: [frame.file, frame.line].filter(Boolean).join(":") }, place(frame));
}

/** @param {Frame} frame */
export function frameText(frame) {
  return h(
    "span",
    "frame",
    h("span", { class: "code", title: frame.func }, shortFunc(frame.func)),
    " ",
    sourcePlace(frame),
  );
}

/** @param {Frame[]} frames Leaf first. */
export function stackList(frames) {
  /** @type {Frame[][]} Neighbours that are all the program's own, or all not. */
  const runs = [];
  for (const frame of frames) {
    const last = runs.at(-1);
    if (last && !last[0].user === !frame.user) last.push(frame);
    else runs.push([frame]);
  }
  const folds = runs.length > 1;
  return h(
    "div",
    "stack",
    runs.map((run) => (folds && !run[0].user && run.length > 1 ? folded(run) : run.map(frameLine))),
  );
}

/** @param {Frame} frame */
function frameLine(frame) {
  const name = h("span", { class: "func", title: frame.func }, shortFunc(frame.func));
  return h("div", frame.user ? "line own" : "line", name, sourcePlace(frame));
}

/** @param {Frame[]} run */
function folded(run) {
  const packages = [...new Set(run.map((frame) => packageOf(shortFunc(frame.func))))];
  const text = `${plural(run.length, "frame")} in ${packages.slice(0, 4).join(", ")}${packages.length > 4 ? ", …" : ""}`;
  return h("details", "fold", h("summary", null, text), run.map(frameLine));
}
