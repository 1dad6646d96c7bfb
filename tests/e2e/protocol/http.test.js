import assert from "node:assert/strict";
import { test } from "node:test";
import { request } from "../../support/client.js";
import { Cluster, token } from "../../support/cluster.js";
import { ALONE } from "../../support/joined.js";
import { eventually } from "../../support/process.js";
import { Raw, frame, handshake } from "../../support/raw.js";

test("/api/config needs no sign-in and reports the broker's retention", ALONE, async (t) => {
  const { gateway } = await Cluster.start(t, {
    broker: { NOTIFICATIONS_RETENTION_DAYS: 0 },
    gateway: { MESSAGEBUS_KEEPALIVE_SECONDS: 20 },
  });
  const { version, ...config } = await (await fetch(`${gateway.url}/api/config`)).json();
  assert.match(version, /^\d+\.\d+\.\d+$/);
  assert.deepEqual(config, {
    features: { message_bus: true, notifications: false },
    messagebus_keepalive_seconds: 20,
    notifications_retention_days: 1,
  });
});

test("the master switch makes /api/rt/* a 404", async (t) => {
  const cluster = await Cluster.start(t, { gateway: { MESSAGEBUS_ENABLE: "False" } });
  const { url } = cluster.gateway;
  assert.equal((await (await fetch(`${url}/api/config`)).json()).features.message_bus, false);
  assert.equal((await fetch(`${url}/api/rt/ticket`, { method: "POST" })).status, 404);
  await assert.rejects(cluster.connect(), { status: 404 });
});

test("only the gateway's own origin and the listed ones get in", async (t) => {
  const cluster = await Cluster.start(t);
  const plain = cluster.gateway;
  const listed = await cluster.startGateway({
    PUBLIC_URL: "https://rt.example.com/belfry",
    ALLOWED_ORIGINS: "HTTPS://App.Example.com:443/, http://localhost:5173",
  });
  const open = await cluster.startGateway({ ALLOWED_ORIGINS: "*" });
  for (const [gateway, origin, allowed] of [
    [plain, plain.url, true],
    [plain, `https://${plain.address}`, true],
    [plain, `http://${cluster.host}:1`, false],
    [plain, "null", false],
    [listed, "https://rt.example.com", true],
    [listed, "https://app.example.com", true],
    [listed, "http://localhost:5173", true],
    [listed, listed.url, false],
    [listed, "http://app.example.com", false],
    [listed, "https://app.example.com.other.test", false],
    [open, "https://anywhere.test", true],
  ]) {
    const upgrade = await cluster.connect({ gateway, origin }).catch((error) => error);
    assert.equal(upgrade.status, allowed ? undefined : 403, origin);
    const headers = { origin, authorization: `Bearer ${await token()}` };
    const response = await fetch(`${gateway.url}/api/rt/ticket`, { method: "POST", headers });
    assert.equal(response.status, allowed ? 200 : 403);
    assert.equal(response.headers.get("access-control-allow-origin"), allowed ? origin : null);
  }
});

test("a listed page passes its preflight and can read an error", async (t) => {
  const origin = "https://app.example.com";
  const { gateway } = await Cluster.start(t, { gateway: { ALLOWED_ORIGINS: origin } });
  const url = `${gateway.url}/api/rt/ticket`;
  const preflight = await fetch(url, {
    method: "OPTIONS",
    headers: { origin, "access-control-request-headers": "authorization,traceparent" },
  });
  assert.equal(preflight.status, 204);
  assert.equal(preflight.headers.get("access-control-allow-methods"), "POST");
  assert.equal(preflight.headers.get("access-control-allow-headers"), "authorization,traceparent");
  const refusal = await fetch(url, { method: "POST", headers: { origin } });
  assert.equal(refusal.headers.get("access-control-allow-origin"), origin);
  assert.deepEqual(Object.keys(await refusal.json()), ["error", "message"]);
});

test("malformed requests get a status that names the cause", async (t) => {
  const cluster = await Cluster.start(t);
  const jwt = await token();
  for (const [bytes, status] of [
    ["GET /nothing HTTP/1.1\r\n\r\n", 404],
    ["GET /api/rt/ticket HTTP/1.1\r\n\r\n", 405],
    ["GET /%zz HTTP/1.1\r\n\r\n", 400],
    ["hello\r\n\r\n", 400],
    [`GET /api/config HTTP/1.1\r\nX: ${"x".repeat(40_000)}\r\n\r\n`, 431],
    ["POST /api/rt/ticket HTTP/1.1\r\nContent-Length: 9999999\r\n\r\n", 413],
    [handshake(jwt, { Upgrade: "h2c" }), 426],
    [handshake(jwt, { "Sec-WebSocket-Version": "8" }), 426],
    [handshake(jwt, { "Sec-WebSocket-Key": "short" }), 400],
    [handshake("x", { "Sec-WebSocket-Protocol": "oxi.ticket.\xff" }), 401],
  ]) {
    const raw = await Raw.open(cluster.gateway.address, bytes);
    await raw.sees(`HTTP/1.1 ${status} `);
    await raw.sees('"message":');
    raw.socket.destroy();
  }
  await cluster.expectStats({ connections: 0, gateways: 1 });
  await cluster.stop(); // Only then is the log complete.
  assert.doesNotMatch(cluster.gateway.log, /lost the link/);
});

test("frames sent with a Firefox-style handshake are answered after it", async (t) => {
  const cluster = await Cluster.start(t);
  const raw = await Raw.open(
    cluster.gateway.address,
    "GET /api/config HTTP/1.1\r\n\r\n",
    handshake(await token(), { Connection: "keep-alive, Upgrade", Upgrade: "WebSocket" }),
    frame(0x81, JSON.stringify(request(1, "rt.ping"))),
  );
  await raw.sees("pong");
  raw.socket.write(frame(0x88, [3, 232]));
  await eventually(() => raw.ended, "the gateway to hang up");
  assert.match(raw.received, /^HTTP\/1.1 200.*HTTP\/1.1 101.*\r\n\r\n\x81.*"pong":true}}\x88/s);
});
