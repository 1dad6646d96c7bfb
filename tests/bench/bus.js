// The bus beside its peers.

import {
  atLeast,
  atMost,
  crowdDelay,
  idleBytes,
  median,
  ms,
  pacedDelay,
  quietDelay,
  throughput,
} from "./measure.js";
import { SYSTEMS } from "./systems.js";

const ROUNDS = 3;
const NAMES = { belfry: "Belfry", bun: "Bun", nats: "nats-server" };
const WITH_BUN = ["belfry", "bun"];

const besideBun = (text, judge) => (results) =>
  results.bun === undefined
    ? `${text}: skipped`
    : judge(results.belfry?.value, results.bun?.value, text);
const timesBun = (factor) =>
  besideBun(`${factor}× Bun`, (ours, theirs, text) => atLeast(ours, factor * theirs, text));
const within =
  (limit, text) =>
  ({ belfry }) =>
    atMost(belfry?.value, limit, text);

/**
 * `windows` are the numbers of events in flight, for each topic, among which a peer's best is.
 * Belfry must deliver `factor` times as much as Bun.
 */
const fanOut = (name, factor, flags, windows, peers) => ({
  name,
  flags,
  windows,
  peers,
  target: timesBun(factor),
  measure: throughput,
  show: ({ value }) => `${(value / 1e6).toPrecision(3)} M/s`,
});

const shape = (topics, sockets_per_topic, more) => ({ topics, sockets_per_topic, ...more });

const SHAPES = [
  fanOut("1 topic × 1,000 sockets", 3, shape(1, 1000), [128, 256, 512, 1024, 2048]),
  fanOut("100 topics × 100 sockets", 3.5, shape(100, 100), [32, 64, 128, 256, 512]),
];

function withVisitors(quiet) {
  const VISITS = 500;
  return {
    ...quiet,
    name: `${quiet.name}, while 500 a second come and go`,
    flags: { ...quiet.flags, visits: VISITS },
    windows: quiet.windows.slice(-3),
    peers: ["belfry"],
    async measure(peer, flags) {
      const result = await throughput(peer, flags);
      if (result.visits < 0.95 * VISITS * flags.seconds) throw new Error("too few got in");
      return result;
    },
    target: async ({ belfry }) =>
      atLeast(
        belfry?.value,
        0.8 * (await resultsOf(quiet)).belfry?.value,
        "80% of the quiet figure",
      ),
  };
}

const paced = { measure: pacedDelay, peers: WITH_BUN, show: ({ value }) => ms(value) };

/** Whatever is due within a millisecond goes in one batch. */
const atPartOfBunsRate = (saturated, percent) => ({
  ...paced,
  name: `${saturated.name}, p99 delay at ${percent}% of Bun's top rate`,
  peers: "bun" in SYSTEMS ? WITH_BUN : [],
  async measure(peer) {
    const top = (await resultsOf(saturated)).bun.value / saturated.flags.sockets_per_topic;
    const rate = (top * percent) / 100;
    return pacedDelay(peer, { ...saturated.flags, rate, batch: Math.ceil(rate / 1000) });
  },
  target: besideBun("Bun's", atMost),
});

const memory = { measure: idleBytes, show: ({ value }) => `${(value / 1000).toFixed(1)} KB` };

const ROWS = [
  ...SHAPES,
  fanOut("10,000 sockets, a topic each", 1, shape(10_000, 1), [1, 4, 16, 64]),
  fanOut(
    "1,000 sockets, each with 20 of 100 busy topics",
    2,
    shape(100, 200, { topics_per_socket: 20 }),
    [4, 16, 64],
  ),
  fanOut("1 topic × 10 sockets", 1, shape(1, 10), [256, 1024, 4096]),
  fanOut("1 topic × 10,000 sockets", 1, shape(1, 10_000), [64, 128, 256, 512], WITH_BUN),
  fanOut("30-byte bodies", 1, shape(1, 1000, { body_bytes: 30 }), [256, 1024, 4096]),
  fanOut("4 KB bodies", 1, shape(1, 1000, { body_bytes: 4096 }), [8, 32, 128]),
  fanOut("60 KB bodies", 1, shape(1, 1000, { body_bytes: 60_000 }), [1, 2, 4, 16]),
  fanOut(
    "4 KB binary bodies",
    1,
    shape(1, 1000, { body_bytes: 4096, binary: true }),
    [8, 32, 128],
    WITH_BUN,
  ),
  fanOut("TLS, 1 topic × 1,000 sockets", 1, shape(1, 1000, { tls: true }), [256, 1024], WITH_BUN),
  fanOut("TLS, 100 topics × 20 sockets", 1, shape(100, 20, { tls: true }), [64, 256], WITH_BUN),
  fanOut(
    "100 rooms of 50, everybody publishing",
    1,
    shape(100, 50, { mode: "rooms" }),
    [100, 200, 400, 800],
    WITH_BUN,
  ),
  ...SHAPES.map(withVisitors),
  ...SHAPES.flatMap((row) => [atPartOfBunsRate(row, 50), atPartOfBunsRate(row, 90)]),
  {
    ...paced,
    name: "100,000 events a second to a topic each, 50 a batch: p99 delay",
    flags: shape(10_000, 1, { rate: 100_000, batch: 50 }),
    target: within(20, "20 ms"),
  },
  ...[
    ["10 to 30 ms", { pause_ms: 10, samples: 201 }],
    ["1 to 3 s", { pause_ms: 1000, samples: 15 }],
  ].map(([pause, flags]) => ({
    name: `One event after a pause of ${pause}`,
    flags,
    rounds: 1,
    measure: quietDelay,
    show: ({ value }) => ms(value),
    target: within(0.5, "0.5 ms"),
  })),
  {
    name: "Worst delay elsewhere while 5,000 enter a room",
    flags: shape(1, 5000),
    peers: ["belfry"],
    measure: crowdDelay,
    show: ({ value, seconds }) => `${ms(value)}; all are in after ${seconds.toFixed(1)} s`,
    target: within(250, "250 ms"),
  },
  {
    ...memory,
    name: "Memory per idle socket, at 10,000",
    flags: shape(100, 100),
    target: within(3000, "3 KB"),
  },
  {
    ...memory,
    name: "Memory per idle TLS socket, at 2,000",
    flags: shape(100, 20, { tls: true }),
    peers: WITH_BUN,
    rounds: 1,
    target: () => "",
  },
];

/** Null if the system lost, reordered or closed anything. */
async function attempt(row, peer, flags) {
  const label = `${row.name}, ${NAMES[peer]} ${JSON.stringify(flags)}`;
  try {
    const result = await row.measure(peer, { ...row.flags, ...flags });
    console.error(
      `${label}: ${row.show(result)}${result.busy ? `, ${Math.round(100 * result.busy)}% busy` : ""}`,
    );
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
  return { window: best.window, seconds: 3 };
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

/** Each row runs once, though others may ask for it. */
const resultsOf = (row) => (row.results ??= run(row));

/** The rows whose names are `wanted`. */
export async function busRows(wanted) {
  const table = [];
  for (const row of ROWS.filter(({ name }) => wanted(name))) {
    const results = await resultsOf(row);
    const cell = (result) => (result === undefined ? "" : result ? row.show(result) : "failed");
    table.push([
      row.name,
      ...Object.keys(NAMES).map((peer) => cell(results[peer])),
      await row.target(results),
    ]);
  }
  return table;
}
