// MessageBusClient when its user changes or is erased, in Node.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import WebSocket from "ws";
import { startStored } from "../../support/access.js";
import { arrival, collect, listen, newBus } from "../../support/bus-client.js";
import { token } from "../../support/cluster.js";
import { inboxOf, notify } from "../../support/inbox.js";
import { Postgres } from "../../support/postgres.js";
import { eventually } from "../../support/process.js";

const postgres = await Postgres.shared();
const ADA_TO_BOB = { user: "bob", previous: "ada" };
const owners = ({ items }) => items.map(({ payload }) => payload.owner).join();
const showing = (store, expected) =>
  eventually(
    () => owners(store) === expected,
    () => `${expected}, not ${owners(store)}`,
  );

/** Ada's client, with her row loaded. Bob has a newer one. Tokens are for `signedIn.user`. */
async function start(t, { gateway, options = () => ({}) } = {}) {
  const cluster = await startStored(t, postgres, { gateway });
  for (const owner of ["ada", "bob"]) await notify(cluster, owner, { owner });
  const signedIn = { user: "ada" };
  const getToken = () => token({ sub: signedIn.user, role: signedIn.user === "ada" && "admin" });
  const bus = newBus(cluster, { getToken, ...options(cluster, signedIn) });
  const store = bus.notifications;
  await eventually(() => bus.state !== "connecting", "a socket");
  await store.refresh();
  const shown = collect(store, "subscribe");
  t.after(() =>
    assert.deepEqual(
      shown.map(owners).filter((list) => /ada.*bob|bob.*ada/.test(list)),
      [],
    ),
  );
  return { cluster, signedIn, bus, store, changes: collect(bus, "onUserChange") };
}

const ticketFor = (cluster, user, more) =>
  cluster.backend.call("MintTicket", { ...(user ? { user } : { guest: true }), ...more });

test("a poke after another user's sign-in starts the store and the socket afresh", async (t) => {
  const options = () => ({ staleJitterMs: 1e6 });
  const { cluster, signedIn, bus, store, changes } = await start(t, { options });
  const [fresh, revoked, fetchedAs] = [collect(store, "onFresh"), collect(bus, "onRevoked"), []];
  await listen(bus, "job:a");
  await listen(bus, "room:a", { refetch: () => fetchedAs.push(bus.session.user) });
  signedIn.user = "bob";
  await notify(cluster, "ada", { owner: "ada" });
  await showing(store, "bob");
  assert.deepEqual(await arrival(fetchedAs, 2), ["ada", "bob"]);
  assert.deepEqual(revoked, [{ topic: "job:a", reason: "role_lost" }]);
  assert.deepEqual([changes, fresh], [[ADA_TO_BOB], []]);
  await notify(cluster, "bob", { owner: "bob" });
  await showing(store, "bob,bob");
  await cluster.expectStats({ connections: 1 });
});

for (const MESSAGEBUS_ENABLE of [true, false]) {
  const where = MESSAGEBUS_ENABLE ? "with a socket" : "without a socket";

  test(`markAllRead never marks another user's rows, ${where}`, async (t) => {
    const { cluster, signedIn, store, changes } = await start(t, {
      gateway: { MESSAGEBUS_ENABLE },
    });
    signedIn.user = "bob";
    await assert.rejects(store.markAllRead(), { reason: "wrong_user" });
    await showing(store, "bob");
    assert.deepEqual([store.unread, changes], [1, [ADA_TO_BOB]]);
    for (const user of ["ada", "bob"])
      assert.equal(await (await inboxOf(cluster, user)).unread(), 1);
    await store.markAllRead();
    assert.equal(await (await inboxOf(cluster, "bob")).unread(), 0);
  });

  test(`EraseUser empties the store, ${where}`, async (t) => {
    const jwt = await token();
    const options = () => ({ getToken: () => jwt });
    const { cluster, store } = await start(t, { gateway: { MESSAGEBUS_ENABLE }, options });
    await cluster.backend.call("Inbox.EraseUser", { user: "ada" });
    // This stands for the next poll.
    if (!MESSAGEBUS_ENABLE) await assert.rejects(store.refresh(), { code: 401 });
    await showing(store, "");
    assert.equal(store.unread, 0);
  });
}

test("EraseUser empties the store of a client that is reconnecting, before its next poll", async (t) => {
  const jwt = await token();
  class Blocked {
    constructor() {
      throw new Error("blocked");
    }
  }
  const options = () => ({ getToken: () => jwt, WebSocket: Blocked });
  const { cluster, bus, store } = await start(t, { options });
  const errors = collect(bus, "onError");
  await cluster.backend.call("Inbox.EraseUser", { user: "ada" });
  await showing(store, "");
  assert.equal(errors.at(-1).reason, "unauthorized");
});

/** A `fetch` that, after `hold()`, keeps the next reply of the inbox back until `release()`. */
function holdingFetch() {
  const gate = { held: [] };
  let holding = false;
  gate.hold = () => (holding = true);
  gate.release = () => gate.held.pop()();
  gate.fetch = async (url, init) => {
    const response = await fetch(url, init);
    if (holding && url.includes("/api/notifications")) {
      holding = false;
      await new Promise((release) => gate.held.push(release));
    }
    return response;
  };
  return gate;
}

test("a read and a publish from before the change do not outlive it", async (t) => {
  const gate = holdingFetch();
  const { cluster, signedIn, bus, store, changes } = await start(t, {
    options: () => ({ fetch: gate.fetch }),
  });
  const heard = await cluster.connect({ user: "eve", topics: ["chat:a"] });
  await listen(bus, "chat:a");
  gate.hold();
  const late = store.refresh();
  await arrival(gate.held);
  signedIn.user = "bob";
  bus.reconnect();
  await assert.rejects(bus.publish("chat:a", "client-x"), { reason: "wrong_user" });
  assert.deepEqual([owners(store), changes], ["", [ADA_TO_BOB]]);
  const shown = collect(store, "subscribe");
  gate.release();
  await late;
  assert.deepEqual([...new Set(shown.map(owners))], ["", "bob"]);
  await heard.sync();
  assert.deepEqual(heard.events, []);
});

test("a read from before EraseUser does not bring the rows back", async (t) => {
  const gate = holdingFetch();
  const { cluster, bus, store } = await start(t, { options: () => ({ fetch: gate.fetch }) });
  gate.hold();
  const late = store.refresh();
  await arrival(gate.held);
  await cluster.backend.call("Inbox.EraseUser", { user: "ada" });
  await eventually(() => bus.state === "removed", "the close");
  gate.release();
  await late;
  assert.equal(owners(store), "");
  await notify(cluster, "ada", { owner: "ada anew" });
  bus.reconnect();
  await showing(store, "ada anew");
});

test("a new user's first event comes after onUserChange", async (t) => {
  const hooks = {};
  // It lets an event reach a socket ahead of the reply to rt.session.
  class Late extends WebSocket {
    send(data) {
      Promise.resolve(hooks.beforeSend?.(this)).then(() => super.send(data));
    }
  }
  const { cluster, signedIn, bus } = await start(t, { options: () => ({ WebSocket: Late }) });
  const order = [];
  bus.onEvent(({ topic }) => order.push(topic));
  bus.onUserChange(({ user }) => order.push(user));
  hooks.beforeSend = (ws) =>
    Promise.all([new Promise((heard) => ws.once("message", heard)), notify(cluster, "bob")]);
  signedIn.user = "bob";
  bus.reconnect();
  assert.deepEqual(await arrival(order, 2), ["bob", "user:bob:notifications"]);
});

test("with tickets alone, a refresh finds the new user", async (t) => {
  const cluster = await startStored(t, postgres);
  let user = "ada";
  const soon = () => ({ expires_at: { seconds: Math.floor(Date.now() / 1000) + 4 } });
  const bus = newBus(cluster, {
    getToken: undefined,
    getTicket: () => ticketFor(cluster, user, soon()),
  });
  const errors = collect(bus, "onError");
  await listen(bus, "lobby:a");
  user = "bob";
  await eventually(() => bus.session?.user === "bob", "Bob's socket");
  assert.deepEqual(errors, [], "it does not wait for Ada's socket to expire");
  const changes = collect(bus, "onUserChange");
  user = null;
  bus.reconnect();
  assert.deepEqual(await arrival(changes), [{ user: null, previous: "bob" }]);
});

test("where the ticket and the token disagree, the socket wins and the store waits", async (t) => {
  const options = (cluster, signedIn) => ({
    getTicket: () => ticketFor(cluster, signedIn.ticketUser ?? "ada"),
  });
  const { signedIn, bus, store, changes } = await start(t, { options });
  signedIn.ticketUser = "bob";
  bus.reconnect();
  await eventually(() => store.getSnapshot().error?.reason === "wrong_user", "the store's error");
  await assert.rejects(store.markAllRead(), { reason: "wrong_user" });
  await sleep(300);
  assert.deepEqual([owners(store), bus.session.user, changes], ["", "bob", [ADA_TO_BOB]]);
  signedIn.user = "bob";
  await showing(store, "bob");
});
