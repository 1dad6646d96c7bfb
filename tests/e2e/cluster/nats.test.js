// A broker's connection to NATS, against servers that stall, refuse and are busy.

import assert from "node:assert/strict";
import { once } from "node:events";
import net from "node:net";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { newAuthority } from "../../support/certificates.js";
import { failedStart } from "../../support/cluster.js";
import { Fleet } from "../../support/fleet.js";
import { NATS_PASSWORD, Nats } from "../../support/nats.js";
import { Postgres } from "../../support/postgres.js";
import { eventually } from "../../support/process.js";
import { Relay } from "../../support/relay.js";
import { Source, follow } from "../../support/traffic.js";

const postgres = await Postgres.shared();
const authority = newAuthority();
const { certFile, keyFile } = authority.issue();
const TLS = { NATS_CA_FILE: authority.certFile, NATS_CERT_FILE: certFile, NATS_KEY_FILE: keyFile };

/** Stands in for a Nats. It says `greeting` and no more, and keeps what each client sends. */
async function mute(t, greeting) {
  const heard = [];
  const server = net.createServer((socket) => {
    const turn = heard.push("") - 1;
    socket.on("data", (bytes) => (heard[turn] += bytes.toString("latin1")));
    socket.on("error", () => {}).write(greeting);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  return { heard, url: `nats://belfry:${NATS_PASSWORD}@127.0.0.1:${server.address().port}` };
}

const refusal = async (settings) =>
  failedStart("broker", { DATABASE_URL: (await postgres.newDatabase()).url, ...settings });

test("a TLS handshake that stalls is given up, and does not hold up an exit", async (t) => {
  const nats = await mute(t, 'INFO {"tls_required":true,"max_payload":1048576}\r\nPONG\r\n');
  const fleet = await Fleet.start(t, postgres, { size: 0, nats, settings: TLS });
  const broker = await fleet.join({}, { ready: false });
  try {
    await broker.logged(/cannot connect to NATS at \S+ "the TLS handshake failed: no answer/);
    await eventually(() => nats.heard[1], "a second handshake");
    broker.signal("SIGTERM");
    await eventually(() => broker.ended, "the broker to end");
  } finally {
    await broker.kill();
  }
  assert.equal(await broker.exit, 0);
  assert.doesNotMatch(nats.heard.join(), /test-nats/);
});

test("the password is not sent to a server that does not offer the TLS that is wanted", async (t) => {
  const nats = await mute(t, 'INFO {"max_payload":1048576}\r\n');
  assert.match(await refusal({ NATS_URL: nats.url, ...TLS }), /NATS_URL: .*does not offer it/);
  assert.deepEqual(nats.heard, [""]);
});

test("a server that requires TLS gets it unasked, and has its certificate checked", async (t) => {
  const nats = await Nats.own(t, { authority });
  assert.match(await refusal({ NATS_URL: nats.url }), /NATS_URL: .*certificate/);
});

test("a host that is given by name must be named in the certificate", async (t) => {
  const byName = async (nats) => {
    const { address } = await Relay.start(t, nats.address);
    return nats.url.replace(nats.address, address.replace("127.0.0.1", "localhost"));
  };
  const nats = await Nats.own(t, { authority });
  const settings = { ...TLS, NATS_URL: await byName(nats) };
  const fleet = await Fleet.start(t, postgres, { size: 1, pinned: false, nats, settings });
  await fleet.brokers[0].logged(/connected to NATS at nats:..localhost/);
  // The authority's own certificate is trusted, and names no host.
  const nameless = await Nats.own(t, { authority: { ...authority, issue: () => authority } });
  assert.match(await refusal({ ...TLS, NATS_URL: await byName(nameless) }), /hostname mismatch/);
});

test("a failure that may pass is logged with its cause", async (t) => {
  const nats = await Nats.own(t, { authority });
  const fleet = await Fleet.start(t, postgres, { size: 0, nats });
  const NATS_URL = (await mute(t, "220 mail\r\n")).url;
  for (const [settings, cause] of [
    [{ NATS_CA_FILE: authority.certFile }, /it may want NATS_CERT_FILE/],
    [{ NATS_URL }, /does not speak NATS/],
  ]) {
    await (await fleet.join(settings, { ready: false })).logged(cause);
  }
});

test("TLS carries a flood each way at once, and the server's PINGs are answered", async (t) => {
  const nats = await Nats.own(t, { authority, config: 'ping_interval: "200ms"\nping_max: 5' });
  const fleet = await Fleet.start(t, postgres, { size: 2, nats, settings: TLS });
  const flood = async (from, to, topic) => {
    const reader = follow(await fleet.connect({ gateway: to.gateway, topics: [topic] }));
    const source = new Source(from.backend, [topic], 10_000);
    for (let i = 0; i < 40; i++) await source.send(50).then(() => reader.reaches(source.sent));
    assert.equal(reader.skips, 0);
  };
  const [first, second] = fleet.brokers;
  await Promise.all([flood(first, second, "news:a"), flood(second, first, "news:b"), sleep(2000)]);
  assert.doesNotMatch(fleet.logs, /lost the connection to NATS/);

  nats.server.signal("SIGSTOP");
  await first.logged(/lost the connection to NATS/);
  nats.server.signal("SIGCONT");
  await fleet.settled();
});
