// Some routers name the route only after the handler has begun, so its first samples have an
// activity and no route. The route is then known from the request's own event, which may come
// before or after the sample. The server's profiles make the same join.

/** @typedef {import("./samples.js").Sample} Sample */

/** Bounds the activities that are waited for, and each generation of those that have ended. */
const capacity = 50_000;
/** A damaged file may hold a cycle. */
const maxDepth = 64;

export class RouteJoin {
  /** @type {Map<number, Sample[]>} By an activity that is still open. */
  #waiting = new Map();
  /** @type {Map<number, string | number>} A request's route, or another activity's parent. */
  #recent = new Map();
  /** @type {Map<number, string | number>} */
  #older = new Map();

  /**
   * Sets the sample's route, now or when its request ends.
   * @param {Sample} sample
   * @param {number} activity
   */
  add(sample, activity) {
    let at = activity;
    for (let depth = 0; at && depth < maxDepth; depth++) {
      const known = this.#recent.get(at) ?? this.#older.get(at);
      if (typeof known === "string") {
        sample.route = known;
        return;
      }
      if (known === undefined) {
        if (this.#waiting.size >= capacity) this.#waiting.clear();
        if (!this.#waiting.get(at)?.push(sample)) this.#waiting.set(at, [sample]);
        return;
      }
      at = known;
    }
  }

  /**
   * Takes the end of an activity, and says whether a sample was waiting for it.
   * @param {number} activity
   * @param {string | number} routeOrParent
   */
  end(activity, routeOrParent) {
    if (this.#recent.size >= capacity) [this.#recent, this.#older] = [new Map(), this.#recent];
    this.#recent.set(activity, routeOrParent);
    const samples = this.#waiting.get(activity);
    this.#waiting.delete(activity);
    for (const sample of samples ?? []) this.add(sample, activity);
    return !!samples;
  }
}

/** @type {(a: string, b: string) => boolean} Either may leave out the method of "GET /orders". */
export function sameRoute(a, b) {
  return a === b || a.endsWith(` ${b}`) || b.endsWith(` ${a}`);
}
