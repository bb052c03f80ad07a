// Where the process's resident memory is, and on a click, what keeps its heap alive.

import { bytes, clock, percent, plural } from "../model/format.js";
import { changeDetector, fill, h, patch, setText } from "../ui/dom.js";
import { frameText } from "../ui/stack.js";
import { attempts, badge, button, copyButton, isRepeat, notes, shareBar } from "../ui/widgets.js";

/** @typedef {import("../api/types.js").Heap} Heap */

const growthSeconds = "10";

/** The parts of resident memory: the answer's key, its label and its colour. */
const parts = [
  ["liveBytes", "live heap", "series-2"],
  ["garbageBytes", "garbage", "series-3"],
  ["freeBytes", "free, not yet returned", "kind-runnable"],
  ["stackBytes", "stacks", "series-1"],
  ["runtimeBytes", "the runtime", "series-4"],
  ["diagBytes", "diagpipe", "kind-timeout"],
];

/** The parts of the answer's otherBytes, where the system tells them. */
const outsideParts = [
  ["cHeapBytes", "C's heap", "kind-lock"],
  ["mappedFileBytes", "code and mapped files", "kind-unknown"],
  ["anonymousBytes", "anonymous mappings", "kind-gc"],
  ["threadStackBytes", "thread stacks", "kind-network"],
  ["sharedBytes", "shared memory", "kind-running"],
];
const undivided = [["otherBytes", "code and the rest", "kind-unknown"]];

/** @type {{heap: Heap, at: number, started: string} | null} It outlasts the view, since a walk costs the program. */
let lastWalk = null;

/** @param {import("../app.js").App} app */
export function holdersPanel(app) {
  /** @type {import("../api/remote.js").Remote<Heap>} */
  const resident = app.remote();
  const leaving = new AbortController();
  const tries = attempts();
  const [total, breakdown, walked, result] = [
    h("span", "muted summary"),
    h("div", "padded"),
    h("span", "muted summary"),
    h("div", "padded"),
  ];
  const [residentChanged, walkChanged] = [changeDetector(), changeDetector()];
  let doing = "";

  /** @type {(label: string, busyText: string, seconds: string, kind: string) => HTMLElement} */
  function walkButton(label, busyText, seconds, kind) {
    const walk = async () => {
      doing = busyText;
      try {
        const heap = await app.client.send({ path: "heap", params: { format: "json", seconds } }, leaving.signal);
        lastWalk = { heap, at: Date.now(), started: app.info.started };
      } finally {
        doing = "";
      }
    };
    /** @type {HTMLElement} */
    const el = button(label, (e) => isRepeat(e) || doing || tries.run(el, walk), { class: kind });
    return el;
  }

  function update() {
    const now = resident.want({ path: "heap", params: { format: "json", walk: "false" } }, 2000);
    if (residentChanged(now, resident.error)) {
      setText(total, now?.memory.residentBytes ? `${bytes(now.memory.residentBytes)} now` : "");
      const outside = outsideParts.filter(([key]) => now?.memory[key]);
      const shown = [...parts, ...(outside.length ? outside : undivided)];
      const shares = shown.map(([key, label, color]) => ({ size: now?.memory[key] ?? 0, label, color }));
      const sum = shares.reduce((all, { size }) => all + size, 0);
      const overstated = sum > 1.05 * (now?.memory.residentBytes || Infinity);
      const why = overstated && `The parts add up to ${bytes(sum)}, since they count pages that were never touched.`;
      patch(breakdown, resident.error ? h("p", "problem", resident.error) : [shareBar(shares, bytes), notes([why])]);
    }
    const walk = lastWalk?.started === app.info.started ? lastWalk : null;
    setText(walked, doing || (walk ? `as of ${clock(walk.at)}` : ""));
    const advice =
      "A walk reads the heap while the program runs on, and takes about a second of CPU for each million objects.";
    if (walkChanged(walk)) fill(result, tries.el, walk ? holders(walk.heap) : h("p", "muted", advice));
  }

  const el = h(
    "div",
    "column",
    h(
      "section",
      { class: "panel", "aria-label": "Resident memory" },
      h("div", "bar", h("h2", null, "Resident memory"), total),
      breakdown,
    ),
    h(
      "section",
      { class: "panel", "aria-label": "Holders" },
      h(
        "div",
        "bar",
        h("h2", null, "What keeps it alive"),
        walked,
        h("span", "spacer"),
        walkButton("Walk the heap", "Walking…", "", "primary"),
        walkButton(`What grows in ${growthSeconds} s`, `Watching for ${growthSeconds} s…`, growthSeconds, ""),
        copyButton(() => app.client.curl({ path: "heap" }), "Copy the curl command for a walk", "terminal"),
      ),
      result,
    ),
  );
  const close = () => {
    resident.close();
    leaving.abort();
  };
  return { el, update, close };
}

/** @param {Heap} heap */
function holders({ summary, reason, tree, holders: largest, foundBytes, liveBytes, notes: caveats }) {
  const whole = Math.max(foundBytes, ...tree.map((node) => node.bytes), 1);

  /** @type {(node: import("../api/types.js").HeapNode, root: string, open: boolean) => HTMLElement} */
  function branch(node, root, open) {
    // A holder's path leaves out steps that the tree has, so it is known by its ends.
    const site = largest.find(
      (holder) => holder.root === root && (holder.path.at(-1) ?? root) === node.name && holder.objects === node.objects,
    )?.allocatedAt;
    const growth = node.growthBytes ?? 0;
    const row = [
      h("span", { class: "amount", style: { "--share": String(node.bytes / whole) } }, bytes(node.bytes)),
      h("span", node.user ? "code own" : "code", node.name),
      node.guessed && badge("a guess", "warn"),
      growth !== 0 && badge(`${growth > 0 ? "+" : ""}${bytes(growth)}`, growth > 0 ? "bad" : ""),
      node.objects > 0 && h("span", "muted", plural(node.objects, "object")),
      site?.func && h("span", "muted", "allocated in ", frameText(site)),
    ];
    if (!node.children?.length) return h("div", "holder leaf", row);
    // The way to the first holder is open.
    const children = node.children.map((child, i) => branch(child, root, open && i === 0));
    return h("details", { open }, h("summary", "holder", row), children);
  }

  return [
    h("div", "cause", h("p", null, largest[0]?.summary ?? summary)),
    h(
      "div",
      { class: "holders", role: "group", "aria-label": "Tree of holders" },
      tree.map((node, i) => branch(node, node.name, i === 0)),
    ),
    notes([
      reason,
      liveBytes > 0 &&
        `It found ${bytes(foundBytes)}, ${percent(foundBytes / liveBytes)} of the live heap at the last collection.`,
      ...(caveats ?? []),
    ]),
  ];
}
