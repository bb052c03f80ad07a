// Lines, bars or dots against time, on a canvas.

import { clock, duration, quantity } from "../model/format.js";
import { axisTop, timeTicks } from "../model/scale.js";
import { hideTooltip, showTooltip, startDrawing } from "./canvas.js";
import { changeDetector, h } from "./dom.js";
import { color, isDark } from "./theme.js";

/** @typedef {import("../model/recording.js").Mark} Mark */
/** @typedef {{series: import("../model/series.js").Series, color: string, style?: "area" | "dashed" | "bars"}} Line */

/**
 * @typedef {object} Plot
 * @property {string} unit
 * @property {Line[]} [lines]
 * @property {Mark[]} [marks]
 * @property {"dots" | "stems"} [markStyle] Dots go on a logarithmic scale.
 */

/** @typedef {{ctx: CanvasRenderingContext2D, x: (time: number) => number, y: (value: number) => number, floor: number}} Pen */

const labelHeight = 18;
/** How far the cursor's time spreads to each side. A label there would be cut in two. */
const cursorLabelReach = 45;

export class TimeChart {
  #changed = changeDetector();
  /** @type {{mark: Mark, x: number, y: number | null}[]} */
  #placed = [];
  #axis;
  #labelled;

  /**
   * @param {import("./timeaxis.js").TimeAxis} axis
   * @param {string} title
   * @param {{timeLabels?: boolean, onMark?: (mark: Mark) => void}} [options]
   */
  constructor(axis, title, { timeLabels = true, onMark } = {}) {
    this.#axis = axis;
    this.#labelled = timeLabels;
    const label = `${title} over time. Arrow keys move the cursor, and with Shift select a range.`;
    this.el = h("canvas", { class: "chart", tabindex: 0, role: "application", "aria-label": label });
    axis.attach(this.el, (e) => {
      const mark = this.#markAt(e);
      if (mark) onMark?.(mark);
      return !!(mark && onMark);
    });
    this.el.addEventListener("pointerleave", hideTooltip);
    this.el.addEventListener("pointermove", (e) => {
      const mark = e.buttons ? undefined : this.#markAt(e);
      this.el.style.cursor = mark && onMark ? "pointer" : "";
      if (mark)
        showTooltip(
          e,
          h("strong", null, mark.label),
          h("div", "muted", `${duration(mark.value)} at ${clock(mark.when, true)}`),
        );
      else hideTooltip();
    });
  }

  /**
   * @param {unknown} version Changes when the plot does.
   * @param {() => Plot} makePlot
   */
  draw(version, makePlot) {
    const { window, cursor, selection, baseline, gaps } = this.#axis;
    const ranges = [window, selection, baseline].flatMap((r) => [r?.from, r?.to]);
    if (
      !this.#changed(
        version,
        cursor,
        gaps.length,
        this.el.clientWidth,
        this.el.clientHeight,
        devicePixelRatio,
        isDark(),
        ...ranges,
      )
    )
      return;

    const plot = makePlot();
    const { ctx, width, height } = startDrawing(this.el, 10.5);
    const floor = height - (this.#labelled ? labelHeight : 0) - 1;
    const scale = verticalScale(plot, window);
    /** @type {Pen} */
    const pen = {
      ctx,
      floor,
      x: (time) => ((time - window.from) / (window.to - window.from)) * width,
      y: (value) => floor - scale.share(value) * (floor - 8),
    };
    // From the top down, as many lines as have room for their labels.
    const stride = Math.ceil((scale.grid.length * 26) / floor);
    const grid = scale.grid.toReversed().filter((_, i) => i % stride === 0);
    this.#drawGrid(pen, width, grid);
    for (const line of plot.lines ?? []) (line.style === "bars" ? drawBars : drawLine)(pen, line, window);
    this.#drawMarks(pen, plot);
    for (const gap of gaps) drawGap(pen, gap);
    if (baseline) drawRange(pen, baseline, "muted");
    if (selection) drawRange(pen, selection, "accent");
    if (plot.lines?.some((l) => l.series.times.length) || plot.marks?.length) {
      // A unit that is a word is in the legend, and would cover the data here.
      const unit = /^(ns|bytes|cores|\/s|%)/.test(plot.unit) ? plot.unit : "";
      for (const value of grid) drawLabel(ctx, quantity(value, unit), 2, pen.y(value));
    }
    if (cursor !== null) this.#drawCursor(pen, plot, cursor, width);
  }

  /** @type {(pen: Pen, width: number, values: number[]) => void} */
  #drawGrid({ ctx, x, y, floor }, width, values) {
    ctx.fillStyle = color("grid");
    for (const value of values) ctx.fillRect(0, Math.round(y(value)), width, 1);
    ctx.fillStyle = color("border");
    ctx.fillRect(0, floor, width, 1);
    const { cursor } = this.#axis;
    const { step, times } = timeTicks(this.#axis.window, width / 80);
    for (const time of times) {
      ctx.fillStyle = color("grid");
      ctx.fillRect(Math.round(x(time)), 0, 1, floor);
      const text = clock(time, step < 1000);
      const half = ctx.measureText(text).width / 2;
      ctx.fillStyle = color("muted");
      const underCursor = cursor !== null && Math.abs(x(time) - x(cursor)) < half + cursorLabelReach;
      if (this.#labelled && !underCursor && x(time) > half && x(time) < width - half)
        ctx.fillText(text, x(time) - half, floor + 11);
    }
  }

  /** @type {(pen: Pen, plot: Plot) => void} */
  #drawMarks({ ctx, x, y, floor }, { marks = [], markStyle }) {
    // A mark that would only cover another is left out, which bounds the work by the canvas's size.
    const taken = new Set();
    this.#placed = [];
    for (const mark of marks) {
      const [px, py] = [x(mark.when), Math.min(y(mark.value), floor - 2)];
      const cell = (Math.round(px / 2) * 1000 + Math.round(py / 2)) * (mark.bad ? -1 : 1);
      if (taken.has(cell)) continue;
      taken.add(cell);
      this.#placed.push({ mark, x: px, y: markStyle === "stems" ? null : py });
      ctx.fillStyle = color(mark.bad ? "bad" : markStyle === "stems" ? "series-4" : "series-1");
      ctx.globalAlpha = mark.bad || markStyle === "stems" ? 1 : 0.55;
      if (markStyle === "stems") ctx.fillRect(px - 1, py, 2, floor - py);
      else ctx.fillRect(px - 1.25, py - 1.25, 2.5, 2.5);
    }
    ctx.globalAlpha = 1;
  }

  /** @type {(pen: Pen, plot: Plot, cursor: number, width: number) => void} */
  #drawCursor({ ctx, x, y, floor }, { lines = [] }, cursor, width) {
    ctx.fillStyle = color("muted");
    ctx.fillRect(Math.round(x(cursor)), 0, 1, floor);
    for (const line of lines) {
      const value = line.series.at(cursor);
      if (line.style === "bars" || Number.isNaN(value)) continue;
      ctx.fillStyle = color(line.color);
      ctx.beginPath();
      ctx.arc(x(line.series.times[line.series.nearest(cursor)]), y(value), 3, 0, 2 * Math.PI);
      ctx.fill();
    }
    if (!this.#labelled) return;
    const text = `   ${clock(cursor, true)}   `;
    const size = ctx.measureText(text).width;
    const left = Math.max(0, Math.min(x(cursor) - size / 2, width - size));
    ctx.clearRect(left, floor + 1, size, labelHeight);
    ctx.fillStyle = color("text");
    ctx.fillText(text, left, floor + 11);
  }

  /** @param {MouseEvent} e */
  #markAt({ offsetX, offsetY }) {
    let best;
    let reach = 8;
    for (const { mark, x, y } of this.#placed) {
      const distance = Math.hypot(x - offsetX, (y ?? offsetY) - offsetY);
      if (distance < reach) [best, reach] = [mark, distance];
    }
    return best;
  }
}

/**
 * @param {Plot} plot
 * @param {import("../model/time.js").Range} window
 * @returns {{share: (value: number) => number, grid: number[]}}
 */
function verticalScale({ unit, lines = [], marks = [], markStyle }, window) {
  let [min, max] = [Infinity, 0];
  /** @param {number} value */
  const see = (value) => {
    if (Number.isFinite(value)) [min, max] = [Math.min(min, value), Math.max(max, value)];
  };
  for (const { series } of lines) series.values.slice(...series.span(window)).forEach(see);
  for (const mark of marks) see(mark.value);
  if (markStyle === "dots" && max > 0) {
    const high = Math.ceil(Math.log10(max));
    const low = Math.min(Math.max(Math.floor(Math.log10(min)), 3), high - 1);
    const grid = Array.from({ length: high - low }, (_, i) => 10 ** (low + i + 1));
    return { share: (value) => Math.max(Math.log10(value) - low, 0) / (high - low), grid };
  }
  const [bottom, top] = [min < 0 ? -axisTop(-min, unit) : 0, axisTop(max, unit)];
  return { share: (value) => (value - bottom) / (top - bottom), grid: [bottom < 0 ? 0 : top / 2, top] };
}

/** @type {(pen: Pen, line: Line, window: import("../model/time.js").Range) => void} */
function drawLine({ ctx, x, y }, { series, color: name, style }, window) {
  const [start, end] = series.span(window);
  Object.assign(ctx, {
    strokeStyle: color(name),
    fillStyle: color(name),
    lineWidth: 1.5,
    lineJoin: "round",
    lineCap: "round",
  });
  ctx.setLineDash(style === "dashed" ? [3, 4] : []);
  for (let i = start; i < end; i++) {
    if (!Number.isFinite(series.values[i])) continue;
    const left = x(series.times[i]);
    ctx.beginPath();
    // A step back, so that a lone point has a length to be seen by.
    ctx.moveTo(left - 0.5, y(series.values[i]));
    for (; i < end && Number.isFinite(series.values[i]); i++) ctx.lineTo(x(series.times[i]), y(series.values[i]));
    ctx.stroke();
    if (style !== "area") continue;
    ctx.lineTo(x(series.times[i - 1]), y(0));
    ctx.lineTo(left - 0.5, y(0));
    ctx.globalAlpha = 0.12;
    ctx.fill();
    ctx.globalAlpha = 1;
  }
  ctx.setLineDash([]);
}

/** @type {(pen: Pen, line: Line, window: import("../model/time.js").Range) => void} */
function drawBars({ ctx, x, y, floor }, { series, color: name }, window) {
  const [start, end] = series.span(window);
  ctx.fillStyle = color(name);
  for (let i = start; i + 1 < end; i++) {
    const [left, top] = [x(series.times[i]), y(series.values[i])];
    const width = x(series.times[i + 1]) - left;
    ctx.fillRect(left, top, width > 4 ? width - 1 : width, floor - top);
  }
}

/** @type {(pen: Pen, range: import("../model/time.js").Range, colorName: string) => void} */
function drawRange({ ctx, x, floor }, { from, to }, colorName) {
  ctx.fillStyle = color(colorName);
  ctx.globalAlpha = 0.14;
  ctx.fillRect(x(from), 0, x(to) - x(from), floor);
  ctx.globalAlpha = 1;
  for (const edge of [from, to]) ctx.fillRect(Math.round(x(edge)), 0, 1, floor);
}

/** @type {(pen: Pen, gap: import("./timeaxis.js").TimeAxis["gaps"][0]) => void} */
function drawGap(pen, gap) {
  const { ctx, x, floor } = pen;
  drawRange(pen, gap, "warn");
  const text = gap.restarted ? "restart" : gap.frozen ? "frozen" : "not recorded";
  const spare = x(gap.to) - x(gap.from) - ctx.measureText(text).width;
  if (spare > 8) ctx.fillText(text, x(gap.from) + spare / 2, floor / 2);
}

/** @type {(ctx: CanvasRenderingContext2D, text: string, x: number, y: number) => void} A halo keeps it legible over the data. */
function drawLabel(ctx, text, x, y) {
  Object.assign(ctx, { strokeStyle: color("surface"), fillStyle: color("muted"), lineWidth: 3, lineJoin: "round" });
  ctx.strokeText(text, x, y + 0.5);
  ctx.fillText(text, x, y + 0.5);
}
