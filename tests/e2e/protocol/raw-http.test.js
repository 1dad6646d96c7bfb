// HTTP/1.1 from raw sockets, and the cases in JSON-RPC's specification.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { request } from "../../support/client.js";
import { API_KEY, Cluster, token } from "../../support/cluster.js";
import { assertPeakBelow, eventually } from "../../support/process.js";
import { Raw, frame, handshake } from "../../support/raw.js";
import { range } from "../../support/traffic.js";

const get = (path, ...headers) =>
  [`GET ${path} HTTP/1.1`, "Host: a", ...headers, "", ""].join("\r\n");
const statuses = (raw) =>
  [...raw.received.matchAll(/HTTP\/1\.\d (\d+)/g)].map(([, it]) => Number(it));
const ended = (raw, timeout) => eventually(() => raw.ended, "the server to hang up", timeout);
const PING = frame(0x81, JSON.stringify(request(1, "rt.ping")));

async function startAll(t) {
  const cluster = await Cluster.start(t, { broker: { HTTP_LISTEN: "127.0.0.1:0" } });
  const [, api] = await cluster.broker.logged(/listening on (\S+) \(HTTP_LISTEN\)/);
  return { cluster, api, address: cluster.gateway.address };
}

test("an upgrade's headers may be in any case, in lists, or on several lines", async (t) => {
  const cluster = await Cluster.start(t);
  const jwt = await token();
  const ticket = async () =>
    (await cluster.backend.call("MintTicket", { user: "ada" })).subprotocol;
  const lower = (bytes) => String(bytes).replace(/^[\w-]+:/gm, (name) => name.toLowerCase());
  for (const bytes of [
    lower(handshake(jwt, { Connection: "upgrade", Upgrade: "WebSocket" })),
    handshake(jwt, { Connection: "keep-alive, Upgrade", Authorization: `bearer  ${jwt} ` }),
    handshake(jwt, {
      Connection: "keep-alive\r\nConnection: ,\tUPGRADE",
      Upgrade: "h2c, websocket",
    }),
    handshake(jwt, { "Sec-WebSocket-Extensions": "permessage-deflate; client_max_window_bits" }),
    handshake(jwt, { "Content-Length": 0, Via: "1.1 a, 1.1 b", "X-Forwarded-For": "a, b" }),
    handshake("none", { "Sec-WebSocket-Protocol": `chat, ${await ticket()}` }),
    handshake("none", {
      "Sec-WebSocket-Protocol": `chat\r\nSec-WebSocket-Protocol: ${await ticket()}`,
    }),
    String(handshake(jwt)).replace("GET /", "GET http://belfry.test/"),
  ]) {
    const raw = await Raw.open(cluster.gateway.address, bytes, PING);
    await raw.sees('"pong":true');
    assert.doesNotMatch(raw.received, /Extensions|Protocol: chat/i);
    raw.socket.destroy();
  }
});

test("pipelined requests are answered in order, an upgrade among them", async (t) => {
  const { api, address } = await startAll(t);
  const jwt = await token();
  const ticket = `POST /api/rt/ticket HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer ${jwt}\r\n`;
  const raw = await Raw.open(
    address,
    `${ticket}Content-Length: 14\r\n\r\nGET / HTTP/1.1`,
    get("/none"),
    `${ticket}Transfer-Encoding: chunked\r\n\r\n2;a=b\r\nab\r\n0\r\nTrailer: x\r\n\r\n`,
    get("/api/config").replace("GET", "HEAD"),
    handshake(jwt),
    PING,
  );
  await raw.sees('"pong":true');
  assert.deepEqual(statuses(raw), [200, 404, 200, 200, 101]);
  raw.socket.destroy();

  const call = (name, body) =>
    `POST /belfry.v1.Bus/${name} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer ${API_KEY}\r\n` +
    `Content-Length: ${body.length}\r\n\r\n${body}`;
  const backend = await Raw.open(
    api,
    call("Stats", "{}"),
    call("Publish", "{"),
    call("Stats", "{}"),
  );
  backend.socket.end();
  await ended(backend);
  assert.deepEqual(statuses(backend), [200, 400, 200]);
});

test("a request whose length is in doubt ends its connection, and nothing after it is read", async (t) => {
  const { api, address } = await startAll(t);
  for (const target of [address, api]) {
    for (const headers of [
      "Content-Length: 1\r\nContent-Length: 2",
      "Content-Length: -1",
      "Content-Length: 1x",
      "Content-Length: 99999999999999999999999",
      "Content-Length: 5\r\nTransfer-Encoding: chunked",
      "Transfer-Encoding: chunked\r\nContent-Length: 5",
      "Transfer-Encoding: gzip",
      "Transfer-Encoding: chunked, gzip",
      "Transfer-Encoding : chunked",
      "Transfer-Encoding: chunked\r\n\r\nzz",
      "A: b\nContent-Length: 5",
      "A: \0",
    ]) {
      const raw = await Raw.open(
        target,
        get("/api/config", headers),
        "0\r\n\r\n",
        get("/api/config"),
      );
      await ended(raw);
      assert.deepEqual(statuses(raw), [400], headers);
    }
  }
});

test("a body that is too large is refused before it has arrived", async (t) => {
  const { cluster, api, address } = await startAll(t);
  for (const target of [address, api]) {
    for (const rest of [
      "Content-Length: 5000000000\r\n\r\n",
      "Expect: 100-continue\r\nContent-Length: 50000000\r\n\r\n",
      "Transfer-Encoding: chunked\r\n\r\nffffffff\r\n",
      `Transfer-Encoding: chunked\r\n\r\n${`1000\r\n${"x".repeat(4096)}\r\n`.repeat(5000)}`,
    ]) {
      const raw = await Raw.open(target, `POST /api/rt/ticket HTTP/1.1\r\nHost: a\r\n${rest}`);
      await ended(raw);
      assert.deepEqual(statuses(raw), [413], rest.slice(0, 50));
    }
    // Neither a chunk's header nor the trailer counts as body.
    for (const start of ["1;", "0\r\nA: "]) {
      const head = `POST /api/rt/ticket HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n${start}`;
      const raw = await Raw.open(target, head, Buffer.alloc(80 << 20, "x"));
      await raw.sees("HTTP/1.1 431");
      raw.socket.destroy();
    }
  }
  for (const server of [cluster.gateway, cluster.broker]) assertPeakBelow(server, 60);
});

test("slow headers, a slow body and unread answers are cut off, and delay nobody", async (t) => {
  const { cluster, address } = await startAll(t);
  const drips = [
    await Raw.open(address, "GET /api/config HTTP/1.1\r\nA: "),
    await Raw.open(address, get("/api/config"), "GET /"),
    await Raw.open(address, get("/api/config", "Content-Length: 1000")),
  ];
  const deaf = await Raw.open(address, ...range(2000, () => get("/api/asyncapi.json")));
  deaf.socket.pause();
  const all = [...drips, deaf];
  const start = Date.now();
  while (!all.every((raw) => raw.ended) && Date.now() - start < 20_000) {
    for (const raw of all) raw.socket.write("x");
    assert.equal((await fetch(`${cluster.gateway.url}/api/config`)).status, 200);
    await sleep(200);
  }
  assert.deepEqual(
    all.map((raw) => raw.ended),
    [true, true, true, true],
  );
  assertPeakBelow(cluster.gateway, 50);
});

// Section 7's examples, in its order, with Belfry's methods standing for its own.
test("each example in JSON-RPC 2.0 has its outcome", async (t) => {
  const client = await (await Cluster.start(t)).connect();
  const topic = { topic: "job:a" };
  const notification = (method, params) => ({ jsonrpc: "2.0", method, params });
  const outcome = (reply) => {
    if (Array.isArray(reply)) return reply.map(outcome);
    assert.equal(reply.jsonrpc, "2.0");
    assert.notEqual("result" in reply, "error" in reply);
    return `${JSON.stringify(reply.id)} ${reply.error?.code ?? Object.keys(reply.result)}`;
  };
  const invalid = "null -32600";
  for (const [message, expected] of [
    [request(1, "rt.ping", [42, 23]), "1 pong"],
    [request(2, "rt.subscribe", ["job:a"]), "2 -32602"],
    [request(3, "rt.subscribe", { other: 1, ...topic }), "3 subscribed"],
    [request(4, "rt.unsubscribe", { ...topic, other: 1 }), "4 unsubscribed"],
    [notification("rt.ping", [1, 2, 3, 4, 5])],
    [notification("missing")],
    [request("1", "missing"), '"1" -32601'],
    ['{"jsonrpc": "2.0", "method": "rt.ping, "params": "a", "b]', "null -32700"],
    [{ jsonrpc: "2.0", method: 1, params: "a" }, invalid],
    [`[${JSON.stringify(request("1", "rt.ping"))}, {"jsonrpc": "2.0", "method"]`, "null -32700"],
    [[], invalid],
    [[1], [invalid]],
    [
      [1, 2, 3],
      [invalid, invalid, invalid],
    ],
    [
      [
        request("1", "rt.ping", [1, 2, 4]),
        notification("rt.ping", [7]),
        request("2", "rt.subscribe", topic),
        { stray: "object" },
        request("5", "missing", { name: "a" }),
        request("9", "rt.ping"),
      ],
      ['"1" pong', '"2" subscribed', invalid, '"5" -32601', '"9" pong'],
    ],
    [[notification("rt.ping", [1, 2, 4]), notification("rt.unsubscribe", topic)]],
  ]) {
    client.frames.length = 0;
    client.send(message);
    await client.sync();
    assert.deepEqual(client.frames.slice(0, -1).map(outcome), expected ? [expected] : []);
  }
});
