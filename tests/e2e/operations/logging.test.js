// A log that nobody reads holds nothing up.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { closeSync, constants, openSync, readSync, writeSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Cluster, GATEWAY_KEY, JWT_SECRET, variables } from "../../support/cluster.js";
import { scratch } from "../../support/files.js";
import { expectMetric, metric } from "../../support/metrics.js";
import { Process, binary, eventually, loopbackHost } from "../../support/process.js";
import { range } from "../../support/traffic.js";

const DROPPED = "belfry_log_dropped_lines_total";
const LIMIT = { timeout: 30_000 };

function untilItWouldBlock(step) {
  try {
    for (;;) step();
  } catch (error) {
    if (error.code !== "EAGAIN") throw error;
  }
}

/** Starts a program whose stderr is a full pipe. `read()` empties that, and returns all its lines. */
function startUnread(t, name, settings) {
  const path = join(scratch, randomUUID());
  execFileSync("mkfifo", [path]);
  const pipe = openSync(path, constants.O_RDWR | constants.O_NONBLOCK);
  untilItWouldBlock(() => writeSync(pipe, "\n".repeat(4096)));
  const host = loopbackHost();
  const [LISTEN, ADMIN_LISTEN] = [`${host}:17400`, `${host}:17401`];
  const program = new Process(
    ["sh", "-c", 'ulimit -c 0; exec "$0" 2>"$1"', binary(`belfry-${name}`), path],
    variables({ LISTEN, ADMIN_LISTEN, GATEWAY_KEY, LOG_FORMAT: "text", ...settings }),
  );
  t.after(() => program.kill().then(() => closeSync(pipe)));
  const buffer = Buffer.alloc(1 << 16);
  let text = "";
  const read = () => {
    untilItWouldBlock(() => (text += buffer.toString("utf8", 0, readSync(pipe, buffer))));
    return text.split("\n").filter(Boolean);
  };
  return Object.assign(program, { address: LISTEN, admin: `http://${ADMIN_LISTEN}`, read });
}

const ready = ({ admin }) =>
  eventually(
    () =>
      fetch(`${admin}/readyz`).then(
        ({ ok }) => ok,
        () => false,
      ),
    "/readyz",
  );

/** A Cluster, for its clients, around a broker whose log is unread. */
async function unreadBroker(t) {
  const cluster = new Cluster({ alone: true });
  t.after(() => cluster.stop());
  cluster.broker = startUnread(t, "broker", { API_KEYS: "test-api-key" });
  await ready(cluster.broker);
  return cluster;
}

test("both programs serve, and stop at SIGTERM, while stderr is full", LIMIT, async (t) => {
  const cluster = await unreadBroker(t);
  const { broker } = cluster;
  const settings = { BROKER: broker.address, JWT_SECRET, DRAIN_DELAY_SECONDS: 0, DRAIN_SECONDS: 0 };
  const gateway = startUnread(t, "gateway", settings);
  await ready(gateway);
  const client = await cluster.connect({ gateway, topics: ["server:status"] });
  for (let i = 0; i < 20; i++) {
    const headers = { authorization: "Bearer wrong" };
    await assert.rejects(cluster.connect({ gateway, headers }), { status: 401 });
    assert.ok((await client.ask("rt.subscribe", { topic: "nope" })).error);
  }
  await cluster.newBackend().publish("server:status");
  await client.awaitEvents(1);
  assert.deepEqual(await Promise.all([gateway.kill("SIGTERM"), broker.kill("SIGTERM")]), [0, 0]);
});

test("lines past the limit are counted, and the log says how many", LIMIT, async (t) => {
  const cluster = await unreadBroker(t);
  const { broker } = cluster;
  const LINES = 40;
  const commands = [{ subscribe: {}, topic: "x".repeat(50_000) }];
  cluster.fakeGateway([
    { connection: 1, open: { verified: { user: "ada", expires_at: { seconds: 2e9 } } } },
    ...range(LINES, () => ({ connection: 1, commands: { id: 1, commands } })),
  ]);
  await expectMetric(broker, DROPPED, (count) => count > 0);
  const count = (lines) => lines.filter((line) => line.includes("audit refused")).length;
  const reported = (lines) =>
    lines.reduce((sum, line) => sum + Number(/dropped (\d+) log lines/.exec(line)?.[1] ?? 0), 0);
  await eventually(() => count(broker.read()) + reported(broker.read()) === LINES, "every line");
  assert.equal(await metric(broker, DROPPED), reported(broker.read()));
});

test("an exit waits for a slow reader, and not for one that has stopped", LIMIT, async (t) => {
  const [abandoned, late] = range(2, () => startUnread(t, "broker", { API_KEYS: "" }));
  await sleep(500); // The reader is slow.
  await eventually(() => late.read().length > 0, "the error");
  assert.match(late.read().at(-1), /^belfry-broker: BELFRY_API_KEYS/);
  await eventually(() => abandoned.ended && late.ended, "both to end");
  assert.deepEqual([await abandoned.exit, await late.exit], [1, 1]);
});

for (const [signal, exit, last] of [
  ["SIGTERM", 0, /stopping/],
  ["SIGABRT", "SIGABRT", /ADMIN_LISTEN/],
]) {
  test(`lines that wait at ${signal} are written`, LIMIT, async (t) => {
    const { broker } = await unreadBroker(t);
    broker.signal(signal);
    await sleep(200); // The reader is slow.
    await eventually(() => broker.read() && broker.ended, "the end");
    assert.equal(await broker.exit, exit);
    assert.match(broker.read().at(-1), last);
  });
}
