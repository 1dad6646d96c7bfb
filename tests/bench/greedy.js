// What a bystander notices while one user, or one call, takes all that the limits allow.
//
// Every 10 ms the bystander publishes to itself on its socket, and a backend publishes to it. Where
// the load is on the database, it also makes a call of the kind that might be held up. A row gives
// the worst of those 99th percentiles, and the broker's peak memory.

import assert from "node:assert/strict";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { accessOf, newFolder } from "../support/access.js";
import { API_KEY, token } from "../support/cluster.js";
import { NAMESPACES } from "../support/files.js";
import { GREEDY_USER } from "../support/greedy.js";
import { inboxOf, notice, notify, notifyBatch } from "../support/inbox.js";
import { Process, ROOT } from "../support/process.js";
import { range } from "../support/traffic.js";
import { atMost, ms, timed } from "./measure.js";
import { withStorage } from "./systems.js";

const SECONDS = 10;
const TOPIC = "chat:bystander";
const FOLDER = (n) => `'folder:' || md5((${n})::text)::uuid`;

/** Starts `work` every 10 ms, whether or not the last has ended. Resolves to the times they took. */
async function sample(work, running) {
  const times = [];
  while (running()) {
    times.push(timed(work));
    times.at(-1).catch(() => {});
    await sleep(10);
  }
  return (await Promise.all(times)).sort((a, b) => a - b);
}

async function observe(cluster, { load, calls = [] }) {
  const client = await cluster.connect({ user: "bystander", gaps: true, topics: [TOPIC] });
  const arrivals = new Map();
  client.ws.on("message", (raw) => arrivals.get(JSON.parse(raw).params?.data)?.());
  const event = (publish) => async () => {
    const n = arrivals.size;
    await Promise.all([new Promise((arrived) => arrivals.set(n, arrived)), publish(n)]);
  };
  const probes = [
    event((data) => client.call("rt.publish", { topic: TOPIC, event: "client-say", data })),
    event((data) => cluster.backend.publish(TOPIC, data)),
    ...calls,
  ];
  for (const probe of probes) await probe();

  let running = true;
  const [, ...samples] = await Promise.all([
    load().finally(() => (running = false)),
    ...probes.map((probe) => sample(probe, () => running)),
  ]);
  const each = samples.map((times) => times[Math.floor(times.length * 0.99)]);
  console.error(`p99 of ${samples[0].length} samples: ${each.map(ms).join(", ")}`);
  const disturbed = client.closure || client.pushed("rt.gap").length > 0;
  return { p99: Math.max(...each), disturbed, mebibytes: cluster.broker.peakBytes() / 2 ** 20 };
}

/** In a process of its own, which gives way to the bystander on the load's CPU. */
const userLoad = (cluster, name) => async () => {
  const script = join(ROOT, "tests/support/greedy.js");
  const load = new Process(["nice", "node", script, name, cluster.gateway.address, SECONDS]);
  assert.equal(await load.exit, 0, load.log);
};

/** Repeats `work` for the length of a run. */
const again = (work) => async () => {
  for (const end = Date.now() + SECONDS * 1000; Date.now() < end;) await work();
};

const revokeElsewhere = (cluster) => () => accessOf(cluster).revoke(newFolder(), "user:outsider");

async function listAndMark(cluster) {
  await notify(cluster, "outsider");
  const inbox = await inboxOf(cluster, "outsider");
  const [{ id }] = (await inbox.list()).items;
  return {
    list: () => inbox.list(),
    mark: async () => assert.equal(await inbox.markRead(id), 204),
  };
}

/** A call over HTTP, again and again, beside a small one. */
async function httpCalls(cluster, method, body, status) {
  const [, address] = await cluster.broker.logged(/listening on (\S+) \(HTTP_LISTEN\)/);
  const post = (name, bytes, wanted) => async () => {
    const response = await fetch(`http://${address}/belfry.v1.Bus/${name}`, {
      method: "POST",
      headers: { authorization: `Bearer ${API_KEY}` },
      body: bytes,
    });
    assert.equal(response.status, wanted, await response.text());
  };
  return {
    load: again(post(method, Buffer.from(JSON.stringify(body)), status)),
    calls: [post("Publish", '{"topics":["news:small"],"event":"e"}', 200)],
  };
}

const rowsOf = (count) => ({
  topics: ["news:large"],
  event: "e",
  data: { rows: range(count, (id) => ({ id, name: `row ${id}`, done: false })) },
});

const CASES = {
  "256 sockets each send 390 `rt.members` and close": (cluster) => ({
    load: userLoad(cluster, "members"),
  }),
  "256 sockets each publish 190 requests and 249 KB a second": (cluster) => ({
    load: userLoad(cluster, "publish"),
  }),
  "256 sockets enter and leave 128 rooms": (cluster) => ({ load: userLoad(cluster, "presence") }),

  async "400 fetches of 3 MiB pages, beside a list"(cluster) {
    await notifyBatch(
      cluster,
      range(55, () => notice(GREEDY_USER, "x".repeat(60_000))),
    );
    return { load: userLoad(cluster, "pages"), calls: [(await listAndMark(cluster)).list] };
  },

  async "`DeleteResource` of 500,000 and 8 revokes in it, beside a revoke"(cluster, sql) {
    await sql(`
      INSERT INTO belfry.resources (resource, parent)
      SELECT ${FOLDER("n")}, CASE WHEN n > 0 THEN ${FOLDER("n / 100")} END
      FROM generate_series(0, 499999) n;
      INSERT INTO belfry.grants (resource, subject, role, can_write)
      SELECT ${FOLDER(0)}, 'user:u' || n, '', false FROM generate_series(0, 7) n;
      ANALYZE; CHECKPOINT`);
    const [{ resource }] = await sql(`SELECT ${FOLDER(0)} AS resource`);
    const access = accessOf(cluster);
    const load = () =>
      Promise.all([
        cluster.backend.call("Access.DeleteResource", { resource }, { timeout: 120_000 }),
        ...range(8, (n) => sleep(500).then(() => access.revoke(resource, `user:u${n}`))),
      ]);
    return { load, calls: [revokeElsewhere(cluster)] };
  },

  async "`Notify` of 100,000 and 8 `read-all` calls in it, beside a read"(cluster, sql) {
    await sql(`
      INSERT INTO belfry.members (member, member_of)
      SELECT 'user:u' || n, 'group:all' FROM generate_series(0, 99999) n; ANALYZE`);
    const notifyAll = () => notify(cluster, [], {}, { groups: ["all"] });
    await notifyAll();
    const members = await Promise.all(range(8, (n) => inboxOf(cluster, `u1000${n}`)));
    const readAll = (inbox) => sleep(700).then(inbox.markAllRead);
    const load = again(() => Promise.all([notifyAll(), ...members.map(readAll)]));
    return { load, calls: [(await listAndMark(cluster)).mark] };
  },

  "An HTTP batch of 60 x 60 KB `data`, beside an HTTP call": (cluster) =>
    httpCalls(cluster, "PublishBatch", { publications: range(60, () => rowsOf(1450)) }, 200),
  "An oversize `data` of 4 MB, beside an HTTP call": (cluster) =>
    httpCalls(cluster, "Publish", rowsOf(88_000), 400),

  async "Checks on a stored chain 10,000 deep, beside a check"(cluster, sql) {
    await sql(`
      INSERT INTO belfry.resources (resource, parent, owner)
      SELECT ${FOLDER("n")}, ${FOLDER("nullif(n, 0) - 1")}, CASE n WHEN 0 THEN 'deep' END
      FROM generate_series(0, 9999) n; ANALYZE`);
    const leaves = await sql(`SELECT ${FOLDER("n")} AS leaf FROM generate_series(9992, 9999) n`);
    const access = accessOf(cluster);
    const check = async ({ leaf }) => assert.equal(await access.rights("deep", leaf), "rw");
    const shallow = await access.put({ owner: "outsider" });
    return {
      load: again(() => Promise.all(leaves.map(check))),
      calls: [() => access.rights("outsider", shallow)],
    };
  },

  async "`Recheck` of 100,000 subscriptions, beside a revoke"(cluster, sql) {
    await sql(`
      INSERT INTO belfry.resources (resource, owner)
      SELECT 'doc:' || n, 'u' || n / 100 FROM generate_series(0, 99999) n; ANALYZE`);
    for (let user = 0; user < 1000; user++) {
      const authorization = `Bearer ${await token({ sub: `u${user}` })}`;
      const client = await cluster.connect({ headers: { authorization } });
      await Promise.all(range(100, (i) => client.subscribe(`doc:${100 * user + i}`)));
      client.frames.length = client.texts.length = 0;
    }
    // Each revoke has a permit of its own to check again.
    const access = accessOf(cluster);
    const folder = await access.put({ owner: "outsider" });
    await cluster.connect({ user: "outsider", topics: [folder] });
    const recheckOne = () => access.call("Recheck", { user: "outsider", resource: folder });
    return {
      load: again(() => access.call("Recheck", {})),
      calls: [revokeElsewhere(cluster), recheckOne],
    };
  },
};

export const GREEDY = {
  name: "Beside a greedy user",
  async run() {
    const rows = [];
    for (const [name, prepare] of Object.entries(CASES)) {
      if (!RegExp(process.env.BENCH_GREEDY ?? "").test(name)) continue;
      const { p99, disturbed, mebibytes } = await withStorage(
        async (cluster, { sql }) => observe(cluster, await prepare(cluster, sql)),
        { broker: { ...NAMESPACES, HTTP_LISTEN: "127.0.0.1:0" }, gateway: {} },
      );
      rows.push([
        name,
        `${ms(p99)}, ${mebibytes.toFixed(0)} MiB${disturbed ? ", and a gap or a close" : ""}`,
        atMost(disturbed ? Infinity : Math.max(p99 / 50, mebibytes / 256), 1, "50 ms, 256 MiB"),
      ]);
    }
    return rows;
  },
};
