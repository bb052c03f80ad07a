// A call tree on a canvas, root at the top. It draws what it is given, and tells
// its owner what the user chose; the owner keeps that in the URL.

import { hash } from "../model/calltree.js";
import { duration, isPlumbing, packageOf, percent, shortFunc } from "../model/format.js";
import { hideTooltip, showTooltip, startDrawing } from "./canvas.js";
import { h } from "./dom.js";
import { color, isDark } from "./theme.js";

/** @typedef {import("../model/calltree.js").CallNode} CallNode */
/**
 * @typedef {object} Scene
 * @property {CallNode} zoom The node that fills the width.
 * @property {((name: string) => boolean) | null} matches Others are dimmed.
 * @property {string} selected A function to outline.
 * @property {boolean} comparing Colour by change from the baseline, not by package.
 */

const rowHeight = 20;
/** A frame narrower than this is not drawn, nor what it calls; that bounds the work by the canvas's size. */
const leastWidth = 0.75;
const hues = [15, 130, 155, 180, 205, 230, 280, 305, 335];
/** @type {Map<string, number>} The two packages that every profile has. */
const ownHues = new Map([
  ["main", 62],
  ["runtime", 255],
]);

export class FlameGraph {
  #canvas = h("canvas");
  #extent = h("div");
  #spoken = h("div", { class: "visually-hidden", "aria-live": "polite" });
  /** @type {Scene | null} */
  #scene = null;
  /** @type {{node: CallNode, x: number, width: number}[]} What is on the canvas. */
  #boxes = [];
  /** @type {string | null} The key of the frame that the arrow keys have reached. */
  #cursor = null;
  /** @type {Map<string, {label: string, light: string, dark: string}>} */
  #looks = new Map();
  #onChoose;

  /** @param {(node: CallNode) => void} onChoose */
  constructor(onChoose) {
    this.#onChoose = onChoose;
    const label = "Flame graph. Arrow keys move between frames, and Enter zooms.";
    this.el = h("div", { class: "flame", tabindex: 0, role: "application", "aria-label": label });
    this.el.append(this.#canvas, this.#extent, this.#spoken);
    this.el.addEventListener("scroll", () => this.draw());
    this.el.addEventListener("keydown", (e) => this.#key(e));
    this.el.addEventListener("focus", () => this.draw());
    this.el.addEventListener("blur", () => {
      hideTooltip();
      this.draw();
    });
    this.#canvas.addEventListener("pointerleave", hideTooltip);
    this.#canvas.addEventListener("pointermove", (e) => {
      const node = this.#nodeAt(e);
      this.#canvas.style.cursor = node ? "pointer" : "";
      if (node) showTooltip(e, this.#describe(node));
      else hideTooltip();
    });
    this.#canvas.addEventListener("click", (e) => {
      const node = this.#nodeAt(e);
      if (!node) return;
      this.#cursor = node.key;
      hideTooltip();
      onChoose(node);
    });
  }

  /** @param {Scene} scene */
  show(scene) {
    this.#scene = scene;
    this.draw();
  }

  draw() {
    const scene = this.#scene;
    if (!scene) return;
    const { ctx, width, height } = startDrawing(this.#canvas, 11.5);
    const top = this.el.scrollTop;
    const depth = this.#layOut(scene.zoom, width, top, top + height);
    this.#extent.style.height = `${Math.max((depth + 1) * rowHeight - height, 0)}px`;

    const dark = isDark();
    const letterWidth = ctx.measureText("runtime.(*mallocgc)").width / 19;
    const cursor = this.el.matches(":focus-visible") ? this.#cursorNode(scene) : null;
    ctx.strokeStyle = color("text");
    ctx.lineWidth = 1.5;
    for (const { node, x, width: w } of this.#boxes) {
      const y = node.depth * rowHeight - top;
      const look = this.#look(node.name);
      const dimmed = scene.matches !== null && !(node.parent && scene.matches(node.name));
      if (dimmed || !node.parent) ctx.fillStyle = color("frame-plain");
      else if (scene.matches) ctx.fillStyle = color("frame-match");
      else if (scene.comparing) ctx.fillStyle = changeColor(node, dark);
      else ctx.fillStyle = dark ? look.dark : look.light;
      ctx.globalAlpha = node.depth < scene.zoom.depth ? 0.5 : 1;
      ctx.fillRect(x, y, w > 3 ? w - 1 : w, rowHeight - 1);
      ctx.globalAlpha = 1;
      if (cursor ? node === cursor : node.name === scene.selected) {
        ctx.strokeRect(x + 0.75, y + 0.75, Math.max(w - 2.5, 0), rowHeight - 2.5);
      }
      const room = Math.floor((w - 10) / letterWidth);
      if (room < 4) continue;
      const label = node.parent ? look.label : `all · ${duration(node.total)}`;
      ctx.fillStyle = color(dimmed ? "muted" : "text");
      ctx.fillText(label.length > room ? `${label.slice(0, room - 1)}…` : label, x + 5, y + rowHeight / 2, w - 8);
    }
  }

  /**
   * Finds the frames between two heights, and returns the depth of the whole graph.
   * @type {(zoom: CallNode, width: number, top: number, bottom: number) => number}
   */
  #layOut(zoom, width, top, bottom) {
    this.#boxes = [];
    let deepest = 0;
    /** @type {(node: CallNode, x: number, w: number) => void} */
    const put = (node, x, w) => {
      deepest = Math.max(deepest, node.depth);
      const y = node.depth * rowHeight;
      if (y + rowHeight > top && y < bottom) this.#boxes.push({ node, x, width: w });
    };
    const scale = width / zoom.total;
    /** @type {(node: CallNode, x: number) => void} */
    const descend = (node, x) => {
      put(node, x, node.total * scale);
      let left = x;
      for (const child of node.children) {
        if (child.total * scale >= leastWidth) descend(child, left);
        left += child.total * scale;
      }
    };
    for (let above = zoom.parent; above; above = above.parent) put(above, 0, width);
    if (zoom.total > 0) descend(zoom, 0);
    return deepest;
  }

  /** @param {string} name A package has one hue. Plumbing is paler, so the program's own code stands out. */
  #look(name) {
    let look = this.#looks.get(name);
    if (!look) {
      const pkg = packageOf(name);
      const hue = ownHues.get(pkg) ?? hues[hash(pkg) % hues.length];
      const chroma = isPlumbing(name) || name.startsWith("[") ? 0.035 : 0.11;
      const shade = (hash(name) % 5) * 0.008;
      look = {
        label: shortFunc(name),
        light: `oklch(${(chroma < 0.1 ? 0.88 : 0.83) + shade} ${chroma} ${hue})`,
        dark: `oklch(${(chroma < 0.1 ? 0.34 : 0.46) + shade} ${chroma * 0.9} ${hue})`,
      };
      this.#looks.set(name, look);
    }
    return look;
  }

  /** @param {MouseEvent} e */
  #nodeAt({ offsetX, offsetY }) {
    const depth = Math.floor((offsetY + this.el.scrollTop) / rowHeight);
    return this.#boxes.find((b) => b.node.depth === depth && offsetX >= b.x && offsetX < b.x + b.width)?.node;
  }

  /** @param {CallNode} node */
  #describe(node) {
    const all = rootOf(node).total;
    /** @type {(label: string, ns: number) => HTMLElement[]} */
    const row = (label, ns) => [h("dt", null, label), h("dd", null, `${duration(ns)} · ${percent(ns / all)}`)];
    return [
      h("strong", "code", node.name),
      h(
        "dl",
        "facts",
        row("Total", node.total),
        row("Self", node.self),
        this.#scene?.comparing && row("Baseline", node.base),
      ),
    ];
  }

  /** @param {Scene} scene */
  #cursorNode({ zoom }) {
    return (this.#cursor !== null && rootOf(zoom).find(this.#cursor)) || zoom;
  }

  /** @param {KeyboardEvent} e */
  #key(e) {
    if (!this.#scene || e.altKey || e.metaKey) return;
    const { zoom } = this.#scene;
    const node = this.#cursorNode(this.#scene);
    if (e.key === "Enter") {
      this.#onChoose(node);
      return;
    }
    const siblings = node.depth > zoom.depth ? (node.parent?.present ?? []) : [];
    const below = node.depth < zoom.depth ? [ancestorAt(zoom, node.depth + 1)] : node.present;
    /** @type {Record<string, CallNode | null | undefined>} */
    const moves = {
      ArrowUp: node.parent,
      ArrowDown: below.toSorted((a, b) => b.total - a.total)[0],
      ArrowLeft: siblings[siblings.indexOf(node) - 1],
      ArrowRight: siblings[siblings.indexOf(node) + 1],
    };
    if (!(e.key in moves)) return;
    e.preventDefault();
    const next = moves[e.key] ?? node;
    this.#cursor = next.key;
    const y = next.depth * rowHeight;
    this.el.scrollTop = Math.min(y, Math.max(this.el.scrollTop, y + rowHeight - this.el.clientHeight));
    this.draw();
    this.#spoken.textContent = `${next.name}, ${percent(next.total / rootOf(next).total)}`;
    const { left, top } = this.el.getBoundingClientRect();
    const x = this.#boxes.find((b) => b.node === next)?.x ?? 0;
    showTooltip({ clientX: left + x, clientY: top + y - this.el.scrollTop + 6 }, this.#describe(next));
  }
}

/**
 * @param {CallNode} node
 * @param {number} depth
 * @returns {CallNode}
 */
function ancestorAt(node, depth) {
  return node.parent && node.depth > depth ? ancestorAt(node.parent, depth) : node;
}

/** @param {CallNode} node */
function rootOf(node) {
  return ancestorAt(node, 0);
}

/**
 * Red for more time than in the baseline, blue for less.
 * @param {CallNode} node
 * @param {boolean} dark
 */
function changeColor({ total, base }, dark) {
  const strength = Math.round((10 * Math.abs(total - base)) / Math.max(total, base)) / 10;
  const lightness = dark ? 0.33 + 0.15 * strength : 0.92 - 0.15 * strength;
  return `oklch(${lightness} ${0.13 * strength} ${total > base ? 25 : 250})`;
}
