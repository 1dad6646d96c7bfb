// The faults, in an order that the seed fixes.

import { setTimeout as sleep } from "node:timers/promises";
import { GREEDY_LOADS } from "../support/greedy.js";

/** Most are brief. The others outlast a session with a peer (2 s) or a lease (5 s). */
const MILLIS = [20, 50, 100, 200, 300, 500, 800, 1000, 1500, 2500, 2500, 6000];

/** Each begins a fault, and returns what ends it. Any part can have these. */
const KINDS = {
  async kill(part) {
    await part.kill();
    return () => part.start();
  },
  freeze(part) {
    part.signal("SIGSTOP");
    return () => part.signal("SIGCONT");
  },
  cut: (part, paths) => onPaths(paths, "cut"),
  stall: (part, paths) => onPaths(paths, "freeze"),
};

const GATEWAY_KINDS = {
  /** One user takes all that the limits allow. */
  greedy(part, paths, { load }) {
    const stop = new AbortController();
    const running = GREEDY_LOADS[load]({ address: part.process.address, sockets: 64 }, stop.signal);
    return () => (stop.abort(), running);
  },
};

const DATABASE_KINDS = {
  /** All that is committed during the fault is lost, as in a restore or a failover. */
  async rewind(part, paths, { history }) {
    const from = history.now();
    const putBack = await part.server.snapshot();
    return async () => {
      await part.kill();
      history.rewind(from);
      putBack();
      await part.start();
    };
  },

  /** Connections lead to a standby that is behind, and those that open meanwhile stay there. */
  async standby(part, paths) {
    const { address } = await part.newStandby();
    for (const path of paths) path.target = address;
    onPaths(paths, "cut")();
    return () => paths.forEach((path) => (path.target = part.server.address));
  },

  /** A long transaction holds the rows that revokes and reads need. */
  async lock(part) {
    const session = await part.server.connect(part.url);
    await session.query(`BEGIN; SET deadlock_timeout = '1min';
      SELECT FROM belfry.grants FOR UPDATE; SELECT FROM belfry.inboxes ORDER BY user_id FOR UPDATE`);
    return () => session.end();
  },
};

function kindsFor({ name }) {
  if (name === "PostgreSQL") return { ...KINDS, ...DATABASE_KINDS };
  return name.startsWith("gateway") ? { ...KINDS, ...GATEWAY_KINDS } : KINDS;
}

function onPaths(paths, how) {
  for (const path of paths) path[how]();
  return () => paths.forEach((path) => path.mend());
}

/** Inflicts `count` faults, up to two at a time. `only` matches them as in "gateway 1 freeze". */
export async function inflict(world, pick, { count, only }, history) {
  const wanted = (part) =>
    Object.keys(kindsFor(part)).filter((kind) => RegExp(only).test(`${part.name} ${kind}`));
  const parts = world.parts.filter((part) => wanted(part).length > 0);
  const plan = Array.from({ length: count }, () => {
    const part = pick(parts);
    return {
      part,
      kind: pick(wanted(part)),
      load: pick(Object.keys(GREEDY_LOADS)),
      paths: pick([part.paths, [pick(part.paths)]]),
      millis: pick(MILLIS),
      rest: pick([200, 500, 1000, 2000]),
    };
  });
  const busy = new Set();
  const lane = async () => {
    for (let fault; (fault = plan.shift()); await sleep(fault.rest)) {
      const { part, kind, paths, millis, load } = fault;
      while (busy.has(part)) await sleep(50);
      busy.add(part);
      await part.revive();
      if (part.process.ended)
        throw new Error(`${part.name} has died:\n${part.process.log.slice(-4000)}`);
      history.faults.push({ at: history.now(), part: part.name, kind, millis });
      const end = await kindsFor(part)[kind](part, paths, { history, load });
      await sleep(millis);
      await end();
      busy.delete(part);
    }
  };
  await Promise.all([lane(), lane()]);
}
