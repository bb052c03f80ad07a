// What the browser tests share: programs to look at, Chromium, and a page that fails on any error.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

/** Far longer than anything should take, so that a loaded machine fails nothing. */
const patienceMs = 30_000;

/** Starts the Chromium that CHROMIUM names, or the one on PATH. */
export function launchBrowser() {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const candidates = process.env.PATH.split(delimiter).flatMap((dir) => names.map((name) => join(dir, name)));
  const executablePath = process.env.CHROMIUM ?? candidates.find(existsSync);
  assert(executablePath, "Chromium is not on PATH. Install it, or set CHROMIUM to its path.");
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
  return chromium.launch({ executablePath, args });
}

/**
 * Builds and starts a program that prints its dashboard's address.
 * @param {string} folder Its package, from the repository's root.
 * @param {{args?: string[], token?: string}} [options]
 */
export async function startProgram(folder, { args = [], token } = {}) {
  const scratch = mkdtempSync(join(tmpdir(), "diagpipe-e2e-"));
  const binary = join(scratch, basename(folder));
  const cwd = fileURLToPath(new URL(`../${folder}`, import.meta.url));
  execFileSync("go", ["build", "-buildvcs=false", "-o", binary], { cwd, stdio: "inherit" });

  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("DIAG_")));
  if (token) env.DIAG_TOKEN = token;
  const child = spawn(binary, args, { env, stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(child, "exit");
  process.once("exit", () => child.kill("SIGKILL"));
  let output = "";
  child.stdout.on("data", (data) => {
    output += data;
  });
  const [url, origin] = await until("the program's address", () => /(http:\S+)\/debug\/diag\//.exec(output));
  return {
    url,
    origin,
    output: () => output,
    /** Calls a path under the dashboard's, or with a leading slash, one of the program's own. */
    async call(method, path, params) {
      const headers = token ? { Authorization: `Bearer ${token}` } : {};
      const response = await fetch(new URL(path, url), {
        method,
        headers,
        body: params && new URLSearchParams(params),
      });
      const text = await response.text();
      assert(response.ok, `${method} ${path}: ${text}`);
      return response.headers.get("Content-Type")?.startsWith("application/json") ? JSON.parse(text) : text;
    },
    async stop() {
      child.kill("SIGKILL");
      await exited;
      rmSync(scratch, { recursive: true, force: true });
    },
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
 * Opens a page for one test, which then fails on any error in the console.
 * @param {import("node:test").TestContext} t
 * @param {import("playwright-core").Browser} browser
 * @param {string} url
 * @param {{expect?: RegExp}} [options] expect matches the browser's own reports of failures that the test causes.
 */
export async function openPage(t, browser, url, { expect } = {}) {
  const context = await browser.newContext({ viewport: { width: 1440, height: 900 }, colorScheme: "light" });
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
