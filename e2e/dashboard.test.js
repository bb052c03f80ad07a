// Each view, against the example shop: directly, and behind a proxy with a token.

import assert from "node:assert/strict";
import { exec } from "node:child_process";
import { readFileSync } from "node:fs";
import { after, before, describe, test } from "node:test";
import { promisify } from "node:util";
import { address, drag, goTo, launchBrowser, openPage, panel, param, rows, startShop, until } from "./harness.js";
import { startProxy } from "./proxy.js";
import { walkToThePlantedLock } from "./walk.js";

const browser = await launchBrowser();
after(() => browser.close());

const number = (text) => Number(/[\d,]+(\.\d+)?/.exec(text)?.[0].replaceAll(",", ""));
const sampleCount = async (page) =>
  number((await panel(page, "Flame graph").locator(".summary").textContent()).split(" in ")[1] ?? "");

for (const token of ["", "s3cret-for-the-tests"]) {
  describe(token ? "behind a proxy that strips a prefix, with a token and a strict policy" : "directly", () => {
    let shop;
    let proxy;
    let url;
    /** A stopped session, whose figures hold still. */
    let recorded;
    before(async () => {
      shop = await startShop({ args: ["-fault", "lock", "-traffic", "300"], token });
      proxy = token && (await startProxy(shop.url));
      // fossasia/visdom#666: the page and its streams must not assume their path.
      url = token ? proxy.url.replace("//", `//:${token}@`) : shop.url;
      const providers = "go.runtime:::interval=200ms,go.cpu:::hz=500,go.http,go.log,go.sched,Shop";
      recorded = (await shop.call("POST", "sessions", { providers, name: "recorded" })).id;
      await until("a few of the planted sleeps", async () => {
        const sleeps = await shop.call(
          "GET",
          `sessions/${recorded}/events?follow=false&where=go.log/Log message ~ stale`,
        );
        return sleeps.split("\n").length > 2;
      });
      await until("a sample of a search", async () => {
        const stacks = await shop.call("GET", `sessions/${recorded}/trace?format=folded&route=/search`);
        return stacks.includes("rank;main.editDistance");
      });
      await shop.call("POST", `sessions/${recorded}/stop`);
    });
    after(async () => {
      if (proxy) proxy.close();
      await shop.stop();
    });
    const openRecorded = async (t, view) => {
      const page = await openPage(t, browser, `${url}#/${view}?src=sessions/${recorded}`);
      await page.getByRole("status").getByText("Recorded").waitFor();
      return page;
    };
    const shell = async (command) =>
      (await promisify(exec)(command, { env: { ...process.env, DIAG_TOKEN: token } })).stdout;

    test("the overview is live at once, pauses, and leads on to the slow line", async (t) => {
      const page = await openPage(t, browser, url);
      const headline = (name) => panel(page, name).locator("b").first();
      const units = {
        Requests: /^[1-9][\d.]*\/s$/,
        Latency: /\d [µm]?s$/,
        CPU: /\d cores$/,
        Memory: /\d MiB$/,
        Goroutines: /^\d+$/,
      };
      for (const [name, unit] of Object.entries({ ...units, "stock.total": /\d items$/ }))
        await headline(name).getByText(unit).waitFor();
      assert.equal(await page.getByRole("status").getAttribute("title"), "Streaming over WebSocket");

      await page.keyboard.press("p");
      await page.getByRole("status").getByText("Paused").waitFor();
      assert(await param(page, "at"));
      const atPause = await headline("Memory").textContent();
      await panel(page, "CPU").locator("canvas").focus();
      await until("one chart's cursor to move another's reading", async () => {
        await page.keyboard.press("ArrowLeft");
        return (await headline("Memory").textContent()) !== atPause;
      });
      await page.getByRole("button", { name: "Resume" }).click();
      await page.getByRole("status").getByText("Live").waitFor();

      await walkToThePlantedLock(page);

      const source = await param(page, "src");
      await page.reload();
      await page.getByRole("status").getByText("Live").waitFor();
      assert.equal(await param(page, "src"), source, "a reload keeps its recording");
    });

    test("a range dragged on the timeline recomputes all that is under it", async (t) => {
      const page = await openRecorded(t, "timeline");
      const requestCount = async () =>
        number((await panel(page, "Requests").locator(".summary").textContent()).split(" of ").at(-1));
      const eventCount = async () => number(await panel(page, "Events").locator(".summary").textContent());
      const whole = [
        await until("samples", () => sampleCount(page)),
        await until("requests", requestCount),
        await eventCount(),
      ];

      await drag(page.locator(".track canvas").nth(1), 0.3, 0.7);
      const [from, to] = (await param(page, "range")).split("-");
      const lines = await shop.call("GET", `sessions/${recorded}/events?from=${from}&to=${to}`);
      const events = lines
        .trim()
        .split("\n")
        .map(JSON.parse)
        .filter((e) => e.provider !== "diag");
      const samples = events.filter((e) => e.event === "Sample");
      const part = [await sampleCount(page), await until("requests", requestCount), await eventCount()];
      // The page's times are rounded to a quarter of a microsecond, so one event may fall the other side of an edge.
      const want = [
        samples.filter((e) => e.stack).length,
        events.filter((e) => e.event === "Request").length,
        events.length - samples.length,
      ];
      part.forEach((n, i) => {
        assert(Math.abs(n - want[i]) <= 1 && n < whole[i], `the page has ${part} of ${whole}, and the server ${want}`);
      });

      await page.keyboard.press("+");
      const zoomed = (await param(page, "window")).split("-").map(Number);
      await page.keyboard.press("]");
      const panned = (await param(page, "window")).split("-").map(Number);
      assert(panned[0] > zoomed[0] && Math.abs(panned[1] - panned[0] - (zoomed[1] - zoomed[0])) <= 2);

      await page.goBack();
      await until("the whole again", async () => (await sampleCount(page)) === whole[0]);
    });

    test("the flame graph searches, zooms, inverts, filters and compares", async (t) => {
      const page = await openRecorded(t, "flame");
      const all = await until("samples", () => sampleCount(page));
      const folded = (await shop.call("GET", `sessions/${recorded}/trace?format=folded`)).trim().split("\n");
      const weight = (stacks) => stacks.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
      const share = (100 * weight(folded.filter((line) => line.includes("editDistance")))) / weight(folded);

      await page.keyboard.press("/");
      await page.keyboard.type("editdist");
      const matched = number(await page.getByText(/% matched/).textContent());
      assert(share > 0 && Math.abs(matched - share) < 0.5, `the page says ${matched}%, and the server ${share}%`);
      await rows(page, "Functions").first().click();
      await page
        .getByRole("group", { name: "Lines" })
        .getByText(/catalog\.go:\d+/)
        .first()
        .waitFor();
      await page.getByRole("group", { name: "Callers" }).getByText("main.(*catalog).rank", { exact: true }).click();
      await page.getByRole("group", { name: "Callees" }).getByText("main.editDistance").waitFor();
      await page.getByLabel("Search functions").fill("");

      // Down goes to the widest child, which once inverted is the function with the most time of its own.
      await page.getByRole("button", { name: "Invert" }).click();
      await page.locator(".flame").focus();
      await page.keyboard.press("ArrowDown");
      await page.keyboard.press("Enter");
      const selfOf = (row) => row.locator(".amount").first().textContent();
      assert.equal(
        await selfOf(rows(page, "Functions").and(page.locator("[aria-selected=true]"))),
        await selfOf(rows(page, "Functions").first()),
      );
      const func = await param(page, "func");
      await page.reload();
      await page.getByRole("status").getByText("Recorded").waitFor();
      await page.getByRole("button", { name: "Reset zoom" }).waitFor();
      await page.locator(".flame canvas").hover({ position: { x: 1300, y: 30 } });
      assert.equal(
        await page.getByRole("tooltip").locator("strong").textContent(),
        func,
        "it fills the width after a reload",
      );
      await page.locator(".flame canvas").click({ position: { x: 50, y: 10 } });
      assert.equal(await param(page, "zoom"), null);

      await page.getByLabel("Route").selectOption("/search");
      assert((await sampleCount(page)) < all);
      await page.getByLabel("Search functions").fill("/serve(Search|Quote)$/");
      assert.deepEqual(await rows(page, "Functions").locator(".code").allTextContents(), ["main.(*shop).serveSearch"]);
      await page.getByLabel("Search functions").fill("");

      await page.getByLabel("Route").selectOption("");
      await drag(panel(page, "Range").locator("canvas"), 0.05, 0.45);
      await page.getByRole("button", { name: "Compare" }).click();
      await drag(panel(page, "Range").locator("canvas"), 0.55, 0.95);
      await page.getByRole("columnheader", { name: "change" }).waitFor();
      assert.match(await rows(page, "Functions").first().locator(".rose, .fell").textContent(), /^[+-]\d/);
    });

    test("the live flame graph names its sampler, and takes wall samples only while they are on show", async (t) => {
      const page = await openPage(t, browser, `${url}#/flame`);
      await page.getByText(/\w+ engine · [\d.]+ of \d+ Hz/).waitFor();
      await page.getByRole("button", { name: "Wall" }).click();
      await until("wall samples", () => sampleCount(page));
      const walls = async () =>
        (await shop.call("GET", "sessions")).sessions.filter((s) => s.name === "dashboard wall").length;
      assert.equal(await walls(), 1);
      await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
      await page.getByRole("button", { name: "Copy the curl command" }).click();
      const copied = await until("the command", async () => {
        const text = await page.evaluate(() => navigator.clipboard.readText());
        return text.includes("mode=wall") && text;
      });
      assert.match(await shell(copied.replace("wall.pb.gz", "-").replace("=pprof", "=folded")), /;.* \d+\n/);
      const hide = (value) =>
        page.evaluate(
          (v) => Object.defineProperty(document, "hidden", { value: v, configurable: true }) && null,
          value,
        );
      await hide(true);
      await until("a hidden tab's wall session to go", async () => (await walls()) === 0);
      await hide(false);
      await until("it to come back", async () => (await walls()) === 1);
      await page.getByRole("button", { name: "CPU" }).click();
      await until("the wall session to go", async () => (await walls()) === 0);
    });

    test("events are filtered, searched and opened", async (t) => {
      const page = await openRecorded(t, "events");
      const names = async () => [...new Set(await rows(page, "Events").locator(".event-name").allTextContents())];
      assert((await rows(page, "Events").count()) < 60 && number(await page.locator(".summary").textContent()) > 200);
      await page.getByLabel("Event type").selectOption("Shop/OrderPlaced");
      assert.deepEqual(await names(), ["Shop/OrderPlaced"]);
      await page.getByLabel("Event type").selectOption("");
      await page.getByLabel("Search events").fill("rates are STALE");
      assert.deepEqual(await names(), ["go.log/Log"]);
      await page.getByLabel("Search events").fill("");

      await page.getByLabel("Condition").fill("go.http/Request duration > 140ms");
      await page.keyboard.press("Enter");
      await rows(page, "Events").getByText("GET /quote").first().waitFor();
      assert.deepEqual(
        (await names()).filter((name) => name !== "diag/End"),
        ["go.http/Request"],
      );
      await page.getByRole("grid").focus();
      await page.keyboard.press("Home");
      await page.reload();
      await panel(page, "Event").getByRole("link", { name: "Explain" }).click();
      await panel(page, "Explanation").locator(".cause").waitFor();
    });

    test("a session is started, downloaded, stopped and deleted, and the curl commands do the same", async (t) => {
      const page = await openPage(t, browser, `${url}#/sessions`);
      const form = panel(page, "New session");
      await form.getByLabel("go.cpu", { exact: true }).uncheck();
      await form.getByLabel("Shop", { exact: true }).check();
      await form.getByLabel("Level of Shop").selectOption("informational");
      await form.getByLabel(/^0x1/).check();
      await form.getByLabel("Name").fill("it's a test & more");
      const twin = JSON.parse(await shell(await form.locator(".command code").textContent()));
      await shop.call("DELETE", `sessions/${twin.id}`);
      await form.getByRole("button", { name: "Start session" }).click();

      const id = await until("the session", () => param(page, "session"));
      const session = await shop.call("GET", `sessions/${id}`);
      assert.deepEqual([twin.name, twin.providers], [session.name, session.providers]);
      assert.deepEqual(session.providers[0], { name: "Shop", keywords: "0x1", level: "informational" });
      await page
        .locator(".slots .taken")
        .and(page.getByTitle(`Slot ${session.slot}: session ${id}`))
        .waitFor();
      assert.equal(await page.locator(".slots i").count(), 64);
      assert((BigInt(await panel(page, "Slots").locator("code").textContent()) >> BigInt(session.slot)) & 1n);

      const item = page.locator(".item[open]");
      await item.getByText(/^\d{2,}.* events$/).waitFor();
      await item.getByRole("button", { name: "Stop" }).click();
      await item.locator("summary").getByText("stopped").waitFor();
      await item.getByLabel("Format").selectOption("ndjson");
      const [download] = await Promise.all([
        page.waitForEvent("download"),
        item.getByRole("button", { name: "Download" }).click(),
      ]);
      const saved = readFileSync(await download.path(), "utf8");
      assert.match(saved, /"event":"Request"/);
      assert.equal(await shell(await item.locator(".command code").first().textContent()), saved);

      await item.getByRole("button", { name: "Delete" }).dblclick();
      await shop.call("GET", `sessions/${id}`);
      await item.getByRole("button", { name: "Delete for good?" }).click();
      await item.waitFor({ state: "detached" });
      assert(!(await shop.call("GET", "sessions")).sessions.some((s) => s.id === id));
    });

    test("a trigger is armed, and its capture opens in the same views", async (t) => {
      const page = await openPage(t, browser, `${url}#/triggers`);
      await page.getByText("No captures").waitFor();
      await page.getByLabel("go.log", { exact: true }).check();
      await page.getByLabel("When").fill("go.log/Log message ~ stale");
      await page.getByLabel("Keep after").fill("1s");
      await page.getByLabel("Most captures").fill("1");
      await page.getByRole("button", { name: "Arm trigger" }).click();
      await panel(page, "Triggers").getByText("1 of 1 saved").waitFor();
      await panel(page, "Captures").locator("summary").click();
      await panel(page, "Captures").getByRole("link", { name: "Open" }).click();
      await page.getByRole("status").getByText("Recorded").waitFor();
      assert.match(await param(page, "src"), /^captures\//);
      await until("its samples", () => sampleCount(page));
      await rows(page, "Events").first().waitFor();
      await walkToThePlantedLock(page);
    });

    if (token) return;

    test("refusals say what to do next", async (t) => {
      const page = await openPage(t, browser, `${url}#/sessions`, { expect: /status of 4\d\d/ });
      await page.getByLabel("Duration").fill("soon");
      await page.getByRole("button", { name: "Start session" }).click();
      await page
        .getByRole("alert")
        .getByText(/not a duration; write 30s/)
        .waitFor();

      await page.goto(`${url}#/events?src=sessions/${recorded}&where=Shop/OrderPlaed`);
      await page
        .getByText(/OrderPlaced/)
        .and(page.locator(".empty p"))
        .waitFor();
      await page.goto(`${url}#/flame?src=sessions/${recorded}&mode=wall`);
      await page.getByText("made without go.wall").waitFor();
      await page.goto(`${url}#/overview?src=sessions/none`);
      await page.getByRole("link", { name: "Go live" }).click();
      await page.getByRole("status").getByText("Live").waitFor();
      await page.goto(`${url}#/overview?src=live/none&range=1-2`);
      await page.getByRole("alert").getByText("this is a new one").waitFor();
      assert.equal(await param(page, "range"), null);
    });

    test("the keyboard reaches help, the theme and every view, and none overflows at 800 pixels", async (t) => {
      const page = await openRecorded(t, "overview");
      await page.setViewportSize({ width: 800, height: 800 });
      await page.keyboard.press("?");
      await page.getByRole("dialog").getByText("Pause or resume").waitFor();
      await page.keyboard.press("Escape");
      await page.locator("dialog").waitFor({ state: "detached" });
      const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
      const light = await background();
      await page.keyboard.press("t");
      assert.notEqual(await background(), light);
      for (const [i, name] of (await page.getByRole("navigation").getByRole("link").allTextContents()).entries()) {
        await page.keyboard.press(String(i + 1));
        assert.equal(await page.locator("[aria-current=page]").textContent(), name);
        const overflowing = await page
          .locator("html, main, nav, .panel")
          .evaluateAll((all) =>
            all.filter((el) => el.scrollWidth > el.clientWidth + 1).map((el) => el.outerHTML.slice(0, 80)),
          );
        assert.deepEqual(overflowing, [], name);
      }
      await goTo(page, "Overview");
      await panel(page, "CPU").locator("canvas").focus();
      await page.keyboard.down("Shift");
      for (let i = 0; i < 8; i++) await page.keyboard.press("ArrowLeft");
      await page.keyboard.up("Shift");
      assert.match(await address(page), /#\/timeline\?.*range=\d+-\d+/);

      await page.keyboard.press("Escape");
      await rows(page, "Requests").first().waitFor();
      await page.getByRole("grid", { name: "Requests" }).focus();
      await page.keyboard.press("ArrowDown");
      const slowest = await param(page, "request");
      await panel(page, "Explanation").locator(".cause").waitFor();
      await rows(page, "Requests").nth(1).waitFor();
      await page.keyboard.press("ArrowDown");
      await until("the focus to have followed into Requests", async () => (await param(page, "request")) !== slowest);
      await page.goBack();
      await panel(page, "Timeline").waitFor();
    });

    test("the curl lines that the shop prints work when pasted, and closed tabs leave no session", async () => {
      const commands = shop
        .output()
        .match(/curl .*/g)
        .map((c) => c.replace(/=5s?\b/, "=1"));

      for (const [i, want] of [
        /"provider":"Shop"/,
        /runtime\./,
        /lock +on/,
        /requests/i,
        /lock +off/,
        /timeout +off/,
      ].entries()) {
        assert.match(await shell(commands[i]), want, commands[i]);
      }
      await until("the dashboard's sessions to go", async () => {
        const { sessions } = await shop.call("GET", "sessions");
        return !sessions.some((s) => s.name.startsWith("dashboard"));
      });
    });
  });
}
