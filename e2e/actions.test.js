// Each button does one thing, once, and says what it will cost.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launchBrowser, openPage, panel, rows, sampleAMessage, startProgram, until } from "./harness.js";
import { startProxy } from "./proxy.js";

const token = "s3cret-for-the-tests";
const program = await startProgram("e2e/fixture", { token });
const proxy = await startProxy(program.url);
const browser = await launchBrowser();
after(() => Promise.all([browser.close(), proxy.close(), program.stop()]));

const url = proxy.url.replace("//", `//:${token}@`);
const sessions = async () => (await program.call("GET", "sessions")).sessions;

test("a double click starts one session, which says when it ends, and Stop works during a download", async (t) => {
  const page = await openPage(t, browser, `${url}#/sessions`);
  await page.getByRole("button", { name: "Start session" }).dblclick({ delay: 150 });
  const item = page.locator(".item[open]");
  await item.getByText(/^ends .*\d\d:\d\d/).waitFor();
  assert.equal((await sessions()).length, 1);

  proxy.stall(/\/trace/);
  await item.getByRole("button", { name: "Download" }).click();
  await item.getByRole("button", { name: "Stop" }).click();
  await item.getByText(/^expires .*\d\d:\d\d/).waitFor();
  const download = page.waitForEvent("download");
  proxy.mend();
  await download;
});

test("Enter twice starts one session, and each format downloads under its own name", async (t) => {
  const page = await openPage(t, browser, `${url}#/sessions`);
  const name = page.getByLabel("Name", { exact: true });
  await page.getByRole("button", { name: "Start session", disabled: false }).waitFor();
  await name.fill("twice");
  await name.press("Enter");
  const item = page.locator(".item[open]").filter({ hasText: "twice" });
  await item.waitFor();
  await page.keyboard.press("Enter");
  await page.keyboard.type(" more");
  await page.keyboard.press("Enter");
  await page.locator(".item[open]").filter({ hasText: "twice more" }).waitFor();
  assert.equal((await sessions()).filter((s) => s.name === "twice").length, 1);

  const format = item.first().getByLabel("Format");
  const names = [];
  for (const option of await format.locator("option").allTextContents()) {
    await format.selectOption(option);
    names.push(/-o (\S+)/.exec(await item.first().locator(".command").filter({ hasText: "/trace" }).innerText())[1]);
  }
  assert.deepEqual([...new Set(names)], names);
});

test("the form offers no command for what its button refuses", async (t) => {
  const page = await openPage(t, browser, `${url}#/sessions`);
  const form = panel(page, "New session");
  const refuses = async (why) => {
    await form.getByText(why).waitFor();
    assert(await form.getByRole("button", { name: "Start session" }).isDisabled());
    assert(await form.locator(".command").isHidden());
  };
  await form.getByLabel("hz").first().fill("100,go.log");
  await refuses(/hz of go\.cpu: it takes one value/);
  const ticked = form.locator(".choice :checked");
  while (await ticked.count()) await ticked.first().click();
  await refuses("Choose at least one provider");
});

test("stopping a trigger's session warns that it disarms the trigger", async (t) => {
  await program.call("POST", "triggers", { name: "watchful", when: "Load/Tick N > 5", providers: "Load" });
  const state = async () => (await sessions()).find((s) => s.name === "watchful")?.state;
  const page = await openPage(t, browser, `${url}#/sessions`);
  await panel(page, "Sessions").getByText("watchful").click();
  await page.locator(".item[open]").getByRole("button", { name: "Stop" }).click();
  const warning = page.getByRole("button", { name: "Disarm its trigger?" });
  await warning.waitFor();
  assert.equal(await state(), "running");
  await warning.click();
  await until("it to stop", async () => (await state()) !== "running");
});

test("Open goes to a view that has something to show", async (t) => {
  const { id } = await program.call("POST", "sessions", { name: "only wall", providers: "go.wall" });
  await sampleAMessage(program, id);
  await program.call("POST", `sessions/${id}/stop`);
  const page = await openPage(t, browser, `${url}#/sessions?session=${id}`);
  await page.getByRole("link", { name: "Open" }).click();
  await page.getByRole("button", { name: "Wall", pressed: true }).waitFor();
  await rows(page, "Functions").getByText("main.serveMessage", { exact: true }).waitFor();
});

test("a wrong token gets a page that says how to log in", async (t) => {
  const httpCredentials = { username: "me", password: "wrong" };
  const page = await openPage(t, browser, "about:blank", { httpCredentials, expect: /status of 401/ });
  assert.equal((await page.goto(program.url)).status(), 401);
  await page.getByRole("heading", { name: "The token is missing or wrong" }).waitFor();
});

test("a filled form outlasts a restart, and a changed token is called that", async (t) => {
  const page = await openPage(t, browser, `${url}#/sessions`, { expect: /Failed to load resource/ });
  const form = panel(page, "New session");
  await form.getByLabel("Name", { exact: true }).fill("kept");
  await form.getByLabel("hz").first().fill("250");
  await form.getByRole("checkbox", { name: "Load", exact: true }).check();
  const command = await form.locator(".command").innerText();
  await Promise.all([page.waitForResponse(/\/providers$/), program.restart()]);
  await page.getByRole("alert").getByText("restarted").waitFor();
  assert.equal(await form.locator(".command").innerText(), command);

  await program.restart({ DIAG_TOKEN: "another-s3cret-for-the-tests" });
  await page
    .getByRole("alert")
    .getByText(/no longer lets this page in.*token/)
    .waitFor();
  await page.getByRole("button", { name: "Log in again" }).waitFor();
});
