// Crowds that arrive at once, a large registry, and a second worker.

import { readFileSync, readdirSync } from "node:fs";
import { range } from "../support/traffic.js";
import { atLeast, atMost, median, rateOf, startLoad, timed, underLoad, using } from "./measure.js";
import { belfry } from "./systems.js";

const ROUNDS = 3;
const seconds = (millis) => `${(millis / 1000).toFixed(2)} s`;

async function arrivalAndRestart() {
  const flags = { mode: "restart", topics: 5000, sockets_per_topic: 10, topics_per_socket: 5 };
  const [arrivals, restarts] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    await underLoad("belfry", flags, async ({ report, system: { cluster } }) => {
      arrivals.push(1000 * (await report("signed_in_after")).signed_in_after);
      const restart = async () => {
        await cluster.broker.kill();
        await cluster.startBroker();
        await report("resumed");
      };
      restarts.push(await timed(restart));
      await report("count");
    });
  }
  const [arrival, restart] = [median(arrivals), median(restarts)];
  return [
    [
      "10,000 sockets each take a ticket, connect and subscribe to 5 topics",
      seconds(arrival),
      atMost(arrival, 5000, "5 s"),
    ],
    [
      "All are live again after their broker is killed and started",
      seconds(restart),
      atMost(restart, 2000, "2 s"),
    ],
  ];
}

/** Four gateways. The sockets that are timed use the first. */
async function fourGateways() {
  const system = await belfry();
  for (let i = 0; i < 3; i++)
    system.processes.push(await system.cluster.startGateway({ THREADS: "" }));
  return system;
}

const EACH_WITH_20 = { topics_per_socket: 20, sockets_per_topic: 1 };
const OPERATIONS = {
  "an event to one socket": { mode: "saturate", window: 1 },
  "a socket that opens, takes 20 topics and closes": { mode: "visit", visits: 100_000 },
};

async function largeRegistry() {
  const [small, large] = [await fourGateways(), await fourGateways()];
  const crowds = [];
  const microsEach = (system, flags) =>
    using(startLoad(system, { ...EACH_WITH_20, topics: 20_000, ...flags }), async ({ report }) => {
      const { value, busy } = await rateOf({ report, system });
      return (busy / value) * 1e6;
    });
  try {
    for (const [i, { address }] of large.cluster.gateways.entries()) {
      const flags = { ...EACH_WITH_20, mode: "idle", seconds: 300, topics: 250_000, name: `c${i}` };
      crowds.push(startLoad({ ...large, subscribeAt: address }, flags));
      await crowds.at(-1).report("signed_in_after");
    }
    const rows = [];
    for (const [name, flags] of Object.entries(OPERATIONS)) {
      const runs = [[], []];
      for (let round = 0; round < ROUNDS; round++) {
        for (const [i, system] of [small, large].entries()) {
          runs[i].push(await microsEach(system, flags));
        }
      }
      const [alone, among] = runs.map(median);
      rows.push([
        `CPU for ${name}: with 1,000 sockets, and with 50,000 more that hold 1,000,000 topics`,
        `${alone.toPrecision(3)} and ${among.toPrecision(3)} µs`,
        atMost(among, 1.5 * alone, "Within 1.5×"),
      ]);
    }
    await large.cluster.expectStats({ connections: 50_000, subscriptions: 1_000_000 });
    return rows;
  } finally {
    await Promise.all(crowds.map((crowd) => crowd.stop()));
    await Promise.all([small.stop(), large.stop()]);
  }
}

/** The CPU time, in seconds, of each of a process's threads. */
const threadTimes = ({ child: { pid } }) =>
  readdirSync(`/proc/${pid}/task`).map((task) => [
    task,
    parseInt(readFileSync(`/proc/${pid}/task/${task}/schedstat`, "utf8")) / 1e9,
  ]);

/**
 * The load needs one of the two CPUs, so a second worker cannot show in the rate. What would limit
 * it with more CPUs is the busiest thread, of either program.
 */
function perSecondOfBusiestThread(workers, flags) {
  const start = () => belfry({ settings: { THREADS: workers } });
  return underLoad("belfry", { start, ...flags }, async ({ report, system: { processes } }) => {
    await report("started");
    const before = new Map(processes.flatMap(threadTimes));
    const { count } = await report("count");
    const used = processes.flatMap(threadTimes).map(([id, time]) => time - (before.get(id) ?? 0));
    return count / Math.max(...used);
  });
}

async function secondWorker(name, flags) {
  const runs = range(2, () => []);
  for (let round = 0; round < ROUNDS; round++) {
    for (const i of [0, 1]) runs[i].push(await perSecondOfBusiestThread(i + 1, flags));
  }
  const gain = median(runs[1]) / median(runs[0]);
  return [`A second worker, ${name}`, `${gain.toFixed(2)}×`, atLeast(gain, 1.7, "1.7×")];
}

export const SCALE = {
  name: "Scale",
  run: async () => [
    ...(await arrivalAndRestart()),
    ...(await largeRegistry()),
    await secondWorker("1 topic × 1,000 sockets", { sockets_per_topic: 1000, window: 2048 }),
    // With an even number of topics, each would have all its sockets on one worker.
    await secondWorker("101 topics × 99 sockets", {
      topics: 101,
      sockets_per_topic: 99,
      window: 512,
    }),
    await secondWorker("10,000 sockets with a topic each", { topics: 10_000, window: 1 }),
  ],
};
