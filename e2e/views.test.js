// Findings, memory, goroutines and calls, on a running program.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launchBrowser, openPage, panel, param, rows, startProgram, status, until } from "./harness.js";
import { seeTheAllocations, seeTheLeakedGoroutines, seeTheRepeatedCall } from "./sights.js";

const program = await startProgram("e2e/fixture");
const browser = await launchBrowser();
after(() => Promise.all([browser.close(), program.stop()]));

async function openLive(t, hash) {
  const page = await openPage(t, browser, `${program.url}#/${hash}`);
  await status(page, "Live");
  return page;
}

test("jobs and an outsider's requests are listed, with their calls and their events", async (t) => {
  const page = await openLive(t, "requests");
  // OpenTelemetry names a request that has no route by its method, which is nothing to filter by.
  for (const path of ["/unrouted", "/job", "/message"]) await program.call("POST", path);
  const routes = page.getByLabel("Route").locator("option");
  await routes.getByText("/message").waitFor({ state: "attached" });
  assert(!(await routes.allTextContents()).includes("GET"));
  await seeTheRepeatedCall(page);

  // From a row that a condition found, the link must not keep the condition.
  await page.goto(`${program.url}#/events?src=${await param(page, "src")}&where=Queue/Message`);
  await rows(page, "Events").getByText("orders.placed").click();
  await panel(page, "Event").getByTitle("Show its events").click();
  await page.getByText("25 rows").waitFor();
});

test("a request in flight keeps selected text as it grows, and the list sees it end", async (t) => {
  const page = await openLive(t, "requests?route=/stuck");
  const stuck = program.call("POST", "/stuck");
  const row = rows(page, "Requests").filter({ hasText: "/stuck" });
  await row.getByText("in flight").click();
  const explanation = panel(page, "Explanation");
  await explanation.locator(".cause p").selectText();
  const selected = () => page.evaluate(() => getSelection().toString());
  const sentence = await selected();
  const heading = () => explanation.getByRole("heading", { name: /^Where .* went/ }).textContent();
  const before = await heading();
  await until("a newer explanation", async () => (await heading()) !== before);
  assert(sentence.length > 20);
  assert.equal(await selected(), sentence);

  // The pointer stays over the list, which has the focus.
  await page.keyboard.press("Escape");
  await program.call("POST", "/release");
  await stuck;
  await row.getByText("in flight").waitFor({ state: "detached" });
});

test("a request that stuck before the page was opened stays on show, however many others end", async (t) => {
  await until("no session", async () => {
    const { sessions } = await program.call("GET", "sessions");
    for (const { id } of sessions) await program.request("DELETE", `sessions/${id}`);
    return sessions.length === 0;
  });
  const stuck = program.call("POST", "/stuck");
  await until("it to stick", async () => (await program.call("GET", "pprof/goroutine?debug=1")).includes("serveStuck"));
  const page = await openLive(t, "requests");
  for (let i = 0; i < 220; i++) await program.call("POST", "/ticks");
  await page.getByText(/slowest of 22\d/).waitFor();
  await panel(page, "Requests")
    .getByText(/still in main\.serveStuck/)
    .waitFor();
  await program.call("POST", "/release");
  await stuck;
});

test("a leak is a finding, which leads to its goroutines; and Memory says where it was allocated and who holds it", async (t) => {
  const page = await openLive(t, "");
  await panel(page, "Findings")
    .getByText(/things checked/)
    .waitFor();
  let leaks = 0;
  // Goroutines at each call, and memory only at the first few.
  const leaking = setInterval(() => program.request("POST", "/leak", { carts: leaks++ < 3 ? 128 : 0 }), 300);
  t.after(() => clearInterval(leaking));
  const finding = panel(page, "Findings").getByRole("article").filter({ hasText: "awaitReply" });
  await finding.getByRole("link", { name: "Goroutines" }).click();
  await seeTheLeakedGoroutines(page);
  clearInterval(leaking);

  await program.call("POST", "/collect");
  await program.call("POST", "/collect");
  const walks = [];
  page.on("request", (r) => r.url().includes("/heap?") && !r.url().includes("walk=false") && walks.push(r.url()));
  await seeTheAllocations(page);
  await panel(page, "Resident memory")
    .getByRole("img", { name: /live heap [\d.]+ MiB/ })
    .waitFor();
  assert.deepEqual(walks, []);
  await page.getByRole("button", { name: "Walk the heap" }).dblclick();
  const tree = page.getByRole("group", { name: "Tree of holders" });
  assert.match(
    await tree.locator("> *").first().innerText(),
    /^24(\.\d)? MiB\s+main\.carts.*\.items.*allocated in main\.newCart/s,
  );
  assert.equal(walks.length, 1);
});

test("a deadlock names its culprits, marks those that are guesses, and leads to the locks that are waited for", async (t) => {
  const page = await openLive(t, "");
  await program.call("POST", "/deadlock");
  const finding = panel(page, "Findings").getByRole("article").filter({ hasText: "main.restock" });
  const culprits = finding.locator(".culprit");
  await culprits.getByText("main.audit").waitFor();
  assert.equal(await culprits.count(), 2);

  // The server's own answer, with one culprit turned into a guess of a hostile name.
  const markup = "<img/src=x/id=injected>";
  await page.route("**/diagnose?*", async (route) => {
    const json = await (await route.fetch()).json();
    const { culprits: both, evidence } = json.findings.find(({ kind }) => kind === "deadlock");
    Object.assign(both[0], { guess: false });
    Object.assign(both[1], { guess: true, func: markup });
    Object.assign(evidence.root[0], { guess: false });
    Object.assign(evidence.root[1], { guess: true, has: markup, does: markup });
    await route.fulfill({ json });
  });
  await page.reload();
  await culprits.last().getByText("a guess").waitFor();
  assert.equal(await culprits.last().locator(".code").getAttribute("title"), markup);
  assert.equal(await culprits.getByText("a guess", { exact: true }).count(), 1);
  const guessed = finding.locator(".node").filter({ hasText: "a guess" });
  assert.equal(await guessed.evaluate((el) => getComputedStyle(el).borderStyle), "dashed");
  assert((await guessed.innerText()).includes(markup));
  assert.equal(await page.locator("#injected").count(), 0);
  await page.unrouteAll({ behavior: "wait" });

  await finding.getByRole("link", { name: "Goroutines" }).click();
  await panel(page, "Groups")
    .locator(".item[open] dd")
    .getByText(/main\.(stock|ledger)Mu/)
    .first()
    .waitFor();
});
