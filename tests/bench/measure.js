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

/** `start` replaces the peer's usual system. */
export async function underLoad(peer, { tls, start, ...flags }, observe) {
  const system = await (start ?? SYSTEMS[peer])({ tls });
  const total = (read) => system.processes.reduce((sum, process) => sum + read(process), 0);
  const all = {
    peer,
    subscribe_at: system.subscribeAt,
    publish_at: system.publishAt,
    api_key: API_KEY,
    jwt_secret: JWT_SECRET,
    ...flags,
  };
  await sleep(300);
  const bytesAtStart = total((process) => process.residentBytes());
  const load = new Process([
    ...ON_LOAD_CPU,
    binary("belfry-load"),
    ...Object.entries(all).map(([name, value]) => `--${name}=${value}`),
  ]);
  try {
    return await observe({
      report: async (key) =>
        JSON.parse((await load.logged(new RegExp(`^\\{"${key}".*\\}$`, "m"), 120_000))[0]),
      system,
      cpuSeconds: () => total((process) => process.cpuSeconds()),
      bytesGained: () => total((process) => process.residentBytes()) - bytesAtStart,
    });
  } finally {
    await load.kill();
    await system.stop();
  }
}

/** Deliveries a second, and the part of its CPU that the system used for them. */
export function throughput(peer, flags) {
  return underLoad(peer, { mode: "saturate", ...flags }, async ({ report, cpuSeconds }) => {
    await report("started");
    const before = cpuSeconds();
    const { deliveries, seconds } = await report("deliveries");
    return { value: deliveries / seconds, seconds, busy: (cpuSeconds() - before) / seconds };
  });
}

/** Resident bytes for each idle socket, over all of the system's processes. */
export function idleBytes(peer, flags) {
  return underLoad(peer, { mode: "idle", ...flags }, async ({ report, bytesGained }) => {
    await report("started");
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
