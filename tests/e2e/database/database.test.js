// The broker and PostgreSQL: migrations, the lease, outages and PgBouncer.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { accessOf, expectEvicted, expectUndisturbed, startStored } from "../../support/access.js";
import { Status } from "../../support/backend.js";
import { API_KEY, Cluster, failedStart, token } from "../../support/cluster.js";
import { Fleet } from "../../support/fleet.js";
import { inboxOf, notify } from "../../support/inbox.js";
import { DATABASE_PASSWORD, Postgres } from "../../support/postgres.js";
import { ROOT, eventually } from "../../support/process.js";
import { Relay } from "../../support/relay.js";
import { range } from "../../support/traffic.js";

const postgres = await Postgres.shared();
const readiness = (cluster) => fetch(`${cluster.broker.admin}/readyz`);
const ready = async (cluster) => (await readiness(cluster)).ok;

async function startUnready(t, url) {
  const cluster = new Cluster();
  t.after(() => cluster.stop());
  await cluster.startBroker({ DATABASE_URL: url }, { ready: false });
  return cluster;
}

/** A cluster that reaches its database through a relay. */
async function startRelayed(t) {
  const database = await postgres.newDatabase();
  const relay = await Relay.start(t, `${postgres.host}:${postgres.port}`);
  const DATABASE_URL = `${postgres.url(database.name, relay)}?sslmode=disable`;
  const broker = { DATABASE_URL, LEASE_SECONDS: 60 };
  return { database, relay, cluster: await Cluster.start(t, { broker }) };
}

test("of brokers that start together one serves, and the rest say why they wait", async (t) => {
  const { url } = await postgres.newDatabase();
  const all = await Promise.all(range(3, () => startUnready(t, url)));
  await Promise.all(all.map(({ broker }) => broker.logged(/lease/)));
  const states = await eventually(async () => {
    const now = await Promise.all(all.map(ready));
    return now.includes(true) && now;
  }, "one to serve");
  assert.equal(states.filter(Boolean).length, 1);
  const holder = all[states.indexOf(true)];
  const waiting = all.filter((cluster) => cluster !== holder);
  const why = RegExp(`pid ${holder.broker.child.pid}.* holds this database's lease`);
  assert.match((await (await readiness(waiting[0])).json()).message, why);
  await assert.rejects(waiting[0].backend.publish("job:a"), {
    code: Status.UNAVAILABLE,
    details: why,
  });
  const gateway = await waiting[0].startGateway({}, { linked: false });
  await gateway.logged(why);

  assert.equal(await holder.broker.kill("SIGTERM"), 0);
  const next = async (clusters) => {
    for (const cluster of clusters) if (await ready(cluster)) return cluster;
  };
  const second = await eventually(() => next(waiting), "a clean exit to free the lease", 3000);
  await second.broker.kill();
  const third = waiting.find((cluster) => cluster !== second);
  await sleep(2500); // Half of the lease.
  assert.equal(await ready(third), false);
  await eventually(() => ready(third), "the lease to run out");
});

test("a broker that has lost its lease changes nothing, and stops", async (t) => {
  const cluster = await startStored(t, postgres);
  await cluster.database.sql("UPDATE belfry.lease SET holder = gen_random_uuid()");
  await assert.rejects(accessOf(cluster).put());
  assert.deepEqual(await cluster.database.sql("SELECT * FROM belfry.resources"), []);
  await cluster.broker.logged(/^belfry-broker: another broker has taken over/m);
  assert.equal(await cluster.broker.kill("SIGTERM"), 1);
});

test("a database that can never work ends the start, naming the cause", async (t) => {
  const cluster = await startStored(t, postgres, { gateways: 0 });
  await cluster.broker.kill("SIGTERM");
  await cluster.database.sql("INSERT INTO belfry.migrations VALUES (999)");
  const latin = await postgres.newDatabase("ENCODING LATIN1 TEMPLATE template0");
  await latin.sql(`CREATE ROLE powerless LOGIN PASSWORD '${DATABASE_PASSWORD}'`);
  for (const [url, cause] of [
    [cluster.database.url, /version 999, newer/],
    [latin.url, /LATIN1, not UTF8/],
    [postgres.url("absent"), /"absent" does not exist/],
    [postgres.url("postgres").replace("password", "wrong"), /authentication failed/],
    [postgres.url("postgres", { user: "powerless" }), /permission denied/],
    [postgres.url("postgres").replace("password", "p@ssword"), /%40/],
    [postgres.url("postgres").replace("password", "p/ssword"), /%2F/],
    [postgres.url("postgres").replace("postgres:", "mysql:"), /not a URL/],
    [`${postgres.url("postgres")}?sslmode=disable&pgbouncer=true`, /parameter "pgbouncer"/],
    [postgres.url("postgres").replace("password", "p/a?ssword"), /%2F/],
  ]) {
    const log = await failedStart("broker", { DATABASE_URL: url });
    assert.match(log.trim().split("\n").at(-1), /^belfry-broker: BELFRY_DATABASE_URL: /);
    assert.match(log, cause);
    assert.doesNotMatch(log, /test-db|ssword-/);
  }
});

test("within its lease the bus outlasts the database, and what needs that says so", async (t) => {
  const own = await Postgres.own(t);
  const cluster = await startStored(t, own, { broker: { LEASE_SECONDS: 60 } });
  const access = accessOf(cluster);
  const topic = await access.put({ owner: "ada" });
  const ada = await cluster.connect({ gaps: true, topics: [topic] });
  const standby = await startUnready(t, cluster.database.url);
  await standby.broker.logged(/lease/);
  await own.stop();

  await assert.rejects(access.put({ resource: topic }), { code: Status.UNAVAILABLE });
  await assert.rejects(cluster.backend.call("Disconnect", { user: "x" }), {
    details: /call again/,
  });
  const tab = await cluster.connect({ gaps: true, topics: ["job:a"] });
  await assert.rejects(tab.subscribe(topic), { message: "unavailable" });
  await ada.call("rt.refresh", await cluster.backend.call("MintTicket", { user: "ada" }));
  const late = await startUnready(t, own.url("postgres"));
  await sleep(5500); // Longer than the default lease.
  await expectUndisturbed(cluster, ada, topic);
  assert.deepEqual(await Promise.all([cluster, late].map(ready)), [true, false]);

  await own.start();
  await cluster.broker.logged(/the database is back/);
  await expectUndisturbed(cluster, ada, topic);
  await access.put({ resource: topic });
  await expectEvicted(cluster, ada, topic);
  await eventually(() => ready(late), "a broker that started during the outage");
  assert.equal(await ready(standby), false);
});

test("a frozen database is given up on", async (t) => {
  const { cluster, relay } = await startRelayed(t);
  const access = accessOf(cluster);
  const topic = await access.put({ owner: "ada" });
  const ada = await cluster.connect({ topics: [topic] });
  relay.freeze();
  const calls = [...range(8, () => access.put()), access.rights("ada", topic)];
  for (const { reason } of await Promise.allSettled(calls)) {
    assert.equal(reason.code, Status.UNAVAILABLE);
  }
  await expectUndisturbed(cluster, ada, topic);
  relay.mend();
  await access.put();
});

test("a revoke whose commit goes unanswered still evicts", async (t) => {
  const { cluster, relay } = await startRelayed(t);
  const access = accessOf(cluster);
  const topic = await access.put();
  await access.grant(topic, "user:ada", { silent: true });
  const ada = await cluster.connect({ topics: [topic] });
  let revoking;
  relay.cutAfter = (bytes, connection) => {
    if (bytes.includes("DELETE FROM belfry.grants")) revoking = connection;
    return connection === revoking && bytes.includes("COMMIT\0");
  };
  await assert.rejects(access.revoke(topic, "user:ada"), { code: Status.UNAVAILABLE });
  await ada.awaitPushed("rt.revoked");
});

test("it works through PgBouncer's transaction mode, whatever the defaults", async (t) => {
  const { name, sql } = await postgres.newDatabase();
  for (const setting of [
    "DateStyle = German",
    "TimeZone = 'Asia/Kolkata'",
    "default_transaction_isolation = serializable",
    "search_path = nowhere",
  ]) {
    await sql(`ALTER DATABASE ${name} SET ${setting}`);
  }
  const DATABASE_URL = postgres.url(name, { address: await postgres.pooler(t) });
  const cluster = await Cluster.start(t, { broker: { DATABASE_URL } });
  const access = accessOf(cluster);
  await Promise.all(
    range(30, async (i) => {
      const topic = await access.put();
      await access.grant(topic, `user:u${i}`);
      const client = await cluster.connect({ user: `u${i}`, topics: [topic] });
      await access.grant(topic, `user:u${i}`, { expires_at: { seconds: 1e9 } });
      await expectEvicted(cluster, client, topic);
    }),
  );
});

test("under a publication of all tables, brokers start and everything can be changed", async (t) => {
  const own = await Postgres.own(t, { flags: ["-c", "wal_level=logical"] });
  const { url, sql } = await own.newDatabase();
  await sql("CREATE PUBLICATION everything FOR ALL TABLES");
  const fleet = await Fleet.start(t, own, { size: 2, settings: { DATABASE_URL: url } });
  const access = accessOf(fleet);
  const topic = await access.put();
  await access.grant(topic, "user:ada", { silent: true });
  const ada = await fleet.connect({ gateway: fleet.brokers[1].gateway, topics: [topic] });
  await access.revoke(topic, "user:ada");
  await expectEvicted(fleet, ada, topic);
  await sql("SELECT belfry.notify('ada', 'k'), belfry.publish('server:status', 'e')");
  await eventually(async () => (await sql("TABLE belfry.outbox")).length === 0, "the outbox");

  const tables = await sql("SELECT tablename FROM pg_tables WHERE schemaname = 'belfry'");
  for (const { tablename } of tables) await sql(`DELETE FROM belfry.${tablename} WHERE false`);
});

test("a broker waits for a free connection, and makes do with few", async (t) => {
  const { name, sql } = await postgres.newDatabase();
  await sql(`CREATE ROLE few LOGIN PASSWORD '${DATABASE_PASSWORD}' CONNECTION LIMIT 0`);
  await sql(`ALTER DATABASE ${name} OWNER TO few`);
  const cluster = await startUnready(t, postgres.url(name, { user: "few" }));
  await cluster.broker.logged(/not ready: .*too many connections/);
  await sql("ALTER ROLE few CONNECTION LIMIT 2");
  await eventually(() => ready(cluster), "the broker to start");
  await Promise.all(range(40, () => accessOf(cluster).put()));
});

test("with DATABASE_MAX_CONNECTIONS=5, slow work leaves room for the rest", async (t) => {
  const fleet = await Fleet.start(t, postgres, {
    size: 1,
    settings: { DATABASE_MAX_CONNECTIONS: 5 },
  });
  const access = accessOf(fleet);
  const [topic, locked] = [await access.put(), await access.put()];
  await access.add("staff", "user:bob");
  await notify(fleet, "bob");
  const locker = await postgres.connect(fleet.database.url);
  await locker.query("BEGIN; SELECT FROM belfry.inboxes FOR UPDATE");
  await locker.query("SELECT FROM belfry.resources WHERE resource = $1 FOR UPDATE", [locked]);
  const blocked = range(3, () => [
    access.call("DeleteResource", { resource: locked }),
    notify(fleet, "bob"),
    notify(fleet, [], {}, { groups: ["staff"] }),
    fleet.backend.call("Inbox.MarkAllRead", { user: "bob" }),
  ]).flat();

  await access.grant(topic, "user:ada");
  const ada = await fleet.connect({ topics: [topic] });
  await access.revoke(topic, "user:ada");
  await expectEvicted(fleet, ada, topic);
  assert.equal(await (await inboxOf(fleet)).unread(), 1);
  const open = await fleet.database.sql(`
    SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'belfry'`);
  assert.ok(open.length <= 5, `${open.length} connections`);
  await locker.query("COMMIT");
  await Promise.all(blocked);
  assert.match(await failedStart("broker", { DATABASE_MAX_CONNECTIONS: 4 }), /from 5 to/);
});

test("the schema is not migrated while a broker of schema 5 holds a lease", async (t) => {
  const { url, sql } = await postgres.newDatabase();
  const dumps = [4, 5].flatMap((n) => ["-f", join(ROOT, `tests/fixtures/schema-${n}.sql`)]);
  execFileSync("psql", ["-qX", "-v", "ON_ERROR_STOP=1", ...dumps, url]);
  await sql("UPDATE belfry.lease SET expires_at = now() + interval '1 hour'");
  const cluster = await startUnready(t, url);
  await cluster.broker.logged(/"killed", of an older release, holds/);
  assert.deepEqual(await sql("SELECT max(version) FROM belfry.migrations"), [{ max: 5 }]);
  await sql("UPDATE belfry.lease SET expires_at = now()");
  await eventually(() => ready(cluster), "the migration");
});

test("grants and Disconnect's cut-off outlive the broker", async (t) => {
  const cluster = await startStored(t, postgres);
  const topic = await accessOf(cluster).put({ owner: "ada" });
  const old = { authorization: `Bearer ${await token()}` };
  await cluster.backend.call("Disconnect", { user: "ada" });
  await cluster.broker.kill("SIGTERM");
  await cluster.startBroker();
  await cluster.expectStats({ gateways: 1 });
  await cluster.connect({ topics: [topic] });
  await assert.rejects(cluster.connect({ headers: old }), { status: 401 });
});

test("a socket that was reported closed stays so when another broker starts", async (t) => {
  const cluster = await startStored(t, postgres, { gateways: 0 });
  const relay = await Relay.start(t, cluster.broker.address);
  await cluster.startGateway({ BROKER: relay.address });
  const [removed, closed, spared] = await Promise.all(
    range(3, () => cluster.connect({ gaps: true })),
  );
  const ids = [await removed.id(), await closed.id()];
  relay.cut();
  await cluster.expectStats({ gateways: 0 });
  await cluster.backend.call("Disconnect", { connection: ids[0] });
  const { outcome } = await cluster.backend.call("Unsubscribe", {
    connection: ids[1],
    topic: "job:a",
  });
  assert.equal(outcome, "OUTCOME_CLOSED");
  await cluster.broker.kill("SIGTERM");
  await cluster.startBroker();
  relay.mend();
  assert.deepEqual([(await removed.closed()).code, (await closed.closed()).code], [4003, 1013]);
  await spared.awaitPushed("rt.gap");
});

test("a revoke overtakes changes that wait for a lock", async (t) => {
  const cluster = await startStored(t, postgres);
  const access = accessOf(cluster);
  const [topic, busy] = [await access.put(), await access.put()];
  await access.grant(topic, "user:ada", { silent: true });
  const ada = await cluster.connect({ topics: [topic] });
  const locker = await postgres.connect(cluster.database.url);
  await locker.query("BEGIN");
  await locker.query("SELECT FROM belfry.resources WHERE resource = $1 FOR UPDATE", [busy]);
  const waiting = range(10, () => access.put({ resource: busy }));
  await access.revoke(topic, "user:ada");
  await expectEvicted(cluster, ada, topic);
  await locker.query("COMMIT");
  await Promise.all(waiting);
});

test("the broker exits cleanly while calls over HTTP wait for the database", async (t) => {
  const cluster = await startStored(t, postgres, {
    broker: { HTTP_LISTEN: "127.0.0.1:0", DRAIN_SECONDS: 1 },
  });
  const [, address] = await cluster.broker.logged(/listening on (\S+) \(HTTP_LISTEN\)/);
  const locker = await postgres.connect(cluster.database.url);
  await locker.query("BEGIN; LOCK belfry.inboxes");
  const calls = range(20, () =>
    fetch(`http://${address}/belfry.v1.Inbox/Notify`, {
      method: "POST",
      headers: { authorization: `Bearer ${API_KEY}` },
      body: '{"users": ["ada"], "kind": "k"}',
    }).then(
      ({ ok }) => ok,
      () => false,
    ),
  );
  await eventually(
    async () => (await locker.rows("SELECT FROM pg_locks WHERE NOT granted")).length > 0,
    "a wait",
  );
  assert.equal(await cluster.broker.kill("SIGTERM"), 0, cluster.broker.log);
  assert.ok(!(await Promise.all(calls)).includes(true));
});
