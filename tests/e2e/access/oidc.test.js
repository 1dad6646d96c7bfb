// Signing in through a real OpenID provider, which the gateway finds by discovery.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Cluster, GATEWAY_KEY, failedStart } from "../../support/cluster.js";
import { NAMESPACES } from "../../support/files.js";
import { ALGORITHMS, AUDIENCE, startOidcProvider } from "../../support/oidc.js";
import { newDpopKey } from "../../support/provider.js";

async function start(t) {
  const provider = await startOidcProvider(t, { tenants: ["acme"] });
  const cluster = new Cluster({ prefix: ["env", `SSL_CERT_FILE=${provider.authority.certFile}`] });
  t.after(() => cluster.stop());
  await cluster.startBroker(NAMESPACES);
  const settings = { JWT_SECRET: "", JWT_ISSUER: provider.issuer, JWT_AUDIENCE: AUDIENCE };
  return { provider, cluster, settings };
}

test("its tokens sign in with each algorithm, and one sign-in can be ended", async (t) => {
  const { provider, cluster, settings } = await start(t);
  await cluster.startGateway(settings);
  const sockets = [];
  for (const alg of ALGORITHMS) {
    const headers = { authorization: `Bearer ${await provider.signIn("ada", alg)}` };
    sockets.push({ headers, client: await cluster.connect({ headers, topics: ["org:acme"] }) });
  }
  const { user, session } = await sockets[0].client.call("rt.session");
  assert.equal((await cluster.backend.call("Disconnect", { user, session })).disconnected, 1);
  await assert.rejects(cluster.connect({ headers: sockets[0].headers }), { status: 401 });
  await cluster.expectStats({ connections: ALGORITHMS.length - 1 });
});

test("its bound tokens work with a proof in each algorithm", async (t) => {
  const { provider, cluster, settings } = await start(t);
  const htu = `${(await cluster.startGateway(settings)).url}/api/rt/ticket`;
  for (const alg of ALGORITHMS) {
    const key = await newDpopKey(alg);
    const bound = await provider.signIn("ada", alg, key);
    const mint = async (headers) => (await fetch(htu, { method: "POST", headers })).status;
    const dpop = await key.prove(bound, { htm: "POST", htu });
    assert.equal(await mint({ authorization: `DPoP ${bound}`, dpop }), 200, alg);
    assert.equal(await mint({ authorization: `Bearer ${bound}` }), 401, alg);
  }
});

test("a discovery that fails says why", async (t) => {
  const { provider, cluster, settings } = await start(t);
  const distrustful = new Cluster();
  t.after(() => distrustful.stop());
  for (const [owner, JWT_ISSUER, cause] of [
    [cluster, `${provider.issuer}/`, /the issuer is "https:[^"]+\d", which JWT_ISSUER must equal/],
    [
      cluster,
      `${provider.issuer}/other`,
      /openid-configuration, the status is 404; or set JWKS_URL/,
    ],
    [distrustful, provider.issuer, /certificate/],
  ]) {
    const own = { ...settings, JWT_ISSUER, BROKER: cluster.broker.address };
    const gateway = await owner.startGateway(own, { linked: false });
    await gateway.logged(cause);
    assert.equal((await fetch(`${gateway.admin}/readyz`)).status, 503);
  }
  const log = await failedStart("gateway", { GATEWAY_KEY, JWT_ISSUER: provider.issuer });
  assert.match(log, /JWT_AUDIENCE/);
});

test("a page from a file is let in by ALLOWED_ORIGINS=*, and an app's own scheme by name", async (t) => {
  const cluster = await Cluster.start(t, { gateway: { ALLOWED_ORIGINS: "app://notes" } });
  const open = await cluster.startGateway({ ALLOWED_ORIGINS: "*" });
  await cluster.connect({ headers: { origin: "app://notes" } });
  for (const origin of ["null", "file://"]) {
    await assert.rejects(cluster.connect({ headers: { origin } }), { status: 403 });
    await cluster.connect({ gateway: open, headers: { origin } });
    const { headers } = await fetch(`${open.url}/api/config`, { headers: { origin } });
    assert.equal(headers.get("access-control-allow-origin"), origin);
  }
});
