// RFC 6455, from raw sockets.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { binaryFrame, request } from "../../support/client.js";
import { Cluster } from "../../support/cluster.js";
import { NAMESPACES } from "../../support/files.js";
import { expectMetric } from "../../support/metrics.js";
import { assertPeakBelow, eventually } from "../../support/process.js";
import {
  BINARY,
  CLOSE,
  CONTINUATION,
  FIN,
  PING,
  PONG,
  RawSocket,
  TEXT,
  closePayload,
  masked,
} from "../../support/raw-socket.js";
import { Source, range } from "../../support/traffic.js";

const ping = (id) => JSON.stringify(request(id, "rt.ping"));
const subscribe = (topic) =>
  masked(FIN | TEXT, JSON.stringify(request(0, "rt.subscribe", { topic })));
const ids = async (raw, count) => (await raw.messages(count)).map(({ id }) => id);

/** Each of `cases` must end its own socket with `code`, and leave nothing behind. */
async function assertEachFails(t, code, cases) {
  const cluster = await Cluster.start(t);
  const bystander = await cluster.connect();
  for (const [name, frames] of Object.entries(cases)) {
    const raw = await RawSocket.open(t, cluster.gateway);
    raw.send(...[frames].flat(), masked(FIN | TEXT, ping("too late")));
    assert.equal(await raw.closeCode(), code, name);
    assert.equal(raw.frames.length, 1, name);
  }
  await bystander.call("rt.ping");
  await cluster.expectStats({ connections: 1 });
}

test("a message may be cut anywhere, within a character too, with control frames between", async (t) => {
  const raw = await RawSocket.open(t, (await Cluster.start(t)).gateway);
  const bytes = Buffer.from(ping("é€🔔"));
  const cuts = range(bytes.length + 1);
  for (const cut of cuts) {
    raw.send(
      masked(TEXT, bytes.subarray(0, cut)),
      masked(FIN | PING, String(cut)),
      masked(CONTINUATION),
      masked(FIN | PONG, "unasked"),
      masked(FIN | CONTINUATION, bytes.subarray(cut)),
    );
  }
  assert.deepEqual(
    await ids(raw, cuts.length),
    cuts.map(() => "é€🔔"),
  );
  assert.deepEqual((await raw.payloads(PONG, cuts.length)).map(Number), cuts);

  const long = Buffer.from(ping("🔔".repeat(5000)));
  raw.send(masked(TEXT), ...[...long].map((byte) => masked(CONTINUATION, [byte])), masked(FIN));
  assert.equal((await ids(raw, cuts.length + 1)).at(-1), "🔔".repeat(5000));
});

test("every form of length works both ways, at its edges", async (t) => {
  const gateway = { MAX_PUBLISH_BYTES_PER_SECOND: 1 << 20 };
  const raw = await RawSocket.open(
    t,
    (await Cluster.start(t, { broker: NAMESPACES, gateway })).gateway,
  );
  raw.send(subscribe("chat:a"));
  await raw.messages(1);
  const sizes = [8, 124, 125, 126, 127, 383, 384, 385, 65_535, 65_536, 65_537];
  const sent = sizes.map((size) =>
    binaryFrame(
      0,
      "chat:a",
      range(size - 8, (i) => i * 7),
    ),
  );
  raw.send(...sent.map((payload) => masked(FIN | BINARY, payload)));
  assert.deepEqual(
    (await raw.payloads(BINARY, sizes.length)).map((payload) => payload.subarray(1)),
    sent.map((payload) => payload.subarray(1)),
  );
  const pings = [Buffer.alloc(0), Buffer.alloc(125, 0xfe)];
  raw.send(
    ...pings.map((payload) => masked(FIN | PING, payload)),
    masked(FIN | TEXT),
    masked(FIN | BINARY),
  );
  assert.deepEqual(await raw.payloads(PONG, 2), pings);
  assert.deepEqual(
    (await raw.messages(3)).slice(1).map(({ error }) => error.code),
    [-32700, -32600],
  );
});

test("a handshake and its frames may come a byte at a time", async (t) => {
  const raw = await RawSocket.open(t, (await Cluster.start(t)).gateway, { upgrade: false });
  const frames = [masked(TEXT, ping("x".repeat(200))), masked(FIN | PING, "a"), masked(FIN)];
  for (const byte of Buffer.concat([
    raw.handshake,
    ...frames,
    masked(FIN | CLOSE, closePayload(1000)),
  ])) {
    raw.send(Buffer.from([byte]));
    await sleep(1);
  }
  assert.equal(await raw.closeCode(), 1000);
  assert.deepEqual(
    raw.frames.map(({ opcode }) => opcode),
    [PONG, TEXT, CLOSE],
  );
});

test("a broken frame gets 1002", (t) =>
  assertEachFails(t, 1002, {
    ...Object.fromEntries([
      ...[0x10, 0x20, 0x40, 0x70].flatMap((bits) =>
        [TEXT, PING].map((opcode) => [`bits ${bits} on ${opcode}`, masked(FIN | bits | opcode)]),
      ),
      ...[3, 4, 5, 6, 7, 11, 12, 13, 14, 15].map((code) => [`opcode ${code}`, masked(FIN | code)]),
      ...[0, 999, 1004, 1005, 1006, 1015, 1016, 2999, 5000, 65_535].map((code) => [
        `close code ${code}`,
        masked(FIN | CLOSE, closePayload(code)),
      ]),
    ]),
    unmasked: masked(FIN | TEXT, ping(1), { mask: false }),
    "unmasked ping": masked(FIN | PING, "", { mask: false }),
    "a continuation of nothing": masked(FIN | CONTINUATION, "a"),
    "a message inside another": [masked(TEXT, "["), masked(FIN | TEXT, "]")],
    "a fragmented ping": [masked(PING, "a"), masked(FIN, "b")],
    "a long ping": masked(FIN | PING, "x".repeat(126)),
    "a long close": masked(FIN | CLOSE, closePayload(1000, "x".repeat(124))),
    "half a close code": masked(FIN | CLOSE, [3]),
    "a short length in 2 bytes": masked(FIN | TEXT, ping(1), { width: 2 }),
    "a short length in 8 bytes": masked(FIN | TEXT, ping("x".repeat(200)), { width: 8 }),
  }));

test("text that is not UTF-8 gets 1007, without waiting for its end", (t) =>
  assertEachFails(t, 1007, {
    overlong: masked(FIN | TEXT, [0x22, 0xc0, 0xaf, 0x22]),
    surrogate: masked(FIN | TEXT, [0x22, 0xed, 0xa0, 0x80, 0x22]),
    "past U+10FFFF": masked(FIN | TEXT, [0x22, 0xf4, 0x90, 0x80, 0x80, 0x22]),
    "a lone continuation byte": masked(FIN | TEXT, [0x80]),
    "cut short": masked(FIN | TEXT, [0x22, 0xe2, 0x82]),
    "cut short by an empty fragment": [masked(TEXT, [0x22, 0xe2, 0x82]), masked(FIN)],
    "across fragments": [masked(TEXT, [0x22, 0xe2]), masked(FIN, [0x28, 0xa1, 0x22])],
    "in a first fragment": masked(TEXT, [0xff]),
    "far in": masked(FIN | TEXT, [...Buffer.alloc(5000, 32), 0xff]),
  }));

test("a character that is cut short spoils no other socket's message", async (t) => {
  const cluster = await Cluster.start(t, { gateway: { THREADS: 1 } });
  const bystander = await cluster.connect();
  const raw = await RawSocket.open(t, cluster.gateway);
  raw.send(masked(TEXT, [0x22, 0xe2]), masked(FIN));
  assert.equal(await raw.closeCode(), 1007);
  assert.deepEqual(await bystander.call("rt.ping"), { pong: true });
});

test("a message that is too large gets 1009 from its header", (t) =>
  assertEachFails(t, 1009, {
    "by a byte": masked(FIN | TEXT, "", { length: 65_536 + 4096 + 1 }),
    "2^62": masked(FIN | BINARY, "", { length: 2n ** 62n }),
    "2^64 - 1": masked(FIN | BINARY, "", { length: 2n ** 64n - 1n }),
    "in fragments": [masked(TEXT), ...range(70, () => masked(CONTINUATION, " ".repeat(1000)))],
    "by overflow": [masked(BINARY, "ab"), masked(FIN, "", { length: 2n ** 64n - 1n })],
  }));

test("a Close is answered, with its code, and what follows it is ignored", async (t) => {
  const cluster = await Cluster.start(t);
  const codes = [1000, 1001, 1002, 1003, 1007, 1008, 1009, 1010, 1011, 1012, 1013, 3000, 4999];
  for (const code of [...codes, undefined]) {
    const raw = await RawSocket.open(t, cluster.gateway);
    const close = masked(FIN | CLOSE, code ? closePayload(code, "é".repeat(61)) : "");
    raw.send(masked(TEXT, "unfinished"), close, masked(FIN | PING), close);
    assert.equal(await raw.closeCode(), code ?? 1000);
    assert.equal(raw.frames.length, 1);
  }
  const raw = await RawSocket.open(t, cluster.gateway);
  raw.send(masked(FIN | CLOSE, closePayload(1000, [0xff])));
  assert.ok([1002, 1007].includes(await raw.closeCode()));
  await cluster.expectStats({ connections: 0 });
});

test("a socket that is half closed, at any point, is released", async (t) => {
  const cluster = await Cluster.start(t);
  const frames = Buffer.concat([subscribe("job:a"), masked(TEXT, "x".repeat(200))]);
  for (const cut of [0, 1, 5, 20, frames.length - 205, frames.length - 100, frames.length]) {
    for (const upgrade of [true, false]) {
      const raw = await RawSocket.open(t, cluster.gateway, { upgrade });
      raw.socket.end(
        Buffer.concat([upgrade ? Buffer.alloc(0) : raw.handshake, frames.subarray(0, cut)]),
      );
      await eventually(() => raw.ended, "the server to hang up");
    }
  }
  await cluster.expectStats({ connections: 0, subscriptions: 0 });
  await expectMetric(cluster.gateway, "belfry_gateway_connections", 0);
});

test("a peer that never answers a Close, or never hangs up, is dropped", async (t) => {
  const cluster = await Cluster.start(t, { gateway: { WRITE_TIMEOUT_SECONDS: 1 } });
  const deaf = await RawSocket.open(t, cluster.gateway, { user: "deaf" });
  const lingering = await RawSocket.open(t, cluster.gateway);
  lingering.send(masked(FIN | CLOSE));
  const chatter = setInterval(
    () => [deaf, lingering].forEach((raw) => raw.send(masked(FIN | PONG))),
    50,
  );
  cluster.onStop(() => clearInterval(chatter));
  await cluster.backend.call("Disconnect", { user: "deaf" });
  assert.equal(await deaf.closeCode(), 4003);
  await expectMetric(cluster.gateway, "belfry_gateway_connections", 0);
});

test("pings during a run that is partly written never split a frame", async (t) => {
  const cluster = await Cluster.start(t, { gateway: { MAILBOX_BYTES: 32 << 20 } });
  const raw = await RawSocket.open(t, cluster.gateway);
  raw.send(subscribe("job:a"));
  await raw.messages(1);
  const source = new Source(cluster.backend, ["job:a"], 30_011);
  raw.socket.pause();
  for (let i = 0; i < 5; i++) await source.send(100);
  await expectMetric(cluster.gateway, "belfry_gateway_mailbox_bytes", (bytes) => bytes > 1 << 20);
  for (let i = 0; i < 200; i++) {
    raw.send(masked(FIN | PING, String(i)));
    i % 10 === 0 ? raw.socket.resume() : raw.socket.pause();
    await sleep(1);
  }
  raw.socket.resume();
  assert.deepEqual((await raw.payloads(PONG, 200)).map(Number), range(200));
  assert.deepEqual(
    (await raw.messages(501)).slice(1).map(({ params }) => params.data.n),
    range(500),
  );
});

test("a flood of pings from a client that does not read grows no memory", async (t) => {
  const cluster = await Cluster.start(t);
  const bystander = await cluster.connect();
  const raw = await RawSocket.open(t, cluster.gateway);
  raw.socket.pause();
  const pings = Buffer.concat(range(5000, () => masked(FIN | PING, "x".repeat(125))));
  const end = Date.now() + 3000;
  while (!raw.ended && Date.now() < end) {
    if (!raw.socket.write(pings))
      await Promise.race([once(raw.socket, "drain").catch(() => {}), sleep(100)]);
    await Promise.all([bystander.call("rt.ping"), sleep(10)]);
  }
  assertPeakBelow(cluster.gateway, 50);
});

test("floods of frames that carry no request take little of a worker", async (t) => {
  const cluster = await Cluster.start(t, { gateway: { THREADS: 1 } });
  for (const [name, first, frame] of [
    ["pings", [], masked(FIN | PING)],
    ["pongs", [], masked(FIN | PONG)],
    ["tiny fragments", [masked(BINARY)], masked(CONTINUATION, "a")],
    ["empty fragments", [masked(TEXT)], masked(CONTINUATION)],
  ]) {
    const raw = await RawSocket.open(t, cluster.gateway);
    raw.socket.removeAllListeners("data").resume();
    const before = cluster.gateway.cpuSeconds();
    raw.send(...first, Buffer.alloc(frame.length * 20e6, frame));
    await sleep(1000);
    const used = cluster.gateway.cpuSeconds() - before;
    raw.socket.resetAndDestroy();
    assert.ok(used < 0.5, `${name} took ${used} s of CPU`);
  }
});
