// The script of the html format: a flame graph on a canvas, with callers on top.

/**
 * @typedef {object} Profile
 * @property {string} title
 * @property {string} summary
 * @property {string} mode
 * @property {string[]} notes
 * @property {string[]} funcs
 * @property {string[]} files
 * @property {number[][]} paths each is a weight, a count of functions shared with the path before, then the rest
 */

/**
 * @typedef {object} Call
 * @property {number} func index in the profile's funcs; -1 for the root
 * @property {number} total
 * @property {number} self
 * @property {number} depth
 * @property {Call | null} parent
 * @property {Map<number, Call> | null} children
 */

/** @typedef {{call: Call, x: number, width: number}} Box */

export {}; // a module, so its names are its own

const ROW = 20;

/** @param {string} id */
const element = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));
const canvas = /** @type {HTMLCanvasElement} */ (document.getElementById("graph"));
const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
/** @type {Profile} */
const profile = JSON.parse(element("profile").textContent ?? "");

let root = buildTree(false);
let zoom = root;
let selected = root;
/** @type {boolean[] | null} which functions the search finds */
let found = null;
/** @type {Box[][]} what is drawn, by depth */
let rows = [];

/** @param {boolean} inverted */
function buildTree(inverted) {
  /** @type {Call} */
  const top = { func: -1, total: 0, self: 0, depth: 0, parent: null, children: null };
  /** @type {number[]} */
  let path = [];
  for (const [weight, shared, ...rest] of profile.paths) {
    path = path.slice(0, shared).concat(rest);
    let call = top;
    call.total += weight;
    for (const func of inverted ? [...path].reverse() : path) {
      call.children ??= new Map();
      const child = call.children.get(func) ?? { func, total: 0, self: 0, depth: call.depth + 1, parent: call, children: null };
      call.children.set(func, child);
      child.total += weight;
      call = child;
      if (inverted && call.depth === 1) call.self += weight;
    }
    if (!inverted) call.self += weight;
  }
  return top;
}

/** @param {Call} call */
const childrenOf = (call) => [...(call.children?.values() ?? [])].sort((a, b) => b.total - a.total);

/** @param {Call} call */
const nameOf = (call) => (call.func < 0 ? "all" : profile.funcs[call.func]);

/** @param {number} weight */
function amount(weight) {
  const share = `${((100 * weight) / (root.total || 1)).toFixed(2)}%`;
  if (profile.mode === "events") return `${weight} events (${share})`;
  const step = Math.min(3, Math.floor(Math.log10(Math.max(1, weight)) / 3));
  return `${Number((weight / 1000 ** step).toPrecision(3))} ${["ns", "µs", "ms", "s"][step]} (${share})`;
}

/**
 * A package has one colour: the runtime and stand-in frames are cool, the rest warm.
 * @param {Call} call
 */
function colour(call) {
  if (found?.[call.func]) return "#d9a6ff";
  if (found || call.func < 0 || call.depth < zoom.depth) return "#ccd1da";
  const pkg = /^(?:[^[(]*\/)?[^.]*/.exec(nameOf(call))?.[0] ?? "";
  let hash = 0;
  for (const c of pkg) hash = (hash * 31 + c.charCodeAt(0)) % 9973;
  const light = 70 + (call.func % 3) * 3;
  if (/^(runtime|internal\/|syscall|\[)/.test(pkg)) return `hsl(${195 + (hash % 25)} 55% ${light + 4}%)`;
  return `hsl(${8 + (hash % 48)} 88% ${light}%)`;
}

function layOut() {
  const width = canvas.clientWidth;
  rows = [];
  for (let call = zoom.parent; call; call = call.parent) rows[call.depth] = [{ call, x: 0, width }];
  const queue = root.total > 0 ? [{ call: zoom, x: 0, width }] : [];
  for (const box of queue) {
    (rows[box.call.depth] ??= []).push(box);
    let x = box.x;
    for (const call of childrenOf(box.call)) {
      const child = { call, x, width: (width * call.total) / zoom.total };
      if (!(child.width >= 0.5)) break;
      queue.push(child);
      x += child.width;
    }
  }
}

function draw() {
  const height = rows.length * ROW;
  const scale = Math.min(devicePixelRatio, 16000 / (height || 1));
  canvas.style.height = `${height}px`;
  canvas.width = canvas.clientWidth * scale;
  canvas.height = height * scale;
  pen.scale(scale, scale);
  pen.font = "12px ui-monospace, monospace";
  pen.textBaseline = "middle";
  const letter = pen.measureText("m").width;
  for (const { call, x, width } of rows.flat()) {
    const y = call.depth * ROW;
    pen.fillStyle = colour(call);
    pen.beginPath();
    pen.roundRect(x, y, Math.max(0.5, width - 1), ROW - 1, 2);
    pen.fill();
    pen.fillStyle = pen.strokeStyle = "#1c2230";
    if (call === selected && call !== root) pen.stroke();
    const room = Math.floor((width - 8) / letter);
    if (room < 3) continue;
    let name = nameOf(call);
    if (name.length > room) name = name.replace(/^[^[(]*\//, "");
    if (name.length > room) name = `${name.slice(0, room - 1)}…`;
    pen.fillText(name, x + 4, y + ROW / 2, width - 8);
  }
  element("reset").disabled = zoom === root;
  element("name").textContent = nameOf(selected);
  element("detail").textContent =
    selected === root
      ? `${amount(root.total)} · click a frame to zoom in, press Escape to zoom out and / to search`
      : `total ${amount(selected.total)} · self ${amount(selected.self)} · ${profile.files[selected.func]}`;
}

/** @param {Call} call */
function zoomTo(call) {
  zoom = selected = call;
  layOut();
  draw();
}

function search() {
  const text = element("search").value;
  /** @param {string} name */
  let matches = (name) => name.toLowerCase().includes(text.toLowerCase());
  if (/^\/.+\/$/.test(text)) {
    try {
      const pattern = new RegExp(text.slice(1, -1), "i");
      matches = (name) => pattern.test(name);
    } catch {
      // Half typed, it is searched for as text.
    }
  }
  found = text ? profile.funcs.map(matches) : null;
  let total = 0;
  const queue = found ? [root] : [];
  for (const call of queue) {
    if (found?.[call.func]) total += call.total;
    else for (const child of call.children?.values() ?? []) queue.push(child);
  }
  element("matched").textContent = found ? `Matched ${amount(total)}` : "";
  draw();
}

/** @param {MouseEvent} e */
const callAt = (e) => rows[Math.floor(e.offsetY / ROW)]?.find((b) => b.x <= e.offsetX && e.offsetX < b.x + b.width)?.call;

/** @param {Call | null | undefined} call */
function select(call) {
  if (!call || call === selected) return;
  selected = call;
  draw();
}

canvas.addEventListener("mousemove", (e) => select(callAt(e)));
canvas.addEventListener("click", (e) => zoomTo(callAt(e) ?? zoom));
canvas.addEventListener("keydown", (e) => {
  const row = rows[selected.depth] ?? [];
  const at = row.findIndex((b) => b.call === selected);
  if (e.key === "Enter") zoomTo(selected);
  else if (e.key === "ArrowUp") select(selected.parent);
  else if (e.key === "ArrowDown") select(rows[selected.depth + 1]?.find((b) => b.call.parent === selected)?.call);
  else if (e.key === "ArrowLeft") select(row[at - 1]?.call);
  else if (e.key === "ArrowRight") select(row[at + 1]?.call);
  else return;
  e.preventDefault();
});
addEventListener("keydown", (e) => {
  if (e.target === element("search")) return;
  if (e.key === "Escape") zoomTo(root);
  if (e.key === "/") {
    e.preventDefault();
    element("search").focus();
  }
});
addEventListener("resize", () => zoomTo(zoom));
element("reset").addEventListener("click", () => zoomTo(root));
element("search").addEventListener("input", search);
element("invert").addEventListener("change", () => {
  root = buildTree(element("invert").checked);
  zoomTo(root);
});

document.title = element("title").textContent = profile.title;
element("summary").textContent = profile.summary;
for (const note of profile.notes) {
  element("notes").appendChild(document.createElement("li")).textContent = note;
}
zoomTo(root);
