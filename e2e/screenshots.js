// Saves every view at three sizes, light and dark, and a contact sheet of each size and theme:
// node screenshots.js FOLDER

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { drag, goTo, launchBrowser, panel, rows, startProgram, startShop } from "./harness.js";

const folder = process.argv[2];
if (!folder) throw new Error("Name a folder for the pictures.");
const sizes = [
  { width: 390, height: 844 },
  { width: 1366, height: 650 },
  { width: 1440, height: 900 },
];
const shop = await startShop({ args: ["-traffic", "300"] });
const [dump, source, incident] = [
  "cmd/diagpipe/testdata/dumps/go1.26-cycle-debug2.txt",
  "cmd/diagpipe/testdata/dumps/bank",
  "testdata/incidents/bookshop-row-lock.nettrace.gz",
].map((path) => join(import.meta.dirname, "..", path));
const viewer = await startProgram("cmd/diagpipe", {
  args: ["view", dump, incident, "--source", source, "--no-browser"],
});
const browser = await launchBrowser();
try {
  const page = await browser.newPage({ viewport: sizes.at(-1) });
  page.setDefaultTimeout(120_000);
  page.on("pageerror", console.error);
  await page.goto(shop.url);
  await shop.call("POST", "sessions", { name: "checkout", providers: "Shop:0x1,go.http,go.log" });
  await shop.call("POST", "triggers", { name: "slow", when: "@request duration > 100ms", after: "1s" });
  await sleep(8000);
  await shop.call("PUT", "/faults/lock");
  await shop.call("PUT", "/faults/spin");
  await sleep(7000);
  await shop.call("DELETE", "/faults/lock");
  await shop.call("DELETE", "/faults/spin");
  await sleep(4000);
  await page.keyboard.press("p");

  const views = {
    Overview: () => page.getByText("Looking…").waitFor({ state: "detached" }),
    Timeline: () => drag(page.locator(".track .chart").nth(1), 0.45, 0.78),
    "Flame graph": () => rows(page, "Functions").first().click(),
    Requests: async () => {
      await rows(page, "Requests").nth(4).click();
      await panel(page, "Explanation").locator(".cause").waitFor();
    },
    Events: () => rows(page, "Events").nth(3).click(),
    Memory: async () => {
      await page.getByRole("button", { name: "Walk the heap" }).click();
      await panel(page, "Holders").locator(".cause, .problem:visible").waitFor();
    },
    Goroutines: () => panel(page, "Groups").locator("summary").first().click(),
    Descriptors: () => panel(page, "Descriptors").locator(".group").first().waitFor(),
    Sessions: () => panel(page, "Sessions").getByText("checkout").click(),
    Triggers: () => panel(page, "Captures").locator("summary").first().click(),
  };
  const fileViews = {
    Hang: () => page.goto(viewer.url).then(() => page.locator(".hang").first().waitFor()),
    Dump: () => goTo(page, "Timeline"),
    Waterfall: async () => {
      await goTo(page, "Overview");
      await page.getByLabel("Recording", { exact: true }).selectOption({ index: 1 });
      await page.getByRole("link", { name: "Explain" }).first().click();
      await page.getByRole("group", { name: "Calls" }).waitFor();
    },
  };
  /** The pictures of each contact sheet. */
  const sheets = new Map();
  for (const [name, prepare] of Object.entries({ ...views, ...fileViews })) {
    if (name in views) await goTo(page, name);
    await prepare();
    await page.mouse.move(0, 0);
    await sleep(500);
    for (const size of sizes) {
      for (const colorScheme of ["dark", "light"]) {
        await page.setViewportSize(size);
        await page.emulateMedia({ colorScheme });
        await page.locator("main").evaluate((main) => main.scrollTo(0, 0));
        await sleep(250);
        const kind = `${size.width}-${colorScheme}`;
        const path = join(folder, `${name.split(" ")[0].toLowerCase()}-${kind}.png`);
        await page.screenshot({ path });
        sheets.set(kind, [...(sheets.get(kind) ?? []), path]);
      }
    }
  }
  await page.goto("about:blank");
  for (const [kind, paths] of sheets) {
    const columns = kind.startsWith("390") ? 5 : 3;
    const images = paths.map((path) => `<img width=100% src="data:image/png;base64,${readFileSync(path, "base64")}">`);
    await page.setViewportSize({ width: 2000, height: 600 });
    await page.setContent(
      `<body style="display:grid;grid:auto/repeat(${columns},1fr);gap:8px;background:gray">${images.join("")}`,
    );
    await page.screenshot({ path: join(folder, `sheet-${kind}.png`), fullPage: true });
  }
} finally {
  await browser.close();
  await Promise.all([shop.stop(), viewer.stop()]);
}
