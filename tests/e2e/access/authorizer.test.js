// An application's own authorizer.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import {
  accessOf,
  expectEvicted,
  expectUndisturbed,
  hears,
  newFolder,
} from "../../support/access.js";
import { AUTHORIZER_KEY, Authorizer } from "../../support/hooks.js";
import { Status } from "../../support/backend.js";
import { request } from "../../support/client.js";
import { Cluster } from "../../support/cluster.js";
import { NAMESPACES } from "../../support/files.js";
import { eventually } from "../../support/process.js";
import { range } from "../../support/traffic.js";

const fail = () => Promise.reject(new Error());
const work = async () => {};

async function start(t, transport = "http") {
  const authorizer = await Authorizer.start(t, transport);
  const cluster = await Cluster.start(t, { broker: { ...NAMESPACES, ...authorizer.settings } });
  const topic = newFolder();
  authorizer.rights.set(`ada ${topic}`, "r");
  return { cluster, authorizer, topic, access: accessOf(cluster) };
}

for (const transport of ["http", "grpc"]) {
  test(`over ${transport}, it decides who reads and writes`, async (t) => {
    const { cluster, authorizer, access, topic } = await start(t, transport);
    authorizer.rights.set("ada doc:a", "rw");
    const ada = await cluster.connect({ topics: [topic, "doc:a"] });
    await assert.rejects(ada.subscribe("doc:b"), { message: "no_read" });
    for (let i = 0; i < 5; i++) await ada.call("rt.publish", { topic: "doc:a", event: "client-x" });
    assert.equal(authorizer.batches.length, 3);
    assert.equal(await access.rights("ada", topic), "r");
    assert.deepEqual([...authorizer.keys], [`Bearer ${AUTHORIZER_KEY}`]);
    for (const name of ["PutResource", "DeleteResource", "Grant", "Revoke"]) {
      await assert.rejects(access.call(name, { resource: topic, subject: "user:a" }), {
        code: Status.FAILED_PRECONDITION,
        details: /AUTHORIZER_URL/,
      });
    }
  });

  test(`over ${transport}, its failure is neither a yes nor a no`, async (t) => {
    const { cluster, authorizer, access, topic } = await start(t, transport);
    const ada = await cluster.connect({ gaps: true });
    const yes = { read: true };
    const garbage = ["<html>", "{}", '{"results":[{"read":"yes"}]}', "x".repeat(2 << 20)];
    for (const hook of [
      fail,
      () => ({ results: [] }),
      () => ({ results: [yes, yes] }),
      () => sleep(4500),
      ...(transport === "http" ? garbage.map((text) => () => text) : []),
    ]) {
      authorizer.hook = hook;
      await assert.rejects(ada.subscribe(topic), { message: "unavailable" });
    }
    authorizer.hook = fail;
    await assert.rejects(access.rights("ada", topic), { code: Status.UNAVAILABLE });
    assert.equal(await hears(cluster, ada, topic), false);
    authorizer.hook = work;
    await ada.subscribe(topic);
  });

  test(`over ${transport}, a crowd's checks are batched, shared and bounded`, async (t) => {
    const { cluster, authorizer } = await start(t, transport);
    const topics = range(100, newFolder);
    const users = range(100, (i) => `u${i % 25}`);
    for (const user of users) for (const at of topics) authorizer.rights.set(`${user} ${at}`, "r");
    const clients = await Promise.all(users.map((user) => cluster.connect({ user, gaps: true })));
    authorizer.hook = () => sleep(30);
    const batch = topics.map((topic, i) => request(i, "rt.subscribe", { topic }));
    await Promise.all(clients.map((client) => client.exchange(batch)));
    await cluster.expectStats({ subscriptions: 10_000 });

    authorizer.batches = [];
    await cluster.broker.kill();
    await cluster.startBroker();
    await cluster.expectStats({ subscriptions: 10_000 });
    assert.equal(authorizer.mostAtOnce, 4);
    assert.ok(authorizer.batches.every(({ length }) => length <= 100));
    assert.ok(authorizer.batches.length < 100, `${authorizer.batches.length} calls`);
  });
}

test("a resource that breaks the authorizer fails only the user who asked for it", async (t) => {
  const { cluster, authorizer, access } = await start(t);
  const users = range(12, (i) => `u${i}`);
  const topicOf = (user) => (["u0", "u9"].includes(user) ? "doc:'" : "doc:a");
  for (const user of users) authorizer.rights.set(`${user} ${topicOf(user)}`, "r");
  const clients = await Promise.all(
    users.map((user) => cluster.connect({ user, gaps: true, topics: [topicOf(user)] })),
  );
  authorizer.hook = (checks) =>
    checks.some(({ resource }) => resource === "doc:'") ? fail() : work();
  await access.call("Recheck", {});
  for (const [i, user] of users.entries()) {
    if (topicOf(user) === "doc:a") await expectUndisturbed(cluster, clients[i], "doc:a");
    else assert.equal(await hears(cluster, clients[i], "doc:'"), false);
  }
});

test("Recheck asks about a user, a resource, both or all, and evicts", async (t) => {
  const { cluster, authorizer, access } = await start(t);
  const [a, b] = [newFolder(), newFolder()];
  const all = [`ada ${a}`, `ada ${b}`, `bob ${a}`, `bob ${b}`];
  for (const pair of all) authorizer.rights.set(pair, "r");
  const [ada, bob] = await Promise.all(
    ["ada", "bob"].map((user) => cluster.connect({ user, topics: [a, b] })),
  );
  for (const [scope, expected] of [
    [{ user: "ada" }, [all[0], all[1]]],
    [{ resource: a }, [all[0], all[2]]],
    [{ user: "bob", resource: b }, [all[3]]],
    [{}, all],
  ]) {
    authorizer.batches = [];
    await access.call("Recheck", scope);
    const asked = authorizer.batches.flat().map(({ user, resource }) => `${user} ${resource}`);
    assert.deepEqual(new Set(asked), new Set(expected));
  }
  authorizer.rights.delete(all[0]);
  await access.call("Recheck", { resource: a });
  await expectEvicted(cluster, ada, a);
  await expectUndisturbed(cluster, ada, b);
  await expectUndisturbed(cluster, bob, a);
});

test("a yes that is in flight when access is removed is not believed", async (t) => {
  const { cluster, authorizer, access, topic } = await start(t);
  const ada = await cluster.connect();
  for (const announce of [
    () => access.call("Recheck", { user: "ada" }),
    () =>
      cluster.backend.publish("user:ada:authz", { affected_resources: [topic] }, "authz_changed"),
  ]) {
    authorizer.rights.set(`ada ${topic}`, "r");
    const held = authorizer.holdNext();
    const reply = ada.ask("rt.subscribe", { topic });
    const release = await held;
    authorizer.rights.clear();
    await announce();
    release();
    assert.equal((await reply).error?.message, "no_read");
    assert.equal(await hears(cluster, ada, topic), false);
  }
});

test("while the gate cannot be asked nothing is delivered, until a gap or a revoke", async (t) => {
  const { cluster, authorizer, access, topic } = await start(t);
  const [lost, voided] = [newFolder(), newFolder()];
  authorizer.rights.set(`ada ${lost}`, "r").set(`ada ${voided}`, "r");
  const ada = await cluster.connect({ gaps: true, topics: [topic, lost, voided, "job:a"] });
  const plain = await cluster.connect({ topics: [topic] });
  authorizer.hook = fail;
  await access.call("Recheck", {});
  assert.equal(await hears(cluster, ada, topic), false);
  await expectUndisturbed(cluster, ada, "job:a");
  assert.equal((await plain.closed()).code, 1013);
  await cluster.backend.publish(
    "user:ada:authz",
    { affected_resources: [voided] },
    "authz_changed",
  );
  await expectEvicted(cluster, ada, voided);

  // The second retry shows that the broker has dealt with the failure of the first.
  const asked = authorizer.batches.length;
  await eventually(() => authorizer.batches.length >= asked + 2, "two retries");
  await ada.sync();
  assert.deepEqual(ada.pushed("rt.gap"), []);
  authorizer.rights.delete(`ada ${lost}`);
  authorizer.hook = work;
  assert.deepEqual(await ada.awaitPushed("rt.gap"), [{ topic, reason: "broker_unavailable" }]);
  await expectEvicted(cluster, ada, lost);
  assert.equal(await hears(cluster, ada, topic), true);
});

test("after a relink, a topic waits for its gate and the others do not", async (t) => {
  const { cluster, authorizer, topic } = await start(t);
  const ada = await cluster.connect({ gaps: true, topics: [topic, "job:a"] });
  const resumed = () => ada.pushed("rt.gap").map((gap) => gap.topic);
  authorizer.hook = fail;
  await cluster.broker.kill();
  await cluster.startBroker();
  await ada.awaitPushed("rt.gap", 3);
  assert.ok(resumed().includes("job:a"));
  assert.equal(await hears(cluster, ada, topic), false);
  authorizer.hook = work;
  await ada.awaitPushed("rt.gap", 4);
  assert.equal(resumed().at(-1), topic);
});

test("rt.refresh asks the authorizer again", async (t) => {
  const { cluster, authorizer, topic } = await start(t);
  const ada = await cluster.connect({ topics: [topic] });
  authorizer.rights.clear();
  await ada.call("rt.refresh", await cluster.backend.call("MintTicket", { user: "ada" }));
  await expectEvicted(cluster, ada, topic);
});
