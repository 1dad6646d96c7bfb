// Namespaces, guests, and publishing by clients.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { Status } from "../../support/backend.js";
import { binaryFrame, request } from "../../support/client.js";
import { Cluster } from "../../support/cluster.js";
import { NAMESPACES } from "../../support/files.js";
import { eventually } from "../../support/process.js";
import { range } from "../../support/traffic.js";

const start = (t, options) =>
  Cluster.start(t, { ...options, broker: { ...NAMESPACES, ...options?.broker } });
const say = (topic, data, more) => ({ topic, event: "client-say", data, ...more });

test("each of the five gates lets in whom it should", async (t) => {
  const cluster = await start(t);
  const admin = await cluster.connect();
  const user = await cluster.connect({ user: "bob", claims: { role: "user" } });
  const guest = await cluster.connectGuest();
  const [yes, forbidden, noRead] = [undefined, -32004, -32001];
  for (const [topic, ...codes] of [
    ["lobby:main hall. *>", yes, yes, yes],
    ["news:é:1", yes, yes, forbidden],
    ["ops:x", yes, forbidden, forbidden],
    ["own:bob", forbidden, yes, forbidden],
    ["doc:x", noRead, noRead, forbidden],
    ["server:status", yes, yes, forbidden],
    ["user::notifications", forbidden, forbidden, forbidden],
    ["lobby:", forbidden, forbidden, forbidden],
    ["Lobby:x", forbidden, forbidden, forbidden],
  ]) {
    const replies = await Promise.all(
      [admin, user, guest].map((client) => client.ask("rt.subscribe", { topic })),
    );
    assert.deepEqual(
      replies.map(({ error }) => error?.code),
      codes,
      topic,
    );
  }
  const uuid = randomUUID();
  assert.deepEqual(await user.subscribe(`news:${uuid.toUpperCase()}`), {
    subscribed: `news:${uuid}`,
  });
});

test("a guest listens, and does nothing else", async (t) => {
  const cluster = await start(t, { gateway: { MAX_CONNECTIONS_PER_USER: 1, THREADS: 1 } });
  const guests = [
    await cluster.connectGuest({ topics: ["lobby:a"] }),
    await cluster.connectGuest({ topics: ["lobby:a"] }),
  ];
  const [guest] = guests;
  const member = await cluster.connect({ topics: ["lobby:a"] });
  const session = await guest.call("rt.session");
  assert.deepEqual([session.user, session.admin], [null, false]);
  await assert.rejects(guest.call("rt.publish", say("lobby:a")), { code: -32007 });
  await assert.rejects(guest.call("rt.members", { topic: "lobby:a" }), { code: -32004 });
  assert.equal((await member.call("rt.members", { topic: "lobby:a" })).count, 1);
  assert.deepEqual(await member.call("rt.publish", say("lobby:a", 1)), { subscribers: 3 });
  await guests[1].close();
  await member.sync();
  assert.deepEqual(
    member.events.map(({ event }) => event),
    ["member_joined", "client-say"],
  );
  await member.close();
  await cluster.expectStats({ connections: 1 });
  await guest.sync();
  assert.deepEqual(
    guest.events.map(({ event }) => event),
    ["client-say"],
  );

  await Promise.all(range(300, () => cluster.backend.call("MintTicket", { guest: true })));
  for (const extra of [{ user: "ada" }, { admin: true }]) {
    await assert.rejects(cluster.backend.call("MintTicket", { guest: true, ...extra }), {
      code: Status.INVALID_ARGUMENT,
    });
  }
});

test("a client publishes to everyone or to the others, and the server says who sent it", async (t) => {
  const cluster = await start(t, { gateways: 2 });
  const topics = ["chat:a"];
  const ada = await cluster.connect({ topics });
  const bob = await cluster.connect({ user: "bob", topics, gateway: cluster.gateways[1] });
  const from = { user: "ada", connection: await ada.id() };
  const forged = { from: { user: "bob" }, id: "x" };
  assert.deepEqual(await ada.call("rt.publish", say("chat:a", "all", forged)), { subscribers: 2 });
  assert.deepEqual(await ada.call("rt.publish", say("chat:a", undefined, { exclude_self: true })), {
    subscribers: 1,
  });
  await Promise.all([ada.sync(), bob.sync()]);
  assert.deepEqual(ada.events, [{ ...say("chat:a", "all"), from }]);
  assert.deepEqual(bob.events, [...ada.events, { ...say("chat:a", {}), from }]);

  for (const data of [
    '{ "n" : 123456789012345678901234567890, "x":[1.0 ,"]}"] }',
    "1e400",
    '"\\u00e9"',
    "null",
    "[]",
  ]) {
    await ada.exchange(
      `{"params":{"data": ${data} ,"topic":"chat:a","event":"client-x","exclude_self":true},"jsonrpc":"2.0","id":1,"method":"rt.publish"}`,
    );
    await bob.sync();
    assert.ok(bob.texts.at(-2).includes(`"data":${data},"from":`), bob.texts.at(-2));
  }
});

test("a client cannot publish where or what it may not", async (t) => {
  const cluster = await start(t, { broker: { MAX_EVENT_BYTES: 200 } });
  const topics = ["chat:a", "news:a", "server:status", "job:a"];
  const client = await cluster.connect({ topics });
  const listener = await cluster.connect({ topics: [...topics, "chat:other"] });
  const deep = JSON.parse("[".repeat(65) + "]".repeat(65));
  for (const [params, code] of [
    [say("chat:other"), -32007],
    [say("news:a"), -32007],
    [say("server:status"), -32007],
    [say("job:a"), -32007],
    [say("user:ada:notifications"), -32007],
    [say("user:ada:authz"), -32007],
    [say(`connection:${await listener.id()}`), -32007],
    [say("nothing"), -32007],
    [say(`chat:${"x".repeat(251)}`), -32009],
    [say("chat:a", 1, { event: "member_joined" }), -32602],
    [say("chat:a", 1, { event: "" }), -32602],
    [say("chat:a", 1, { event: `client-${"x".repeat(122)}` }), -32602],
    [say("chat:a", 1, { event: undefined }), -32602],
    [say("chat:a", 1, { exclude_self: "yes" }), -32602],
    [say("chat:a", deep), -32602],
    [say("chat:a", "x".repeat(199)), -32010],
  ]) {
    const { error } = await client.ask("rt.publish", params);
    assert.deepEqual([error.code, error.data.topic], [code, params.topic], JSON.stringify(params));
  }
  await client.call("rt.publish", say("chat:a", "x".repeat(198)));
  await listener.sync();
  assert.equal(listener.events.length, 1);
});

test("binary frames carry their topic, and a flag that says a client sent them", async (t) => {
  const cluster = await start(t);
  const topic = "chat:é";
  const [ada, bob] = [
    await cluster.connect({ topics: [topic] }),
    await cluster.connect({ topics: [topic] }),
  ];
  const bytes = Buffer.from(range(256));
  ada.ws.send(binaryFrame(0, topic, bytes));
  ada.ws.send(binaryFrame(1, topic, ""));
  await ada.sync();
  const large = Buffer.alloc(65536, 0xff);
  await cluster.backend.call("Publish", { topics: [topic], binary: large });
  await Promise.all([ada.sync(), bob.sync()]);
  assert.deepEqual(ada.binaries, [binaryFrame(2, topic, bytes), binaryFrame(0, topic, large)]);
  assert.deepEqual(bob.binaries, [ada.binaries[0], binaryFrame(2, topic, ""), ada.binaries[1]]);
  assert.ok(
    ada.frames.every(({ id }) => id),
    "success gets no reply",
  );
});

test("a refused binary frame gets an error, and harms nobody", async (t) => {
  const cluster = await start(t, { broker: { MAX_EVENT_BYTES: 100 } });
  const client = await cluster.connect({ topics: ["chat:a", "news:a"] });
  for (const [frame, code, topic] of [
    [binaryFrame(0, "news:a", "x"), -32007, "news:a"],
    [binaryFrame(0, "chat:b", "x"), -32007, "chat:b"],
    [binaryFrame(0, "chat:a", "x".repeat(101)), -32010, "chat:a"],
    [binaryFrame(2, "chat:a", "x"), -32600, "chat:a"],
    [binaryFrame(0, Buffer.from([0x63, 0xff]), "x"), -32600],
    [Buffer.from([0, 9, 0x63]), -32600],
    [Buffer.from([0]), -32600],
    [Buffer.from([]), -32600],
  ]) {
    const { id, error } = await client.exchange(frame);
    assert.deepEqual([id, error.code, error.data.topic], [null, code, topic]);
  }
  await client.sync();
  assert.deepEqual(client.binaries, []);
});

test("a socket's published bytes are limited, and the largest message still passes", async (t) => {
  const cluster = await start(t, { gateway: { MAX_PUBLISH_BYTES_PER_SECOND: 1000 } });
  const client = await cluster.connect({ topics: ["chat:a"] });
  await client.call("rt.publish", say("chat:a", "x".repeat(65534), { exclude_self: true }));
  await assert.rejects(client.call("rt.publish", say("chat:a", 1)), {
    code: -32006,
    data: { topic: "chat:a" },
  });
  assert.equal((await client.exchange(binaryFrame(0, "chat:a", "x"))).error.code, -32006);
  await client.subscribe("chat:b");
});

test("promise 2 holds for a socket's text and binary, across topics, up to its close", async (t) => {
  const cluster = await start(t, { gateways: 2, gateway: { MAX_REQUESTS_PER_SECOND: 10_000 } });
  const topics = ["chat:a", "chat:b"];
  const sender = await cluster.connect({ topics });
  const reader = await cluster.connect({ topics, gateway: cluster.gateways[1] });
  const seen = [];
  reader.ws.on("message", (data, binary) =>
    seen.push(binary ? Number(data.subarray(8)) : JSON.parse(data).params.data),
  );
  for (const n of range(2000)) {
    const topic = topics[n % 2];
    sender.send(
      n % 3 ? request(undefined, "rt.publish", say(topic, n)) : binaryFrame(1, topic, String(n)),
    );
  }
  await sender.close();
  await eventually(
    () => seen.length >= 2000,
    () => `2000, not ${seen.length}`,
  );
  assert.deepEqual(seen, range(2000));
});

test("in a batch, the acknowledgement precedes the batch's own events", async (t) => {
  const client = await (await start(t)).connect();
  const topic = "room:a";
  const replies = await client.exchange([
    request(1, "rt.subscribe", { topic }),
    request(2, "rt.publish", say(topic, "hello")),
    request(3, "rt.members", { topic }),
    request(4, "rt.publish", say(topic, "never", { report: true })),
  ]);
  assert.deepEqual(
    replies.map(({ result, error }) => error?.code ?? Object.values(result)[0]),
    [topic, 1, 1, -32602],
  );
  await client.sync();
  // Its own join is not sent after a list that has it already.
  assert.deepEqual(
    client.events.map(({ data }) => data),
    ["hello"],
  );
});

test("a publish that the broker may have missed fails, and is never sent twice", async (t) => {
  const cluster = await start(t);
  const client = await cluster.connect({ topics: ["chat:a"], gaps: true });
  cluster.broker.signal("SIGSTOP");
  const subscribed = client.subscribe("chat:b");
  const inFlight = client.ask("rt.publish", say("chat:a", 1));
  await client.call("rt.ping");
  await cluster.broker.kill();
  await cluster.startBroker();
  await subscribed;
  assert.equal((await inFlight).error.code, -32603);
  await client.call("rt.publish", say("chat:a", 2));
  assert.deepEqual(
    (await client.awaitEvents(1)).map(({ data }) => data),
    [2],
  );
});
