// How brokers come together: settings, credentials, mismatches and rollouts.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Status, event } from "../../support/backend.js";
import { newAuthority } from "../../support/certificates.js";
import { failedStart } from "../../support/cluster.js";
import { file } from "../../support/files.js";
import { Fleet } from "../../support/fleet.js";
import { NATS_PASSWORD, Nats } from "../../support/nats.js";
import { newOperator } from "../../support/nats-operator.js";
import { Postgres } from "../../support/postgres.js";
import { eventually } from "../../support/process.js";
import { Source, follow } from "../../support/traffic.js";

const postgres = await Postgres.shared();

async function assertJoins(t, nats, settings) {
  const fleet = await Fleet.start(t, postgres, { size: 2, nats, settings });
  await fleet.connect({ gateway: fleet.gateways[1], topics: ["news:a"] });
  const { delivery } = await fleet.backend.call("Publish", { ...event("news:a"), report: true });
  assert.equal(delivery.sent, 1);
}

async function assertRefused(settings, pattern) {
  const log = await failedStart("broker", { DATABASE_URL: postgres.url("postgres"), ...settings });
  assert.match(log.trim().split("\n").at(-1), pattern);
  assert.doesNotMatch(log, /test-nats/);
}

test("a bad NATS setting ends the start, and is named", async (t) => {
  const nats = await Nats.own(t);
  for (const NATS_URL of ["host:4222", "http://host", "nats://u:test-nats/x@host", "nats://a:0"]) {
    await assertRefused({ NATS_URL }, /BELFRY_NATS_URL: must be a list/);
  }
  await assertRefused({ NATS_URL: nats.url, DATABASE_URL: "" }, /BELFRY_DATABASE_URL.*NATS_URL/);
  await assertRefused({ NATS_URL: nats.url, NATS_CREDS_FILE: "/none" }, /BELFRY_NATS_CREDS_FILE/);
  await assertRefused({ NATS_URL: nats.url, NATS_CA_FILE: "/none" }, /BELFRY_NATS_CA_FILE/);
  await assertRefused(
    { NATS_URL: nats.url.replace(NATS_PASSWORD, "test-nats-wrong") },
    /BELFRY_NATS_URL: .*Authorization Violation/,
  );
  await assertRefused({ NATS_URL: nats.url.replace("nats:", "tls:") }, /BELFRY_NATS_URL: /);
});

test("NATS takes a token with reserved characters, or a creds file as it is saved", async (t) => {
  const secret = "test-nats/@,:%";
  const nats = await Nats.own(t, { open: true, config: `authorization { token: "${secret}" }` });
  await assertJoins(t, nats, {
    NATS_URL: `NATS://${encodeURIComponent(secret)}@${nats.address}/\n`,
  });

  const { config, creds } = newOperator();
  const strict = await Nats.own(t, { open: true, config });
  const NATS_URL = `nats://${strict.address}`;
  for (const text of [creds, `\uFEFF${creds.replaceAll("\n", "\r\n")}`]) {
    await assertJoins(t, strict, { NATS_URL, NATS_CREDS_FILE: file("user.creds", text) });
  }
  await assertRefused(
    { NATS_URL, NATS_CREDS_FILE: file("bad.creds", "x") },
    /BELFRY_NATS_CREDS_FILE: .*JWT and seed/,
  );
});

test("TLS to NATS checks the authority and the name, and can show a certificate", async (t) => {
  const authority = newAuthority();
  const client = authority.issue();
  const nats = await Nats.own(t, { authority });
  const settings = {
    NATS_URL: nats.url,
    NATS_CA_FILE: authority.certFile,
    NATS_CERT_FILE: client.certFile,
    NATS_KEY_FILE: client.keyFile,
  };
  await assertJoins(t, nats, settings);
  await assertRefused({ ...settings, NATS_CA_FILE: newAuthority().certFile }, /NATS_URL: .*certif/);
  const impostor = await Nats.own(t, { authority, certified: "127.0.0.9" });
  await assertRefused({ ...settings, NATS_URL: impostor.url }, /NATS_URL: .*mismatch/);
  await assertRefused({ NATS_URL: nats.url.replace("nats:", "tls:") }, /NATS_URL: .*certif/);
});

test("a broker starts while NATS is down, and joins when it is up", async (t) => {
  const nats = new Nats();
  const fleet = await Fleet.start(t, postgres, { size: 2, nats });
  await fleet.brokers[0].logged(/cannot connect to NATS/);
  const client = await fleet.connect({
    gateway: fleet.gateways[1],
    gaps: true,
    topics: ["news:a"],
  });
  assert.equal((await fleet.backend.publish("news:a")).partial, true);
  await nats.start();
  t.after(() => nats.server.kill());
  await eventually(() => client.pushed("rt.gap").some(({ topic }) => topic === "news:a"), "a gap");
});

test("brokers that do not match wait for each other, and say why", async (t) => {
  const fleet = await Fleet.start(t, postgres, { size: 2, pinned: false });
  const waits = async (settings, details) => {
    const broker = await fleet.join(settings, { ready: false });
    await broker.logged(details);
    await assert.rejects(broker.backend.call("Stats"), { code: Status.UNAVAILABLE, details });
    return broker;
  };
  const alone = await waits({ NATS_URL: "" }, /which has NATS_URL/);

  // One that only waits takes nobody's place.
  fleet.brokers[1].signal("SIGSTOP");
  await fleet.brokers[0].logged(/is gone/);
  await sleep(500); // Time for the one that waits to take the lease, if it could.
  fleet.brokers[1].signal("SIGCONT");
  await fleet.brokers[1].logged(/the lease is back/);

  await fleet.brokers[0].kill("SIGTERM");
  fleet.brokers[1].signal("SIGSTOP");
  await alone.logged(/and serving/);
  fleet.brokers[1].kill("SIGCONT");
  assert.equal(await fleet.brokers[1].exit, 1);
  await waits({}, /which has no NATS_URL/);
});

test("a gateway of an older release is refused", async (t) => {
  const fleet = await Fleet.start(t, postgres, { size: 1, pinned: false });
  fleet.broker = fleet.brokers[0];
  const link = fleet.newBackend("test-gateway-key").stream("Link.Connect");
  await assert.rejects(link.send({ items: [{ hello: { protocol: 1, features: ["joined"] } }] }), {
    code: Status.FAILED_PRECONDITION,
    details: /needs a newer gateway/,
  });
});

test("a broker that comes and goes cleanly costs the others' sockets nothing", async (t) => {
  const fleet = await Fleet.start(t, postgres, { size: 1 });
  const reader = follow(await fleet.connect({ topics: ["news:a"] }));
  const visitor = await fleet.join();
  const source = new Source(visitor.backend, ["news:a"], 1000);
  await source.send(2000);
  assert.equal(await visitor.kill("SIGTERM"), 0);
  await reader.reaches(2000);
  await assertRefused({ ...fleet.settings, NATS_URL: `nats://${fleet.nats.address}` }, /NATS_URL/);
  await sleep(3500); // Longer than it takes to miss a peer.
  await reader.client.sync();
  assert.deepEqual([reader.skips, reader.client.closure], [0, undefined]);
  assert.doesNotMatch(fleet.brokers[0].log, /is gone|lost touch/);
});

test("gateways spread over brokers, and again after a rollout", async (t) => {
  const fleet = await Fleet.start(t, postgres, { size: 2, pinned: false });
  for (let i = 0; i < 4; i++) await fleet.startGateway({ BROKER: fleet.addresses, THREADS: 1 });
  const loads = () =>
    fleet.brokers
      .slice(-2)
      .map((broker) => fleet.gateways.filter((it) => fleet.brokerOf(it) === broker).length);
  const even = () =>
    eventually(
      () => `${loads()}` === "2,2",
      () => `2,2, not ${loads()}`,
      40_000,
    );
  await even();
  const clients = [];
  for (const gateway of fleet.gateways) {
    clients.push(await fleet.connect({ gateway, gaps: true, topics: ["room:a"] }));
  }
  for (const old of [...fleet.brokers]) {
    await old.kill("SIGTERM");
    const left = () => fleet.gateways.every((gateway) => fleet.brokerOf(gateway) !== old);
    await eventually(left, "its gateways to link to the other broker");
    await fleet.join({ LISTEN: old.address });
  }
  await even();
  for (const client of clients) {
    const count = async () => (await client.ask("rt.members", { topic: "room:a" })).result?.count;
    await eventually(async () => (await count()) === 4, "the whole room");
  }
});
