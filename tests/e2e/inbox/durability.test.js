// An acknowledged notification is never lost or skipped, and the badge is always right.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { accessOf, startStored } from "../../support/access.js";
import { Status } from "../../support/backend.js";
import { Cluster, token } from "../../support/cluster.js";
import { inboxOf, notice, notify, notifyBatch, numbers } from "../../support/inbox.js";
import { Postgres } from "../../support/postgres.js";
import { ROOT, eventually } from "../../support/process.js";
import { range, seeded } from "../../support/traffic.js";

const postgres = await Postgres.shared();

const WRONG_BADGES = `
  SELECT user_id FROM belfry.inboxes i WHERE unread <> (
    SELECT count(*) FROM belfry.notifications n WHERE n.user_id = i.user_id AND read_at IS NULL)`;

/** Runs each of `steps` over and over, until `work` is done. */
async function during(work, steps) {
  let done = false;
  const loops = steps.map(async (step) => {
    while (!done) await step();
  });
  await Promise.all([work().finally(() => (done = true)), ...loops]);
}

test("a reader that follows after= sees every row of many writers once", async (t) => {
  const cluster = await startStored(t, postgres);
  const access = accessOf(cluster);
  const inbox = await inboxOf(cluster);
  const application = await postgres.connect(cluster.database.url);
  for (const user of ["ada", "bob", "zed"]) await access.add("team", `user:${user}`);
  const folder = await access.put();
  let sent = 0;
  const seen = [];
  const follow = async () => {
    const after = seen.at(-1)?.created_at ?? "1970-01-01T00:00:00Z";
    seen.push(...(await inbox.list({ after, limit: 500 })).items.reverse());
  };
  // Each kind of writer has its own connection, so their commits really do race.
  const writers = [
    () => notify(cluster, ["zed", "ada"], { n: sent++ }),
    () => notify(cluster, [], { n: sent++ }, { groups: ["team"] }),
    () =>
      notifyBatch(
        cluster,
        range(5, () => notice("ada", { n: sent++ })),
      ),
    () => access.grant(folder, "group:team", { role: String(sent++) }),
  ];
  const inSql = () => application.query("SELECT belfry.notify('ada', 'test', $1)", [{ n: sent++ }]);
  const enough = () => sleep(2500).then(() => eventually(() => sent > 500, "500 rows"));
  await during(enough, [follow, inSql, ...writers, ...writers, ...writers]);
  await eventually(() => follow().then(() => seen.length >= sent), "every row");
  assert.ok(sent > 500);
  assert.deepEqual(
    seen.map(({ payload }) => payload.n ?? Number(payload.role)).sort((a, b) => a - b),
    range(sent),
  );
});

test("racing reads, deletes, read-alls and cleanups leave the badge right", async (t) => {
  const cluster = await startStored(t, postgres);
  const database = await postgres.connect(cluster.database.url);
  const ager = await postgres.connect(cluster.database.url);
  const pick = seeded(5);
  const users = ["ada", "bob"];
  const onRow = (name) => async () => {
    const user = pick(users);
    const { items } = await cluster.backend.call("Inbox.List", { user, limit: 3 });
    if (items.length > 0) await cluster.backend.call(name, { user, id: pick(items).id });
  };
  await during(
    () => sleep(2500),
    [
      ...range(3, () => () => notify(cluster, users)),
      ...range(3, () => onRow("Inbox.MarkRead")),
      ...range(3, () => onRow("Inbox.Delete")),
      () => cluster.backend.call("Inbox.MarkAllRead", { user: pick(users) }).then(() => sleep(20)),
      () =>
        ager
          .query(
            `UPDATE belfry.notifications SET read_at = '2001-01-01' WHERE ctid IN (
               SELECT ctid FROM belfry.notifications WHERE read_at > '2002-01-01' FOR UPDATE SKIP LOCKED)`,
          )
          .then(() => cluster.backend.call("Inbox.RunCleanup")),
      async () => assert.deepEqual(await database.rows(WRONG_BADGES), []),
    ],
  );
  assert.deepEqual(await database.rows(WRONG_BADGES), []);
});

for (const victim of ["the broker", "PostgreSQL"]) {
  test(`kill -9 of ${victim} under load loses nothing, and retries double nothing`, async (t) => {
    const own = await Postgres.own(t);
    const cluster = await startStored(t, own);
    await cluster.database.sql(
      `ALTER DATABASE ${cluster.database.name} SET synchronous_commit = off`,
    );
    let sent = 0;
    let retries = 0;
    const write = async () => {
      const n = sent++;
      const attempt = () =>
        notify(cluster, "ada", { n }, { idempotency_key: String(n) }).then(
          () => true,
          (error) => {
            assert.equal(error.code, Status.UNAVAILABLE);
            retries++;
            return sleep(50);
          },
        );
      await eventually(attempt, "an acknowledgement", 30_000);
    };
    const kill = async () => {
      await eventually(() => sent > 500, "load");
      if (victim === "PostgreSQL") await own.crash().then(() => own.start());
      else await cluster.publisher.kill().then(() => cluster.restartPublisher());
      const before = sent;
      await eventually(() => sent > before + 500, "load to resume");
    };
    await during(
      kill,
      range(30, () => write),
    );
    await cluster.expectStats({ gateways: 1 });
    const inbox = await inboxOf(cluster);
    assert.ok(retries > 0);
    assert.deepEqual(
      numbers(await inbox.all()).sort((a, b) => a - b),
      range(sent),
    );
    assert.equal(await inbox.unread(), sent);
  });
}

async function assertOpensWhole(t, versions) {
  const { url } = await postgres.newDatabase();
  const dumps = versions.flatMap((n) => ["-f", join(ROOT, `tests/fixtures/schema-${n}.sql`)]);
  execFileSync("psql", ["-qX", "-v", "ON_ERROR_STOP=1", ...dumps, url]);
  const cluster = await Cluster.start(t, { broker: { DATABASE_URL: url } });
  const access = accessOf(cluster);
  const folder = "folder:00000000-0000-4000-8000-000000000002";
  const rights = await Promise.all(
    ["olga", "ada", "bob"].map((user) => access.rights(user, folder)),
  );
  assert.deepEqual(rights, ["rw", "r", ""]);

  const inbox = await inboxOf(cluster);
  await eventually(async () => (await inbox.unread()) === 3, "the row that waited in the outbox");
  const rows = await inbox.all();
  assert.deepEqual(
    rows.map(({ kind, read_at }) => [kind, read_at !== null]),
    [
      ["share_granted", false],
      ["exact", false],
      ["seen", true],
      ["waiting", false],
    ],
  );
  const page = await (await inbox.send("GET", "")).text();
  assert.ok(page.includes('"payload":{"n":123456789012345678901234567890, "text":"é🔔"}'));
  await inbox.markRead(rows[0].id);
  assert.equal(await inbox.unread(), 2);
  assert.equal(await notify(cluster, "ada", {}, { idempotency_key: "kept" }), 0);
  const old = { authorization: `Bearer ${await token({ sub: "gone", iat: 1e9 })}` };
  await assert.rejects(cluster.connect({ headers: old }), { status: 401 });
}

test("what schema 4 stored opens whole", (t) => assertOpensWhole(t, [4]));
test("what schema 5 stored opens whole", (t) => assertOpensWhole(t, [4, 5]));
