// The recording that the page shows: a session, a capture, or a live session of its own.

import { formatProviders, records } from "../model/providers.js";
import { Recording } from "../model/recording.js";
import { messageOf } from "./client.js";
import { EventStream } from "./stream.js";

/** @typedef {import("./types.js").Session} Session */

const [liveName, wallName] = ["dashboard", "dashboard wall"];
export const ownNames = [liveName, wallName];
// The server deletes a session that has had no reader for the idle time, so a closed
// tab leaves none. That time also lets a reload, or a dropped stream, carry on.
const ownSession = { idle: "10s", duration: "1h" };
/** The live session has counters every second, so a gap this long is the program's or the network's. */
const silenceMs = 5000;
const giveUpMs = 8000;

export class Source {
  recording = new Recording();
  /** Where it is in the API, such as "sessions/3". Empty until that is known. */
  path = "";
  /** @type {Session | import("./types.js").Capture | null} As it was when opened. */
  about = null;
  /** Whether a live session was asked for by its id, but is no more. */
  replaced = false;
  wallError = "";
  /** Where the latest wall session is in the API, if there has been one. */
  wallPath = "";
  #error = "";
  #closed = false;
  /** @type {EventStream | null} */
  #stream = null;
  /** @type {Promise<(() => void) | null> | null} Gives the function that ends the wall session. */
  #wall = null;
  #client;

  /**
   * @param {import("./client.js").Client} client
   * @param {import("../model/route.js").SourceName} name
   * @param {number} maxProviders
   */
  constructor(client, name, maxProviders) {
    this.#client = client;
    this.name = name;
    /** Settles once the stream has been started, or cannot be. */
    this.opened = this.#open(maxProviders).catch((error) => {
      this.#error = messageOf(error);
    });
  }

  /** @returns {import("./stream.js").StreamState} */
  get state() {
    return this.#error ? { phase: "failed", reason: this.#error } : (this.#stream?.state ?? { phase: "connecting" });
  }

  /** Whether more may come: from a running session, or from a recording that is still loading. */
  get growing() {
    return this.state.phase !== "ended" && this.state.phase !== "failed";
  }

  /** Whether its end is the present. */
  get live() {
    return (
      this.growing && (this.about ? "state" in this.about && this.about.state === "running" : this.name.kind === "live")
    );
  }

  /** Whether events are overdue on a connection that still looks open. */
  get silent() {
    return this.name.kind === "live" && !!this.#stream && performance.now() - this.#stream.heardAt > silenceMs;
  }

  /** Gives up on a connection that has been silent for long. Call it now and then. */
  watch() {
    if (this.name.kind === "live") this.#stream?.reconnectIfSilent(giveUpMs);
  }

  /** @param {string} provider */
  has(provider) {
    if (provider === "go.wall" && this.name.kind === "live") return true;
    return !this.about || records(this.about.providers, provider);
  }

  /**
   * Wall samples cost the program more than the rest, so the live source takes
   * them only while they are on show, in a session of their own.
   * @param {boolean} wanted
   */
  wantWall(wanted) {
    if (wanted && this.name.kind === "live" && this.growing) {
      this.#wall ??= this.#startWall();
    } else {
      this.#wall?.then((stop) => stop?.());
      this.#wall = null;
    }
  }

  close() {
    this.#closed = true;
    this.#stream?.close();
    this.wantWall(false);
  }

  /** @param {number} maxProviders */
  async #open(maxProviders) {
    const { kind, id } = this.name;
    const about = await (kind === "live" ? this.#openLive(maxProviders) : this.#client.send({ path: `${kind}/${id}` }));
    if (this.#closed) return;
    this.about = about;
    this.replaced = id !== "" && id !== about.id;
    this.path = `${kind === "captures" ? kind : "sessions"}/${about.id}`;
    const params = { follow: about.state === "running" ? "" : "false" };
    this.#stream = new EventStream(this.#client, { path: `${this.path}/events`, params }, (lines) =>
      this.recording.add(lines),
    );
  }

  /**
   * @param {number} maxProviders
   * @returns {Promise<Session>}
   */
  async #openLive(maxProviders) {
    if (this.name.id) {
      /** @type {{sessions: Session[]}} */
      const { sessions } = await this.#client.send({ path: "sessions" });
      const same = sessions.find((s) => s.id === this.name.id && s.name === liveName && s.state === "running");
      if (same) return same;
    }
    /** @type {{providers: import("./types.js").Provider[]}} */
    const { providers } = await this.#client.send({ path: "providers" });
    // With a wildcard, a provider that cannot start leaves a note instead of failing the session.
    const builtin = ["go.runtime", "go.http", "go.log", "go.cpu*", "go.sched*"];
    // A program's provider that took a reserved name records nothing, and cannot be asked for.
    const own = providers.map((p) => p.name).filter((name) => !/^(|diag|go\..*)$/i.test(name));
    const names = [...builtin, ...own].slice(0, maxProviders);
    const list = formatProviders(names.map((name) => ({ name, level: "informational" })));
    return this.#client.send({
      method: "POST",
      path: "sessions",
      params: { name: liveName, providers: list, ...ownSession },
    });
  }

  async #startWall() {
    this.wallError = "";
    try {
      const params = { name: wallName, providers: "go.wall", ...ownSession };
      const path = `sessions/${(await this.#client.send({ method: "POST", path: "sessions", params })).id}`;
      this.wallPath = path;
      const stream = new EventStream(this.#client, { path: `${path}/events` }, this.recording.wallFeed());
      return () => {
        stream.close();
        // Once the stream has let go. Should this fail, the idle time ends the session.
        stream.done.then(() => this.#client.send({ method: "DELETE", path })).catch(() => {});
      };
    } catch (error) {
      this.wallError = messageOf(error);
      return null;
    }
  }
}
