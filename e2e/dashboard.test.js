// Each view, against the example shop: directly, and behind a proxy with a token.

import assert from "node:assert/strict";
import { exec } from "node:child_process";
import { readFileSync } from "node:fs";
import { after, before, describe, test } from "node:test";
import { promisify } from "node:util";
import {
  address,
  drag,
  goTo,
  launchBrowser,
  number,
  openPage,
  panel,
  param,
  rows,
  sampleCount,
  startShop,
  until,
  untilEqual,
} from "./harness.js";
import { startProxy } from "./proxy.js";
import { walkToThePlantedLock } from "./walk.js";

const browser = await launchBrowser();
after(() => browser.close());

/** Runs in the page. */
function layoutFaults() {
  const all = (selector) => [...document.querySelectorAll(selector)].filter((el) => el.checkVisibility());
  const tab = document.querySelector("[aria-current=page]").getBoundingClientRect();
  const say = (fault) => (el) => `${fault}: ${el.outerHTML.slice(0, 90)}`;
  return [
    ...all("html, main, .panel, .legend")
      .filter((el) => el.scrollWidth > el.clientWidth + 1)
      .map(say("too wide")),
    ...all(".panel:not(.scrolls)")
      .filter((el) => el.scrollHeight > el.clientHeight + 1)
      .map(say("clipped")),
    ...all(".requests .row > :nth-child(2), :is(.events, .functions) .row > :last-child")
      .filter((el) => el.clientWidth < 150)
      .map(say("narrow")),
    ...(tab.left < 0 || tab.right > innerWidth ? ["the tab is off screen"] : []),
  ];
}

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
      for (const [where, least] of [
        ["go.log/Log message ~ stale", 2],
        ["@request", 200],
        ["Shop/OrderPlaced", 1],
      ]) {
        await until(`${least} of ${where}`, async () => {
          const lines = await shop.call("GET", `sessions/${recorded}/events?follow=false&where=${where}`);
          return lines.split("\n").length > least;
        });
      }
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
      await item.getByText(/^\d[\d,]+ events$/).waitFor();
      await until("a request in it", () => shop.call("GET", `sessions/${id}/events?follow=false&where=@request`));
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
      await page.getByRole("button", { name: "A slow request" }).click();
      await page.getByLabel("Keep after").fill("2s");
      await page.getByLabel("Most captures").fill("1");
      await page.getByRole("button", { name: "Arm trigger" }).dblclick({ delay: 100 });
      await panel(page, "Triggers").getByText("1 of 1 saved").waitFor();
      assert.equal((await shop.call("GET", "triggers")).triggers.length, 1);
      await panel(page, "Captures").locator("summary").click();
      await panel(page, "Captures").getByRole("link", { name: "Open" }).click();
      await page.getByRole("status").getByText("Recorded").waitFor();
      assert.match(await param(page, "src"), /^captures\//);
      await goTo(page, "Timeline");
      await until("its samples", () => sampleCount(page));
      await rows(page, "Events").first().waitFor();
      // On a slow machine any request may have set it off, so the cause is whatever the server says.
      await rows(page, "Requests").first().click();
      const { cause } = await shop.call("GET", `${await param(page, "src")}/requests/${await param(page, "request")}`);
      await panel(page, "Explanation").locator(".cause").getByText(cause.summary).waitFor();
    });

    // The rest depends on neither the path, nor the token, nor the policy.
    if (token) return;

    test("a range dragged on the timeline recomputes all that is under it", async (t) => {
      const page = await openRecorded(t, "timeline");
      const requestCount = async () =>
        number((await panel(page, "Requests").locator(".summary").textContent()).split(" of ").at(-1));
      const eventCount = async () => number(await panel(page, "Events").locator(".summary").textContent());
      /** Waits until the page counts as many samples, requests and other events as the server, and returns the counts. */
      const agree = async (range) => {
        const lines = (await shop.call("GET", `sessions/${recorded}/events?${range}`)).trim().split("\n");
        const events = lines.map(JSON.parse).filter((e) => e.provider !== "diag");
        const samples = events.filter((e) => e.role === "sample").length;
        const { total } = await shop.call("GET", `sessions/${recorded}/requests?${range}`);
        const want = [samples, total, events.length - samples];
        // The page's times are rounded to a quarter of a microsecond, so one event may fall the other side of an edge.
        const near = (n) => (Math.abs(n - want[2]) <= 1 ? want[2] : n);
        const shown = async () => [
          (await sampleCount(page)) || 0,
          (await requestCount()) || 0,
          near(await eventCount()),
        ];
        await untilEqual("the counts", shown, want);
        return want;
      };
      const whole = await agree("");

      await drag(page.locator(".track canvas").nth(1), 0.3, 0.7);
      const [from, to] = (await param(page, "range")).split("-");
      const part = await agree(`from=${from}&to=${to}`);
      assert(part[2] > 0 && part.every((n, i) => n < whole[i]), `${part} of ${whole}`);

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
      await until("the route's samples alone", async () => {
        const count = await sampleCount(page);
        return count > 0 && count < all;
      });
      await page.getByLabel("Search functions").fill("/serve(Search|Quote)$/");
      assert.deepEqual(await rows(page, "Functions").locator(".code").allTextContents(), ["main.(*shop).serveSearch"]);
      await page.getByLabel("Search functions").fill("");

      await goTo(page, "Requests");
      assert.equal(await page.getByLabel("Route").inputValue(), "/search");
      await goTo(page, "Timeline");
      await goTo(page, "Flame graph");
      assert.equal(await param(page, "route"), null, "a view that cannot show the filter drops it");

      await drag(panel(page, "Range").locator("canvas"), 0.05, 0.45);
      await page.getByRole("button", { name: "Compare" }).click();
      await drag(panel(page, "Range").locator("canvas"), 0.55, 0.95);
      await page.getByRole("columnheader", { name: "change" }).waitFor();
      assert.match(await rows(page, "Functions").first().textContent(), /%[+-]\d/);
      assert.doesNotMatch(await rows(page, "Functions").first().textContent(), /ServeHTTP/);
    });

    test("events are filtered, searched and opened", async (t) => {
      const page = await openRecorded(t, "events");
      const names = async () => [...new Set(await rows(page, "Events").locator(".event-name").allTextContents())];
      await until("all the rows", async () => number(await page.locator(".summary").textContent()) > 200);
      assert((await rows(page, "Events").count()) < 60);
      await page.getByLabel("Event type").selectOption("Shop/OrderPlaced");
      await until("the orders alone", async () => (await names()).join() === "Shop/OrderPlaced");
      await page.getByLabel("Event type").selectOption("");
      await page.getByLabel("Search events").fill("rates are STALE");
      await until("the log lines alone", async () => (await names()).join() === "go.log/Log");
      await page.getByLabel("Search events").fill("status=200");
      await until("requests alone", async () => (await names()).join().startsWith("go.http/"));
      await page.keyboard.press("Escape");
      assert.deepEqual([await page.getByLabel("Search events").inputValue(), await param(page, "q")], ["", null]);

      await page.getByLabel("Condition").fill("go.http/Request duration > 140ms");
      await page.keyboard.press("Enter");
      // On a slow machine, the first rows may all be of other routes.
      await rows(page, "Events")
        .getByText(/(GET|POST) \//)
        .first()
        .waitFor();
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

    test("the password that the shop prints lets in a browser that is not at the machine, and serves its commands", async (t) => {
      const [, password] = /the password (\w+)/.exec(shop.output());
      const relay = await startProxy(shop.url);
      const page = await openPage(t, browser, `${relay.url.replace("//", `//:${password}@`)}#/overview`, {
        expect: /status of 401/,
      });
      t.after(() => relay.close());
      await page.getByTitle("Streaming over WebSocket").getByText("Live").waitFor();
      await goTo(page, "Sessions");
      const command = await panel(page, "New session").locator(".command code").getByText("curl").textContent();
      const { stdout } = await promisify(exec)(command, { env: { ...process.env, DIAG_TOKEN: password } });
      const headers = { Authorization: `Bearer ${password}` };
      assert((await fetch(`${relay.url}sessions/${JSON.parse(stdout).id}`, { method: "DELETE", headers })).ok);
    });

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

    test("the keyboard reaches help, the theme and every view", async (t) => {
      const page = await openRecorded(t, "overview");
      await page.keyboard.press("?");
      await page.getByRole("dialog").getByText("Pause or resume").waitFor();
      await page.keyboard.press("Escape");
      await page.locator("dialog").waitFor({ state: "detached" });
      const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
      const light = await background();
      await page.keyboard.press("t");
      assert.notEqual(await background(), light);
      for (const [i, name] of (await page.getByRole("navigation").getByRole("link").allTextContents()).entries()) {
        await page.keyboard.press(String((i + 1) % 10));
        assert.equal(await page.locator("[aria-current=page]").textContent(), name);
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

    test("no view overflows, clips or hides its tab, on a laptop or a phone", async (t) => {
      const page = await openRecorded(t, "overview");
      const names = await page.getByRole("navigation").getByRole("link").allTextContents();
      for (const [i, name] of names.entries()) {
        await page.keyboard.press(String((i + 1) % 10));
        if (name === "Requests") await rows(page, "Requests").first().waitFor();
        for (const [width, height] of [
          [1366, 650],
          [1280, 800],
          [800, 800],
          [390, 844],
        ]) {
          await page.setViewportSize({ width, height });
          await untilEqual(`${name} at ${width}×${height}`, () => page.evaluate(layoutFaults), []);
        }
      }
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
        // Nothing may happen in any one second.
        await until(`${want} from ${commands[i]}`, async () => want.test(await shell(commands[i])));
      }
      await until("the dashboard to stop sampling, and to leave one session that will go", async () => {
        const { sessions } = await shop.call("GET", "sessions");
        const running = sessions.filter((s) => s.name.startsWith("dashboard") && s.state === "running");
        return running.length <= 1 && running.every((s) => s.name === "dashboard" && s.idleNs > 0);
      });
    });
  });
}
