// What reaches the page and how: hostile names, large integers, losses, and streams that break.

import assert from "node:assert/strict";
import { after, beforeEach, test } from "node:test";
import { address, goTo, launchBrowser, openPage, panel, rows, startProgram, until } from "./harness.js";
import { outageErrors, startProxy } from "./proxy.js";

const token = "s3cret-for-the-tests";
const fixture = await startProgram("e2e/fixture", { token });
const browser = await launchBrowser();
after(() => Promise.all([browser.close(), fixture.stop()]));

beforeEach(() => fixture.endLive());

const withToken = (url) => url.replace("//", `//:${token}@`);
const isLive = (page) => page.getByRole("status").getByText("Live").waitFor();

test("markup in any name stays text, and 64-bit integers stay exact", async (t) => {
  const markup = "<img/src=x/id=injected>";
  const page = await openPage(t, browser, withToken(fixture.url));
  const shows = async (where, text = markup) => {
    await where.getByText(text).first().waitFor();
    assert.equal(await page.locator("#injected, img:not(.brand img)").count(), 0);
  };
  await isLive(page);
  await fixture.call("POST", "sessions", { name: markup, providers: "go.runtime" });
  await fixture.call("POST", "triggers", {
    name: markup,
    when: `go.log/Log message = "${markup}"`,
    providers: "go.log",
    after: "0",
  });
  await shows(panel(page, markup));
  await goTo(page, "Flame graph");
  const sampling = await until("CPU samples of the function", async () => {
    const session = (await fixture.sessionsNamed("dashboard cpu")).find((s) => s.state === "running");
    if (!session) return false;
    await fixture.call("POST", "/markup");
    return (await fixture.call("GET", `sessions/${session.id}/trace?format=folded`)).includes(markup) && session;
  });

  await goTo(page, "Events");
  // The table follows its tail, where later events would push these out of sight.
  await page.getByLabel("Search events").fill(`WARN ${markup}`);
  await shows(rows(page, "Events"), `WARN ${markup}`);
  await page.getByLabel("Search events").fill("18446744073709551615");
  await rows(page, "Events").getByText("<b/id=injected>").last().click();
  await panel(page, "Event")
    .locator(".fold")
    .evaluateAll((folds) => folds.map((fold) => fold.setAttribute("open", "")));
  await shows(panel(page, "Event").locator(".stack"), `main.${markup}`);
  const values = await panel(page, "Event").locator(".value").allTextContents();
  assert.deepEqual(
    values.map((v) => v.replace(/\s/g, "")),
    ["-9223372036854775808", "18446744073709551615", "[9007199254740993]", markup, "Infinity"],
  );
  await shows(rows(page, "Events"), "18446744073709551615");

  await goTo(page, "Flame graph");
  await page.getByLabel("Route").selectOption(`/${markup}`);
  await rows(page, "Functions").getByText(`main.${markup}`).click();
  await shows(panel(page, "Function"));
  await page.getByRole("button", { name: "Invert" }).click();
  await page.locator(".flame").focus();
  // The heaviest leaf may be one that the function calls, such as the clock.
  await until("the function's tooltip", async () => {
    await page.keyboard.press("ArrowDown");
    return page.getByRole("tooltip").getByText(markup).first().isVisible();
  });
  await shows(page.getByRole("tooltip"));

  await goTo(page, "Requests");
  await rows(page, "Requests").getByText(markup).first().click();
  await shows(panel(page, "Explanation").locator(".steps"));
  await goTo(page, "Goroutines");
  await panel(page, "Groups").locator(".verdict").waitFor();
  await goTo(page, "Sessions");
  await shows(panel(page, "Sessions").locator("summary b"));
  await shows(panel(page, "New session"));
  await goTo(page, "Triggers");
  await shows(panel(page, "Captures"));

  await page.goto(`${withToken(fixture.url)}#/events?src=sessions/${sampling.id}&type=go.cpu/Sample`);
  await page.getByLabel("Search events").fill(`main.${markup}`);
  await rows(page, "Events").getByText(`main.${markup}`).last().click();
  await shows(panel(page, "Event").locator("dt"));
});

test("a loss is a row, with its exact count", async (t) => {
  const { id } = await fixture.call("POST", "sessions", { providers: "Load", retain: "256KiB" });
  await fixture.call("POST", "/ticks", { count: 50_000 });
  const { dropped, evicted } = await fixture.call("POST", `sessions/${id}/stop`);
  assert(evicted > 0);
  const page = await openPage(t, browser, `${withToken(fixture.url)}#/events?src=sessions/${id}`);
  await page.getByRole("link", { name: `${(dropped + evicted).toLocaleString("en-US")} events lost` }).waitFor();
  assert.match(await rows(page, "Events").first().textContent(), /Lost[\d,]+ events evicted: .*retain/);
});

test("the table follows the tail, holds still when scrolled, and fetches a range that the page let go of", async (t) => {
  const page = await openPage(t, browser, `${withToken(fixture.url)}#/events?type=Load`);
  const following = (pressed) => page.getByRole("button", { name: "Follow", pressed }).waitFor();
  await isLive(page);
  const from = Date.now();
  await fixture.call("POST", "/ticks", { count: 500 });
  await rows(page, "Events").getByText("N=500 ").waitFor();
  const to = Date.now();

  // A phone's table grows and shrinks with the browser's bars, which is no scroll by the user.
  for (const height of [700, 844, 700, 900]) {
    await page.setViewportSize({ width: height < 900 ? 390 : 1440, height });
    await rows(page, "Events").getByText("N=500 ").waitFor();
    await page.evaluate(() => new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn))));
    assert.equal(await page.getByRole("button", { name: "Follow" }).getAttribute("aria-pressed"), "true");
  }

  await page.getByRole("grid").evaluate((el) => el.scrollTo(0, 1000));
  await following(false);
  const held = await rows(page, "Events").allTextContents();
  // A loaded machine may drop some of a burst.
  await until("more events than the page keeps", async () => {
    await fixture.call("POST", "/ticks", { count: 17_000 });
    const [{ offered, dropped }] = await fixture.sessionsNamed("dashboard");
    return offered - dropped > 215_000;
  });
  await page.getByText(/[\d,]+ newer to come · [\d,]{5,} older no longer in this page/).waitFor();
  assert.deepEqual(await rows(page, "Events").allTextContents(), held);
  await page.keyboard.press("f");
  await following(true);
  await fixture.call("POST", "/ticks", { count: 7 });
  await rows(page, "Events").last().getByText("N=7 ").waitFor();

  await page.goto(`${await address(page)}&range=${from}-${to}`.replace(/\/\/(:.*@)?/, `//:${token}@`));
  await page.getByText("500 rows").waitFor();
});

// arl/statsviz#45: a proxy answered the upgrade with a 400.
for (const [webSockets, transport, mishap] of [
  ["passed", "WebSocket", "dropStreams"],
  ["refused", "NDJSON", "dropStreams"],
  ["cut", "NDJSON", "dropStreams"],
  ["passed", "WebSocket", "forgetStreams"],
]) {
  test(`with WebSockets ${webSockets}, ${transport} resumes after ${mishap} with no event lost or doubled`, async (t) => {
    const proxy = await startProxy(fixture.url, { webSockets });
    const expect = outageErrors;
    const page = await openPage(t, browser, `${withToken(proxy.url)}#/events?type=Load`, { expect });
    t.after(() => proxy.close());
    await page.getByTitle(`Streaming over ${transport}`).waitFor();

    const writing = fixture.call("POST", "/ticks", { count: 20_000, rate: 20_000 });
    await rows(page, "Events").first().waitFor();
    proxy[mishap]();
    await writing;
    await fixture.call("POST", "/ticks", { count: 7 });
    await until("the stream to resume", () => proxy.seen.length > 1);
    await page.getByText("20,007 rows").waitFor();
    assert.equal(proxy.seen[1].transport, transport);
    assert.match(proxy.seen[1].url, /after=[1-9]/);
  });
}
