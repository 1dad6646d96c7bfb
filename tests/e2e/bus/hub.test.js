// What backends can see of sockets and do to them.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Status, event } from "../../support/backend.js";
import { Cluster, token } from "../../support/cluster.js";
import { NAMESPACES } from "../../support/files.js";
import { eventually } from "../../support/process.js";
import { range } from "../../support/traffic.js";

const start = (t, options) =>
  Cluster.start(t, { ...options, broker: { ...NAMESPACES, ...options?.broker } });
const outcome = async (cluster, name, connection, topic) =>
  (await cluster.backend.call(name, { connection, topic })).outcome.replace("OUTCOME_", "");

/** Runs `meanwhile` on a new broker that `gateway` has not linked to yet. */
async function whileCutOff(cluster, gateway, meanwhile) {
  gateway.signal("SIGSTOP");
  await cluster.broker.kill();
  await cluster.startBroker();
  await meanwhile();
  gateway.signal("SIGCONT");
}

test("a backend reaches one socket, or all but one", async (t) => {
  const cluster = await start(t, { gateways: 2 });
  const clients = await Promise.all(
    range(3, (i) => cluster.connect({ topics: ["news:a"], gateway: cluster.gateways[i % 2] })),
  );
  const id = await clients[0].id();
  assert.equal((await cluster.backend.publish(`connection:${id}`, "one")).subscribers, 1);
  const others = { ...event(["news:a", `connection:${id}`], "others"), exclude_connection: id };
  assert.equal((await cluster.backend.call("Publish", others)).subscribers, 2);
  await Promise.all(clients.map((client) => client.sync()));
  assert.deepEqual(
    clients.map(({ events }) => events.map(({ data }) => data)),
    [["one"], ["others"], ["others"]],
  );
  await assert.rejects(cluster.backend.call("Publish", { ...others, exclude_connection: "7" }), {
    details: /^exclude_connection/,
  });
});

test("Subscribe skips gates and keeps limits, and Unsubscribe revokes", async (t) => {
  const cluster = await start(t, {
    broker: { MAX_TOPICS_PER_CONNECTION: 2, MAX_SUBSCRIPTIONS: 3 },
  });
  const client = await cluster.connect({ claims: { role: "user" } });
  const other = await cluster.connectGuest();
  const [id, otherId] = [await client.id(), await other.id()];
  for (const [connection, topic, expected] of [
    [id, "doc:secret", "SUBSCRIBED"],
    [id, "doc:secret", "SUBSCRIBED"],
    [id, "user:ada:notifications", "SUBSCRIBED"],
    [id, "user:bob:notifications", "SUBSCRIBED"],
    [id, "job:a", "PEER_LIMIT"],
    [otherId, "job:a", "SUBSCRIBED"],
    [otherId, "job:b", "HUB_LIMIT"],
    [otherId, `news:${"x".repeat(251)}`, "TOPIC_TOO_LONG"],
  ]) {
    assert.equal(await outcome(cluster, "Subscribe", connection, topic), expected, topic);
  }
  for (const [connection, topic] of [
    [id, "nothing"],
    [id, "user:bob:authz"],
    ["7", "job:a"],
  ]) {
    await assert.rejects(outcome(cluster, "Subscribe", connection, topic), {
      code: Status.INVALID_ARGUMENT,
    });
  }
  await client.subscribe("doc:secret");
  await assert.rejects(client.call("rt.publish", { topic: "doc:secret", event: "client-x" }), {
    code: -32007,
  });
  await cluster.backend.publish(["doc:secret", "user:bob:notifications"], 1);
  assert.equal(await outcome(cluster, "Unsubscribe", id, "doc:secret"), "UNSUBSCRIBED");
  await cluster.backend.publish("doc:secret", 2);
  await client.sync();
  assert.deepEqual(
    client.frames
      .filter(({ method }) => method)
      .map(({ params }) => [params.topic, params.event ?? params.reason]),
    [
      ["doc:secret", "member_joined"],
      ["doc:secret", "tick"],
      ["user:bob:notifications", "tick"],
      ["doc:secret", "unsubscribed"],
    ],
  );
});

test("a backend's subscriptions survive a relink, and its unsubscribes too", async (t) => {
  const cluster = await start(t);
  const client = await cluster.connect({
    claims: { role: "user" },
    topics: ["news:a"],
    gaps: true,
  });
  const id = await client.id();
  await outcome(cluster, "Subscribe", id, "job:a");
  await outcome(cluster, "Unsubscribe", id, "news:a");
  await whileCutOff(cluster, cluster.gateway, () => {});
  await client.awaitPushed("rt.gap", 3);
  assert.equal((await cluster.backend.publish(["news:a", "job:a"])).subscribers, 1);
  assert.equal((await client.awaitEvents(1))[0].topic, "job:a");
});

test("a change that the gateway has not confirmed is not reported as done", async (t) => {
  const cluster = await start(t);
  const id = await (await cluster.connect()).id();
  cluster.gateway.signal("SIGSTOP");
  const refused = assert.rejects(outcome(cluster, "Subscribe", id, "job:a"), {
    code: Status.UNAVAILABLE,
  });
  await cluster.expectStats({ subscriptions: 1 });
  await cluster.gateway.kill();
  await refused;
});

test("a closed id stays closed, and ids are never reused", async (t) => {
  const cluster = await start(t);
  const ids = new Set();
  for (let i = 0; i < 30; i++) {
    const client = await cluster.connect({
      gateway: i < 20 ? cluster.gateway : await cluster.startGateway(),
    });
    const id = await client.id();
    ids.add(id);
    await Promise.all([outcome(cluster, "Subscribe", id, "job:a"), client.close()]);
  }
  assert.equal(ids.size, 30);
  await cluster.expectStats({ connections: 0, subscriptions: 0 });
  for (const id of ids) assert.equal(await outcome(cluster, "Subscribe", id, "job:a"), "CLOSED");

  // Also when the socket was only out of the broker's sight.
  const hidden = await cluster.connect({ gaps: true });
  const id = await hidden.id();
  await whileCutOff(cluster, cluster.gateway, async () => {
    await cluster.expectStats({ partial: undefined });
    assert.equal(await outcome(cluster, "Unsubscribe", id, "job:a"), "CLOSED");
  });
  assert.equal((await hidden.closed()).code, 1013);
});

test("topics and connections are listed in pages", async (t) => {
  const cluster = await start(t);
  const names = range(7, (i) => `news:${i}`);
  const ada = await cluster.connect({ topics: ["job:a", ...names, "ops:a"] });
  await Promise.all(
    range(4, () => cluster.connect({ user: "bob", claims: { role: "x" }, topics: ["news:0"] })),
  );
  await cluster.connectGuest();
  const { backend } = cluster;

  const topics = await backend.pages("ListTopics", { prefix: "news:", page_size: 3 });
  assert.deepEqual(
    topics.map((page) => page.topics.length),
    [3, 3, 1],
  );
  assert.deepEqual(
    topics.flatMap((page) => page.topics),
    names.map((topic, i) => ({ topic, subscribers: i === 0 ? 5 : 1 })),
  );
  assert.equal((await backend.call("ListTopics")).topics.length, 9);

  const everyone = (await backend.pages("ListConnections", { page_size: 2 })).flatMap(
    (page) => page.connections,
  );
  assert.deepEqual(everyone.map(({ user, guest }) => (guest ? "(guest)" : user)).sort(), [
    "(guest)",
    "ada",
    ...range(4, () => "bob"),
  ]);
  const [{ expires_at, ...own }, ...none] = (await backend.call("ListConnections", { user: "ada" }))
    .connections;
  assert.deepEqual(
    [own, none],
    [{ connection: await ada.id(), user: "ada", admin: true, guest: false, subscriptions: 9 }, []],
  );
  assert.ok(expires_at.seconds > Date.now() / 1000);
  await assert.rejects(backend.call("Members", { topic: "news:0", page_token: "x" }), {
    details: /^page_token/,
  });
});

test("Disconnect closes one socket with 4003, and its user may come back", async (t) => {
  const cluster = await start(t);
  const [first, second] = [await cluster.connect({ gaps: true }), await cluster.connect()];
  const connection = await first.id();
  assert.deepEqual(await cluster.backend.call("Disconnect", { connection }), { disconnected: 1 });
  assert.deepEqual(await cluster.backend.call("Disconnect", { connection }), { disconnected: 0 });
  assert.deepEqual(await first.closed(), { code: 4003, reason: "removed" });
  await second.sync();
  await cluster.connect({ claims: { iat: 1 } });
  for (const request of [{}, { user: "ada", connection }]) {
    await assert.rejects(cluster.backend.call("Disconnect", request), {
      code: Status.INVALID_ARGUMENT,
    });
  }
});

test("Disconnect refuses a user's older sockets, tickets and tokens, and no newer ones", async (t) => {
  const cluster = await start(t, { gateways: 2 });
  const sockets = await Promise.all(
    cluster.gateways.map((gateway) => cluster.connect({ gateway })),
  );
  const bystander = await cluster.connect({ user: "bob" });
  const headers = { authorization: `Bearer ${await token()}` };
  const { subprotocol } = await cluster.backend.call("MintTicket", { user: "ada" });

  assert.deepEqual(await cluster.backend.call("Disconnect", { user: "ada" }), { disconnected: 2 });
  await cluster.connect();
  await cluster.connect({
    protocols: [(await cluster.backend.call("MintTicket", { user: "ada" })).subprotocol],
  });
  for (const socket of sockets) assert.equal((await socket.closed()).code, 4003);
  for (const options of [
    { headers },
    { protocols: [subprotocol] },
    { claims: { iat: undefined } },
  ]) {
    await assert.rejects(cluster.connect(options), { status: 401 });
  }
  assert.equal(
    (await fetch(`${cluster.gateway.url}/api/rt/ticket`, { method: "POST", headers })).status,
    401,
  );
  await bystander.sync();
});

test("Disconnect reaches a gateway that was cut off", async (t) => {
  const cluster = await start(t);
  const options = { topics: ["news:a"], gaps: true };
  const byUser = await cluster.connect({ ...options, claims: { iat: Date.now() / 1000 + 20 } });
  const byId = await cluster.connect({ ...options, user: "bob" });
  const connection = await byId.id();
  await whileCutOff(cluster, cluster.gateway, async () => {
    await cluster.backend.call("Disconnect", { user: "ada" });
    await cluster.backend.call("Disconnect", { connection });
  });
  for (const client of [byUser, byId]) {
    assert.equal((await client.closed()).code, 4003);
    assert.deepEqual(client.pushed("rt.gap"), []);
  }
});

test("admin:connections carries each open, and each close with its reason", async (t) => {
  const cluster = await start(t, { gateways: 2 });
  const admin = await cluster.connect({ topics: ["admin:connections"] });
  const expected = [];
  for (const [reason, end] of [
    ["client_closed", (client) => client.close()],
    ["connection_lost", (client) => client.ws.terminate()],
    ["protocol_error", (client) => client.ws.send(Buffer.from([0xff]), { binary: false })],
    ["message_too_big", (client) => client.send("x".repeat(70_000))],
    ["removed", (_, connection) => cluster.backend.call("Disconnect", { connection })],
    ["gateway_lost", () => cluster.gateways[1].kill()],
  ]) {
    const client = await cluster.connect({ user: "bob", gateway: cluster.gateways[1] });
    const who = { user: "bob", connection: await client.id() };
    expected.push(
      ["connection_opened", { ...who, restored: false }],
      ["connection_closed", { ...who, reason }],
    );
    await end(client, who.connection);
    await eventually(() => admin.events.length === expected.length, reason);
  }
  assert.deepEqual(
    admin.events.map(({ event: name, data }) => [name, data]),
    expected,
  );
});
