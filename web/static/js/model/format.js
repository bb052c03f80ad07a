// Numbers, times and names as people read them.

/** @param {number} n Three significant digits, with no trailing zeros. */
function short(n) {
  return String(Math.abs(n) >= 100 ? Math.round(n) : Number(n.toPrecision(3)));
}

/** @param {number} ns */
export function duration(ns) {
  const size = Math.abs(ns);
  if (size === 0) return "0";
  if (size < 999.5) return `${short(ns)} ns`;
  if (size < 999.5e3) return `${short(ns / 1e3)} µs`;
  if (size < 999.5e6) return `${short(ns / 1e6)} ms`;
  if (size < 120e9) return `${short(ns / 1e9)} s`;
  if (size < 7200e9) return `${short(ns / 60e9)} min`;
  return `${short(ns / 3600e9)} h`;
}

/** @param {number} n */
export function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let unit = 0;
  let value = n;
  for (; Math.abs(value) >= 1024 && unit < units.length - 1; unit++) value /= 1024;
  return `${short(value)} ${units[unit]}`;
}

const grouping = new Intl.NumberFormat("en-US");

/** @param {number | bigint} n Every digit, grouped. */
export function count(n) {
  return grouping.format(n);
}

/**
 * @param {number | bigint} n
 * @param {string} noun One whose plural ends in s.
 */
export function plural(n, noun) {
  return `${count(n)} ${noun}${Number(n) === 1 ? "" : "s"}`;
}

/** @param {number} n */
export function compact(n) {
  const size = Math.abs(n);
  if (size >= 1e9) return `${short(n / 1e9)}G`;
  if (size >= 1e6) return `${short(n / 1e6)}M`;
  if (size >= 1e4) return `${short(n / 1e3)}k`;
  return short(n);
}

/**
 * @param {number} weight
 * @param {string} unit Of a profile, as pprof names it.
 */
export function amount(weight, unit) {
  if (unit === "nanoseconds") return duration(weight);
  return unit === "bytes" ? bytes(Math.round(weight)) : count(Math.round(weight));
}

/** @param {number} share 1 is all. */
export function percent(share) {
  return share > 0 && share < 0.0005 ? "<0.1%" : `${(share * 100).toFixed(1)}%`;
}

/**
 * Formats a measurement. A unit that it does not know is written after the number.
 * @param {number} value
 * @param {string} unit
 */
export function quantity(value, unit) {
  if (!Number.isFinite(value)) return "–";
  if (unit === "ns") return duration(value);
  if (unit === "bytes") return bytes(value);
  if (unit === "bytes/s") return `${bytes(value)}/s`;
  if (unit === "cores") return `${Math.abs(value) < 0.1 ? Number(value.toFixed(3)) : Number(value.toFixed(2))} cores`;
  // A rate over about a second is not known to three digits: 0.998/s is one a second.
  if (unit === "/s" && value < 10) return `${Number(value.toPrecision(2))}/s`;
  if (unit === "%" || unit.startsWith("/")) return compact(value) + unit;
  return `${compact(value)} ${unit}`.trimEnd();
}

/**
 * Local time of day.
 * @param {number} ms Unix milliseconds.
 * @param {boolean} [withMillis]
 */
export function clock(ms, withMillis = false) {
  const d = new Date(ms);
  const text = [d.getHours(), d.getMinutes(), d.getSeconds()].map((n) => String(n).padStart(2, "0")).join(":");
  return withMillis ? `${text}.${String(d.getMilliseconds()).padStart(3, "0")}` : text;
}

/**
 * Local time, with the day unless that is today.
 * @param {string | number} time RFC 3339, or Unix milliseconds.
 */
export function moment(time) {
  const d = new Date(time);
  const today = d.toDateString() === new Date().toDateString();
  return (today ? "" : `${d.toLocaleDateString(undefined, { month: "short", day: "numeric" })} `) + clock(+d);
}

/** @param {string} func Drops the import path: "net/http.(*conn).serve" is "http.(*conn).serve". */
export function shortFunc(func) {
  // A major version is no name: people import "jackc/pgx/v5" as pgx.
  const named = func.replace(/^([^([<\s]*?)\/v\d+\.(?=[^/]*(?:$|[([]))/, "$1.");
  return named.slice(pathLength(named));
}

/** @param {string} func Returns the length of its import path, up to the last slash. */
function pathLength(func) {
  return func.lastIndexOf("/", func.search(/[([<\s]|$/)) + 1;
}

/**
 * Shortens a function's name to so many characters. The package and the receiver
 * go first, since a frame's neighbours and colour hint at those.
 * @param {string} func
 * @param {number} room
 */
export function fitFunc(func, room) {
  const whole = shortFunc(func);
  const name = whole.length <= room ? whole : whole.replace(/^[\w%-]+\.(\([^)]*\)\.)?/, "");
  return name.length <= room ? name : `${name.slice(0, room - 1)}…`;
}

/** @param {string} func */
export function packageOf(func) {
  const dot = func.indexOf(".", pathLength(func));
  return dot < 0 ? func : func.slice(0, dot);
}

/** @param {{file?: string, line?: number}} frame "prices.go:31", or "" for a frame that is not code. */
export function place({ file, line }) {
  return file ? file.slice(file.lastIndexOf("/") + 1) + (line ? `:${line}` : "") : "";
}
