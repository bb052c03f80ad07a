// What it costs to open a recording: a reload of the live page, and a range of a large file.
// node benchopen.js reload [MINUTES...] or node benchopen.js file [MIB]; it exits with 1 if a target is missed.

import { createWriteStream, mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { countBytes, launchBrowser, startProgram, startShop, status } from "./harness.js";

const [what, ...sizes] = process.argv.slice(2);

function report(name, figures, met) {
  console.log(`${name.padEnd(32)}${figures}${met ? "" : "  MISSED"}`);
  if (!met) process.exitCode = 1;
}

async function untilWhole(page) {
  while (/Loading…|Looking…/.test(await page.locator("main").innerText())) await sleep(20);
}

async function reload(minutes) {
  const shop = await startShop();
  const browser = await launchBrowser();
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  page.setDefaultTimeout(300_000);
  const moved = await countBytes(page);
  const began = Date.now();
  await page.goto(`${shop.url}#/timeline`);
  for (const minute of minutes) {
    await sleep(began + minute * 60_000 - Date.now());
    for (const view of ["overview", "flame", "requests", "events", "memory", "goroutines", "timeline"]) {
      await page.goto("about:blank");
      const [before, opened] = [moved(), Date.now()];
      await page.goto(`${shop.url}#/${view}`);
      await status(page, "Live");
      const caughtUp = (moved() - before) / 1e6;
      await untilWhole(page);
      const mb = (moved() - before) / 1e6;
      // New events keep coming while the page waits for an answer, so a slow machine moves more.
      const took = `${((Date.now() - opened) / 1000).toFixed(1)} s`;
      report(
        `${view} after ${minute} min`,
        `${mb.toFixed(2)} MB in ${took}, ${caughtUp.toFixed(2)} until live`,
        mb <= 2,
      );
    }
  }
  await Promise.all([browser.close(), shop.stop()]);
}

/** Records a flood, with requests and samples among it, until the file has this size. */
async function record(file, bytes) {
  const fixture = await startProgram("e2e/fixture");
  const query = "providers=Load,go.runtime,go.cpu,go.sched,@request,@call&duration=forever&buffer=32MiB";
  const response = await fixture.request("GET", `trace?${query}`);
  const saved = pipeline(response.body, createWriteStream(file));
  do {
    await Promise.all([fixture.call("POST", "/ticks", { count: 50_000, rate: 100_000 }), fixture.call("POST", "/job")]);
  } while (statSync(file).size < bytes);
  await fixture.call("POST", `sessions/${response.headers.get("X-Diag-Session")}/stop`);
  await saved;
  await fixture.stop();
}

async function ranges(mebibytes) {
  const folder = mkdtempSync(join(tmpdir(), "diagpipe-bench-"));
  process.once("exit", () => rmSync(folder, { recursive: true }));
  const file = join(folder, "large.nettrace");
  await record(file, mebibytes * 2 ** 20);
  const viewer = await startProgram("cmd/diagpipe", { args: ["view", file, "--addr", "127.0.0.1:0", "--no-browser"] });
  const timed = async (path) => {
    const began = performance.now();
    await viewer.call("GET", `captures/large/${path}`);
    return performance.now() - began;
  };
  const { from, to } = await viewer.call("GET", "captures/large");
  const [start, length] = [Date.parse(from), Date.parse(to) - Date.parse(from)];
  const first = await timed(`trace?format=flame&from=${start}&to=${start + 10_000}`);
  report(
    `the first range, of ${(length / 1000).toFixed(0)} s`,
    `${first.toFixed(0)} ms, with the index`,
    first <= 1000,
  );
  for (const ask of ["trace?format=flame", "requests?limit=200", "events?where=@request", "diagnose?format=json"]) {
    const times = [];
    for (const share of [0, 0.25, 0.5, 0.75, 1]) {
      const at = Math.round(start + share * Math.max(length - 10_000, 0));
      times.push(await timed(`${ask}&from=${at}&to=${at + 10_000}`));
    }
    report(ask, `${times.map((ms) => ms.toFixed(0)).join(" ")} ms`, Math.max(...times) <= 1000);
  }
  await viewer.stop();
}

if (what === "file") await ranges(Number(sizes[0] ?? 1024));
else await reload(sizes.length > 0 ? sizes.map(Number) : [1, 10]);
