import assert from "node:assert/strict";
import { test } from "node:test";
import { becomes, openTab, setVisibility, startForPages, stopGateway } from "../support/browser.js";
import { inboxOf, notice, notify, notifyBatch } from "../support/inbox.js";
import { eventually } from "../support/process.js";
import { range } from "../support/traffic.js";

const fill = (cluster, count, first = 0) =>
  notifyBatch(
    cluster,
    range(count, (n) => notice("ada", { n: first + n })),
  );
const counts = () => [
  bus.notifications.items.length,
  bus.notifications.unread,
  bus.notifications.hasMore,
];

async function expectWholeInbox(page, inbox) {
  const rows = (await inbox.all()).reverse();
  await becomes(page, () => [bus.notifications.items, bus.notifications.unread], [
    rows,
    await inbox.unread(),
  ]);
}

test("two tabs' badges follow each other's reads and deletes", async (t) => {
  const cluster = await startForPages(t);
  const tabs = [await openTab(t, cluster), await openTab(t, cluster)];
  const expectBadges = (text) =>
    Promise.all(
      tabs.map((tab) =>
        becomes(
          tab,
          () => bell.shadowRoot.querySelector(".badge:not([hidden])")?.textContent,
          text,
        ),
      ),
    );
  await fill(cluster, 4);
  await expectBadges("4");
  await tabs[0].evaluate(() => bus.notifications.markRead(bus.notifications.items[0].id));
  await expectBadges("3");
  await tabs[1].evaluate(() => bus.notifications.delete(bus.notifications.items[1].id));
  await expectBadges("2");
  await tabs[0].evaluate(() => bus.notifications.markAllRead());
  await expectBadges(undefined);
  for (const tab of tabs) await expectWholeInbox(tab, await inboxOf(cluster));
});

for (const missed of [500, 1234]) {
  test(`${missed} rows, a read and a delete that were missed offline are caught up`, async (t) => {
    const cluster = await startForPages(t);
    const inbox = await inboxOf(cluster);
    await fill(cluster, 3);
    const page = await openTab(t, cluster);
    await page.context().setOffline(true);
    // Chromium only holds an offline socket's frames back, so this ends it.
    await (
      await stopGateway(cluster, "SIGKILL")
    )();
    await cluster.expectStats({ connections: 0 });
    const [first, second] = await inbox.all();
    await inbox.markRead(first.id);
    await inbox.remove(second.id);
    await fill(cluster, missed, 3);
    await page.context().setOffline(false);
    await expectWholeInbox(page, inbox);
    assert.deepEqual(await page.locator(".toast").allTextContents(), [
      `${missed} new notifications`,
    ]);
  });
}

test("refreshDelta pages through any number of rows, and announces each once", async (t) => {
  const cluster = await startForPages(t, { gateway: { MESSAGEBUS_ENABLE: false } });
  const page = await openTab(t, cluster, { state: "disabled" });
  await fill(cluster, 1100);
  const fresh = await page.evaluate(async () => {
    const { onFresh, refreshDelta, refresh } = bus.notifications;
    const announced = [];
    onFresh((rows) => announced.push(rows.length));
    await Promise.all([refreshDelta(), refresh(), refreshDelta()]);
    return announced;
  });
  assert.deepEqual(fresh, [1100]);
  await expectWholeInbox(page, await inboxOf(cluster));
});

test("older pages load, and stay through a refresh", async (t) => {
  const cluster = await startForPages(t);
  const inbox = await inboxOf(cluster);
  await fill(cluster, 120);
  const page = await openTab(t, cluster);
  await becomes(page, counts, [50, 120, true]);
  await page.evaluate(() => bus.notifications.loadOlder());
  await inbox.remove((await inbox.all())[30].id);
  await becomes(page, counts, [99, 119, true]);
  await page.evaluate(() => bus.notifications.loadOlder());
  await expectWholeInbox(page, inbox);
  await becomes(page, counts, [119, 119, false]);
});

test("a change shows at once, and is taken back if it fails", async (t) => {
  const cluster = await startForPages(t);
  await fill(cluster, 2);
  const page = await openTab(t, cluster);
  await page.route("**/read-all", (route) => route.abort());
  const unread = await page.evaluate(async () => {
    const store = bus.notifications;
    const change = store.markAllRead();
    return [store.unread, await change.catch(({ reason }) => reason), store.unread];
  });
  assert.deepEqual(unread, [0, "unavailable", 2]);
});

test("a poke whose fetch fails is not lost", async (t) => {
  const cluster = await startForPages(t);
  const page = await openTab(t, cluster);
  await page.route("**/api/notifications?*", (route) => route.abort());
  await notify(cluster, "ada");
  await becomes(page, () => bus.notifications.getSnapshot().error?.reason, "unavailable");
  await page.unrouteAll();
  await becomes(page, counts, [1, 1, false]);
});

test("after racing changes, here and elsewhere, the store is the inbox", async (t) => {
  const cluster = await startForPages(t);
  const inbox = await inboxOf(cluster);
  const page = await openTab(t, cluster, { options: { hiddenGraceMs: 0 } });
  const here = (method) =>
    page.evaluate((name) => {
      const row = bus.notifications.items[1];
      return row && bus.notifications[name](row.id);
    }, method);
  for (let round = 0; round < 30; round++) {
    const [row] = (await inbox.list({ unread: true })).items;
    await Promise.all([
      fill(cluster, 4),
      here(["markRead", "delete", "markRead", "delete", "markAllRead"][round % 5]),
      row && (round % 2 ? inbox.markRead(row.id) : inbox.remove(row.id)),
      round % 4 === 1 && setVisibility(page, round % 8 === 1 ? "hidden" : "visible"),
    ]);
  }
  await eventually(
    () => page.evaluate(() => bus.notifications.loadOlder().then(() => !bus.notifications.hasMore)),
    "every page",
  );
  await expectWholeInbox(page, inbox);
});

test("subscribe keeps the contracts of Svelte and React", async (t) => {
  const cluster = await startForPages(t);
  const page = await openTab(t, cluster);
  const first = await page.evaluate(() => {
    const { subscribe, getSnapshot } = bus.notifications;
    window.snapshots = [];
    window.stop = subscribe((snapshot) => window.snapshots.push(snapshot));
    return [window.snapshots.length, window.snapshots[0] === getSnapshot()];
  });
  assert.deepEqual(first, [1, true]);
  await notify(cluster, "ada");
  await becomes(page, () => [window.snapshots[0].unread, window.snapshots.at(-1).unread], [0, 1]);
  await page.evaluate(() => window.stop());
  await notify(cluster, "ada");
  await becomes(page, () => [bus.notifications.unread, window.snapshots.at(-1).unread], [2, 1]);
});

test("where WebSockets are blocked, the badge is polled", async (t) => {
  const cluster = await startForPages(t);
  const prepare = async (blank) => {
    await blank.clock.install();
    await blank.evaluate(
      () =>
        void (window.WebSocket = class {
          constructor() {
            throw new Error("blocked");
          }
        }),
    );
  };
  const page = await openTab(t, cluster, { prepare, state: "reconnecting" });
  await becomes(page, () => bus.notifications.getSnapshot().loaded, true);
  await notify(cluster, "ada");
  await page.clock.fastForward(60_000);
  await becomes(page, counts, [1, 1, false]);
});
