// What the browser tests share: programs to look at, Chromium, and a page that fails on any error.

import assert from "node:assert/strict";
import { execFileSync, execSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync } from "node:fs";
import { basename, delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { inspect, isDeepStrictEqual } from "node:util";
import { chromium } from "playwright-core";

/** Far longer than anything should take, so that a loaded machine fails nothing. */
const patienceMs = 120_000;

/** Starts the Chromium that CHROMIUM names, or the one on PATH. */
export function launchBrowser() {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const candidates = process.env.PATH.split(delimiter).flatMap((dir) => names.map((name) => join(dir, name)));
  const executablePath = process.env.CHROMIUM ?? candidates.find(existsSync);
  assert(executablePath, "Chromium is not on PATH. Install it, or set CHROMIUM to its path.");
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
  return chromium.launch({ executablePath, args });
}

const binaries = join(import.meta.dirname, "node_modules/.cache/diagpipe");
const built = new Set();

/** @param {string} folder A package, from the repository's root. Its binary is kept, so go links it only after a change. */
export function build(folder) {
  const binary = join(binaries, basename(folder));
  if (built.has(binary)) return binary;
  mkdirSync(binaries, { recursive: true });
  const cwd = fileURLToPath(new URL(`../${folder}`, import.meta.url));
  execFileSync("go", ["build", "-buildvcs=false", "-o", binary], { cwd, stdio: "inherit" });
  built.add(binary);
  return binary;
}

/**
 * Builds and starts a program that prints its dashboard's address.
 * @param {string} folder
 * @param {{args?: string[], token?: string, env?: Record<string, string>}} [options]
 */
export async function startProgram(folder, { args = [], token, env: extra } = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("DIAG_"));
  const env = { ...Object.fromEntries(inherited), ...extra, ...(token && { DIAG_TOKEN: token }) };
  let child;
  let exited;
  let output;
  const launch = (allArgs) => {
    // What the black box is tested with is a crash, whose text would only alarm.
    child = spawn(build(folder), allArgs, { env, stdio: ["ignore", "pipe", env.DIAG_BLACKBOX ? "ignore" : "inherit"] });
    exited = once(child, "exit");
    output = "";
    child.stdout.on("data", (data) => {
      output += data;
    });
    return until(
      "the program's address",
      () =>
        /(http:\S+)\/debug\/diag\//.exec(output) ?? (args[0] === "view" && /(http:\/\/[^/\s]+)\S*(?=\s)/.exec(output)),
    );
  };
  const stop = async () => {
    child.kill("SIGKILL");
    await exited;
  };
  process.once("exit", () => child.kill("SIGKILL"));
  const [url] = await launch(args);
  // In a container, the viewer's address holds its token, and fetch takes no such address.
  const { origin, pathname, password } = new URL(url);
  const bearer = token || password;
  const request = (method, path, params) =>
    fetch(new URL(path, origin + pathname), {
      method,
      headers: bearer ? { Authorization: `Bearer ${bearer}` } : {},
      body: params && new URLSearchParams(params),
    });
  return {
    url,
    origin,
    output: () => output,
    request,
    /** Calls a path under the dashboard's, or with a leading slash, one of the program's own. */
    async call(method, path, params) {
      const response = await request(method, path, params);
      const text = await response.text();
      assert(response.ok, `${method} ${path}: ${text}`);
      return response.headers.get("Content-Type")?.startsWith("application/json") ? JSON.parse(text) : text;
    },
    /** Returns the sessions of a name, oldest first. Sampling that a slow page lets lapse goes on in another. */
    async sessionsNamed(wanted) {
      const { sessions } = await (await request("GET", "sessions")).json();
      return sessions.filter(({ name }) => name === wanted);
    },
    /** Deletes the live session, which would bring one test's events to the next. */
    async endLive() {
      for (const { id } of await this.sessionsNamed("dashboard")) await request("DELETE", `sessions/${id}`);
    },
    exited: () => exited,
    /** Kills it, and starts it again at the same address, with any changes to its environment. */
    async restart(changes) {
      await stop();
      Object.assign(env, changes);
      await launch([...args, "-addr", new URL(url).host]);
    },
    stop,
  };
}

/** @param {{args?: string[], token?: string}} [options] */
export function startShop({ args = [], token } = {}) {
  return startProgram("examples/app", { args: ["-addr", "127.0.0.1:0", ...args], token });
}

/**
 * Returns the first truthy result of a probe.
 * @template T
 * @param {string} what
 * @param {() => T | Promise<T>} probe
 * @returns {Promise<T>}
 */
export async function until(what, probe) {
  for (const deadline = Date.now() + patienceMs; Date.now() < deadline; await sleep(50)) {
    const result = await probe();
    if (result) return result;
  }
  assert.fail(`Gave up waiting for ${what}.`);
}

/**
 * Waits until a probe gives a value, and fails with the difference if it never does.
 * @param {string} what
 * @param {() => unknown} probe
 * @param {unknown} want
 */
export async function untilEqual(what, probe, want) {
  let got;
  await until(what, async () => isDeepStrictEqual((got = await probe()), want)).catch((cause) => {
    throw new Error(`${what}: got ${inspect(got)}, want ${inspect(want)}`, { cause });
  });
}

/**
 * Has the fixture serve messages until a session has a wall sample of one, since a short request can fall between two snapshots.
 * @param {Awaited<ReturnType<typeof startProgram>>} fixture
 * @param {string} session
 */
export function sampleAMessage(fixture, session) {
  return until("a wall sample of a message", async () => {
    await fixture.call("POST", "/message");
    return (
      (await fixture.call("GET", `sessions/${session}/trace?format=flame&mode=wall&route=orders.placed`)).total > 0
    );
  });
}

/**
 * Opens a page for one test, which then fails on any error in the console.
 * @param {import("node:test").TestContext} t
 * @param {import("playwright-core").Browser} browser
 * @param {string} url
 * @param {{expect?: RegExp} & import("playwright-core").BrowserContextOptions} [options] expect matches the browser's
 * own reports of failures that the test causes.
 */
export async function openPage(t, browser, url, { expect, ...options } = {}) {
  const context = await browser.newContext({
    viewport: { width: 1440, height: 900 },
    colorScheme: "light",
    ...options,
  });
  context.setDefaultTimeout(patienceMs);
  const errors = [];
  context.on("weberror", (e) => errors.push(e.error().stack));
  context.on(
    "console",
    (m) => m.type() === "error" && !expect?.test(m.text()) && errors.push(`${m.text()} ${m.location().url}`),
  );
  t.after(async () => {
    const seen = [...errors];
    await context.close();
    assert.deepEqual(seen, [], "errors in the console");
  });
  const page = await context.newPage();
  await page.goto(url);
  return page;
}

/** @type {(page: import("playwright-core").Page, name: string) => import("playwright-core").Locator} */
export const panel = (page, name) => page.getByRole("region", { name, exact: true });

/** @type {(page: import("playwright-core").Page, name: string) => import("playwright-core").Locator} */
export const rows = (page, name) => page.getByRole("grid", { name, exact: true }).locator(".body .row");

/** @type {(page: import("playwright-core").Page, text: string | RegExp) => Promise<void>} Waits for the source's status. */
export const status = (page, text) => page.getByRole("status").getByText(text).waitFor();

/** @param {string} text Returns the first number in it. */
export const number = (text) => Number(/\d[\d,]*(\.\d+)?/.exec(text)?.[0].replaceAll(",", ""));

/** @param {import("playwright-core").Page} page */
export async function sampleCount(page) {
  return number((await panel(page, "Flame graph").locator(".summary").textContent()).split(" in ")[1] ?? "");
}

/** @param {import("playwright-core").Page} page Runs the flame graph's curl command, for its sums as JSON. */
export async function flameByCurl(page) {
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await panel(page, "Flame graph").getByRole("button", { name: "Copy the curl command" }).click();
  const copied = await until("the command", () => page.evaluate(() => navigator.clipboard.readText()));
  return JSON.parse(execSync(copied.replace(/\w+\.pb\.gz/, "-").replace("=pprof", "=flame"), { stdio: "pipe" }));
}

/** @type {(page: import("playwright-core").Page) => import("playwright-core").Locator} */
export const limits = (page) => page.getByRole("note", { name: "Limits" });

/** @param {import("playwright-core").Page} page */
export async function eventCount(page) {
  return number(await panel(page, "Events").locator(".summary").textContent());
}

/** @type {(page: import("playwright-core").Page, name: string) => Promise<void>} */
export const goTo = (page, name) => page.getByRole("navigation").getByRole("link", { name }).click();

/** @type {(page: import("playwright-core").Page) => Promise<string>} Asks the page, since page.url() lags behind pushState. */
export const address = (page) => page.evaluate(() => location.href);

/** @type {(page: import("playwright-core").Page, name: string) => Promise<string | null>} Reads a parameter of the page's URL. */
export const param = async (page, name) => new URLSearchParams((await address(page)).split("?")[1]).get(name);

/**
 * Drags across a chart.
 * @param {import("playwright-core").Locator} chart
 * @param {number} from A share of its width.
 * @param {number} to
 */
export async function drag(chart, from, to) {
  await chart.scrollIntoViewIfNeeded();
  const { x, y, width, height } = await chart.boundingBox();
  const { mouse } = chart.page();
  await mouse.move(x + width * from, y + height / 2);
  await mouse.down();
  await mouse.move(x + width * to, y + height / 2, { steps: 3 });
  await mouse.up();
}

/** @param {import("playwright-core").Page} page Returns what says how many bytes it has received since this call. */
export async function countBytes(page) {
  const devtools = await page.context().newCDPSession(page);
  /** By request. A file that the browser only revalidates comes from its cache, and counts for nothing. */
  const bytes = new Map();
  const cached = new Set();
  const add = (id, n) => bytes.set(id, (bytes.get(id) ?? 0) + n);
  devtools.on("Network.dataReceived", (e) => add(e.requestId, e.dataLength));
  devtools.on("Network.webSocketFrameReceived", (e) => add(e.requestId, Buffer.byteLength(e.response.payloadData)));
  devtools.on("Network.responseReceivedExtraInfo", (e) => e.statusCode === 304 && cached.add(e.requestId));
  await devtools.send("Network.enable");
  return () => [...bytes].reduce((sum, [id, n]) => sum + (cached.has(id) ? 0 : n), 0);
}
