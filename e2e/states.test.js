// The page says "Live" only when it is: through a proxy that stalls and cuts, and a program that freezes and restarts.

import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import {
  build,
  eventCount,
  goTo,
  launchBrowser,
  limits,
  openPage,
  panel,
  param,
  rows,
  sampleCount,
  startProgram,
  status,
  until,
} from "./harness.js";
import { outageErrors, startProxy } from "./proxy.js";

const token = "s3cret-for-the-tests";
build("e2e/fixture");
const browser = await launchBrowser();
after(() => browser.close());

/** Starts a program and a proxy for one test. */
async function setUp(t) {
  const program = await startProgram("e2e/fixture", { token });
  const proxy = await startProxy(program.url);
  const open = async (hash) => {
    const page = await openPage(t, browser, `${proxy.url.replace("//", `//:${token}@`)}#/${hash}`, {
      expect: outageErrors,
    });
    t.after(() => Promise.all([proxy.close(), program.stop()]));
    return page;
  };
  return { program, proxy, open };
}

const troubled = /stalled|Reconnecting/;

// These spend their time waiting, so they run side by side.
describe("the state of a stream", { concurrency: 3 }, () => {
  test("after a cut that outlasts its session, the page goes on, keeps what it had, and shows the gap", async (t) => {
    const { program, proxy, open } = await setUp(t);
    const page = await open("events?where=Load/Tick");
    await status(page, "Live");
    await program.call("POST", "/ticks", { count: 3 });
    await rows(page, "Events").getByText("N=3 ").waitFor();
    const first = await param(page, "src");

    proxy.cut();
    await status(page, "Reconnecting");
    await program.endLive();
    proxy.mend();
    await until("another session", async () => (await param(page, "src")) !== first);
    await status(page, "Live");
    await program.call("POST", "/ticks", { count: 2 });
    await until("the rows from both sides, and the gap", async () => (await eventCount(page)) === 6);
    assert.match(await rows(page, "Events").nth(3).textContent(), /GapNothing was recorded for \d.*\./);
    await page.getByRole("link", { name: /\d.* not recorded/ }).waitFor();
    assert.doesNotMatch(await page.locator("body").innerText(), /idle/);
  });

  test("a condition's stream that stalls alone is noticed, and loses nothing", async (t) => {
    const { program, proxy, open } = await setUp(t);
    const page = await open("events?where=Load/Tick");
    await status(page, "Live");
    await page.getByText("None matches").waitFor();
    proxy.stall(/where=/);
    await program.call("POST", "/ticks", { count: 3 });
    await status(page, troubled);
    proxy.mend();
    await status(page, "Live");
    await until("its rows", async () => (await eventCount(page)) === 3);
  });

  test("a quiet session is live, and stalled when the proxy or the program freezes", async (t) => {
    const { program, proxy, open } = await setUp(t);
    const { id } = await program.call("POST", "sessions", { providers: "Load" });
    const { pid } = (await program.call("GET", "info")).process;
    const page = await open(`events?src=sessions/${id}`);
    for (const [freeze, thaw] of [
      [() => proxy.stall(/./), () => proxy.mend()],
      [() => process.kill(pid, "SIGSTOP"), () => process.kill(pid, "SIGCONT")],
    ]) {
      await status(page, "Live");
      freeze();
      await status(page, troubled).finally(thaw);
    }
    await status(page, "Live");
    await program.call("POST", `sessions/${id}/stop`);
    await status(page, "Recorded");
    await program.call("DELETE", `sessions/${id}`);
    await page.getByText("This recording is gone").waitFor();
    assert.equal(await page.getByRole("grid").count(), 0);
  });

  test("after a restart the page says so and follows the new process, while a chosen session stays readable", async (t) => {
    const { program, open } = await setUp(t);
    const { id } = await program.call("POST", "sessions", { providers: "Load" });
    await program.call("POST", "/ticks", { count: 3 });
    const [live, chosen] = [await open("requests"), await open(`events?src=sessions/${id}`)];
    await Promise.all([status(live, "Live"), status(chosen, "Live")]);

    await goTo(live, "Overview");
    const before = `${Date.now() - 500}-${Date.now()}`;
    await program.restart();
    const { pid } = (await program.call("GET", "info")).process;
    await live
      .getByRole("alert")
      .getByText(new RegExp(`restarted.*follows pid ${pid}`))
      .waitFor();
    await live.locator(".process").getByText(`pid ${pid}`).waitFor();
    await status(live, "Live");
    await program.call("POST", "/job");
    await limits(live)
      .getByText(/restarted at .* nothing from before/)
      .waitFor();
    const src = await param(live, "src");
    const show = (hash) => live.evaluate((to) => location.replace(to), `#/${hash}&src=${src}`);
    await show("events?where=Load/Tick");
    await panel(live, "Events")
      .getByText(/None since/)
      .waitFor();
    for (const view of ["flame", "goroutines", "overview"]) {
      await show(`${view}?range=${before}`);
      await live
        .locator("main")
        .getByText(/The program restarted at|The page had no session/)
        .waitFor();
    }

    await show("overview?last=300");
    await live.reload();
    await status(live, "Live");
    await live.goBack();
    await rows(live, "Requests").getByText("Reindex").waitFor();
    assert.deepEqual(
      (await program.sessionsNamed("dashboard")).map((s) => `live/${s.id}`),
      [src],
    );

    await status(chosen, "Ended by a restart");
    assert.equal(await eventCount(chosen), 3);
    await chosen.getByRole("link", { name: "Go live" }).click();
    await status(chosen, "Live");
  });

  test("a freeze is a gap, and an answer that it holds up tells its age", async (t) => {
    const { program, open } = await setUp(t);
    const { pid } = (await program.call("GET", "info")).process;
    const page = await open("goroutines");
    await panel(page, "Groups").locator(".verdict").waitFor();
    await panel(page, "Mutex waits").locator("b").getByText(/\d/).waitFor();
    process.kill(pid, "SIGSTOP");
    // By then it is over three of the counters' intervals, even where those are drawn out.
    await status(page, "Reconnecting")
      .then(() =>
        panel(page, "Groups")
          .getByText(/as of \d+ s ago/)
          .waitFor(),
      )
      .finally(() => process.kill(pid, "SIGCONT"));
    await limits(page)
      .getByText(/was frozen/)
      .waitFor();
  });

  test("sessions that somebody stops are said to have ended, and go on at a click", async (t) => {
    const { program, open } = await setUp(t);
    const page = await open("flame?mode=wall&idle=1");
    const stop = async (name) => {
      const { id } = await until(name, async () =>
        (await program.sessionsNamed(name)).find((s) => s.state === "running"),
      );
      await program.call("POST", `sessions/${id}/stop`);
    };
    await until("wall samples", () => sampleCount(page));
    await page.getByText(/\w+ engine · [\d.]+ of \d+ Hz/).waitFor();
    await stop("dashboard wall");
    await status(page, "No wall samples");
    await page.getByRole("button", { name: "Sample again" }).click();
    await status(page, "Live");

    await stop("dashboard");
    await status(page, "Ended");
    await page.getByRole("button", { name: "Go on recording" }).click();
    await status(page, "Live");
    await page.getByRole("link", { name: /not recorded/ }).waitFor();
  });

  test("a range that is still loading, or was evicted, is not called empty", async (t) => {
    const { program, proxy, open } = await setUp(t);
    const { id, started } = await program.call("POST", "sessions", { providers: "Load,go.cpu", retain: "256KiB" });
    await program.call("POST", "/ticks", { count: 50_000, rate: 100_000 });
    await program.call("POST", `sessions/${id}/stop`);
    const from = Date.parse(started);
    proxy.stall(/heartbeat=/);
    const page = await open(`flame?src=sessions/${id}&range=${from}-${from + 1}`);
    const verdict = panel(page, "Flame graph").locator(".empty");
    await verdict.getByText(/Loading…|Waiting for the program/).waitFor();
    proxy.mend();
    await verdict.getByText("No longer kept").waitFor();
    await goTo(page, "Events");
    await page.getByText("No longer kept").waitFor();
  });
});
