import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { Client } from "../static/js/api/client.js";
import { curlCommand, shellQuote } from "../static/js/model/curl.js";
import * as format from "../static/js/model/format.js";
import { parseExact, stringifyExact } from "../static/js/model/json.js";
import { argumentProblem, bitsOf, formatProviders } from "../static/js/model/providers.js";
import { formatRoute, parseRoute, parseSource } from "../static/js/model/route.js";
import { axisTop, timeTicks } from "../static/js/model/scale.js";
import { Series } from "../static/js/model/series.js";
import { decodeRange, encodeRange, parseTime, shifted, zoomed } from "../static/js/model/time.js";
import { foldCrowds } from "../static/js/model/work.js";
import { seeded } from "./seeded.js";

test("JSON keeps large integers, and leaves strings and floats alone", () => {
  const text = String.raw`{"a":18446744073709551615,"b":[-9223372036854775808,9007199254740991],"c":"\"9007199254740993\\","d":0.12345678901234568,"e":1e+21}`;
  const value = parseExact(text);
  assert.deepEqual(value, {
    a: 2n ** 64n - 1n,
    b: [-(2n ** 63n), 2 ** 53 - 1],
    c: '"9007199254740993\\',
    d: 0.12345678901234568,
    e: 1e21,
  });
  assert.equal(stringifyExact(value), text);
});

test("any text survives JSON, the URL and the shell", () => {
  const random = seeded(1);
  const pieces = [
    '"',
    "\\",
    "'",
    "9007199254740993",
    ":",
    ",",
    "&",
    "#",
    "?",
    "%2F",
    "+",
    " ",
    "\n",
    "$HOME",
    "`id`",
    "é",
    "=",
    "*",
  ];
  const texts = Array.from({ length: 300 }, () =>
    Array.from({ length: 1 + random(6) }, () => pieces[random(pieces.length)]).join(""),
  );
  for (const text of texts) {
    const value = { [text]: [text, 2n ** 60n + BigInt(random(9))] };
    assert.deepEqual(parseExact(stringifyExact(value)), value);
    const route = { view: "events", params: { q: text } };
    assert.deepEqual(parseRoute(new URL(formatRoute(route), "http://host/").hash), route);
  }
  const echoed = execFileSync("sh", ["-c", `printf '%s\\0' ${texts.map(shellQuote).join(" ")}`], { encoding: "utf8" });
  assert.deepEqual(echoed.split("\0").slice(0, -1), texts);
});

test("a link cannot point the page at another part of the API", () => {
  assert.deepEqual(parseSource("captures/2026-1a"), { kind: "captures", id: "2026-1a" });
  for (const text of ["sessions/..", "sessions/1/stop", "sessions/1?x=", "pprof/heap", undefined]) {
    assert.deepEqual(parseSource(text), { kind: "live", id: "" });
  }
});

test("the API is beside the page, however its path ends", () => {
  for (const pathname of ["/a/diag", "/a/diag/", "/a/diag/index.html"]) {
    assert.equal(new Client({ origin: "https://host", pathname }).url({ path: "info" }), "https://host/a/diag/info");
  }
});

test("a reading at the end of a pause takes no later point", () => {
  const series = new Series();
  series.add(1000, 1);
  series.add(2000, 2);
  assert.deepEqual(
    [series.at(1900), series.at(1900, true), series.at(2000, true), series.at(900, true)],
    [2, 1, 2, NaN],
  );
});

test("curl commands", () => {
  const curl = (call, token = false) => curlCommand("http://h/d/", call, token);
  assert.equal(curl({ method: "POST", path: "sessions/1/stop" }), "curl -X POST http://h/d/sessions/1/stop");
  assert.equal(
    curl({ method: "POST", path: "triggers", params: { name: "", limit: "1", when: "a/b c > 1" } }),
    "curl http://h/d/triggers -d limit=1 --data-urlencode 'when=a/b c > 1'",
  );
  assert.equal(
    curl({ path: "trace", params: { format: "top" }, saveAs: "t.txt" }, true),
    `curl -H "Authorization: Bearer $DIAG_TOKEN" -f -o t.txt 'http://h/d/trace?format=top'`,
  );
});

test("providers", () => {
  const choices = [
    { name: "go.http", level: "verbose", keywords: "0x0" },
    { name: "Shop", level: "warning", keywords: 1n << 63n },
    { name: "go.cpu", arguments: { hz: "500", engine: "" } },
  ];
  assert.equal(formatProviders(choices), "go.http,Shop:0x8000000000000000:warning,go.cpu:::hz=500");
  assert.equal(formatProviders([{ name: "a:b,c" }]), "a*b*c");
  assert.deepEqual(bitsOf(0x8000000000000005n), [0, 2, 63]);
  assert.deepEqual(
    ["100,go.log", "1;engine=perf", "100"].map((value) => !!argumentProblem(value)),
    [true, true, false],
  );
});

test("quantities and names", () => {
  assert.deepEqual([0, 999, 999.6, 74_850_000, -1.5e9, 180e9].map(format.duration), [
    "0",
    "999 ns",
    "1 µs",
    "74.8 ms",
    "-1.5 s",
    "3 min",
  ]);
  assert.deepEqual([1023, 1536, 2 ** 28].map(format.bytes), ["1023 B", "1.5 KiB", "256 MiB"]);
  assert.deepEqual(
    [format.quantity(NaN, "ns"), format.quantity(12_345, "/s"), format.quantity(3, "items")],
    ["–", "12.3k/s", "3 items"],
  );
  assert.deepEqual(
    [30, 10, 4].map((room) => format.fitFunc("net/http.(*conn).serve", room)),
    ["http.(*conn).serve", "serve", "ser…"],
  );
  const generic = "example.com/a/b.Map[example.com/c.T].Get";
  assert.deepEqual(
    [format.shortFunc(generic), format.packageOf(generic)],
    ["b.Map[example.com/c.T].Get", "example.com/a/b"],
  );
  assert.deepEqual(
    ["github.com/jackc/pgx/v5.(*Conn).Query", "github.com/jackc/pgx/v5/pgconn.Connect"].map(format.shortFunc),
    ["pgx.(*Conn).Query", "pgconn.Connect"],
  );
  assert.deepEqual(
    [format.amount(2048, "bytes"), format.amount(2e6, "nanoseconds"), format.amount(2048, "count")],
    ["2 KiB", "2 ms", "2,048"],
  );
});

test("times keep their fraction", () => {
  const second = Date.UTC(2026, 0, 2, 3, 4, 5);
  const times = [
    "2026-01-02T03:04:05Z",
    "2026-01-02T03:04:05.0005Z",
    "2026-01-02T03:04:06.25Z",
    "2026-01-02T04:04:05+01:00",
  ];
  assert.deepEqual(times.map(parseTime), [second, second + 0.5, second + 1250, second]);
});

test("ranges round outwards, and a window stays within its bounds", () => {
  assert.deepEqual(decodeRange(encodeRange({ from: 1.5, to: 2.5 })), { from: 1, to: 3 });
  for (const bad of ["", "5-5", "9-1", "a-b", undefined]) assert.equal(decodeRange(bad), null);
  const bounds = { from: 0, to: 1000 };
  assert.deepEqual(zoomed(bounds, 0.5, 200, bounds), { from: 100, to: 600 });
  assert.deepEqual(zoomed({ from: 100, to: 600 }, 10, 200, bounds), bounds);
  assert.deepEqual(shifted({ from: 100, to: 600 }, 900, bounds), { from: 500, to: 1000 });
});

test("axes are round and hold their data", () => {
  assert.deepEqual(
    [axisTop(0.27, ""), axisTop(850, "/s"), axisTop(50 * 2 ** 20, "bytes")].map((n) => +n.toFixed(6)),
    [0.3, 1000, 60 * 2 ** 20],
  );
  assert.deepEqual(timeTicks({ from: 1200, to: 17_000 }, 4), { step: 5000, times: [5000, 10_000, 15_000] });
});

test("a series gives the nearest value, and stays bounded", () => {
  const series = new Series();
  assert(Number.isNaN(series.at(0)));
  for (let i = 0; i < 50_000; i++) series.add(i * 1000, i);
  assert.deepEqual([series.at(49_000_400), series.at(49_000_600), series.at(0)], [49_000, 49_001, NaN]);
  assert(series.times.length <= 20_001);
});

test("a crowd of one name is folded only where it hides requests that are slow or in flight", () => {
  const some = (n, name, more) => Array.from({ length: n }, () => ({ name, durationNs: 3e9, ...more }));
  const names = (...requests) => foldCrowds(requests.flat()).map((row) => row.more ?? row.name);
  const crowd = some(100, "a");
  assert.deepEqual(names(crowd, some(1, "b")), ["a", "a", "a", "a", "a", 95, "b"]);
  assert.equal(names(crowd, some(1, "b", { durationNs: 1, inFlight: true })).length, 7);
  assert.equal(names(crowd, some(1, "b", { durationNs: 1e6 })).length, 101);
  assert.equal(names(crowd, some(1, "b", { longPoll: true })).length, 101);
});
