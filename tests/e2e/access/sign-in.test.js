import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { Status, timestamp } from "../../support/backend.js";
import { Client } from "../../support/client.js";
import { Cluster, token } from "../../support/cluster.js";

const now = () => Math.floor(Date.now() / 1000);
const bearer = (jwt) => ({ authorization: `Bearer ${jwt}` });
const postTicket = (gateway, headers) =>
  fetch(`${gateway.url}/api/rt/ticket`, { method: "POST", headers });
const AUTH_FAILED = { status: 401, error: "ws_auth_failed" };

test("a ticket carries its token's user, role and expiry to any gateway", async (t) => {
  const cluster = await Cluster.start(t, { gateways: 2 });
  const exp = now() + 500;
  const response = await postTicket(cluster.gateway, bearer(await token({ role: "admin", exp })));
  const { ticket, ...rest } = await response.json();
  assert.match(ticket, /^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$/);
  assert.deepEqual(rest, { expires_in_seconds: 30, subprotocol: `oxi.ticket.${ticket}` });
  assert.equal(response.headers.get("cache-control"), "no-store");

  const client = await cluster.connect({
    gateway: cluster.gateways[1],
    protocols: ["other", rest.subprotocol],
    headers: bearer(await token({ sub: "the-ticket-wins" })),
  });
  assert.equal(client.ws.protocol, rest.subprotocol);
  const { connection, ...session } = await client.call("rt.session");
  assert.equal(typeof connection, "string");
  assert.deepEqual(session, {
    user: "ada",
    admin: true,
    session: null,
    tenants: [],
    expires_at: new Date(exp * 1000).toISOString().replace("Z", "000Z"),
  });
  assert.equal(client.frames.length, 1, "there is no greeting");
});

test("a ticket works once, even when raced across gateways", async (t) => {
  const cluster = await Cluster.start(t, { gateways: 2 });
  for (let round = 0; round < 25; round++) {
    const { subprotocol } = await cluster.backend.call("MintTicket", { user: "ada" });
    const tries = await Promise.allSettled(
      [0, 1, 0, 1].map((i) =>
        cluster.connect({ gateway: cluster.gateways[i], protocols: [subprotocol] }),
      ),
    );
    assert.deepEqual(tries.map(({ reason }) => reason?.status ?? 101).sort(), [101, 401, 401, 401]);
  }
});

test("a bad ticket is refused even beside a good token", async (t) => {
  const cluster = await Cluster.start(t);
  for (const ticket of [randomUUID(), "x", ""]) {
    const options = { protocols: [`oxi.ticket.${ticket}`], headers: bearer(await token()) };
    await assert.rejects(cluster.connect(options), AUTH_FAILED);
  }
  await assert.rejects(Client.open(cluster.gateway.address), AUTH_FAILED);
});

test("bad tokens get 401 and the cause, on both routes", async (t) => {
  const cluster = await Cluster.start(t);
  const [head, body, signature] = (await token()).split(".");
  const part = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
  for (const [jwt, message] of [
    ["garbage", /not a JWT/],
    [`${head}.${body}.${signature}.x`, /not a JWT/],
    [`${head}.${body}.`, /signature/],
    [`${head}.${body}.${signature.slice(0, 22)}`, /signature/],
    [`${head}.${body}.${signature}AAAA`, /signature/],
    [`${head}.${body}.\xff\xfe`, /signature/],
    [`${head}.${part({ sub: "eve", exp: now() + 99 })}.${signature}`, /signature/],
    [`${part({ alg: "none" })}.${body}.`, /HS256/],
    [await token({}, { header: { alg: "HS512" } }), /HS256/],
    [await token({}, { secret: "another-secret-of-at-least-32-bytes" }), /signature/],
    [await token({ exp: now() - 1 }), /expired/],
    [await token({ exp: undefined }), /exp/],
    [await token({ exp: String(now() + 99) }), /exp/],
    [await token({ nbf: now() + 600 }), /nbf/],
    [await token({ iat: Date.now() }), /iat/],
    [await token({ sub: undefined }), /sub/],
    [await token({ sub: 42 }), /sub/],
    [await token({ sub: "" }), /sub/],
    [await token({ sub: "a\nb" }), /sub/],
    [await token({ sub: "é".repeat(65) }), /sub/],
    [await token({ sub: "\ud800" }), /claims/],
    [await token({ role: "anonymous" }), /anonymous/],
    [await token({ role: ["admin", "anonymous"] }), /anonymous/],
    [await token({ role: "authenticated", is_anonymous: true }), /is_anonymous/],
    [await token({ cnf: { jkt: "thumbprint" } }), /cnf/],
  ]) {
    await assert.rejects(cluster.connect({ headers: bearer(jwt) }), { ...AUTH_FAILED, message });
    assert.equal((await postTicket(cluster.gateway, bearer(jwt))).status, 401);
  }
  await cluster.expectStats({ connections: 0, gateways: 1 });
});

test("any plain text is a user id, and a UUID is one in either case", async (t) => {
  const cluster = await Cluster.start(t);
  const uuid = randomUUID();
  for (const [sub, user = sub] of [
    ["42"],
    ["auth0|x"],
    ["urn:x:y"],
    ['Ada "L" \\ <a@example.com> 🔔'],
    ["é".repeat(64)],
    [uuid.toUpperCase(), uuid],
  ]) {
    const client = await cluster.connect({ user: sub, claims: { exp: 1e18 } });
    assert.equal((await client.call("rt.session")).user, user);
    await cluster.backend.publish(`user:${sub}:notifications`);
    assert.equal((await client.awaitEvents(1))[0].topic, `user:${user}:notifications`);
  }
});

test("the role claim is a literal key or a JSON Pointer, a string or a list", async (t) => {
  const cluster = await Cluster.start(t, { gateways: 0 });
  const ADMIN_ROLES = "ops, root";
  const literal = await cluster.startGateway({ JWT_ROLE_CLAIM: "https://x.test/r", ADMIN_ROLES });
  const pointer = await cluster.startGateway({ JWT_ROLE_CLAIM: "/realm/roles", ADMIN_ROLES });
  for (const [gateway, claims, admin] of [
    [literal, { "https://x.test/r": "root" }, true],
    [literal, { "https://x.test/r": "admin" }, false],
    [pointer, { realm: { roles: ["user", 7, "ops"] } }, true],
    [pointer, { realm: "ops" }, false],
  ]) {
    const client = await cluster.connect({ gateway, claims });
    assert.equal((await client.call("rt.session")).admin, admin);
  }
});

test("no role makes an admin until ADMIN_ROLES names it", async (t) => {
  const cluster = await Cluster.start(t, { gateway: { ADMIN_ROLES: undefined } });
  const client = await cluster.connect({ claims: { role: ["admin", ""], is_anonymous: false } });
  assert.equal((await client.call("rt.session")).admin, false);
  await assert.rejects(client.subscribe("admin:connections"), { message: "topic_forbidden" });
});

test("without JWT_SECRET only minted tickets get in", async (t) => {
  const cluster = await Cluster.start(t, { gateway: { JWT_SECRET: "" } });
  await assert.rejects(cluster.connect(), AUTH_FAILED);
  const { subprotocol } = await cluster.backend.call("MintTicket", { user: "ada" });
  const session = await (await cluster.connect({ protocols: [subprotocol] })).call("rt.session");
  assert.equal(session.admin, false);
  assert.ok(Math.abs(Date.parse(session.expires_at) - Date.now() - 3600_000) < 60_000);
});

test("MintTicket names a bad field", async (t) => {
  const { backend } = await Cluster.start(t, { gateways: 0 });
  for (const [request, details] of [
    [{}, /^user/],
    [{ user: "a\tb" }, /^user/],
    [{ user: "ada", expires_at: { seconds: Date.now() } }, /^expires_at.*seconds/],
    [{ user: "ada", expires_at: timestamp(Date.now() - 1000) }, /^expires_at/],
  ]) {
    await assert.rejects(backend.call("MintTicket", request), {
      code: Status.INVALID_ARGUMENT,
      details,
    });
  }
});

test("a socket is closed with 4001 when its token expires", async (t) => {
  const cluster = await Cluster.start(t);
  const expiry = Date.now() + 1500;
  const { subprotocol } = await cluster.backend.call("MintTicket", {
    user: "ada",
    expires_at: timestamp(expiry),
  });
  const byTicket = await cluster.connect({ protocols: [subprotocol], gaps: true });
  const byToken = await cluster.connect({ claims: { exp: expiry / 1000 } });
  for (const client of [byTicket, byToken]) {
    assert.equal((await client.closed()).code, 4001);
    assert.ok(Date.now() >= expiry - 5);
  }
  await cluster.expectStats({ connections: 0 });
});

test("a user's unused tickets and open sockets are bounded", async (t) => {
  const cluster = await Cluster.start(t, { gateways: 2, gateway: { MAX_CONNECTIONS_PER_USER: 3 } });
  const headers = bearer(await token());
  const tickets = [];
  for (let i = 0; i < 256; i++)
    tickets.push(await (await postTicket(cluster.gateway, headers)).json());
  assert.equal(new Set(tickets.map(({ ticket }) => ticket)).size, 256);
  assert.equal((await postTicket(cluster.gateways[1], headers)).status, 429);
  await assert.rejects(cluster.broker.backend.call("MintTicket", { user: "ada" }), {
    code: Status.RESOURCE_EXHAUSTED,
  });

  const sockets = [await cluster.connect(), await cluster.connect(), await cluster.connect()];
  const protocols = [tickets[0].subprotocol];
  await assert.rejects(cluster.connect({ protocols }), { status: 429 });
  await cluster.connect({ user: "bob" });
  await cluster.connect({ gateway: cluster.gateways[1] });
  await sockets[0].close();
  await cluster.expectStats({ connections: 4 });
  await cluster.connect({ protocols });
  assert.equal((await postTicket(cluster.gateway, headers)).status, 200);
});
