// The faults, in an order that the seed fixes.

import { setTimeout as sleep } from "node:timers/promises";

/** Most are brief. The others outlast a session with a peer (2 s) or a lease (5 s). */
const MILLIS = [20, 50, 100, 200, 300, 500, 800, 1000, 1500, 2500, 2500, 6000];

/** Each begins a fault, and returns what ends it. */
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

function onPaths(paths, how) {
  for (const path of paths) path[how]();
  return () => paths.forEach((path) => path.mend());
}

/** Inflicts `count` faults, up to two at a time, on parts whose names match `only`. */
export async function inflict(world, pick, { count, only }, history) {
  const parts = world.parts.filter(({ name }) => RegExp(only).test(name));
  const plan = Array.from({ length: count }, () => {
    const part = pick(parts);
    return {
      part,
      kind: pick(Object.keys(KINDS)),
      paths: pick([part.paths, [pick(part.paths)]]),
      millis: pick(MILLIS),
      rest: pick([200, 500, 1000, 2000]),
    };
  });
  const busy = new Set();
  const lane = async () => {
    for (let fault; (fault = plan.shift()); await sleep(fault.rest)) {
      const { part, kind, paths, millis } = fault;
      while (busy.has(part)) await sleep(50);
      if (part.process.ended)
        throw new Error(`${part.name} has died:\n${part.process.log.slice(-4000)}`);
      busy.add(part);
      history.faults.push({ at: history.now(), part: part.name, kind, millis });
      const end = await KINDS[kind](part, paths);
      await sleep(millis);
      await end();
      busy.delete(part);
    }
  };
  await Promise.all([lane(), lane()]);
}
