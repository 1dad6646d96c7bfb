// An identity provider, and a client's DPoP key, both through an independent library.

import { createHash, randomUUID } from "node:crypto";
import { SignJWT, calculateJwkThumbprint, exportJWK, generateKeyPair } from "jose";
import { serve } from "./http.js";

export const seconds = () => Math.floor(Date.now() / 1000);

export async function newKey(alg, published = {}) {
  const { privateKey, publicKey } = await generateKeyPair(alg, { extractable: true });
  const jwk = await exportJWK(publicKey);
  const kid = randomUUID();
  return {
    privateKey,
    publicKey,
    jwk,
    published: { ...jwk, kid, ...published },
    sign: (claims, header) =>
      new SignJWT(claims).setProtectedHeader({ alg, kid, ...header }).sign(privateKey),
  };
}

export class Provider {
  keys = [];
  fetches = 0;
  down = false;

  static async start(t, keys) {
    const provider = Object.assign(new Provider(), { keys });
    const origin = await serve(t, (_, response) => {
      provider.fetches++;
      response.statusCode = provider.down ? 502 : 200;
      response.end(JSON.stringify({ keys: provider.keys.map((key) => key.published) }));
    });
    provider.url = `${origin}/certs`;
    return provider;
  }
}

export async function newDpopKey(alg = "ES256") {
  const key = await newKey(alg);
  return {
    ...key,
    cnf: { jkt: await calculateJwkThumbprint(key.jwk) },
    prove: (token, claims, header) =>
      key.sign(
        {
          jti: randomUUID(),
          iat: seconds(),
          ath: createHash("sha256").update(token).digest("base64url"),
          ...claims,
        },
        { typ: "dpop+jwt", jwk: key.jwk, kid: undefined, ...header },
      ),
  };
}
