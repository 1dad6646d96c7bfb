// The worst load at once: readers that have stalled, and far more publishing than can be served.

import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:http2";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Status, event, method } from "../../support/backend.js";
import { request } from "../../support/client.js";
import { API_KEY, Cluster } from "../../support/cluster.js";
import { expectMetric } from "../../support/metrics.js";
import { SANITIZED, assertPeakBelow, eventually } from "../../support/process.js";
import { Raw } from "../../support/raw.js";
import { range } from "../../support/traffic.js";

const CAP_MIB = { gateway: 256, broker: 256 };
const skip = SANITIZED && "a sanitizer exceeds the caps, and needs minutes for the backlog";

/** A request whose field 1, a list of strings or of messages, has `count` empty items. */
const emptyFields = (count) => Buffer.alloc(2 * count, Buffer.from([0x0a, 0]));

test(
  "2,000 stalled readers and ten times the capacity end in refusals and gaps",
  { skip },
  async (t) => {
    const gateway = { MAX_MEMORY_BYTES: CAP_MIB.gateway << 20, WRITE_TIMEOUT_SECONDS: 120 };
    const cluster = await Cluster.start(t, { gateway });
    const topics = range(40, (i) => `job:${i}`);
    const readers = [];
    for (let i = 0; i < 2000; i += 100) {
      const join = async (n) => {
        const reader = await cluster.connect({ user: `u${i + n}`, gaps: true });
        await reader.exchange(topics.map((topic) => request(1, "rt.subscribe", { topic })));
        return reader;
      };
      readers.push(...(await Promise.all(range(100, join))));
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
  const publish = (request) => cluster.backend.call("PublishBatch", request);
  publish({ publications: range(30, () => event("job:a", "x".repeat(60_000))) }).catch(() => {});
  await expectMetric(cluster.broker, "belfry_broker_publishers_held", 1);
  const emptyItems = emptyFields(400_000);
  for (let i = 0; i < 10; i++)
    cluster.backend
      .stream()
      .send(emptyItems)
      .catch(() => {});
  await assert.rejects(Promise.race(range(100, () => publish(emptyItems))), {
    code: Status.RESOURCE_EXHAUSTED,
  });
  await cluster.backend.call("Disconnect", { user: "mallory" });
  assertPeakBelow(cluster.broker, 192);
  await cluster.broker.kill(); // A drain would work through the backlog.
});

/** Waits until the broker has stopped taking what `sockets` have to send. */
async function untilStalled(sockets) {
  const sent = () => sockets.reduce((sum, it) => sum + it.bytesWritten - it.writableLength, 0);
  for (let before; before !== (before = sent());) await sleep(700);
}

const ALMOST_ALL = Buffer.alloc((4 << 20) - 1, " ");

test("a backend that freezes with 80 gRPC requests half sent holds up nobody", async (t) => {
  const cluster = await Cluster.start(t, { gateways: 0 });
  const session = connect(`http://${cluster.broker.address}`, { maxSessionMemory: 1000 });
  cluster.onStop(() => session.destroy());
  const begin = (name, length) => {
    const stream = session.request({
      ":method": "POST",
      ":path": method(name).path,
      "content-type": "application/grpc",
      te: "trailers",
      authorization: `Bearer ${API_KEY}`,
    });
    const prefix = Buffer.alloc(5);
    prefix.writeUInt32BE(length, 1);
    stream.on("error", () => {}).write(prefix);
    return stream;
  };
  for (let i = 0; i < 80; i++) begin("PublishBatch", 4 << 20).write(ALMOST_ALL);
  await once(session, "connect");
  await untilStalled([session.socket]);
  assertPeakBelow(cluster.broker, 128);

  const publications = [event("job:a")];
  assert.equal((await cluster.backend.call("PublishBatch", { publications })).accepted, 1);
  const removal = method("Disconnect").requestSerialize({ user: "eve" });
  const [trailers] = await once(
    begin("Disconnect", removal.length).end(removal).resume(),
    "trailers",
  );
  assert.equal(trailers["grpc-status"], "0");
});

test("80 HTTP bodies that are half sent are not all taken in", async (t) => {
  const cluster = await Cluster.start(t, { broker: { HTTP_LISTEN: "127.0.0.1:0" }, gateways: 0 });
  const [, address] = await cluster.broker.logged(/listening on (\S+) \(HTTP_LISTEN\)/);
  const head = (length) =>
    `POST /belfry.v1.Bus/PublishBatch HTTP/1.1\r\nauthorization: Bearer ${API_KEY}\r\nContent-Length: ${length}\r\n\r\n`;
  const stalled = await Promise.all(range(80, () => Raw.open(address, head(4 << 20))));
  const sockets = stalled.map(({ socket }) => socket);
  cluster.onStop(() => sockets.forEach((socket) => socket.destroy()));
  for (const socket of sockets) socket.write(ALMOST_ALL);
  await untilStalled(sockets);
  assertPeakBelow(cluster.broker, 192);

  const small = await Raw.open(address, head(2), "{}");
  const large = await Raw.open(address, head(100_000), "{}".padEnd(100_000));
  sockets.push(small.socket, large.socket);
  await small.sees('"accepted":0');
  for (const { socket } of stalled) socket.resetAndDestroy();
  await large.sees('"accepted":0');
});

test("a request of two million fields is refused before it is decoded", async (t) => {
  const cluster = await Cluster.start(t, { gateways: 0 });
  const request = emptyFields(2_000_000);
  for (const name of ["Publish", "PublishBatch", "Inbox.Notify", "Inbox.NotifyBatch"]) {
    await assert.rejects(cluster.backend.call(name, request), {
      code: Status.INVALID_ARGUMENT,
      details: /over 500000 fields/,
    });
  }
  assertPeakBelow(cluster.broker, 96);
});
