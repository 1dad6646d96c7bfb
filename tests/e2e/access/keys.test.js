// Named keys: their rights, their topics, and the audit log of what they do.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { startStored } from "../../support/access.js";
import { Status, backendPaths, event } from "../../support/backend.js";
import { API_KEY, Cluster, GATEWAY_KEY, failedStart } from "../../support/cluster.js";
import { NAMESPACES } from "../../support/files.js";
import { Postgres } from "../../support/postgres.js";
import { ROOT, eventually } from "../../support/process.js";
import { SettingFile, keyEntry, keyOf } from "../../support/setting-files.js";
import { range } from "../../support/traffic.js";

const postgres = await Postgres.shared();
const DENIED = { code: Status.PERMISSION_DENIED };

const CALLS = {
  publish: ["Bus.Publish", "Bus.PublishBatch", "Bus.PublishStream"],
  watch: ["Bus.Watch"],
  notify: ["Inbox.Notify", "Inbox.NotifyBatch"],
  inbox: ["List", "CountUnread", "MarkRead", "Delete", "MarkAllRead", "RunCleanup"].map(
    (it) => `Inbox.${it}`,
  ),
  access: [
    ...["PutResource", "DeleteResource", "Grant", "Revoke", "AddMember", "RemoveMember"].map(
      (it) => `Access.${it}`,
    ),
    ...["Access.RemoveFromTenant", "Access.Recheck", "Inbox.EraseUser"],
  ],
  sessions: ["Bus.MintTicket", "Bus.Subscribe", "Bus.Unsubscribe", "Bus.Disconnect"],
  documents: [],
  inspect: ["Bus.Stats", "Access.Check", "Bus.Members", "Bus.ListTopics", "Bus.ListConnections"],
};
const RIGHTS = Object.keys(CALLS);

async function start(t, entries) {
  const keys = new SettingFile("keys", entries);
  const cluster = await startStored(t, postgres, {
    broker: { ...keys.settings, HTTP_LISTEN: "127.0.0.1:0" },
  });
  const [, http] = await cluster.broker.logged(/listening on (\S+) \(HTTP_LISTEN\)/);
  const post = (name, call, body = {}) =>
    fetch(`http://${http}/belfry.v1.${call.replace(".", "/")}`, {
      method: "POST",
      headers: { authorization: `Bearer ${keyOf(name)}` },
      body: JSON.stringify(body),
    });
  return { cluster, keys, post, as: (name) => cluster.newBackend(keyOf(name)) };
}

const logged = (cluster, pattern) =>
  eventually(
    () => pattern.test(cluster.logs),
    () => `${pattern} in ${cluster.logs}`,
  );
const codes = ({ errors }) => errors.map(({ index, code }) => [index, code]);
const ending = (stream) => new Promise((resolve) => stream.on("error", resolve));

test("each right opens its own calls and no others, over gRPC and HTTP", async (t) => {
  const all = backendPaths().map((path) => path.slice("/belfry.v1.".length).replace("/", "."));
  assert.deepEqual(Object.values(CALLS).flat().sort(), all.sort());
  const { as, post } = await start(
    t,
    RIGHTS.map((right) => keyEntry(right, [right])),
  );
  for (const right of RIGHTS) {
    const backend = as(right);
    const allowed = [...CALLS[right], ...(right === "access" ? CALLS.publish : [])];
    for (const call of all) {
      const { code } = await backend.call(call).catch((error) => error);
      const { status } = await post(right, call);
      const denied = !allowed.includes(call);
      assert.deepEqual(
        [code === DENIED.code, status === 403],
        [denied, denied],
        `${right} ${call}`,
      );
    }
    await assert.rejects(backend.call("Link.Probe"), { code: Status.UNAUTHENTICATED });
  }
});

test("publishing to :authz needs access, which publishes nothing else", async (t) => {
  const { cluster, as } = await start(t, [
    keyEntry("publisher", ["publish"]),
    keyEntry("evictor", ["access"]),
    keyEntry("narrow", ["access"], ["user:", "org:acme/"]),
  ]);
  const ada = await cluster.connect({ topics: ["news:a"] });
  const evict = event("user:ada:authz", { affected_resources: ["news:a"] }, "authz_changed");
  await assert.rejects(as("publisher").call("Publish", evict), { ...DENIED, details: /"access"/ });
  await assert.rejects(as("publisher").publish(["news:a", "user:ada:authz"]), DENIED);
  await assert.rejects(as("narrow").call("Publish", evict), { ...DENIED, details: /"news:a"/ });
  await assert.rejects(as("evictor").publish("news:a"), { ...DENIED, details: /"publish"/ });
  await ada.sync();
  assert.deepEqual([ada.events, ada.pushed("rt.revoked")], [[], []]);
  await as("evictor").call("Publish", evict);
  await ada.awaitPushed("rt.revoked");
  await logged(
    cluster,
    /audit call key="evictor" method="Bus.Publish" event="authz_changed" user="ada" topics="news:a"/,
  );
});

test("prefixes bind each item of a batch or a stream, which fails alone", async (t) => {
  const { cluster, as, post } = await start(t, [
    keyEntry("acme", ["publish"], ["news:acme/", "job:"]),
  ]);
  const [inside, outside] = [
    ["news:acme", "news:acme/a", "job:a"],
    ["news:acme2", "news:acme:a", "news:b/acme/"],
  ];
  const ada = await cluster.connect({ topics: [...inside, ...outside] });
  const backend = as("acme");
  const publications = [...inside, ...outside, ["job:a", "news:acme2"]].map((topic) =>
    event(topic),
  );
  const expected = range(4, (i) => [3 + i, DENIED.code]);
  const stream = backend.stream();
  for (const send of [
    (batch) => backend.call("PublishBatch", batch),
    stream.send,
    stream.send,
    async (batch) => (await post("acme", "Bus.PublishBatch", batch)).json(),
  ]) {
    assert.deepEqual(codes(await send({ publications })), expected);
  }
  stream.end();
  for (const topic of outside) await assert.rejects(backend.publish(topic), DENIED);
  assert.equal((await post("acme", "Bus.Publish", event("news:acme2"))).status, 403);
  await ada.sync();
  assert.deepEqual(
    ada.events.map(({ topic }) => topic).sort(),
    range(4, () => inside)
      .flat()
      .sort(),
  );
});

test("prefixes bind every topic of a request, and bar the calls that reach beyond them", async (t) => {
  const { cluster, as } = await start(t, [keyEntry("acme", RIGHTS, ["doc:acme/"])]);
  const backend = as("acme");
  const connection = await (await cluster.connect()).id();
  const [user, subject] = ["ada", "user:ada"];
  await cluster.backend.call("Access.PutResource", { resource: "doc:other" });
  await backend.call("Access.PutResource", { resource: "doc:acme" });
  for (const [call, request] of [
    ["Access.PutResource", (parent) => ({ resource: "doc:acme/child", parent })],
    ["Access.PutResource", (resource) => ({ resource })],
    ["Access.Grant", (resource) => ({ resource, subject })],
    ["Access.Check", (resource) => ({ resource, user })],
    ["Access.Revoke", (resource) => ({ resource, subject })],
    ["Access.Recheck", (resource) => ({ resource })],
    ["Access.DeleteResource", (resource) => ({ resource })],
    ["Subscribe", (topic) => ({ connection, topic })],
    ["Members", (topic) => ({ topic })],
    ["Unsubscribe", (topic) => ({ connection, topic })],
  ]) {
    await assert.rejects(backend.call(call, request("doc:other")), DENIED, call);
    await backend.call(call, request("doc:acme"));
  }
  await assert.rejects(backend.watch(["doc:acme", "doc:other"]), DENIED);
  await backend.watch(["doc:acme/a"]);
  for (const [call, request] of [
    ["MintTicket", { user }],
    ["MintTicket", { guest: true }],
    ["Access.AddMember", { group: "g", member: subject }],
    ["Access.RemoveMember", { group: "g", member: subject }],
    ["Access.RemoveFromTenant", { user, tenant: "acme" }],
    ["Access.Recheck", { user }],
    ["Inbox.EraseUser", { user }],
  ]) {
    await assert.rejects(backend.call(call, request), {
      ...DENIED,
      details: /limited to some topics/,
    });
  }
  await backend.call("Stats");
  await backend.call("Inbox.Notify", { users: [user], kind: "k" });
  await backend.call("Inbox.List", { user });
  await backend.call("Disconnect", { connection });
});

test("prefixes filter the listings, page by page", async (t) => {
  const { cluster, as } = await start(t, [keyEntry("acme", ["inspect"], ["news:b/", "room:"])]);
  const covered = ["news:b", "news:b/1", "news:b/2", "room:a"];
  const others = ["chat:a", "news:a", "news:b-2", "news:b.", "news:c", "server:status"];
  await cluster.connect({ user: "out", topics: others });
  await cluster.connect({ user: "in", topics: [...covered, ...others] });
  await cluster.connect({ user: "idle" });
  await cluster.connect({ user: "also", topics: ["room:a"] });
  const backend = as("acme");
  for (const page_size of [1, 3, 1000]) {
    const list = async (call, field, more) =>
      (await backend.pages(call, { page_size, ...more })).flatMap((page) => page[field]);
    assert.deepEqual(
      (await list("ListTopics", "topics")).map(({ topic }) => topic),
      covered,
    );
    assert.equal((await list("ListTopics", "topics", { prefix: "news:" })).length, 3);
    assert.deepEqual(await list("ListTopics", "topics", { prefix: "chat:" }), []);
    assert.deepEqual(
      (await list("ListConnections", "connections"))
        .map(({ user, subscriptions }) => [user, subscriptions])
        .sort(),
      [
        ["also", 1],
        ["in", 4],
      ],
    );
  }
});

test("the audit log names the key of each refusal, and of each call that matters", async (t) => {
  const { cluster, as } = await start(t, [keyEntry("accounts", ["access", "sessions"])]);
  const backend = as("accounts");
  await assert.rejects(backend.call("Stats"), DENIED);
  await assert.rejects(as("stranger").call("Stats"), { code: Status.UNAUTHENTICATED });
  await assert.rejects(backend.call("Access.Grant", { resource: "doc:a", subject: "user:ada" }));
  await backend.call("Inbox.EraseUser", { user: "bob" });
  await cluster.backend.call("Access.AddMember", { group: 'g" key="x', member: "user:ada" });
  const minted = await Promise.all(
    range(500, (i) => backend.call("MintTicket", { user: `u${i}`, tenants: ["a", "b"] })),
  );
  for (const line of [
    /audit call_refused key="accounts" method="Bus.Stats" reason="needs_inspect"/,
    /audit key_refused method="Bus.Stats" reason="unknown_key"/,
    /audit call key="accounts" method="Access.Grant" resource="doc:a" subject="user:ada" outcome="NOT_FOUND"/,
    /audit call key="accounts" method="Inbox.EraseUser" user="bob" outcome="OK"/,
    /audit call key="API_KEYS" method="Access.AddMember" group="g\\" key=\\"x"/,
  ]) {
    await logged(cluster, line);
  }
  const mints = () =>
    cluster.logs.match(/key="accounts" method="Bus.MintTicket" user="u\d+" tenants="a b"/g);
  await eventually(() => mints()?.length === 500, "a line for each ticket");
  assert.ok(!cluster.logs.includes(minted[0].ticket));
  const tenants = range(1000, (i) => `tenant-${i}`);
  await backend.call("MintTicket", { user: "ada", tenants });
  await logged(cluster, new RegExp(`user="ada" tenants="${tenants.join(" ")}"`));
});

test("a reload ends the streams that a key may no longer have, and no others", async (t) => {
  const both = ["publish", "watch"];
  const names = ["removed", "narrowed", "demoted", "widened"];
  const { cluster, keys, as, post } = await start(
    t,
    names.map((name) => keyEntry(name, both, ["news:"])),
  );
  const batch = (topic) => ({ publications: [event(topic)] });
  const open = {};
  for (const name of names) {
    const backend = as(name);
    const [watch, stream] = [await backend.watch(["news:a"]), backend.stream()];
    await stream.send(batch("news:b"));
    open[name] = { backend, watch, stream, ends: [ending(watch.stream), ending(stream)] };
  }
  await keys.change(cluster.allBrokers, [
    keyEntry("narrowed", both, ["news:b/"]),
    keyEntry("demoted", ["inspect"]),
    keyEntry("widened", both),
    keyEntry("added", ["inspect"]),
  ]);
  for (const end of open.removed.ends) assert.equal((await end).code, Status.UNAUTHENTICATED);
  for (const end of [...open.demoted.ends, open.narrowed.ends[0]])
    assert.equal((await end).code, DENIED.code);
  assert.deepEqual(codes(await open.narrowed.stream.send(batch("news:a"))), [[0, DENIED.code]]);
  for (const topic of ["job:a", "news:a"])
    assert.deepEqual(codes(await open.widened.stream.send(batch(topic))), []);
  await eventually(() => open.widened.watch.messages.length === 1, "the event");
  assert.equal((await post("removed", "Bus.Publish", event("news:a"))).status, 401);
  await as("added").call("Stats");
  await logged(cluster, /audit key_refused key="removed" method="Bus.Watch" reason="key_removed"/);
  for (const name of ["narrowed", "widened"]) open[name].stream.end();
});

test("calls that lose their key while they wait to be read hold up no other", async (t) => {
  const { cluster, keys, as } = await start(t, [keyEntry("busy", ["inspect"])]);
  const backend = as("busy");
  const silent = range(40, () => ending(backend.stream("Stats")));
  await backend.call("ListTopics");
  await keys.change(cluster.allBrokers, [keyEntry("busy", ["publish"])]);
  for (const end of silent) assert.equal((await end).code, DENIED.code);
  await keys.change(cluster.allBrokers, [keyEntry("busy", ["inspect"])]);
  await backend.call("Stats");
});

test("scripts/key makes a key whose entry works, with no API_KEYS", async (t) => {
  const run = (...words) =>
    execFileSync(join(ROOT, "scripts/key"), words, { encoding: "utf8", stdio: "pipe" });
  const [key, entry] = run('bil"ling', "publish,notify", "news:").split("\n");
  const keys = new SettingFile("keys", `\ufeff{"keys": [\r\n${entry}\r\n]}\r\n`);
  const cluster = await Cluster.start(t, {
    broker: { ...NAMESPACES, ...keys.settings, API_KEYS: "" },
    gateways: 0,
  });
  await cluster.newBackend(key).publish("news:a");
  await assert.rejects(cluster.newBackend(key).publish("job:a"), DENIED);
  await assert.rejects(cluster.backend.call("Stats"), { code: Status.UNAUTHENTICATED });
  assert.throws(() => run("a", "pubish"), /"pubish" is not one of the rights/);
  assert.throws(() => run("a", "publish", "chat:acme"), /must end in/);
});

test("a mistake in the keys file stops the start, and says where", async () => {
  const good = keyEntry("a", ["publish"]);
  const digest = (key) => execFileSync("sha256sum", { input: key, encoding: "utf8" }).slice(0, 64);
  for (const [change, cause] of [
    [{ sha256: "the-key-itself" }, /line 3, column 22: keys\[1\].sha256: must be the SHA-256/],
    [{ sha256: good.sha256.toUpperCase() }, /is the same key as "a"/],
    [{ sha256: digest(API_KEY) }, /is the same key as "API_KEYS"/],
    [{ sha256: digest(GATEWAY_KEY) }, /is the same key as "GATEWAY_KEY"/],
    [{ name: "" }, /line 3, column 9: keys\[1\].name: must be 1 to 128/],
    [{ allow: undefined }, /line 3, column 1: keys\[1\].allow: is required/],
    [{ allow: "publish" }, /allow: must be a list/],
    [{ allow: ["Publish"] }, /allow\[0\]: unknown right "Publish"/],
    [{ topics: [] }, /topics: is empty/],
    [{ topics: null }, /topics: must be a list/],
    [{ topics: ["chat:acme"] }, /topics\[0\]: "chat:acme" must be the start of a topic/],
    [{ topic: ["chat:"] }, /unknown key "topic"/],
  ]) {
    const second = JSON.stringify({ ...keyEntry("b", []), ...change });
    const keys = new SettingFile("keys", `{"keys": [\n${JSON.stringify(good)},\n${second}]}`);
    const log = await failedStart("broker", keys.settings);
    assert.match(log, cause);
    assert.doesNotMatch(log, /the-key-itself/);
  }
});
