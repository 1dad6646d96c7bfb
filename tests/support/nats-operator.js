// A NATS operator with one account and one user, as its own tools would make them.

import { createAccount, createOperator, createUser } from "@nats-io/nkeys";

function sign(issuer, subject, nats) {
  const encode = (value) => Buffer.from(value).toString("base64url");
  const claims = { iss: issuer.getPublicKey(), sub: subject.getPublicKey(), iat: 1, nats };
  const signed = [{ typ: "JWT", alg: "ed25519-nkey" }, claims]
    .map((part) => encode(JSON.stringify(part)))
    .join(".");
  return `${signed}.${encode(issuer.sign(Buffer.from(signed)))}`;
}

/** The server's `config`, and the text of the user's `creds` file. */
export function newOperator() {
  const [operator, account, user] = [createOperator(), createAccount(), createUser()];
  const limits = { subs: -1, data: -1, payload: -1 };
  const accountJwt = sign(operator, account, {
    type: "account",
    version: 2,
    limits: { ...limits, conn: -1 },
  });
  const block = (name, text) => `-----BEGIN ${name}-----\n${text}\n------END ${name}------\n\n`;
  return {
    config: `operator: "${sign(operator, operator, { type: "operator", version: 2 })}"
             resolver: MEMORY
             resolver_preload: { ${account.getPublicKey()}: "${accountJwt}" }`,
    creds:
      block("NATS USER JWT", sign(account, user, { type: "user", version: 2, ...limits })) +
      block("USER NKEY SEED", Buffer.from(user.getSeed())),
  };
}
