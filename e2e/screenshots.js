// Saves every view, wide and narrow, light and dark: node screenshots.js FOLDER

import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { drag, goTo, launchBrowser, panel, rows, startShop } from "./harness.js";

const folder = process.argv[2];
if (!folder) throw new Error("Name a folder for the pictures.");
// The pictures show source paths.
process.env.GOFLAGS = `-trimpath ${process.env.GOFLAGS ?? ""}`;
const shop = await startShop({ args: ["-traffic", "500"] });
const browser = await launchBrowser();
try {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  page.on("pageerror", console.error);
  await page.goto(shop.url);
  await shop.call("POST", "sessions", { name: "checkout", providers: "Shop:0x1,go.http,go.log" });
  await shop.call("POST", "triggers", { name: "slow", when: "go.http/Request duration > 100ms", after: "1s" });
  await sleep(12_000);
  await shop.call("PUT", "/faults/lock");
  await shop.call("PUT", "/faults/spin");
  await sleep(7000);
  await shop.call("DELETE", "/faults/lock");
  await shop.call("DELETE", "/faults/spin");
  await sleep(5000);
  await page.keyboard.press("p");

  const views = {
    Overview: async () => {},
    Timeline: () => drag(page.locator(".track .chart").nth(1), 0.52, 0.74),
    "Flame graph": () => rows(page, "Functions").first().click(),
    Requests: async () => {
      await rows(page, "Requests").nth(4).click();
      await panel(page, "Explanation").locator(".cause").waitFor();
    },
    Events: () => rows(page, "Events").nth(3).click(),
    Sessions: () => panel(page, "Sessions").getByText("checkout").click(),
    Triggers: () => panel(page, "Captures").locator("summary").first().click(),
  };
  for (const [name, prepare] of Object.entries(views)) {
    await goTo(page, name);
    await prepare();
    await page.mouse.move(0, 0);
    for (const width of [800, 1440]) {
      for (const colorScheme of ["dark", "light"]) {
        await page.setViewportSize({ width, height: 900 });
        await page.emulateMedia({ colorScheme });
        await sleep(300);
        await page.screenshot({
          path: join(folder, `${name.split(" ")[0].toLowerCase()}-${width}-${colorScheme}.png`),
        });
      }
    }
  }
} finally {
  await browser.close();
  await shop.stop();
}
