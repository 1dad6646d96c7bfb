// Who the built-in grants let in.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { accessOf, hears, newFolder, startStored } from "../../support/access.js";
import { Status, timestamp } from "../../support/backend.js";
import { request } from "../../support/client.js";
import { Cluster } from "../../support/cluster.js";
import { ALONE } from "../../support/joined.js";
import { Postgres } from "../../support/postgres.js";
import { range, seeded } from "../../support/traffic.js";

const postgres = await Postgres.shared();

test("read is held by owning, by a grant, through groups and down from ancestors", async (t) => {
  const cluster = await startStored(t, postgres);
  const access = accessOf(cluster);
  const drive = await access.put({ resource: `drive:${randomUUID()}`, owner: "olga" });
  const folder = await access.put({ parent: drive });
  const file = await access.put({ resource: `file:${randomUUID()}`, parent: folder, owner: "fay" });
  await access.grant(folder, "user:ada");
  await access.grant(drive, "group:g0", { can_write: true });
  for (let i = 0; i < 30; i++) await access.add(`g${i}`, `group:g${i + 1}`);
  await access.add("group:g30", "user:gus");
  await access.grant(drive, "token:tom");
  await access.grant(drive, "user:old", { expires_at: timestamp(Date.now() - 1) });

  for (const [user, expected] of Object.entries({
    olga: ["rw", "rw", "rw"],
    fay: ["", "", "rw"],
    ada: ["", "r", "r"],
    gus: ["rw", "rw", "rw"],
    tom: ["", "", ""],
    old: ["", "", ""],
    g0: ["", "", ""],
  })) {
    const rights = await Promise.all([drive, folder, file].map((r) => access.rights(user, r)));
    assert.deepEqual(rights, expected, user);
  }
  assert.ok(await hears(cluster, await cluster.connect({ user: "gus", topics: [file] }), file));
});

test("missing and forbidden look the same, to an admin too, except in the audit log", async (t) => {
  const cluster = await startStored(t, postgres);
  const [forbidden, missing] = [await accessOf(cluster).put({ owner: "olga" }), newFolder()];
  const admin = await cluster.connect();
  for (const topic of [forbidden, missing]) {
    const { error } = await admin.ask("rt.subscribe", { topic });
    assert.deepEqual(error, { code: -32001, message: "no_read", data: { topic } });
  }
  const line = (topic, reason) =>
    RegExp(`audit refused user="ada" .*"${topic}" reason="${reason}"`);
  await cluster.broker.logged(line(forbidden, "no_read"));
  await cluster.broker.logged(line(missing, "no_such_resource"));
});

test("a flood of refusals fills no log, and hides no eviction", async (t) => {
  const cluster = await startStored(t, postgres, { gateway: { MAX_REQUESTS_PER_SECOND: 10_000 } });
  const access = accessOf(cluster);
  const folder = await access.put({ owner: "ada" });
  const client = await cluster.connect({ topics: [folder] });
  await Promise.all(range(3000, () => client.ask("rt.subscribe", { topic: 'x\nforged "line"' })));
  await access.put({ resource: folder });
  await cluster.broker.logged(/audit evicted/);
  await cluster.broker.logged(/lines are being skipped/);
  assert.ok(cluster.broker.log.split("\n").length < 400);
  assert.doesNotMatch(cluster.broker.log, /^forged/m);
});

test("cycles are refused, also when two halves race", async (t) => {
  const access = accessOf(await startStored(t, postgres, { gateways: 0 }));
  const cycle = { code: Status.FAILED_PRECONDITION, details: /cycle/ };
  const top = await access.put();
  const bottom = await access.put({ parent: await access.put({ parent: top }) });
  await assert.rejects(access.put({ resource: top, parent: bottom }), cycle);
  await assert.rejects(access.put({ resource: top, parent: top }), cycle);
  await assert.rejects(access.add("a", "group:a"), cycle);

  for (let i = 0; i < 20; i++) {
    const [a, b] = [await access.put(), await access.put()];
    for (const halves of [
      [access.put({ resource: a, parent: b }), access.put({ resource: b, parent: a })],
      [access.add(`a${i}`, `group:b${i}`), access.add(`b${i}`, `group:a${i}`)],
    ].map((calls) => Promise.allSettled(calls))) {
      const codes = (await halves).map(({ reason }) => reason?.code ?? Status.OK);
      assert.deepEqual(codes.sort(), [Status.OK, Status.FAILED_PRECONDITION]);
    }
  }
});

test("bad requests are refused by field", async (t) => {
  const access = accessOf(await startStored(t, postgres, { gateways: 0 }));
  const resource = await access.put();
  const { INVALID_ARGUMENT, NOT_FOUND } = Status;
  for (const [name, fields, field, code = INVALID_ARGUMENT] of [
    ["PutResource", { resource: "folder:7" }, "resource"],
    ["PutResource", { resource: "room:a" }, "resource"],
    ["PutResource", { resource: "doc:a\0b" }, "resource"],
    ["PutResource", { parent: newFolder() }, "parent", NOT_FOUND],
    ["PutResource", { owner: "a\nb" }, "owner"],
    ["PutResource", { name: "a\0b" }, "name"],
    ["PutResource", { path: "x".repeat(9000) }, "path"],
    ["Grant", { subject: "ada" }, "subject"],
    ["Grant", { subject: "user:" }, "subject"],
    ["Grant", { subject: "user:a", resource: newFolder() }, "resource", NOT_FOUND],
    ["Grant", { subject: "user:a", expires_at: { seconds: Date.now() } }, "expires_at"],
    ["AddMember", { group: "g", member: "token:t" }, "member"],
    ["AddMember", { member: "user:a" }, "group"],
    ["Check", {}, "user"],
    ["Recheck", { resource: "job:a" }, "resource"],
  ]) {
    await assert.rejects(access.call(name, { resource, ...fields }), {
      code,
      details: RegExp(`^${field}: `),
    });
  }
});

test("any text is safe as a name, and a UUID is the same in either case", async (t) => {
  const cluster = await startStored(t, postgres);
  const access = accessOf(cluster);
  for (const text of ["NULL", `a"b\\c,{d}'; --`, " é🔔 ", "group:x"]) {
    const resource = await access.put({ resource: `doc:${text}` });
    await access.grant(resource, `user:${text}`);
    assert.equal(await access.rights(text, resource), "r");
  }
  const id = randomUUID().toUpperCase();
  await access.put({ resource: `folder:${id}` });
  await access.grant(`folder:${id}`, `group:${id}`);
  await access.add(id.toLowerCase(), `user:${id}`);
  const client = await cluster.connect({ user: id.toLowerCase() });
  const replies = await client.exchange(
    ["doc:\0", `folder:${id.toLowerCase()}`].map((topic, i) =>
      request(i, "rt.subscribe", { topic }),
    ),
  );
  assert.deepEqual(
    replies.map(({ error }) => error?.message),
    ["no_read", undefined],
  );
});

test("without a database the gate denies, and changes say why", ALONE, async (t) => {
  const access = accessOf(await Cluster.start(t, { gateways: 0 }));
  assert.equal(await access.rights("ada", newFolder()), "");
  await assert.rejects(access.put(), { code: Status.FAILED_PRECONDITION, details: /DATABASE_URL/ });
});

test("after each of many random changes, exactly those who may read are subscribed", async (t) => {
  const cluster = await startStored(t, postgres, { gateway: { MAX_REQUESTS_PER_SECOND: 100_000 } });
  const access = accessOf(cluster);
  const pick = seeded(4);
  const [users, groups, folders] = [["a", "b", "c"], ["g", "h", "i"], range(6, newFolder)];
  const subjects = [...users.map((u) => `user:${u}`), ...groups.map((g) => `group:${g}`)];
  const model = { resources: new Map(), grants: new Set(), members: new Set() };
  const standsFor = (subject, user) =>
    subject === `user:${user}` ||
    subjects.some((m) => model.members.has(`${subject} ${m}`) && standsFor(m, user));
  const mayRead = (user, name) =>
    model.resources.has(name) &&
    (model.resources.get(name).owner === user ||
      subjects.some((s) => model.grants.has(`${name} ${s}`) && standsFor(s, user)) ||
      mayRead(user, model.resources.get(name).parent));
  const drop = (name) => {
    model.resources.delete(name);
    for (const subject of subjects) model.grants.delete(`${name} ${subject}`);
    for (const [child, { parent }] of model.resources) if (parent === name) drop(child);
  };
  const clients = await Promise.all(users.map((user) => cluster.connect({ user })));

  let evictions = 0;
  for (let step = 0; step < 400; step++) {
    const [resource, subject, group] = [pick(folders), pick(subjects), pick(groups)];
    const fields = { resource, parent: pick(["", ...folders]), owner: pick(["", "", ...users]) };
    const put = () => access.put(fields).then(() => model.resources.set(resource, fields));
    const [grant, member] = [`${resource} ${subject}`, `group:${group} ${subject}`];
    await pick([
      put,
      put,
      put,
      () => access.call("DeleteResource", { resource }).then(() => drop(resource)),
      () => access.grant(resource, subject, { silent: true }).then(() => model.grants.add(grant)),
      () => access.grant(resource, subject, { silent: true }).then(() => model.grants.add(grant)),
      () => access.revoke(resource, subject).then(() => model.grants.delete(grant)),
      () => access.add(group, subject).then(() => model.members.add(member)),
      () => access.remove(group, subject).then(() => model.members.delete(member)),
    ])().catch((error) => assert.match(error.details, /cycle|does not exist/));

    await cluster.backend.publish(folders, { step });
    await cluster.siblings?.flush();
    for (const [i, client] of clients.entries()) {
      const allowed = folders.filter((folder) => mayRead(users[i], folder));
      const replies = await Promise.all(
        folders.map((topic) => client.ask("rt.subscribe", { topic })),
      );
      assert.deepEqual(
        replies.flatMap(({ result }) => result?.subscribed ?? []),
        allowed,
      );
      assert.deepEqual(
        client.events.map(({ topic }) => topic),
        allowed.filter((folder) => client.held?.includes(folder)),
      );
      evictions += client.pushed("rt.revoked").length;
      Object.assign(client, { held: allowed, frames: [] });
    }
  }
  assert.ok(evictions > 50, `${evictions}`);
});
