// How the page holds up: under a flood of events, and with a very large flame graph.
// node bench.js [SECONDS]; it exits with 1 if a target is missed.

import { setTimeout as sleep } from "node:timers/promises";
import { goTo, launchBrowser, startProgram } from "./harness.js";

const seconds = Number(process.argv[2] ?? 60);
const eventsPerSecond = 100_000;
const frameCount = 50_000;

const quantile = (values, q) => values.toSorted((a, b) => a - b)[Math.ceil(q * values.length) - 1];
const spread = (ms) =>
  Object.entries({ median: 0.5, p95: 0.95, worst: 1 })
    .map(([name, q]) => `${name} ${quantile(ms, q).toFixed(0)} ms`)
    .join(", ");

function report(what, figures, met) {
  console.log(`${what.padEnd(32)}${figures}${met === false ? "  MISSED" : ""}`);
  if (met === false) process.exitCode = 1;
}

/** Types into the search box and changes views all through a flood, timing each key until its result is painted. */
async function flood(page, fixture) {
  await page.goto(`${fixture.url}#/events`);
  await page.getByRole("status").getByText("Live").waitFor();
  await page.evaluate(() => {
    window.answerTimes = [];
    // The key's stamp is set before it queues for this thread. A task posted from a frame runs after its paint.
    const time = ({ timeStamp }) =>
      requestAnimationFrame(() => setTimeout(() => window.answerTimes.push(performance.now() - timeStamp)));
    addEventListener("keydown", time, true);
  });
  const devtools = await page.context().newCDPSession(page);
  const keys = ["/", "h", "a", "Backspace", "Backspace", "Tab", "Escape", "1", "2", "3", "5"];
  const heap = [];
  const start = Date.now();
  const writing = fixture.call("POST", "/ticks", { count: seconds * eventsPerSecond, rate: eventsPerSecond });
  for (let i = 0; Date.now() - start < seconds * 1000; i++) {
    await page.keyboard.press(keys[i % keys.length]);
    await sleep(200);
    if (Date.now() - start < ((heap.length + 1) * seconds * 1000) / 6.2) continue;
    await devtools.send("HeapProfiler.collectGarbage");
    heap.push((await devtools.send("Runtime.getHeapUsage")).usedSize / 2 ** 20);
    await sleep(300); // for the page to catch up on what the forced collection held back
  }
  await writing;
  const wrote = Date.now();
  const answerTimes = await page.evaluate(() => window.answerTimes);
  await page.keyboard.press("Escape");
  await goTo(page, "Overview");
  await goTo(page, "Events");
  await page.getByLabel("Event type").selectOption("Load");
  await page.getByText(`N=${seconds * eventsPerSecond} `).waitFor();
  const lag = (Date.now() - wrote) / 1000;
  const lost = await page.locator(".source a.badge").first().textContent();

  const rate = Math.round((seconds * eventsPerSecond) / ((wrote - start) / 1000));
  report(
    "flood",
    `${rate} events/s for ${seconds} s, ${lost}, the last on show within ${lag.toFixed(1)} s`,
    lost.startsWith("0 "),
  );
  const slowest = keys[answerTimes.indexOf(quantile(answerTimes, 1)) % keys.length];
  const late = answerTimes.filter((ms) => ms > 100).length;
  report(
    `key to paint, ${answerTimes.length} keys`,
    `${spread(answerTimes)} (key ${slowest}); ${late} over 100 ms`,
    quantile(answerTimes, 1) <= 100,
  );
  const half = heap.length >> 1;
  const growth = Math.max(...heap.slice(half)) / Math.max(...heap.slice(0, half));
  report(
    "live heap, MiB",
    `${heap.map((n) => n.toFixed(0)).join(" ")}; second half ${growth.toFixed(2)}× the first`,
    growth < 1.2,
  );
}

/** Runs in the page. Returns the milliseconds that each build and each redraw took, to the pixels. */
async function timeFlameGraph([base, frameCount]) {
  const { FlameGraph } = await import(`${base}js/ui/flamegraph.js`);
  const { buildTree, nameMatcher } = await import(`${base}js/model/calltree.js`);
  // A tree that forks every few calls, with uneven weights: some frames are wide, and many are slivers.
  const profile = new Map();
  const open = [[]];
  let made = 0;
  while (made < frameCount) {
    const callers = open.shift();
    for (let fork = 0; fork < 3; fork++) {
      const calls = Array.from({ length: 4 }, () => ({
        func: `example.com/app/pkg${made % 40}.(*Service).Method${made++ % 9973}`,
      }));
      const frames = [...calls, ...callers];
      profile.set({ frames }, 1e6 * (1 + (made % 7) ** 3));
      open.push(frames);
    }
  }
  const graph = new FlameGraph(() => {});
  document.querySelector("main").replaceChildren(graph.el);
  graph.el.style.height = "760px";
  const pixels = graph.el.querySelector("canvas").getContext("2d");
  const times = { build: [], redraw: [] };
  for (let round = 0; round < 30; round++) {
    await new Promise(requestAnimationFrame);
    let start = performance.now();
    const tree = buildTree(profile);
    times.build.push(performance.now() - start);
    const scene = {
      zoom: round % 3 === 1 ? tree.children[0] : tree,
      matches: round % 3 === 2 ? nameMatcher("pkg1") : null,
    };
    start = performance.now();
    graph.show({ ...scene, selected: "", comparing: false, unit: "nanoseconds" });
    pixels.getImageData(0, 0, 1, 1); // makes the canvas draw what it has only noted
    times.redraw.push(performance.now() - start);
  }
  return times;
}

const fixture = await startProgram("e2e/fixture");
const browser = await launchBrowser();
try {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  await page.goto(`${fixture.url}#/triggers`);
  await page.getByText("No triggers").waitFor();
  await sleep(2000); // Chromium is busy for a while after it starts.
  const { build, redraw } = await page.evaluate(timeFlameGraph, [fixture.url, frameCount]);
  report(`redraw of ${frameCount} frames`, spread(redraw), quantile(redraw, 1) <= 50);
  report("building their tree", spread(build));
  if (seconds > 0) await flood(page, fixture);
} finally {
  await browser.close();
  await fixture.stop();
}
