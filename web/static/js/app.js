// The page's state. The URL is the one place where choices are kept: a control
// calls go, and every view then reads what it needs from params.

import { Process } from "./api/process.js";
import { Remote } from "./api/remote.js";
import { Source } from "./api/source.js";
import { formatRoute, parseRoute, parseSource } from "./model/route.js";
import { decodeRange, rangeParams } from "./model/time.js";

/** @typedef {import("./model/route.js").Params} Params */
/** @typedef {import("./model/time.js").Range} Range */

/**
 * @typedef {object} View
 * @property {HTMLElement} el
 * @property {() => void} update Called a few times a second, and whenever the URL, the size or the theme changes.
 * @property {() => void} [close]
 */

/** The parameters that hold from one view to the next. */
const lasting = ["src", "range", "last", "at", "mode"];
/** The route filter holds only between the views that show it. */
const routeViews = ["flame", "requests"];
/** The parameters that mean something only within one recording. */
export const noRecordingParams = Object.fromEntries(
  ["range", "base", "at", "window", "request", "activity", "event", "zoom"].map((key) => [key, ""]),
);

export class App {
  /** Brings the page up to date. */
  refresh = () => {};
  /** @type {Source | null} */
  #source = null;
  /** Whether the URL has named a live session that the page never saw, and that is no more. */
  linkEnded = false;
  #firstFile;

  /**
   * @param {import("./api/client.js").Client} client
   * @param {import("./api/types.js").Info} info
   * @param {string} [firstFile] On files, the id of the recording to show when the URL names none.
   */
  constructor(client, info, firstFile = "none") {
    this.client = client;
    this.process = new Process(client, info);
    /** Whether diagpipe view serves the page, with no running program behind it. */
    this.onFiles = !!info.view;
    this.#firstFile = firstFile;
    this.route = this.#parse(location.hash);
    addEventListener("popstate", () => {
      this.route = this.#parse(location.hash);
      this.refresh();
    });
  }

  get info() {
    return this.process.info;
  }

  get params() {
    return this.route.params;
  }

  /** @param {string} hash */
  #parse(hash) {
    const route = parseRoute(hash);
    if (!routeViews.includes(route.view)) delete route.params.route;
    if (this.onFiles && parseSource(route.params.src).kind !== "captures")
      route.params.src = `captures/${this.#firstFile}`;
    return route;
  }

  /**
   * @param {Params} changes An empty value removes its key.
   * @param {string} [view] With "", the recording's first.
   */
  href(changes, view = this.route.view) {
    /** @param {string} key */
    const holds = (key) =>
      view === this.route.view || lasting.includes(key) || (key === "route" && routeViews.includes(view));
    const kept = Object.entries(this.params).filter(([key]) => holds(key));
    return formatRoute({ view, params: { ...Object.fromEntries(kept), ...changes } });
  }

  /**
   * @param {Params} changes
   * @param {{view?: string, replace?: boolean}} [options] Replace is for steps too small for Back, such as a key typed.
   */
  go(changes, options) {
    this.setUrl(changes, options);
    this.refresh();
  }

  /** @type {App["go"]} The same, from within an update. */
  setUrl(changes, { view, replace } = {}) {
    const hash = this.href(changes, view);
    this.route = this.#parse(hash);
    try {
      // A bare fragment, since the page's own URL may hold credentials that location does not show.
      if (hash !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", hash);
    } catch {
      // Browsers limit how often a page may do this. The next change puts the URL right.
    }
  }

  /** @template T */
  remote({ readsRecording = false } = {}) {
    return /** @type {Remote<T>} */ (new Remote(this.client, () => this.refresh(), readsRecording));
  }

  /** The recording that the URL names. Asking for it is what opens it. */
  get source() {
    this.#releaseOtherSource();
    this.#source ??= new Source(this.client, this.process, parseSource(this.params.src));
    return this.#source;
  }

  #releaseOtherSource() {
    const { kind, id } = parseSource(this.params.src);
    const open = this.#source?.name;
    if (open?.kind === kind && (kind === "live" || open.id === id)) return;
    this.#source?.close();
    this.#source = null;
  }

  /**
   * Does what keeps the process and the source up to date, whatever the view. Call it on every update.
   * @param {boolean} showsSamples
   */
  tend(showsSamples) {
    this.#releaseOtherSource();
    const source = this.#source;
    if (!document.hidden) {
      this.process.watch();
      source?.watch();
    }
    if (!source?.sampling || !source.about) return;
    const shown = showsSamples && !document.hidden && source.phase === "live";
    source.sampling.want(source.path, shown ? (this.params.mode === "wall" ? "wall" : "cpu") : "");
    this.#nameLiveSession(source, source.about.id);
  }

  /**
   * There is one live session whatever the URL says. Its id there tells which one the rest of the URL is about.
   * @param {Source} source
   * @param {string} id
   */
  #nameLiveSession({ sessions }, id) {
    const named = parseSource(this.params.src).id;
    if (named === id) return;
    /** @type {Params} */
    let stale = {};
    if (named && !sessions.has(named)) {
      this.linkEnded = true;
      stale = noRecordingParams;
    } else if (named) {
      // Another session gives the same numbers to other events, and another process to other requests.
      stale = sessions.get(named) === sessions.get(id) ? { event: "" } : { event: "", request: "", activity: "" };
    }
    this.setUrl({ ...stale, src: `live/${id}` }, { replace: true });
  }

  /** The moment at which the page was paused, or 0. */
  get pausedAt() {
    return /^\d{1,14}$/.test(this.params.at ?? "") ? Number(this.params.at) : 0;
  }

  /**
   * Returns how long the server's answer about the scope stays good.
   * @param {number} whileMoving
   */
  staleMs(whileMoving) {
    const { source } = this;
    // Work is recorded when it ends, so a range still gains some for a while after it is over.
    const over = (this.selection?.to ?? (this.pausedAt || Infinity)) < (source.recording.extent?.to ?? 0) - 10_000;
    return source.running && !over ? whileMoving : Infinity;
  }

  /** @param {{value: unknown, age: number}} answer Returns its age in words, if it may be out of date by now. */
  ageOf({ value, age }) {
    return value && this.staleMs(0) === 0 && age > 4000 ? `as of ${Math.round(age / 1000)} s ago` : "";
  }

  togglePause() {
    if (this.pausedAt || this.source.running) this.go({ at: this.pausedAt ? "" : String(Math.ceil(this.bounds.to)) });
  }

  /** @returns {Range} All that is recorded, up to the pause. Times are the server's, whose clock may differ from ours. */
  get bounds() {
    const { from, to } = this.source.recording.extent ?? { from: Date.now() - 1, to: Date.now() };
    const end = this.pausedAt || to;
    return { from: Math.min(from, end - 1), to: end };
  }

  /** How far back the views reach, in seconds. */
  get lastSeconds() {
    const seconds = Number(this.params.last ?? (this.source.name.kind === "live" ? 300 : 0));
    return seconds > 0 ? seconds : Infinity;
  }

  /** @returns {Range} What the charts span. A young live recording grows in from the right. */
  get window() {
    const { from, to } = this.bounds;
    const length = Math.max(to - from, this.source.running ? 15_000 : 100);
    return { from: to - Math.min(length, this.lastSeconds * 1000), to };
  }

  /** The range that the user dragged. */
  get selection() {
    return decodeRange(this.params.range);
  }

  /** @returns {Range} What the flame graph, the requests and the events are of. */
  get scope() {
    const { from, to } = this.bounds;
    return this.selection ?? { from: Math.max(from, to - this.lastSeconds * 1000), to };
  }

  /** @returns {Params} The scope for the API, in a form that holds still while time moves. */
  get scopeParams() {
    return this.selection ? rangeParams(this.selection) : this.windowParams;
  }

  /** An analysis reads all of the span that it is about, so a live one is about a minute unless the user chose. */
  get #recent() {
    return this.source.running && !this.selection && this.params.last === undefined;
  }

  /** @returns {Params} The same for an analysis. */
  get recentParams() {
    return { ...this.scopeParams, ...(this.#recent && { last: "60s" }) };
  }

  /** Says so, where that is less than the scope. */
  get recentText() {
    if (!this.#recent) return "";
    return this.pausedAt ? "in the minute before the pause" : "in the last minute";
  }

  /** @returns {Params} The same for the window. */
  get windowParams() {
    const to = this.pausedAt ? rangeParams(this.bounds).to : "";
    return { to, last: this.lastSeconds < Infinity ? `${this.lastSeconds}s` : "" };
  }
}
