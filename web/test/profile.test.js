import assert from "node:assert/strict";
import { test } from "node:test";
import { buildTree, nameMatcher } from "../static/js/model/calltree.js";
import { wallBaseline } from "../static/js/model/compare.js";
import { profileOf } from "../static/js/model/flamedata.js";
import { functionRows, neighbours } from "../static/js/model/functions.js";
import { seeded } from "./seeded.js";

/** @param {string} path Root first, with a line after each colon: "main:1 work:2". */
function stack(path) {
  const frames = path.split(" ").map((f) => ({
    func: f.split(":")[0],
    file: "f.go",
    line: Number(f.split(":")[1] ?? 0),
    user: f.startsWith("my"),
    waits: f.startsWith("runtime."),
  }));
  return { frames: frames.reverse() };
}
const profile = (weights) => new Map(Object.entries(weights).map(([path, weight]) => [stack(path), weight]));
const outline = (node) =>
  `${node.name}=${node.total}${node.present.length ? `(${node.present.map(outline).join(" ")})` : ""}`;

test("a tree, and the same inverted", () => {
  const p = profile({ "main b x": 5, "main a x": 2, main: 1 });
  assert.equal(outline(buildTree(p)), "all=8(main=8(a=2(x=2) b=5(x=5)))");
  assert.equal(outline(buildTree(p, { inverted: true })), "all=8(main=1 x=7(a=2(main=2) b=5(main=5)))");
});

test("frames keep their order and their keys as weights change", () => {
  const [before, after] = [
    { "main b": 9, "main a": 1 },
    { "main a": 90, "main c": 3, "main b": 9 },
  ].map((w) => buildTree(profile(w)));
  assert.deepEqual(
    after.child("main").children.map((c) => c.name),
    ["a", "b", "c"],
  );
  assert.equal(after.find(before.child("main").child("b").key), after.child("main").child("b"));
  assert.equal(before.find(after.child("main").child("c").key), null);
});

test("search counts a stack once, and takes punctuation as text", () => {
  const tree = buildTree(profile({ "main (*T).Walk (*T).Walk": 3, "main other": 7 }));
  assert.deepEqual(
    ["(*t).walk", "/^(other|none)$/", "/(/", "all"].map((q) => tree.matched(nameMatcher(q))),
    [3, 7, 0, 0],
  );
});

test("recursion counts once in the table and among neighbours", () => {
  const p = profile({ "main f:1 f:2 g": 4, "main f:3": 1, "other g": 2 });
  const f = functionRows(p).find((row) => row.name === "f");
  assert.deepEqual([f.self, f.total], [1, 5]);
  const { callers, callees } = neighbours(p, "f");
  assert.deepEqual(
    callers.map((s) => [s.frame.func, s.weight]),
    [["main", 5]],
  );
  assert.deepEqual(
    callees.map((s) => [s.frame.func, s.weight]),
    [["g", 4]],
  );
});

test("a comparison keeps what only the baseline has in the table, and out of the graph", () => {
  const [now, base] = [profile({ "main a": 4 }), profile({ "main a": 1, "main gone": 2 })];
  assert.equal(outline(buildTree(now, { baseline: base })), "all=4(main=4(a=4))");
  assert.deepEqual(Object.fromEntries(functionRows(now, { baseline: base }).map((r) => [r.name, r.change])), {
    a: 3,
    main: 1,
    gone: -2,
  });
});

test("the tree, its inverse and the table agree on random profiles", () => {
  const random = seeded(2);
  for (let round = 0; round < 100; round++) {
    const path = () => Array.from({ length: 1 + random(6) }, () => "abcde"[random(5)]).join(" ");
    const p = new Map(Array.from({ length: 30 }, () => [stack(path()), 1 + random(100)]));
    const [tree, inverse] = [buildTree(p), buildTree(p, { inverted: true })];
    for (const { name, self, total } of functionRows(p)) {
      assert.equal(
        tree.matched((n) => n === name),
        total,
      );
      assert.equal(inverse.child(name).total, self);
      assert.equal(neighbours(p, name).total, total);
    }
  }
});

test("wall time is charged to the function that chose to wait", () => {
  const p = profile({ "main myLock runtime.lock runtime.gopark": 5, "runtime.main runtime.gopark": 1 });
  const selves = (wall) => functionRows(p, { wall }).flatMap((r) => (r.self ? [`${r.name}=${r.self}`] : []));
  assert.deepEqual([selves(true), selves(false)], [["myLock=5", "runtime.main=1"], ["runtime.gopark=6"]]);
  assert.equal(outline(buildTree(p, { wall: true, inverted: true })), "all=6(myLock=5(main=5) runtime.main=1)");
});

test("a change is blamed on the program's innermost function, and not on wrappers", () => {
  const now = profile({ "serve myHandler myRank sort": 9, "serve myHandler myParse": 3 });
  const baseline = profile({ "serve myHandler myRank sort": 1, "serve myHandler myParse": 2 });
  const blamed = functionRows(now, { baseline }).flatMap((r) => (r.blame ? [`${r.name}=${r.blame}`] : []));
  assert.deepEqual(blamed, ["myRank=8", "myParse=1"]);
});

test("in wall time, a loop that only came to count as idle, or lost a sample at an edge, has not changed", () => {
  const flame = (sampledNs, longestSampleNs, weights) => {
    const funcs = Object.keys(weights);
    const paths = funcs.map((func, i) => [weights[func], 0, i]);
    return { sampledNs, longestSampleNs, funcs, paths, files: [], user: [], waits: [] };
  };
  const busy = [flame(100, 5, { loop: 100, pool: 960, query: 60, fresh: 3 }), flame(50, 5, { pool: 500, query: 20 })];
  const all = [
    flame(100, 10, { loop: 100, pool: 960, query: 60, fresh: 3, parked: 400 }),
    flame(50, 10, { loop: 45, pool: 500, query: 20, parked: 50 }),
  ];
  const changes = (showsIdle) => {
    const baseline = wallBaseline(busy, all, showsIdle);
    const rows = functionRows(profileOf((showsIdle ? all : busy)[0]), { baseline });
    return Object.fromEntries(rows.map((r) => [r.name, r.blame]));
  };
  assert.deepEqual(changes(false), { loop: 0, pool: 0, query: 20, fresh: 3 });
  assert.deepEqual(changes(true), { loop: 0, pool: 0, query: 20, fresh: 3, parked: 300 });

  const short = [flame(90, 1, { loop: 90 }), flame(3, 1, { loop: 2 })];
  assert.deepEqual([...wallBaseline(short, short, false).values()], [90], "a third of a short baseline is one sample");
  const single = [flame(90, 1, { loop: 90, fresh: 90 }), flame(3, 4, { loop: 4 })];
  assert.deepEqual([...wallBaseline(single, single, false).values()], [90], "what one sample lacks is new");
});
