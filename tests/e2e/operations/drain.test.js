// SIGTERM.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import grpc from "@grpc/grpc-js";
import { startStored } from "../../support/access.js";
import { Status, event } from "../../support/backend.js";
import { Cluster } from "../../support/cluster.js";
import { inboxOf, notify } from "../../support/inbox.js";
import { ALONE } from "../../support/joined.js";
import { Postgres } from "../../support/postgres.js";
import { eventually } from "../../support/process.js";
import { range } from "../../support/traffic.js";

const postgres = await Postgres.shared();
const probe = async (server, path) => (await fetch(server.admin + path)).status;

/** Resolves, once `call` waits for a lock, to its result and to what lets it go. */
async function blocked(cluster, call) {
  const locker = await postgres.connect(cluster.database.url);
  await locker.query("BEGIN; LOCK belfry.inboxes");
  const result = call();
  await eventually(
    async () => (await locker.rows("SELECT FROM pg_locks WHERE NOT granted")).length > 0,
    "a wait",
  );
  return { result, release: () => locker.query("COMMIT") };
}

test("a gateway turns unready, accepts a while, then closes its sockets one by one", async (t) => {
  const cluster = await Cluster.start(t, { gateway: { DRAIN_DELAY_SECONDS: 1, DRAIN_SECONDS: 2 } });
  const { gateway } = cluster;
  const clients = await Promise.all(range(39, () => cluster.connect({ topics: ["job:a"] })));
  const start = Date.now();
  const exit = gateway.kill("SIGTERM");
  await eventually(async () => (await probe(gateway, "/readyz")) === 503, "unreadiness");
  assert.equal(await probe(gateway, "/healthz"), 200);
  clients.push(await cluster.connect({ topics: ["job:a"] }));
  const ends = clients.map((client) => client.closed().then(() => Date.now() - start));
  const published = [];
  for (; !gateway.ended; await sleep(20)) {
    await cluster.backend.publish("job:a", published.length);
    published.push(Date.now() - start);
  }
  assert.equal(await exit, 0);
  const times = await Promise.all(ends);
  clients.forEach(({ closure, events }, i) => {
    assert.equal(closure.code, 1012);
    assert.deepEqual(
      events.map(({ data }) => data),
      range(events.length),
    );
    assert.ok(events.length >= published.filter((time) => time < times[i] - 500).length);
  });
  assert.ok(
    Math.min(...times) >= 1000 && Math.max(...times) - Math.min(...times) > 1500,
    `${times}`,
  );
});

test("a gateway exits once no socket or request is left, or at a second signal", async (t) => {
  const cluster = await startStored(t, postgres, { gateway: { DRAIN_SECONDS: 600 } });
  const other = await cluster.startGateway({ DRAIN_DELAY_SECONDS: 600 });
  await notify(cluster, "ada");
  const clients = await Promise.all(range(10, () => cluster.connect()));
  const inbox = await inboxOf(cluster);
  const { result, release } = await blocked(cluster, inbox.markAllRead);
  const exit = cluster.gateway.kill("SIGTERM");
  await eventually(() => clients.some(({ closure }) => closure), "the first close");
  await assert.rejects(cluster.connect());
  for (const { ws } of clients) ws.terminate();
  await cluster.expectStats({ connections: 0 });
  await sleep(200); // Time for the gateway to exit, if it overlooked the request.
  await release();
  assert.deepEqual([await result, await exit], [1, 0]);

  other.kill("SIGTERM");
  await other.logged(/draining/);
  assert.equal(await other.kill("SIGTERM"), 0);
});

test("a broker finishes the commits that it has begun, and refuses new calls", async (t) => {
  const cluster = await startStored(t, postgres);
  const client = await cluster.connect({ gaps: true });
  const { result, release } = await blocked(cluster, () => notify(cluster, "ada"));
  const exit = cluster.publisher.kill("SIGTERM");
  await eventually(async () => (await probe(cluster.publisher, "/readyz")) === 503, "unreadiness");
  await assert.rejects(cluster.publisher.backend.call("Stats"), {
    code: Status.UNAVAILABLE,
    details: /stopping/,
  });
  await release();
  assert.deepEqual([await result, await exit], [1, 0]);
  assert.equal((await client.awaitEvents(1))[0].event, "notification_received");
  assert.deepEqual(
    [
      await probe(cluster.gateway, "/healthz"),
      await probe(cluster.gateway, "/readyz"),
      client.closure,
    ],
    [200, 200, undefined],
  );
});

test("a health watch hears that a serving broker has turned unready", ALONE, async (t) => {
  const cluster = await startStored(t, postgres);
  const { release } = await blocked(cluster, () => notify(cluster, "ada"));
  const client = new grpc.Client(cluster.broker.address, grpc.credentials.createInsecure());
  t.after(() => client.close());
  const [SERVING, NOT_SERVING] = [1, 2];
  const heard = [];
  client
    .makeServerStreamRequest("/grpc.health.v1.Health/Watch", Buffer.from, (bytes) => bytes[1], "")
    .on("data", (status) => heard.push(status))
    .on("error", () => {});
  await eventually(() => heard.length === 1, "the first status");
  const exit = cluster.broker.kill("SIGTERM");
  await eventually(() => heard.length === 2, "the second status");
  await release();
  assert.deepEqual([heard, await exit], [[SERVING, NOT_SERVING], 0]);
});

test("a stream's batch is delivered and answered, or neither", ALONE, async (t) => {
  const cluster = await Cluster.start(t);
  const client = await cluster.connect({ gaps: true, topics: ["job:a"] });
  const stream = cluster.backend.stream();
  const publications = range(1000, () => event("job:a"));
  let accepted = 0;
  await assert.rejects(async () => {
    for (;;) {
      const reply = stream.send({ publications });
      if (accepted === 5000) cluster.broker.kill("SIGTERM");
      accepted += (await reply).accepted;
    }
  });
  await cluster.broker.exit;
  await cluster.startBroker();
  await client.awaitPushed("rt.gap");
  assert.equal(client.events.length, accepted);
});

test("a clean stop sends no event from SQL twice", ALONE, async (t) => {
  const cluster = await startStored(t, postgres);
  const client = await cluster.connect({ gaps: true, topics: ["job:a"] });
  await cluster.database.sql(
    "SELECT belfry.publish('job:a', 'e', to_json(n)) FROM generate_series(0, 29999) n",
  );
  await client.awaitEvents(1);
  await cluster.broker.kill("SIGTERM");
  await cluster.startBroker();
  await eventually(() => client.events.at(-1).data === 29_999, "the last event");
  assert.equal(client.events.length, 30_000);
});

test("whatever a stopping broker does not serve ends as UNAVAILABLE", ALONE, async (t) => {
  const cluster = await Cluster.start(t);
  const { backend } = cluster;
  const streams = [backend.stream(), (await backend.watch(["job:b"])).stream];
  await streams[0].send({ publications: [] });
  const ends = streams.map(
    (stream) => new Promise((resolve) => stream.on("error", ({ code }) => resolve(code))),
  );
  const codes = new Set();
  let served = 0;
  const caller = async () => {
    while (!cluster.broker.ended) {
      await backend.publish("job:a").then(
        () => served++,
        ({ code }) => codes.add(code) && sleep(1),
      );
    }
  };
  const callers = range(64, caller);
  await eventually(() => served > 500, "the callers to be under way");
  assert.equal(await cluster.broker.kill("SIGTERM"), 0);
  await Promise.all(callers);
  assert.deepEqual(
    new Set([...codes, ...(await Promise.all(ends))]),
    new Set([Status.UNAVAILABLE]),
  );
});

test("a stalled gateway does not cost a working one its last events", ALONE, async (t) => {
  const cluster = await Cluster.start(t, { gateways: 2 });
  const [working, frozen] = cluster.gateways;
  const client = await cluster.connect({ gaps: true, topics: ["job:a"] });
  await cluster.connect({ gateway: frozen, topics: ["job:a"] });
  const publications = range(60, () => event("job:a", "x".repeat(60_000)));
  frozen.signal("SIGSTOP");
  for (let i = 0; i < 4; i++) await cluster.backend.call("PublishBatch", { publications });
  await client.awaitEvents(240);
  await sleep(300); // The working gateway returns its credit with its next heartbeat.
  working.signal("SIGSTOP");
  await cluster.backend.call("PublishBatch", { publications });
  const exit = cluster.broker.kill("SIGTERM");
  await cluster.broker.logged(/draining/);
  await sleep(200); // Time for the broker to exit, if it overlooked the backlog.
  working.signal("SIGCONT");
  await client.awaitEvents(300);
  assert.equal(await exit, 0);
});
