// One campaign: actors work while faults are inflicted, all is mended, and the history is checked.

import { setTimeout as sleep } from "node:timers/promises";
import { seeded } from "../support/traffic.js";
import { Actors, History, USERS } from "./actors.js";
import { check } from "./checker.js";
import { inflict } from "./faults.js";
import { World } from "./world.js";

async function readInbox(backend, user) {
  const rows = [];
  for (
    let page = { has_more: true }, before;
    page.has_more;
    before = page.items.at(-1)?.created_at
  ) {
    page = await backend.call("Inbox.List", { user, limit: 500, before });
    for (const { payload, read_at } of page.items) {
      rows.push({ key: JSON.parse(payload).key, read: Boolean(read_at) });
    }
  }
  return { rows, badge: (await backend.call("Inbox.CountUnread", { user })).unread_count };
}

function summarize({
  faults,
  publications,
  bans,
  tenantRemovals,
  logouts,
  notifications,
  sockets,
}) {
  const acked = (list) => list.filter((it) => it.acked).length;
  const frames = (kind) =>
    sockets.reduce((sum, it) => sum + it.frames.filter((frame) => frame.kind === kind).length, 0);
  return {
    faults: faults.length,
    publications: acked(publications),
    deliveries: frames("event"),
    gaps: frames("gap"),
    sockets: sockets.length,
    revokes: bans.length,
    tenantRemovals: tenantRemovals.length,
    logouts: logouts.length,
    evictions: frames("revoked"),
    notifications: acked(notifications),
  };
}

/** Resolves to {violations, counts, history, logs}. `only` is as for inflict. */
export async function campaign({ seed, brokers, faults, only = "" }) {
  const world = await World.start({ brokers });
  try {
    const history = new History();
    const actors = new Actors(world, history);
    await actors.start(seed);
    try {
      await sleep(3000);
      await inflict(world, seeded(seed), { count: faults, only }, history);
      await world.whole();
    } finally {
      await actors.stop();
    }
    // Restoring a topic, and the outbox after a restart, may each take over a second.
    await sleep(3000);
    await actors.hangUp();

    const { backend } = world;
    for (const user of USERS) history.inboxes[user] = await readInbox(backend, user);
    for (let tries = 0; tries < 100 && history.stats?.connections !== 0; tries++) {
      history.stats = await sleep(50).then(() => world.whole());
    }
    const logs = world.cluster.logs;
    return { violations: check(history), counts: summarize(history), history, logs };
  } finally {
    await world.stop();
  }
}
