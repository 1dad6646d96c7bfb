// What only several brokers can show, while all is well.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { accessOf } from "../../support/access.js";
import { event } from "../../support/backend.js";
import { token } from "../../support/cluster.js";
import { Fleet } from "../../support/fleet.js";
import { expectMetric, metric } from "../../support/metrics.js";
import { Nats } from "../../support/nats.js";
import { Postgres } from "../../support/postgres.js";
import { eventually } from "../../support/process.js";
import { newDpopKey } from "../../support/provider.js";
import { Source, follow, range } from "../../support/traffic.js";

const postgres = await Postgres.shared();
const RECEIVED = "belfry_broker_peer_publications_total";
const reported = (broker, topic) =>
  broker.backend.call("Publish", { ...event(topic), report: true });

test("a broker gets only what it wants, and any text is safe as a topic", async (t) => {
  const fleet = await Fleet.start(t, postgres);
  const [a, b, c] = fleet.brokers;
  const wanted = [
    "news:*",
    "news:>",
    "news:a.*",
    "news:a b",
    "news:a\r\nPUB x 0",
    "news:.",
    "news:é",
  ];
  const client = await fleet.connect({ gateway: b.gateway, topics: wanted });
  await a.backend.publish(["news:a.b", "news:a", "news:a.>", ...wanted]);
  for (const topic of ["news:a.b", "news:x"]) {
    const { subscribers, partial } = await a.backend.publish(topic);
    assert.deepEqual([subscribers, partial], [0, undefined]);
  }
  assert.deepEqual(
    (await client.awaitEvents(wanted.length)).map(({ topic }) => topic),
    wanted,
  );
  await client.call("rt.unsubscribe", { topic: "news:*" });
  await eventually(async () => !(await reported(a, "news:*")).subscribers, "the unsubscribe");
  await eventually(async () => !(await a.backend.publish("news:*")).partial, "b to lose interest");
  await expectMetric(b, RECEIVED, (count) => count >= 1);
  assert.equal(await metric(c, RECEIVED), 0);
});

test("two installations share one NATS", async (t) => {
  const nats = await Nats.own(t);
  const clients = [];
  const fleets = [];
  for (const i of [0, 1]) {
    fleets[i] = await Fleet.start(t, postgres, { size: 2, nats });
    clients[i] = await fleets[i].connect({ gateway: fleets[i].gateways[1], topics: ["news:a"] });
  }
  assert.equal((await reported(fleets[0], "news:a")).subscribers, 1);
  await clients[1].sync();
  assert.deepEqual([clients[0].events.length, clients[1].events.length], [1, 0]);
  assert.equal((await fleets[1].backend.call("Stats")).brokers, 2);
});

test("reports, Stats and listings cover every broker, and count nothing twice", async (t) => {
  const fleet = await Fleet.start(t, postgres);
  const ids = [];
  for (const [i, { gateway }] of [...fleet.brokers, ...fleet.brokers].entries()) {
    const topics = ["news:all", `news:${i}`];
    ids.push(await (await fleet.connect({ gateway, user: `u${i % 2}`, topics })).id());
  }
  await fleet.backend.watch(["news:watched"]);
  for (const broker of fleet.brokers) {
    const { backend } = broker;
    const guess = await backend.publish("news:all");
    assert.deepEqual([guess.subscribers, guess.partial], [4, true]);
    const { subscribers, delivery, partial } = await reported(broker, "news:all");
    assert.deepEqual([subscribers, delivery.sent, partial], [6, 6, undefined]);
    assert.deepEqual(await backend.call("Stats"), {
      connections: 6,
      subscriptions: 12,
      topics: 7,
      gateways: 3,
      brokers: 3,
      settings_agree: true,
    });
    const all = async (name, field, request) =>
      (await backend.pages(name, { ...request, page_size: 2 })).flatMap((page) => page[field]);
    assert.deepEqual(await all("ListTopics", "topics"), [
      ...range(6, (i) => ({ topic: `news:${i}`, subscribers: 1 })),
      { topic: "news:all", subscribers: 6 },
    ]);
    const members = await all("Members", "members", { topic: "news:all" });
    assert.deepEqual(members.map(({ connection }) => connection).sort(), [...ids].sort());
    assert.equal((await all("ListConnections", "connections", { user: "u1" })).length, 3);
  }
  assert.equal((await fleet.backend.call("Disconnect", { user: "u1" })).disconnected, 3);
});

test("a room has one list and one count, whichever brokers its members are on", async (t) => {
  const fleet = await Fleet.start(t, postgres);
  const clients = [];
  for (const [i, { gateway }] of fleet.brokers.entries()) {
    clients.push(await fleet.connect({ gateway, gaps: true, user: `u${i}`, topics: ["room:a"] }));
    assert.equal((await clients[i].call("rt.members", { topic: "room:a" })).count, i + 1);
  }
  await clients[0].awaitEvents(3);
  clients[2].send([
    { jsonrpc: "2.0", method: "rt.publish", params: { topic: "room:a", event: "client-bye" } },
    { jsonrpc: "2.0", method: "rt.unsubscribe", params: { topic: "room:a" } },
  ]);
  assert.deepEqual(
    (await clients[0].awaitEvents(5)).map(({ event, data }) => [event, data.user, data.count]),
    [
      ["member_joined", "u0", 1],
      ["member_joined", "u1", 2],
      ["member_joined", "u2", 3],
      ["client-bye", undefined, undefined],
      ["member_left", "u2", 2],
    ],
  );
  const sent = await clients[1].call("rt.publish", { topic: "room:a", event: "client-a" });
  assert.deepEqual(sent, { subscribers: 2, partial: true });
  assert.deepEqual(
    clients.flatMap((client) => client.pushed("rt.gap")),
    [],
  );
});

test("a ticket and a DPoP proof work once, on any broker", async (t) => {
  const fleet = await Fleet.start(t, postgres, { pinned: false });
  const PUBLIC_URL = "https://app.example.com";
  for (const { address } of fleet.brokers) {
    await fleet.startGateway({ BROKER: address, PUBLIC_URL, MAX_CONNECTIONS_PER_USER: 1 });
  }
  const { gateways } = fleet;
  const mint = async (user) => [(await fleet.backend.call("MintTicket", { user })).subprotocol];
  for (let round = 0; round < 20; round++) {
    const protocols = await mint(`u${round}`);
    const racing = gateways.slice(round % 2);
    const tries = await Promise.allSettled(
      racing.map((gateway) => fleet.connect({ gateway, protocols })),
    );
    assert.deepEqual(
      tries.filter(({ reason }) => reason).map(({ reason }) => reason.status),
      racing.slice(1).map(() => 401),
    );
  }

  // A refusal spends no ticket.
  await fleet.connect({ gateway: gateways[1] });
  const protocols = await mint("ada");
  await assert.rejects(fleet.connect({ gateway: gateways[1], protocols }), { status: 429 });
  await eventually(() => fleet.connect({ gateway: gateways[2], protocols }).catch(() => {}), "it");

  const key = await newDpopKey();
  const bound = await token({ cnf: key.cnf });
  for (let round = 0; round < 10; round++) {
    const dpop = await key.prove(bound, { htm: "POST", htu: `${PUBLIC_URL}/api/rt/ticket` });
    const request = { method: "POST", headers: { authorization: `DPoP ${bound}`, dpop } };
    const answers = await Promise.all(
      gateways.map(({ url }) => fetch(`${url}/api/rt/ticket`, request)),
    );
    assert.deepEqual(answers.map(({ status }) => status).sort(), [200, 401, 401]);
  }
});

test("an event larger than NATS allows arrives whole", async (t) => {
  const nats = await Nats.own(t, { config: "max_payload: 4096" });
  const fleet = await Fleet.start(t, postgres, { size: 2, nats });
  const client = await fleet.connect({ gateway: fleet.gateways[1], topics: ["news:a"] });
  const text = range(10_000).join();
  await fleet.backend.publish("news:a", { text });
  assert.equal((await client.awaitEvents(1))[0].data.text, text);
});

test("brokers that flood each other are slowed, and lose nothing", async (t) => {
  // The readers share this thread with the publishers, and so pause now and then.
  const fleet = await Fleet.start(t, postgres, { size: 2, gateway: { MAILBOX_BYTES: 64 << 20 } });
  const readers = [];
  for (const [i, { gateway }] of fleet.brokers.entries()) {
    readers.push(follow(await fleet.connect({ gateway, topics: [`news:${i}`] })));
  }
  await Promise.all(
    fleet.brokers.map(async ({ backend }, i) => {
      const source = new Source(backend, [`news:${1 - i}`], 20_000);
      await Promise.all(range(30, () => source.send(100)));
    }),
  );
  for (const reader of readers) await reader.reaches(3000);
  assert.deepEqual(
    readers.map(({ skips }) => skips),
    [0, 0],
  );
});

test("SQL events go out once and in order, and one broker takes over from another", async (t) => {
  const fleet = await Fleet.start(t, postgres);
  const { gateway } = fleet.brokers[2];
  const client = await fleet.connect({ gateway, topics: ["news:a"] });
  const publish = (from) =>
    fleet.database.sql(
      `SELECT belfry.publish('news:a', 'tick', json_build_object('n', n))
       FROM generate_series($1::int, $1 + 499) n`,
      [from],
    );
  await publish(0);
  await client.awaitEvents(500);
  await fleet.brokers[0].kill("SIGTERM");
  await publish(500);
  await client.awaitEvents(1000);
  await client.sync();
  assert.deepEqual(
    client.events.map(({ data }) => data.n),
    range(1000),
  );
});

test("the log holds only removals, and only until all have applied them", async (t) => {
  const fleet = await Fleet.start(t, postgres, { size: 2 });
  const access = accessOf(fleet);
  const folder = await access.put();
  await access.grant(folder, "user:ada");
  await access.add("staff", "user:ada");
  await access.revoke(folder, "user:ada");
  // The one removal has none before it.
  assert.deepEqual(
    await fleet.database.sql("SELECT previous, number > 0 AS used FROM belfry.last_removal"),
    [{ previous: 0, used: true }],
  );
  const empty = async () => (await fleet.database.sql("TABLE belfry.removals")).length === 0;
  await eventually(empty, "the log to be pruned", 25_000);
});

test("a backlog from another broker delays a room's first member, and causes no gap", async (t) => {
  const fleet = await Fleet.start(t, postgres, { size: 2 });
  const [a, b] = fleet.brokers;
  await fleet.connect({ gateway: a.gateway, user: "bob", topics: ["room:a"] });
  const client = await fleet.connect({ gateway: b.gateway, gaps: true });
  // A gateway that says that it is working, and finishes nothing.
  fleet.broker = b;
  const link = fleet.fakeGateway([
    { connection: 1, open: { verified: { user: "eve" } } },
    { connection: 1, commands: { commands: [{ topic: "news:a", subscribe: {} }] } },
  ]);
  const beat = setInterval(() => link.write({ items: [{ credit: { working: true } }] }), 100);
  fleet.onStop(() => clearInterval(beat));
  await fleet.expectStats({ subscriptions: 2 });
  await new Source(a.backend, ["news:a"], 20_000).send(90);
  await expectMetric(b, "belfry_broker_publishers_held", 1);
  const subscribed = client.subscribe("room:a");
  await sleep(1000); // Longer than a subscribe waits for a silent broker.
  clearInterval(beat);
  link.cancel();
  await subscribed;
  assert.equal((await client.call("rt.members", { topic: "room:a" })).count, 2);
  assert.deepEqual(client.pushed("rt.gap"), []);
});
