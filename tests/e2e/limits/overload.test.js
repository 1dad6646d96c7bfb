// A gateway near its limits turns newcomers away, and serves those that it has.

import assert from "node:assert/strict";
import { test } from "node:test";
import { hears } from "../../support/access.js";
import { event } from "../../support/backend.js";
import { Cluster, token } from "../../support/cluster.js";
import { expectMetric, metric } from "../../support/metrics.js";
import { SANITIZED, eventually } from "../../support/process.js";
import { Raw } from "../../support/raw.js";
import { range } from "../../support/traffic.js";

/** Connects until it is refused. */
async function fill(cluster) {
  const clients = [];
  const refusal = await (async () => {
    while (clients.length < 9000)
      clients.push(await cluster.connect({ user: `u${clients.length}`, gaps: true }));
  })().catch((error) => error);
  assert.deepEqual([refusal?.status, refusal.headers["retry-after"]], [503, "1"]);
  await clients[0].subscribe("job:a");
  assert.ok(await hears(cluster, clients[0], "job:a"));
  return clients;
}

const UNSANITIZED = { skip: SANITIZED && "UBSan needs a free file to check a pointer" };

test(
  "near its file limit it answers 503, and still has files for the link and probes",
  UNSANITIZED,
  async (t) => {
    const cluster = new Cluster({ prefix: ["prlimit", "--nofile=300"] });
    t.after(() => cluster.stop());
    await cluster.startBroker();
    const gateway = await cluster.startGateway();
    const clients = await fill(cluster);
    assert.ok(clients.length > 200, `${clients.length}`);
    const headers = { authorization: `Bearer ${await token({ sub: "u0" })}` };
    const { ticket } = await (
      await fetch(`${gateway.url}/api/rt/ticket`, { method: "POST", headers })
    ).json();
    await clients[0].call("rt.refresh", { ticket });
    const flood = await Promise.all(range(200, () => Raw.open(gateway.address)));
    await cluster.broker.kill();
    await cluster.startBroker();
    await clients[0].awaitPushed("rt.gap");
    await expectMetric(
      gateway,
      'belfry_gateway_overload_refusals_total{limit="files"}',
      (count) => count > 0,
    );
    for (const { socket } of flood) socket.destroy();
    await Promise.all(clients.slice(-20).map((client) => client.close()));
    await eventually(() => cluster.connect().catch(() => false), "room");
  },
);

test("near its memory limit it answers 503", async (t) => {
  const cluster = await Cluster.start(t);
  await cluster.connect();
  const [roomy] = cluster.gateways.splice(0);
  const gateway = await cluster.startGateway({
    MAX_MEMORY_BYTES: Math.round(((roomy.residentBytes() + 3e6) * 4) / 3),
  });
  await fill(cluster);
  await gateway.logged(/refusing new sockets/);
  assert.equal((await fetch(`${gateway.admin}/readyz`)).status, 200);
});

test("unfinished handshakes are bounded in number and in time, and keep nobody out", async (t) => {
  const cluster = await Cluster.start(t, { gateway: { MAX_HANDSHAKES: 20 } });
  const early = await cluster.connect({ topics: ["job:a"] });
  const stragglers = [];
  while (stragglers.length < 100)
    stragglers.push(await Raw.open(cluster.gateway.address, "GET / HT"));
  await eventually(() => stragglers.filter(({ ended }) => ended).length === 80, "80 hang-ups");
  assert.ok(stragglers.slice(-20).every(({ ended }) => !ended));
  await cluster.connect();
  await eventually(() => stragglers.every(({ ended }) => ended), "the rest", 15_000);
  assert.ok(await hears(cluster, early, "job:a"));
});

test("when all mailboxes together are full, the slowest are shed", async (t) => {
  const limit = 8 << 20;
  const cluster = await Cluster.start(t, {
    gateway: { MAILBOX_BYTES: 64 << 20, MAX_MAILBOX_TOTAL_BYTES: limit, THREADS: 1 },
  });
  const [fast, late, ...stuck] = await Promise.all(
    range(8, () => cluster.connect({ gaps: true, topics: ["job:a"] })),
  );
  for (const { ws } of stuck) ws.pause();
  const publications = range(10, () => event("job:a", "x".repeat(20_000)));
  const shed = () => metric(cluster.gateway, 'belfry_gateway_closes_total{reason="shed"}');
  let sent = 0;
  while ((await shed()) < stuck.length) {
    if ((await shed()) === stuck.length - 1) late.ws.pause();
    sent += (await cluster.backend.call("PublishBatch", { publications })).accepted;
    await fast.awaitEvents(sent);
    assert.ok((await metric(cluster.gateway, "belfry_gateway_mailbox_bytes")) <= limit);
  }
  for (const { ws } of [late, ...stuck]) ws.resume();
  await late.awaitEvents(sent);
  for (const client of stuck) assert.equal((await client.closed()).code, 1006);
});

test("one user's HTTP requests are limited, and nobody else's", async (t) => {
  const cluster = await Cluster.start(t, { gateway: { MAX_HTTP_REQUESTS_PER_SECOND: 2 } });
  const post = async (sub) =>
    fetch(`${cluster.gateway.url}/api/rt/ticket`, {
      method: "POST",
      headers: { authorization: `Bearer ${await token({ sub })}` },
    });
  const replies = await Promise.all(range(30, () => post("ada")));
  const refused = replies.filter(({ status }) => status === 429);
  assert.ok(refused.length >= 15 && refused.length <= 20, `${refused.length}`);
  assert.equal((await refused[0].json()).error, "rate_limited");
  assert.equal((await post("bob")).status, 200);
  await cluster.connect();
  await eventually(async () => (await post("ada")).status === 200, "the limit to lift", 1000);
});
