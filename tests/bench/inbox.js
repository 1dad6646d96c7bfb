// The inbox, with fsync on, beside pgbench on the same server and table.

import { execFile } from "node:child_process";
import { randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { method } from "../support/backend.js";
import { file } from "../support/files.js";
import { inboxOf, notice, notifyBatch } from "../support/inbox.js";
import { range } from "../support/traffic.js";
import { atLeast, atMost, median, timed } from "./measure.js";
import { withStorage } from "./systems.js";

const USERS = 10_000;
const SECONDS = 4;
const PAYLOAD = { text: "x".repeat(189) };

// A bare insert, which keeps no badge and no order.
const ONE_ROW = `
\\set user random(1, ${USERS})
INSERT INTO belfry.notifications (id, created_at, user_id, kind, payload)
VALUES (gen_random_uuid(), clock_timestamp(), 'u' || :user, 'test', '${JSON.stringify(PAYLOAD)}');`;

async function reset({ sql }) {
  await sql("TRUNCATE belfry.notifications, belfry.inboxes");
  await sql("CHECKPOINT");
}

async function pgbenchRate(database, clients) {
  await reset(database);
  const flags = [
    "-n",
    "-M",
    "prepared",
    "-c",
    clients,
    "-T",
    SECONDS,
    "-f",
    file("row.sql", ONE_ROW),
  ];
  const { stdout } = await promisify(execFile)("pgbench", [...flags.map(String), database.url]);
  return Number(stdout.match(/tps = ([\d.]+)/)[1]);
}

/** Rows a second, from `callers` that each send `make()` as fast as it is answered. */
async function rowRate(cluster, database, name, callers, make) {
  await reset(database);
  const requests = range(1000, () => method(name).requestSerialize(make()));
  let rows = 0;
  const end = performance.now() + SECONDS * 1000;
  const caller = async () => {
    while (performance.now() < end) {
      const { created } = await cluster.backend.call(name, requests[randomInt(requests.length)]);
      rows += created;
    }
  };
  const took = await timed(() => Promise.all(range(callers, caller)));
  return rows / (took / 1000);
}

async function writeRows(cluster, database) {
  const one = () => notice(`u${randomInt(USERS)}`, PAYLOAD);
  let best = { rate: 0 };
  for (const clients of [4, 8, 16, 32, 64]) {
    const rate = await pgbenchRate(database, clients);
    if (rate > best.rate) best = { rate, clients };
  }
  const runs = { pgbench: [], batch: [] };
  for (let round = 0; round < 3; round++) {
    runs.pgbench.push(await pgbenchRate(database, best.clients));
    const batch = () => ({ notifications: range(200, one) });
    runs.batch.push(await rowRate(cluster, database, "Inbox.NotifyBatch", 16, batch));
  }
  const [pgbench, batch] = [median(runs.pgbench), median(runs.batch)];
  return [
    [`pgbench, one row a transaction, ${best.clients} clients`, `${pgbench.toFixed(0)} rows/s`],
    [
      "NotifyBatch, 200 rows a call, 16 callers",
      `${batch.toFixed(0)} rows/s (${(batch / pgbench).toFixed(1)}×)`,
      atLeast(batch, 3 * pgbench, "3× pgbench"),
    ],
  ];
}

/** The time until `client` gets the frame that `send` causes. */
function untilHeard(client, send) {
  const heard = new Promise((resolve) => client.ws.once("message", resolve));
  return timed(() => Promise.all([send(), heard]));
}

async function notifyGroup(cluster, { sql }) {
  await sql(`INSERT INTO belfry.members
             SELECT 'user:member' || n, 'group:all' FROM generate_series(1, 100000) n`);
  const bystander = await cluster.connect({ topics: ["job:a"] });
  let took;
  const call = () => cluster.backend.call("Inbox.Notify", notice([], PAYLOAD, { groups: ["all"] }));
  const notifying = timed(call).then((time) => (took = time));
  let worst = 0;
  while (took === undefined) {
    worst = Math.max(worst, await untilHeard(bystander, () => cluster.backend.publish("job:a")));
    await sleep(5);
  }
  await notifying;
  return [
    ["A group of 100,000", `${(took / 1000).toFixed(1)} s`, atMost(took, 5000, "5 s")],
    ["Worst delay on the bus meanwhile", `${worst.toFixed(0)} ms`, atMost(worst, 100, "100 ms")],
  ];
}

async function commitDelay(cluster, database, postgres) {
  const client = await cluster.connect({ topics: ["job:sql"] });
  const session = await postgres.connect(database.url);
  const delays = [];
  for (let i = 0; i < 100; i++) {
    await sleep(randomInt(40));
    delays.push(
      await untilHeard(client, () => session.query("SELECT belfry.publish('job:sql', 'e')")),
    );
  }
  const worst = Math.max(...delays);
  const shown = `${median(delays).toFixed(0)} ms (worst ${worst.toFixed(0)})`;
  return [["belfry.publish, commit to socket", shown, atMost(worst, 100, "100 ms")]];
}

/** Both users have read everything but their 60 oldest rows, the hardest case for unread=true. */
async function readLargeAndSmall(cluster, database) {
  await reset(database);
  const sizes = { small: 100, large: 1_000_000 };
  for (const [user, size] of Object.entries(sizes)) {
    const batch = range(Math.min(size, 5000), () => notice(user, PAYLOAD));
    for (let done = 0; done < size; done += batch.length) await notifyBatch(cluster, batch);
    await database.sql(
      `UPDATE belfry.notifications SET read_at = now() WHERE user_id = $1 AND created_at > (
         SELECT created_at FROM belfry.notifications WHERE user_id = $1 ORDER BY 1 OFFSET 59 LIMIT 1)`,
      [user],
    );
  }
  await database.sql("UPDATE belfry.inboxes SET unread = 60");
  await database.sql("VACUUM belfry.notifications");
  await database.sql("CHECKPOINT");
  const inboxes = {
    small: await inboxOf(cluster, "small"),
    large: await inboxOf(cluster, "large"),
  };
  const rows = [];
  for (const [name, path] of [
    ["A page of 50", ""],
    ["A page of 50 unread", "?unread=true"],
    ["The badge", "/unread"],
  ]) {
    const times = { small: [], large: [] };
    for (let i = 0; i < 300; i++) {
      for (const user in times)
        times[user].push(await timed(() => inboxes[user].json("GET", path)));
    }
    const [small, large] = [median(times.small), median(times.large)];
    rows.push([
      `${name} over HTTP, of 100 rows and of 1,000,000`,
      `${small.toFixed(2)} and ${large.toFixed(2)} ms`,
      atMost(large, 1.2 * small, "within 20%"),
    ]);
  }
  return rows;
}

export const INBOX = {
  name: "Inbox",
  run: () =>
    withStorage(async (...system) => {
      const rows = [];
      for (const measure of [commitDelay, writeRows, notifyGroup, readLargeAndSmall]) {
        rows.push(...(await measure(...system)));
        console.error(rows.at(-1).join(": "));
      }
      return rows;
    }),
};
