// Unary Publish, Watch, the HTTP routes and the SQL functions, at a usual size and at ten times it.

import assert from "node:assert/strict";
import { token } from "../support/cluster.js";
import { inboxOf, notice, notifyBatch } from "../support/inbox.js";
import { eventually } from "../support/process.js";
import { Source, follow, range } from "../support/traffic.js";
import { atLeast, median, throughput, timed } from "./measure.js";
import { withStorage } from "./systems.js";

const PAYLOAD = { text: "x".repeat(189) };
const both = (values, unit, digits = 2) =>
  `${values.map((value) => value.toFixed(digits)).join(" and ")} ${unit}`;

async function inTurn(inputs, measure) {
  const results = [];
  for (const input of inputs) results.push(await measure(input));
  return results;
}

/** The client needs more CPU than the broker, so the rates are for a second of the servers' CPU. */
async function unaryPublish() {
  const runs = { empty: [], publish: [] };
  for (let round = 0; round < 3; round++) {
    for (const mode in runs) {
      const { value, busy } = await throughput("belfry", { mode, window: 64 });
      runs[mode].push(value / busy);
    }
  }
  const [empty, publish] = Object.values(runs).map(median);
  return [
    "Unary `Publish` to one socket, 64 at once, calls a CPU-second",
    `${publish.toFixed(0)}, ${Math.round((100 * publish) / empty)}% of an empty call's ${empty.toFixed(0)}`,
    atLeast(publish, 0.8 * empty, "80%"),
  ];
}

async function watch(cluster) {
  const MESSAGES = 100_000;
  const micros = await inTurn([1, 10], async (count) => {
    const topic = `job:watched${count}`;
    const watchers = await inTurn(range(count), () => cluster.newBackend().watch([topic]));
    const source = new Source(cluster.backend, [topic], 180);
    const before = cluster.broker.cpuSeconds();
    const heard = () => watchers.every(({ messages }) => messages.length === source.sent);
    while (source.sent < MESSAGES / count) {
      await source.send(2000);
      await eventually(heard, "the watchers");
    }
    assert.ok(watchers.every(({ messages }) => messages.every(({ event }) => event)));
    return ((cluster.broker.cpuSeconds() - before) / MESSAGES) * 1e6;
  });
  return ["`Watch` with 1 and 10 watchers: the broker's CPU for a message", both(micros, "µs", 1)];
}

/** The median of `count` requests, one at a time. */
async function requestTime(send, count = 200) {
  const once = async (i) => {
    const response = await send(i);
    assert.ok(response.ok, `${response.url}: ${response.status}`);
    await response.arrayBuffer();
  };
  return median(await inTurn(range(count), (i) => timed(() => once(i))));
}

async function openRoutes({ gateway: { url } }) {
  const headers = { authorization: `Bearer ${await token()}` };
  await requestTime(() => fetch(`${url}/api/config`), 2000); // Node's client starts slowly.
  const files = await inTurn(["/belfry.js", "/api/openapi.json", "/api/asyncapi.json"], (path) =>
    requestTime(() => fetch(url + path)),
  );
  const others = [
    await requestTime(() => fetch(`${url}/api/config`)),
    await requestTime(() => fetch(`${url}/api/rt/ticket`, { method: "POST", headers })),
  ];
  return [
    ["`GET /api/config` and `POST /api/rt/ticket`", both(others, "ms")],
    ["`GET` of the client and the two specs", both(files, "ms").replace(" and", ",")],
  ];
}

async function inboxRoutes(cluster) {
  const sizes = await inTurn([1000, 10_000], async (size) => {
    const user = `reader${size}`;
    for (let done = 0; done < size; done += 1000) {
      await notifyBatch(
        cluster,
        range(1000, () => notice(user, PAYLOAD)),
      );
    }
    const { send, all } = await inboxOf(cluster, user);
    const rows = await all();
    return {
      "A page of 500": await requestTime(() => send("GET", "?limit=500")),
      "Marking one read": await requestTime((i) => send("POST", `/${rows[i].id}/read`), 25),
      "Deleting one": await requestTime((i) => send("DELETE", `/${rows[i].id}`), 25),
      "Marking all read": await requestTime(() => send("POST", "/read-all"), 1),
    };
  });
  return Object.keys(sizes[0]).map((name) => [
    `${name} over HTTP, of 1,000 rows and of 10,000`,
    both(
      sizes.map((times) => times[name]),
      "ms",
    ),
  ]);
}

/** From the start of one statement that makes all the calls until the last has had its effect. */
async function sqlFunctions(cluster, { sql }) {
  const reader = follow(await cluster.connect({ topics: ["job:sql"] }));
  const drained = async () => (await sql("SELECT FROM belfry.outbox LIMIT 1")).length === 0;
  const calls = {
    publish: "'job:sql', 'e', ('{\"n\":' || n || '}')::json",
    notify: "'u' || n, 'test', '{}'",
    recheck: "'u' || n, NULL",
  };
  return inTurn(Object.entries(calls), async ([name, parameters]) => {
    const times = await inTurn([10_000, 100_000], (count) =>
      timed(async () => {
        const first = reader.next;
        await sql(`SELECT count(belfry.${name}(${parameters}))
                   FROM generate_series(${first}, ${first + count - 1}) n`);
        if (name === "publish") await reader.reaches(first + count);
        await eventually(drained, "the outbox", 120_000);
      }),
    );
    assert.equal(reader.skips, 0);
    return [
      `10,000 and 100,000 calls of \`belfry.${name}\` in one transaction`,
      both(times, "ms", 0),
    ];
  });
}

export const CALLS = {
  name: "Calls",
  run: async () => [
    await unaryPublish(),
    ...(await withStorage(async (cluster, database) => [
      await watch(cluster),
      ...(await openRoutes(cluster)),
      ...(await inboxRoutes(cluster)),
      ...(await sqlFunctions(cluster, database)),
    ])),
  ],
};
