import assert from "node:assert/strict";
import { test } from "node:test";
import { EventLog, FilteredLog } from "../static/js/model/eventlog.js";
import { eventOf, LineReader } from "../static/js/model/lines.js";
import { Marks, Recording } from "../static/js/model/recording.js";
import { allTime } from "../static/js/model/time.js";
import { foldCalls } from "../static/js/model/work.js";
import { seeded } from "./seeded.js";

const at = (ms) => new Date(ms).toISOString();
const roles = {
  "go.cpu/Sample": { role: "sample", measure: "cpu", unit: "nanoseconds" },
  "go.wall/Sample": { role: "sample", measure: "wall", unit: "nanoseconds" },
  "go.runtime/Counters": { role: "counters" },
  "Queue/Message": { role: "request" },
};
/** Makes a line with the server's order of keys. */
function line(seq, name, fields, rest = {}, level = "informational") {
  const [provider, event] = name.split("/");
  return JSON.stringify({ seq, time: at(seq * 1000), provider, event, level, ...roles[name], fields, ...rest });
}
const frames = [{ func: "main.work", file: "w.go", line: 3 }];

test("fields that look like a line's own keys fool nothing, in any order of keys", () => {
  const random = seeded(3);
  const decoys = [
    { start: at(5) },
    { stack: frames },
    { text: `,"start":"${at(5)}","stack":[{"func":` },
    { provider: "diag" },
  ];
  const reader = new LineReader();
  for (let i = 1; i < 500; i++) {
    const rest = { ...(random(2) && { start: at(77) }), ...(random(2) && { stack: frames }) };
    const name = ["Shop/Sale", 'a"b/c\\d'][random(2)];
    const event = JSON.parse(line(i, name, { n: i, ...decoys[random(4)], ...decoys[random(4)] }, rest));
    const row = reader.read(JSON.stringify(random(3) ? event : Object.fromEntries(Object.entries(event).reverse())));
    assert.deepEqual([row.type.name, row.when, row.stack?.frames], [name, rest.start ? 77 : i * 1000, rest.stack]);
    assert.deepEqual(eventOf(row).fields, event.fields);
  }
});

test("samples share their stack, and go by their start", () => {
  const recording = new Recording();
  const sample = (seq) =>
    line(seq, "go.cpu/Sample", { weight: 10 }, { start: at(seq), labels: { route: "/a" }, stack: frames });
  recording.add([sample(1), sample(2), sample(3)]);
  const [first, second] = [0, 1].map(recording.log.snapshot());
  assert.deepEqual([first.when, second.when, first.stack], [1, 2, { frames }]);
  assert.equal(first.stack, second.stack);
});

test("an outline feeds the charts, and only what follows it is in the log", () => {
  const recording = new Recording();
  recording.wholeAfter = 2;
  recording.add([1, 2, 3].map((seq) => line(seq, "go.runtime/Counters", { heapBytes: seq })));
  assert.deepEqual([recording.counter("heapBytes").values, recording.log.end, recording.logFrom], [[1, 2, 3], 1, 2000]);
});

test("counters that come far too late leave a gap, and slow ones do not", () => {
  const read = (seconds) => {
    const recording = new Recording();
    const counters = (s, i) =>
      line(s, "go.runtime/Counters", { interval: i && (s - seconds[i - 1]) * 1e9, heapBytes: s });
    recording.add(seconds.map(counters));
    return recording;
  };
  const frozen = read([1, 2, 3, 22, 23]);
  assert.deepEqual(frozen.counter("heapBytes").values, [1, 2, 3, NaN, 22, 23]);
  assert.deepEqual(frozen.gaps, [{ from: 3000, to: 22_000, restarted: false, frozen: true }]);
  assert.equal(frozen.sessionFrom, -Infinity);
  assert.deepEqual(read([10, 20, 30, 41]).gaps, []);
});

test("counters leave gaps for what is not known", () => {
  const recording = new Recording();
  const gauges = [{ provider: "Shop", name: "depth", unit: "items", value: "NaN", error: "it panicked" }];
  recording.add([
    line(1, "go.runtime/Counters", { interval: 0, cpu: 0, heapBytes: 5, rssBytes: -1, requests: 0, latencyP99: 0 }),
    line(2, "go.runtime/Counters", { interval: 1e9, cpu: 1.5, heapBytes: 6, requests: 0, latencyP99: 0, gauges }),
  ]);
  const values = ["cpu", "heapBytes", "rssBytes", "latencyP99"].map((field) => recording.counter(field).values);
  assert.deepEqual(values, [[1.5], [5, 6], [NaN], [NaN]]);
  assert.equal(recording.gauges.get("Shop/depth").error, "it panicked");
});

test("a loss passes every filter but the range", () => {
  const recording = new Recording();
  recording.add([
    line(1, "Shop/Sale", { sku: "hat" }, {}, "warning"),
    line(2, "Shop/Sale", { sku: "boot" }),
    line(3, "Shopping/Sale", { sku: "hat" }, { stack: frames }),
    line(4, "go.cpu/Sample", { weight: 1 }, { stack: frames }),
    line(9, "diag/Lost", { count: 5, cause: "dropped" }),
  ]);
  const shown = (filter) => {
    const view = new FilteredLog(recording.log, { range: allTime, ...filter });
    view.catchUp(Infinity);
    return view.numbers.map((n) => eventOf(view.row(n)).seq).join();
  };
  const filters = [
    {},
    { type: "Shop" },
    { type: "go.cpu" },
    { level: "warning" },
    { search: "HAT" },
    { search: "main.work" },
    { range: { from: 2000, to: 3000 } },
  ];
  assert.deepEqual(filters.map(shown), ["1,2,3,9", "1,2,9", "4,9", "1,9", "1,3,9", "3,9", "2"]);
  assert.equal(recording.lost, 5);
});

test("a filtered view holds still until it catches up, and then equals a filter of what the log still has", () => {
  const random = seeded(4);
  const [log, reader] = [new EventLog(1000, 110_000), new LineReader()];
  const view = new FilteredLog(log, { range: allTime, search: "hat" });
  const all = [];
  let shown = [];
  while (all.length < 10_000) {
    for (let n = random(1500); n > 0; n--) {
      all.push(reader.read(line(all.length, "Shop/Sale", { sku: ["hat", "boot"][random(2)] })));
      log.add(all.at(-1));
    }
    assert.deepEqual(view.numbers.map(view.row), shown);
    do view.catchUp(1 + random(300));
    while (view.behind > 0);
    const kept = all.slice(log.forgotten);
    shown = kept.filter((row) => row.text.includes("hat"));
    assert.deepEqual(view.numbers.map(view.row), shown);
    assert(kept.length >= Math.min(all.length, 500) && kept.reduce((n, row) => n + row.text.length, 0) <= 110_000);
  }
});

test("thinning keeps the slowest mark and a failure", () => {
  const marks = new Marks();
  for (let i = 0; i < 1000; i++) marks.add({ when: i / 10, value: i === 500 ? 1e9 : i, bad: i === 20, label: "" });
  const kept = marks.within(allTime);
  assert(kept.length <= 10 && kept.some((m) => m.value === 1e9) && kept.some((m) => m.bad));
});

/** Returns the seq of each row that passes. */
function passing(recording, filter) {
  const view = new FilteredLog(recording.log, { range: allTime, ...filter });
  while (view.behind > 0) view.catchUp(2);
  return view.numbers.map((n) => eventOf(view.row(n)).seq);
}

test("an activity's events are found at any depth", () => {
  const recording = new Recording();
  recording.add([
    line(1, "Shop/Note", {}, { activity: 3 }),
    line(2, "Shop/Note", { activity: 1 }, { activity: 9 }),
    line(3, "Shop/Step", {}, { activity: 3, parent: 2, durationNs: 1 }),
    line(4, "Shop/Step", {}, { activity: 2, parent: 1, durationNs: 1 }),
    line(5, "Shop/Step", {}, { activity: 9, parent: 8, durationNs: 1 }),
    line(6, "Queue/Message", {}, { activity: 1, durationNs: 1 }),
  ]);
  assert.deepEqual(
    [passing(recording, { activity: "1" }), passing(recording, { activity: "3" })],
    [
      [1, 3, 4, 6],
      [1, 3],
    ],
  );
});

test("search finds what a row shows, and failures can be picked out", () => {
  const recording = new Recording();
  const request = (seq, status) =>
    line(seq, "Queue/Message", { method: "GET", path: "/a", status }, { activity: seq, durationNs: 2e6 });
  recording.add([
    request(1, 200),
    request(2, 503),
    line(3, "Shop/Note", { status: 503 }),
    line(4, "Shop/Note", {}, {}, "error"),
  ]);
  const filters = [{ search: "status=200" }, { search: "GET /a  status=503  took=2 ms" }, { failed: true }];
  assert.deepEqual(
    filters.map((filter) => passing(recording, filter)),
    [[1], [2], [2, 4]],
  );
});

test("a gap breaks the charts' lines, and is a row", () => {
  const recording = new Recording();
  const counters = (seq) => line(seq, "go.runtime/Counters", { heapBytes: seq });
  recording.add([counters(1), counters(2)]);
  recording.addGap(10_000, true);
  recording.add([counters(11)]);
  assert.deepEqual(recording.counter("heapBytes").values, [1, 2, NaN, 11]);
  assert.deepEqual(passing(recording, { type: "Shop" }), [0]);
});

test("calls fold by what they do and where, even when they alternate", () => {
  const call = (name, line) => ({ kind: "call", name, durationNs: 2, at: { func: "f", line } });
  const groups = foldCalls([call("a", 1), call("b", 1), call("a", 1), { ...call("b", 1), failure: "x" }, call("a", 2)]);
  assert.deepEqual(
    groups.map((g) => [g.first.name, g.calls.length, g.durationNs, g.failures]),
    [
      ["a", 2, 4, 0],
      ["b", 2, 4, 1],
      ["a", 1, 2, 0],
    ],
  );
});
