// The live flame graph borrows the runtime's CPU profiler, and gives it back.

import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import {
  address,
  build,
  flameByCurl,
  goTo,
  launchBrowser,
  openPage,
  panel,
  param,
  rows,
  sampleCount,
  startProgram,
  status,
  until,
} from "./harness.js";

build("e2e/fixture");
const browser = await launchBrowser();
after(() => browser.close());

async function openLive(t, env) {
  const program = await startProgram("e2e/fixture", { env });
  const page = await openPage(t, browser, `${program.url}#/overview`);
  after(() => program.stop());
  await status(page, "Live");
  const hostCanProfile = async () => (await program.request("POST", "/profile")).ok;
  const sampling = () =>
    until("a session of CPU samples", async () =>
      (await program.sessionsNamed("dashboard cpu")).find((s) => s.state === "running"),
    );
  /** Counts the samples of the sessions that the page has had started. */
  const sampled = async (query) => {
    let sum = 0;
    for (const { id } of await program.sessionsNamed("dashboard cpu"))
      sum += (await program.call("GET", `sessions/${id}/trace?format=flame&${query}`)).count;
    return sum;
  };
  const sampleARequest = () =>
    until("samples of a request", () => program.call("POST", "/late/7").then(() => sampled("route=/late/{id}")));
  return { program, page, hostCanProfile, sampling, sampled, sampleARequest };
}

describe("live CPU samples", { concurrency: 2 }, () => {
  test("under a seccomp filter they have routes, and are taken only while on show", {
    skip: process.platform !== "linux",
  }, async (t) => {
    const { program, page, hostCanProfile, sampling, sampled, sampleARequest } = await openLive(t, {
      FIXTURE_SECCOMP: "1",
    });
    const from = Date.now();
    await program.call("POST", "/late/7");
    assert(await hostCanProfile());
    const unseen = `${from}-${Date.now()}`;

    await goTo(page, "Flame graph");
    await sampling();
    await sampleARequest();
    await page.getByLabel("Route").selectOption("/late/{id}");
    await rows(page, "Functions").getByText("main.serveLate").waitFor();
    await page.getByText(/(signal|pprof) engine · /).waitFor();
    await until("the profiler to be taken", () => sampling().then(async () => !(await hostCanProfile())));

    await goTo(page, "Requests");
    await until("the profiler to be free", hostCanProfile);
    const count = await sampled("route=/late/{id}");
    await goTo(page, "Flame graph");
    await page.reload();
    await until(`the ${count} samples from before`, async () => (await sampleCount(page)) === count);
    await page.goto(`${(await address(page)).replace(/&route=[^&]*/, "")}&range=${unseen}`);
    await panel(page, "Flame graph").getByText("only while they are on show").waitFor();
  });

  test("those that the live session took meanwhile are shown too, and no time counts twice", async (t) => {
    const { program, page, hostCanProfile, sampling, sampleARequest } = await openLive(t);
    const live = (await param(page, "src")).replace("live", "sessions");
    const { notes } = await program.call("GET", `${live}/info`);
    if (!notes.some((note) => note.text.includes("taken by the perf engine")))
      return t.skip("perf is not allowed here");
    const from = Date.now();
    await program.call("POST", "/late/7");
    await goTo(page, "Flame graph");
    await sampling();
    await sampleARequest();
    const now = Date.now();
    const [{ id, started, stopped }] = await program.sessionsNamed("dashboard cpu");
    const to = stopped ? Date.parse(stopped) : now;
    await page.goto(`${await address(page)}&range=${from}-${to}`);

    const count = async (path, end) =>
      (await program.call("GET", `${path}/trace?format=flame&mode=cpu&from=${from}&to=${end}`)).count;
    const both = await until("the samples of both sessions", async () => {
      const [before, since] = [await count(live, started), await count(`sessions/${id}`, to)];
      return before > 0 && since > 0 && (await sampleCount(page)) === before + since && before + since;
    });
    assert.equal((await flameByCurl(page)).count, both);

    await page.goto(
      (await address(page)).replace(/range=[^&]*/, `range=${from}-${Date.parse(started)}&route=/late/{id}`),
    );
    await page.getByText("These samples have no routes").waitFor();

    await page.evaluate(() => Object.defineProperty(document, "hidden", { value: true }) && null);
    await until("a hidden tab to give the profiler back", hostCanProfile);
  });
});
