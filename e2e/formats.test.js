// Exports, opened by the programs that they are for.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { pathToFileURL } from "node:url";
import { gunzipSync } from "node:zlib";
import Ajv from "ajv";
import { build, launchBrowser, openPage } from "./harness.js";

const root = join(import.meta.dirname, "..");
const speedscope = join(import.meta.dirname, "node_modules/speedscope/dist/release");
const dir = mkdtempSync(join(tmpdir(), "diagpipe-formats-"));
const recording = execFileSync("go", ["run", "./internal/export/testdata/recording"], { cwd: root });

/** @type {import("playwright-core").Browser} */
let browser;

before(async () => {
  browser = await launchBrowser();
});

after(async () => {
  await browser?.close();
  rmSync(dir, { recursive: true });
});

/**
 * Converts the recording, and returns the file's path.
 * @param {string} name
 * @param {string[]} flags
 */
function convert(name, ...flags) {
  const file = join(dir, name);
  execFileSync(build("cmd/diagpipe"), ["convert", "-", "-o", file, ...flags], { input: recording, stdio: "pipe" });
  return file;
}

/** @param {string} file */
const readJSON = (file) => JSON.parse(readFileSync(file, "utf8"));

test("speedscope's schema accepts the speedscope format", () => {
  const validate = new Ajv({ strict: false }).compile(readJSON(join(speedscope, "file-format-schema.json")));
  for (const flags of [[], ["--mode", "events"], ["--func", "no such function"]]) {
    const file = readJSON(convert("p.speedscope.json", ...flags));
    assert.ok(validate(file), JSON.stringify(validate.errors));
    file.profiles[0].unit = "furlongs";
    assert.ok(!validate(file));
  }
});

test("speedscope shows the profile", async (t) => {
  // What speedscope says of itself in the console is not ours to judge.
  const page = await openPage(t, browser, pathToFileURL(join(speedscope, "index.html")).href, { expect: /^/ });
  await page.locator("input[type=file]").setInputFiles(convert("p.speedscope.json"));
  await page.getByText("Sandwich").click();
  assert.match(await page.locator("tr", { hasText: "main.hash" }).innerText(), /800\.00ms \(80%\)/);
});

test("go tool trace opens the gotrace format, and finds who waited for the lock", () => {
  const file = join(dir, "lock.trace");
  const incident = join(root, "testdata/incidents/app-lock.nettrace.gz");
  execFileSync(build("cmd/diagpipe"), ["convert", incident, "-f", "gotrace", "-o", file], { stdio: "pipe" });
  const profile = gunzipSync(execFileSync("go", ["tool", "trace", "-pprof=sync", file], { cwd: root }));
  assert(profile.includes("main.(*prices).lookupPrice"));
});

test("the flame graph zooms, searches, and keeps names as text", async (t) => {
  const page = await openPage(t, browser, "about:blank", { viewport: { width: 1000, height: 600 } });
  /** @type {string[]} */
  const fetched = [];
  page.on("request", (request) => request.isNavigationRequest() || fetched.push(request.url()));
  await page.goto(pathToFileURL(convert("p.html")).href);
  /** @type {(x: number, depth: number) => Promise<string>} */
  const nameAt = async (x, depth) => {
    await page.locator("canvas").hover({ position: { x, y: depth * 20 + 10 } });
    return page.getByRole("tooltip").locator("strong").innerText();
  };
  /** @param {number} depth Returns the frames of a row, each with a place to point at. */
  const framesAt = async (depth) => {
    const found = new Map();
    for (let x = 20; x < 940; x += 60) found.set(await nameAt(x, depth), x);
    return found;
  };

  const callees = await framesAt(2);
  assert.match([...callees.keys()].join(), /<\/script><img src=x/);
  assert.match(await page.title(), /^CPU time of a;b/);
  assert.equal(await page.locator("img").count(), 0);

  await nameAt(callees.get("main.search"), 2);
  assert.match(await page.getByRole("tooltip").innerText(), /Total\s+300 ms · 30\.0%/);
  await page.mouse.down();
  await page.mouse.up();
  assert.equal(await nameAt(callees.get("main.checkout"), 2), "main.search");
  await page.keyboard.press("Escape");
  assert.equal(await nameAt(callees.get("main.checkout"), 2), "main.checkout");

  await page.getByRole("searchbox").fill("/hash|search/");
  assert.equal(await page.getByRole("status").innerText(), "Matched 800 ms (80.0%)");
  await page.getByLabel("Leaves first").check();
  assert.equal(await nameAt(500, 1), "main.hash");
  assert.deepEqual(fetched, []);
});
