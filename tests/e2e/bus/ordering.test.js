import assert from "node:assert/strict";
import { test } from "node:test";
import { event } from "../../support/backend.js";
import { request } from "../../support/client.js";
import { Cluster } from "../../support/cluster.js";
import { eventually } from "../../support/process.js";
import { Source, range } from "../../support/traffic.js";

const UNLIMITED = { MAX_REQUESTS_PER_SECOND: 100_000 };

test("promise 1: a publish fired on the subscribe reply arrives, on two gateways", async (t) => {
  const cluster = await Cluster.start(t, { gateways: 2, gateway: UNLIMITED });
  const gateways = [...cluster.gateways, ...cluster.gateways];
  await Promise.all(
    gateways.map(async (gateway, socket) => {
      const client = await cluster.connect({ gateway });
      for (let round = 0; round < 100; round++) {
        const topic = `job:${socket}-${round}`;
        await cluster.backend.publish(topic, "before");
        await client.subscribe(topic);
        assert.equal((await cluster.backend.publish(topic, round)).subscribers, 1);
      }
      await client.sync();
      assert.deepEqual(
        client.events.map(({ data }) => data),
        range(100),
      );
    }),
  );
});

test("promise 1: a publication finished earlier is not delivered from a gateway's backlog", async (t) => {
  const cluster = await Cluster.start(t, { gateway: { THREADS: 1 } });
  const old = await cluster.connect({ topics: ["job:a"] });
  const late = await cluster.connect();
  cluster.gateway.signal("SIGSTOP");
  await new Source(cluster.backend, ["job:a"]).send(1000);
  const subscribed = late.subscribe("job:a");
  cluster.gateway.signal("SIGCONT");
  await subscribed;
  await old.awaitEvents(1000);
  await late.sync();
  assert.deepEqual(late.events, []);
});

test("promises 1 and 3: under load, a topic's events lie between its two replies", async (t) => {
  const cluster = await Cluster.start(t, { gateway: UNLIMITED });
  const topics = ["job:a", "job:b"];
  await cluster.connect({ topics });
  const client = await cluster.connect();
  let id = 0;
  const all = async (method) => {
    const batch = topics.map((topic) => request(++id, method, { topic }));
    const from = client.frames.length;
    // Alone on one round, and as a batch on the next.
    for (const message of id % 8 < 4 ? batch : [batch]) client.send(message);
    await eventually(
      () =>
        client.frames
          .slice(from)
          .flat()
          .some((frame) => frame.id === id),
      "a reply",
    );
  };
  await new Source(cluster.backend, topics).during(async () => {
    for (let round = 0; round < 60; round++) {
      await all("rt.subscribe");
      await all("rt.unsubscribe");
    }
  });
  await client.sync();

  const last = new Map();
  for (const { result, params } of client.frames.flat()) {
    if (result?.subscribed) last.set(result.subscribed, null);
    if (result?.unsubscribed) last.delete(result.unsubscribed);
    if (!params) continue;
    assert.ok(last.has(params.topic), "an event outside its subscription");
    assert.equal(params.data.n, (last.get(params.topic) ?? params.data.n - 2) + 2);
    last.set(params.topic, params.data.n);
  }
  assert.ok(client.events.length > 100);
});

test("promise 2: one publisher alternating between a socket's topics keeps its order", async (t) => {
  const cluster = await Cluster.start(t, { gateways: 2 });
  const topics = ["job:a", "job:b", "user:ada:notifications", "job:c"];
  const all = await cluster.connect({ topics });
  const some = await cluster.connect({
    user: "bob",
    topics: ["job:c", "job:a"],
    gateway: cluster.gateways[1],
  });

  const source = new Source(cluster.backend, topics);
  await Promise.all(range(40, (i) => source.send(1 + ((i * 37) % 200))));
  let n = source.sent;
  const next = () => event(topics[n % topics.length], { n: n++ });
  await cluster.backend.call("PublishBatch", { publications: range(1000, next) });
  for (let i = 0; i < 50; i++) await cluster.backend.call("Publish", next());

  await Promise.all([all.sync(), some.sync()]);
  const numbers = (client) => client.events.map(({ data }) => data.n);
  assert.deepEqual(numbers(all), range(n));
  assert.deepEqual(
    numbers(some),
    range(n).filter((i) => i % 4 === 0 || i % 4 === 3),
  );
});

test("one socket's requests take effect in the order sent", async (t) => {
  const cluster = await Cluster.start(t);
  const client = await cluster.connect();
  const methods = range(101, (i) => (i % 2 === 0 ? "rt.subscribe" : "rt.unsubscribe"));
  await Promise.all(methods.map((method) => client.call(method, { topic: "job:a" })));
  assert.deepEqual(
    client.frames.map(({ id }) => id),
    range(101, (i) => `c${i + 1}`),
  );
  assert.equal((await cluster.backend.publish("job:a")).subscribers, 1);
});
