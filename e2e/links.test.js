// The URL holds the view: a reload, a second tab and a copied command all give the same.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { after, describe, test } from "node:test";
import {
  address,
  build,
  eventCount,
  launchBrowser,
  openPage,
  param,
  sampleCount,
  startProgram,
  status,
  until,
} from "./harness.js";

build("e2e/fixture");
const browser = await launchBrowser();
after(() => browser.close());

async function openLive(t, hash) {
  const program = await startProgram("e2e/fixture");
  const page = await openPage(t, browser, `${program.url}#/${hash}`);
  after(() => program.stop());
  await status(page, "Live");
  return { program, page };
}

describe("the URL", { concurrency: 2 }, () => {
  test("a wall range is the same in a second tab and for curl, after wall sampling has stopped and begun again", async (t) => {
    const { program, page } = await openLive(t, "flame?mode=wall&idle=1");
    const running = async () =>
      (await program.call("GET", "sessions")).sessions.filter(
        (s) => s.name === "dashboard wall" && s.state === "running",
      );
    const from = Date.now();
    await until("wall samples", () => sampleCount(page));
    const [first] = await running();
    await page.getByRole("button", { name: "CPU" }).click();
    await until("wall sampling to stop", async () => (await running()).length === 0);
    const to = Date.now();
    await page.getByRole("button", { name: "Wall" }).click();
    await until("a second wall session", async () => (await param(page, "wall")).includes(","));
    await page.goto(`${await address(page)}&range=${from}-${to}`);

    const { count } = await program.call(
      "GET",
      `sessions/${first.id}/trace?format=flame&showIdle=true&from=${from}&to=${to}`,
    );
    assert(count > 0);
    const second = await openPage(t, browser, await address(page));
    for (const tab of [page, second]) await until(`${count} samples`, async () => (await sampleCount(tab)) === count);
    assert.equal((await running()).length, 1, "the tabs share one session");

    await second.context().grantPermissions(["clipboard-read", "clipboard-write"]);
    await second.getByRole("button", { name: "Copy the curl command" }).click();
    const copied = await until("the command", () => second.evaluate(() => navigator.clipboard.readText()));
    assert.equal(
      JSON.parse(execSync(copied.replace("wall.pb.gz", "-").replace("=pprof", "=flame"), { stdio: "pipe" })).count,
      count,
    );

    const hide = (tab) => tab.evaluate(() => Object.defineProperty(document, "hidden", { value: true }) && null);
    await Promise.all([page, second].map(hide));
    await until("hidden tabs to stop wall sampling", async () => (await running()).length === 0);
  });

  test("a paused table has the same rows after a reload, and the last 10 s move on", async (t) => {
    const { program, page } = await openLive(t, "events?type=Load");
    const has = (n) => until(`${n} rows`, async () => (await eventCount(page)) === n);
    await program.call("POST", "/ticks", { count: 2000 });
    await has(2000);
    await page.keyboard.press("p");
    await status(page, "Paused");
    await page.reload();
    await status(page, "Paused");
    await has(2000);

    await page.keyboard.press("p");
    await page.getByLabel("Time span").selectOption("10");
    await has(0);
  });
});
