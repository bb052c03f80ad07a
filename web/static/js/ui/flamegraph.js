// A call tree on a canvas, root at the top. It draws what it is given, and tells
// its owner what the user chose. The dashboard and the html format both use it.

import { hash } from "../model/calltree.js";
import { amount, fitFunc, packageOf, percent } from "../model/format.js";
import { hideTooltip, showTooltip, startDrawing } from "./canvas.js";
import { h } from "./dom.js";
import { color, isDark } from "./theme.js";

/** @typedef {import("../model/calltree.js").CallNode} CallNode */
/** @typedef {{node: CallNode, x: number, width: number}} Box */
/**
 * @typedef {object} Scene
 * @property {CallNode} zoom The node that fills the width.
 * @property {((name: string) => boolean) | null} matches Others are dimmed.
 * @property {string} selected A function to outline.
 * @property {string} unit Of the weights, as pprof names it.
 * @property {boolean} comparing Colour by change from the baseline, not by package.
 */

const rowHeight = 20;
/** A frame narrower than this is not drawn, nor what it calls; that bounds the work by the canvas's size. */
const leastWidth = 1;
const hues = [15, 130, 155, 180, 205, 230, 280, 305, 335];
/** @type {Map<string, number>} The packages that nearly every profile has. */
const ownHues = new Map([
  ["main", 62],
  ["runtime", 245],
  ["net/http", 295],
]);

export class FlameGraph {
  #canvas = h("canvas");
  #extent = h("div");
  #spoken = h("div", { class: "visually-hidden", "aria-live": "polite" });
  /** @type {Scene | null} */
  #scene = null;
  /** @type {Box[]} What is on the canvas. */
  #boxes = [];
  /** @type {string | null} The key of the frame that the arrow keys have reached. */
  #cursor = null;
  /** @type {Map<string, {light: string, dark: string}>} By function. */
  #colors = new Map();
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
    const top = Math.round(this.el.scrollTop);
    const depth = this.#layOut(scene.zoom, width, top, top + height);
    this.#extent.style.height = `${Math.max((depth + 1) * rowHeight - height, 0)}px`;

    this.#drawBoxes(ctx, scene, top);
    this.#drawLabels(ctx, scene, top);
  }

  /** @type {(ctx: CanvasRenderingContext2D, scene: Scene, top: number) => void} */
  #drawBoxes(ctx, { zoom, matches, comparing }, top) {
    const dark = isDark();
    /** @param {CallNode} node */
    const fillOf = (node) => {
      if (!node.parent) return color("frame-plain");
      if (matches) return color(matches(node.name) ? "frame-match" : "frame-plain");
      return comparing ? changeColor(node, dark) : this.#colorsOf(node)[dark ? "dark" : "light"];
    };
    // Setting a colour means parsing it, and an edge between pixels means blending, so
    // the boxes go colour by colour, on whole pixels.
    /** @type {Map<string, Box[]>} */
    const byFill = new Map();
    for (const box of this.#boxes) {
      const fill = fillOf(box.node);
      if (!byFill.get(fill)?.push(box)) byFill.set(fill, [box]);
    }
    const ratio = devicePixelRatio;
    for (const [fill, boxes] of byFill) {
      ctx.fillStyle = fill;
      for (const { node, x, width } of boxes) {
        const left = Math.round(x * ratio) / ratio;
        const right = Math.round((x + width - (width > 3 ? 1 : 0)) * ratio) / ratio;
        ctx.fillRect(left, node.depth * rowHeight - top, right - left, rowHeight - 1);
      }
    }
    // The callers of the zoomed frame are not to scale, and are faded to say so.
    Object.assign(ctx, { fillStyle: color("surface"), globalAlpha: 0.5 });
    ctx.fillRect(0, -top, ctx.canvas.width, zoom.depth * rowHeight);
    ctx.globalAlpha = 1;
  }

  /** @type {(ctx: CanvasRenderingContext2D, scene: Scene, top: number) => void} */
  #drawLabels(ctx, scene, top) {
    const letterWidth = ctx.measureText("runtime.(*mallocgc)").width / 19;
    const cursor = this.el.matches(":focus-visible") ? this.#cursorNode(scene) : null;
    Object.assign(ctx, { strokeStyle: color("text"), lineWidth: 1.5 });
    for (const { node, x, width } of this.#boxes) {
      const y = node.depth * rowHeight - top;
      if (cursor ? node === cursor : node.name === scene.selected) {
        ctx.strokeRect(x + 0.75, y + 0.75, Math.max(width - 2.5, 0), rowHeight - 2.5);
      }
      const room = Math.floor((width - 10) / letterWidth);
      if (room < 4) continue;
      const label = node.parent ? fitFunc(node.name, room) : `all · ${amount(node.total, scene.unit)}`;
      ctx.fillStyle = color(scene.matches && !scene.matches(node.name) ? "muted" : "text");
      ctx.fillText(label, x + 5, y + rowHeight / 2, width - 8);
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

  /** @param {CallNode} node */
  #colorsOf({ name, user }) {
    const colors = this.#colors.get(name) ?? packageColors(packageOf(name), user);
    this.#colors.set(name, colors);
    return colors;
  }

  /** @param {MouseEvent} e */
  #nodeAt({ offsetX, offsetY }) {
    const depth = Math.floor((offsetY + this.el.scrollTop) / rowHeight);
    return this.#boxes.find((b) => b.node.depth === depth && offsetX >= b.x && offsetX < b.x + b.width)?.node;
  }

  /** @param {CallNode} node */
  #describe(node) {
    const all = rootOf(node).total;
    const unit = this.#scene?.unit ?? "";
    /** @type {(label: string, weight: number) => HTMLElement[]} */
    const row = (label, weight) => [
      h("dt", null, label),
      h("dd", null, `${amount(weight, unit)} · ${percent(weight / all)}`),
    ];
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
 * Red for more than in the baseline, blue for less.
 * @param {CallNode} node
 * @param {boolean} dark
 */
function changeColor({ total, base }, dark) {
  const strength = Math.round((10 * Math.abs(total - base)) / Math.max(total, base)) / 10;
  const lightness = dark ? 0.33 + 0.15 * strength : 0.92 - 0.15 * strength;
  return `oklch(${lightness} ${0.13 * strength} ${total > base ? 25 : 250})`;
}

/** @type {(pkg: string, user: boolean) => {light: string, dark: string}} The program's own code stands out. */
function packageColors(pkg, user) {
  const hue = ownHues.get(pkg) ?? hues[hash(pkg) % hues.length];
  return user
    ? { light: `oklch(0.84 0.11 ${hue})`, dark: `oklch(0.5 0.11 ${hue})` }
    : { light: `oklch(0.9 0.035 ${hue})`, dark: `oklch(0.35 0.032 ${hue})` };
}
