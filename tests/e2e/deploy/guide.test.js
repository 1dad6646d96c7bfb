// Follows docs/guide.md from top to bottom, as its reader does: in one shell, beside one browser tab.

/* global document */

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { becomes, newPage, postgres } from "../../support/browser.js";
import { POSTGRES_BIN } from "../../support/postgres.js";
import { Process, ROOT, binary, loopbackHost } from "../../support/process.js";

const host = loopbackHost();

/** The guide with its servers moved to addresses of the test's own, and nothing else changed. */
const guide = readFileSync(join(ROOT, "docs/guide.md"), "utf8")
  .replace("sudo su - postgres -c 'psql", `sh -c 'psql ${postgres.url("postgres")}`)
  .replaceAll("127.0.0.1:5432", postgres.address)
  .replaceAll(/127\.0\.0\.1(?!\d)/g, host);

/** Each code block, with the prose that leads up to it on one line. */
const steps = [...guide.matchAll(/(.*?)```(\w+)\n(.*?)```/gs)].map(([, prose, language, code]) => ({
  prose: prose.replaceAll(/\s+/g, " ").trim(),
  language,
  code,
}));

/** A shell that keeps its variables and its jobs from one block to the next. */
class Terminal {
  #shell;
  #blocks = 0;

  constructor(t, folder) {
    // These stand in for the guide's first block, which installs and builds.
    const env = {
      PATH: `${binary("")}:${POSTGRES_BIN}:${process.env.PATH}`,
      PROTO: join(ROOT, "proto"),
      no_proxy: host,
    };
    // In a process group of its own, so that a failure leaves none of its jobs running.
    this.#shell = new Process(["bash", "-e"], env, { cwd: folder, detached: true });
    const killJobs = () => {
      try {
        process.kill(-this.#shell.child.pid, "SIGKILL");
      } catch {
        // They have all ended.
      }
    };
    process.on("exit", killJobs);
    t.after(() => {
      process.off("exit", killJobs);
      killJobs();
    });
  }

  /** Resolves to what the commands print. */
  async run(commands) {
    const start = this.#shell.log.length;
    const marker = `end of block ${++this.#blocks}`;
    this.#shell.child.stdin.write(`${commands}\necho ${marker}\n`);
    const { index } = await this.#shell.logged(RegExp(`${marker}\n`), 30_000);
    return this.#shell.log.slice(start, index);
  }
}

const lines = (text) => text.split("\n").filter(Boolean);

const isInboxPage = (response) =>
  response.request().method() === "GET" && response.url().includes("/api/notifications?");

const pageLines = () =>
  [...document.querySelectorAll("#state, #comments li")].map((it) => it.textContent);

async function expectBell(page, titles) {
  const bell = page.getByRole("button", { name: `Notifications, ${titles.length} unread` });
  await bell.click();
  assert.deepEqual(await page.locator("[part=item] .title").allTextContents(), titles);
  await page.keyboard.press("Escape");
}

test("the packages that the guide installs are those that its test has", () => {
  const [, packages] = steps[0].code.replaceAll("\\\n", "").match(/apt install (.*)/);
  const scripts = readFileSync(join(ROOT, "scripts/lib.sh"), "utf8");
  for (const name of packages.split(/ +/)) assert.ok(scripts.includes(` ${name}`), name);
});

test("the guide leads from nothing to a live topic, a ringing bell and a revoke", async (t) => {
  const folder = await mkdtemp(join(tmpdir(), "belfry-guide-"));
  const terminal = new Terminal(t, folder);
  t.after(() => rm(folder, { recursive: true }));
  const page = await newPage(t);
  let frames = "";
  page.on("websocket", (socket) => socket.on("framereceived", (it) => (frames += it.payload)));
  let shown, listed;

  for (const { prose, language, code } of steps.slice(1)) {
    const [, address] = prose.match(/Open <(.*?)>/) ?? [];
    // A person is never faster than the inbox's first load, whose rows would not count as fresh.
    if (address) await Promise.all([page.goto(address), page.waitForResponse(isInboxPage)]);
    if (prose.includes("Reload the page.")) {
      await page.reload();
      await becomes(page, pageLines, shown);
      await expectBell(page, listed);
    }

    const [, file] = prose.match(/Save this as `(.*?)`:$/) ?? [];
    if (file) {
      writeFileSync(join(folder, file), code);
    } else if (language === "sh") {
      assert.deepEqual(lines(await terminal.run(code)), code.match(/(?<=^# ).*/gm) ?? [], code);
    } else if (prose.endsWith("The page says:")) {
      shown = lines(code);
      await becomes(page, pageLines, shown);
    } else if (prose.endsWith("Her bell rings, and lists:")) {
      listed = lines(code);
      await page.locator("[part=toast]").getByText(listed[0]).waitFor();
      await expectBell(page, listed);
    } else {
      assert.fail(`the test cannot tell what the reader does with:\n${code}`);
    }
  }

  assert.match(frames, /"comment_added".*check the dates.*"rt\.revoked"/);
  assert.doesNotMatch(frames, /The budget is secret/);
  await terminal.run("wait");
});
