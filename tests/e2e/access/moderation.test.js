// What clients may say: a namespace's lists of events, and the moderator.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Status } from "../../support/backend.js";
import { binaryFrame, request } from "../../support/client.js";
import { Cluster } from "../../support/cluster.js";
import { Authorizer, MODERATOR_KEY, Moderator } from "../../support/hooks.js";
import { expectMetric, metric } from "../../support/metrics.js";
import { eventually } from "../../support/process.js";
import { SettingFile } from "../../support/setting-files.js";
import { range } from "../../support/traffic.js";

const space = (name, more) => ({ name, gate: "signed_in", client_publish: true, ...more });
const TYPING = { transient_events: ["client-typing"] };
const SPACES = [
  space("open"),
  space("listed", { client_events: ["client-say"], ...TYPING }),
  space("chat", { moderate: true, ...TYPING }),
  space("doc", { gate: "resource", moderate: true }),
  space("org", { gate: "tenant", moderate: true }),
];
const TOPICS = ["open:a", "listed:a", "chat:a"];
const UNAVAILABLE = { code: -32603 };

async function start(t, transport = "http", settings = {}) {
  const moderator = await Moderator.start(t, transport);
  const namespaces = new SettingFile("namespaces", SPACES);
  const cluster = await Cluster.start(t, {
    broker: { ...namespaces.settings, ...moderator.settings, ...settings },
  });
  const ada = await cluster.connect({ user: "ada", topics: TOPICS });
  const bob = await cluster.connect({ user: "bob", topics: TOPICS });
  return { cluster, moderator, namespaces, ada, bob };
}

const say = (client, data, topic = "chat:a", event = "client-say") =>
  client.call("rt.publish", { topic, event, data });

async function heardBy(client) {
  await client.sync();
  return client.events.map(({ data }) => data);
}

const sayText = (json) =>
  `{"jsonrpc":"2.0","id":1,"method":"rt.publish","params":{"topic":"chat:a","event":"client-say","data":${json}}}`;

test("client_events lists what a client may publish, and binds no backend", async (t) => {
  const { cluster, moderator, ada, bob } = await start(t);
  await say(ada, 1, "listed:a");
  await say(ada, "x".repeat(1000), "listed:a", "client-typing");
  await assert.rejects(say(ada, 0, "listed:a", "client-other"), { code: -32007 });
  await say(ada, 2, "open:a", "client-other");
  for (const topic of ["listed:a", "chat:a"]) {
    assert.equal((await ada.exchange(binaryFrame(0, topic, "x"))).error.message, "no_edit");
  }
  await cluster.backend.publish(["listed:a"], 3, "other");
  await cluster.backend.publish(["chat:a"], 4, "client-say");
  assert.deepEqual(await heardBy(bob), [1, "x".repeat(1000), 2, 3, 4]);
  assert.deepEqual([bob.binaries, moderator.batches], [[], []]);
  await eventually(() => /topic="listed:a" reason="unlisted_event"/.test(cluster.logs), "audit");
});

for (const transport of ["http", "grpc"]) {
  const wire = (data) => (transport === "grpc" ? JSON.stringify(data) : data);

  test(`over ${transport}, the moderator allows, rewrites and refuses`, async (t) => {
    const { cluster, moderator, ada, bob } = await start(t, transport);
    await say(ada, { text: "Hi" });
    assert.deepEqual(moderator.batches, [
      [{ user: "ada", topic: "chat:a", event: "client-say", data: wire({ text: "Hi" }) }],
    ]);
    assert.deepEqual([...moderator.keys], [`Bearer ${MODERATOR_KEY}`]);
    moderator.decide = () => ({ allow: true, data: wire({ text: "****" }) });
    await say(ada, { text: "darn" });
    moderator.decide = () => ({ allow: false, reason: 'No "links"\n', data: wire("ignored") });
    await assert.rejects(say(ada, "link"), {
      code: -32011,
      message: "rejected",
      data: { topic: "chat:a", detail: 'No "links"\n' },
    });
    moderator.decide = () => ({ reason: "€".repeat(1000) });
    await assert.rejects(say(ada, "long"), { data: { topic: "chat:a", detail: "€".repeat(341) } });
    assert.deepEqual(await heardBy(bob), [{ text: "Hi" }, { text: "****" }]);
    assert.equal(bob.events[1].from.user, "ada");
    assert.doesNotMatch(cluster.logs, /darn|links/);
  });

  test(`over ${transport}, no answer or a bad one lets nothing through`, async (t) => {
    const { moderator, ada, bob } = await start(t, transport);
    const allow = (data) => ({ results: [{ allow: true, data }] });
    const bad = {
      http: ["", "[]", '{"results":[{"allow":true}]', '{"results":[{"allow":"true"}]}'],
      grpc: [allow("{"), allow("1 2")],
    };
    for (const answer of [
      { results: [] },
      { results: [{ allow: true }, { allow: true }] },
      allow(wire("x".repeat(70_000))),
      ...bad[transport],
    ]) {
      moderator.hook = async () => answer;
      await assert.rejects(say(ada, "lost"), UNAVAILABLE, JSON.stringify(answer).slice(0, 80));
    }
    moderator.hook = () => Promise.reject(new Error());
    await assert.rejects(say(ada, "lost"), UNAVAILABLE);
    moderator.hook = async () => {};
    await say(ada, "back");
    assert.deepEqual(await heardBy(bob), ["back"]);
  });
}

test("JSON passes through as it is written, both ways", async (t) => {
  const { moderator, ada, bob } = await start(t);
  const deep = "[".repeat(64) + "]".repeat(64);
  for (const json of ['{"n":123456789012345678901234567890,"x":1.50}', deep, '"a"', "false", "7"]) {
    moderator.hook = async () => `{"more":{},"results":[{"data": ${json} ,"allow":true}]}`;
    const count = bob.events.length;
    ada.send(sayText(json));
    await bob.awaitEvents(count + 1);
    assert.ok(moderator.bodies.at(-1).endsWith(`"data":${json}}]}`), moderator.bodies.at(-1));
    assert.ok(bob.texts.at(-1).includes(`"data":${json}`), bob.texts.at(-1));
  }
  moderator.hook = async () => ({ results: [{ allow: true, data: null, reason: null }] });
  await say(ada, "mine");
  assert.equal((await heardBy(bob)).at(-1), "mine");
});

test("only small transient events skip it, and it sees nothing that fails anyway", async (t) => {
  const { cluster, moderator, ada, bob } = await start(t);
  await say(ada, "x".repeat(254), "chat:a", "client-typing");
  await assert.rejects(say(ada, "x".repeat(255), "chat:a", "client-typing"), { code: -32010 });
  await assert.rejects(say(ada, 1, "chat:a", "forged"), { code: -32602 });
  await assert.rejects(say(ada, "x".repeat(66_000)), { code: -32010 });
  await assert.rejects(say(ada, 1, "org:acme"), { code: -32007 });
  assert.equal((await ada.exchange(sayText('"\\ud83d"'))).error.code, -32602);
  assert.deepEqual(moderator.batches, []);
  assert.equal((await heardBy(bob)).length, 1);
  await expectMetric(cluster.broker, 'belfry_broker_reviews_total{decision="allowed"}', 0);
});

test("a socket's later requests wait for the answer, in order, and nobody else's", async (t) => {
  const { moderator, ada, bob } = await start(t);
  const held = moderator.holdNext();
  const first = say(ada, "first");
  const release = await held;
  const later = [say(ada, "second"), say(ada, "third", "open:a")];
  await eventually(() => moderator.batches.length === 2, "the second call");
  await say(bob, "bob's");
  assert.deepEqual(await heardBy(bob), ["bob's"]);
  release();
  await Promise.all([first, ...later]);
  assert.deepEqual(await heardBy(bob), ["bob's", "first", "second", "third"]);
});

test("a batch may subscribe and publish, and a publication outlives its socket", async (t) => {
  const { cluster, moderator, bob } = await start(t);
  const eve = await cluster.connect({ user: "eve" });
  const held = moderator.holdNext();
  eve.send([
    request(1, "rt.subscribe", { topic: "chat:a" }),
    request(2, "rt.publish", { topic: "chat:a", event: "client-say", data: "bye" }),
  ]);
  const release = await held;
  await eve.close();
  release();
  assert.equal((await bob.awaitEvents(1))[0].data, "bye");
});

test("a user who loses access while the moderator thinks publishes nothing", async (t) => {
  const authorizer = await Authorizer.start(t, "http");
  const { cluster, moderator } = await start(t, "http", authorizer.settings);
  const topics = ["doc:a", "org:acme", "chat:a"];
  const connect = (user) => cluster.connect({ user, topics, claims: { tenants: ["acme"] } });
  authorizer.rights.set("eve doc:a", "rw").set("joe doc:a", "r");
  const [eve, joe] = [await connect("eve"), await connect("joe")];
  await assert.rejects(say(joe, "a reader's", "doc:a"), { code: -32007 });
  assert.deepEqual(moderator.batches, []);
  const { backend } = cluster;
  for (const [topic, remove, error] of [
    ["doc:a", () => backend.call("Access.Recheck", { user: "eve" }), { code: -32007 }],
    [
      "org:acme",
      () => backend.call("Access.RemoveFromTenant", { user: "eve", tenant: "acme" }),
      { code: -32007 },
    ],
    ["chat:a", () => backend.call("Disconnect", { user: "eve" }), /closed with 4003/],
  ]) {
    const held = moderator.holdNext();
    const refused = assert.rejects(say(eve, "late", topic), error);
    const release = await held;
    authorizer.rights.set("eve doc:a", "r");
    await remove();
    release();
    await refused;
  }
  assert.deepEqual(await heardBy(joe), []);
});

test("a crowd shares calls, users take turns, and one's bad data fails only theirs", async (t) => {
  const { cluster, moderator, ada, bob } = await start(t);
  const eve = await cluster.connect({ user: "eve", topics: ["chat:a"], gateway: cluster.gateway });
  const joe = await cluster.connect({ user: "joe", topics: ["chat:a"], gateway: cluster.gateway });
  const releases = [];
  moderator.hook = () => new Promise((release) => releases.push(() => release()));
  const waiting = [];
  const sue = await cluster.connect({ user: "sue", topics: ["chat:a"], gateway: cluster.gateway });
  const poisoned = await cluster.connect({
    user: "mal",
    topics: ["chat:a"],
    gateway: cluster.gateway,
  });
  const zoe = await cluster.connect({ user: "zoe", gateway: cluster.gateway });
  for (const [i, client] of [ada, ada, sue, sue].entries()) {
    waiting.push(say(client, `fill ${i}`));
    await eventually(() => releases.length > i, "a call");
  }
  waiting.push(...range(150, (i) => say(eve, i)), say(joe, "joe's"));
  const refused = assert.rejects(say(poisoned, "poison"), UNAVAILABLE);
  await Promise.all([poisoned.call("rt.ping"), joe.call("rt.ping"), eve.call("rt.ping")]);
  await zoe.sync();
  moderator.decide = ({ data }) => ({ allow: data !== "poison" || assert.fail() });
  moderator.hook = async () => {};
  releases.shift()();
  await refused;
  releases.forEach((release) => release());
  await Promise.all(waiting);
  const next = moderator.batches[4];
  assert.equal(next.length, 100);
  assert.ok(next.slice(0, 3).some(({ user }) => user === "joe"));
  assert.equal(moderator.mostAtOnce, 4);
  await ada.awaitEvents(155);
  assert.deepEqual(
    (await heardBy(bob)).filter(Number.isInteger),
    range(150, (i) => i),
  );
});

test("a moderator that hangs fails what waits, and the socket goes on", async (t) => {
  const { cluster, moderator, ada, bob } = await start(t);
  moderator.hook = () => new Promise(() => {});
  const refused = [];
  for (let i = 1; i <= 8; i++) {
    refused.push(assert.rejects(say(ada, i), UNAVAILABLE));
    await eventually(() => moderator.batches.length >= Math.min(i, 2), "a call");
  }
  await Promise.all(refused);
  await say(ada, "typing", "chat:a", "client-typing");
  assert.deepEqual(await heardBy(bob), ["typing"]);
  assert.match(cluster.logs, /cannot moderate publications: the moderator failed/);
});

test("a user whose data stalls the moderator leaves it free for others", async (t) => {
  const { moderator, ada, bob } = await start(t);
  const releases = [];
  moderator.hook = async ([{ user }]) => {
    if (user === "ada") await new Promise((release) => releases.push(release));
  };
  const waiting = [];
  for (let i = 1; i <= 6; i++) {
    waiting.push(say(ada, i));
    await eventually(() => releases.length >= Math.min(i, 2), "a call");
    await say(bob, "bob's");
  }
  assert.equal(releases.length, 2);
  moderator.hook = async () => {};
  releases.forEach((release) => release());
  await Promise.all(waiting);
  assert.deepEqual((await heardBy(bob)).slice(6), [1, 2, 3, 4, 5, 6]);
});

test("a reload binds what waits, and disturbs no subscriber", async (t) => {
  const { cluster, moderator, namespaces, ada, bob } = await start(t);
  const fingerprint = () => metric(cluster.broker, "belfry_broker_settings_fingerprint");
  const seen = new Set([await fingerprint()]);
  const held = moderator.holdNext();
  const first = say(ada, "reviewed");
  const release = await held;
  const unreviewed = assert.rejects(say(ada, "unreviewed", "open:a"), UNAVAILABLE);
  const change = async (more) => {
    await namespaces.change(cluster.allBrokers, [space("open", more), ...SPACES.slice(1)]);
    seen.add(await fingerprint());
  };
  await change({ moderate: true });
  release();
  await Promise.all([first, unreviewed]);
  await change({ client_events: [] });
  await assert.rejects(say(ada, 0, "open:a"), { code: -32007 });
  await change({ client_events: ["client-say"] });
  await say(ada, "listed", "open:a");
  assert.deepEqual(await heardBy(bob), ["reviewed", "listed"]);
  assert.deepEqual([bob.pushed("rt.gap"), bob.pushed("rt.revoked")], [[], []]);
  assert.equal(seen.size, 4);
});

test("a broker stops cleanly while the moderator thinks, and serves no Moderator", async (t) => {
  const { cluster, moderator, ada } = await start(t);
  await assert.rejects(cluster.backend.call("Moderator.ReviewBatch"), {
    code: Status.UNIMPLEMENTED,
  });
  const held = moderator.holdNext();
  const failed = assert.rejects(say(ada, "lost"));
  await held;
  for (const broker of cluster.allBrokers) assert.equal(await broker.kill("SIGTERM"), 0);
  await failed;
});
