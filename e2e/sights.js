// What the views must show of the fixture's planted faults, whether it runs or was recorded.

import assert from "node:assert/strict";
import { goTo, panel, rows, until } from "./harness.js";

/** @typedef {import("playwright-core").Page} Page */

/** @param {Page} page After /job and /message. */
export async function seeTheRepeatedCall(page) {
  await goTo(page, "Requests");
  await rows(page, "Requests").getByText("Reindex").first().waitFor();
  await rows(page, "Requests").getByText("orders.placed").first().click();
  const calls = page.getByRole("group", { name: "Calls" }).locator(".call");
  await calls.first().waitFor();
  assert.deepEqual(await calls.locator(".call-name").allTextContents(), [
    "select id from orders",
    "20×select qty from items where id=$1",
  ]);
  assert.equal(await calls.last().locator(".lane i").count(), 20);
  await calls.last().locator("summary").click();
  await calls
    .last()
    .getByText(/faults\.go:\d+/)
    .waitFor();

  await page.getByRole("link", { name: "Its events" }).click();
  await rows(page, "Events").first().waitFor();
  await page.getByText("25 rows").waitFor(); // the request, 21 calls, two steps and a log line
  await page.getByLabel("Event type").selectOption("go.log");
  await rows(page, "Events").getByText("two levels down").waitFor();
  await page.getByRole("button", { name: "Clear the range" }).click();
}

/** @param {Page} page After /leak and two collections. */
export async function seeTheAllocations(page) {
  await goTo(page, "Memory");
  for (const mode of ["Allocated", "In use"]) {
    await page.getByRole("button", { name: mode }).click();
    await page.getByLabel("Search functions").fill("newCart");
    await until(`the carts, in ${mode}`, async () =>
      /^[\d.]+ MiB.*main\.newCart$/.test((await rows(page, "Functions").allTextContents()).join()),
    );
  }
}

/** @param {Page} page While /leak is called again and again. */
export async function seeTheLeakedGoroutines(page) {
  await goTo(page, "Goroutines");
  const group = panel(page, "Groups").locator(".item").filter({ hasText: "main.awaitReply" });
  await group.getByText(/growing by/).waitFor();
  if ((await group.getAttribute("open")) === null) await group.locator("summary").first().click();
  await group.locator(".stack .own").getByText("main.awaitReply").waitFor();
}
