// What tenants, logouts and named keys cost.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { SettingFile, keyEntry, keyOf } from "../support/setting-files.js";
import { range } from "../support/traffic.js";
import { atLeast, atMost, median, rateOf, startLoad, timed, underLoad, using } from "./measure.js";
import { belfry, withStorage } from "./systems.js";

const LOGOUTS = 1_000_000;
const percent = (part, whole) => `${Math.round((100 * part) / whole)}%`;

/** The medians of each measurement, which take turns. */
async function sideBySide(rounds, ...measurements) {
  const runs = measurements.map(() => []);
  for (let round = 0; round < rounds; round++) {
    for (const [i, measure] of measurements.entries()) runs[i].push(await measure());
  }
  return runs.map(median);
}

async function connectMany(cluster, count, claimsOf) {
  const clients = [];
  while (clients.length < count) {
    const first = clients.length;
    const batch = range(200, (i) =>
      cluster.connect({ user: `u${first + i}`, claims: claimsOf(first + i) }),
    );
    clients.push(...(await Promise.all(batch)));
  }
  return clients;
}

/** 2,000 sockets with 10 tenants each subscribe to 100 topics each. */
async function subscribeRate(namespace) {
  const tenantOf = (socket, n) => `tenant-${socket}-${n % 10}`;
  return using(await belfry(), async ({ cluster, processes }) => {
    const clients = await connectMany(cluster, 2000, (i) => ({
      tenants: range(10, (n) => tenantOf(i, n)),
    }));
    const cpu = () => processes[0].cpuSeconds() + processes[1].cpuSeconds();
    const before = cpu();
    for (let n = 0; n < 100; n++) {
      await Promise.all(
        clients.map((client, i) => client.subscribe(`${namespace}:${tenantOf(i, n)}/${n}`)),
      );
    }
    return (100 * clients.length) / (cpu() - before);
  });
}

async function publishRate(flags) {
  const keys = new SettingFile("keys", [
    ...range(100, (i) => keyEntry(`other${i}`, ["inspect"])),
    keyEntry("bench", ["publish"], [...range(100, (i) => `org:tenant-${i}/`), "news:", "job:"]),
  ]);
  const start = () => belfry({ brokerSettings: keys.settings });
  const { value, busy } = await underLoad(
    "belfry",
    { mode: "publish", window: 64, start, ...flags },
    rateOf,
  );
  return value / busy;
}

/** Sockets a second, with 200 signing in at once, each in a session that the broker has not seen. */
async function signInRate(cluster, prefix) {
  const COUNT = 4000;
  let clients;
  const time = await timed(async () => {
    clients = await connectMany(cluster, COUNT, (i) => ({ sid: `${prefix}-${i}`, tenants: "a" }));
  });
  for (const client of clients) client.ws.terminate();
  return COUNT / (time / 1000);
}

async function logouts(cluster, { sql }) {
  await signInRate(cluster, "warm-up");
  const before = await signInRate(cluster, "before");
  const single = [];
  for (let i = 0; i < 101; i++) {
    single.push(
      await timed(() => cluster.backend.call("Disconnect", { user: "ada", session: `s${i}` })),
    );
  }
  const { broker, gateway } = cluster;
  // A million lines of the audit log would only fill this process.
  broker.child.stderr.removeAllListeners("data").resume();
  const resident = broker.residentBytes();
  const system = { subscribeAt: gateway.address, publishAt: broker.address };
  const flags = { mode: "logout", calls: LOGOUTS, window: 1000, seconds: 500 };
  const { count, seconds } = await using(startLoad(system, flags), ({ report }) => report("count"));
  assert.equal(count, LOGOUTS);
  const peak = (broker.peakBytes() - resident) / 2 ** 20;
  await sleep(15_000); // The allocator gives back what the calls under way have used.
  const grown = (broker.residentBytes() - resident) / 2 ** 20;
  const after = await signInRate(cluster, "after");
  await sql("CHECKPOINT");
  await broker.kill("SIGTERM");
  const start = await timed(() => cluster.startBroker());
  return [
    [
      "A logout",
      `${median(single).toFixed(1)} ms alone; ${(count / seconds).toFixed(0)}/s with 1,000 at once`,
    ],
    [
      "The broker's growth over a million logouts",
      `${grown.toFixed(0)} MiB afterwards; ${peak.toFixed(0)} at its peak, with 1,000 calls under way`,
      atMost(grown, 64, "64 MiB"),
    ],
    [
      "Its start after them, until it is ready",
      `${start.toFixed(0)} ms`,
      atMost(start, 1000, "1 s"),
    ],
    [
      "Sockets that sign in, before and after them",
      `${before.toFixed(0)} and ${after.toFixed(0)}/s`,
    ],
  ];
}

export const TENANCY = {
  name: "Tenants, sessions and keys",
  async run() {
    const [plain, gated] = await sideBySide(
      3,
      () => subscribeRate("news"),
      () => subscribeRate("org"),
    );
    const [unnamed, named] = await sideBySide(
      5,
      () => publishRate(),
      () => publishRate({ api_key: keyOf("bench") }),
    );
    return [
      [
        "Subscribes through the tenant gate, a CPU-second",
        `${gated.toFixed(0)}, ${percent(gated, plain)} of \`signed_in\`'s ${plain.toFixed(0)}`,
        atLeast(gated, 0.9 * plain, "90%"),
      ],
      [
        "Unary `Publish` with a named key of 102 prefixes, calls a CPU-second",
        `${named.toFixed(0)}, ${percent(named, unnamed)} of the ${unnamed.toFixed(0)} with \`API_KEYS\``,
        atLeast(named, 0.95 * unnamed, "95%"),
      ],
      ...(await withStorage(logouts)),
    ];
  },
};
