// One measurement of one system, each on fresh processes.

import { setTimeout as sleep } from "node:timers/promises";
import { API_KEY, JWT_SECRET } from "../support/cluster.js";
import { Process, binary } from "../support/process.js";
import { ON_LOAD_CPU, SYSTEMS } from "./systems.js";

export function median(values) {
  return [...values].sort((a, b) => a - b)[Math.floor(values.length / 2)];
}

/** In milliseconds. */
export async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** A target's cell. A miss fails the run. */
function verdict(met, text) {
  if (!met) process.exitCode = 1;
  return `${text}: ${met ? "met" : "MISSED"}`;
}

export const atLeast = (value, limit, text) => verdict(value >= limit, text);
export const atMost = (value, limit, text) => verdict(value <= limit, text);

export const ms = (value) => `${value.toFixed(value < 10 ? 2 : 0)} ms`;

export async function using(system, measure) {
  try {
    return await measure(system);
  } finally {
    await system.stop();
  }
}

/** Starts the load generator on a system. `report` waits for its line that begins with `key`. */
export function startLoad(system, flags) {
  const all = {
    subscribe_at: system.subscribeAt,
    publish_at: system.publishAt,
    api_key: API_KEY,
    jwt_secret: JWT_SECRET,
    ...flags,
  };
  const load = new Process([
    ...ON_LOAD_CPU,
    binary("belfry-load"),
    ...Object.entries(all).map(([name, value]) => `--${name}=${value}`),
  ]);
  return {
    report: async (key) =>
      JSON.parse((await load.logged(new RegExp(`^\\{"${key}".*\\}$`, "m"), 600_000))[0]),
    stop: () => load.kill(),
  };
}

export const sum = (values) => values.reduce((a, b) => a + b, 0);

/** `start` replaces the peer's usual system. */
export async function underLoad(peer, { tls, start, ...flags }, observe) {
  return using(await (start ?? SYSTEMS[peer])({ tls }), async (system) => {
    await sleep(300);
    const bytes = () => sum(system.processes.map((server) => server.residentBytes()));
    const bytesAtStart = bytes();
    return using(startLoad(system, { peer, ...flags }), ({ report }) =>
      observe({ report, system, bytesGained: () => bytes() - bytesAtStart }),
    );
  });
}

/** What the load counts, a second, and the part of a CPU that the system used: each, and in all. */
export async function rateOf({ report, system: { processes } }) {
  await report("started");
  const before = processes.map((server) => server.cpuSeconds());
  const { count, seconds, visits } = await report("count");
  const each = processes.map((server, i) => (server.cpuSeconds() - before[i]) / seconds);
  return { value: count / seconds, seconds, visits, each, busy: sum(each) };
}

export const throughput = (peer, flags) => underLoad(peer, { mode: "saturate", ...flags }, rateOf);

/** The 99th percentile of a paced run's delays, in milliseconds. */
export function pacedDelay(peer, flags) {
  return underLoad(peer, { mode: "paced", seconds: 4, ...flags }, async ({ report }) => {
    const { p99_ms: value, median_ms: middle } = await report("p99_ms");
    return { value, middle };
  });
}

/** Resident bytes for each idle socket, over all of the system's processes. */
export function idleBytes(peer, flags) {
  return underLoad(peer, { mode: "idle", ...flags }, async ({ report, bytesGained }) => {
    await report("signed_in_after");
    await sleep(2000);
    return { value: bytesGained() / (flags.topics * flags.sockets_per_topic) };
  });
}

/** The median delay, in milliseconds, of an event after a quiet spell. */
export function quietDelay(peer, flags) {
  return underLoad(peer, { mode: "quiet", ...flags }, async ({ report }) => {
    const { delays_ms: delays } = await report("delays_ms");
    return { value: median(delays), worst: Math.max(...delays) };
  });
}

/** The worst delay, in milliseconds, on another topic while a crowd enters a room. */
export function crowdDelay(peer, flags) {
  return underLoad(peer, { mode: "crowd", ...flags }, async ({ report }) => {
    const { seconds, worst_ms: value } = await report("seconds");
    return { value, seconds };
  });
}
