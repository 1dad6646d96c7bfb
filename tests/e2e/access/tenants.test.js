// The tenant gate, and RemoveFromTenant.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { expectEvicted, expectUndisturbed, hears, startStored } from "../../support/access.js";
import { Status } from "../../support/backend.js";
import { arrival, collect, listen, newBus } from "../../support/bus-client.js";
import { request } from "../../support/client.js";
import { Cluster, token } from "../../support/cluster.js";
import { NAMESPACES } from "../../support/files.js";
import { expectMetric } from "../../support/metrics.js";
import { Postgres } from "../../support/postgres.js";
import { eventually } from "../../support/process.js";
import { seconds } from "../../support/provider.js";
import { Relay } from "../../support/relay.js";
import { range } from "../../support/traffic.js";

const postgres = await Postgres.shared();
const FORBIDDEN = { message: "topic_forbidden" };
const tenants = ["acme", "globex"];
const remove = (cluster, tenant = "acme", user = "ada") =>
  cluster.backend.call("Access.RemoveFromTenant", { user, tenant });
const ticket = (cluster, fields) => cluster.backend.call("MintTicket", { user: "ada", ...fields });
const tenantsOf = async (client) => (await client.call("rt.session")).tenants;

test("the gate lets in whoever has the topic's tenant, and nobody else", async (t) => {
  const cluster = await Cluster.start(t, { broker: NAMESPACES });
  const id = randomUUID();
  const ada = await cluster.connect({ claims: { tenants: ["acme", id.toUpperCase(), "acme"] } });
  assert.deepEqual(await tenantsOf(ada), ["acme", id].sort());
  for (const text of ["acme", "acme/", "acme/a/b", id, `${id}/a`, `${id.toUpperCase()}/a`]) {
    await ada.subscribe(`org:${text}`);
    assert.ok(await hears(cluster, ada, `org:${text}`));
  }
  for (const text of ["globex", "acme2", "acm", "Acme", "/acme", "globex/acme", "acme:a"]) {
    await assert.rejects(ada.subscribe(`org:${text}`), FORBIDDEN);
  }
  for (const outsider of [await cluster.connect({ user: "root" }), await cluster.connectGuest()]) {
    assert.deepEqual(await tenantsOf(outsider), []);
    await assert.rejects(outsider.subscribe("org:acme"), FORBIDDEN);
  }
  await cluster.broker.logged(/audit refused user="root" .* reason="not_in_tenant"/);
});

test("the claim is a string, a number, a list or an object, and a bad one is named", async (t) => {
  const cluster = await Cluster.start(t, { gateway: { JWT_TENANT_CLAIM: "/o/id" } });
  const signIn = (id) => cluster.connect({ claims: { o: { id } } });
  for (const [claim, expected] of [
    ["acme", ["acme"]],
    [42, ["42"]],
    [
      ["b", 7, 'a"'],
      ["7", 'a"', "b"],
    ],
    [{ acme: { role: "x" }, left: false, gone: null }, ["acme"]],
    ["", []],
    [null, []],
    [undefined, []],
  ]) {
    assert.deepEqual(await tenantsOf(await signIn(claim)), expected);
  }
  for (const claim of ["a/b", ["a", ""], "x".repeat(129), "a\0", true, [["a"]]]) {
    await assert.rejects(signIn(claim), {
      status: 401,
      message: /JWT_TENANT_CLAIM.* 1 to 128 bytes/,
    });
  }
  await assert.rejects(signIn(range(1001)), { status: 401, message: /1000 tenants at most/ });
});

test("MintTicket and RemoveFromTenant name the field that is wrong", async (t) => {
  const cluster = await Cluster.start(t);
  for (const [call, details] of [
    [() => ticket(cluster, { tenants: ["a/b"] }), /^tenants: /],
    [() => ticket(cluster, { tenants: range(1001, String) }), /^tenants: /],
    [() => ticket(cluster, { session: "x".repeat(256) }), /^session: /],
    [() => ticket(cluster, { user: "", guest: true, tenants }), /^guest: /],
    [() => remove(cluster, ""), /^tenant: /],
    [() => remove(cluster, "a/b"), /^tenant: /],
    [() => remove(cluster, "acme", ""), /^user: /],
  ]) {
    await assert.rejects(call(), { code: Status.INVALID_ARGUMENT, details });
  }
});

test("a removal ends that tenant's topics for that user, and nothing else", async (t) => {
  const cluster = await startStored(t, postgres, { gateways: 2 });
  const lost = ["org:acme", "org:acme/plan", "team:acme"];
  const kept = ["org:globex", "news:acme"];
  const join = (user, gateway) =>
    cluster.connect({ user, gateway, claims: { tenants }, topics: [...lost, ...kept] });
  const tabs = await Promise.all(cluster.gateways.map((gateway) => join("ada", gateway)));
  const bob = await join("bob");
  const connection = await tabs[0].id();
  await cluster.backend.call("Subscribe", { connection, topic: "org:acme/assigned" });

  await remove(cluster);
  for (const ada of tabs) {
    for (const topic of lost) await expectEvicted(cluster, ada, topic, "tenant_lost");
    for (const topic of kept) await expectUndisturbed(cluster, ada, topic);
    assert.deepEqual(await tenantsOf(ada), ["globex"]);
    await assert.rejects(ada.subscribe("org:acme"), FORBIDDEN);
  }
  for (const topic of lost) await expectUndisturbed(cluster, bob, topic);
  assert.equal((await bob.call("rt.members", { topic: "team:acme" })).count, 1);
  // A backend's subscription skips the gate, and publishing does not.
  await expectUndisturbed(cluster, tabs[0], "org:acme/assigned");
  await assert.rejects(
    tabs[0].call("rt.publish", { topic: "org:acme/assigned", event: "client-a", data: {} }),
    { message: "no_edit" },
  );
  await remove(cluster);
  await remove(cluster, "never-joined");
});

test("older tokens and tickets no longer count for the tenant, after a restart too", async (t) => {
  const cluster = await startStored(t, postgres);
  const bearer = async (claims) => ({
    authorization: `Bearer ${await token({ tenants, ...claims })}`,
  });
  const viaGateway = async (headers) =>
    (await fetch(`${cluster.gateway.url}/api/rt/ticket`, { method: "POST", headers })).json();
  const old = [
    await bearer(),
    await bearer({ iat: undefined }),
    await bearer({ iat: seconds() + 20 }),
  ];
  const tickets = [await ticket(cluster, { tenants }), await viaGateway(old[2])];
  const forRefresh = await ticket(cluster, { tenants });
  const ada = await cluster.connect({ headers: old[0], gaps: true, topics: ["org:globex"] });

  await remove(cluster);
  tickets.push(await viaGateway(old[0]));
  await ada.call("rt.refresh", forRefresh);
  const expectOut = async (client) => {
    assert.deepEqual(await tenantsOf(client), ["globex"]);
    await assert.rejects(client.subscribe("org:acme"), FORBIDDEN);
  };
  await expectOut(ada);
  for (const { subprotocol } of tickets)
    await expectOut(await cluster.connect({ protocols: [subprotocol] }));
  for (const headers of old) await expectOut(await cluster.connect({ headers }));

  await cluster.broker.kill("SIGTERM");
  await cluster.startBroker();
  await ada.awaitPushed("rt.gap");
  await expectOut(ada);
  for (const headers of old) await expectOut(await cluster.connect({ headers }));
  await cluster.connect({ claims: { tenants, iat: seconds() + 25 }, topics: ["org:acme"] });
});

test("a token that is issued after the reply counts again", async (t) => {
  const cluster = await Cluster.start(t, { broker: NAMESPACES });
  await remove(cluster);
  const ada = await cluster.connect({ claims: { tenants }, topics: ["org:acme"] });
  await expectUndisturbed(cluster, ada, "org:acme");
});

test("a gateway that was cut off restores its sockets without the tenant", async (t) => {
  const cluster = await startStored(t, postgres, { gateways: 0 });
  const relay = await Relay.start(t, cluster.broker.address);
  await cluster.startGateway({ BROKER: relay.address });
  const ada = await cluster.connect({
    claims: { tenants },
    gaps: true,
    topics: ["org:acme", "org:globex"],
  });
  relay.cut();
  await cluster.expectStats({ connections: 0 });
  await remove(cluster);
  relay.mend();
  await expectMetric(cluster.gateway, "belfry_gateway_linked", 1);
  await ada.awaitPushed("rt.revoked");
  await expectEvicted(cluster, ada, "org:acme", "tenant_lost");
  assert.deepEqual(await tenantsOf(ada), ["globex"]);
  assert.ok(await hears(cluster, ada, "org:globex"));
});

test("a refresh gains and loses tenants, in the order of its batch", async (t) => {
  const cluster = await Cluster.start(t, { broker: NAMESPACES });
  const ada = await cluster.connect({ claims: { tenants }, topics: ["org:acme", "org:globex"] });
  ada.send([
    request(1, "rt.refresh", await ticket(cluster, { tenants: ["globex", "initech"] })),
    request(2, "rt.subscribe", { topic: "org:initech" }),
  ]);
  await ada.sync();
  await expectEvicted(cluster, ada, "org:acme", "tenant_lost");
  for (const topic of ["org:globex", "org:initech"]) await expectUndisturbed(cluster, ada, topic);
  assert.deepEqual(await tenantsOf(ada), ["globex", "initech"]);
});

test("the client gains a tenant with refresh(), and hears of one lost while it was away", async (t) => {
  const cluster = await Cluster.start(t, { broker: NAMESPACES });
  const claims = { tenants: ["acme"], sid: "s1" };
  const bus = newBus(cluster, { getToken: () => token(claims) });
  const revoked = collect(bus, "onRevoked");
  await listen(bus, "org:acme/plan");
  await assert.rejects(listen(bus, "org:globex"), { reason: "topic_forbidden" });

  claims.tenants = tenants;
  const { connection } = bus.session;
  const { expires_at, ...renewed } = await bus.refresh();
  assert.deepEqual(renewed, { connection, user: "ada", admin: false, session: "s1", tenants });
  assert.equal(bus.session.expires_at, expires_at);
  const events = await listen(bus, "org:globex");

  claims.tenants = ["globex"];
  bus.reconnect();
  assert.deepEqual(await arrival(revoked), [{ topic: "org:acme/plan", reason: "tenant_lost" }]);
  await eventually(
    async () => (await cluster.backend.publish("org:globex"), events.length),
    "an event",
  );
});
