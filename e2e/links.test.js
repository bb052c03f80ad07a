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
  untilEqual,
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
    const running = async () => (await program.sessionsNamed("dashboard wall")).filter((s) => s.state === "running");
    const from = Date.now();
    await until("wall samples", () => sampleCount(page));
    await page.getByText(/snapshot engine · [\d.]+ of \d+ Hz/).waitFor();
    await page.getByRole("button", { name: "CPU" }).click();
    await until("wall sampling to stop", async () => (await running()).length === 0);
    const between = Date.now();
    const second = await openPage(t, browser, `${program.url}#/flame?mode=wall&idle=1`);
    await page.getByRole("button", { name: "Wall" }).click();
    const count = async (start, end) => {
      let sum = 0;
      for (const { id } of await program.sessionsNamed("dashboard wall"))
        sum += (await program.call("GET", `sessions/${id}/trace?format=flame&showIdle=true&from=${start}&to=${end}`))
          .count;
      return sum;
    };
    await until("the samples of a second wall session", () => count(between, Date.now()));
    const to = Date.now();
    const link = `${await address(page)}&range=${from}-${to}`;
    for (const tab of [page, second]) await tab.goto(link);
    await page.reload();

    assert((await count(from, between)) > 0);
    for (const tab of [page, second])
      await until("each sample once", async () => (await sampleCount(tab)) === (await count(from, to)));
    assert.equal((await flameByCurl(second)).count, await count(from, to));
    const sessions = async () => [(await program.sessionsNamed("dashboard")).length, (await running()).length];
    await untilEqual("the sessions that the tabs share", sessions, [1, 1]);

    await second.goto(
      link.replace(/range=.*/, `base=${from}-${between}&range=${between}-${to + 60_000}&find=main.main`),
    );
    await second.getByRole("button", { name: "change" }).waitFor();
    const waiting = rows(second, "Functions").filter({ has: second.getByText("main.main", { exact: true }) });
    await waiting.locator(".muted[title^='In it']").waitFor(); // it only waits for connections, so it has not changed

    const hide = (tab) => tab.evaluate(() => Object.defineProperty(document, "hidden", { value: true }) && null);
    await Promise.all([page, second].map(hide));
    await until("hidden tabs to stop wall sampling", async () => (await running()).length === 0);
  });

  test("Compare in Wall, on all routes, leads with what changed and not with a background loop", async (t) => {
    const { program, page } = await openLive(t, "events");
    const { id } = await program.call("POST", "sessions", { providers: "go.wall,go.sched,@request" });
    const wallOf = async (from, func) => {
      const stacks = await program.call(
        "GET",
        `sessions/${id}/trace?format=folded&mode=wall&showIdle=true&from=${from}`,
      );
      return stacks
        .split("\n")
        .reduce((ns, line) => ns + (line.includes(func) ? Number(line.split(" ").at(-1)) : 0), 0);
    };
    await program.call("POST", "/housekeeping");
    const first = Date.now();
    await until("some seconds of the loop", async () => (await wallOf(first, "main.keepHouse")) > 2e9);
    const stuck = program.call("POST", "/stuck");
    const between = Date.now();
    await until("a longer time with a stuck request", async () => (await wallOf(between, "main.serveStuck")) > 3e9);
    const last = Date.now();
    await program.call("POST", `sessions/${id}/stop`);
    await Promise.all([program.call("POST", "/release"), stuck]);

    await page.goto(`${program.url}#/flame?src=sessions/${id}&mode=wall&range=${first}-${between}`);
    await page.getByRole("button", { name: "Compare" }).click();
    // On a slow machine a sample is long, and one that caught the server at work would weigh as much.
    await page.goto(`${await address(page)}&range=${between}-${last}&find=main.`);
    await page.getByRole("button", { name: "change" }).waitFor();
    const leader = rows(page, "Functions").first();
    await leader.locator(".rose").waitFor();
    assert.equal(await leader.locator(".code").textContent(), "main.serveStuck");
    await page.getByRole("button", { name: "Idle" }).click();
    await page.getByLabel("Search functions").fill("keepHouse");
    await leader.locator(".muted[title^='In it']").waitFor();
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
    assert(moved() > 0 && moved() < 650_000, `${moved()} bytes`);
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
