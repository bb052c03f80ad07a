// What the page makes of the server's sums equals what the server does.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { profileOf } from "../web/static/js/model/flamedata.js";
import { amount, shortFunc } from "../web/static/js/model/format.js";
import { functionRows } from "../web/static/js/model/functions.js";
import {
  eventCount,
  goTo,
  launchBrowser,
  openPage,
  panel,
  rows,
  sampleAMessage,
  sampleCount,
  startProgram,
  status,
  until,
} from "./harness.js";

const program = await startProgram("e2e/fixture");
const browser = await launchBrowser();
after(() => Promise.all([browser.close(), program.stop()]));

const { id } = await program.call("POST", "sessions", {
  providers: "go.cpu:::hz=500,go.wall,go.heap,@request,@call,Queue",
});
for (const path of ["/collect", "/late/7", "/message", "/leak?carts=128", "/collect", "/collect", "/late/7"])
  await program.call("POST", path);
const download = (params) => program.call("GET", `sessions/${id}/trace?${new URLSearchParams(params)}`);
await sampleAMessage(program, id);
await program.call("POST", `sessions/${id}/stop`);

test("the table of functions sums as format=top does", async () => {
  const profile = profileOf(await download({ format: "flame", mode: "wall" }));
  const table = (await download({ format: "top", mode: "wall", rows: 0 })).matchAll(
    /^ *\S+ +([\d.]+)% +\S+ +[\d.]+% {2}(.+)$/gm,
  );
  const selves = new Map(functionRows(profile, { wall: true }).map((row) => [row.name, row.self]));
  const total = [...profile.values()].reduce((a, b) => a + b);
  for (const [, share, name] of table) {
    assert(Math.abs((100 * selves.get(name)) / total - share) < 0.01, name);
    selves.delete(name);
  }
  assert.deepEqual([...selves.keys()], []);
});

test("the wall table leads with what format=top does, and a late route has its samples", async (t) => {
  const page = await openPage(t, browser, `${program.url}#/flame?src=sessions/${id}&mode=wall`);
  await status(page, "Recorded");
  const [, first] = /% {2}(\S[^%\n]*)\n/.exec((await download({ format: "top", mode: "wall" })).split("function\n")[1]);
  await rows(page, "Functions").first().getByText(shortFunc(first), { exact: true }).waitFor();
  await page.getByRole("button", { name: "CPU" }).click();
  await page.getByLabel("Route").selectOption("/late/{id}");
  const { count } = await download({ format: "flame", mode: "cpu", route: "/late/{id}" });
  await until(`${count} samples`, async () => (await sampleCount(page)) === count);
  await rows(page, "Functions").getByText("main.serveLate").click();
  await page
    .getByRole("group", { name: "Lines" })
    .getByText(/\.go:\d+/)
    .first()
    .waitFor();
});

test("a route is not blamed for samples that have none", async (t) => {
  const bare = await program.call("POST", "sessions", { providers: "go.wall" });
  await program.call("POST", `sessions/${bare.id}/stop`);
  const page = await openPage(t, browser, `${program.url}#/flame?src=sessions/${bare.id}&idle=1&mode=wall&route=/late`);
  await page.getByText("These samples have no routes").waitFor();
  await page.getByText(/go.wall (looked at|had no time)/).waitFor();
});

test("a large recording is read as an outline, and the server sums it", async (t) => {
  const large = await program.call("POST", "sessions", {
    providers: "Load,go.cpu,go.runtime,@request",
    buffer: "32MiB",
    retain: "64MiB",
  });
  await program.call("POST", "/late/7");
  await program.call("POST", "/ticks", { count: 400_000, rate: 400_000 });
  await program.call("POST", `sessions/${large.id}/stop`);
  const page = await openPage(t, browser, `${program.url}#/sessions`);
  const streams = [];
  page.on("request", (request) => request.url().includes("/events") && streams.push(request.url()));
  await page.goto(`${program.url}#/flame?src=sessions/${large.id}`);
  await status(page, "Recorded");
  await page.getByText("outline", { exact: true }).waitFor();
  const { total, count } = await program.call("GET", `sessions/${large.id}/trace?format=flame`);
  await panel(page, "Flame graph")
    .getByText(`${amount(total, "nanoseconds")} in ${count} samples`)
    .waitFor();
  assert.deepEqual(new Set(streams.map((url) => url.includes("step="))), new Set([true]));

  await goTo(page, "Events");
  await page.getByText(/only up to .*select a range/).waitFor();
  assert((await eventCount(page)) <= 50_000);
  await page.getByLabel("Condition").fill("Load/Tick N > 399990");
  await page.keyboard.press("Enter");
  await rows(page, "Events").getByText("N=400000 ").waitFor();
});
