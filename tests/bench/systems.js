// Starts each system under test, all of its processes pinned to one CPU.

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { newAuthority } from "../support/certificates.js";
import { Cluster } from "../support/cluster.js";
import { NAMESPACES, file } from "../support/files.js";
import { Postgres } from "../support/postgres.js";
import { Process, ROOT, installed } from "../support/process.js";

const [serverCpu, loadCpu] = readFileSync("/proc/self/status", "utf8")
  .match(/Cpus_allowed_list:\s*(\S+)/)[1]
  .split(",")
  .flatMap((range) => {
    const [first, last = first] = range.split("-").map(Number);
    return Array.from({ length: last - first + 1 }, (_, i) => first + i);
  });

export const ON_SERVER_CPU = ["taskset", "-c", String(serverCpu)];
export const ON_LOAD_CPU = ["taskset", "-c", String(loadCpu)];

// Some measurements make their load here.
execFileSync("taskset", ["-a", "-p", "-c", String(loadCpu), String(process.pid)]);

const certificate = () => newAuthority().issue().settings;

/**
 * Runs `measure` on a cluster and its database. PostgreSQL shares the one CPU. By default the
 * gateway lets one user make all the requests that are timed.
 */
export async function withStorage(
  measure,
  { broker, gateway = { MAX_HTTP_REQUESTS_PER_SECOND: 100_000 } } = {},
) {
  const postgres = await new Postgres({ prefix: ON_SERVER_CPU }).start();
  const cluster = new Cluster({ prefix: ON_SERVER_CPU });
  try {
    const database = await postgres.newDatabase();
    await cluster.startBroker({ DATABASE_URL: database.url, ...broker });
    await cluster.startGateway({ THREADS: "", ...gateway });
    return await measure(cluster, database, postgres);
  } finally {
    await cluster.stop().finally(() => postgres.remove());
  }
}

/** With `tls`, it is on between the server and the sockets. */
export async function belfry({ tls, settings, brokerSettings } = {}) {
  const cluster = new Cluster({ prefix: ON_SERVER_CPU });
  const broker = await cluster.startBroker({ ...NAMESPACES, ...brokerSettings });
  const gateway = await cluster.startGateway({
    THREADS: "",
    ...(tls && certificate()),
    ...settings,
  });
  return {
    cluster,
    processes: [broker, gateway],
    subscribeAt: (tls ? "tls://" : "") + gateway.address,
    publishAt: broker.address,
    stop: () => cluster.stop(),
  };
}

async function bun({ tls }) {
  const server = new Process(
    [...ON_SERVER_CPU, "bun", join(ROOT, "tests/bench/bun-peer.js")],
    tls && certificate(),
  );
  const [, address] = await server.logged(/listening on (\S+)/);
  return {
    processes: [server],
    subscribeAt: address,
    publishAt: address,
    stop: () => server.kill(),
  };
}

async function nats() {
  const config = file(
    "nats.conf",
    "listen: 127.0.0.1:-1\nwebsocket { listen: 127.0.0.1:-1, no_tls: true }\n",
  );
  const server = new Process([...ON_SERVER_CPU, "nats-server", "-c", config]);
  const [, subscribeAt] = await server.logged(/websocket clients on ws:\/\/(\S+)/);
  const [, publishAt] = await server.logged(/client connections on (\S+)/);
  return { processes: [server], subscribeAt, publishAt, stop: () => server.kill() };
}

const wanted = (process.env.BENCH_PEERS ?? "bun,nats").split(",");

export const SYSTEMS = {
  belfry,
  ...(wanted.includes("bun") && installed("bun") && { bun }),
  ...(wanted.includes("nats") && { nats }),
};
