// Disconnect {user, session}, and the cut-offs behind it.

import assert from "node:assert/strict";
import { test } from "node:test";
import { expectUndisturbed, startStored } from "../../support/access.js";
import { Status } from "../../support/backend.js";
import { Cluster, token } from "../../support/cluster.js";
import { ALONE } from "../../support/joined.js";
import { expectMetric, metric } from "../../support/metrics.js";
import { Postgres } from "../../support/postgres.js";
import { seconds } from "../../support/provider.js";
import { Relay } from "../../support/relay.js";
import { range } from "../../support/traffic.js";

const postgres = await Postgres.shared();
const READS = "belfry_broker_cut_off_reads_total";
const logOut = (cluster, session, user = "ada") =>
  cluster.backend.call("Disconnect", { user, session });
const ticket = (cluster, fields) => cluster.backend.call("MintTicket", { user: "ada", ...fields });

/** The status that a token gets, which must be the same from the socket and from every route. */
async function statusOf(cluster, claims) {
  const headers = { authorization: `Bearer ${await token(claims)}` };
  const route = async (method, path) =>
    (await fetch(cluster.gateway.url + path, { method, headers })).status;
  const statuses = await Promise.all([
    cluster.connect({ headers }).then(
      (client) => client.close().then(() => 200),
      ({ status }) => status,
    ),
    route("POST", "/api/rt/ticket"),
    route("GET", "/api/notifications"),
    route("GET", "/api/notifications/unread"),
    route("POST", "/api/notifications/read-all"),
  ]);
  assert.equal(new Set(statuses).size, 1, String(statuses));
  return statuses[0];
}

async function restart(cluster) {
  await cluster.broker.kill("SIGTERM");
  await expectMetric(cluster.gateway, "belfry_gateway_linked", 0);
  await cluster.startBroker();
  await expectMetric(cluster.gateway, "belfry_gateway_linked", 1);
}

/** More cut-offs than a broker reads at its start. */
const fill = ({ database }) =>
  database.sql(`INSERT INTO belfry.cut_offs (user_id, scope, cut_off_at)
                SELECT 'u' || n, 'session:s' || n, now() FROM generate_series(0, 50000) n`);

test("a logout ends one sign-in, for sockets, tickets and routes, and for good", async (t) => {
  const cluster = await startStored(t, postgres, { gateways: 2 });
  const join = (user, sid, gateway) =>
    cluster.connect({ user, gateway, claims: { sid }, gaps: true, topics: ["news:a"] });
  const phone = await Promise.all(cluster.gateways.map((gateway) => join("ada", "phone", gateway)));
  const others = [await join("ada", "laptop"), await join("bob", "phone")];
  assert.equal((await phone[0].call("rt.session")).session, "phone");
  const earlier = await ticket(cluster, { session: "phone" });

  assert.equal((await logOut(cluster, "phone")).disconnected, 2);
  for (const client of phone) assert.equal((await client.closed()).code, 4003);
  for (const client of others) await expectUndisturbed(cluster, client, "news:a");
  for (const stale of [earlier, await ticket(cluster, { session: "phone" })]) {
    await assert.rejects(cluster.connect({ protocols: [stale.subprotocol] }), { status: 401 });
    await assert.rejects(others[0].call("rt.refresh", stale), { message: "invalid_params" });
  }
  for (const again of [false, true]) {
    if (again) await restart(cluster);
    for (const iat of [seconds() - 60, seconds() + 20, undefined]) {
      assert.equal(await statusOf(cluster, { sid: "phone", iat }), 401);
      assert.equal(await statusOf(cluster, { sid: "laptop", iat }), 200);
    }
    assert.equal(await statusOf(cluster, { sub: "bob", sid: "phone" }), 200);
  }
  assert.doesNotMatch(cluster.logs, /phone/);
  assert.equal(await metric(cluster.broker, READS), 0);
});

test("what has no session ends with any logout, and a new sign-in works", async (t) => {
  const cluster = await startStored(t, postgres);
  const iat = seconds();
  const plain = await cluster.connect();
  const unreadable = await cluster.connect({ claims: { sid: "x".repeat(256) } });
  assert.equal((await unreadable.call("rt.session")).session, null);
  const earlier = await ticket(cluster);

  assert.equal((await logOut(cluster, "phone")).disconnected, 2);
  assert.equal(await statusOf(cluster, {}), 200);
  assert.equal((await plain.closed()).code, 4003);
  await assert.rejects(cluster.connect({ protocols: [earlier.subprotocol] }), { status: 401 });
  await cluster.connect({ protocols: [(await ticket(cluster)).subprotocol] });
  await restart(cluster);
  assert.equal(await statusOf(cluster, { iat }), 401);
  assert.equal(await statusOf(cluster, {}), 200);
});

test("a socket belongs to the session of its last refresh", async (t) => {
  const cluster = await Cluster.start(t, { gateway: { JWT_SESSION_CLAIM: "/auth/id" } });
  const ada = await cluster.connect({ claims: { sid: "unread", auth: { id: 7 } } });
  assert.equal((await ada.call("rt.session")).session, "7");
  await ada.call("rt.refresh", await ticket(cluster, { session: "8" }));
  assert.equal((await logOut(cluster, "7")).disconnected, 0);
  assert.equal((await logOut(cluster, "8")).disconnected, 1);
  for (const request of [
    { connection: "0000000000000001-1", session: "8" },
    { user: "ada", session: "a\0" },
  ]) {
    await assert.rejects(cluster.backend.call("Disconnect", request), {
      code: Status.INVALID_ARGUMENT,
      details: /^session: /,
    });
  }
});

test("a socket on a gateway that was cut off is closed when it returns", async (t) => {
  const cluster = await startStored(t, postgres, { gateways: 0 });
  const relay = await Relay.start(t, cluster.broker.address);
  await cluster.startGateway({ BROKER: relay.address });
  const [phone, laptop] = await Promise.all(
    ["phone", "laptop"].map((sid) => cluster.connect({ claims: { sid }, gaps: true })),
  );
  relay.cut();
  await cluster.expectStats({ connections: 0 });
  await logOut(cluster, "phone");
  relay.mend();
  assert.equal((await phone.closed()).code, 4003);
  await laptop.awaitPushed("rt.gap");
});

test("logouts that come together, repeats among them, are all stored", async (t) => {
  const cluster = await startStored(t, postgres);
  await Promise.all(range(600, (i) => logOut(cluster, `s${i % 500}`, `u${i % 10}`)));
  const [{ count }] = await cluster.database.sql("SELECT count(*) FROM belfry.cut_offs");
  assert.equal(count, 500 + 10);
});

test("with more cut-offs than it loads, a broker reads those that it needs", async (t) => {
  const cluster = await startStored(t, postgres);
  const claims = { sid: "laptop", tenants: ["acme", "globex"], iat: seconds() - 5 };
  const ada = await cluster.connect({ claims, gaps: true, topics: ["org:globex"] });
  await logOut(cluster, "phone");
  await cluster.backend.call("Access.RemoveFromTenant", { user: "ada", tenant: "acme" });
  await cluster.backend.call("Disconnect", { user: "bob" });
  await fill(cluster);
  await restart(cluster);

  await ada.awaitPushed("rt.gap");
  assert.equal(await statusOf(cluster, { sub: "u50000", sid: "s50000" }), 401);
  assert.equal(await statusOf(cluster, { sub: "u50000", sid: "other" }), 200);
  assert.equal(await statusOf(cluster, { sid: "phone" }), 401);
  assert.equal(await statusOf(cluster, { sub: "bob", iat: claims.iat }), 401);
  const again = await cluster.connect({ claims });
  assert.deepEqual((await again.call("rt.session")).tenants, ["globex"]);
  const u7 = await cluster.connect({ user: "u7", claims: { sid: "other" } });
  const refresh = async (session) =>
    u7.call("rt.refresh", await ticket(cluster, { user: "u7", session }));
  await assert.rejects(refresh("s7"), { message: "invalid_params" });
  await refresh("another");

  await logOut(cluster, "laptop");
  assert.equal(await statusOf(cluster, claims), 401);
  await expectMetric(cluster.broker, READS, (reads) => reads > 0);
  await expectMetric(cluster.broker, "belfry_broker_cached_cut_offs", (keys) => keys < 100);
});

test("a cut-off that cannot be read lets nobody in, and is no 401", ALONE, async (t) => {
  const own = await Postgres.own(t);
  const cluster = await startStored(t, own, { broker: { LEASE_SECONDS: 60 } });
  await fill(cluster);
  await restart(cluster);
  const signIn = (sid) => cluster.connect({ user: "u1", claims: { sid } });
  await signIn("known");
  await own.stop();
  await signIn("known");
  for (const sid of ["s1", "new"]) await assert.rejects(signIn(sid), { status: 503 });
});

test("after 30 days a session's cut-off becomes its user's", async (t) => {
  const cluster = await startStored(t, postgres);
  const { sql } = cluster.database;
  await logOut(cluster, "old");
  await logOut(cluster, "recent", "bob");
  await sql(`UPDATE belfry.cut_offs SET cut_off_at = cut_off_at -
             CASE user_id WHEN 'ada' THEN interval '31 days' ELSE interval '29 days' END`);
  await logOut(cluster, "new", "eve");
  const rows = await sql(
    "SELECT user_id || ' ' || scope AS key FROM belfry.cut_offs ORDER BY user_id, scope",
  );
  assert.deepEqual(
    rows.map(({ key }) => key),
    ["ada ", "bob session:", "bob session:recent", "eve session:", "eve session:new"],
  );
  await restart(cluster);
  assert.equal(await statusOf(cluster, { sid: "old", iat: seconds() - 32 * 86_400 }), 401);
  assert.equal(await statusOf(cluster, { sid: "other" }), 200);
});
