// Promise 5, for a broker that dies or hangs.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Cluster, token } from "../../support/cluster.js";
import { ALONE } from "../../support/joined.js";
import { range } from "../../support/traffic.js";

test("after kill -9, gateways relink within 2 s and every topic gets its gap", async (t) => {
  const cluster = await Cluster.start(t, { gateways: 2 });
  const topics = ["job:a", "server:status"];
  const clients = await Promise.all(
    range(4, (i) => cluster.connect({ gateway: cluster.gateways[i % 2], topics, gaps: true })),
  );
  const plain = await Promise.all(range(12, () => cluster.connect({ user: "bob", topics })));

  await cluster.broker.kill();
  const closes = await Promise.all(
    plain.map(async (client) => [(await client.closed()).code, Date.now()]),
  );
  assert.deepEqual(new Set(closes.map(([code]) => code)), new Set([1012]));
  const times = closes.map(([, time]) => time);
  assert.ok(Math.max(...times) - Math.min(...times) > 500, "the closes are spread out");
  // By now the backoff has reached its cap.
  await sleep(2000);
  assert.deepEqual(await clients[0].call("rt.ping"), { pong: true });
  assert.deepEqual(clients[0].pushed("rt.gap"), [], "a gap says that delivery has resumed");
  assert.equal((await fetch(`${cluster.gateway.admin}/readyz`)).status, 200);

  await cluster.startBroker();
  await Promise.all(clients.map((client) => client.awaitPushed("rt.gap", 4, 2000)));
  await cluster.expectStats({ connections: 4, subscriptions: 8, gateways: 2 });
  await cluster.backend.publish([...topics, "user:ada:notifications"]);
  for (const client of clients) {
    const { connection } = await client.call("rt.session");
    await client.awaitEvents(3);
    assert.deepEqual(
      client
        .pushed("rt.gap")
        .map(({ topic, reason }) => `${topic} ${reason}`)
        .sort(),
      [`connection:${connection}`, ...topics, "user:ada:notifications"].map(
        (topic) => `${topic} broker_unavailable`,
      ),
    );
  }
});

test("an outage is 503 with Retry-After, never 401", async (t) => {
  const cluster = await Cluster.start(t);
  const { subprotocol } = await cluster.backend.call("MintTicket", { user: "ada" });
  await cluster.broker.kill();
  for (const options of [{}, { protocols: [subprotocol] }]) {
    const { status, headers } = await cluster.connect(options).catch((error) => error);
    assert.deepEqual([status, headers["retry-after"]], [503, "1"]);
  }
  const headers = { authorization: `Bearer ${await token()}` };
  const response = await fetch(`${cluster.gateway.url}/api/rt/ticket`, { method: "POST", headers });
  assert.equal(response.status, 503);
});

test("requests made during a short outage take effect after it", async (t) => {
  const cluster = await Cluster.start(t);
  const client = await cluster.connect({ topics: ["job:old"], gaps: true });
  await cluster.broker.kill();
  await client.call("rt.unsubscribe", { topic: "job:old" });
  const subscribed = client.subscribe("job:new");
  await cluster.startBroker();
  await subscribed;
  await cluster.backend.publish(["job:old", "job:new"]);
  assert.equal((await client.awaitEvents(1))[0].topic, "job:new");
  await cluster.expectStats({ subscriptions: 1 });
});

test("promise 3: a topic that the new broker refuses is revoked and stays silent", async (t) => {
  const cluster = await Cluster.start(t);
  const client = await cluster.connect({ topics: ["job:a", "job:b"], gaps: true });
  await cluster.broker.kill();
  await cluster.startBroker({ MAX_TOPICS_PER_CONNECTION: 1 });
  const [revoked] = await client.awaitPushed("rt.revoked");
  assert.equal(revoked.reason, "unsubscribed");
  await cluster.connect({ topics: [revoked.topic] });
  await cluster.backend.publish(["job:a", "job:b"]);
  await client.sync();
  assert.equal(client.events.length, 1);
  assert.notEqual(client.events[0].topic, revoked.topic);
});

test(
  "what a hung broker has not decided in 5 s is refused, whatever it says later",
  ALONE,
  async (t) => {
    const cluster = await Cluster.start(t);
    const withGaps = await cluster.connect({ gaps: true });
    const plain = await cluster.connect();
    cluster.broker.signal("SIGSTOP");
    await Promise.all([
      assert.rejects(withGaps.subscribe("job:a"), {
        code: -32603,
        message: "unavailable",
        data: { topic: "job:a" },
      }),
      assert.rejects(plain.subscribe("job:a"), /closed with 1013/),
      assert.rejects(cluster.connect(), { status: 503 }),
      withGaps.call("rt.ping").then(() => assert.equal(withGaps.frames.length, 1, "at once")),
    ]);
    cluster.broker.signal("SIGCONT");
    await withGaps.sync();
    await cluster.backend.publish("job:a");
    await cluster.expectStats({ connections: 1, subscriptions: 0 });
    await withGaps.sync();
    assert.deepEqual(withGaps.events, []);
  },
);

test("each end gives up a link that has gone silent", async (t) => {
  const [first, second] = await Promise.all([Cluster.start(t), Cluster.start(t)]);
  const client = await first.connect({ gaps: true });
  await second.connect();
  first.broker.signal("SIGSTOP");
  second.gateway.signal("SIGSTOP");
  await first.gateway.logged(/lost the link.*silent/, 15_000);
  await second.expectStats({ connections: 0, gateways: 0 });
  first.broker.signal("SIGCONT");
  await client.awaitPushed("rt.gap", 2);
  await first.expectStats({ connections: 1, gateways: 1 });
});

test("SIGTERM closes a gateway's sockets with 1012", async (t) => {
  const cluster = await Cluster.start(t);
  const client = await cluster.connect({ gaps: true });
  assert.equal(await cluster.gateway.kill("SIGTERM"), 0);
  assert.equal((await client.closed()).code, 1012);
});
