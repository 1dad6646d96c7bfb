// Several brokers while things break. In each case nothing is lost in silence, and nothing is
// delivered after a revoke.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { accessOf } from "../../support/access.js";
import { Status, event } from "../../support/backend.js";
import { request } from "../../support/client.js";
import { Fleet, assertNoSilentLoss } from "../../support/fleet.js";
import { expectMetric } from "../../support/metrics.js";
import { Nats } from "../../support/nats.js";
import { Postgres } from "../../support/postgres.js";
import { eventually } from "../../support/process.js";
import { Relay } from "../../support/relay.js";
import { Source, range } from "../../support/traffic.js";

const postgres = await Postgres.shared();

/**
 * Two users hold a folder through `gateway`, and `publisher` streams to it. While `fault` runs, it
 * calls `revoke`, which takes it from one of them.
 */
async function withstand(fleet, { gateway, publisher, revoker }, fault) {
  const access = accessOf(revoker);
  const folder = await access.put({ owner: "ada" });
  await access.grant(folder, "user:eve");
  const [ada, eve] = await Promise.all(
    ["ada", "eve"].map((user) => fleet.connect({ gateway, user, gaps: true, topics: [folder] })),
  );
  const source = new Source(publisher.backend, [folder]);
  let firstForbidden;
  let revokeTime;
  const revoke = async () => {
    const start = Date.now();
    await access.revoke(folder, "user:eve");
    [firstForbidden, revokeTime] = [source.sent, Date.now() - start];
  };
  let running = true;
  const publishing = (async () => {
    while (running) await Promise.all([source.send(5), sleep(5)]);
  })();
  try {
    await ada.awaitEvents(50);
    await fault({ revoke, ada, source });
    await fleet.settled();
    const last = source.sent;
    await eventually(() => ada.events.at(-1).data.n >= last, "delivery to resume");
  } finally {
    running = false;
    await publishing;
  }
  await assertNoSilentLoss(ada, folder, source.sent);
  assert.deepEqual(await eve.awaitPushed("rt.revoked"), [
    { topic: folder, reason: "grant_revoked" },
  ]);
  assert.ok(eve.events.at(-1).data.n < firstForbidden, "an event followed the revoke");
  return { ada, revokeTime };
}

/** Waits until a source that is at work has had 150 more events acknowledged. */
function sendsMore(source) {
  const before = source.sent;
  return eventually(() => source.sent > before + 150, "more events to be published");
}

const roles = ({ brokers: [publisher, revoker, { gateway }] }) => ({ publisher, revoker, gateway });

for (const signal of ["SIGKILL", "SIGSTOP"]) {
  test(`a gateway whose broker gets ${signal} delivers through another`, async (t) => {
    const fleet = await Fleet.start(t, postgres, { pinned: false });
    const gateway = await fleet.startGateway({ BROKER: fleet.addresses });
    const victim = fleet.brokerOf(gateway);
    const [publisher, revoker] = fleet.brokers.filter((broker) => broker !== victim);
    await withstand(fleet, { gateway, publisher, revoker }, async ({ revoke, ada, source }) => {
      signal === "SIGKILL" ? await victim.kill() : victim.signal(signal);
      const [revoking, next] = [revoke(), source.sent];
      await eventually(() => ada.events.at(-1).data.n >= next, "another broker");
      assert.notEqual(fleet.brokerOf(gateway), victim);
      assert.notDeepEqual(ada.pushed("rt.gap"), []);
      await revoking;
      victim.signal("SIGCONT");
    });
    await fleet.settled();
    assert.equal((await publisher.backend.call("Stats")).connections, 2);
  });
}

test("a frozen broker that keeps its gateway delivers nothing that is revoked", async (t) => {
  const fleet = await Fleet.start(t, postgres);
  await withstand(fleet, roles(fleet), async ({ revoke, source }) => {
    fleet.brokers[2].signal("SIGSTOP");
    await revoke();
    await sendsMore(source);
    fleet.brokers[2].signal("SIGCONT");
  });
});

test("a broker that wakes without its lease delivers nothing from before", async (t) => {
  const fleet = await Fleet.start(t, postgres, { size: 2, pinned: false });
  const [awake, sleeper] = fleet.brokers;
  const access = accessOf(awake);
  const folder = await access.put();
  await access.grant(folder, "user:eve");
  // A real gateway would leave. This one waits, and has sent a publication of its own.
  fleet.broker = sleeper;
  const who = { user: "eve", expires_at: { seconds: 2e9 } };
  const link = fleet.fakeGateway([
    { connection: 1, open: { verified: who } },
    { connection: 1, commands: { id: 1, commands: [{ topic: folder, subscribe: {} }] } },
  ]);
  const items = [];
  link.on("data", (response) => items.push(...response.items));
  let ended = false;
  link.on("status", () => (ended = true));
  await eventually(() => items.some(({ results }) => results), "the subscribe");
  await sleeper.backend.publish(folder, "before");
  sleeper.signal("SIGSTOP");
  await access.revoke(folder, "user:eve");
  const late = range(20, () => sleeper.backend.publish(folder, "after").catch(() => {}));
  await sleep(100); // A frozen broker cannot say that the calls have reached its socket.
  sleeper.signal("SIGCONT");
  await Promise.all(late);
  // It ends the link too, unless it has heard its peer by the time that it finds its lease gone.
  const stopped = () => ended || items.some(({ suspended }) => suspended === folder);
  await eventually(stopped, "the suspension, or the link's end");
  await sleeper.logged(/the lease has run out/);
  assert.deepEqual(
    items.filter((item) => item.publication).map((item) => String(item.publication.body)),
    ['"before"'],
  );
});

test("when NATS restarts, local delivery goes on", async (t) => {
  const fleet = await Fleet.start(t, postgres);
  const [a, , c] = fleet.brokers;
  const local = await fleet.connect({ gateway: a.gateway, gaps: true, topics: ["news:a"] });
  const old = await fleet.connect({ gateway: c.gateway, user: "old" });
  const { ada } = await withstand(fleet, roles(fleet), async ({ revoke }) => {
    await fleet.nats.server.kill();
    await revoke();
    const late = await fleet.connect({ gateway: a.gateway, gaps: true, topics: ["news:a"] });
    await a.backend.publish("news:a");
    await Promise.all([local.awaitEvents(1), late.awaitEvents(1)]);
    await fleet.nats.start();
  });
  assert.notDeepEqual(ada.pushed("rt.gap"), []);
  assert.equal((await old.closed()).code, 1012);
});

for (const how of ["cut", "freeze"]) {
  test(`a broker whose path to NATS has a ${how} is reached through the database`, async (t) => {
    const fleet = await Fleet.start(t, postgres, { relays: true });
    const [a, , c] = fleet.brokers;
    const banned = await fleet.connect({ gateway: c.gateway, user: "mal", gaps: true });
    const connection = await banned.id();
    await withstand(fleet, roles(fleet), async ({ revoke }) => {
      const { subprotocol } = await c.backend.call("MintTicket", { user: "bob" });
      c.natsPath[how]();
      await revoke();
      await expectMetric(a, 'belfry_broker_peers{state="unreachable"}', 1);
      const stats = await a.backend.call("Stats");
      assert.deepEqual([stats.brokers, stats.connections, stats.partial], [2, 0, true]);
      assert.equal(
        (await a.backend.call("Publish", { ...event("news:a"), report: true })).partial,
        true,
      );
      await assert.rejects(a.backend.call("Subscribe", { connection, topic: "news:a" }), {
        code: Status.UNAVAILABLE,
      });
      await assert.rejects(fleet.connect({ gateway: a.gateway, protocols: [subprotocol] }), {
        status: 503,
      });
      assert.equal((await a.backend.call("Disconnect", { user: "mal" })).partial, true);
      assert.equal((await banned.closed(500)).code, 4003);
      c.natsPath.mend();
    });
  });
}

test("losing one node of three in a NATS cluster", async (t) => {
  const nodes = await Nats.cluster(t, 3);
  const settings = { NATS_URL: nodes.map(({ url }) => url).join(",") };
  const fleet = await Fleet.start(t, postgres, { nats: nodes[0], settings });
  await withstand(fleet, roles(fleet), async ({ revoke }) => {
    const isUsed = ({ address }) => fleet.brokers[2].log.includes(address);
    const used = await eventually(() => nodes.find(isUsed), "the broker to name its node");
    await used.server.kill();
    await revoke();
  });
});

test("a broker without the database suspends its resource topics, and no others", async (t) => {
  const fleet = await Fleet.start(t, postgres, { relays: true });
  const [a, , c] = fleet.brokers;
  const client = await fleet.connect({ gateway: c.gateway, gaps: true, topics: ["news:a"] });
  const witness = await fleet.connect({ gateway: c.gateway, gaps: true, topics: ["news:b"] });
  await withstand(fleet, roles(fleet), async ({ revoke, ada, source }) => {
    c.databasePath.cut();
    await revoke();
    await ada.sync();
    const heard = ada.events.length;
    await sendsMore(source);
    await a.backend.publish("news:b");
    await witness.awaitEvents(1);
    await ada.sync();
    assert.equal(ada.events.length, heard);
    // It cannot read of a new broker, so its peers introduce them.
    const newcomer = await fleet.join();
    await fleet.settled();
    for (const { backend } of [a, newcomer]) await backend.publish("news:a");
    await client.awaitEvents(2);
    c.databasePath.mend();
  });
  assert.deepEqual(client.pushed("rt.gap"), []);
});

test("a broker that has lost both stops serving, and its gateway leaves", async (t) => {
  const fleet = await Fleet.start(t, postgres, { relays: true, pinned: false });
  const gateway = await fleet.startGateway({ BROKER: fleet.addresses });
  const victim = fleet.brokerOf(gateway);
  const [publisher, revoker] = fleet.brokers.filter((broker) => broker !== victim);
  await withstand(fleet, { gateway, publisher, revoker }, async ({ revoke }) => {
    for (const path of [victim.natsPath, victim.databasePath]) path.freeze();
    await revoke();
    await eventually(() => fleet.brokerOf(gateway) !== victim, "the gateway to leave");
    await assert.rejects(victim.backend.publish("news:a"), { code: Status.UNAVAILABLE });
    for (const path of [victim.natsPath, victim.databasePath]) path.mend();
    await victim.logged(/serving again/);
  });
});

test("a lost last message becomes a gap, for guests and watchers too", async (t) => {
  const fleet = await Fleet.start(t, postgres, { size: 2, relays: true });
  const [a, b] = fleet.brokers;
  const guest = await fleet.connectGuest({ gateway: b.gateway, gaps: true, topics: ["lobby:a"] });
  const { messages } = await b.backend.watch(["lobby:a"]);
  b.natsPath.cut();
  await b.logged(/lost the connection to NATS/);
  await a.backend.publish("lobby:a");
  await sleep(50); // Any later message from `a` would give the loss away, so none can be a barrier.
  b.natsPath.mend();
  const gap = { topic: "lobby:a", reason: "broker_unavailable" };
  assert.deepEqual(
    (await guest.awaitPushed("rt.gap", 2)).filter(({ topic }) => topic === gap.topic),
    [gap],
  );
  await eventually(() => messages.length > 0, "the watcher's gap");
  assert.deepEqual([guest.events, messages.map((message) => message.gap)], [[], [gap]]);
});

test("a broker that dies with an event that it has acknowledged leaves a gap", async (t) => {
  const fleet = await Fleet.start(t, postgres, { size: 2, relays: true });
  const [a, b] = fleet.brokers;
  const client = await fleet.connect({ gateway: b.gateway, gaps: true, topics: ["room:a"] });
  await fleet.connect({ gateway: a.gateway, user: "bob", topics: ["room:a", "news:a"] });
  await client.subscribe("news:a");
  a.natsPath.cut();
  await a.backend.publish("news:a", { n: 0 });
  await a.kill();
  await assertNoSilentLoss(client, "news:a", 1);
  assert.equal((await client.call("rt.members", { topic: "room:a" })).count, 1);
});

test("a subscribe does not wait long for a broker, whose late word causes a gap", async (t) => {
  const fleet = await Fleet.start(t, postgres, { size: 2, relays: true });
  const [a, b] = fleet.brokers;
  const client = await fleet.connect({ gateway: b.gateway, gaps: true, topics: ["news:old"] });
  a.natsPath.freeze();
  await client.subscribe("news:new");
  await a.backend.publish("news:new");
  a.natsPath.mend();
  await client.awaitPushed("rt.gap");
  await client.sync();
  assert.deepEqual(client.pushed("rt.gap"), [{ topic: "news:new", reason: "broker_unavailable" }]);
});

test("a gateway that moves to a broker which lags gets nothing twice", async (t) => {
  const fleet = await Fleet.start(t, postgres, { relays: true });
  const [a, b, c] = fleet.brokers;
  await fleet.connect({ gateway: c.gateway, gaps: true, topics: ["news:a"] });
  const paths = [await Relay.start(t, b.address), await Relay.start(t, c.address)];
  paths[1].cut();
  const gateway = await fleet.startGateway({ BROKER: paths.map((it) => it.address).join(",") });
  const client = await fleet.connect({ gateway, gaps: true, topics: ["news:a"] });
  const source = new Source(a.backend, ["news:a"]);
  c.natsPath.freeze();
  await source.send(10);
  await client.awaitEvents(10);
  paths[1].mend();
  paths[0].cut();
  await client.awaitPushed("rt.gap", 3);
  c.natsPath.mend();
  await source.during(() => client.awaitEvents(21), 1);
  await assertNoSilentLoss(client, "news:a", source.sent);
});

test("nothing follows an authz_changed that could not be spread", async (t) => {
  const fleet = await Fleet.start(t, postgres, { size: 2, relays: true });
  const [a, b] = fleet.brokers;
  const folder = await accessOf(a).put({ owner: "eve" });
  const eve = await fleet.connect({ gateway: b.gateway, user: "eve", topics: [folder] });
  a.databasePath.cut();
  const evict = event("user:eve:authz", { affected_resources: [folder] }, "authz_changed");
  const stream = a.backend.stream();
  const first = stream.send({ publications: [event(folder, "before"), evict, event(folder)] });
  await assert.rejects(stream.send({ publications: [event(folder)] }), {
    code: Status.UNAVAILABLE,
  });
  assert.deepEqual(
    (await first).errors.map(({ index, code }) => [index, code]),
    [
      [1, 14],
      [2, 14],
    ],
  );
  await a.backend.call("Publish", { ...event(folder, "end"), report: true });
  assert.deepEqual(
    (await eve.awaitEvents(2)).map(({ data }) => data),
    ["before", "end"],
  );
});

test("a subscribe that a refresh has just allowed waits for the other brokers too", async (t) => {
  const fleet = await Fleet.start(t, postgres, { size: 2, relays: true });
  const [a, b] = fleet.brokers;
  const client = await fleet.connect({ gateway: b.gateway, gaps: true, claims: { role: "" } });
  const { ticket } = await b.backend.call("MintTicket", { user: "ada", admin: true });
  b.natsPath.freeze();
  await client.exchange([
    request(1, "rt.refresh", { ticket }),
    request(2, "rt.subscribe", { topic: "job:a" }),
  ]);
  await a.backend.publish("job:a", { n: 0 });
  b.natsPath.mend();
  await assertNoSilentLoss(client, "job:a", 1);
});

test("gateways and the SQL functions leave a broker that has no NATS", async (t) => {
  const fleet = await Fleet.start(t, postgres, { size: 2, relays: true, pinned: false });
  const [eldest, other] = fleet.brokers;
  for (let i = 0; i < 2; i++) await fleet.startGateway({ BROKER: fleet.addresses });
  eldest.natsPath.cut();
  const moved = () => fleet.gateways.every((gateway) => fleet.brokerOf(gateway) === other);
  await eventually(moved, "the gateways to move", 20_000);
  const apart = async () =>
    (await fleet.database.sql("SELECT FROM belfry.lease WHERE apart")).length;
  await eventually(apart, "the lease to say so");
  // A removal returns once every broker has read the database again, and so knows who leads.
  await other.backend.call("Disconnect", { user: "nobody" });
  const client = await fleet.connect({ gaps: true, topics: ["news:a"] });
  await fleet.database.sql("SELECT belfry.publish('news:a', 'e')");
  await client.awaitEvents(1);
});

test("a broker forgets at once a gateway that has moved behind its back", async (t) => {
  const fleet = await Fleet.start(t, postgres, { size: 2, pinned: false });
  const paths = await Promise.all(fleet.brokers.map(({ address }) => Relay.start(t, address)));
  const gateway = await fleet.startGateway({ BROKER: paths.map((it) => it.address).join(",") });
  const old = paths.findIndex(({ address }) => gateway.log.includes(`broker at ${address}\n`));
  paths[old].freeze();
  await fleet.brokers[old].logged(/unlinked: it has linked to another broker/);
});

test("a lone broker that was out of everybody's sight announces a gap", async (t) => {
  const fleet = await Fleet.start(t, postgres, { size: 1, relays: true });
  const [a] = fleet.brokers;
  const client = await fleet.connect({ gaps: true, topics: ["news:a"] });
  a.databasePath.cut();
  await a.logged(/the lease has run out/);
  const held = () => fleet.database.sql("SELECT FROM belfry.lease WHERE expires_at >= now()");
  await eventually(async () => (await held()).length === 0, "the lease to end in the database");
  const visitor = await fleet.join();
  await visitor.backend.publish("news:a", { n: 0 });
  await visitor.kill("SIGTERM");
  a.databasePath.mend();
  await assertNoSilentLoss(client, "news:a", 1);
});
