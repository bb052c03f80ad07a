// The page's state. The URL is the one place where choices are kept: a control
// calls go, and every view then reads what it needs from params.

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
const lasting = ["src", "range", "last", "at", "mode", "route"];
/** Those that mean something only within one recording. */
export const noRecordingParams = { range: "", base: "", at: "", window: "", request: "", event: "", zoom: "" };

export class App {
  route = parseRoute(location.hash);
  /** @type {Source | null} */
  #source = null;
  /** The ids of the live sessions that this page has had. In its history, each stands for the present one. */
  #liveIds = new Set([""]);

  /**
   * @param {import("./api/client.js").Client} client
   * @param {import("./api/types.js").Info} info
   * @param {() => void} refresh Brings the page up to date.
   */
  constructor(client, info, refresh) {
    this.client = client;
    this.info = info;
    this.refresh = refresh;
    addEventListener("popstate", () => {
      this.route = parseRoute(location.hash);
      refresh();
    });
  }

  get params() {
    return this.route.params;
  }

  /**
   * @param {Params} changes An empty value removes its key.
   * @param {string} [view]
   */
  href(changes, view = this.route.view) {
    const kept = Object.entries(this.params).filter(([key]) => view === this.route.view || lasting.includes(key));
    return formatRoute({ view, params: { ...Object.fromEntries(kept), ...changes } });
  }

  /**
   * @param {Params} changes
   * @param {{view?: string, replace?: boolean}} [options] Replace is for steps too small for Back, such as a key typed.
   */
  go(changes, { view, replace } = {}) {
    const hash = this.href(changes, view);
    this.route = parseRoute(hash);
    try {
      // A bare fragment, since the page's own URL may hold credentials that location does not show.
      if (hash !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", hash);
    } catch {
      // Browsers limit how often a page may do this. The next change puts the URL right.
    }
    this.refresh();
  }

  /** @template T */
  remote() {
    return /** @type {Remote<T>} */ (new Remote(this.client, this.refresh));
  }

  /** The recording that the URL names. Asking for it is what opens it. */
  get source() {
    this.releaseOtherSource();
    if (!this.#source) {
      const source = new Source(this.client, parseSource(this.params.src), this.info.limits.providers);
      this.#source = source;
      source.opened.then(() => {
        if (source !== this.#source || source.name.kind !== "live" || !source.path) return;
        const id = source.about?.id ?? "";
        this.#liveIds.add(id).add(source.name.id);
        // With the id in the URL, a reload or a colleague gets this same recording.
        this.go({ src: `live/${id}`, ...(source.replaced && noRecordingParams) }, { replace: true });
      });
    }
    return this.#source;
  }

  /** Closes the source if the URL has come to name another, and returns it if not. */
  releaseOtherSource() {
    const { kind, id } = parseSource(this.params.src);
    const open = this.#source?.name;
    const same = open?.kind === kind && (open.id === id || (kind === "live" && this.#liveIds.has(id)));
    if (!same) this.#closeSource();
    return this.#source;
  }

  /** Tries the source again, or for a live one, starts afresh. */
  reopen() {
    const live = this.source.name.kind === "live";
    this.#closeSource();
    this.go(live ? { src: "", ...noRecordingParams } : {}, { replace: true });
  }

  #closeSource() {
    this.#source?.close();
    this.#source = null;
  }

  /** The moment at which the page was paused, or 0. */
  get pausedAt() {
    return /^\d{1,14}$/.test(this.params.at ?? "") ? Number(this.params.at) : 0;
  }

  /** Whether what is shown moves with time. */
  get moving() {
    return this.source.growing && !this.pausedAt;
  }

  togglePause() {
    if (this.pausedAt || this.source.live) this.go({ at: this.pausedAt ? "" : String(Math.ceil(this.bounds.to)) });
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
    const length = Math.max(to - from, this.source.live ? 15_000 : 100);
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
    if (this.selection) return rangeParams(this.selection);
    const to = this.pausedAt ? rangeParams(this.bounds).to : "";
    return { to, last: this.lastSeconds < Infinity ? `${this.lastSeconds}s` : "" };
  }
}
