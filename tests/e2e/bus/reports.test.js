import assert from "node:assert/strict";
import { test } from "node:test";
import { Status, event } from "../../support/backend.js";
import { request } from "../../support/client.js";
import { Cluster } from "../../support/cluster.js";
import { NAMESPACES } from "../../support/files.js";
import { Source, range } from "../../support/traffic.js";

const topics = ["chat:a"];
const start = (t, options) => Cluster.start(t, { broker: NAMESPACES, ...options });
const delivery = (counts) => ({ sent: 0, dropped: 0, gone: 0, unconfirmed: 0, ...counts });
const report = (cluster, fields, options) =>
  cluster.backend.call("Publish", { ...event(topics), report: true, ...fields }, options);
const clientReport = { topic: "chat:a", event: "client-x", report: true };

test("a report counts every pair of socket and topic, over gateways and workers", async (t) => {
  const cluster = await start(t, { gateways: 2 });
  assert.deepEqual(await report(cluster), { subscribers: 0, delivery: delivery() });
  const clients = await Promise.all(
    range(6, (i) => cluster.connect({ topics, gateway: cluster.gateways[i % 2] })),
  );
  assert.deepEqual(await report(cluster), { subscribers: 6, delivery: delivery({ sent: 6 }) });
  assert.deepEqual(
    await report(cluster, {
      topics: [...topics, "user:ada:notifications", "user:ada:authz"],
      exclude_connection: await clients[0].id(),
    }),
    { subscribers: 15, delivery: delivery({ sent: 15 }) },
  );
  assert.deepEqual(await clients[0].call("rt.publish", { ...clientReport, exclude_self: true }), {
    subscribers: 5,
    delivery: delivery({ sent: 5 }),
  });
  const batch = range(3, (i) => request(i, "rt.publish", { ...clientReport, report: i !== 1 }));
  clients[1].send(batch);
  await clients[1].awaitEvents(6);
  await clients[1].call("rt.publish", clientReport);
  assert.deepEqual(
    clients[1].frames.find(Array.isArray).map(({ result }) => result.delivery?.sent),
    [6, undefined, 6],
  );

  const { errors } = await cluster.backend.call("PublishBatch", {
    publications: [{ ...event(topics), report: true }],
  });
  assert.deepEqual(
    [errors[0].code, errors[0].message.split(":")[0]],
    [Status.INVALID_ARGUMENT, "report"],
  );
});

test("a publication that spans many turns is counted whole", async (t) => {
  const cluster = await start(t);
  const many = range(100, (i) => `chat:${i}`);
  await cluster.connect({ topics: many });
  const fields = { ...event(many, "x".repeat(20_000)) };
  assert.deepEqual(await report(cluster, fields), {
    subscribers: 100,
    delivery: delivery({ sent: 100 }),
  });
});

test("a report waits for no reader, and counts a full mailbox as dropped", async (t) => {
  const cluster = await start(t, { gateway: { WRITE_TIMEOUT_SECONDS: 60 } });
  await cluster.connect({ topics });
  const paused = await cluster.connect({ topics: [...topics, "job:flood"], gaps: true });
  paused.ws.pause();
  const source = new Source(cluster.backend, ["job:flood"], 10_000);
  for (let i = 0; i < 40; i++) await source.send(100);
  assert.deepEqual(await report(cluster), {
    subscribers: 2,
    delivery: delivery({ sent: 1, dropped: 1 }),
  });
});

test("a socket that closed before the broker heard of it is gone", async (t) => {
  const cluster = await start(t);
  const client = await cluster.connect({ topics });
  const link = cluster.fakeGateway([
    { connection: 1, open: { verified: { user: "bob" } } },
    { connection: 1, commands: { commands: [{ topic: "chat:a", subscribe: {} }] } },
  ]);
  link.on("data", ({ items }) => {
    for (const { receipt } of items)
      if (receipt) link.write({ items: [{ receipt: { id: receipt } }] });
  });
  await cluster.expectStats({ subscriptions: 2 });
  assert.deepEqual(await report(cluster), {
    subscribers: 2,
    delivery: delivery({ sent: 1, gone: 1 }),
  });
  await client.awaitEvents(1);
});

test("a frozen gateway's share is unconfirmed, after 5 s or just before the deadline", async (t) => {
  const cluster = await start(t, { gateways: 2 });
  const client = await cluster.connect({ topics });
  for (let i = 0; i < 2; i++) await cluster.connect({ topics, gateway: cluster.gateways[1] });
  const expected = { subscribers: 3, delivery: delivery({ sent: 1, unconfirmed: 2 }) };
  cluster.gateways[1].signal("SIGSTOP");
  const begun = Date.now();
  const patient = [report(cluster), client.call("rt.publish", clientReport)];
  assert.deepEqual(await report(cluster, {}, { timeout: 1500 }), expected);
  assert.deepEqual(await Promise.all(patient), [expected, expected]);
  assert.ok(Date.now() - begun >= 4900);

  const interrupted = report(cluster);
  await client.awaitEvents(4);
  await cluster.gateways[1].kill();
  assert.deepEqual(await interrupted, expected);
});
