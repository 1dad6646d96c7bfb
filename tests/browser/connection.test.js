// How the client stays connected.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { becomes, openTab, setVisibility, startForPages, stopGateway } from "../support/browser.js";
import { token } from "../support/cluster.js";
import { notify } from "../support/inbox.js";

const withClock = { prepare: (page) => page.clock.install() };
const seconds = () => Date.now() / 1000;

async function expectDelivery(cluster, page) {
  await page.evaluate(() => (seen.events = []));
  await cluster.backend.publish("job:a", { n: 1 });
  await becomes(page, () => seen.events, [{ topic: "job:a", event: "tick", data: { n: 1 } }]);
}

async function listening(t, options, settings) {
  const cluster = await startForPages(t, settings);
  const page = await openTab(t, cluster, options);
  await page.evaluate(() => listen("job:a"));
  return { cluster, page };
}

test("a gateway restart ends in one onReconnect and one onStale", async (t) => {
  const { cluster, page } = await listening(t);
  const restart = await stopGateway(cluster, "SIGKILL");
  await becomes(page, () => bus.state, "reconnecting");
  await restart();
  await becomes(page, () => seen.reconnect.length, 1);
  await expectDelivery(cluster, page);
  await becomes(page, () => seen.stale.flatMap(({ topics }) => topics).sort(), [
    "job:a",
    "user:ada:notifications",
  ]);
  await becomes(page, () => seen.state, ["connected", "reconnecting", "connected"]);
});

test("a broker restart keeps the socket, and ends in gaps", async (t) => {
  const { cluster, page } = await listening(t);
  await cluster.broker.kill("SIGTERM");
  await cluster.startBroker();
  await becomes(
    page,
    () => seen.gap.find(({ topic }) => topic === "job:a")?.reason,
    "broker_unavailable",
  );
  await expectDelivery(cluster, page);
  await becomes(page, () => seen.stale.some(({ topics }) => topics.includes("job:a")), true);
  await becomes(page, () => [seen.state, seen.reconnect], [["connected"], []]);
});

test("a tab that is hidden for 60 s lets its socket go, and catches up on return", async (t) => {
  const { cluster, page } = await listening(t, { ...withClock, options: { staleJitterMs: 1e6 } });
  await setVisibility(page, "hidden");
  await page.clock.fastForward(55_000);
  await setVisibility(page, "visible");
  await setVisibility(page, "hidden");
  await page.clock.fastForward(55_000);
  await expectDelivery(cluster, page);
  await page.clock.fastForward(5000);
  await cluster.expectStats({ connections: 0 });
  await notify(cluster, "ada");
  await page.evaluate(() => dispatchEvent(new Event("online")));
  await page.clock.fastForward(120_000);
  assert.equal(await page.evaluate(() => bus.state), "hidden");
  await setVisibility(page, "visible");
  await becomes(
    page,
    () => [seen.reconnect.length, seen.stale.length, bus.notifications.unread],
    [1, 1, 1],
  );
  await expectDelivery(cluster, page);
});

test("hiddenGraceMs: false keeps a hidden tab connected", async (t) => {
  const { cluster, page } = await listening(t, { ...withClock, options: { hiddenGraceMs: false } });
  await setVisibility(page, "hidden");
  await page.clock.fastForward(600_000);
  await expectDelivery(cluster, page);
  await becomes(page, () => seen.state, ["connected"]);
});

test("a socket is refreshed before its token expires, on a wrong clock too", async (t) => {
  const { cluster, page } = await listening(t, {
    claims: () => ({ exp: seconds() + 3 }),
    prepare: (blank) => blank.clock.install({ time: Date.now() - 3_600_000 }),
  });
  await sleep(5000); // The gateway ends the first token by its own clock.
  await expectDelivery(cluster, page);
  await becomes(page, () => [seen.state, seen.error], [["connected"], []]);
});

test("a token that has expired is replaced, once the application has a new one", async (t) => {
  let exp;
  const { cluster, page } = await listening(t, {
    claims: () => ({ exp: (exp ??= seconds() + 2) }),
  });
  await becomes(page, () => seen.error.includes("unauthorized") && bus.state, "reconnecting");
  exp = seconds() + 3600;
  await becomes(page, () => seen.reconnect.length, 1);
  await expectDelivery(cluster, page);
});

test("after 20 failures it stops, until the browser goes online or the tab is shown", async (t) => {
  const { cluster, page } = await listening(t, withClock);
  for (const wake of [
    () => page.evaluate(() => dispatchEvent(new Event("online"))),
    () => setVisibility(page, "visible"),
  ]) {
    await page.clock.fastForward(4000);
    await page.evaluate(() => seen.error.splice(0));
    const restart = await stopGateway(cluster);
    while ((await page.evaluate(() => bus.state)) !== "failed") {
      await sleep(20);
      await page.clock.fastForward(10_000);
    }
    await restart();
    await page.clock.fastForward(100_000);
    assert.deepEqual(await page.evaluate(() => [bus.state, seen.error.length]), ["failed", 20]);
    await wake();
    await page.evaluate(() => listen("job:b"));
    await expectDelivery(cluster, page);
  }
});

test("a socket that died during sleep is noticed", async (t) => {
  const { cluster, page } = await listening(t, withClock);
  cluster.gateway.signal("SIGSTOP");
  await page.clock.setSystemTime(Date.now() + 600_000);
  await page.clock.runFor(7000);
  assert.equal(await page.evaluate(() => bus.state), "reconnecting");
  cluster.gateway.signal("SIGCONT");
  await becomes(page, () => seen.reconnect.length, 1);
  await expectDelivery(cluster, page);
});

test("a socket that a backend removed does not come back by itself", async (t) => {
  const { cluster, page } = await listening(t, withClock);
  await cluster.backend.call("Disconnect", { user: "ada" });
  await becomes(page, () => bus.state, "removed");
  await setVisibility(page, "visible");
  await page.clock.runFor(60_000);
  assert.deepEqual(await page.evaluate(() => seen.state), ["connected", "removed"]);
  await cluster.expectStats({ connections: 0 }, 0);
  await page.evaluate(() => bus.reconnect());
  await becomes(page, () => seen.reconnect.length, 1);
});

test("with the bus off the inbox works over HTTP, and the console stays clean", async (t) => {
  const cluster = await startForPages(t, { gateway: { MESSAGEBUS_ENABLE: false } });
  await notify(cluster, "ada");
  const page = await openTab(t, cluster, { ...withClock, state: "disabled" });
  await page.evaluate(() => void listen("job:a"));
  await assert.rejects(
    page.evaluate(() => bus.members("room:a")),
    /disabled/,
  );
  await notify(cluster, "ada");
  await page.clock.fastForward(60_000);
  await becomes(page, () => bus.notifications.unread, 2);
  await page.evaluate(() => bus.notifications.markAllRead());
  await becomes(page, () => [bus.notifications.unread, seen.error], [0, []]);
  assert.deepEqual(page.complaints, []);
});

test("cookies sign in, with the CSRF header", async (t) => {
  const gateway = { LISTEN: "127.0.0.1:0", AUTH_COOKIE: "jwt", CSRF_COOKIE: "csrf" };
  const cookies = [
    { name: "jwt", value: await token({ role: "admin" }), httpOnly: true },
    { name: "csrf", value: "a%2Fb" },
  ];
  const prepare = (page) =>
    page.context().addCookies(cookies.map((cookie) => ({ ...cookie, url: page.url() })));
  const { cluster, page } = await listening(
    t,
    { options: { getToken: undefined }, prepare },
    { gateway },
  );
  await expectDelivery(cluster, page);
  await notify(cluster, "ada");
  await becomes(page, () => bus.notifications.unread, 1);
  await page.evaluate(() => bus.notifications.markAllRead());
  assert.deepEqual(page.complaints, []);
});

test("after another user's cookie is set, the bell shows and marks nothing of the first", async (t) => {
  const cluster = await startForPages(t, {
    gateway: { LISTEN: "127.0.0.1:0", AUTH_COOKIE: "jwt", CSRF_COOKIE: "csrf" },
  });
  const signIn = async (page, sub) =>
    page.context().addCookies([
      { name: "jwt", value: await token({ sub }), httpOnly: true, url: page.url() },
      { name: "csrf", value: sub, url: page.url() },
    ]);
  const prepare = (blank) => signIn(blank, "ada");
  const page = await openTab(t, cluster, { options: { getToken: undefined }, prepare });
  // The toast stays for as long as the test takes.
  await page.clock.install();
  await page.clock.pauseAt(Date.now() + 10_000);
  for (const user of ["bob", "ada"]) await notify(cluster, user, { title: `For ${user}` });
  await page.locator(".toast").waitFor();
  await signIn(page, "bob");
  const outcome = await page.evaluate(() =>
    bus.notifications.markAllRead().catch(({ reason }) => reason),
  );
  assert.equal(outcome, "wrong_user");
  await becomes(page, () => [bus.session?.user, bus.notifications.unread], ["bob", 1]);
  await page.evaluate(() => bell.shadowRoot.querySelector(".bell").click());
  const text = await page.evaluate(() => bell.shadowRoot.textContent);
  assert.deepEqual([text.includes("For ada"), text.includes("For bob")], [false, true]);
});
