// The main walk and every view, in the Firefox that FIREFOX names or Debian's: node firefox.js [PICTURE]

import assert from "node:assert/strict";
import { firefox } from "playwright-core";
import { drag, goTo, panel, sampleCount, startShop, status, until } from "./harness.js";
import { walkToThePlantedLock } from "./walk.js";

const shop = await startShop({ args: ["-fault", "lock", "-traffic", "300"] });
// This channel drives a stock Firefox, over WebDriver BiDi.
const executablePath = process.env.FIREFOX ?? "/usr/bin/firefox-esr";
const browser = await firefox.launch({ channel: "moz-firefox", executablePath });
try {
  // This Firefox cannot emulate media features, which Playwright does unless told not to.
  const media = { colorScheme: null, reducedMotion: null, forcedColors: null, contrast: null };
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, ...media });
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  await page.goto(shop.url);
  await status(page, "Live");
  await panel(page, "Findings")
    .getByText(/things checked/)
    .waitFor();
  await walkToThePlantedLock(page);
  for (const name of await page.getByRole("navigation").getByRole("link").allTextContents()) await goTo(page, name);
  await goTo(page, "Timeline");
  await drag(page.locator(".track canvas").nth(1), 0.5, 0.95);
  await page.getByRole("button", { name: "Clear the range" }).waitFor();
  await until("the range's samples", () => sampleCount(page));
  if (process.argv[2]) await page.screenshot({ path: process.argv[2] });
  assert.deepEqual(errors, []);
  console.log(`The walk works in Firefox ${browser.version()}.`);
} finally {
  await browser.close();
  await shop.stop();
}
