// MessageBusClient's subscriptions and publishing, in Node.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { backoff } from "../../../gateway/web/src/client/timing.js";
import { newFolder } from "../../support/access.js";
import { Authorizer } from "../../support/hooks.js";
import { arrival, collect, listen, newBus } from "../../support/bus-client.js";
import { Cluster } from "../../support/cluster.js";
import { NAMESPACES } from "../../support/files.js";
import { eventually } from "../../support/process.js";
import { range } from "../../support/traffic.js";

async function start(t, gateway) {
  const authorizer = await Authorizer.start(t, "http");
  const cluster = await Cluster.start(t, {
    broker: { ...NAMESPACES, ...authorizer.settings },
    gateway,
  });
  const connect = (options) => newBus(cluster, options);
  return { cluster, authorizer, connect, bus: connect() };
}

test("subscriptions are counted, and a UUID is one topic in either case", async (t) => {
  const { cluster, bus } = await start(t);
  const id = randomUUID();
  const [first, second] = [
    await listen(bus, `chat:${id}`),
    await listen(bus, `chat:${id.toUpperCase()}`),
  ];
  first.release();
  first.release();
  await cluster.backend.publish(`chat:${id}`, { n: 1 });
  assert.deepEqual(await arrival(second), [{ topic: `chat:${id}`, event: "tick", data: { n: 1 } }]);
  assert.equal(first.length, 0);
  second.release();
  await cluster.expectStats({ subscriptions: 0, connections: 1 });
  bus.subscribe("job:a", () => {})();
  await listen(bus, "job:a");
  await cluster.expectStats({ subscriptions: 1 });
});

test("it publishes text and binary in order, even before the socket has opened", async (t) => {
  const { bus, connect } = await start(t);
  const heard = [];
  bus.onEvent(({ event, data }) => event === "client-n" && heard.push(data));
  await listen(bus, "room:é", {
    onBinary: ({ data, fromClient }) => heard.push([...data, fromClient]),
  });
  const other = connect();
  const errors = collect(other, "onError");
  other.subscribe("room:é", () => {});
  const [published, , , { count }] = await Promise.all([
    other.publish("room:é", "client-n", 1, { excludeSelf: true, report: true }),
    other.publishBinary("room:é", new Uint8Array([9, 2, 3, 9]).subarray(1, 3)),
    other.publish("room:é", "client-n", 4),
    other.members("room:é"),
  ]);
  assert.deepEqual([published.delivery.sent, count], [1, 2]);
  assert.deepEqual(await arrival(heard, 3), [1, [2, 3, true], 4]);
  await assert.rejects(other.publish("room:b", "client-n"), {
    reason: "no_edit",
    code: -32007,
    topic: "room:b",
  });
  await other.publishBinary("room:b", new ArrayBuffer(1));
  assert.equal((await arrival(errors))[0].reason, "no_edit");
});

test("a passing refusal is retried, and onReconnect waits for it", async (t) => {
  const { cluster, authorizer, bus } = await start(t);
  const topic = newFolder();
  authorizer.rights.set(`ada ${topic}`, "r");
  const events = await listen(bus, topic);
  const [reconnects, stale] = [collect(bus, "onReconnect"), collect(bus, "onStale")];
  const isStale = () => stale.some(({ topics }) => topics.includes(topic));
  authorizer.hook = () => Promise.reject(new Error());
  bus.reconnect();
  await arrival(authorizer.batches, 3);
  assert.deepEqual([bus.state, reconnects.length, isStale()], ["connected", 0, false]);
  authorizer.hook = () => {};
  await arrival(reconnects);
  await cluster.backend.publish(topic);
  await arrival(events);
  await eventually(isStale, "onStale");
});

test("more topics than the rate limit allows at once all come, and all go", async (t) => {
  const { cluster, bus } = await start(t, { MAX_REQUESTS_PER_SECOND: 20 });
  const all = await Promise.all(range(60, (i) => listen(bus, `job:${i}`)));
  for (const { release } of all) release();
  await cluster.expectStats({ subscriptions: 0 });
});

test("a refusal and a revocation are final, also one that happened while away", async (t) => {
  const { cluster, authorizer, bus } = await start(t);
  await assert.rejects(listen(bus, "doc:a"), { reason: "no_read", passing: false });
  authorizer.rights.set("ada doc:a", "r").set("ada doc:b", "r");
  const [old] = [await listen(bus, "doc:a"), await listen(bus, "doc:b")];
  const revoked = collect(bus, "onRevoked");
  await cluster.backend.call("Unsubscribe", { connection: bus.session.connection, topic: "doc:a" });
  await arrival(revoked);
  authorizer.rights.delete("ada doc:b");
  bus.reconnect();
  assert.deepEqual(await arrival(revoked, 2), [
    { topic: "doc:a", reason: "unsubscribed" },
    { topic: "doc:b", reason: "grant_revoked" },
  ]);
  await cluster.expectStats({ subscriptions: 0, connections: 1 });
  const again = await listen(bus, "doc:a");
  old.release();
  await cluster.backend.publish("doc:a");
  await eventually(() => again.some(({ event }) => event === "tick"), "the event");
});

test("getTicket is asked for each attempt, and may give any of its forms", async (t) => {
  const { cluster, connect } = await start(t);
  const forms = [
    (it) => it,
    (it) => it.ticket,
    (it) => it.subprotocol,
    () => Promise.reject(new Error()),
  ];
  const getTicket = async () =>
    forms.pop()(await cluster.backend.call("MintTicket", { guest: true }));
  const bus = connect({ getToken: undefined, getTicket });
  const reconnects = collect(bus, "onReconnect");
  await listen(bus, "lobby:a");
  for (const count of [1, 2]) {
    bus.reconnect();
    await arrival(reconnects, count);
  }
  assert.deepEqual([forms.length, bus.session.user], [0, null]);
});

test("refetch comes at first and when stale, and notices keep the caller's spelling", async (t) => {
  const { cluster, bus } = await start(t);
  const topic = `chat:${randomUUID().toUpperCase()}`;
  const [fetches, stale, gaps, revoked] = [
    [],
    ...["onStale", "onGap", "onRevoked"].map((name) => collect(bus, name)),
  ];
  await listen(bus, topic, { refetch: () => fetches.push(1) });
  assert.equal(fetches.length, 1);
  await cluster.broker.kill();
  await cluster.startBroker();
  await arrival(fetches, 2);
  await cluster.backend.call("Unsubscribe", { connection: bus.session.connection, topic });
  assert.equal((await arrival(revoked))[0].topic, topic);
  assert.ok(
    stale.some(({ topics }) => topics.includes(topic)) && gaps.some((gap) => gap.topic === topic),
  );
});

test("half an emoji is mended, and a huge topic is refused, without harm to the socket", async (t) => {
  const { bus } = await start(t);
  const half = "🔔".slice(0, 1);
  const events = await listen(bus, `chat:🔔${half}`);
  const states = collect(bus, "onState");
  await assert.rejects(listen(bus, `chat:${"x".repeat(80_000)}`), { reason: "topic_too_long" });
  await bus.publish(`chat:🔔${half}`, "client-x", [half, "\\ud83d"]);
  assert.deepEqual((await arrival(events))[0].data, ["\ufffd", "\\ud83d"]);
  assert.deepEqual(states, []);
});

test("switching between full sets of topics loses none to the limits", async (t) => {
  const { cluster, bus } = await start(t);
  await listen(bus, "job:first").then(({ release }) => release());
  for (const set of ["a", "b", "c"]) {
    const all = await Promise.all(range(128, (i) => listen(bus, `job:${set}${i}`)));
    if (set !== "c") all.forEach(({ release }) => release());
  }
  await cluster.expectStats({ subscriptions: 128 });
});

test("a handler that throws stops no other", async (t) => {
  const { cluster, bus } = await start(t);
  const reported = t.mock.method(console, "error", () => {});
  bus.subscribe("job:a", () => assert.fail("on purpose"));
  const events = await listen(bus, "job:a");
  await cluster.backend.publish("job:a");
  await arrival(events);
  assert.equal(reported.mock.callCount(), 1);
});

test("a callback that rejects is reported, and the process lives on", async (t) => {
  const { cluster, bus, connect } = await start(t, { AUTH_COOKIE: "jwt", CSRF_COOKIE: "csrf" });
  const reported = t.mock.method(console, "error", () => {});
  const rejecting = (name) => () => Promise.reject(name);
  bus.onState(rejecting("onState"));
  bus.onEvent(rejecting("onEvent"));
  bus.subscribe("nothing", () => {}, { onError: rejecting("onError") });
  bus.subscribe("job:a", rejecting("handler"), { onLive: rejecting("onLive") });
  const events = await listen(bus, "job:a");
  await cluster.backend.publish("job:a");
  await arrival(events);
  assert.deepEqual(reported.mock.calls.map((call) => call.arguments[0]).sort(), [
    "handler",
    "onError",
    "onEvent",
    "onLive",
    "onState",
  ]);
  const errors = collect(
    connect({ getToken: undefined, getCsrfToken: rejecting("csrf") }),
    "onError",
  );
  assert.equal((await arrival(errors))[0].cause, "csrf");
});

test("a refetch that throws or rejects is reported, and retried until it works", async (t) => {
  const { bus } = await start(t);
  const errors = collect(bus, "onError");
  const [thrown, rejected] = [new Error("thrown"), new Error("rejected")];
  const outcomes = [() => assert.fail(thrown), () => Promise.reject(rejected), () => {}];
  const times = [];
  await listen(bus, "job:a", { refetch: () => outcomes[times.push(Date.now()) - 1]() });
  await arrival(times, 3);
  assert.ok(times[1] - times[0] >= 240 && times[2] - times[1] >= 490, "it backs off");
  await sleep(600);
  assert.equal(times.length, 3);
  assert.deepEqual(
    errors.map(({ reason, topic, cause }) => [reason, topic, cause]),
    [thrown, rejected].map((cause) => ["refetch_failed", "job:a", cause]),
  );
});

test("a refetch that is due while another runs waits for that one", async (t) => {
  const { bus } = await start(t);
  const calls = [];
  const stale = collect(bus, "onStale");
  await listen(bus, "job:a", { refetch: () => new Promise((finish) => calls.push(finish)) });
  bus.reconnect();
  await eventually(() => stale.some(({ topics }) => topics.includes("job:a")), "onStale");
  assert.equal(calls.length, 1);
  calls[0]();
  await arrival(calls, 2);
});

test("a refetch's retries end with its subscription, whether one waits or runs", async (t) => {
  const { cluster, connect } = await start(t);
  const unsubscribe = (bus) =>
    cluster.backend.call("Unsubscribe", { connection: bus.session.connection, topic: "job:a" });
  const endings = {
    release: (bus, held) => held.forEach(({ release }) => release()),
    close: (bus) => bus.close(),
    revoke: (bus) => Promise.all([unsubscribe(bus), arrival(collect(bus, "onRevoked"))]),
  };
  const check = async ([name, end]) => {
    const bus = connect();
    const errors = collect(bus, "onError");
    const failing = t.mock.fn(() => Promise.reject(new Error()));
    let fail;
    const running = t.mock.fn(() => new Promise((_, reject) => (fail = reject)));
    const held = await Promise.all(
      [failing, running].map((refetch) => listen(bus, "job:a", { refetch })),
    );
    await arrival(errors);
    await end(bus, held);
    const counts = () => [failing.mock.callCount(), running.mock.callCount(), errors.length];
    const before = counts();
    fail(new Error());
    await sleep(1100);
    assert.deepEqual(counts(), before, name);
  };
  await Promise.all(Object.entries(endings).map(check));
});

test("data that nests too deep is refused by name, not after a wait", async (t) => {
  const { bus } = await start(t);
  await listen(bus, "chat:a");
  const deep = JSON.parse("[".repeat(128) + "]".repeat(128));
  await assert.rejects(bus.publish("chat:a", "client-x", deep), {
    reason: "invalid_params",
    message: /64 deep/,
  });
});

test("after a broker restart, clients are told to refetch at different times", async (t) => {
  const { cluster, connect } = await start(t);
  const times = [];
  for (const bus of range(30, () => connect({ staleJitterMs: undefined }))) {
    await listen(bus, "job:a");
    bus.onStale(({ topics }) => topics.includes("job:a") && times.push(Date.now()));
  }
  await cluster.broker.kill();
  await cluster.startBroker();
  await arrival(times, 30);
  assert.ok(times.at(-1) - times[0] > 1000);
});

test("close ends everything, at any stage", async (t) => {
  const { cluster, bus, connect } = await start(t);
  await listen(bus, "job:a");
  const hanging = connect({ getToken: () => new Promise(() => {}) });
  for (const client of [bus, hanging, connect()]) {
    const waiting = client.members("room:a");
    client.close();
    await assert.rejects(waiting, { reason: "disconnected" });
    await assert.rejects(client.notifications.markAllRead(), { reason: "closed" });
    client.reconnect();
  }
  await sleep(300);
  await cluster.expectStats({ connections: 0 }, 0);
});

test("the backoff is jittered, and grows from 250 ms to 30 s", () => {
  for (const [failures, least, most] of [
    [1, 250, 500],
    [3, 1000, 2000],
    [7, 15_000, 30_000],
    [5000, 15_000, 30_000],
  ]) {
    const delays = range(100, () => backoff(failures));
    assert.ok(delays.every((delay) => delay >= least && delay <= most));
    assert.ok(new Set(delays).size > 90);
  }
});
