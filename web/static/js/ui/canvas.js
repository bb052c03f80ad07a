// What the charts and the flame graph share.

import { fill, h } from "./dom.js";

let fontFamily = "";

/**
 * Sizes a canvas for the screen's density and clears it. Drawing is in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} fontSize
 */
export function startDrawing(canvas, fontSize) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const [w, hgt] = [Math.round(width * devicePixelRatio), Math.round(height * devicePixelRatio)];
  if (canvas.width !== w || canvas.height !== hgt) Object.assign(canvas, { width: w, height: hgt });
  const ctx = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  ctx.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  ctx.clearRect(0, 0, width, height);
  fontFamily ||= getComputedStyle(document.body).fontFamily;
  ctx.font = `${fontSize}px ${fontFamily}`;
  ctx.textBaseline = "middle";
  return { ctx, width, height };
}

const tooltip = h("div", { class: "tooltip", role: "tooltip", hidden: true });

/**
 * Shows the page's one tooltip beside a point of the window.
 * @param {{clientX: number, clientY: number}} at
 * @param {...import("./dom.js").Child} content
 */
export function showTooltip({ clientX, clientY }, ...content) {
  if (!tooltip.isConnected) document.body.append(tooltip);
  fill(tooltip, ...content);
  tooltip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const x = Math.max(8, Math.min(clientX + 14, innerWidth - width - 16));
  const y = clientY + height + 24 > innerHeight ? clientY - height - 12 : clientY + 18;
  tooltip.style.translate = `${x}px ${y}px`;
}

export function hideTooltip() {
  tooltip.hidden = true;
}
