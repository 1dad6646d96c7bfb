import assert from "node:assert/strict";
import { test } from "node:test";
import { backendPaths } from "../../support/backend.js";
import { binaryFrame } from "../../support/client.js";
import { API_KEY, Cluster, GATEWAY_KEY } from "../../support/cluster.js";
import { ALONE } from "../../support/joined.js";
import { assertPeakBelow } from "../../support/process.js";
import { Raw } from "../../support/raw.js";

async function start(t) {
  const cluster = await Cluster.start(t, { broker: { HTTP_LISTEN: "127.0.0.1:0" } });
  const [, address] = await cluster.broker.logged(/listening on (\S+) \(HTTP_LISTEN\)/);
  const post = async (path, body, { key = API_KEY, method = "POST" } = {}) => {
    const response = await fetch(
      `http://${address}${path.startsWith("/") ? "" : "/belfry.v1.Bus/"}${path}`,
      {
        method,
        headers: { authorization: `Bearer ${key}` },
        body: typeof body === "object" ? JSON.stringify(body) : body,
      },
    );
    return [response.status, await response.json()];
  };
  return { cluster, address, post };
}

test("every unary call is served, behind the same key", async (t) => {
  const { post } = await start(t);
  for (const path of backendPaths({ unary: true })) {
    assert.ok([200, 400].includes((await post(path))[0]), path);
    for (const key of ["", "wrong", GATEWAY_KEY]) {
      const [status, { error }] = await post(path, {}, { key });
      assert.deepEqual([status, error], [401, "unauthenticated"]);
    }
  }
});

test("every kind of body arrives, and replies write out their zeros", async (t) => {
  const { cluster, post } = await start(t);
  const [, ticket] = await post("MintTicket", {
    user: "ada",
    admin: true,
    expiresAt: "2999-01-01T01:00:00+01:00",
  });
  assert.equal(ticket.expires_in_seconds, 30);
  const client = await cluster.connect({ protocols: [ticket.subprotocol] });
  const connection = await client.id();
  assert.deepEqual(await post("Subscribe", { connection, topic: "job:a" }), [
    200,
    { outcome: "OUTCOME_SUBSCRIBED" },
  ]);
  const base = { topics: ["job:a"], event: "e" };
  const deep = Array.from({ length: 63 }).reduce((a) => ({ a }), {});
  for (const body of [
    { json: '{"n":1.0}' },
    { data: { n: [1, "é", null] } },
    { data: deep },
    { binary: "/wA=" },
  ]) {
    assert.deepEqual(await post("Publish", { ...base, ...body }), [200, { subscribers: 1 }]);
  }
  assert.deepEqual(
    await post("Publish", {
      topics: ["job:a"],
      known: { job_run_progress: { step: 2 } },
      report: true,
    }),
    [200, { subscribers: 1, delivery: { sent: 1, dropped: 0, gone: 0, unconfirmed: 0 } }],
  );
  assert.deepEqual(
    (await client.awaitEvents(4)).map(({ data }) => data),
    [{ n: 1 }, { n: [1, "é", null] }, deep, { name: "", step: 2, total: 0, message: "" }],
  );
  assert.deepEqual(client.binaries, [binaryFrame(0, "job:a", [255, 0])]);
  const [, { connections, next_page_token }] = await post("ListConnections");
  assert.deepEqual(
    [connections[0].expires_at, next_page_token],
    ["2999-01-01T00:00:00.000000Z", ""],
  );
});

test("`data` has sorted keys and doubles, and a bad one spoils no other item", async (t) => {
  const { cluster, post } = await start(t);
  const client = await cluster.connect({ topics: ["job:a"] });
  const items = [
    '{"n": 1e999}',
    `{"n": "${"x".repeat(65_536)}"}`,
    `{"n": ${"[".repeat(64)}${"]".repeat(64)}}`,
    '{"b": [1.0, 1e3, 0.10, 123456789012345678901], "a": {"z": null, "\\u0041": true}}',
  ].map((data) => `{"topics": ["job:a"], "event": "e", "data": ${data}}`);
  const [, { accepted, errors }] = await post("PublishBatch", `{"publications": [${items}]}`);
  assert.equal(accepted, 1);
  [/^data: .*double/, /^data: .*MAX_EVENT_BYTES/, /^data: .*64 deep/].forEach((cause, i) =>
    assert.match(errors[i].message, cause),
  );
  await client.awaitEvents(1);
  const data = '{"a":{"A":true,"z":null},"b":[1,1000,0.1,1.2345678901234568e+20]}';
  assert.ok(client.texts.at(-1).includes(data), client.texts.at(-1));
});

test("4 MiB of `data` is published or refused without being built", ALONE, async (t) => {
  const { cluster, post } = await start(t);
  const item = (zeros) => ({ topics: ["job:a"], event: "e", data: { a: Array(zeros).fill(0) } });
  assert.deepEqual(await post("PublishBatch", { publications: Array(60).fill(item(30_000)) }), [
    200,
    { accepted: 60, errors: [] },
  ]);
  assert.match((await post("Publish", item(2_000_000)))[1].message, /^data: .*MAX_EVENT_BYTES/);
  assertPeakBelow(cluster.broker, 112);
});

test("errors have the usual status and name the cause", async (t) => {
  const { post } = await start(t);
  for (const [args, status, message] of [
    [["Publish", { topics: ["nothing"], event: "e" }], 400, /^topics\[0\]/],
    [["Publish", { topic: "job:a" }], 400, /topic/],
    [["Publish", { topics: ["job:a"], event: "e", json: {} }], 400, /json/],
    [["Publish", { topics: ["job:a"], event: "e", json: "1", data: {} }], 400, /body|data/],
    [["Publish", "{'topics':[]}"], 400, /not valid JSON/],
    [["Publish", "\ufeff{}"], 400, /byte order mark/],
    [["Publish", "[]"], 400, /./],
    [["Publish", "null"], 400, /./],
    [["Publish", `{"data":${"[".repeat(100_000)}`], 400, /deep/],
    [["Publish", " ".repeat((4 << 20) + 1)], 413, /exceeds/],
    [["Nothing", {}], 404, /no such call/],
    [["Stats", undefined, { method: "GET" }], 405, /POST/],
    [["Watch", {}], 501, /gRPC/],
  ]) {
    const [actual, body] = await post(...args);
    assert.equal(actual, status, JSON.stringify([args[0], body]));
    assert.match(body.message, message);
  }
});

test("a client that waits for 100 Continue gets it", ALONE, async (t) => {
  const { address } = await start(t);
  const raw = await Raw.open(
    address,
    `POST /belfry.v1.Bus/Stats HTTP/1.1\r\nauthorization: bearer ${API_KEY}\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n`,
  );
  await raw.sees("100 Continue");
  raw.socket.end("{}");
  await raw.sees('{"connections":0,"subscriptions":0,"topics":0,"gateways":1}');
});
