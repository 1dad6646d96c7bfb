import assert from "node:assert/strict";
import { test } from "node:test";
import { Cluster } from "../../support/cluster.js";
import { NAMESPACES } from "../../support/files.js";
import { eventually } from "../../support/process.js";
import { range } from "../../support/traffic.js";

const topic = "room:a";
const topics = [topic];
const start = (t, options) => Cluster.start(t, { broker: NAMESPACES, ...options });
const gaps = (client) => client.pushed("rt.gap").filter((gap) => gap.topic === topic);

test("a member leaves exactly once, however it goes", async (t) => {
  const cluster = await start(t, { gateways: 2 });
  const observer = await cluster.connect({ topics });
  const ways = [
    (client) => client.call("rt.unsubscribe", { topic }),
    (client) => client.close(),
    (client) => client.ws.terminate(),
    (client) => client.ws.send(Buffer.from([0xff]), { binary: false }),
    (_, connection) => cluster.backend.call("Unsubscribe", { connection, topic }),
    (_, connection) => cluster.backend.call("Disconnect", { connection }),
    () => cluster.gateways[1].kill(),
  ];
  const expected = [["member_joined", { user: "ada", connection: await observer.id(), count: 1 }]];
  for (const leave of ways) {
    const client = await cluster.connect({
      user: "bob",
      topics: [topic, topic],
      gateway: cluster.gateways[1],
    });
    const member = { user: "bob", connection: await client.id() };
    expected.push(
      ["member_joined", { ...member, count: 2 }],
      ["member_left", { ...member, count: 1 }],
    );
    await leave(client, member.connection);
    await observer.awaitEvents(expected.length);
  }
  await observer.sync();
  assert.deepEqual(
    observer.events,
    expected.map(([event, data]) => ({ topic, event, data })),
  );
});

test("rt.members is for presence topics that the socket holds", async (t) => {
  const client = await (await start(t)).connect({ topics: ["chat:a", topic] });
  for (const other of ["chat:a", "room:b", "nothing"]) {
    await assert.rejects(client.call("rt.members", { topic: other }), { code: -32004 });
  }
  assert.deepEqual(await client.call("rt.members", { topic }), {
    count: 1,
    members: [{ connection: await client.id(), user: "ada" }],
  });
});

test("under churn, every snapshot agrees with the events around it", async (t) => {
  const cluster = await start(t, { gateways: 2, gateway: { MAX_REQUESTS_PER_SECOND: 100_000 } });
  const observer = await cluster.connect({ topics });
  let churning = true;
  const churn = Promise.all(
    range(12, async (i) => {
      for (let round = 0; round < 8; round++) {
        const client = await cluster.connect({
          user: `u${i}`,
          topics,
          gateway: cluster.gateways[i % 2],
        });
        await Promise.all(
          ["rt.unsubscribe", "rt.subscribe"].map((method) => client.call(method, { topic })),
        );
        client.ws.terminate();
      }
    }),
  ).finally(() => (churning = false));
  while (churning) await observer.call("rt.members", { topic });
  await churn;

  const present = new Set();
  let snapshots = 0;
  for (const { result, params } of observer.frames) {
    if (result?.members) {
      assert.deepEqual(new Set(result.members.map(({ connection }) => connection)), present);
      snapshots++;
    } else if (params) {
      const joined = params.event === "member_joined";
      assert.equal(present.has(params.data.connection), !joined);
      present[joined ? "add" : "delete"](params.data.connection);
      assert.equal(params.data.count, present.size);
    }
  }
  assert.ok(snapshots > 5 && observer.events.length > 250);
});

test("a restart ends in a gap and the right list, and a later gateway causes one more", async (t) => {
  // Among joined brokers, the end of the killed one's lease would add a gap of its own.
  const cluster = await start(t, { gateways: 2, broker: { ...NAMESPACES, LEASE_SECONDS: 60 } });
  const [early, late] = cluster.gateways;
  const join = (gateway, i) => cluster.connect({ user: `u${i}`, gateway, topics, gaps: true });
  const first = await Promise.all(range(40, (i) => join(early, i)));
  const second = await Promise.all(range(40, (i) => join(late, i)));
  const all = [...first, ...second];
  await Promise.all(all.map((client) => client.sync()));
  const eventsBefore = all.map((client) => client.events.length);

  late.signal("SIGSTOP");
  await cluster.broker.kill();
  await second.pop().ws.terminate();
  await cluster.startBroker();
  await eventually(() => first.every((client) => gaps(client).length > 0), "the first gaps");
  assert.equal((await first[0].call("rt.members", { topic })).count, 40);
  const watcher = await cluster.backend.watch(topics);

  late.signal("SIGCONT");
  await eventually(() => second.every((client) => gaps(client).length > 0), "the later gaps");
  await eventually(() => first.every((client) => gaps(client).length > 1), "the second gaps");
  await eventually(() => watcher.messages.length > 0, "the watcher's gap");
  await Promise.all([...first, ...second].map((client) => client.sync()));
  for (const client of [first[0], second[0]]) {
    assert.equal((await client.call("rt.members", { topic })).count, 79);
  }
  assert.deepEqual(new Set(first.map((client) => gaps(client).length)), new Set([2]));
  assert.deepEqual(new Set(second.map((client) => gaps(client).length)), new Set([1]));
  assert.deepEqual(
    all.map((client) => client.events.length),
    eventsBefore,
  );
  assert.deepEqual(watcher.messages, [{ gap: { topic, reason: "broker_unavailable" } }]);
});

test("a socket without gaps is closed when members are restored around it", async (t) => {
  const cluster = await start(t, { gateways: 2 });
  const [early, late] = cluster.gateways;
  await cluster.connect({ gateway: late, topics, gaps: true });
  late.signal("SIGSTOP");
  await cluster.broker.kill();
  await cluster.startBroker();
  await cluster.expectStats({ gateways: 1 });
  const plain = await eventually(
    () => cluster.connect({ gateway: early, topics }).catch(() => {}),
    "a socket",
  );
  late.signal("SIGCONT");
  assert.equal((await plain.closed()).code, 1012);
});

test("rt.members gives the first 1,000, and Members pages through all", async (t) => {
  const cluster = await start(t);
  for (let i = 0; i < 1050; i += 50) {
    await Promise.all(
      range(50, async (j) => {
        const client = await cluster.connect({ user: `u${i + j}` });
        client.onText = () => {};
        client.send({ jsonrpc: "2.0", method: "rt.subscribe", params: { topic } });
      }),
    );
  }
  await cluster.expectStats({ subscriptions: 1050 }, 30_000);
  const { count, members } = await (
    await cluster.connect({ topics })
  ).call("rt.members", { topic });
  assert.deepEqual([count, members.length], [1051, 1000]);
  const pages = await cluster.backend.pages("Members", { topic, page_size: 5000 });
  assert.deepEqual(
    pages.map((page) => [page.count, page.members.length]),
    [
      [1051, 1000],
      [1051, 51],
    ],
  );
  assert.deepEqual(pages[0].members, members);
  assert.equal(new Set(pages.flatMap((page) => page.members.map(({ user }) => user))).size, 1051);
});
