// The worst load at once: readers that have stalled, and far more publishing than can be served.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Status, event, method } from "../support/backend.js";
import { request } from "../support/client.js";
import { Cluster } from "../support/cluster.js";
import { expectMetric } from "../support/metrics.js";
import { SANITIZED, assertPeakBelow, eventually } from "../support/process.js";
import { range } from "../support/traffic.js";

const CAP_MIB = { gateway: 256, broker: 512 };
const skip = SANITIZED && "a sanitizer exceeds the caps, and needs minutes for the backlog";

test(
  "2,000 stalled readers and ten times the capacity end in refusals and gaps",
  { skip },
  async (t) => {
    const gateway = { MAX_MEMORY_BYTES: CAP_MIB.gateway << 20, WRITE_TIMEOUT_SECONDS: 120 };
    const cluster = await Cluster.start(t, { gateway });
    const topics = range(40, (i) => `job:${i}`);
    const readers = [];
    for (let i = 0; i < 2000; i += 100) {
      const connect = async (n) => {
        const reader = await cluster.connect({ user: `u${i + n}`, gaps: true });
        await reader.exchange(topics.map((topic) => request(1, "rt.subscribe", { topic })));
        return reader;
      };
      readers.push(...(await Promise.all(range(100, connect))));
    }
    for (const reader of readers) reader.ws.pause();
    const healthy = await cluster.connect({ gaps: true, topics: ["job:b"] });

    const publications = range(2500, () => event(topics, "x".repeat(200)));
    const batch = method("PublishBatch").requestSerialize({ publications });
    const publish = () => cluster.backend.call("PublishBatch", batch, { timeout: 8000 });
    const outcomes = new Map();
    const calls = [];
    while (calls.length < 500) {
      const count = (code) => outcomes.set(code, (outcomes.get(code) ?? 0) + 1);
      calls.push(
        publish().then(
          () => count(Status.OK),
          ({ code }) => count(code),
        ),
      );
      await sleep(10);
    }
    const accepted = outcomes.get(Status.OK) ?? 0;
    await Promise.all(calls);
    t.diagnostic(
      `${calls.length} batches, ${accepted} taken meanwhile: ${JSON.stringify([...outcomes])}`,
    );
    t.diagnostic(
      `peaks: ${[cluster.gateway, cluster.broker].map((it) => it.peakBytes() >> 20)} MiB`,
    );
    assert.ok(outcomes.has(Status.RESOURCE_EXHAUSTED));
    for (const name of ["gateway", "broker"]) assertPeakBelow(cluster[name], CAP_MIB[name]);

    await cluster.backend.publish("job:b");
    await healthy.awaitEvents(1, 30_000);
    assert.deepEqual(healthy.pushed("rt.gap"), []);
    for (const reader of readers.filter((_, i) => i % 100 === 0)) {
      reader.ws.resume();
      await eventually(
        () => reader.closure ?? reader.frames.at(-1).method === "rt.gap",
        "a gap or a close",
      );
    }
  },
);

test("calls that wait are counted by their memory, however little they took to send", async (t) => {
  const cluster = await Cluster.start(t, { gateways: 0 });
  const link = cluster.fakeGateway([
    { connection: 1, open: { verified: { user: "eve", admin: true } } },
    { connection: 1, commands: { commands: [{ topic: "job:a", subscribe: {} }] } },
  ]);
  const beat = setInterval(() => link.write({ items: [{ credit: { working: true } }] }), 100);
  cluster.onStop(() => clearInterval(beat));
  await cluster.expectStats({ subscriptions: 1 });
  const publish = (request) => cluster.backend.call("PublishBatch", request, { timeout: 3000 });
  publish({ publications: range(30, () => event("job:a", "x".repeat(60_000))) }).catch(() => {});
  await expectMetric(cluster.broker, "belfry_broker_publishers_held", 1);
  const emptyItems = Buffer.alloc(200_000, Buffer.from([0x0a, 0]));
  const codes = await Promise.all(range(100, () => publish(emptyItems).catch(({ code }) => code)));
  assert.ok(codes.includes(Status.RESOURCE_EXHAUSTED));
  assertPeakBelow(cluster.broker, 256);
});
