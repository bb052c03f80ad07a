// The URL holds the view: a reload, a second tab and a copied command all give the same.

import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import {
  address,
  build,
  countBytes,
  eventCount,
  flameByCurl,
  launchBrowser,
  openPage,
  rows,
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

describe("the URL", { concurrency: 3 }, () => {
  test("tabs that each ask for wall samples share them, and a pasted link gives what curl does", async (t) => {
    const { program, page } = await openLive(t, "flame?mode=wall&idle=1");
    const named = async (name) => (await program.call("GET", "sessions")).sessions.filter((s) => s.name === name);
    const running = async () => (await named("dashboard wall")).filter((s) => s.state === "running");
    const from = Date.now();
    await until("wall samples", () => sampleCount(page));
    await page.getByText(/snapshot engine · [\d.]+ of \d+ Hz/).waitFor();
    await page.getByRole("button", { name: "CPU" }).click();
    await until("wall sampling to stop", async () => (await running()).length === 0);
    const second = await openPage(t, browser, `${program.url}#/flame?mode=wall&idle=1`);
    await page.getByRole("button", { name: "Wall" }).click();
    const [first, next] = await until("a second wall session", async () => {
      const all = await named("dashboard wall");
      return all.length > 1 && all;
    });
    const count = async (id, to) =>
      (await program.call("GET", `sessions/${id}/trace?format=flame&showIdle=true&from=${from}&to=${to}`)).count;
    await until("its samples", () => count(next.id, Date.now()));
    const to = Date.now();
    const link = `${await address(page)}&range=${from}-${to}`;
    for (const tab of [page, second]) await tab.goto(link);
    await page.reload();

    const [before, since] = [await count(first.id, to), await count(next.id, to)];
    assert(before > 0);
    for (const tab of [page, second])
      await until("each sample once", async () => (await sampleCount(tab)) === before + since);
    assert.equal((await flameByCurl(second)).count, before + since);
    assert.deepEqual([(await named("dashboard")).length, (await running()).length], [1, 1], "the tabs share sessions");

    const ranges = `base=${from}-${Date.parse(next.started) - 1}&range=${Date.parse(next.started)}-${to + 60_000}`;
    await second.goto(link.replace(/range=.*/, `${ranges}&find=main.main`));
    await second.getByRole("button", { name: "change" }).waitFor();
    const waiting = rows(second, "Functions").filter({ has: second.getByText("main.main", { exact: true }) });
    await waiting.locator(".muted[title^='In it']").waitFor(); // it only waits for connections, so it has not changed

    const hide = (tab) => tab.evaluate(() => Object.defineProperty(document, "hidden", { value: true }) && null);
    await Promise.all([page, second].map(hide));
    await until("hidden tabs to stop wall sampling", async () => (await running()).length === 0);
  });

  test("a reload reads little of a long recording, and one that outlasts the page's sessions loses nothing", async (t) => {
    const { program, page } = await openLive(t, "flame?mode=wall&idle=1");
    await program.call("POST", "/late/7");
    await program.call("POST", "/ticks", { count: 40_000 });
    const samples = await until("wall samples", () => sampleCount(page));
    const link = `${await address(page)}&range=1-${Date.now()}`;
    await page.goto("about:blank");
    await until("the session to rest, 10 s after its last reader", async () => {
      const { sessions } = await program.call("GET", "sessions");
      return sessions.some((s) => s.notes?.some((note) => note.includes("only part of the time")));
    });
    const moved = await countBytes(page);
    await page.goto(link);
    await until("the samples from before", async () => (await sampleCount(page)) >= samples);
    await status(page, "Live");
    assert.equal(await address(page), link);
    await page.getByLabel("Route").getByRole("option", { name: "/late/{id}" }).waitFor({ state: "attached" });
    assert(moved() < 1e6, `${moved()} bytes`);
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
    await page.getByLabel("Event type").selectOption("");
    await page.getByRole("button", { name: "Load the earlier ones" }).click();
    await until("all the rows", async () => (await eventCount(page)) > 2000);
    await page.getByLabel("Event type").selectOption("Load");
    await page.getByLabel("Time span").selectOption("10");
    await has(0);
  });
});
