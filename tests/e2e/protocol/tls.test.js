import assert from "node:assert/strict";
import { once } from "node:events";
import { chmodSync, copyFileSync, writeFileSync } from "node:fs";
import https from "node:https";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import tls from "node:tls";
import { Backend, Status, event } from "../../support/backend.js";
import { newAuthority } from "../../support/certificates.js";
import { API_KEY, Cluster, failedStart } from "../../support/cluster.js";
import { file } from "../../support/files.js";
import { ALONE } from "../../support/joined.js";
import { expectMetric } from "../../support/metrics.js";
import { Postgres } from "../../support/postgres.js";
import { eventually } from "../../support/process.js";
import { Raw } from "../../support/raw.js";
import { range } from "../../support/traffic.js";

const authority = newAuthority();
const ca = authority.cert;
const LISTEN = "127.0.0.1:0";
const portOf = (address) => Number(address.split(":")[1]);
const secureGateway = (t, more, leaf = authority.issue()) =>
  Cluster.start(t, { gateway: { LISTEN, ...leaf.settings, ...more } });

function backendOf(cluster, trust) {
  const backend = new Backend(`localhost:${portOf(cluster.broker.address)}`, API_KEY, trust);
  cluster.onStop(() => backend.close());
  return backend;
}

async function servedName(address) {
  const socket = tls.connect(portOf(address), "127.0.0.1", {
    ca,
    ALPNProtocols: ["h2", "http/1.1"],
  });
  await once(socket, "secureConnect");
  const { CN } = socket.getPeerCertificate().subject;
  socket.destroy();
  return CN;
}

const request = (url, options) =>
  new Promise((resolve, reject) =>
    https
      .request(url, { ca, agent: false, ...options }, (reply) =>
        reply.resume().on("end", () => resolve(reply.statusCode)),
      )
      .on("error", reject)
      .end(),
  );

test("a browser's routes and socket work over TLS, and nothing else does", async (t) => {
  const cluster = await secureGateway(t);
  const { address } = cluster.gateway;
  for (const path of ["/api/config", "/api/asyncapi.json"])
    assert.equal(await request(`https://${address}${path}`), 200);
  await assert.rejects(fetch(`http://${address}/api/config`));
  const garbage = await Raw.open(address, Buffer.alloc(100_000, 0x16));
  await eventually(() => garbage.ended, "a hang-up");
  const client = await cluster.connect({ ca, topics: ["job:a"] });
  assert.deepEqual(await client.call("rt.ping", { padding: "x".repeat(60_000) }), { pong: true });
  await client.close();
  await cluster.expectStats({ connections: 0 });
});

test("requests that share a TLS record are all answered", async (t) => {
  const { gateway } = await secureGateway(t);
  const socket = tls.connect(portOf(gateway.address), "127.0.0.1", { ca });
  t.after(() => socket.destroy());
  let text = "";
  socket.on("data", (bytes) => (text += bytes));
  // Each is as long as one read, so the next waits in OpenSSL and not in the socket.
  socket.write(`${"GET /api/config HTTP/1.1\r\nHost: ".padEnd(508, "x")}\r\n\r\n`.repeat(20));
  await eventually(() => text.split("200 OK").length === 21, "20 answers");
});

test("a reader that stops and starts gets every byte, in order", async (t) => {
  const cluster = await secureGateway(t, { MAILBOX_BYTES: 64 << 20 });
  const client = await cluster.connect({ ca, topics: ["job:a"] });
  const text = (n) => String(n).repeat((n * 7919) % 9000);
  client.ws.pause();
  for (let round = 0; round < 20; round++) {
    const publications = range(100, (i) => event("job:a", text(round * 100 + i)));
    await cluster.backend.call("PublishBatch", { publications });
    if (round < 8) continue;
    await expectMetric(
      cluster.gateway,
      "belfry_gateway_mailbox_bytes",
      (bytes) => round > 8 || bytes > 0,
    );
    client.ws.resume();
    await sleep(2);
    client.ws.pause();
  }
  client.ws.resume();
  (await client.awaitEvents(2000)).forEach(({ data }, n) =>
    assert.ok(data === text(n), `event ${n}`),
  );
  await expectMetric(cluster.gateway, "belfry_gateway_mailbox_bytes", 0);
});

test("backends and gateways need a client certificate, if the broker asks for one", async (t) => {
  const [own, foreign] = [authority.issue(), newAuthority().issue()];
  const broker = {
    LISTEN,
    HTTP_LISTEN: LISTEN,
    ...authority.issue().settings,
    TLS_CLIENT_CA_FILE: authority.certFile,
  };
  const link = {
    BROKER_CA_FILE: authority.certFile,
    BROKER_CERT_FILE: own.certFile,
    BROKER_KEY_FILE: own.keyFile,
  };
  const cluster = await Cluster.start(t, { broker, gateway: link });
  const client = await cluster.connect({ topics: ["job:a"] });
  await backendOf(cluster, { ca, ...own }).publish("job:a");
  await client.awaitEvents(1);

  await expectMetric(
    cluster.gateway,
    'belfry_certificate_expiry_timestamp_seconds{use="link"}',
    (end) => end > 0,
  );

  const [, address] = await cluster.broker.logged(/listening on (\S+) \(HTTP_LISTEN\)/);
  const post = (leaf) =>
    request(`https://${address}/belfry.v1.Bus/Stats`, {
      method: "POST",
      headers: { authorization: `Bearer ${API_KEY}` },
      ...leaf,
    });
  assert.equal(await post(own), 200);
  for (const leaf of [{}, foreign]) await assert.rejects(post(leaf));
  for (const trust of [undefined, { ca }, { ca, ...foreign }]) {
    await assert.rejects(backendOf(cluster, trust).call("Stats"), { code: Status.UNAVAILABLE });
  }
  for (const settings of [
    {},
    { BROKER_TLS: true },
    { BROKER_CA_FILE: authority.certFile },
    { ...link, BROKER_CA_FILE: newAuthority().certFile },
  ]) {
    const gateway = await cluster.startGateway(settings, { linked: false });
    await gateway.logged(/cannot link/);
    await gateway.kill();
  }
});

test("renewed certificates are picked up, and a half-written renewal does no harm", async (t) => {
  const [live, next] = [
    authority.issue({ name: "old" }),
    authority.issue({ name: "new", days: 20 }),
  ];
  const cluster = await Cluster.start(t, {
    broker: { LISTEN, ...live.settings },
    gateway: { LISTEN, ...live.settings, BROKER_CA_FILE: authority.certFile },
  });
  const servers = [cluster.broker, cluster.gateway];
  const client = await cluster.connect({ ca, topics: ["job:a"] });
  copyFileSync(next.certFile, live.certFile);
  for (const server of servers) {
    // A handshake is what makes a server read its files again.
    await eventually(async () => {
      assert.equal(await servedName(server.address), "old");
      return /keeping the last good certificate: BELFRY_TLS_KEY_FILE/.test(server.log);
    }, "the mismatch to be logged");
    assert.equal(await servedName(server.address), "old");
  }
  copyFileSync(next.keyFile, live.keyFile);
  for (const server of servers) {
    await eventually(async () => (await servedName(server.address)) === "new", "the renewal");
    await expectMetric(
      server,
      'belfry_certificate_expiry_timestamp_seconds{use="server"}',
      (end) => end > Date.now() / 1000 + 19 * 86_400,
    );
  }
  await backendOf(cluster, { ca }).publish("job:a");
  await client.awaitEvents(1);
});

test("PEM files may have a byte order mark and CRLF, and bad ones are named", async (t) => {
  const leaf = authority.issue();
  const saved = (name, pem) => file(name, `\ufeff${String(pem).replaceAll("\n", "\r\n")}`);
  const both = saved("both.pem", leaf.cert + leaf.key);
  const settings = { LISTEN, TLS_CERT_FILE: both, TLS_KEY_FILE: both };
  const cluster = await Cluster.start(t, {
    broker: settings,
    gateway: { ...settings, BROKER_CA_FILE: saved("ca.pem", ca) },
  });
  await cluster.connect({ ca });
  for (const [name, change, named] of [
    ["gateway", { TLS_KEY_FILE: "" }, "TLS_KEY_FILE"],
    ["gateway", { TLS_KEY_FILE: authority.keyFile }, "TLS_KEY_FILE"],
    ["gateway", { TLS_CERT_FILE: leaf.keyFile }, "TLS_CERT_FILE"],
    ["gateway", { BROKER_CA_FILE: file("empty", "") }, "BROKER_CA_FILE"],
    ["broker", { TLS_CLIENT_CA_FILE: file("text", "hello") }, "TLS_CLIENT_CA_FILE"],
    ["broker", { TLS_CERT_FILE: "", TLS_KEY_FILE: "", TLS_CLIENT_CA_FILE: both }, "TLS_CERT_FILE"],
  ]) {
    assert.match(
      await failedStart(name, { ...leaf.settings, ...change }),
      RegExp(`^belfry-${name}: BELFRY_${named}: .*\n$`),
    );
  }
});

test("PostgreSQL is reached over TLS, with its certificate verified", ALONE, async (t) => {
  const postgres = await Postgres.own(t);
  const admin = await postgres.connect();
  const leaf = authority.issue({ address: postgres.host });
  const [{ data_directory }] = await admin.rows("SHOW data_directory");
  // The server wants a key that only it can read, so it writes the file itself.
  for (const [name, pem] of [
    ["server.crt", leaf.cert],
    ["server.key", leaf.key],
  ]) {
    const path = join(data_directory, name);
    await admin.query(`COPY (SELECT) TO '${path}'`);
    writeFileSync(path, pem);
    chmodSync(path, 0o600);
  }
  await admin.query("ALTER SYSTEM SET ssl = on");
  await admin.query("SELECT pg_reload_conf()");
  await eventually(async () => (await admin.rows("SHOW ssl"))[0].ssl === "on", "TLS");
  const url = ({ certFile }) =>
    `${postgres.url("postgres")}?sslmode=verify-full&sslrootcert=${certFile}`;
  const cluster = await Cluster.start(t, { broker: { DATABASE_URL: url(authority) }, gateways: 0 });
  const sessions =
    "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'belfry'";
  assert.deepEqual(await admin.rows(sessions), [{ ssl: true }]);
  await cluster.broker.kill("SIGTERM");
  await cluster.startBroker({ DATABASE_URL: url(newAuthority()) }, { ready: false });
  await cluster.broker.logged(/certificate verify failed/);
  await cluster.broker.kill();
});
