// One user, or one call, takes all that the limits allow. scripts/bench times what others notice.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { accessOf, expectEvicted, startStored } from "../../support/access.js";
import { Authorizer } from "../../support/hooks.js";
import { Status } from "../../support/backend.js";
import { request } from "../../support/client.js";
import { Cluster } from "../../support/cluster.js";
import { NAMESPACES } from "../../support/files.js";
import { Fleet } from "../../support/fleet.js";
import { GREEDY_LOADS, GREEDY_USER } from "../../support/greedy.js";
import { inboxOf, notice, notifyBatch } from "../../support/inbox.js";
import { expectMetric, metric } from "../../support/metrics.js";
import { Postgres } from "../../support/postgres.js";
import { assertPeakBelow, eventually } from "../../support/process.js";
import { range } from "../../support/traffic.js";

const postgres = await Postgres.shared();
const FOLDER = (n) => `'folder:' || md5((${n})::text)::uuid`;

/** Runs a load for 3 s. Resolves to the largest backlog that `broker` had for its gateways. */
async function endure(name, gateway, broker) {
  const signal = AbortSignal.timeout(3000);
  const load = GREEDY_LOADS[name]({ address: gateway.address, sockets: 96 }, signal);
  let backlog = 0;
  for (; !signal.aborted; await sleep(50)) {
    backlog = Math.max(backlog, await metric(broker, "belfry_broker_link_backlog_bytes"));
  }
  await load;
  return backlog;
}

for (const name of ["members", "publish", "presence"]) {
  test(`a flood of ${name} fills neither the link nor the broker`, async (t) => {
    const cluster = await Cluster.start(t, { broker: NAMESPACES });
    const ada = await cluster.connect({ topics: ["room:quiet"] });
    const backlog = await endure(name, cluster.gateway, cluster.broker);
    assert.ok(backlog < 1 << 20, `a backlog of ${backlog} bytes`);
    assertPeakBelow(cluster.broker, 128);
    await ada.call("rt.members", { topic: "room:quiet" });
    await cluster.expectStats({ connections: 1, subscriptions: 1 }, 30_000);
    await expectMetric(cluster.broker, "belfry_broker_waiting_command_bytes", 0);
    await expectMetric(cluster.broker, "belfry_broker_throttled_users", 0);
  });
}

test("a user is held back for the work that they cause on another broker", async (t) => {
  const fleet = await Fleet.start(t, postgres, { size: 2 });
  const [near, far] = fleet.brokers;
  // A gateway that is at work, and returns credit only when the test says so.
  fleet.broker = far;
  const link = fleet.fakeGateway([
    { connection: 1, open: { verified: { user: "reader" } } },
    { connection: 1, commands: { commands: [{ topic: "chat:a", subscribe: {} }] } },
  ]);
  let weight = 0;
  link.on("data", (response) => (weight += response.weight));
  const beat = setInterval(() => link.write({ items: [{ credit: { working: true } }] }), 100);
  fleet.onStop(() => clearInterval(beat));
  await fleet.expectStats({ subscriptions: 1 });
  const connect = (user) => fleet.connect({ gateway: near.gateway, user, topics: ["chat:a"] });
  const [ada, ...eves] = await Promise.all(["ada", "eve", "eve"].map(connect));
  const say = (client, data) =>
    client.call("rt.publish", { topic: "chat:a", event: "client-say", data });

  for (let i = 0; i < 5; i++) await say(eves[i % 2], "x".repeat(60_000));
  await expectMetric(far, "belfry_broker_throttled_users", 1);
  let answered = false;
  const held = say(eves[0], "held").then(() => (answered = true));
  await say(ada, "free");
  assert.equal(answered, false);
  link.write({ items: [{ credit: { weight } }] });
  await held;
});

test("a user's many sockets are slowed, and lose nothing", async (t) => {
  const cluster = await Cluster.start(t, { broker: NAMESPACES });
  const reader = await cluster.connect({ user: "reader", topics: ["chat:a"] });
  const sockets = await Promise.all(range(40, () => cluster.connect({ topics: ["chat:a"] })));
  for (const [from, socket] of sockets.entries()) {
    for (let n = 0; n < 20; n++) {
      const data = { from, n, pad: "x".repeat(1000) };
      socket.send(request(n, "rt.publish", { topic: "chat:a", event: "client-say", data }));
    }
    socket.ws.close();
  }
  const events = await reader.awaitEvents(800);
  for (const from of sockets.keys()) {
    const own = events.filter(({ data }) => data.from === from).map(({ data }) => data.n);
    assert.deepEqual(own, range(20));
  }
});

test("a user's large pages wait at the gateway, and not in front of another's list", async (t) => {
  const cluster = await startStored(t, postgres);
  await notifyBatch(
    cluster,
    range(55, () => notice(GREEDY_USER, "x".repeat(60_000))),
  );
  const inbox = await inboxOf(cluster);
  const locker = await postgres.connect(cluster.database.url);
  await locker.query("BEGIN; LOCK belfry.notifications");
  const stop = new AbortController();
  const load = GREEDY_LOADS.pages(cluster.gateway, stop.signal);
  t.after(() => stop.abort());
  await expectMetric(cluster.gateway, "process_open_fds", (files) => files > 400);
  // The broker would answer every call that it had been given, though nobody is left to read them.
  cluster.gateway.signal("SIGSTOP");
  await locker.query("COMMIT");
  const calls = 'belfry_broker_calls_total{code="OK",method="belfry.v1.Link.CallInbox"}';
  await expectMetric(cluster.broker, calls, (count) => count >= 0);
  await sleep(1000); // Time for any further calls to be answered.
  assert.ok((await metric(cluster.broker, calls)) <= 2);
  cluster.gateway.signal("SIGCONT");
  assert.deepEqual((await inbox.list()).items, []);
  stop.abort();
  await load;
});

test("a gateway stops cleanly while a user's calls wait in it", async (t) => {
  const cluster = await startStored(t, postgres);
  await notifyBatch(cluster, [notice("ada")]);
  const inbox = await inboxOf(cluster);
  const locker = await postgres.connect(cluster.database.url);
  await locker.query("BEGIN; LOCK belfry.notifications");
  const files = await metric(cluster.gateway, "process_open_fds");
  const lists = Promise.allSettled(range(20, () => inbox.list()));
  await expectMetric(cluster.gateway, "process_open_fds", (now) => now >= files + 19);
  assert.equal(await cluster.gateway.kill("SIGINT"), 0, cluster.gateway.log);
  assert.ok((await lists).every(({ status }) => status === "rejected"));
  await locker.query("COMMIT");
});

test("calls that wait for a lock leave the connections to those that do not", async (t) => {
  const cluster = await startStored(t, postgres);
  const access = accessOf(cluster);
  const [topic, locked] = [await access.put(), await access.put()];
  const members = range(8, (i) => `u${i}`);
  for (const user of members) await access.grant(locked, `user:${user}`);
  const locker = await postgres.connect(cluster.database.url);
  await locker.query("BEGIN; SELECT FROM belfry.grants, belfry.inboxes FOR UPDATE");
  await access.grant(topic, "user:ada");
  const ada = await cluster.connect({ topics: [topic] });

  let finished = 0;
  const blocked = members
    .flatMap((user) => [
      access.revoke(locked, `user:${user}`),
      cluster.backend.call("Inbox.MarkAllRead", { user }),
    ])
    .map((call) => call.finally(() => finished++));
  await access.revoke(topic, "user:ada");
  await expectEvicted(cluster, ada, topic);
  assert.equal(await (await inboxOf(cluster)).markAllRead(), 1);
  await cluster.backend.call("Disconnect", { user: "bob" });
  assert.equal(finished, 0);
  await locker.query("COMMIT");
  await Promise.all(blocked);
  assert.deepEqual(await cluster.database.sql("TABLE belfry.grants"), []);
});

test("a removal waits for no other's checks, on any broker", async (t) => {
  const authorizer = await Authorizer.start(t, "http");
  const fleet = await Fleet.start(t, postgres, { size: 2, settings: authorizer.settings });
  const [a, b] = fleet.brokers;
  const connect = (user) => {
    authorizer.rights.set(`${user} doc:${user}`, "r");
    return fleet.connect({ gateway: b.gateway, user, topics: [`doc:${user}`] });
  };
  const [eve] = await Promise.all(["eve", "slow"].map(connect));
  const asked = authorizer.holdNext();
  let returned = false;
  const slow = accessOf(a)
    .call("Recheck", { user: "slow" })
    .then(() => (returned = true));
  const release = await asked;

  authorizer.rights.delete("eve doc:eve");
  await accessOf(a).call("Recheck", { user: "eve" });
  await expectEvicted(b, eve, "doc:eve");
  assert.equal(returned, false);
  release();
  await slow;
});

test("chains may be 100 deep, and deeper ones that are stored go on working", async (t) => {
  const cluster = await startStored(t, postgres);
  const access = accessOf(cluster);
  await cluster.database.sql(`
    INSERT INTO belfry.resources (resource, parent)
    SELECT ${FOLDER("n")}, ${FOLDER("nullif(n, 1) - 1")} FROM generate_series(1, 3000) n;
    INSERT INTO belfry.members (member, member_of)
    SELECT 'group:g' || n + 1, 'group:g' || n FROM generate_series(1, 300) n`);
  const at = async (depth) => (await cluster.database.sql(`SELECT ${FOLDER(depth)} AS it`))[0].it;
  const tooDeep = { code: Status.FAILED_PRECONDITION, details: /more than 100 deep/ };

  await access.put({ parent: await at(99) });
  await assert.rejects(access.put({ parent: await at(100) }), tooDeep);
  const top = await access.put();
  await access.put({ parent: top });
  await assert.rejects(access.put({ resource: top, parent: await at(99) }), tooDeep);
  await access.put({ resource: top, parent: await at(98) });
  await access.add("g99", "group:last");
  await assert.rejects(access.add("g100", "group:past"), tooDeep);
  await assert.rejects(access.add("above", "group:g1"), tooDeep);

  const leaf = await at(3000);
  await access.put({ resource: leaf, parent: await at(2999), name: "renamed" });
  await access.put({ resource: leaf, parent: await at(2000) });
  await access.add("g300", "group:g301");
  await access.add("g301", "user:eve");
  await access.grant(await at(1), "user:ada", { silent: true });
  await access.grant(top, "group:g1", { silent: true });
  const ada = await cluster.connect({ topics: [leaf] });
  const eve = await cluster.connect({ user: "eve", topics: [top] });
  await access.revoke(await at(1), "user:ada");
  await expectEvicted(cluster, ada, leaf);
  await access.remove("g1", "group:g2");
  await expectEvicted(cluster, eve, top);
});

test("EraseUser reads only that user's rows", async (t) => {
  const cluster = await startStored(t, postgres, { gateways: 0 });
  const { sql } = cluster.database;
  await sql(`
    INSERT INTO belfry.resources (resource, owner)
    SELECT ${FOLDER("n")}, 'u' || n FROM generate_series(1, 20000) n;
    INSERT INTO belfry.grants (resource, subject, role, can_write, granter)
    SELECT resource, 'user:reader', '', false, owner FROM belfry.resources; ANALYZE`);
  // A backend reports its counts when it ends.
  const rowsScanned = async () => {
    const others = "FROM pg_stat_activity WHERE datname = current_database()";
    await eventually(async () => (await sql(`SELECT ${others}`)).length === 1, "the backends");
    return sql(`SELECT sum(seq_tup_read)::int AS rows FROM pg_stat_user_tables
                WHERE relname IN ('resources', 'grants')`);
  };
  await cluster.broker.kill("SIGTERM");
  const before = await rowsScanned();
  await cluster.startBroker();
  await cluster.backend.call("Inbox.EraseUser", { user: "u7" });
  await cluster.broker.kill("SIGTERM");
  assert.deepEqual(await rowsScanned(), before);
  assert.deepEqual(await sql("SELECT FROM belfry.grants WHERE granter = 'u7'"), []);
});
