// An identity provider, and a client's DPoP key, both through an independent library.

import { createHash, randomUUID } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import { SignJWT, calculateJwkThumbprint, exportJWK, generateKeyPair } from "jose";
import { stopServer } from "./http.js";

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
    const server = http.createServer((_, response) => {
      provider.fetches++;
      response.statusCode = provider.down ? 502 : 200;
      response.end(JSON.stringify({ keys: provider.keys.map((key) => key.published) }));
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    t.after(() => stopServer(server));
    provider.url = `http://127.0.0.1:${server.address().port}/certs`;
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
