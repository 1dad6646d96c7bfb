// Writes the fuzzers' first inputs, a folder for each target, under the folder that it is given.

import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { method } from "../support/backend.js";
import { binaryFrame, request } from "../support/client.js";
import { newDpopKey } from "../support/provider.js";

const UUID = "7c9e6679-7425-40de-944b-E07FC1F90AE7";
const say = (who, name, params) => who + JSON.stringify(request(1, `rt.${name}`, params));
const lines = (...all) => all.join("\n");
const token = (...parts) => lines(...parts.map((part) => JSON.stringify(part)), "s".repeat(64));

const link = method("Link.Connect");
const join2 = (...parts) =>
  Buffer.concat(parts.flatMap((it) => [Buffer.from(it), Buffer.from("||")]));
const up = (item) =>
  Buffer.concat([Buffer.from("U"), link.requestSerialize({ items: [{ connection: 1, ...item }] })]);
const down = (item) =>
  Buffer.concat([
    Buffer.from("D"),
    link.responseSerialize({ items: [{ connection: 1, ...item }] }),
  ]);
const who = { user: "eve", expires_at: { seconds: 50 } };
const topic = "room:a";

const SEEDS = {
  topics: [
    `folder:${UUID}`,
    `user:${UUID}:authz`,
    "user:a:b:notifications",
    "job:a-1",
    "admin:a",
  ].concat(["server:status", "connection:0123456789abcdef-12", "room:é *", `own:${UUID}`]),
  session: ["room:a", "doc:a", "own:ada", "job:a", "user:ada:notifications"].map((topic) =>
    lines(
      ...[0, 1].flatMap((socket) => [say(socket, "subscribe", { topic }), "y"]),
      say(0, "publish", {
        topic,
        event: "client-a",
        data: [1.5e3, "\u00e9"],
        report: true,
        exclude_self: true,
      }),
      `0[${say("", "members", { topic })},${say("", "session")},${say("", "ping")},7]`,
      ...["f", "r", "e", "T", "f", "l", "l", "t", "y", "s", "u", "d"],
      say(0, "refresh", { ticket: UUID }),
      say(0, "unsubscribe", { topic }),
    ),
  ),
  binary: [
    binaryFrame(0, "room:a", "abc"),
    binaryFrame(1, "doc:a", ""),
    binaryFrame(2, "é", "\n\n"),
  ],
  tokens: [
    token(
      { alg: "HS256", kid: "a" },
      { sub: "ada", exp: 2000, iat: 900.5, nbf: 1, role: ["admin"] },
    ),
    token(
      { alg: "HS256" },
      { sub: UUID, exp: 1e30, iss: "issuer", aud: ["audience"], realm: { roles: "admin" } },
    ),
    ...(await Promise.all(
      ["ES256", "RS256"].map(async (alg) =>
        token(
          { alg, typ: "dpop+jwt", jwk: (await newDpopKey(alg)).jwk },
          { htm: "POST", htu: "https://host/api/rt/ticket", iat: 1000, jti: "a", ath: "a" },
        ),
      ),
    )),
  ],
  query: [
    "unread&limit=50",
    "before=2030-01-31T12:00:00.123456789%2B02:00&after=1999-12-31+23:59:60z&unread=no",
  ],
  link: [
    join2(up({ connection: 3, open: { verified: who } }), up({ close: { reason: "a" } }), "l", "l"),
    join2(up({ mint_ticket: who, proof: { digest: "YQ==" } }), up({ open: { ticket: UUID } })),
    join2(up({ credit: { weight: 9, working: true } }), up({ receipt: { id: 1, sent: 1 } }), "T"),
    ...[
      { subscribe: { restored: true, by_backend: true } },
      { unsubscribe: {} },
      { publish: { event: "client-a", body: "e30=", report: true } },
      { members: {} },
      { refresh: { ticket: UUID } },
    ].map((kind) => join2(up({ commands: { id: 1, commands: [{ topic, ...kind }] } }), "t")),
    ...[
      {
        publication: { topics: [topic], event: "e", body: "e30=", id: "a", sender: { user: "a" } },
      },
      {
        results: { id: 1, results: [{ topic, held: true, refreshed: who, revoked: [{ topic }] }] },
      },
      { report: { group: 1, published: { subscribers: 1 } } },
      { assigned: "job:a" },
      { suspended: topic },
      { revoked: { topic, reason: "a" } },
      { refused: 14 },
    ].map((item) => join2(down(item), "T")),
  ],
};

for (const [target, inputs] of Object.entries(SEEDS)) {
  mkdirSync(join(process.argv[2], target), { recursive: true });
  inputs.forEach((input, i) => writeFileSync(join(process.argv[2], target, `first-${i}`), input));
}
