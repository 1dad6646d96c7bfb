// What the probes say of a program that is stuck, frozen, draining or without keys.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { closeSync, constants, openSync, renameSync, symlinkSync } from "node:fs";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import tls from "node:tls";
import { newAuthority } from "../../support/certificates.js";
import { Cluster } from "../../support/cluster.js";
import { metric } from "../../support/metrics.js";
import { eventually } from "../../support/process.js";
import { Provider, newKey, seconds } from "../../support/provider.js";

async function probe(server, path) {
  const response = await fetch(`${server.admin}/${path}`);
  return { status: response.status, ...(response.ok ? {} : await response.json()) };
}

/** A thread that opens `path` blocks, as on a network disk that hangs. Returns what frees it. */
function hang(path) {
  const pipe = `${path}.pipe`;
  execFileSync("mkfifo", [pipe]);
  renameSync(path, `${path}.saved`);
  symlinkSync(pipe, path);
  return () => {
    renameSync(`${path}.saved`, path);
    closeSync(openSync(pipe, constants.O_RDWR));
  };
}

/** A handshake makes the thread that serves it read the certificate's files again. */
function shakeHands(address) {
  const [host, port] = address.split(":");
  const socket = tls.connect({ host, port }, () => socket.destroy()).on("error", () => {});
}

async function assertNoticed(server, path, provoke, name) {
  const free = hang(path);
  try {
    await sleep(1100); // The files are read once a second at most.
    const start = Date.now();
    await provoke();
    const failed = async () => (await probe(server, "healthz")).status === 503 || sleep(200);
    await eventually(failed, "/healthz to fail", 20_000);
    assert.ok(Date.now() - start > 9000, "it failed early");
    const message = RegExp(`^stuck for 10 s or more: ${name}$`);
    assert.match((await probe(server, "healthz")).message, message);
    assert.match((await probe(server, "readyz")).message, message);
    await server.logged(RegExp(`error ${name} has been stuck`));
  } finally {
    free();
  }
  await eventually(async () => (await probe(server, "healthz")).status === 200, "a recovery");
  assert.equal(await metric(server, "belfry_healthy"), 1);
}

function newCluster(t) {
  const cluster = new Cluster({ alone: true });
  t.after(() => cluster.stop());
  return cluster;
}

describe("/healthz", { concurrency: true }, () => {
  const authority = newAuthority();

  for (const [name, setting] of [
    ["the main loop", "LISTEN"],
    ["the HTTP thread", "HTTP_LISTEN"],
  ]) {
    test(`fails while ${name} of a broker is stuck`, async (t) => {
      const cluster = newCluster(t);
      const leaf = authority.issue();
      const broker = await cluster.addBroker({
        HTTP_LISTEN: `${cluster.host}:0`,
        ...leaf.settings,
      });
      const [, address] = await broker.logged(RegExp(`listening on (\\S+) \\(${setting}\\)`));
      await assertNoticed(broker, leaf.certFile, () => shakeHands(address), name);
    });
  }

  test("fails while one of a gateway's workers is stuck", async (t) => {
    const leaf = authority.issue();
    const cluster = newCluster(t);
    await cluster.startBroker();
    const gateway = await cluster.startGateway(leaf.settings);
    await assertNoticed(gateway, leaf.certFile, () => shakeHands(gateway.address), "worker 1");
  });

  test("fails while a gateway's link thread is stuck", async (t) => {
    const cluster = newCluster(t);
    const own = newAuthority();
    const broker = await cluster.startBroker(own.issue({ address: cluster.host }).settings);
    const gateway = await cluster.startGateway({ BROKER_CA_FILE: own.certFile });
    await assertNoticed(gateway, own.certFile, () => broker.kill(), "the link thread");
  });

  test("holds through a freeze of the whole process", async (t) => {
    const cluster = newCluster(t);
    const servers = [await cluster.startBroker(), await cluster.startGateway()];
    for (const server of servers) server.signal("SIGSTOP");
    const answers = Promise.all(servers.map((server) => probe(server, "healthz")));
    await sleep(11_500);
    for (const server of servers) server.signal("SIGCONT");
    assert.deepEqual(await answers, [{ status: 200 }, { status: 200 }]);
    await sleep(1100);
    assert.doesNotMatch(cluster.logs, /stuck/);
  });

  test("holds through a long drain, and while nothing happens", async (t) => {
    const cluster = newCluster(t);
    const broker = await cluster.startBroker();
    const gateway = await cluster.startGateway({ THREADS: 1, DRAIN_SECONDS: 60 });
    await Promise.all([cluster.connect(), cluster.connect()]);
    gateway.signal("SIGTERM");
    await sleep(12_500);
    assert.equal((await probe(gateway, "readyz")).message, "draining");
    for (const server of [broker, gateway]) {
      assert.deepEqual(await probe(server, "healthz"), { status: 200 });
    }
  });
});

test("SIGHUP changes nothing", async (t) => {
  const cluster = await Cluster.start(t);
  const client = await cluster.connect({ topics: ["server:status"] });
  for (const server of [cluster.broker, cluster.gateway]) server.signal("SIGHUP");
  await cluster.backend.publish("server:status");
  await client.awaitEvents(1);
});

test("a gateway is not ready until it has had the provider's keys", async (t) => {
  const [key, stranger] = [await newKey("ES256"), await newKey("ES256")];
  const provider = Object.assign(await Provider.start(t, [key]), { down: true });
  const cluster = await Cluster.start(t, { gateways: 0 });
  const settings = { JWKS_URL: provider.url, JWT_ISSUER: "issuer", JWT_AUDIENCE: "app" };
  const gateway = await cluster.startGateway(settings, { linked: false });
  await gateway.logged(/linked to the broker/);
  await gateway.logged(/cannot fetch JWKS_URL/);
  const { status, message } = await probe(gateway, "readyz");
  assert.equal(status, 503);
  assert.match(message, /no keys from the identity provider yet; cannot fetch JWKS_URL: .*502/);
  assert.deepEqual(await probe(gateway, "healthz"), { status: 200 });

  provider.down = false;
  await eventually(async () => (await probe(gateway, "readyz")).status === 200, "readiness", 5000);

  provider.down = true;
  const signIn = async ({ sign }) => {
    const jwt = await sign({ sub: "ada", iss: "issuer", aud: "app", exp: seconds() + 60 });
    return cluster.connect({ headers: { authorization: `Bearer ${jwt}` } });
  };
  await assert.rejects(signIn(stranger), { status: 503 });
  await signIn(key);
  assert.deepEqual(await probe(gateway, "readyz"), { status: 200 });
});
