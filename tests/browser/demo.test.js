// The demo, at the address that scripts/run prints.

import assert from "node:assert/strict";
import { test } from "node:test";
import { becomes, expectAccessible, newPage } from "../support/browser.js";
import { startScript } from "../support/run.js";

const files = () => [...document.querySelectorAll("#folder li span")].map((it) => it.textContent);
const members = () => [...document.querySelectorAll("#members li")].map((it) => it.textContent);

async function submit(window, label, text) {
  await window.getByRole("textbox", { name: label }).fill(text);
  await window.getByRole("textbox", { name: label }).press("Enter");
}

test("the demo", async (t) => {
  const { script } = await startScript(t);
  const [, address] = await script.logged(/^ {2}(http:\S+)$/m);
  const page = await newPage(t, { viewport: { width: 1280, height: 760 } });
  await page.goto(address);
  const [owner, colleague] = [page.frame("owner"), page.frame("colleague")];

  await t.test("shows who is in the room, and their messages", async () => {
    for (const window of [owner, colleague]) await becomes(window, members, ["colleague", "owner"]);
    await submit(colleague, "Message", "Could I see the launch plans?");
    await owner.getByText("Could I see the launch plans?").waitFor();
    await submit(owner, "Message", "Sharing them now.");
    await colleague.getByText("Sharing them now.").waitFor();
  });

  await t.test("shows a job's progress to the admin alone", async () => {
    await owner.getByRole("button", { name: "Run" }).click();
    await owner.getByText(/^\d+ of 20$/).waitFor();
    await owner.locator(".toast").getByText("Backup has finished").waitFor();
    assert.equal(await colleague.locator("output").textContent(), "Only admins can follow jobs");
  });

  await t.test("rings the other's bell for a share, and then shows files live", async () => {
    await owner.getByRole("switch").check();
    await colleague.getByRole("button", { name: "Notifications, 1 unread" }).waitFor();
    await submit(owner, "File name", "Press kit.zip");
    await becomes(colleague, files, ["Roadmap.md", "Budget.xlsx", "Press kit.zip"]);
    // For the picture in the README.
    if (process.env.SCREENSHOT) {
      await colleague.locator(".bell").click();
      await owner.locator(".toast").waitFor({ state: "detached" });
      await page.screenshot({ path: process.env.SCREENSHOT });
      await colleague.locator("h1").click();
    }
    await colleague.getByRole("button", { name: "Delete Budget.xlsx" }).click();
    await becomes(owner, files, ["Roadmap.md", "Press kit.zip"]);
  });

  await t.test("evicts when the share is taken away, and lets in when it is back", async () => {
    await owner.getByRole("switch").uncheck();
    await colleague.getByText("Your access was taken away.").waitFor();
    await submit(owner, "File name", "<b>Secret");
    await becomes(owner, files, ["Roadmap.md", "Press kit.zip", "<b>Secret"]);
    await becomes(colleague, files, []);
    await owner.getByRole("switch").check();
    await submit(owner, "File name", "Later");
    await becomes(colleague, files, ["Roadmap.md", "Press kit.zip", "<b>Secret", "Later"]);
  });

  await t.test("is accessible, sees a user leave, and keeps the console clean", async () => {
    await owner
      .locator("#folder li")
      .last()
      .evaluate((row) => row.getAnimations().forEach((it) => it.finish()));
    // A toast that is fading has too little contrast.
    await owner.locator(".toast").waitFor({ state: "detached" });
    await expectAccessible(owner);
    await colleague.goto("about:blank");
    await becomes(owner, members, ["owner"]);
    assert.deepEqual(page.complaints, []);
  });

  await t.test("gives another site no token", async () => {
    const headers = { origin: "http://example.com" };
    assert.equal(
      (await fetch(`${address}token?user=owner`, { method: "POST", headers, body: "{}" })).status,
      403,
    );
  });
});
