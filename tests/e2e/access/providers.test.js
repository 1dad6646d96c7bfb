// Tokens from identity providers, checked against their JWKS.

import assert from "node:assert/strict";
import { createSign, generateKeyPairSync, randomUUID } from "node:crypto";
import { test } from "node:test";
import { exportSPKI } from "jose";
import { Cluster, token } from "../../support/cluster.js";
import { Provider, newKey, seconds } from "../../support/provider.js";
import { range } from "../../support/traffic.js";

const ISSUER = "https://id.example.com/";
const claims = (more) => ({ sub: "ada", iss: ISSUER, aud: "app", exp: seconds() + 60, ...more });

async function start(t, keys, settings) {
  const provider = await Provider.start(t, keys);
  const gateway = { JWKS_URL: provider.url, JWT_ISSUER: ISSUER, JWT_AUDIENCE: "app", ...settings };
  const cluster = await Cluster.start(t, { gateway });
  const signIn = async (jwt) => {
    const client = await cluster.connect({ headers: { authorization: `Bearer ${await jwt}` } });
    return client.call("rt.session");
  };
  return { cluster, provider, signIn };
}

const id = randomUUID();
const ZITADEL_ROLES = "urn:zitadel:iam:org:project:roles";
for (const [name, alg, published, settings, shape, expected] of [
  [
    "Keycloak",
    "RS256",
    { alg: "RS256", use: "sig", x5c: ["AAAA"], "x5t#S256": "AAAA" },
    { JWT_ISSUER: "https://id.example.com/realms/a", JWT_ROLE_CLAIM: "/realm_access/roles" },
    { sub: id, aud: ["app", "account"], typ: "Bearer", realm_access: { roles: ["user", "admin"] } },
  ],
  [
    "Auth0",
    "RS256",
    { alg: "RS256", use: "sig" },
    { JWT_AUDIENCE: "https://api.example.com", JWT_ROLE_CLAIM: "https://example.com/roles" },
    {
      sub: "auth0|64f0c1",
      aud: ["https://api.example.com", `${ISSUER}userinfo`],
      "https://example.com/roles": ["admin"],
    },
  ],
  [
    "Supabase",
    "ES256",
    { alg: "ES256", use: "sig", key_ops: ["verify"], ext: true },
    {
      JWT_ISSUER: "https://ref.example.com/auth/v1",
      JWT_AUDIENCE: "authenticated",
      JWT_ROLE_CLAIM: "/app_metadata/role",
    },
    { sub: id, aud: "authenticated", role: "authenticated", app_metadata: { role: "admin" } },
  ],
  [
    "Entra ID",
    "RS256",
    { use: "sig", x5c: ["AAAA"] },
    { JWT_USER_CLAIM: "oid", JWT_ROLE_CLAIM: "roles", JWT_TENANT_CLAIM: "tid" },
    { sub: "pairwise", oid: id, tid: "acme", sid: "s", roles: ["admin"], iat: seconds() - 300 },
    { user: id, session: "s", tenants: ["acme"] },
  ],
  [
    "Cognito",
    "RS256",
    { alg: "RS256", use: "sig" },
    { JWT_ROLE_CLAIM: "cognito:groups", JWT_SESSION_CLAIM: "origin_jti" },
    { sub: id, aud: undefined, client_id: "app", origin_jti: "s", "cognito:groups": ["admin"] },
    { session: "s" },
  ],
  [
    "Clerk",
    "RS256",
    { alg: "RS256", use: "sig" },
    { JWT_AUDIENCE: "https://app.example.com", JWT_TENANT_CLAIM: "/o/id" },
    {
      sub: "user_1",
      aud: undefined,
      azp: "https://app.example.com",
      sid: "sess_1",
      o: { id: "org_1", rol: "admin" },
    },
    { admin: false, session: "sess_1", tenants: ["org_1"] },
  ],
  [
    "Zitadel",
    "RS256",
    { alg: "RS256", use: "sig" },
    { JWT_ROLE_CLAIM: ZITADEL_ROLES, JWT_TENANT_CLAIM: `/${ZITADEL_ROLES}/member` },
    {
      sub: "2398",
      aud: ["project", "app"],
      [ZITADEL_ROLES]: {
        admin: { 17: "a.example.com" },
        member: { 17: "a.example.com", 18: "b.example.com" },
      },
    },
    { tenants: ["17", "18"] },
  ],
  ["better-auth", "EdDSA", { alg: "EdDSA" }, {}, { sub: "Kq3", role: "admin" }],
]) {
  test(`a token shaped as ${name} issues them signs in`, async (t) => {
    const key = await newKey(alg, published);
    const others = [await newKey("RS256", { use: "enc", alg: "RSA-OAEP" }), await newKey("ES384")];
    const { signIn } = await start(t, [...others, key], { JWT_SECRET: "", ...settings });
    const iss = settings.JWT_ISSUER ?? ISSUER;
    const { user, admin, session, tenants } = await signIn(
      key.sign(claims({ iss, ...shape }), { typ: "JWT" }),
    );
    assert.deepEqual(
      { user, admin, session, tenants },
      { user: shape.sub, admin: true, session: null, tenants: [], ...expected },
    );
  });
}

test("claims are checked, and the key fixes the algorithm", async (t) => {
  const [rsa, anyRsa, ed, p384, ec, forEncrypting] = await Promise.all([
    newKey("RS256", { alg: "RS256" }),
    newKey("PS256"),
    newKey("EdDSA"),
    newKey("ES384"),
    newKey("ES256"),
    newKey("RS256", { use: "enc" }),
  ]);
  const weak = generateKeyPairSync("rsa", { modulusLength: 1024 });
  const published = { ...weak.publicKey.export({ format: "jwk" }), kid: "weak" };
  const secret = "a-published-secret-of-at-least-32-bytes";
  const shared = { kty: "oct", kid: "oct", k: Buffer.from(secret).toString("base64url") };
  const { cluster, signIn } = await start(t, [
    rsa,
    anyRsa,
    ed,
    p384,
    ec,
    forEncrypting,
    { published },
    { published: shared },
  ]);
  const encode = (part) => Buffer.from(JSON.stringify(part)).toString("base64url");
  const unsigned = (header) => `${encode(header)}.${encode(claims())}`;
  const weakText = unsigned({ alg: "RS256", kid: "weak" });
  const { kid } = rsa.published;

  await signIn(rsa.sign(claims(), { kid: undefined }));
  await signIn(token(claims()));
  for (const alg of ["RS256", "PS256"]) await signIn(anyRsa.sign(claims(), { alg }));
  await signIn(ed.sign(claims()));
  const refusals = [
    [rsa.sign(claims({ iss: ISSUER.slice(0, -1) })), /JWT_ISSUER/],
    [rsa.sign(claims({ aud: ["other"] })), /JWT_AUDIENCE/],
    [rsa.sign(claims({ aud: undefined })), /JWT_AUDIENCE/],
    [rsa.sign(claims({ aud: "other", azp: "app", client_id: "app" })), /aud does not name/],
    [rsa.sign(claims({ aud: undefined, azp: "other" })), /azp does not name/],
    [(await newKey("EdDSA")).sign(claims(), { kid: ed.published.kid }), /wrong signature/],
    [p384.sign(claims()), /algorithm ES384, which is not supported/],
    [ec.sign(claims(), { kid: p384.published.kid }), /key that is of the type P-384/],
    [token(claims({ iss: undefined })), /JWT_ISSUER/],
    [rsa.sign(claims({ nbf: seconds() + 300 })), /nbf/],
    [rsa.sign(claims({ exp: seconds() - 1 })), /expired/],
    [rsa.sign(claims(), { alg: "PS256" }), /algorithm PS256, and its key is for RS256/],
    [`${unsigned({ alg: "none", kid })}.`, /algorithm none, which is not supported/],
    [ec.sign(claims(), { kid }), /algorithm ES256, and its key is for RS256/],
    [token(claims(), { secret: await exportSPKI(rsa.publicKey), header: { kid } }), /signature/],
    [token(claims(), { secret, header: { kid: "oct" } }), /signature/],
    [forEncrypting.sign(claims()), /key that is not meant for signatures/],
    [
      `${weakText}.${createSign("sha256").update(weakText).sign(weak.privateKey, "base64url")}`,
      /key that is RSA of 1024 bits/,
    ],
  ];
  await Promise.all(
    refusals.map(([jwt, message]) => assert.rejects(signIn(jwt), { status: 401, message })),
  );
  await cluster.gateway.logged(/the key "weak" is RSA of 1024 bits/);
  await cluster.gateway.logged(/audit sign_in_refused reason="the token has expired"/);
});

test("keys are cached, follow a rotation, and outlast the provider", async (t) => {
  const [first, second, stranger] = await Promise.all(range(3, () => newKey("ES256")));
  const { cluster, provider, signIn } = await start(t, [first]);
  await cluster.gateway.logged(/JWKS_URL has 1 keys/);
  await Promise.all(range(20, () => signIn(first.sign(claims()))));
  assert.equal(provider.fetches, 1);

  provider.keys = [second];
  await signIn(second.sign(claims()));
  const before = provider.fetches;
  await Promise.all(range(50, () => assert.rejects(signIn(first.sign(claims())), { status: 401 })));
  assert.ok(provider.fetches - before <= 3);

  provider.down = true;
  await assert.rejects(signIn(stranger.sign(claims())), { status: 503 });
  await signIn(second.sign(claims()));
});
