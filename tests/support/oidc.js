// A real OpenID provider over HTTPS on loopback, and an application that signs a user in to it.

import assert from "node:assert/strict";
import { createHash, randomUUID } from "node:crypto";
import { once } from "node:events";
import https from "node:https";
import { text } from "node:stream/consumers";
import { exportJWK } from "jose";
import Provider from "oidc-provider";
import { newAuthority } from "./certificates.js";
import { stopServer } from "./http.js";
import { newKey } from "./provider.js";

export const AUDIENCE = "https://api.example.com";
export const ALGORITHMS = ["RS256", "PS256", "ES256", "EdDSA"];
const APP = { client_id: "app", redirect_uri: "https://app.example.com/back" };

/** An access token is a JWT, signed with the algorithm that ends its resource's name. */
async function configuration(claims) {
  const keys = await Promise.all(
    ALGORITHMS.map(async (alg) => ({ ...(await exportJWK((await newKey(alg)).privateKey)), alg })),
  );
  const getResourceServerInfo = (_, resource) => ({
    scope: "live",
    audience: AUDIENCE,
    accessTokenFormat: "jwt",
    jwt: { sign: { alg: resource.split("/").at(-1) } },
  });
  return {
    clients: [
      {
        client_id: APP.client_id,
        redirect_uris: [APP.redirect_uri],
        token_endpoint_auth_method: "none",
      },
    ],
    jwks: { keys },
    cookies: { keys: [randomUUID()] },
    enabledJWA: { dPoPSigningAlgValues: ALGORITHMS },
    features: {
      devInteractions: { enabled: false },
      dPoP: { enabled: true },
      resourceIndicators: { enabled: true, getResourceServerInfo },
    },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub }) }),
    extraTokenClaims: (_, { sessionUid }) => ({ sid: sessionUid, ...claims }),
    ttl: { AccessToken: 60, Grant: 60, Interaction: 60, Session: 60 },
  };
}

/** Its sign-in page lets the user of `login_hint` in at once. Access tokens also get `claims`. */
export async function startOidcProvider(t, claims) {
  const authority = newAuthority();
  const server = https.createServer(authority.issue());
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => stopServer(server));
  const issuer = `https://127.0.0.1:${server.address().port}`;
  const provider = new Provider(issuer, await configuration(claims));
  const serve = provider.callback();
  server.on("request", async (request, response) => {
    if (!request.url.startsWith("/interaction/")) return serve(request, response);
    const { params } = await provider.interactionDetails(request, response);
    const grant = new provider.Grant({ accountId: params.login_hint, clientId: params.client_id });
    grant.addResourceScope(params.resource, "live");
    const result = {
      login: { accountId: params.login_hint },
      consent: { grantId: await grant.save() },
    };
    await provider.interactionFinished(request, response, result);
  });

  async function send(path, headers, form) {
    const options = { ca: authority.cert, headers, method: form ? "POST" : "GET" };
    const request = https.request(new URL(path, issuer), options);
    if (form) request.setHeader("content-type", "application/x-www-form-urlencoded");
    const [response] = await once(
      request.end(form && String(new URLSearchParams(form))),
      "response",
    );
    return { headers: response.headers, body: await text(response) };
  }

  /** The authorization code flow, in a new browser. With `dpopKey`, the token is bound to it. */
  async function signIn(user, alg, dpopKey) {
    const verifier = randomUUID() + randomUUID();
    const resource = `${AUDIENCE}/${alg}`;
    const query = new URLSearchParams({
      ...APP,
      resource,
      response_type: "code",
      scope: "live",
      login_hint: user,
      code_challenge: createHash("sha256").update(verifier).digest("base64url"),
      code_challenge_method: "S256",
    });
    const cookies = [];
    let location = `/auth?${query}`;
    while (!location.startsWith(APP.redirect_uri)) {
      const { headers, body } = await send(location, { cookie: cookies.join("; ") });
      cookies.unshift(...(headers["set-cookie"] ?? []).map((line) => line.split(";")[0]));
      location = headers.location ?? assert.fail(body);
    }
    const code = new URL(location).searchParams.get("code") ?? assert.fail(location);
    const dpop = await dpopKey?.prove("", { htm: "POST", htu: `${issuer}/token`, ath: undefined });
    const form = {
      ...APP,
      resource,
      code,
      grant_type: "authorization_code",
      code_verifier: verifier,
    };
    const { body } = await send("/token", dpop && { dpop }, form);
    return JSON.parse(body).access_token ?? assert.fail(body);
  }

  return { issuer, authority, signIn };
}
