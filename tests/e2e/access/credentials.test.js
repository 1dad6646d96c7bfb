// DPoP, cookies and rt.refresh.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { exportJWK } from "jose";
import { expectEvicted, expectUndisturbed, startStored } from "../../support/access.js";
import { timestamp } from "../../support/backend.js";
import { Client, request } from "../../support/client.js";
import { Cluster, token } from "../../support/cluster.js";
import { ALONE } from "../../support/joined.js";
import { expectMetric } from "../../support/metrics.js";
import { Postgres } from "../../support/postgres.js";
import { newDpopKey, seconds } from "../../support/provider.js";

const PATH = "/api/rt/ticket";
const mint = (gateway, headers) => fetch(gateway.url + PATH, { method: "POST", headers });
const COOKIES = { AUTH_COOKIE: "session", CSRF_COOKIE: "csrf" };

test("a bound token works with a proof for this very request, and no other way", async (t) => {
  const { gateway } = await Cluster.start(t);
  const [key, p384, thief] = [await newDpopKey(), await newDpopKey("ES384"), await newDpopKey()];
  const bound = await token({ cnf: key.cnf });
  const target = { htm: "POST", htu: gateway.url + PATH };
  const send = async (jwt, proof) =>
    mint(gateway, { authorization: `DPoP ${jwt}`, dpop: await proof });
  const prove = (claims, header) => key.prove(bound, { ...target, ...claims }, header);

  assert.equal((await send(bound, prove())).status, 200);
  assert.equal(
    (await send(bound, prove({ htu: `${target.htu.replace("http", "HTTP")}?a#b` }))).status,
    200,
  );
  for (const alg of ["RS256", "PS256", "EdDSA"]) {
    const [other, forger] = [await newDpopKey(alg), await newDpopKey(alg)];
    const jwt = await token({ cnf: other.cnf });
    assert.equal((await send(jwt, other.prove(jwt, target))).status, 200, alg);
    assert.equal((await send(jwt, forger.prove(jwt, target, { jwk: other.jwk }))).status, 401, alg);
  }

  for (const [proof, cause] of [
    ["", /typ/],
    [`${await prove()}, ${await prove()}`, /typ/],
    [prove({}, { typ: "JWT" }), /typ/],
    [prove({}, { jwk: await exportJWK(key.privateKey) }), /private part/],
    [p384.prove(bound, target), /algorithm ES384/],
    [prove({}, { jwk: p384.jwk }), /type P-384/],
    [thief.prove(bound, target), /another key/],
    [thief.prove(bound, target, { jwk: key.jwk }), /signature/],
    [prove({ htm: "GET" }), /htm/],
    [prove({ htu: `${gateway.url}/api/config` }), /htu/],
    [prove({ htu: `https://other.example.com${PATH}` }), /htu/],
    [prove({ ath: undefined }), /ath/],
    [key.prove(await token({ cnf: key.cnf, n: 2 }), target), /ath/],
    [prove({ iat: seconds() - 120 }), /iat/],
    [prove({ iat: seconds() + 120 }), /iat/],
    [prove({ jti: undefined }), /jti/],
  ]) {
    const response = await send(bound, proof);
    assert.equal(response.status, 401);
    assert.match(response.headers.get("www-authenticate"), /^DPoP error="invalid_dpop_proof"/);
    assert.match((await response.json()).message, cause);
  }
  const asBearer = await mint(gateway, { authorization: `Bearer ${bound}`, dpop: await prove() });
  assert.equal(asBearer.status, 401);
  const unbound = await token();
  assert.equal((await send(unbound, key.prove(unbound, target))).status, 401);
});

test("behind a proxy, a proof names PUBLIC_URL and works once across gateways", async (t) => {
  const PUBLIC_URL = "https://app.example.com/live/";
  const cluster = await Cluster.start(t, { gateways: 2, gateway: { PUBLIC_URL } });
  const key = await newDpopKey();
  const bound = await token({ cnf: key.cnf });
  const headers = async (htu) => ({
    authorization: `DPoP ${bound}`,
    dpop: await key.prove(bound, { htm: "POST", htu }),
  });
  const everywhere = async (sent) => {
    const responses = await Promise.all(cluster.gateways.map((gateway) => mint(gateway, sent)));
    return responses.map(({ status }) => status).sort();
  };
  assert.deepEqual(await everywhere(await headers(cluster.gateway.url + PATH)), [401, 401]);
  let used;
  for (let i = 0; i < 20; i++) {
    used = await headers(`https://app.example.com:443/live${PATH}`);
    assert.deepEqual(await everywhere(used), [200, 401]);
  }
  await cluster.broker.kill();
  await sleep(1000); // The next broker starts in a later second than the proof's iat.
  await cluster.startBroker();
  for (const gateway of cluster.gateways) await expectMetric(gateway, "belfry_gateway_linked", 1);
  assert.deepEqual(await everywhere(used), [401, 401]);
});

test("a proof that is dated ahead works once, across a restart too", ALONE, async (t) => {
  const postgres = await Postgres.own(t);
  const cluster = await startStored(t, postgres);
  const key = await newDpopKey();
  const bound = await token({ cnf: key.cnf });
  const prove = () =>
    key.prove(bound, { htm: "POST", htu: cluster.gateway.url + PATH, iat: seconds() + 25 });
  const send = async (dpop) =>
    (await mint(cluster.gateway, { authorization: `DPoP ${bound}`, dpop })).status;
  const used = await prove();
  assert.equal(await send(used), 200);
  await cluster.broker.kill("SIGTERM");
  await cluster.startBroker();
  await expectMetric(cluster.gateway, "belfry_gateway_linked", 1);
  assert.equal(await send(used), 401);

  await postgres.stop();
  for (const dpop of [await prove(), await prove()]) {
    assert.deepEqual([await send(dpop), await send(dpop)], [200, 401]);
  }
});

test("a cookie needs the CSRF header, and never opens a socket", async (t) => {
  const origin = "https://app.example.com";
  const cluster = await Cluster.start(t, { gateway: { ...COOKIES, ALLOWED_ORIGINS: origin } });
  const { gateway } = cluster;
  const cookie = `xsession=1; session="${await token()}"; csrf=a%2Bb=`;
  for (const header of ["a+b=", "a%2Bb="]) {
    const response = await mint(gateway, { cookie, origin, "x-csrf-token": header });
    assert.equal(response.headers.get("access-control-allow-credentials"), "true");
    await cluster.connect({ protocols: [(await response.json()).subprotocol] });
  }
  for (const headers of [
    { cookie },
    { cookie, "x-csrf-token": "other" },
    { cookie: `session=${await token()}; csrf=`, "x-csrf-token": "" },
  ]) {
    const response = await mint(gateway, headers);
    assert.deepEqual([response.status, (await response.json()).error], [403, "csrf_failed"]);
  }
  assert.equal(
    (await mint(gateway, { cookie, authorization: `Bearer ${await token()}` })).status,
    200,
  );
  await assert.rejects(
    Client.open(gateway.address, { headers: { cookie, "x-csrf-token": "a+b=" } }),
    {
      status: 401,
    },
  );
});

test("a bound token in a cookie still needs its proof", async (t) => {
  const { gateway } = await Cluster.start(t, { gateway: COOKIES });
  const key = await newDpopKey();
  const bound = await token({ cnf: key.cnf });
  const headers = { cookie: `session=${bound}; csrf=c`, "x-csrf-token": "c" };
  assert.equal((await mint(gateway, headers)).status, 401);
  const dpop = await key.prove(bound, { htm: "POST", htu: gateway.url + PATH });
  assert.equal((await mint(gateway, { ...headers, dpop })).status, 200);
});

test("rt.refresh extends a socket, and its role follows the new ticket", async (t) => {
  const cluster = await Cluster.start(t);
  const ticket = (fields) => cluster.backend.call("MintTicket", { user: "ada", ...fields });
  const first = await ticket({ admin: true, expires_at: timestamp(Date.now() + 1000) });
  const ada = await cluster.connect({
    protocols: [first.subprotocol],
    gaps: true,
    topics: ["job:a", "server:status"],
  });
  await cluster.backend.call("Subscribe", { connection: await ada.id(), topic: "job:kept" });
  assert.deepEqual(await ada.call("rt.refresh", await ticket({ expires_at: { seconds: 4e9 } })), {
    expires_at: "2096-10-02T07:06:40.000000Z",
  });
  await expectEvicted(cluster, ada, "job:a", "role_lost");
  await sleep(1100); // Until the first ticket has expired.
  for (const topic of ["server:status", "job:kept"]) await expectUndisturbed(cluster, ada, topic);

  // The new role is also what the gateway restores the socket with.
  await cluster.broker.kill();
  await cluster.startBroker();
  await assert.rejects(ada.subscribe("job:a"), { message: "topic_forbidden" });

  const replies = await ada.exchange([
    request(1, "rt.refresh", await ticket({ admin: true })),
    request(2, "rt.subscribe", { topic: "job:b" }),
    request(3, "rt.refresh", await ticket({ expires_at: timestamp(Date.now() + 1500) })),
  ]);
  assert.equal(replies[1].result.subscribed, "job:b");
  await expectEvicted(cluster, ada, "job:b", "role_lost");
  assert.equal((await ada.closed()).code, 4001);
});

test("rt.refresh takes a ticket once, and only the same user's", async (t) => {
  const cluster = await Cluster.start(t);
  const ada = await cluster.connect();
  const [own, bobs] = await Promise.all(
    ["ada", "bob"].map((user) => cluster.backend.call("MintTicket", { user })),
  );
  await ada.call("rt.refresh", own);
  for (const params of [own, bobs, { ticket: 7 }, {}]) {
    await assert.rejects(ada.call("rt.refresh", params), { message: "invalid_params" });
  }
  assert.equal((await ada.call("rt.session")).user, "ada");
  await cluster.connect({ protocols: [bobs.subprotocol] });
});
