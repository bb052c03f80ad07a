import assert from "node:assert/strict";
import { goTo, panel, param, rows, until } from "./harness.js";

/**
 * The walk that the dashboard is for: from the list of slow requests to the line
 * that made them slow. The shop's lock fault must be on.
 * @param {import("playwright-core").Page} page
 */
export async function walkToThePlantedLock(page) {
  await goTo(page, "Requests");
  await page.getByLabel("Route").selectOption("/quote");
  const cause = panel(page, "Explanation").locator(".cause");

  // The slowest request is the one that slept, and those after it are its victims. A
  // loaded machine makes others slow as well, so this reads on until it meets a victim.
  let next = 0;
  await until("a request that waited for the lock", async () => {
    const list = rows(page, "Requests");
    const shown = Math.min(await list.count(), 20);
    if (shown === 0) return false;
    await list.nth(next++ % shown).click();
    await panel(page, "Explanation")
      .getByText(`#${await param(page, "request")} ·`)
      .waitFor();
    const text = await cause.textContent();
    return /mutex.*refreshRates.*Because of.*In request/s.test(text) && !text.includes("does not have");
  });
  assert.match(await cause.textContent(), /refreshRates \(prices\.go:\d+\).*Because of.*prices\.go:\d+/s);
  assert.match(await panel(page, "Explanation").getByRole("img").getAttribute("aria-label"), /Locks \d/);

  const victim = await param(page, "request");
  await cause.getByRole("link", { name: /GET \/quote #\d+/ }).click();
  assert.notEqual(await param(page, "request"), victim);
  await panel(page, "Explanation")
    .getByRole("img", { name: /Sleep \d/ })
    .waitFor();
  await panel(page, "Explanation").getByText("exchange rates are stale").first().waitFor();

  await page.goBack();
  await panel(page, "Explanation").getByText(`#${victim} ·`).waitFor();
}
