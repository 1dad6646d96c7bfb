// belfry.publish, belfry.notify and belfry.recheck, inside an application's transactions.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { expectEvicted, newFolder, startStored } from "../../support/access.js";
import { Authorizer } from "../../support/hooks.js";
import { Cluster } from "../../support/cluster.js";
import { inboxOf, notify, numbers } from "../../support/inbox.js";
import { ALONE } from "../../support/joined.js";
import { DATABASE_PASSWORD, Postgres } from "../../support/postgres.js";
import { eventually } from "../../support/process.js";
import { range } from "../../support/traffic.js";

const postgres = await Postgres.shared();

async function start(t, options) {
  const cluster = await startStored(t, postgres, options);
  const session = () => postgres.connect(cluster.database.url);
  const ada = await cluster.connect({ gaps: true, topics: ["job:a"] });
  return { cluster, session, ada, sql: await session(), inbox: await inboxOf(cluster) };
}

const both = (n) =>
  `SELECT belfry.publish('job:a', 'e', '{"n":${n}}'), belfry.notify('ada', 'k', '{"n":${n}}')`;
const published = (client) => client.events.filter(({ topic }) => topic === "job:a");

test("a commit is delivered as it was written, and a rollback is not", async (t) => {
  const { cluster, ada, sql, inbox } = await start(t);
  const bob = await cluster.connect({ user: "bob", topics: ["job:b"] });
  await sql.query(`BEGIN; ${both(0)}; ROLLBACK`);
  await sql.query(`BEGIN; SAVEPOINT s; ${both(1)}; ROLLBACK TO s`);
  const body = '{"b": 1.0, "a":1e400,"z":"\\u0000"}';
  const [{ id }] = await sql.rows("SELECT belfry.publish('job:a', 'exact', $1) AS id", [body]);
  await sql.query(
    "SELECT belfry.notify('ada', 'k', '{\"n\": 2, \"big\": 12345678901234567890123}')",
  );
  // Once later rows have gone out, the broker has passed over those that are not committed.
  await cluster.database.sql("SELECT belfry.publish('job:b', 'e'), belfry.notify('bob', 'k')");
  await bob.awaitEvents(2);
  await ada.sync();
  assert.deepEqual(ada.events, []);
  await sql.query("COMMIT");
  await ada.awaitEvents(2);
  assert.deepEqual(
    published(ada).map((event) => event.id),
    [id],
  );
  assert.ok(ada.texts.some((text) => text.includes(`"data":${body}`)));
  assert.deepEqual(numbers(await inbox.all()), [2]);
  assert.match(await (await inbox.send("GET", "")).text(), /12345678901234567890123/);
  await eventually(
    async () => (await sql.rows("TABLE belfry.outbox")).length === 0,
    "an empty outbox",
  );
});

test("a long transaction holds nobody up, and is not skipped when it commits", async (t) => {
  const { cluster, ada, sql, session, inbox } = await start(t);
  const slow = await session();
  await slow.query(`BEGIN; ${both(2)}`);
  await sql.query(both(0));
  await ada.awaitEvents(2);
  await notify(cluster, "ada", { n: 1 });
  await inbox.markAllRead();
  const after = (await inbox.all()).at(-1).created_at;
  await slow.query("COMMIT");
  await ada.awaitEvents(6);
  assert.deepEqual(numbers((await inbox.list({ after })).items), [2]);
  assert.deepEqual(
    published(ada).map(({ data }) => data.n),
    [0, 2],
  );
});

test("a locked inbox holds up no event, and a slow recheck no notification", async (t) => {
  const authorizer = await Authorizer.start(t, "http");
  const { cluster, ada, sql, session, inbox } = await start(t, { broker: authorizer.settings });
  await notify(cluster, "ada", { n: 0 });
  const locker = await session();
  await locker.query("BEGIN; SELECT FROM belfry.inboxes FOR UPDATE");
  await sql.query(both(1));
  await eventually(() => published(ada).length === 1, "the event");
  await locker.query("COMMIT");

  authorizer.rights.set("ada doc:a", "r");
  await ada.subscribe("doc:a");
  const held = authorizer.holdNext();
  await sql.query("SELECT belfry.recheck()");
  const release = await held;
  await sql.query(both(2));
  await eventually(async () => (await inbox.unread()) === 3, "the notification", 3000);
  assert.equal(published(ada).length, 1);
  release();
  await eventually(() => published(ada).length === 2, "the event");
});

test("what is committed with no broker up is delivered by the next, in order", ALONE, async (t) => {
  const { cluster, ada, sql, inbox } = await start(t);
  await cluster.broker.kill("SIGTERM");
  await sql.query(`
    SELECT belfry.publish('job:a', 'e', to_json(n)), belfry.notify('ada', 'k', jsonb_build_object('n', n))
    FROM generate_series(0, 4999) n`);
  await cluster.startBroker();
  await ada.awaitEvents(10_000);
  assert.deepEqual(
    published(ada).map(({ data }) => data),
    range(5000),
  );
  assert.deepEqual(numbers(await inbox.all()), range(5000));
});

test("a broker killed halfway stores each notification once", async (t) => {
  const { cluster, sql } = await start(t);
  const count = async (table) => (await sql.rows(`SELECT count(*) FROM belfry.${table}`))[0].count;
  await sql.query(
    "SELECT belfry.notify('u' || n % 100, 'k', to_jsonb(n)) FROM generate_series(1, 30000) n",
  );
  await eventually(async () => (await count("notifications")) > 0, "the first batch");
  await cluster.broker.kill();
  assert.ok((await count("outbox")) > 0);
  await cluster.startBroker();
  await eventually(async () => (await count("outbox")) === 0, "an empty outbox");
  assert.deepEqual(
    await sql.rows(
      "SELECT count(*) AS rows, count(DISTINCT payload) AS unique FROM belfry.notifications",
    ),
    [{ rows: 30_000, unique: 30_000 }],
  );
});

test("belfry.publish takes exactly what Publish takes", async (t) => {
  const { cluster, sql } = await start(t, {
    broker: { MAX_TOPIC_BYTES: 50, MAX_EVENT_BYTES: 400 },
  });
  const id = randomUUID();
  const nested = (depth, inside = "") => "[".repeat(depth) + inside + "]".repeat(depth);
  const topics = [
    ...["", "job", "job:", "job:a", "job:A", "job:a\n", "server:status", "server:statu", "nope:a"],
    ...[`folder:${id}`, `drive:${id.toUpperCase()}`, `file:${id}0`, "room:", "room:é\n", "room::"],
    ...[
      `room:${"é".repeat(22)}`,
      `room:${"é".repeat(23)}`,
      "user:a:b:authz",
      "user::authz",
      "user:a",
    ],
    ...[128, 129].map((bytes) => `user:${"u".repeat(bytes)}:notifications`),
    ...[
      "user:a\u0085:authz",
      "user:a\u00a0:authz",
      "connection:0123456789abcdef-7",
      "connection:1-7",
    ],
  ];
  const bodies = [
    ...[nested(64), nested(65), nested(64, "{}"), nested(63, `"${"[".repeat(70)}\\"[["`)],
    ...[`[${"[],".repeat(70)}[]]`, '"\\ud83d"', '"\\uDD14"', '"\\ud83d\\udd14"', '"\\\\ud83d"'],
    ...['"\\ud83d\\n\\udd14"', ...[398, 399].map((bytes) => `"${"x".repeat(bytes)}"`)],
    ...["1e9999999999", "[1E-9999999999]", '"1e9999999999"', "1e00000000001"],
  ];
  const changes = [
    {},
    [],
    { affected_folders: [id] },
    { affected_folders: ["7"] },
    { affected_resources: 7 },
    { affected_folders: JSON.stringify([id]) },
    { affected_resources: [7] },
    { affected_resources: null },
    { affectedFolders: [id] },
  ];
  const cases = [
    ...topics.map((topic) => [topic, "e", "{}"]),
    ...bodies.map((json) => ["job:a", "e", json]),
    ...["", "é".repeat(64), "é".repeat(65)].map((event) => ["job:a", event, "{}"]),
    ...changes.map((data) => ["user:a:authz", "authz_changed", JSON.stringify(data)]),
  ];
  const taken = (call) =>
    call.then(
      () => true,
      () => false,
    );
  for (const [topic, event, json] of cases) {
    assert.equal(
      await taken(sql.query("SELECT belfry.publish($1, $2, $3)", [topic, event, json])),
      await taken(cluster.backend.call("Publish", { topics: [topic], event, json })),
      JSON.stringify([topic, event, json]),
    );
  }
});

test("a bad argument raises in the caller's transaction, by name", async (t) => {
  const { sql } = await start(t);
  for (const [call, message] of [
    ["publish(NULL, 'e', '{}')", /^topic: /],
    ["publish('job:a', NULL, '{}')", /^event: /],
    ["notify(NULL, 'k', '{}')", /^user_id: /],
    ["notify(E'a\\n', 'k', '{}')", /^user_id: /],
    ["notify('ada', '', '{}')", /^kind: /],
    ["notify('ada', 'k', '1e131071')", /^payload: .*MAX_EVENT_BYTES/],
    ["recheck('ada', 'job:a')", /^resource: /],
  ]) {
    await assert.rejects(sql.query(`SELECT belfry.${call}`), { code: "22023", message });
  }
  assert.deepEqual(await sql.rows("TABLE belfry.outbox"), []);
});

test("a row that cannot be carried out is set aside, and jams nothing", async (t) => {
  const { cluster, ada, sql, inbox } = await start(t);
  await sql.query(`
    ALTER TABLE belfry.notifications ADD CHECK (kind <> 'poison');
    ${both(0)}; SELECT belfry.notify('ada', 'poison', '{}');
    INSERT INTO belfry.outbox (action, topic, name, body) VALUES ('publish', 'gone:a', 'e', '{}');
    INSERT INTO belfry.outbox (action, user_id, name, body) VALUES ('notify', 'ada', 'k', '{');
    ${both(1)}`);
  await ada.awaitEvents(4);
  assert.deepEqual(numbers(await inbox.all()), [0, 1]);
  assert.equal((await sql.rows("SELECT FROM belfry.outbox WHERE error IS NOT NULL")).length, 3);
  await cluster.publisher.logged(/is set aside: .*gone:a/);
});

test("belfry.recheck evicts before a later event of the same transaction", async (t) => {
  const authorizer = await Authorizer.start(t, "http");
  const { cluster, ada, sql } = await start(t, { broker: authorizer.settings });
  const topic = newFolder();
  authorizer.rights.set(`ada ${topic}`, "r");
  await ada.subscribe(topic);
  authorizer.rights.clear();
  authorizer.hook = () => sleep(200);
  await sql.query(
    `SELECT belfry.recheck('ada', NULL); SELECT belfry.publish('${topic}', 'secret', '{}'); ${both(0)}`,
  );
  await ada.awaitEvents(2);
  await expectEvicted(cluster, ada, topic);
  assert.ok(ada.events.every(({ event }) => event !== "secret"));
});

test("an ordinary role can call nothing until it is granted", async (t) => {
  const { name, sql } = await postgres.newDatabase();
  for (const role of ["app", "belfry_broker"]) {
    await sql(`CREATE ROLE ${role} LOGIN PASSWORD '${DATABASE_PASSWORD}'`);
  }
  await sql("CREATE SCHEMA belfry AUTHORIZATION belfry_broker");
  const address = await postgres.pooler(t, ["app", "belfry_broker"]);
  const DATABASE_URL = postgres.url(name, { user: "belfry_broker", address });
  const cluster = await Cluster.start(t, { broker: { DATABASE_URL } });
  const ada = await cluster.connect({ topics: ["job:a"] });
  const app = await postgres.connect(postgres.url(name, { user: "app", address }));
  const denied = { code: "42501" };
  await assert.rejects(app.query(both(0)), denied);
  await sql("GRANT USAGE ON SCHEMA belfry TO app");
  for (const call of [both(0), "SELECT belfry.recheck(NULL, NULL)"]) {
    await assert.rejects(app.query(call), denied);
  }
  await sql("GRANT EXECUTE ON FUNCTION belfry.publish, belfry.notify, belfry.recheck TO app");
  await app.query(both(1));
  await ada.awaitEvents(2);
  await assert.rejects(app.query("TABLE belfry.notifications"), denied);
});
