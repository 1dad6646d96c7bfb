import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { Status } from "../../support/backend.js";
import { Cluster } from "../../support/cluster.js";
import { NAMESPACES } from "../../support/files.js";
import { assertPeakBelow, eventually } from "../../support/process.js";
import { Source, range } from "../../support/traffic.js";

const numbers = ({ messages }) =>
  messages.filter(({ event }) => event).map(({ event }) => JSON.parse(event.json).n);
const arrived = (watcher, count) =>
  eventually(
    () => watcher.messages.length >= count,
    () => `${count}, not ${watcher.messages.length}`,
    30_000,
  );

test("Watch streams every kind of event that starts after ready", async (t) => {
  const cluster = await Cluster.start(t, { broker: NAMESPACES });
  const { backend } = cluster;
  await backend.publish("doc:a", "before");
  const watcher = await backend.watch(["doc:a", "room:a", "doc:a", "user:ada:authz"]);
  const json = '{"n": 1.0}';
  assert.equal(
    (await backend.call("Publish", { topics: ["doc:a", "doc:b"], event: "e", json, id: "7" }))
      .subscribers,
    0,
  );
  await backend.call("Publish", { topics: ["user:ada:authz"], binary: Buffer.from([255]) });
  await arrived(watcher, 2);
  const client = await cluster.connect({ topics: ["room:a"] });
  await client.call("rt.publish", {
    topic: "room:a",
    event: "client-x",
    data: 2,
    exclude_self: true,
  });
  const from = { user: "ada", connection: await client.id() };
  await arrived(watcher, 4);
  const blank = { id: "", from: null };
  assert.deepEqual(
    watcher.messages.map(({ event }) => event),
    [
      { ...blank, topic: "doc:a", event: "e", json, id: "7" },
      { ...blank, topic: "user:ada:authz", event: "", binary: Buffer.from([255]) },
      {
        ...blank,
        topic: "room:a",
        event: "member_joined",
        json: JSON.stringify({ ...from, count: 1 }),
      },
      { ...blank, topic: "room:a", event: "client-x", json: "2", from },
    ],
  );
  await assert.rejects(backend.watch(["nothing"]), {
    code: Status.INVALID_ARGUMENT,
    details: /^topics\[0\]/,
  });
  await assert.rejects(cluster.newBackend("wrong").watch(["doc:a"]), {
    code: Status.UNAUTHENTICATED,
  });
});

test("a watcher that pauses gets a gap, and one that keeps up misses nothing of a burst", async (t) => {
  const cluster = await Cluster.start(t, { gateways: 0 });
  const topics = ["job:a", "job:b"];
  const fast = await cluster.newBackend().watch(topics);
  const paused = await cluster.newBackend().watch([...topics, "job:quiet"]);
  const cancelled = await cluster.newBackend().watch(topics);
  paused.stream.pause();
  cancelled.stream.cancel();
  const source = new Source(cluster.backend, topics, 20_000);
  await Promise.all(range(20, () => source.send(200)));
  await arrived(fast, source.sent);
  assert.deepEqual(numbers(fast), range(source.sent));
  assertPeakBelow(cluster.broker, 150);

  paused.stream.resume();
  const gaps = () =>
    paused.messages.filter(({ gap }) => gap).map(({ gap }) => `${gap.topic} ${gap.reason}`);
  await eventually(() => gaps().length === 2, "two gaps");
  assert.deepEqual(gaps().sort(), ["job:a slow_consumer", "job:b slow_consumer"]);
  assert.deepEqual(numbers(paused), range(paused.messages.length - 2));
  await source.send(1);
  await eventually(() => numbers(paused).at(-1) === source.sent - 1, "delivery to resume");
});

test("a watch never ends in silence", async (t) => {
  const cluster = await Cluster.start(t, { gateways: 0 });
  const ended = once((await cluster.backend.watch(["job:a"])).stream, "error");
  assert.equal(await cluster.broker.kill("SIGTERM"), 0);
  assert.notEqual((await ended)[0].code, Status.OK);
});
