// Promises 4 and 5, for slow readers, fast publishers and frozen gateways.

import assert from "node:assert/strict";
import { test } from "node:test";
import { method } from "../../support/backend.js";
import { Cluster, token } from "../../support/cluster.js";
import { assertPeakBelow, eventually } from "../../support/process.js";
import { Raw, frame, handshake } from "../../support/raw.js";
import { Source, follow, range } from "../../support/traffic.js";

const MIB = 1 << 20;

/** 40 MB, which is more than a mailbox and both of the kernel's buffers hold. */
async function overflow(source) {
  for (let i = 0; i < 40; i++) await source.send(100);
}

test("a reader that pauses gets a gap or a close, and fast ones miss nothing", async (t) => {
  const cluster = await Cluster.start(t, { gateway: { THREADS: 1, WRITE_TIMEOUT_SECONDS: 60 } });
  const topics = ["job:a", "job:b"];
  const fast = follow(await cluster.connect({ topics }));
  const fastWithGaps = follow(await cluster.connect({ topics, gaps: true }));
  const plain = follow(await cluster.connect({ topics }));
  const withGaps = follow(await cluster.connect({ topics: [...topics, "job:quiet"], gaps: true }));
  for (const { client } of [plain, withGaps]) client.ws.pause();

  const source = new Source(cluster.backend, topics, 10_000);
  await overflow(source);
  for (const reader of [fast, fastWithGaps]) await reader.reaches(source.sent);
  const reply = withGaps.client.subscribe("job:later");
  await cluster.expectStats({ connections: 3, subscriptions: 8 });

  for (const { client } of [plain, withGaps]) client.ws.resume();
  assert.deepEqual(await plain.client.closed(), { code: 1013, reason: "slow_consumer" });
  await reply;
  // Nothing more has been published, and the gaps come all the same.
  await withGaps.client.awaitPushed("rt.gap", 2);
  await withGaps.client.sync();
  assert.deepEqual(
    withGaps.client.pushed("rt.gap").sort((a, b) => a.topic.localeCompare(b.topic)),
    topics.map((topic) => ({ topic, reason: "slow_consumer" })),
  );
  assert.ok(withGaps.next < source.sent);
  for (const reader of [fast, fastWithGaps, plain, withGaps]) assert.equal(reader.skips, 0);

  await source.send(10);
  await withGaps.reaches(source.sent);
  assert.equal(withGaps.skips, 1);
  assert.deepEqual(fastWithGaps.client.pushed("rt.gap"), []);
});

test("a reader that keeps stalling never skips an event without a gap first", async (t) => {
  const cluster = await Cluster.start(t, { gateway: { MAILBOX_BYTES: 65536 } });
  const reader = follow(await cluster.connect({ topics: ["job:a"], gaps: true }));
  const source = new Source(cluster.backend, ["job:a"], 10_000);
  let unannounced = 0;
  reader.client.ws.on("message", () => {
    if (reader.skips > reader.client.frames.length - 1) unannounced++;
  });
  for (let round = 0; round < 3; round++) {
    reader.client.ws.pause();
    await overflow(source);
    reader.client.ws.resume();
    await source.during(() => eventually(() => reader.skips > round, "delivery to resume"));
  }
  assert.equal(unannounced, 0);
});

test("a reader that never reads is dropped at the write deadline", async (t) => {
  const cluster = await Cluster.start(t, { gateway: { THREADS: 1, WRITE_TIMEOUT_SECONDS: 1 } });
  const topics = ["job:a"];
  const fast = follow(await cluster.connect({ topics }));
  const stuck = [await cluster.connect({ topics }), await cluster.connect({ topics, gaps: true })];
  for (const client of stuck) client.ws.pause();
  const source = new Source(cluster.backend, topics, 10_000);
  await overflow(source);
  await fast.reaches(source.sent);
  assert.equal(fast.skips, 0);
  await cluster.expectStats({ connections: 1, subscriptions: 1 });
  stuck[1].ws.resume();
  assert.equal((await stuck[1].closed()).code, 1006);
  assertPeakBelow(cluster.gateway, 100);
});

test("a client that asks without reading is closed, not buffered for", async (t) => {
  const cluster = await Cluster.start(t, { gateway: { WRITE_TIMEOUT_SECONDS: 60 } });
  const raw = await Raw.open(cluster.gateway.address, handshake(await token()));
  t.after(() => raw.socket.destroy());
  await raw.sees("\r\n\r\n");
  raw.socket.pause();
  raw.socket.write(Buffer.concat(range(200_000, () => frame(0x89, "x".repeat(125)))));
  await cluster.expectStats({ connections: 0 }, 30_000);
  assertPeakBelow(cluster.gateway, 60);
});

test("a publisher at full speed is slowed, and readers that keep up miss nothing", async (t) => {
  const cluster = await Cluster.start(t);
  const readers = [];
  for (const gaps of [true, false, true])
    readers.push(follow(await cluster.connect({ topics: ["job:a"], gaps })));

  // Encoded beforehand, so that nothing but the broker holds the publisher back.
  const [batches, perBatch] = [60, 1036];
  const pad = "x".repeat(4000);
  const encoded = range(batches, (batch) =>
    method("PublishStream").requestSerialize({
      publications: range(perBatch, (i) => ({
        topics: ["job:a"],
        event: "tick",
        json: `{"n":${batch * perBatch + i},"pad":"${pad}"}`,
      })),
    }),
  );
  assert.ok(encoded.every(({ length }) => length > 3.95 * MIB && length <= 4 * MIB));

  const stream = cluster.backend.stream();
  let lead = 0;
  await Promise.all(
    encoded.map(async (bytes, batch) => {
      assert.equal((await stream.send(bytes)).accepted, perBatch);
      lead = Math.max(lead, batch + 1 - readers[0].next / perBatch);
    }),
  );
  for (const reader of readers) {
    await reader.reaches(batches * perBatch);
    assert.equal(reader.skips, 0);
    assert.deepEqual(reader.client.pushed("rt.gap"), []);
  }
  assert.ok(lead < 15, `the broker ran ${lead} batches ahead of a reader`);
  assertPeakBelow(cluster.broker, 150);
});

test("a frozen gateway holds nobody up, costs bounded memory, and recovers with gaps", async (t) => {
  const cluster = await Cluster.start(t, { gateways: 2 });
  const [frozen, other] = cluster.gateways;
  const topics = ["job:a"];
  const healthy = follow(await cluster.connect({ gateway: other, topics }));
  const withGaps = follow(await cluster.connect({ gateway: frozen, topics, gaps: true }));
  const plain = follow(await cluster.connect({ gateway: frozen, topics }));

  frozen.signal("SIGSTOP");
  const source = new Source(cluster.backend, topics, 20_000);
  for (let i = 0; i < 150; i++) await source.send(100);
  await healthy.reaches(source.sent);
  assert.equal(healthy.skips, 0);
  await cluster.broker.logged(/unlinked: its queue is full/);
  await cluster.expectStats({ gateways: 1, connections: 1 });
  assertPeakBelow(cluster.broker, 200);

  frozen.signal("SIGCONT");
  assert.equal((await plain.client.closed()).code, 1012);
  await eventually(
    () => withGaps.client.pushed("rt.gap").some(({ topic }) => topic === "job:a"),
    "a gap",
  );
  assert.deepEqual([plain.skips, withGaps.skips], [0, 0]);
  await source.send(1);
  await withGaps.reaches(source.sent);
});

test("a gateway that is frozen briefly loses nothing", async (t) => {
  const cluster = await Cluster.start(t);
  const reader = follow(await cluster.connect({ topics: ["job:a"] }));
  cluster.gateway.signal("SIGSTOP");
  const source = new Source(cluster.backend, ["job:a"], 10_000);
  for (let i = 0; i < 20; i++) await source.send(100);
  await cluster.broker.logged(/has stalled/);
  cluster.gateway.signal("SIGCONT");
  await reader.reaches(source.sent);
  assert.equal(reader.skips, 0);
});
