// A database that is out of reach, has standbys, or goes back in time.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { accessOf, expectEvicted, hears, startStored } from "../../support/access.js";
import { Status, event } from "../../support/backend.js";
import { Cluster, token } from "../../support/cluster.js";
import { scratch } from "../../support/files.js";
import { Fleet } from "../../support/fleet.js";
import { inboxOf, notify } from "../../support/inbox.js";
import { expectMetric } from "../../support/metrics.js";
import { POSTGRES_BIN, Postgres } from "../../support/postgres.js";
import { Process, ROOT, eventually } from "../../support/process.js";
import { Relay } from "../../support/relay.js";
import { range } from "../../support/traffic.js";

const postgres = await Postgres.shared();
const ready = async (broker) => (await fetch(`${broker.admin}/readyz`)).ok;
const untilItWorks = (call) =>
  eventually(
    () =>
      call().then(
        () => true,
        ({ code }) => assert.equal(code, Status.UNAVAILABLE),
      ),
    "a call to work",
    20_000,
  );
const gapOn = (client, topic) =>
  eventually(() => client.pushed("rt.gap").some((it) => it.topic === topic), `a gap on ${topic}`);

/** Brokers without NATS, whose paths to the database can be broken. */
const startLone = (t, LEASE_SECONDS) =>
  Fleet.start(t, postgres, { size: 1, relays: true, settings: { LEASE_SECONDS }, joined: false });

test("a lone broker that is cut off stops delivering before another takes over", async (t) => {
  const fleet = await startLone(t, 2);
  const [first] = fleet.brokers;
  const second = await fleet.join({}, { ready: false });
  await second.logged(/holds this database's lease/);
  const gateway = await fleet.startGateway({ BROKER: fleet.addresses });
  const folder = await accessOf(first).put({ owner: "ada" });
  await accessOf(first).grant(folder, "user:eve", { silent: true });
  const [ada, eve, stuck] = await Promise.all([
    fleet.connect({ gateway, user: "ada", gaps: true, topics: [folder] }),
    fleet.connect({ gateway, user: "eve", gaps: true, topics: [folder] }),
    fleet.connect({ gateway: first.gateway, user: "bob", topics: ["news:a"] }),
  ]);
  const watchEnd = once((await first.backend.watch([folder])).stream, "error");

  first.databasePath.freeze();
  await eventually(() => ready(second), "the takeover");
  assert.equal(await ready(first), false);
  await accessOf(second).revoke(folder, "user:eve");
  await assert.rejects(first.backend.publish(folder), { code: Status.UNAVAILABLE });
  assert.equal((await watchEnd)[0].code, Status.UNAVAILABLE);
  assert.equal((await stuck.closed()).code, 1012);
  await gapOn(ada, folder);
  assert.equal(await hears(second, ada, folder), true);
  await expectEvicted(second, eve, folder);

  first.databasePath.mend();
  await first.logged(/^belfry-broker: another broker has taken over/m);
  assert.equal(await first.kill("SIGTERM"), 1);
});

test("a lone broker serves again with its lease, and obeys what another did meanwhile", async (t) => {
  const fleet = await startLone(t, 2);
  const [broker] = fleet.brokers;
  const [ada, eve] = await Promise.all(
    ["ada", "eve"].map((user) => fleet.connect({ user, gaps: true, topics: ["news:a"] })),
  );
  broker.databasePath.cut();
  await broker.logged(/not ready: this broker's lease has run out/);
  broker.databasePath.mend();
  await broker.logged(/serving again/);
  await gapOn(ada, "news:a");

  broker.databasePath.cut();
  const visitor = await fleet.join();
  await visitor.backend.call("Disconnect", { user: "eve" });
  await visitor.kill("SIGTERM");
  broker.databasePath.mend();
  assert.equal((await eve.closed()).code, 4003);
  await eventually(() => hears(fleet, ada, "news:a"), "delivery");
});

test("a broker that has been replaced commits no notification", async (t) => {
  const fleet = await startLone(t, 2);
  const { sql, url } = fleet.database;
  await notify(fleet, "ada");
  const rival = await postgres.connect(url);
  await rival.query("BEGIN; SELECT FROM belfry.inboxes FOR UPDATE");
  const refused = assert.rejects(notify(fleet, "ada"), { code: Status.UNAVAILABLE });
  const waiting = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock'";
  await eventually(async () => (await sql(waiting)).length > 0, "Notify to wait");
  await rival.query("UPDATE belfry.lease SET holder = gen_random_uuid(); COMMIT");
  await refused;
  assert.equal((await sql("SELECT FROM belfry.notifications")).length, 1);
  await fleet.brokers[0].kill();
});

test("a spare waits out a lease that a rewind has cut short, and a slow call fails", async (t) => {
  const fleet = await startLone(t, 3);
  const [first] = fleet.brokers;
  const second = await fleet.join({}, { ready: false });
  await second.logged(/holds this database's lease/);
  const slow = first.backend.stream("Publish");
  await first.backend.publish("news:a");
  first.databasePath.freeze();
  await fleet.database.sql("UPDATE belfry.lease SET expires_at = now() + interval '0.5 s'");
  await eventually(() => ready(second), "the takeover");
  assert.equal(await ready(first), false);
  await assert.rejects(slow.send(event("news:a")), { code: Status.UNAVAILABLE });
  await first.kill();
});

test("nothing is read from a standby, whether the URL or a pooler leads there", async (t) => {
  const primary = await Postgres.own(t);
  const { name } = await primary.newDatabase();
  const standby = await primary.standby(t);
  // A pooler's clients stay connected when the server behind it changes.
  const behindPooler = await Relay.start(t, primary.address);
  const pooler = await primary.pooler(t, ["belfry"], behindPooler.address);

  for (const address of [`${standby.address},${primary.address}`, pooler]) {
    const DATABASE_URL = primary.url(name, { address });
    const cluster = await Cluster.start(t, { broker: { DATABASE_URL, LEASE_SECONDS: 60 } });
    const access = accessOf(cluster);
    const topic = await access.put();
    const users = range(10, (i) => `u${i}`);
    for (const user of users) await access.grant(topic, `user:${user}`, { silent: true });
    const clients = await Promise.all(
      users.map((user) => cluster.connect({ user, gaps: true, topics: [topic] })),
    );
    const replica = await standby.connect(standby.url(name));
    const grants = "SELECT FROM belfry.grants WHERE resource = $1";
    const replicated = async () => (await replica.rows(grants, [topic]).catch(() => [])).length;
    await eventually(async () => (await replicated()) === 10, "replication");
    await replica.query("SELECT pg_wal_replay_pause()");

    await primary.stop();
    behindPooler.target = standby.address;
    const refusal = () => access.rights("u0", topic).then(assert.fail, ({ details }) => details);
    await eventually(async () => /standby/.test(await refusal()), "the standby to be refused");
    await primary.start();
    behindPooler.target = primary.address;
    behindPooler.cut();
    behindPooler.mend();
    for (const user of users) await untilItWorks(() => access.revoke(topic, `user:${user}`));
    for (const client of clients) assert.equal(await hears(cluster, client, topic), false);
    await cluster.stop();
    await replica.query("SELECT pg_wal_replay_resume()");
  }
});

test("after a copy is put back, permits are checked, pages refetch, and revokes wait", async (t) => {
  const own = await Postgres.own(t);
  const fleet = await Fleet.start(t, own, { size: 2 });
  const [a, b] = fleet.brokers;
  const access = accessOf(a);
  const [kept, lost] = [await access.put(), await access.put()];
  const users = range(30, (i) => `u${i}`);
  for (const user of users) await access.grant(kept, `user:${user}`, { silent: true });
  const putBack = await own.snapshot();
  for (let i = 0; i < 20; i++) await access.revoke(lost, `user:nobody${i}`);
  await access.grant(lost, "user:eve");
  const connect = (user, topic) =>
    fleet.connect({ gateway: b.gateway, user, gaps: true, topics: [topic] });
  const eve = await connect("eve", lost);
  const clients = await Promise.all(users.map((user) => connect(user, kept)));

  await own.stop();
  putBack();
  await own.start();
  for (const [i, user] of users.entries()) {
    await untilItWorks(() => access.revoke(kept, `user:${user}`));
    await untilItWorks(() => b.backend.publish(kept, i));
  }
  for (const [i, client] of clients.entries()) {
    await client.awaitPushed("rt.revoked");
    assert.deepEqual(
      client.events.filter(({ data }) => data >= i),
      [],
    );
  }
  assert.deepEqual(await eve.awaitPushed("rt.revoked"), [{ topic: lost, reason: "grant_revoked" }]);
  await gapOn(eve, "user:eve:notifications");
  for (const broker of [a, b])
    await expectMetric(broker, "belfry_broker_database_rewinds_total", 1);
});

test("a broker that a rewind makes look dead is still waited for", async (t) => {
  const fleet = await Fleet.start(t, postgres, {
    size: 2,
    relays: true,
    settings: { LEASE_SECONDS: 3 },
  });
  const [a, b] = fleet.brokers;
  const topic = await accessOf(a).put();
  await accessOf(a).grant(topic, "user:eve", { silent: true });
  const eve = await fleet.connect({ gateway: b.gateway, user: "eve", gaps: true, topics: [topic] });
  b.databasePath.cut();
  await fleet.database.sql("UPDATE belfry.lease SET expires_at = expires_at - interval '1 minute'");
  await untilItWorks(() => accessOf(a).revoke(topic, "user:eve"));
  assert.equal(await hears(b, eve, topic), false);
});

test("a failover that loses only the last moment is noticed", async (t) => {
  const primary = await Postgres.own(t);
  const { name } = await primary.newDatabase();
  const standby = await primary.standby(t);
  const address = `${primary.address},${standby.address}`;
  const broker = { DATABASE_URL: primary.url(name, { address }), LEASE_SECONDS: 60 };
  const cluster = await Cluster.start(t, { broker });
  const ada = await cluster.connect({ gaps: true });
  // A clean stop loses nothing, so only the new timeline can show that there was a failover.
  await primary.stop();
  await (await standby.connect()).query("SELECT pg_promote()");
  await gapOn(ada, "user:ada:notifications");
  await notify(cluster, "ada");
});

test("a removal that this release cannot read has everything checked again", async (t) => {
  const fleet = await Fleet.start(t, postgres, { size: 1 });
  const { sql } = fleet.database;
  for (const removal of [{ future: {} }, { closed: { connection: "", future: 1 } }]) {
    const topic = await accessOf(fleet).put({ owner: "ada" });
    const ada = await fleet.connect({ gaps: true, topics: [topic] });
    await sql("UPDATE belfry.resources SET owner = NULL");
    await sql(
      `WITH last AS (
         UPDATE belfry.last_removal SET previous = number, number = number + 1 RETURNING *)
       INSERT INTO belfry.removals (number, previous, origin, removal)
       SELECT number, previous, gen_random_uuid(), $1 FROM last`,
      [removal],
    );
    await ada.awaitPushed("rt.revoked");
  }
  await expectMetric(fleet.brokers[0], "belfry_broker_database_rewinds_total", 0);
});

test("a token from a fast clock stays out after Disconnect, on any broker", async (t) => {
  const fleet = await Fleet.start(t, postgres, { size: 2 });
  const [a, b] = fleet.brokers;
  const fastToken = async () => {
    const iat = Math.floor(Date.now() / 1000) + 20;
    return { authorization: `Bearer ${await token({ iat })}` };
  };
  const old = await fastToken();
  await (await fleet.connect({ gateway: a.gateway, headers: old })).close();
  // The only broker that has seen the token is gone before the call.
  await a.kill("SIGTERM");
  await b.backend.call("Disconnect", { user: "ada" });
  const next = await fleet.join();
  for (const gateway of [b.gateway, await fleet.startGateway({ BROKER: next.address })]) {
    await assert.rejects(fleet.connect({ gateway, headers: old }), { status: 401 });
    assert.equal((await fetch(`${gateway.url}/api/notifications`, { headers: old })).status, 401);
    await fleet.connect({ gateway, headers: await fastToken() });
    const { subprotocol } = await b.backend.call("MintTicket", { user: "ada" });
    await fleet.connect({ gateway, protocols: [subprotocol] });
  }
});

test("docs/backup.md: its dump and its restore work, and lose what it says", async (t) => {
  const cluster = await startStored(t, postgres);
  const page = readFileSync(join(ROOT, "docs/backup.md"), "utf8");
  const [backUp, restore] = [...page.matchAll(/```sh\n(.*?)```/gs)].map(([, block]) => async () => {
    const env = { DATABASE_URL: cluster.database.url, PATH: `${POSTGRES_BIN}:${process.env.PATH}` };
    const program = new Process(["bash", "-ec", block], env, { cwd: scratch });
    assert.equal(await program.exit, 0, program.log);
  });
  const access = accessOf(cluster);
  const topic = await access.put();
  await access.grant(topic, "user:eve");
  await notify(cluster, "ada");
  const ada = await cluster.connect({ gaps: true });
  await backUp();
  await access.revoke(topic, "user:eve");
  await notify(cluster, "ada");

  await cluster.broker.kill("SIGTERM");
  await restore();
  await cluster.startBroker();
  await gapOn(ada, "user:ada:notifications");
  assert.equal(await (await inboxOf(cluster)).unread(), 1);
  assert.equal(await access.rights("eve", topic), "r");
  await cluster.database.sql("SELECT belfry.notify('ada', 'k')");
  await eventually(async () => (await (await inboxOf(cluster)).unread()) === 2, "the outbox");
});
