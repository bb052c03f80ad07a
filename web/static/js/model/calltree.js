// The tree behind a flame graph.

/** @typedef {import("./samples.js").Profile} Profile */

export class CallNode {
  /** The weight of this call and all that it called. */
  total = 0;
  self = 0;
  depth = 0;
  /** Whether it is the program's own code. */
  user = false;
  /** The total in the baseline of a comparison. */
  base = 0;
  /** @type {CallNode[]} In order of name, so that a frame keeps its place while samples arrive. */
  children = [];

  /**
   * @param {string} name
   * @param {CallNode | null} parent
   */
  constructor(name, parent) {
    this.name = name;
    this.parent = parent;
    if (parent) this.depth = parent.depth + 1;
  }

  /**
   * Returns the child of this name, adding it if need be.
   * @param {string} name
   */
  child(name) {
    const { children } = this;
    let low = 0;
    let high = children.length;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (children[middle].name === name) return children[middle];
      if (children[middle].name < name) low = middle + 1;
      else high = middle;
    }
    const node = new CallNode(name, this);
    children.splice(low, 0, node);
    return node;
  }

  /** The children that the profile itself has, and not just its baseline. */
  get present() {
    return this.children.filter((c) => c.total > 0);
  }

  /** @returns {string} A short name for the path to this node, the same in every tree. */
  get key() {
    return this.parent ? keyOf(this.parent.key, this.name) : "";
  }

  /**
   * @param {string} key
   * @returns {CallNode | null}
   */
  find(key) {
    if (key === "") return this;
    // A key starts with its depth, so no deeper node needs a look.
    const depth = Number.parseInt(key, 10);
    /** @type {[CallNode, string][]} */
    const open = [[this, this.key]];
    for (let next = open.pop(); next; next = open.pop()) {
      const [node, nodeKey] = next;
      if (nodeKey === key) return node;
      if (node.depth < depth) for (const c of node.children) open.push([c, keyOf(nodeKey, c.name)]);
    }
    return null;
  }

  /**
   * The time under this node in stacks that hold a match, each counted once.
   * @param {(name: string) => boolean} matches
   * @returns {number}
   */
  matched(matches) {
    if (this.parent && matches(this.name)) return this.total;
    return this.children.reduce((sum, c) => sum + c.matched(matches), 0);
  }
}

/**
 * @param {string} parentKey
 * @param {string} name
 */
function keyOf(parentKey, name) {
  return `${(Number.parseInt(parentKey, 10) || 0) + 1}.${hash(`${parentKey};${name}`).toString(36)}`;
}

/** @param {string} text 32-bit FNV-1a. */
export function hash(text) {
  let h = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) h = Math.imul(h ^ text.charCodeAt(i), 0x01000193);
  return h >>> 0;
}

/**
 * Returns the index of the frame whose own weight a stack is. Every wait ends in the
 * runtime, so wall time is charged to the function that chose to wait.
 * @param {import("./samples.js").Frame[]} frames
 * @param {boolean} wall
 */
export function leafIndex(frames, wall) {
  let leaf = 0;
  while (wall && leaf < frames.length - 1 && frames[leaf].waits) leaf++;
  return leaf;
}

/**
 * @param {Profile} profile
 * @param {{inverted?: boolean, wall?: boolean, baseline?: Profile | null}} [options] Inverted puts the leaves first.
 */
export function buildTree(profile, { inverted = false, wall = false, baseline = null } = {}) {
  const root = new CallNode("all", null);
  /** @type {(from: Profile, sum: "total" | "base") => void} */
  const add = (from, sum) => {
    for (const [{ frames }, weight] of from) {
      const leaf = leafIndex(frames, wall);
      let node = root;
      node[sum] += weight;
      for (let step = inverted ? leaf : 0; step < frames.length; step++) {
        const i = inverted ? step : frames.length - 1 - step;
        node = node.child(frames[i].func);
        node.user = !!frames[i].user;
        node[sum] += weight;
        if (sum === "total" && i === leaf) node.self += weight;
      }
    }
  };
  add(profile, "total");
  if (baseline) add(baseline, "base");
  return root;
}

/**
 * Makes a test for function names, in any letter case. A query is taken as text,
 * since Go's names are full of punctuation, unless it is written /like|this/.
 * @param {string} query
 * @returns {((name: string) => boolean) | null} Null for no query.
 */
export function nameMatcher(query) {
  if (!query) return null;
  const pattern = textPattern(query);
  /** @type {Map<string, boolean>} */
  const known = new Map();
  return (name) => {
    let found = known.get(name);
    if (found === undefined) {
      found = pattern.test(name);
      known.set(name, found);
    }
    return found;
  };
}

/** @param {string} query Text, or a /regular expression/. */
export function textPattern(query) {
  if (/^\/.+\/$/.test(query)) {
    try {
      return new RegExp(query.slice(1, -1), "i");
    } catch {
      // Half typed: look for it as text.
    }
  }
  return new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
}
