// The main walk and every view, in the Firefox that FIREFOX names or Debian's:
// node --experimental-websocket firefox.js [PICTURE]
//
// It speaks WebDriver BiDi itself, since Playwright needs commands that Firefox ESR lacks.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { startShop, until } from "./harness.js";

/** Returns a function that sends a command, and the errors that the page has logged. */
async function connect(address) {
  const socket = new WebSocket(`${address}/session`);
  await once(socket, "open");
  const answers = [];
  const errors = [];
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.params?.level === "error") errors.push(message.params.text);
    answers[message.id]?.(message);
  };
  const send = async (method, params) => {
    const answer = await new Promise((resolve) => {
      socket.send(JSON.stringify({ id: answers.push(resolve) - 1, method, params }));
    });
    assert.equal(answer.type, "success", `${method}: ${answer.message}`);
    return answer.result;
  };
  await send("session.new", { capabilities: {} });
  await send("session.subscribe", { events: ["log.entryAdded"] });
  return { send, errors };
}

/** Runs in the page. Returns the box of the first element in sight whose text matches. */
function boxOf(selector, pattern) {
  const el = [...document.querySelectorAll(selector)].find((e) => e.checkVisibility() && pattern.test(e.textContent));
  return JSON.stringify(el?.getBoundingClientRect() ?? null);
}

async function walk({ send, errors }, url) {
  const [{ context }] = (await send("browsingContext.getTree", {})).contexts;
  const see = (selector, pattern = /(?:)/) =>
    until(`${selector} with ${pattern}`, async () => {
      const expression = `(${boxOf})(${JSON.stringify(selector)}, ${pattern})`;
      const { result } = await send("script.evaluate", { expression, target: { context }, awaitPromise: false });
      return JSON.parse(result.value);
    });
  /** Presses at one share of a box's width, and lets go at another. */
  const drag = ({ x, y, width, height }, from, to) => {
    const at = (share) => ({ type: "pointerMove", x: Math.round(x + width * share), y: Math.round(y + height / 2) });
    const actions = [at(from), { type: "pointerDown", button: 0 }, at(to), { type: "pointerUp", button: 0 }];
    return send("input.performActions", { context, actions: [{ type: "pointer", id: "mouse", actions }] });
  };
  const click = async (selector, pattern) => drag(await see(selector, pattern), 0.5, 0.5);

  await send("browsingContext.setViewport", { context, viewport: { width: 1440, height: 900 } });
  await send("browsingContext.navigate", { context, url, wait: "complete" });
  await see(".status", /Live/);
  await see(".finding", /mutex/);
  await click(".finding:has(.headline) a", /Explain/);
  await see(".cause", /prices\.go:\d+/);
  await click("a", /Its events/);
  await see(".events .body .row", /GET \/quote/);
  await click("[aria-label='Clear the range']");
  for (const [tab, selector, pattern] of [
    [/Flame/, ".functions .body .row"],
    [/Goroutines/, ".item"],
    [/Memory/, ".sharebar i"],
    [/Sessions/, ".item", /dashboard/],
    [/Triggers/, ".empty", /No triggers/],
    [/Timeline/, ".track"],
  ]) {
    await click("nav a", tab);
    await see(selector, pattern);
  }
  await drag(await see(".track.labelled canvas"), 0.6, 0.95);
  await see(".chip", /\+/);
  await see(".flame-panel .summary", /in \d+ samples/);
  await see(".requests .body .row");
  if (process.argv[2])
    writeFileSync(process.argv[2], (await send("browsingContext.captureScreenshot", { context })).data, "base64");
  assert.deepEqual(errors, []);
}

const shop = await startShop({ args: ["-fault", "lock", "-traffic", "300"] });
const profile = mkdtempSync(join(tmpdir(), "diagpipe-firefox-"));
const args = ["--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0", "about:blank"];
const firefox = spawn(process.env.FIREFOX ?? "firefox-esr", args, { stdio: ["ignore", "ignore", "pipe"] });
const exited = once(firefox, "exit");
try {
  let log = "";
  firefox.stderr.on("data", (data) => {
    log += data;
  });
  const [address] = await until("Firefox to listen", () => /ws:\S+(?=\s)/.exec(log));
  await walk(await connect(address), shop.url);
  console.log("The walk works in Firefox.");
} finally {
  firefox.kill();
  await Promise.all([exited, shop.stop()]);
  rmSync(profile, { recursive: true, force: true, maxRetries: 5 });
}
