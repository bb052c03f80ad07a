// What answers name is a link, and their evidence is drawn: on stored incidents, on other tools' files, and on one made here.

import assert from "node:assert/strict";
import { copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { goTo, launchBrowser, openPage, panel, param, rows, startProgram, until } from "./harness.js";

const scratch = mkdtempSync(join(tmpdir(), "diagpipe-answers-"));
const inRepository = (path) => join(import.meta.dirname, "..", path);

/** Records the fixture with several faults at once. */
async function recordFaults() {
  const program = await startProgram("e2e/fixture");
  const providers = "go.sched,go.runtime,go.memory,go.descriptors:::interval=200ms,@request,@call";
  const leaking = setInterval(() => ["/files", "/hasty"].map((path) => program.request("POST", path)), 100);
  const showsFaults = async (id) => {
    const text = await program.call("GET", `sessions/${id}/diagnose`);
    return /descriptors: main\.serveFiles.*opens files/.test(text) && /failing-calls: main\.giveUp/.test(text);
  };
  // A leak that pauses as a short recording ends, as on a busy machine, is rightly not told.
  const id = await until("a whole recording that shows the faults", async () => {
    const { id } = await program.call("POST", "sessions", { providers });
    await Promise.all(Array.from({ length: 210 }, () => program.call("GET", "/inbox")));
    await program.call("POST", "/chatty");
    await until("the faults to show", () => showsFaults(id));
    await program.call("POST", `sessions/${id}/stop`);
    return (await showsFaults(id)) && id;
  }).finally(() => clearInterval(leaking));
  const file = join(scratch, "faults.nettrace");
  writeFileSync(file, Buffer.from(await (await program.request("GET", `sessions/${id}/trace`)).arrayBuffer()));
  return { program, file };
}

const twins = ["monday", "tuesday"].map((day) => {
  mkdirSync(join(scratch, day));
  copyFileSync(inRepository("testdata/1-events.nettrace"), join(scratch, day, "app.nettrace"));
  return join(scratch, day, "app.nettrace");
});
const stored = [
  ...["app-lock", "bookshop-row-lock"].map((name) => `testdata/incidents/${name}.nettrace.gz`),
  "cmd/diagpipe/testdata/dumps/go1.26-cycle-debug2.txt",
  ...["trace.gz", "cpu.pb.gz", "heap.pb.gz"].map((name) => `cmd/diagpipe/testdata/foreign/go1.26.${name}`),
].map(inRepository);
const [browser, { program, file }] = await Promise.all([launchBrowser(), recordFaults()]);
const source = inRepository("cmd/diagpipe/testdata/dumps/bank");
const viewer = await startProgram("cmd/diagpipe", {
  args: ["view", file, ...stored, ...twins, "--source", source, "--no-browser"],
});
const { captures } = await viewer.call("GET", "captures");
after(async () => {
  await Promise.all([browser.close(), viewer.stop(), program.stop()]);
  rmSync(scratch, { recursive: true });
});

const pathOf = (name) => `captures/${captures.find((c) => c.file.includes(name)).id}`;
const open = (t, name, view = "") => openPage(t, browser, `${viewer.url}#/${view}?src=${pathOf(name)}`);
const findingOn = (page, text) => page.getByRole("article").filter({ hasText: text }).first();
const heading = (page, text) => panel(page, "Explanation").getByRole("heading", { name: text }).waitFor();

test("a row lock's holder is a link, unless the recording does not have it", async (t) => {
  const page = await open(t, "row-lock");
  await findingOn(page, "/reserve").getByRole("link", { name: "Explain" }).click();
  const [victim, holders] = [await param(page, "request"), page.getByRole("group", { name: "Held by" })];
  await holders.getByText("store.(*Store).Restock").first().waitFor();
  await holders.getByRole("link", { name: "POST /restock" }).click();
  await heading(page, "POST /restock");

  await page.route(`**/requests/${victim}`, async (route) => {
    const json = await (await route.fetch()).json();
    json.cause.holders[0].request.unrecorded = true;
    await route.fulfill({ json });
  });
  await page.goBack();
  await holders.getByText("which this recording does not have").waitFor();
  assert.equal(await holders.getByRole("link").count(), 0);
});

test("the goroutine that held a lock has a lane, which wakes the request's and leads to its own request", async (t) => {
  const page = await open(t, "app-lock");
  await findingOn(page, "mutex").getByRole("link", { name: "Explain" }).click();
  const lanes = page.getByRole("group", { name: "Goroutines" }).locator(".call");
  const holder = lanes.filter({ hasText: "held by" }).filter({ hasText: "refreshRates" }).first();
  await holder.locator("summary").first().click();
  await holder.locator(".stack").getByText("main.(*prices).lookupPrice").waitFor();
  assert((await lanes.first().locator(".woken").count()) > 0);
  assert((await lanes.locator(".waker").count()) > 0);
  const { lanes: served } = await viewer.call("GET", `${pathOf("app-lock")}/requests/${await param(page, "request")}`);
  assert.equal(await lanes.count(), served.length);
  await holder.getByRole("link", { name: "GET /quote" }).click();
  await panel(page, "Explanation")
    .getByText(/^It slept .* in main\.\(\*prices\)\.refreshRates/)
    .waitFor();
});

test("long polls come last; a served RPC has its waterfall, where 200 calls that take no time are no solid bar", async (t) => {
  const page = await open(t, "faults", "requests");
  await rows(page, "Requests").getByText("/shop.Stock/Count").click();
  const calls = page.getByRole("group", { name: "Calls" }).locator(".call");
  await calls.first().waitFor();
  assert.deepEqual(await calls.locator(".call-name").allTextContents(), ["select sku from stock", "200×ping"]);
  const ticks = calls.last().locator(".lane i");
  const heights = await ticks.evaluateAll((all) => all.map((el) => el.offsetHeight / el.parentElement.offsetHeight));
  assert(heights.sort()[100] < 0.5);
  await page.getByRole("grid").press("End");
  await rows(page, "Requests").last().getByText("long poll?").waitFor();
});

test("findings lead to descriptors over time, to failed calls and to a cancellation's origin, and leave room for charts", async (t) => {
  const page = await open(t, "faults");
  await page.setViewportSize({ width: 1366, height: 650 });
  const hasty = findingOn(page, "giveUp");
  assert.match(await hasty.locator(".lead").innerText(), /^warning\s+main\.giveUp/);
  assert.match(
    await hasty.locator(".facts").innerText(),
    /Cancelled in\s+main\.giveUp.*Context made in\s+main\.serveHasty/s,
  );
  const { y, height } = await panel(page, "Latency").locator("canvas").boundingBox();
  assert(y + height <= 650, "the first charts are in sight");

  for (const [link, shown] of [
    ["Failed calls", () => rows(page, "Events").getByText("select price from offers").first()],
    ["Cancellations", () => rows(page, "Events").getByText("go.context/Canceled").first()],
    ["Explain", () => panel(page, "Explanation").locator("dd").getByText("main.giveUp").first()],
  ]) {
    await hasty.getByRole("link", { name: link }).click();
    await shown().waitFor();
    await page.goBack();
  }

  await findingOn(page, /serveFiles.*opens files/)
    .getByRole("link", { name: "Descriptors" })
    .click();
  const group = panel(page, "Descriptors").locator(".group").first();
  assert.match(await group.innerText(), /growing by.*opened in main\.serveFiles/s);
  const { counts } = (await viewer.call("GET", `${pathOf("faults")}/descriptors?format=json`)).groups[0];
  await group.getByRole("img", { name: `From ${counts[0]} to ${counts.at(-1).toLocaleString("en-US")}` }).waitFor();

  await goTo(page, "Memory");
  await panel(page, "Outside Go")
    .locator(".measure")
    .filter({ hasText: /\d MiB\s*files/ })
    .waitFor();
});

test("a dump opens at the picture of its deadlock, and its other views say what would fill them", async (t) => {
  const page = await open(t, "cycle-debug2");
  const cycle = page.getByRole("group", { name: "The cycle" }).locator(".node");
  await cycle
    .first()
    .getByText(/holds ledger\.Account\.mu from ledger\.go:17/)
    .click();
  await cycle.first().locator(".stack").getByText("sync.(*Mutex).Lock").waitFor();
  assert.equal(await cycle.count(), 2);
  assert.match(
    await page.getByRole("group", { name: "Waiting behind it" }).innerText(),
    /3×.*Balance.*waits for ledger\.Account\.mu/s,
  );
  await page.locator(".culprit a").click();
  await panel(page, "Groups").locator(".item[open] .stack").getByText("ledger.Transfer").waitFor();
  for (const [view, advice] of [
    ["Flame graph", "A CPU profile"],
    ["Requests", "An execution trace"],
    ["Memory", "A heap profile"],
    ["Descriptors", "go.descriptors"],
  ]) {
    await goTo(page, view);
    await page.getByText("This goroutine dump has none").getByText(advice).waitFor();
  }
  await goTo(page, "Timeline");
  await panel(page, "Timeline").locator(".empty").getByText("An execution trace").waitFor();
  assert.equal(await page.locator(".track:visible").count(), 0);
});

test("a trace and profiles open at what they have, and two files of one name are told apart", async (t) => {
  const page = await open(t, "go1.26.trace");
  const choose = (label) => page.goto(`${viewer.url}#/?src=${pathOf(label)}`);
  await findingOn(page, "main.charge").waitFor();
  await panel(page, "Latency").waitFor({ state: "hidden" });

  await choose("heap.pb");
  await page.getByRole("button", { name: "In use" }).click();
  await rows(page, "Functions").getByText("main.remember").click();
  await page
    .getByRole("group", { name: "Lines" })
    .getByText(/main\.go:\d+/)
    .waitFor();

  await choose("cpu.pb");
  await rows(page, "Functions").getByText("runtime.chanrecv", { exact: true }).waitFor();
  const graph = page.locator(".flame");
  await graph.evaluate((el) => {
    el.style.maxHeight = "30px";
  });
  await until("the graph to scroll", () => graph.evaluate((el) => el.scrollTo(0, 20) ?? el.scrollTop > 0));
  await page.getByRole("button", { name: "Invert" }).click();
  assert.equal(await graph.evaluate((el) => el.scrollTop), 0);
  await goTo(page, "Timeline");
  await panel(page, "Timeline").getByText("No counters. This profile has none").waitFor();
  assert.deepEqual(await page.locator(".track:visible h3").allTextContents(), ["Samples"]);

  const names = await page.getByLabel("Recording", { exact: true }).locator("option").allTextContents();
  assert.deepEqual(names.slice(-2), ["monday/app.nettrace", "tuesday/app.nettrace"]);
});

test("pid:N opens the live dashboard of a process", async (t) => {
  const { pid } = (await program.call("GET", "info")).process;
  const live = await startProgram("cmd/diagpipe", { args: ["view", `pid:${pid}`, "--no-browser"] });
  const page = await openPage(t, browser, `${live.url}#/descriptors`);
  after(() => live.stop());
  await page.locator(".process").getByText(`pid ${pid}`).waitFor();
  await page.getByRole("status").getByText("Live").waitFor();
  await panel(page, "Descriptors").locator(".group").first().getByText("fixture").waitFor();
});
