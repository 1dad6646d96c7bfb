import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { request } from "../../support/client.js";
import { Cluster } from "../../support/cluster.js";
import { NAMESPACES } from "../../support/files.js";
import { eventually } from "../../support/process.js";

const refusal = (code, message, topic) => ({ code, message, data: { topic } });

test("each gate lets in whom it should", async (t) => {
  const cluster = await Cluster.start(t);
  const admin = await cluster.connect();
  const user = await cluster.connect({ user: "bob", claims: { role: "user" } });
  const { connection } = await admin.call("rt.session");
  for (const [client, topic] of [
    [admin, "job:backup"],
    [admin, "admin:audit"],
    [user, "server:status"],
    [user, "user:bob:notifications"],
    [user, "user:bob:authz"],
  ]) {
    assert.deepEqual(await client.subscribe(topic), { subscribed: topic });
  }
  for (const [client, topic] of [
    [user, "job:backup"],
    [user, "admin:audit"],
    [admin, "user:bob:notifications"],
    [admin, "user:bob:authz"],
    [admin, `connection:${connection}`],
    [admin, "folder:not-a-uuid"],
    [admin, "nothing"],
    [admin, ""],
  ]) {
    await assert.rejects(client.subscribe(topic), refusal(-32004, "topic_forbidden", topic));
  }
  const folder = `folder:${randomUUID()}`;
  await assert.rejects(admin.subscribe(folder), refusal(-32001, "no_read", folder));
  await cluster.expectStats({ connections: 2, subscriptions: 3, topics: 3 });
});

test("the automatic topics are held from the upgrade on, and :authz is never forwarded", async (t) => {
  const cluster = await Cluster.start(t);
  const client = await cluster.connect();
  const other = await cluster.connect({ user: "bob" });
  const topic = "user:ada:notifications";
  assert.equal((await cluster.backend.publish(topic, 1)).subscribers, 1);
  assert.deepEqual(await client.call("rt.unsubscribe", { topic }), { unsubscribed: topic });
  await client.subscribe("user:ada:authz");
  assert.equal((await cluster.backend.publish(["user:ada:authz", topic], 2)).subscribers, 2);
  await Promise.all([client.sync(), other.sync()]);
  assert.deepEqual(
    client.events,
    [1, 2].map((data) => ({ topic, event: "tick", data })),
  );
  assert.deepEqual(other.events, []);
});

test("limits: a refusal changes nothing, a repeat takes no slot, a close frees all", async (t) => {
  const cluster = await Cluster.start(t, {
    broker: { MAX_TOPICS_PER_CONNECTION: 2, MAX_SUBSCRIPTIONS: 3, MAX_TOPIC_BYTES: 10 },
  });
  const first = await cluster.connect({ topics: ["job:a", "job:b", "job:a", "user:ada:authz"] });
  const second = await cluster.connect({ topics: ["job:123456"] });
  await assert.rejects(first.subscribe("job:c"), refusal(-32005, "sub_limit", "job:c"));
  await assert.rejects(second.subscribe("job:c"), refusal(-32008, "hub_limit", "job:c"));
  for (const topic of ["job:1234567", "x".repeat(256)]) {
    await assert.rejects(second.subscribe(topic), refusal(-32009, "topic_too_long", topic));
  }
  assert.equal((await cluster.backend.publish("job:c")).subscribers, 0);
  await first.close();
  await cluster.expectStats({ subscriptions: 1, topics: 1 });
  await second.subscribe("job:c");
});

test("racing subscribes cannot overshoot the hub's limit", async (t) => {
  const cluster = await Cluster.start(t, { broker: { MAX_SUBSCRIPTIONS: 50 }, gateways: 2 });
  const asks = [];
  for (const gateway of [...cluster.gateways, ...cluster.gateways]) {
    const client = await cluster.connect({ gateway });
    asks.push(() =>
      Array.from({ length: 40 }, (_, i) => client.ask("rt.subscribe", { topic: `job:${i}` })),
    );
  }
  const replies = await Promise.all(asks.flatMap((ask) => ask()));
  assert.equal(replies.filter((reply) => reply.result).length, 50);
  await cluster.expectStats({ subscriptions: 50 });
});

test("what is not a request gets the standard error, and the socket lives on", async (t) => {
  const client = await (await Cluster.start(t)).connect();
  for (const [message, id, code] of [
    ["{", null, -32700],
    ["", null, -32700],
    ['{"jsonrpc":"2.0","id":1,"method":"rt.ping"} x', null, -32700],
    ['{"jsonrpc":"2.0","id":1,"method":"rt.ping","skipped":[1,,2]}', null, -32700],
    ["[".repeat(30_000) + "]".repeat(30_000), null, -32700],
    ["[]", null, -32600],
    ["7", null, -32600],
    ["null", null, -32600],
    [{ id: 1, method: "rt.ping" }, 1, -32600],
    [{ jsonrpc: "2.0", method: 1 }, null, -32600],
    [request({}, "rt.ping"), null, -32600],
    [request(2, "rt.ping", "text"), 2, -32600],
    [request(3, "rt.nothing"), 3, -32601],
    [request(4, "rt.subscribe"), 4, -32602],
    [request(5, "rt.subscribe", { topic: 7 }), 5, -32602],
    [request(6, "rt.unsubscribe", ["job:a"]), 6, -32602],
  ]) {
    const reply = await client.exchange(message);
    assert.deepEqual([reply.jsonrpc, reply.id, reply.error.code], ["2.0", id, code]);
    assert.ok(!("result" in reply));
  }
  assert.deepEqual(await client.call("rt.ping"), { pong: true });
});

const nested = (depth) => "[".repeat(depth) + "]".repeat(depth);
const publishing = (id, data) =>
  `{"jsonrpc":"2.0","method":"rt.publish","params":{"data":${data},"topic":"chat:a","event":"client-x"},"id":${id}}`;

test("a body that is JSON, but not fit to publish, is refused by its request's id", async (t) => {
  const cluster = await Cluster.start(t, { broker: NAMESPACES });
  const client = await cluster.connect({ topics: ["chat:a"] });
  const bodies = [
    [nested(128), /64 deep/],
    [nested(30_000), /64 deep/],
    ['{"a":'.repeat(5000) + "1" + "}".repeat(5000), /64 deep/],
    ['"\\ud83d"', /surrogate/],
    ['{"\\udc00":1}', /surrogate/],
    ["1e9999999999", /exponent/],
  ];
  for (const [data, detail] of bodies) {
    const { id, error } = await client.exchange(publishing(7, data));
    assert.deepEqual([id, error.code, error.data.topic], [7, -32602, "chat:a"]);
    assert.match(error.data.detail, detail);
    client.send(`[${publishing(1, 1)},${publishing(2, data)},${publishing(3, 3)}]`);
    await client.sync();
    const replies = client.frames.findLast(Array.isArray);
    assert.deepEqual(
      replies.map((reply) => [reply.id, reply.error?.code]),
      [
        [1, undefined],
        [2, -32602],
        [3, undefined],
      ],
    );
    await client.sync();
  }
  assert.deepEqual(
    client.events.map(({ data }) => data),
    bodies.flatMap(() => [1, 3]),
  );
});

test("half of a surrogate pair, wherever it is, leaves a request its id", async (t) => {
  const client = await (await Cluster.start(t)).connect();
  for (const half of ["\ud83d", "\udc00", "\ud83d\ud83d"]) {
    for (const [message, code] of [
      [request(1, "rt.subscribe", { topic: `job:${half}` }), -32602],
      [request(2, "rt.publish", { topic: "job:a", event: half }), -32602],
      [request(3, half), -32601],
      [{ ...request(4, "rt.ping"), jsonrpc: half }, -32600],
      [{ [half]: 1, ...request(half, "rt.ping", { [half]: half }) }, undefined],
    ]) {
      const { id, error } = await client.exchange(message);
      assert.deepEqual([id, error?.code], [message.id, code]);
    }
  }
});

test("beside such JSON, parse_error is for exactly what JSON.parse refuses", async (t) => {
  const cluster = await Cluster.start(t, { gateway: { MAX_REQUESTS_PER_SECOND: 100_000 } });
  const client = await cluster.connect();
  const sample = '{"a":[-0.5E+1,10,true,false,null,{ },[]],"\\u00e9\\n":"é"}';
  // Each character in turn is dropped, replaced, or given another before it.
  const texts = [...sample].flatMap((_, at) =>
    ["", ...' \t\f,:"\\[]{}0-.eu'].flatMap((mark) =>
      [at, at + 1].map((rest) => sample.slice(0, at) + mark + sample.slice(rest)),
    ),
  );
  const messages = texts.map(
    (text) => `{"jsonrpc":"2.0","id":1,"method":"rt.ping","x":1e9999999999,"y":${text}}`,
  );
  for (const message of messages) client.send(message);
  await client.call("rt.ping");
  messages.forEach((message, i) => {
    let expected = [1, undefined];
    try {
      JSON.parse(message);
    } catch {
      expected = [null, -32700];
    }
    assert.deepEqual([client.frames[i].id, client.frames[i].error?.code], expected, message);
  });
});

test("ids come back as they were written", async (t) => {
  const client = await (await Cluster.start(t)).connect();
  for (const id of ["1.0", "12345678901234567890123", '"\\u00e9"', '""', "null", "-0"]) {
    await client.exchange(`{ "method" : "rt\\u002eping", "id" : ${id} , "jsonrpc":"2.0" }`);
    assert.equal(client.texts.at(-1), `{"jsonrpc":"2.0","id":${id},"result":{"pong":true}}`);
  }
});

test("a batch gets one reply, and requests without an id act but get none", async (t) => {
  const cluster = await Cluster.start(t);
  const client = await cluster.connect();
  client.send([request(undefined, "rt.subscribe", { topic: "job:a" }), request(undefined, "x")]);
  const replies = await client.exchange([
    request(1, "rt.subscribe", { topic: "job:b" }),
    request(2, "rt.ping"),
    7,
    request(undefined, "rt.unsubscribe", { topic: "job:b" }),
    request(3, "rt.subscribe", { topic: "nothing" }),
  ]);
  assert.deepEqual(
    replies.map(({ id, result, error }) => [id, result ?? error.code]),
    [
      [1, { subscribed: "job:b" }],
      [2, { pong: true }],
      [null, -32600],
      [3, -32004],
    ],
  );
  assert.equal((await cluster.backend.publish(["job:a", "job:b"])).subscribers, 1);
  assert.equal((await client.awaitEvents(1))[0].topic, "job:a");
});

test("a flood of requests is refused, and affects nobody else", async (t) => {
  const cluster = await Cluster.start(t, { gateway: { THREADS: 1 } });
  const flooder = await cluster.connect();
  const bystander = await cluster.connect({ topics: ["job:a"] });
  const batch = await flooder.exchange(
    Array.from({ length: 500 }, (_, i) => request(i, "rt.ping")),
  );
  assert.equal(batch.filter(({ result }) => result).length, 400);
  assert.deepEqual(batch.at(-1).error, { code: -32006, message: "rate_limited" });

  const flood = Promise.all(Array.from({ length: 5000 }, () => flooder.ask("rt.ping")));
  await cluster.backend.publish("job:a");
  await bystander.awaitEvents(1);
  assert.deepEqual(await bystander.call("rt.ping"), { pong: true });
  assert.ok((await flood).filter(({ error }) => error?.code === -32006).length > 3000);
  await eventually(async () => (await flooder.ask("rt.ping")).result, "the limit to pass");
});

test("an oversize message or invalid UTF-8 closes only that socket", async (t) => {
  const cluster = await Cluster.start(t, { broker: { MAX_EVENT_BYTES: 1000 } });
  const [big, broken, bystander] = await Promise.all([1, 2, 3].map(() => cluster.connect()));
  const padded = (size) => JSON.stringify(request(1, "rt.ping")).padEnd(size);
  assert.ok((await big.exchange(padded(1000 + 4096))).result);
  big.send(padded(1000 + 4097));
  broken.ws.send(Buffer.from([0x22, 0xff, 0x22]), { binary: false });
  assert.equal((await big.closed()).code, 1009);
  assert.equal((await broken.closed()).code, 1007);
  await bystander.subscribe("job:a");
});

test("a peer is pinged, and dropped after two silent intervals", async (t) => {
  const cluster = await Cluster.start(t, { gateway: { MESSAGEBUS_KEEPALIVE_SECONDS: 1 } });
  const lively = await cluster.connect();
  let pings = 0;
  lively.ws.on("ping", () => pings++);
  const start = Date.now();
  const silent = await cluster.connect({ autoPong: false });
  await silent.closed();
  assert.ok(Date.now() - start >= 2000);
  const before = Math.max(pings, 2);
  await eventually(() => pings > before, "a later ping", 3000);
  assert.equal(lively.closure, undefined);
  await cluster.expectStats({ connections: 1 });
});
