// Making notifications.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { accessOf, startStored } from "../../support/access.js";
import { Status, method, toStruct } from "../../support/backend.js";
import { Cluster } from "../../support/cluster.js";
import { inboxOf, notice, notify, notifyBatch, numbers } from "../../support/inbox.js";
import { ALONE } from "../../support/joined.js";
import { Postgres } from "../../support/postgres.js";
import { assertPeakBelow } from "../../support/process.js";
import { range } from "../../support/traffic.js";

const postgres = await Postgres.shared();

test("each row sends an empty poke, and whoever sees the poke finds the row", async (t) => {
  const cluster = await startStored(t, postgres);
  const [ada, bob] = [await cluster.connect(), await cluster.connect({ user: "bob" })];
  const database = await postgres.connect(cluster.database.url);
  const counts = [];
  ada.ws.on("message", () =>
    counts.push(database.rows("SELECT count(*) FROM belfry.notifications")),
  );
  await Promise.all(range(100, () => notify(cluster, "ada")));
  const pokes = await ada.awaitEvents(100);
  assert.deepEqual(pokes[0], {
    topic: "user:ada:notifications",
    event: "notification_received",
    data: {},
  });
  for (const [i, rows] of counts.entries()) assert.ok((await rows)[0].count > i);
  await bob.sync();
  assert.deepEqual(bob.events, []);
});

test("groups reach each member once, at any depth", async (t) => {
  const cluster = await startStored(t, postgres);
  const access = accessOf(cluster);
  for (const [group, member] of [
    ["all", "group:left"],
    ["all", "group:right"],
    ["left", "group:core"],
    ["right", "group:core"],
    ["core", "user:ada"],
    ["right", "user:ada"],
    ["core", "user:bob"],
    ["left", "user:actor"],
    ["other", "user:eve"],
  ]) {
    await access.add(group, member);
  }
  const to = { groups: ["all", "core", "empty"], exclude_user: "actor" };
  assert.equal(await notify(cluster, ["ada", "cy", "cy", "actor"], {}, to), 3);
  assert.deepEqual(
    await cluster.database.sql("SELECT user_id FROM belfry.notifications ORDER BY 1"),
    ["ada", "bob", "cy"].map((user_id) => ({ user_id })),
  );
});

test("an idempotency key holds for each user for 24 hours, deleted row or not", async (t) => {
  const cluster = await startStored(t, postgres);
  const inbox = await inboxOf(cluster);
  const key = { idempotency_key: "order-7" };
  const racing = await Promise.all(
    range(20, (i) => notify(cluster, "ada", {}, { ...key, groups: i % 2 ? ["none"] : [] })),
  );
  assert.equal(racing.filter(Boolean).length, 1);
  await inbox.remove((await inbox.all())[0].id);
  const twice = [notice(["ada", "bob"], {}, key), notice("bob", {}, key), notice("bob")];
  assert.equal((await notifyBatch(cluster, twice)).created, 2);
  assert.deepEqual(await inbox.all(), []);

  const age = (by) =>
    cluster.database.sql("UPDATE belfry.idempotency_keys SET used_at = now() - $1::interval", [by]);
  await age("23:59");
  await cluster.backend.call("Inbox.RunCleanup");
  assert.equal(await notify(cluster, "ada", {}, key), 0);
  await age("24:01");
  assert.equal(await notify(cluster, "ada", {}, key), 1);
  await cluster.backend.call("Inbox.RunCleanup");
  assert.equal((await cluster.database.sql("SELECT * FROM belfry.idempotency_keys")).length, 1);
});

test("a bad item is refused by name, and fails alone", async (t) => {
  const cluster = await startStored(t, postgres);
  const bad = [
    [{ users: [] }, /^users: /],
    [{ users: ["ada", "a\0"] }, /^users\[1\]: /],
    [{ groups: [""] }, /^groups\[0\]: /],
    [{ kind: "" }, /^kind: /],
    [{ kind: "a\0" }, /^kind: .*NUL/],
    [{ idempotency_key: "k".repeat(256) }, /^idempotency_key: /],
    [{ json: "{" }, /^json: /],
    [{ json: '"\\u0000"' }, /^json: .*\\u0000/],
    [{ json: undefined, data: toStruct({ a: "\0" }) }, /^data: .*\\u0000/],
    [{ json: '"\\ud83d"' }, /^json: .*surrogate/],
    [{ json: `"${"x".repeat(65535)}"` }, /MAX_EVENT_BYTES/],
    [{ json: "[".repeat(65) + "]".repeat(65) }, /64 deep/],
    [{ json: undefined, known: { job_completed_for_you: {} } }, /^kind: /],
  ];
  const { created, errors } = await notifyBatch(
    cluster,
    bad.flatMap(([fields], n) => [notice("ada", {}, fields), notice("ada", { n })]),
  );
  assert.equal(created, bad.length);
  bad.forEach(([, cause], i) => {
    assert.deepEqual([errors[i].index, errors[i].code], [2 * i, Status.INVALID_ARGUMENT]);
    assert.match(errors[i].message, cause);
  });
  assert.deepEqual(numbers(await (await inboxOf(cluster)).all()), range(bad.length));
});

test("a row that the database refuses spoils none that share its commit", async (t) => {
  const cluster = await startStored(t, postgres);
  await cluster.database.sql("ALTER TABLE belfry.notifications ADD CHECK (kind <> 'poison')");
  const outcomes = await Promise.allSettled(
    range(200, (n) => notify(cluster, "ada", { n }, n % 50 === 25 ? { kind: "poison" } : {})),
  );
  assert.deepEqual(
    outcomes.flatMap(({ reason }, n) => (reason ? n : [])),
    [25, 75, 125, 175],
  );
  assert.equal(await (await inboxOf(cluster)).unread(), 196);
});

test("a payload comes back byte for byte, over HTTP and gRPC", async (t) => {
  const cluster = await startStored(t, postgres);
  const unicode = range(0x110000).filter((c) => c > 0 && (c < 0xd800 || c > 0xdfff));
  const payloads = [
    '{"b":123456789012345678901234567890, "a":1.0,"a":1e400,"c":"\\\\u0000\\ud83d\\udd14"}',
    "null",
    ...range(Math.ceil(unicode.length / 15_000), (i) =>
      JSON.stringify(String.fromCodePoint(...unicode.slice(i * 15_000, (i + 1) * 15_000))),
    ),
  ];
  const kind = 'é "kind" \\ {,}';
  for (const json of payloads) await notify(cluster, "ada", {}, { json, kind });

  // It is over 4 MiB in all, so it takes two pages, and a gRPC client can take each.
  const list = (before) => cluster.backend.call("Inbox.List", { user: "ada", limit: 500, before });
  const first = await list();
  const second = await list(first.items.at(-1).created_at);
  assert.deepEqual([first.has_more, second.has_more], [true, false]);
  const items = [...first.items, ...second.items].reverse();
  assert.ok(
    items.length === payloads.length && items.every((row, i) => row.payload === payloads[i]),
  );
  const inbox = await inboxOf(cluster);
  const oldest = await (await inbox.send("GET", "?after=2000-01-01T00:00:00Z&limit=1")).text();
  assert.ok(oldest.includes(`"kind":${JSON.stringify(kind)},"payload":${payloads[0]},`));
});

test("typed payloads name their kind, and write every field", async (t) => {
  const cluster = await startStored(t, postgres);
  const known = { storage_quota_threshold: { quota_bytes: 2 ** 40, threshold_percent: 90 } };
  await cluster.backend.call("Inbox.Notify", { users: ["ada"], known });
  const [{ kind, payload }] = await (await inboxOf(cluster)).all();
  assert.equal(kind, "storage_quota_threshold");
  assert.deepEqual(payload, { used_bytes: 0, quota_bytes: 2 ** 40, threshold_percent: 90 });
});

test("a grant writes share_granted, once, as things were then", async (t) => {
  const cluster = await startStored(t, postgres);
  const access = accessOf(cluster);
  const [ada, olga] = [await inboxOf(cluster), await inboxOf(cluster, "olga")];
  const id = randomUUID();
  const resource = await access.put({ resource: `addressbook:${id}`, name: "Old", path: "/Old" });
  for (const user of ["ada", "olga"]) await access.add("team", `user:${user}`);
  const share = { role: "viewer", granter: "olga", expires_at: { seconds: 4e9 } };
  await Promise.all(range(5, () => access.grant(resource, "group:team", share)));
  await access.put({ resource, name: "New" });
  await access.grant(resource, "group:team", { ...share, granter: "bob" });
  assert.deepEqual(await cluster.database.sql("SELECT granter FROM belfry.grants"), [
    { granter: "bob" },
  ]);
  await access.grant(resource, "token:ada", share);
  await access.grant(resource, "user:olga", share);
  await access.grant(resource, "user:ada", { ...share, silent: true });
  assert.deepEqual(await olga.all(), []);
  assert.deepEqual(
    (await ada.all()).map(({ kind, payload }) => ({ kind, ...payload })),
    [
      {
        kind: "share_granted",
        granter_id: "olga",
        resource_type: "address_book",
        resource_id: id,
        resource_name: "Old",
        resource_path: "/Old",
        navigate_folder_id: null,
        role: "viewer",
        expires_at: "2096-10-02T07:06:40.000000Z",
      },
    ],
  );
  await access.grant(resource, "user:ada", { role: "editor" });
  assert.equal((await ada.all())[1].payload.role, "editor");

  await cluster.database.sql("ALTER TABLE belfry.notifications ADD CHECK (user_id <> 'cy')");
  await assert.rejects(access.grant(resource, "user:cy"));
  assert.equal(await access.rights("cy", resource), "");
});

test("without a database, the inbox says that it has none", ALONE, async (t) => {
  const cluster = await Cluster.start(t);
  await assert.rejects(notify(cluster, "ada"), { code: Status.FAILED_PRECONDITION });
  await assert.rejects((await inboxOf(cluster)).list(), { status: 503, error: "no_storage" });
});

test("calls that wait for the database do not keep their requests", ALONE, async (t) => {
  const cluster = await startStored(t, postgres, { gateways: 0 });
  const database = await postgres.connect(cluster.database.url);
  await database.rows("BEGIN");
  await database.rows("LOCK belfry.notifications");
  // Field 15, which no request has, with 2 MiB in it.
  const padding = Buffer.concat([Buffer.from([0x7a, 0x80, 0x80, 0x80, 1]), Buffer.alloc(2 << 20)]);
  const call = (name, request) =>
    cluster.backend.call(name, Buffer.concat([method(name).requestSerialize(request), padding]));
  const item = { users: ["ada"], kind: "k" };
  const calls = [];
  for (let i = 0; i < 40; i++) {
    calls.push(call("Inbox.Notify", item), call("Inbox.NotifyBatch", { notifications: [item] }));
    if (i % 10 === 9) await call("Inbox.NotifyBatch", {});
  }
  await database.rows("COMMIT");
  for (const { created } of await Promise.all(calls)) assert.equal(created, 1);
  assertPeakBelow(cluster.broker, 128);
});
