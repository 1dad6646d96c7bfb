// Reading an inbox, changing it, and keeping it tidy.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { accessOf, startStored } from "../../support/access.js";
import { token } from "../../support/cluster.js";
import { inboxOf, notice, notify, notifyBatch, numbers } from "../../support/inbox.js";
import { ALONE } from "../../support/joined.js";
import { Postgres } from "../../support/postgres.js";
import { eventually } from "../../support/process.js";
import { newDpopKey } from "../../support/provider.js";
import { Raw } from "../../support/raw.js";
import { range } from "../../support/traffic.js";

const postgres = await Postgres.shared();

async function filled(t, count, options) {
  const cluster = await startStored(t, postgres, options);
  await notifyBatch(
    cluster,
    range(count, (n) => notice("ada", { n })),
  );
  return { cluster, inbox: await inboxOf(cluster) };
}

test("250 rows from one batch page by 7, in both directions", async (t) => {
  const { inbox } = await filled(t, 250);
  const walk = async (query, next) => {
    const pages = [await inbox.list({ limit: 7, ...query })];
    while (pages.at(-1).has_more)
      pages.push(await inbox.list({ limit: 7, ...next(pages.at(-1).items) }));
    return pages.map(({ items }) => numbers(items));
  };
  const newestFirst = range(250).reverse();
  const back = await walk({}, (items) => ({ before: items.at(-1).created_at }));
  assert.deepEqual(back.flat(), newestFirst);
  const forth = await walk({ after: "1970-01-01T00:00:00Z" }, ([{ created_at }]) => ({
    after: created_at,
  }));
  assert.deepEqual(forth.reverse().flat(), newestFirst);
  assert.deepEqual([back.length, forth.length], [36, 36]);
});

test("a page has its stated form and limits", async (t) => {
  const { inbox } = await filled(t, 600);
  const { items, ...rest } = await inbox.list();
  assert.deepEqual([items.length, rest], [50, { unread_count: 600, has_more: true }]);
  assert.deepEqual(Object.keys(items[0]), ["id", "kind", "payload", "created_at", "read_at"]);
  assert.match(items[0].created_at, /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$/);
  assert.equal(items[0].read_at, null);
  for (const limit of [501, "9".repeat(30)])
    assert.equal((await inbox.list({ limit })).items.length, 500);
  const between = { before: items[0].created_at, after: items[4].created_at, limit: 2 };
  assert.deepEqual(numbers((await inbox.list(between)).items), [598, 597]);

  await inbox.markRead(items[1].id);
  assert.deepEqual(numbers((await inbox.list({ unread: true, limit: 2 })).items), [599, 597]);
  assert.deepEqual(numbers((await inbox.list({ unread: false, limit: 2 })).items), [599, 598]);
  for (const query of [
    { limit: 0 },
    { limit: -1 },
    { limit: "ten" },
    { unread: "maybe" },
    { after: "2030-01-01" },
    { after: "2030-02-30T00:00:00Z" },
    { before: "2030-01-01T00:00:00" },
    { before: "infinite-future" },
  ]) {
    await assert.rejects(inbox.list(query), {
      status: 400,
      message: RegExp(`^${Object.keys(query)}: `),
    });
  }
});

test("a cursor may be spelled in any way that RFC 3339 allows", async (t) => {
  const { inbox } = await filled(t, 3);
  const at = (await inbox.all())[1].created_at;
  const shifted = (hours, zone) =>
    new Date(Date.parse(at) + hours * 3.6e6).toISOString().slice(0, 19) + at.slice(19, 26) + zone;
  const page = async (query) => numbers((await inbox.json("GET", `?${query}`)).items);
  for (const text of [
    at.toLowerCase(),
    at.replace("T", "%20"),
    at.replace("Z", "000Z"),
    shifted(2, "+02:00"),
    shifted(5.5, "%2B05:30"),
    shifted(-8, "-08:00"),
  ]) {
    assert.deepEqual([await page(`after=${text}`), await page(`before=${text}`)], [[2], [0]], text);
  }
  assert.deepEqual(await page(`before=${at.replace("Z", "001Z")}`), [1, 0]);
  assert.deepEqual(await page("after=0000-01-01T00:00:00Z&before=9999-12-31T23:59:60Z"), [2, 1, 0]);
});

test("reads and deletes are the caller's alone, and poke their tabs", async (t) => {
  const { cluster, inbox } = await filled(t, 4);
  const tab = await cluster.connect();
  const ids = (await inbox.all()).map(({ id }) => id);
  const eve = await inboxOf(cluster, "eve");
  for (const id of [ids[0], randomUUID(), "ffffffff-ffff-ffff-ffff-ffffffffffff"]) {
    assert.deepEqual([await eve.markRead(id), await eve.remove(id)], [204, 204]);
  }
  assert.equal(await eve.markAllRead(), 0);
  assert.deepEqual(await eve.json("GET", "?user=ada"), {
    items: [],
    unread_count: 0,
    has_more: false,
  });
  assert.equal(await inbox.markRead("7"), 400);
  assert.equal((await fetch(`${cluster.gateway.url}/api/notifications/unread`)).status, 401);

  const badges = [await inbox.unread()];
  for (const change of [
    () => inbox.markRead(ids[0].toUpperCase()),
    () => inbox.markRead(ids[0]),
    () => inbox.remove(ids[0]),
    () => inbox.remove(ids[1]),
    async () => assert.equal(await inbox.markAllRead(), 2),
  ]) {
    await change();
    badges.push(await inbox.unread());
  }
  assert.deepEqual(badges, [4, 3, 3, 3, 2, 0]);
  assert.ok((await inbox.all()).every(({ read_at, created_at }) => read_at > created_at));
  await tab.sync();
  assert.deepEqual(
    tab.events,
    range(4, () => ({ topic: "user:ada:notifications", event: "notifications_changed", data: {} })),
  );
});

test("a user who leaves large pages unread is refused more, and nobody else is", async (t) => {
  const cluster = await startStored(t, postgres);
  await notifyBatch(
    cluster,
    range(50, () => notice(["ada", "bob"], "x".repeat(60_000))),
  );
  const [ada, bob] = [await inboxOf(cluster), await inboxOf(cluster, "bob")];
  const get = `GET /api/notifications HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer ${await token()}\r\n\r\n`;
  const hoarders = await Promise.all(range(10, () => Raw.open(cluster.gateway.address)));
  for (const { socket } of hoarders) socket.pause().write(get.repeat(5));
  const status = async () => (await ada.send("GET", "?limit=1")).status;
  await eventually(async () => (await status()) === 429, "a refusal");
  assert.equal((await bob.list()).items.length, 50);
  for (const { socket } of hoarders) socket.destroy();
  await eventually(async () => (await status()) === 200, "the refusals to end");
});

test("the gRPC twins act on the same rows", async (t) => {
  const { cluster, inbox } = await filled(t, 12_000);
  const call = (name, fields) => cluster.backend.call(`Inbox.${name}`, { user: "ada", ...fields });
  const { items } = await call("List", { limit: 2 });
  await call("MarkRead", { id: items[0].id });
  await call("Delete", { id: items[1].id });
  assert.deepEqual(numbers((await inbox.list({ limit: 2 })).items), [11_999, 11_997]);
  assert.deepEqual(await call("CountUnread"), { unread_count: 11_998 });
  assert.deepEqual(await call("MarkAllRead"), { marked: 11_998 });
  assert.deepEqual(await call("List", { unread: true }), {
    items: [],
    unread_count: 0,
    has_more: false,
  });
});

test("the routes work with the bus off, with cookies and with DPoP", async (t) => {
  const gateway = { MESSAGEBUS_ENABLE: false, AUTH_COOKIE: "session", CSRF_COOKIE: "csrf" };
  const { cluster } = await filled(t, 1, { gateway });
  const { features } = await (await fetch(`${cluster.gateway.url}/api/config`)).json();
  assert.deepEqual(features, { message_bus: false, notifications: true });
  const url = `${cluster.gateway.url}/api/notifications`;
  const status = async (path, method, headers) =>
    (await fetch(url + path, { method, headers })).status;
  const cookie = `session=${await token()}; csrf=c`;
  assert.equal(await status("", "GET", { cookie }), 200);
  assert.equal(await status("/read-all", "POST", { cookie }), 403);
  assert.equal(await status(`/${randomUUID()}`, "DELETE", { cookie }), 403);
  assert.equal(await status("/read-all", "POST", { cookie, "x-csrf-token": "c" }), 200);

  const key = await newDpopKey();
  const bound = await token({ cnf: key.cnf });
  const proved = {
    authorization: `DPoP ${bound}`,
    dpop: await key.prove(bound, { htm: "GET", htu: url }),
  };
  assert.deepEqual(
    [await status("?limit=1", "GET", proved), await status("", "GET", proved)],
    [200, 401],
  );
  await cluster.backend.call("Disconnect", { user: "ada" });
  assert.equal(await status("", "GET", { cookie }), 401);
});

const READ_DAYS_AGO = `
  UPDATE belfry.notifications SET read_at = now() - (payload::json ->> 'n')::int % 50 * interval '1 day'
    - interval '1 hour'
  WHERE read_at IS NOT NULL`;

test("cleanup deletes what was read long ago, never an unread row, and reports", async (t) => {
  const { cluster, inbox } = await filled(t, 10_000);
  await cluster.publisher.logged(/cleanup deleted 0/);
  await inbox.markAllRead();
  await notify(cluster, "ada", { n: 49 });
  await cluster.database.sql(READ_DAYS_AGO);
  await cluster.database.sql(
    "UPDATE belfry.notifications SET created_at = '2001-01-01' WHERE read_at IS NULL",
  );
  const admin = await cluster.connect({ user: "op", topics: ["job:notifications_cleanup"] });
  const run = async (request) => (await cluster.backend.call("Inbox.RunCleanup", request)).deleted;
  assert.equal(await run(), 4000);
  await admin.sync();
  const reports = admin.events.map(({ event, data }) => [event, data.step ?? data.success]);
  assert.deepEqual(reports.slice(0, 2), [
    ["job_run_started", undefined],
    ["job_run_progress", 2000],
  ]);
  assert.deepEqual(reports.at(-1), ["job_run_ended", true]);
  assert.equal(await run({ retention_days: 10 }), 4000);
  assert.equal(await run({ retention_days: -5 }), 1800);
  assert.deepEqual([(await inbox.all()).length, await inbox.unread()], [201, 1]);
});

test("cleanup is daily, however often the broker restarts", ALONE, async (t) => {
  const { cluster, inbox } = await filled(t, 50, { broker: { NOTIFICATIONS_RETENTION_DAYS: 40 } });
  await cluster.broker.logged(/cleanup deleted 0/);
  await inbox.markAllRead();
  await cluster.database.sql(READ_DAYS_AGO);
  const restartAfter = async (interval) => {
    await cluster.broker.kill("SIGTERM");
    await cluster.database.sql("UPDATE belfry.jobs SET finished_at = finished_at - $1::interval", [
      interval,
    ]);
    await cluster.startBroker();
  };
  await restartAfter("13 hours");
  await sleep(300);
  assert.doesNotMatch(cluster.broker.log, /cleanup/);
  await restartAfter("13 hours");
  await cluster.broker.logged(/cleanup deleted 10 /);
});

test("a reply names its user, and a request meant for another changes nothing", async (t) => {
  const cluster = await startStored(t, postgres);
  const user = "auth0|é 100%+";
  await notify(cluster, user);
  const inbox = await inboxOf(cluster, user);
  const [{ id }] = await inbox.all();
  const authorization = `Bearer ${await token({ sub: user })}`;
  const sendAll = async (meantFor) => {
    const statuses = [];
    for (const route of [
      "GET ",
      "GET /unread",
      "POST /read-all",
      `POST /${id}/read`,
      `DELETE /${id}`,
    ]) {
      const [method, path] = route.split(" ");
      const reply = await fetch(`${cluster.gateway.url}/api/notifications${path}`, {
        method,
        headers: { authorization, "belfry-user": meantFor },
      });
      assert.equal(decodeURIComponent(reply.headers.get("belfry-user")), user);
      statuses.push(reply.status);
    }
    return statuses;
  };
  for (const other of ["bob", "", "%"]) assert.deepEqual(await sendAll(other), Array(5).fill(409));
  assert.equal(await inbox.unread(), 1);
  assert.deepEqual(await sendAll(encodeURIComponent(user)), [200, 200, 200, 204, 204]);
});

test("EraseUser removes one user's rows, grants, memberships and sockets", async (t) => {
  const { cluster } = await filled(t, 6000);
  const access = accessOf(cluster);
  const [direct, shared] = [await access.put(), await access.put({ owner: "ada" })];
  for (const user of ["ada", "bob"]) await access.add("team", `user:${user}`);
  await access.grant(direct, "user:ada");
  await access.grant(shared, "group:team");
  await access.grant(direct, "user:eve", { granter: "ada", silent: true });
  await notify(cluster, "ada", {}, { idempotency_key: "k" });
  const tab = await cluster.connect({ topics: [direct] });

  const erased = await cluster.backend.call("Inbox.EraseUser", { user: "ada" });
  assert.deepEqual(erased, { deleted: 6003, disconnected: 1 });
  assert.equal((await tab.closed()).code, 4003);
  for (const table of [
    "notifications",
    "inboxes",
    "idempotency_keys",
    "grants",
    "members",
    "resources",
  ]) {
    const left = await cluster.database.sql(`SELECT * FROM belfry.${table}`);
    assert.doesNotMatch(JSON.stringify(left), /"(user:)?ada"/, table);
  }
  assert.equal(await access.rights("bob", shared), "r");
  await eventually(async () => (await (await inboxOf(cluster, "bob")).unread()) === 1, "Bob's row");
});
