// The bus beside its peers.

import {
  atLeast,
  atMost,
  crowdDelay,
  idleBytes,
  median,
  quietDelay,
  throughput,
} from "./measure.js";
import { SYSTEMS } from "./systems.js";

const ROUNDS = 3;
const NAMES = { belfry: "Belfry", bun: "Bun", nats: "nats-server" };

const timesBun =
  (factor) =>
  ({ belfry, bun }) =>
    bun === undefined
      ? `${factor}× Bun: skipped`
      : atLeast(belfry?.value, factor * bun?.value, `${factor}× Bun`);
const within =
  (limit, text) =>
  ({ belfry }) =>
    atMost(belfry?.value, limit, text);

/** `windows` are the numbers of events in flight, for each topic, among which a peer's best is. */
const fanOut = (name, flags, windows, target) => ({
  name,
  flags,
  windows,
  target,
  measure: throughput,
  show: ({ value, busy }) => `${(value / 1e6).toFixed(2)} M/s (${Math.round(busy * 100)}%)`,
});

const ROWS = [
  fanOut(
    "1 topic × 1,000 sockets",
    { topics: 1, sockets_per_topic: 1000 },
    [128, 256, 512, 1024, 2048],
    timesBun(2),
  ),
  fanOut(
    "100 topics × 100 sockets",
    { topics: 100, sockets_per_topic: 100 },
    [32, 64, 128, 256],
    timesBun(2),
  ),
  ...[
    ["TLS, 1 topic × 1,000 sockets", { topics: 1, sockets_per_topic: 1000 }, [256, 512, 1024]],
    ["TLS, 100 topics × 20 sockets", { topics: 100, sockets_per_topic: 20 }, [64, 128, 256]],
  ].map(([name, flags, windows]) => ({
    ...fanOut(name, { ...flags, tls: true }, windows, timesBun(1)),
    peers: ["belfry", "bun"],
  })),
  fanOut(
    "4 KB binary, 1 topic × 1,000 sockets",
    { topics: 1, sockets_per_topic: 1000, body_bytes: 4096, binary: true },
    [8, 16, 32, 64, 128],
    timesBun(1),
  ),
  {
    ...fanOut(
      "100 rooms of 50, everybody publishing",
      { mode: "rooms", topics: 100, sockets_per_topic: 50 },
      [100, 200, 400, 800],
      timesBun(1),
    ),
    peers: ["belfry", "bun"],
  },
  {
    name: "Worst delay elsewhere while 5,000 enter a room",
    flags: { topics: 1, sockets_per_topic: 5000 },
    peers: ["belfry"],
    measure: crowdDelay,
    show: ({ value, seconds }) => `${value.toFixed(0)} ms (all in after ${seconds.toFixed(1)} s)`,
    target: within(250, "250 ms"),
  },
  {
    name: "Memory per idle socket, at 10,000",
    flags: { topics: 100, sockets_per_topic: 100 },
    measure: idleBytes,
    show: ({ value }) => `${(value / 1000).toFixed(1)} KB`,
    target: within(7000, "7 KB"),
  },
  {
    name: "TLS, memory per idle socket, at 2,000",
    flags: { topics: 100, sockets_per_topic: 20, tls: true },
    peers: ["belfry", "bun"],
    rounds: 1,
    measure: idleBytes,
    show: ({ value }) => `${(value / 1000).toFixed(1)} KB`,
    target: () => "",
  },
  {
    name: "One event after a quiet spell",
    flags: { topics: 1, sockets_per_topic: 1, samples: 9 },
    rounds: 1,
    measure: quietDelay,
    show: ({ value, worst }) => `${value.toFixed(2)} ms (worst ${worst.toFixed(2)})`,
    target: within(1, "1 ms"),
  },
];

/** Null if the system lost, reordered or closed anything. */
async function attempt(row, peer, flags) {
  const label = `${row.name}, ${NAMES[peer]} ${JSON.stringify(flags)}`;
  try {
    const result = await row.measure(peer, { ...row.flags, ...flags });
    console.error(`${label}: ${row.show(result)}`);
    return result;
  } catch (error) {
    console.error(`${label}: ${error.message.trim().split("\n").at(-1)}`);
    return null;
  }
}

async function bestWindow(row, peer) {
  let best = { window: row.windows[0], value: 0 };
  for (const window of row.windows) {
    const result = await attempt(row, peer, { window, seconds: 1.5 });
    // A peer may fail at a window that does not suit it. Belfry may not.
    if (result === null && peer === "belfry") process.exitCode = 1;
    if (result?.value > best.value) best = { window, value: result.value };
    // It needs seconds to clear even this many, so more in flight would only add waiting.
    if (result?.seconds > 4) break;
  }
  return { window: best.window, seconds: 4 };
}

async function run(row) {
  const peers = (row.peers ?? Object.keys(NAMES)).filter((peer) => peer in SYSTEMS);
  const flags = {};
  for (const peer of peers) flags[peer] = row.windows ? await bestWindow(row, peer) : {};
  const runs = Object.fromEntries(peers.map((peer) => [peer, []]));
  for (let round = 0; round < (row.rounds ?? ROUNDS); round++) {
    for (const peer of peers) runs[peer].push(await attempt(row, peer, flags[peer]));
  }
  const middle = (results) => {
    if (results.includes(null)) return null;
    const value = median(results.map((result) => result.value));
    return results.find((result) => result.value === value);
  };
  return Object.fromEntries(peers.map((peer) => [peer, middle(runs[peer])]));
}

/** The table of the rows whose names are `wanted`. */
export async function busTable(wanted) {
  const table = [["Work", ...Object.values(NAMES), "Belfry ÷ Bun", "Target"]];
  for (const row of ROWS.filter(({ name }) => wanted(name))) {
    const results = await run(row);
    const cell = (result) => (result === undefined ? "" : result ? row.show(result) : "failed");
    table.push([
      row.name,
      ...Object.keys(NAMES).map((peer) => cell(results[peer])),
      results.belfry && results.bun ? (results.belfry.value / results.bun.value).toFixed(2) : "",
      row.target(results),
    ]);
  }
  return table;
}
