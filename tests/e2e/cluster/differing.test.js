// Joined brokers whose setting files differ, or of which one has missed a removal from a tenant.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Status, event } from "../../support/backend.js";
import { Fleet } from "../../support/fleet.js";
import { Postgres } from "../../support/postgres.js";
import { eventually } from "../../support/process.js";
import { SettingFile, keyEntry } from "../../support/setting-files.js";

const postgres = await Postgres.shared();
const NEWS = { name: "news", gate: "signed_in" };
const CHAT = { name: "chat", gate: "signed_in" };

/** Two brokers, each with a gateway and files of its own. The first leads. */
async function start(t, entries) {
  const fleet = await Fleet.start(t, postgres, { size: 0 });
  for (let i = 0; i < 2; i++) {
    const [namespaces, keys] = [
      new SettingFile("namespaces", entries),
      new SettingFile("keys", []),
    ];
    const broker = await fleet.join({ ...namespaces.settings, ...keys.settings });
    broker.gateway = await fleet.startGateway({ BROKER: broker.address });
    broker.setNamespaces = (next) => namespaces.change([broker], next);
    broker.setKeys = (next) => keys.change([broker], next);
    broker.connect = (options) =>
      fleet.connect({ gateway: broker.gateway, gaps: true, ...options });
  }
  await fleet.settled();
  const agreement = () =>
    Promise.all(
      fleet.brokers.map(async ({ backend }) => (await backend.call("Stats")).settings_agree),
    );
  return { fleet, agreement };
}

const delivered = async ({ backend }, topic) =>
  (await backend.call("Publish", { ...event(topic), report: true })).delivery.sent;

test("brokers take a namespace one at a time, and Stats says when they agree", async (t) => {
  const { fleet, agreement } = await start(t, [NEWS]);
  const [leader, other] = fleet.brokers;
  const fromSql = () => fleet.database.sql("SELECT belfry.publish('chat:a', 'sql')");
  const [ada, bob] = await Promise.all(
    fleet.brokers.map((it) => it.connect({ topics: ["news:a"] })),
  );
  assert.deepEqual(await agreement(), [true, true]);

  await other.setNamespaces([NEWS, CHAT]);
  assert.deepEqual(await agreement(), [false, false]);
  await bob.subscribe("chat:a");
  await assert.rejects(ada.subscribe("chat:a"), { message: "topic_forbidden" });
  assert.equal(await delivered(other, "chat:a"), 1);
  // What could not reach Bob is refused.
  await assert.rejects(delivered(leader, "chat:a"), { code: Status.INVALID_ARGUMENT });
  await assert.rejects(fromSql(), /is not a topic/);
  assert.equal(await delivered(leader, "news:a"), 2);

  await leader.setNamespaces([CHAT, NEWS]);
  assert.deepEqual(await agreement(), [true, true]);
  await eventually(() => fromSql().catch(() => false), "SQL to know it");
  await eventually(() => bob.events.some((it) => it.event === "sql"), "the event from SQL");
  await other.setKeys([keyEntry("a", ["publish"])]);
  assert.deepEqual(await agreement(), [false, false]);
  await leader.setKeys([keyEntry("a", ["publish"])]);
  assert.deepEqual(await agreement(), [true, true]);
  assert.deepEqual([...ada.pushed("rt.gap"), ...bob.pushed("rt.gap")], []);
});

test("each applies its own gate, and a new leader's namespaces hold for SQL", async (t) => {
  const { fleet } = await start(t, [CHAT]);
  const [leader, other] = fleet.brokers;
  const [ada, bob] = await Promise.all(
    fleet.brokers.map((it) => it.connect({ topics: ["chat:a"] })),
  );
  await other.setNamespaces([NEWS, { ...CHAT, gate: "tenant" }]);
  assert.deepEqual(await bob.awaitPushed("rt.revoked"), [
    { topic: "chat:a", reason: "tenant_lost" },
  ]);
  await other.connect({ claims: { tenants: "a" }, topics: ["chat:a"] });
  for (const broker of fleet.brokers) assert.equal(await delivered(broker, "chat:a"), 2);
  assert.deepEqual(ada.pushed("rt.revoked"), []);

  await leader.kill("SIGTERM");
  const fromSql = () => fleet.database.sql("SELECT belfry.publish('news:a', 'sql')");
  await eventually(() => fromSql().catch(() => false), "SQL to follow the new leader");
});

test("a room lists the members of the brokers that have its presence", async (t) => {
  const { fleet } = await start(t, [CHAT]);
  const [first, second] = fleet.brokers;
  const topic = "chat:a";
  const [ada, bob] = await Promise.all(fleet.brokers.map((it) => it.connect({ topics: [topic] })));
  const count = (client) =>
    client.call("rt.members", { topic }).then(
      (list) => list.count,
      () => 0,
    );
  const expectCount = (client, wanted) =>
    eventually(async () => (await count(client)) === wanted, `${wanted} members`);
  await first.setNamespaces([{ ...CHAT, presence: true }]);
  await expectCount(ada, 1);
  await second.setNamespaces([{ ...CHAT, presence: true }]);
  for (const client of [ada, bob]) await expectCount(client, 2);
  await first.setNamespaces([]);
  await expectCount(bob, 1);
  assert.equal(bob.events.at(-1).event, "member_left");
});

test("a broker without its lease delivers nothing behind the tenant gate", async (t) => {
  const fleet = await Fleet.start(t, postgres, {
    size: 2,
    relays: true,
    settings: { LEASE_SECONDS: 2 },
  });
  const [healthy, blind] = fleet.brokers;
  const topics = ["org:acme", "org:globex", "news:a"];
  const claims = { tenants: ["acme", "globex"] };
  const ada = await fleet.connect({ gateway: blind.gateway, claims, gaps: true, topics });
  blind.databasePath.cut();
  await blind.logged(/the lease has run out/);
  assert.equal(await delivered(blind, topics), 1);
  await assert.rejects(ada.subscribe("org:acme/more"), { message: "unavailable" });
  // The removal is one that this broker can learn of only from the database.
  blind.signal("SIGSTOP");
  await healthy.logged(/is gone/);
  await healthy.backend.call("Access.RemoveFromTenant", { user: "ada", tenant: "acme" });
  blind.signal("SIGCONT");
  blind.databasePath.mend();
  assert.deepEqual(await ada.awaitPushed("rt.revoked"), [
    { topic: "org:acme", reason: "tenant_lost" },
  ]);
  assert.deepEqual(
    ada.events.filter(({ topic }) => topic === "org:acme"),
    [],
  );
});
