// The same page with no program behind it, under diagpipe view; and deaths, there and at the next start.

import assert from "node:assert/strict";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { goTo, launchBrowser, limits, openPage, panel, rows, startProgram, status, until } from "./harness.js";
import { seeTheAllocations, seeTheLeakedGoroutines, seeTheRepeatedCall } from "./sights.js";

const scratch = mkdtempSync(join(tmpdir(), "diagpipe-files-"));
const browser = await launchBrowser();
const programs = [];
after(async () => {
  await Promise.all([browser.close(), ...programs.map((program) => program.stop())]);
  rmSync(scratch, { recursive: true });
});

async function start(folder, options) {
  programs.push(await startProgram(folder, options));
  return programs.at(-1);
}

async function view(t, ...paths) {
  const viewer = await start("cmd/diagpipe", { args: ["view", ...paths, "--addr", "127.0.0.1:0", "--no-browser"] });
  return openPage(t, browser, viewer.url);
}

/** Has the fixture serve messages until its black box has one whole on disk. On a slow machine the box may start late. */
function untilRecording(fixture, folder) {
  const line = Buffer.from("two levels down", "utf16le").toString("latin1");
  return until("two messages to be on disk", async () => {
    await fixture.call("POST", "/message");
    const names = existsSync(folder) ? readdirSync(folder, { recursive: true }) : [];
    const files = names.filter((name) => name.endsWith(".nettrace")).map((name) => readFileSync(join(folder, name)));
    return Buffer.concat(files).toString("latin1").split(line).length > 2;
  });
}

test("a file opens at its findings, has every view of a recording, and offers nothing that needs a program", async (t) => {
  const program = await start("e2e/fixture");
  const providers = "go.runtime,go.cpu,go.sched,go.heap,go.goroutines,@request,@call,@log,Queue";
  const { id } = await program.call("POST", "sessions", { providers });
  for (const path of ["/collect", "/job", "/message", "/leak?carts=128", "/collect", "/collect"])
    await program.call("POST", path);
  const leaking = setInterval(() => program.request("POST", "/leak"), 300);
  await until("the leak to show", async () =>
    /awaitReply/.test(await program.call("GET", `sessions/${id}/diagnose`)),
  ).finally(() => clearInterval(leaking));
  await program.call("POST", `sessions/${id}/stop`);
  const file = join(scratch, "leak.nettrace");
  writeFileSync(file, Buffer.from(await (await program.request("GET", `sessions/${id}/trace`)).arrayBuffer()));
  const { pid } = (await program.call("GET", "info")).process;
  await program.stop();

  const bytes = readFileSync(file);
  const [cut, damaged] = ["cut", "damaged"].map((name) => join(scratch, `${name}.nettrace`));
  writeFileSync(cut, bytes.subarray(0, bytes.length >> 1));
  writeFileSync(damaged, bytes.fill(0x55, bytes.length - 60, bytes.length - 50));

  const page = await view(t, file, cut, damaged);
  await status(page, "Recorded");
  await page.locator(".process").getByText(`pid ${pid}`).waitFor();
  await panel(page, "Findings")
    .getByText(/awaitReply/)
    .first()
    .waitFor();
  await seeTheLeakedGoroutines(page);
  await seeTheRepeatedCall(page);
  await seeTheAllocations(page);
  assert.equal(await page.getByRole("button", { name: /Walk the heap|Pause/ }).count(), 0);
  assert.equal(await page.getByRole("link", { name: /^(Sessions|Triggers)$/ }).count(), 0);
  await goTo(page, "Recordings");
  await panel(page, "Recordings").locator("summary").getByText("leak.nettrace").click();
  await page.getByRole("button", { name: "Download" }).waitFor();
  assert.equal(await page.getByRole("button", { name: "Delete" }).count(), 0);

  for (const [name, word, why] of [
    ["cut", "Cut short", /was cut short/],
    ["damaged", "Damaged", /at damage to its file/],
  ]) {
    await page.evaluate((hash) => location.assign(hash), `#/overview?src=captures/${name}&last=0.001`);
    await status(page, word);
    await limits(page).getByText(why).waitFor();
    await panel(page, "Findings")
      .getByText(/things? checked/)
      .waitFor();
    assert.equal(await panel(page, "Findings").locator(".badge.good").count(), 0);
  }
});

test("every golden recording opens in every view", async (t) => {
  const golden = join(import.meta.dirname, "../testdata");
  const files = readdirSync(golden, { recursive: true }).filter((name) => name.endsWith(".nettrace"));
  const page = await view(t, ...files.map((name) => join(golden, name)));
  const options = page.getByLabel("Recording", { exact: true }).locator("option");
  await until("the list of files", async () => (await options.count()) === files.length);
  assert(files.length > 0);
  for (const index of files.keys()) {
    await page.getByLabel("Recording", { exact: true }).selectOption({ index });
    // A black box's last file ends where its process did.
    await status(page, files[index].endsWith("000001.nettrace") ? "Cut short" : "Recorded");
    for (const name of [
      "Overview",
      "Timeline",
      "Flame graph",
      "Requests",
      "Memory",
      "Goroutines",
      "Descriptors",
      "Events",
    ]) {
      await goTo(page, name);
      await until(`${name} to load`, async () => !/Loading…|Looking…/.test(await page.locator("main").innerText()));
    }
    await rows(page, "Events").first().waitFor();
  }
});

test("a death leads the findings of the next start, is among its captures, and opens from its folder", async (t) => {
  const folder = join(scratch, "blackbox");
  const env = { DIAG_BLACKBOX: folder };
  const doomed = await start("e2e/fixture", { env });
  await untilRecording(doomed, folder);
  await doomed.request("POST", "/crash").catch(() => {});
  await doomed.exited();
  const seeTheCrash = (page) =>
    panel(page, "Findings")
      .getByText(/asked to crash/)
      .first()
      .waitFor();

  await seeTheCrash(await view(t, folder));

  const page = await openPage(t, browser, (await start("e2e/fixture", { env })).url);
  const first = panel(page, "Findings").getByRole("article").first();
  await first.getByText(/An earlier process died.*asked to crash/).waitFor();
  await first.getByRole("link", { name: "Open" }).click();
  await page.setViewportSize({ width: 1366, height: 400 });
  await first.getByRole("link", { name: "Last events" }).click();
  await rows(page, "Events").getByText("go.blackbox/Death").waitFor();
  assert(await page.getByRole("grid").evaluate((el) => el.scrollTop > 0));

  await goTo(page, "Sessions");
  await panel(page, "Sessions").getByText("black box", { exact: true }).click();
  await page.getByText("To turn it off").waitFor();
  assert.deepEqual(await page.locator(".item[open] .controls button").allTextContents(), ["Download"]);

  await goTo(page, "Triggers");
  await panel(page, "Captures")
    .getByText(/^[\d.]+ [KM]iB on disk in the black box$/)
    .waitFor();
  await panel(page, "Captures")
    .locator("summary")
    .filter({ hasText: /death.*asked to crash/ })
    .click();
  await page.getByRole("link", { name: "Open" }).click();
  await seeTheCrash(page);
});

test("an ordinary stop is listed, but not as a death", async (t) => {
  const env = { DIAG_BLACKBOX: join(scratch, "stopped") };
  const stopped = await start("e2e/fixture", { env });
  await untilRecording(stopped, env.DIAG_BLACKBOX);
  process.kill((await stopped.call("GET", "info")).process.pid, "SIGTERM");
  await stopped.exited();
  const page = await openPage(t, browser, `${(await start("e2e/fixture", { env })).url}#/triggers`);
  const item = panel(page, "Captures").locator(".item");
  await item.getByText("ended without Close", { exact: true }).click();
  assert.equal(await item.locator(".badge.bad").count(), 0);
  assert.doesNotMatch(await item.locator("dt").first().textContent(), /Died/);
  await item.getByRole("link", { name: "Open" }).click();
  await panel(page, "Findings").getByText("note", { exact: true }).waitFor();
  assert.match(await page.getByLabel("Recording").locator(":checked").textContent(), /^Stop /);
});
