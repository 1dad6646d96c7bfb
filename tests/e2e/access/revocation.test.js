// Once a call that removes access has returned, nothing published afterwards reaches that user.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  accessOf,
  expectEvicted,
  expectUndisturbed,
  hears,
  startStored,
} from "../../support/access.js";
import { Status, event, timestamp, toStruct } from "../../support/backend.js";
import { Postgres } from "../../support/postgres.js";
import { Relay } from "../../support/relay.js";
import { Source, follow } from "../../support/traffic.js";

const postgres = await Postgres.shared();

/** Ada reads `leaf` through two groups and two ancestors. Bob owns it. */
async function shared(t, options) {
  const cluster = await startStored(t, postgres, options);
  const access = accessOf(cluster);
  const root = await access.put();
  const middle = await access.put({ parent: root });
  const leaf = await access.put({ parent: middle, owner: "bob" });
  await access.grant(root, "group:outer");
  await access.add("outer", "group:inner");
  await access.add("inner", "user:ada");
  return { cluster, access, root, middle, leaf };
}

for (const [name, remove] of Object.entries({
  "revoking the grant": ({ access, root }) => access.revoke(root, "group:outer"),
  "replacing it with an expired one": ({ access, root }) =>
    access.grant(root, "group:outer", { expires_at: timestamp(1000) }),
  "leaving the inner group": ({ access }) => access.remove("inner", "user:ada"),
  "taking the inner group out": ({ access }) => access.remove("outer", "group:inner"),
  "moving the resource": ({ access, leaf }) => access.put({ resource: leaf, owner: "bob" }),
  "moving its ancestor": async ({ access, middle }) =>
    access.put({ resource: middle, parent: await access.put() }),
})) {
  test(`${name} evicts on every gateway, and spares another path`, async (t) => {
    const setup = await shared(t, { gateways: 2 });
    const { cluster, access, leaf } = setup;
    await access.add("inner", "user:cy");
    const connect = (user, gateway) => cluster.connect({ user, gateway, topics: [leaf] });
    const tabs = await Promise.all(cluster.gateways.map((gateway) => connect("ada", gateway)));
    const spared = [await connect("bob"), await connect("cy")];
    await access.grant(leaf, "user:cy");
    await remove(setup);
    for (const tab of tabs) await expectEvicted(cluster, tab, leaf);
    for (const client of spared) await expectUndisturbed(cluster, client, leaf);
    await assert.rejects(tabs[0].subscribe(leaf), { message: "no_read" });
    await cluster.broker.logged(RegExp(`audit evicted user="ada" .*"${leaf}" reason="no_read"`));
  });
}

test("a new owner evicts the old, and deleting an ancestor evicts everybody", async (t) => {
  const { cluster, access, middle, leaf } = await shared(t);
  await access.grant(leaf, "user:cy");
  const [ada, bob, cy] = await Promise.all(
    ["ada", "bob", "cy"].map((user) => cluster.connect({ user, topics: [leaf] })),
  );
  await access.put({ resource: leaf, parent: middle, owner: "olga" });
  await expectEvicted(cluster, bob, leaf);
  await access.call("DeleteResource", { resource: middle });
  for (const client of [ada, cy]) await expectEvicted(cluster, client, leaf, "resource_deleted");
  await access.put({ resource: leaf });
  assert.equal(await access.rights("cy", leaf), "");
});

test("a grant ends on time, unless it has been extended", async (t) => {
  const { cluster, access, leaf } = await shared(t);
  const end = Date.now() + 1800;
  const clients = {};
  for (const user of ["brief", "extended", "joined"]) {
    await access.grant(leaf, `user:${user}`, { expires_at: timestamp(end) });
    clients[user] = await cluster.connect({ user, topics: [leaf] });
  }
  while (Date.now() < end - 400) await cluster.backend.publish(leaf, { at: Date.now() });
  await access.grant(leaf, "user:extended");
  await access.add("inner", "user:joined");
  while (Date.now() < end + 200) await cluster.backend.publish(leaf, { at: Date.now() });

  await expectEvicted(cluster, clients.brief, leaf);
  const last = clients.brief.events.at(-1).data.at;
  assert.ok(last < end + 20 && last > end - 400, `${last - end} ms`);
  await expectUndisturbed(cluster, clients.extended, leaf);
  await expectUndisturbed(cluster, clients.joined, leaf);
  await cluster.broker.logged(/audit evicted user="brief" .* reason="grant_expired"/);
});

test("write access comes and goes under a live subscription", async (t) => {
  const { cluster, access } = await shared(t);
  const topic = await access.put({ resource: "doc:plan", owner: "bob" });
  await access.grant(topic, "user:ada");
  const ada = await cluster.connect({ topics: [topic] });
  const bob = await cluster.connect({ user: "bob", topics: [topic] });
  const say = async () =>
    (await ada.ask("rt.publish", { topic, event: "client-say" })).error?.message;
  assert.equal(await say(), "no_edit");
  await access.grant(topic, "group:inner", { can_write: true });
  assert.equal(await say(), undefined);
  await access.grant(topic, "group:inner", { can_write: false });
  assert.equal(await say(), "no_edit");
  await expectUndisturbed(cluster, ada, topic);

  await access.revoke(topic, "group:inner");
  await access.revoke(topic, "user:ada");
  await bob.sync();
  assert.equal(bob.events.at(-1).event, "member_left");
});

test("a backend's own subscription is spared, and still needs write access", async (t) => {
  const { cluster, access } = await shared(t);
  const topic = await access.put({ resource: "doc:plan", owner: "ada" });
  const ada = await cluster.connect();
  await cluster.backend.call("Subscribe", { connection: await ada.id(), topic });
  await ada.call("rt.publish", { topic, event: "client-say" });
  await access.call("DeleteResource", { resource: topic });
  await cluster.backend.publish("user:ada:authz", { affected_resources: [topic] }, "authz_changed");
  await expectUndisturbed(cluster, ada, topic);
  await assert.rejects(ada.call("rt.publish", { topic, event: "client-say" }), { code: -32007 });
});

test("a revoke that races a subscribe always wins", async (t) => {
  const { cluster, access, leaf } = await shared(t, { gateway: { MAX_REQUESTS_PER_SECOND: 9999 } });
  const client = await cluster.connect({ user: "cy" });
  for (let round = 0; round < 150; round++) {
    await access.grant(leaf, "user:cy", { silent: true });
    const revoking = access.revoke(leaf, "user:cy").then(() => cluster.backend.publish(leaf));
    for (let i = 0; i < round % 8; i++) await client.call("rt.ping");
    await Promise.all([revoking, client.ask("rt.subscribe", { topic: leaf })]);
    assert.equal(await hears(cluster, client, leaf), false);
  }
  assert.deepEqual(client.events, []);
});

for (const fault of ["cut", "freeze"]) {
  test(`a revoke holds on a gateway whose link suffers a ${fault}`, async (t) => {
    const { cluster, access, root, leaf } = await shared(t, { gateways: 0 });
    const relay = await Relay.start(t, cluster.broker.address);
    await cluster.startGateway({ BROKER: relay.address });
    const ada = await cluster.connect({ gaps: true, topics: [leaf] });
    relay[fault]();
    await access.revoke(root, "group:outer");
    await cluster.backend.publish(leaf);
    relay.mend();
    await ada.awaitPushed("rt.revoked");
    await expectEvicted(cluster, ada, leaf);
    assert.deepEqual(ada.events, []);
  });
}

test("a revoke gets through a full mailbox, and nothing follows it", async (t) => {
  const { cluster, access, root, leaf } = await shared(t, { gateway: { MAILBOX_BYTES: 65536 } });
  const ada = await cluster.connect({ gaps: true, topics: [leaf] });
  const reader = follow(ada);
  ada.ws.pause();
  const source = new Source(cluster.backend, [leaf], 20_000);
  const full = async () =>
    (await cluster.backend.call("Publish", { ...event(leaf), report: true })).delivery.dropped;
  while (!(await full())) await source.send(50);
  const before = source.sent;
  await access.revoke(root, "group:outer");
  ada.ws.resume();
  await source.during(() => ada.awaitPushed("rt.revoked"));
  await expectEvicted(cluster, ada, leaf);
  assert.ok(reader.next <= before);
  assert.equal(ada.frames.findLast(({ method }) => method).method, "rt.revoked");
});

test("authz_changed evicts, in any body, a client that tried to leave :authz", async (t) => {
  const { cluster, leaf } = await shared(t);
  const bob = await cluster.connect({ user: "bob", topics: [leaf] });
  const folders = { affected_folders: [leaf.slice("folder:".length).toUpperCase()] };
  const resources = { affected_resources: [leaf], why: "extra fields are fine" };
  const topics = ["user:ada:authz"];
  for (const body of [
    { known: { authz_changed: folders } },
    { json: JSON.stringify(resources) },
    { data: toStruct(folders) },
    { binary: Buffer.from(JSON.stringify(resources)) },
  ]) {
    const ada = await cluster.connect({ topics: [leaf] });
    await ada.call("rt.unsubscribe", { topic: topics[0] });
    await cluster.backend.call("PublishBatch", {
      publications: [{ topics, event: "authz_changed", ...body }, event(leaf)],
    });
    await expectEvicted(cluster, ada, leaf);
    assert.deepEqual(ada.events, []);
  }
  await expectUndisturbed(cluster, bob, leaf);
  for (const data of [
    { affected_folders: ["7"] },
    { affected_resources: [7] },
    [leaf],
    { folders: [leaf] },
  ]) {
    await assert.rejects(cluster.backend.publish(topics, data, "authz_changed"), {
      code: Status.INVALID_ARGUMENT,
      details: /affected_/,
    });
  }
});
