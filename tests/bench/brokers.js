// Two joined brokers beside one, and the costs from which docs/scaling.md is worked out.

import { setTimeout as sleep } from "node:timers/promises";
import { accessOf } from "../support/access.js";
import { Cluster } from "../support/cluster.js";
import { NAMESPACES } from "../support/files.js";
import { Nats } from "../support/nats.js";
import { Postgres } from "../support/postgres.js";
import { eventually } from "../support/process.js";
import { range } from "../support/traffic.js";
import { atLeast, atMost, median, ms, quietDelay, throughput, timed, using } from "./measure.js";
import { ON_SERVER_CPU } from "./systems.js";

const ROUNDS = 3;

/** Backends publish through the first broker. `linked` are those that have a gateway. */
async function twoBrokers(postgres, linked) {
  const nats = await new Nats({ prefix: ON_SERVER_CPU }).start();
  const cluster = new Cluster({ prefix: ON_SERVER_CPU });
  const { url } = await postgres.newDatabase();
  const settings = { ...NAMESPACES, DATABASE_URL: url, NATS_URL: nats.url };
  const brokers = [await cluster.addBroker(settings), await cluster.startBroker(settings)];
  for (const i of linked) await cluster.startGateway({ BROKER: brokers[i].address, THREADS: "" });
  return {
    cluster,
    brokers,
    processes: [...brokers, nats.server, ...cluster.gateways],
    subscribeAt: cluster.gateways.map(({ address }) => address).join(","),
    publishAt: brokers[0].address,
    stop: () => cluster.stop().finally(() => nats.server.kill()),
  };
}

/** Each is at the number of events in flight that suits it best. */
async function fanOut(postgres, name, flags, windows) {
  const perCpuSecond = async (more) => {
    const { value, busy } = await throughput("belfry", { ...flags, ...more });
    return value / busy;
  };
  const systems = [{}, { start: () => twoBrokers(postgres, [0, 1]) }];
  for (const system of systems) {
    const rates = [];
    for (const window of windows)
      rates.push(await perCpuSecond({ ...system, window, seconds: 1.5 }));
    system.window = windows[rates.indexOf(Math.max(...rates))];
  }
  const runs = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    for (const i of [0, 1]) runs[i].push(await perCpuSecond({ ...systems[i], seconds: 4 }));
  }
  const [one, two] = runs.map(median);
  const millions = (rate) => `${(rate / 1e6).toFixed(1)} M`;
  return [
    `${name}, deliveries a CPU-second`,
    `${millions(two)}, ${Math.round((100 * two) / one)}% of one broker's ${millions(one)}`,
    atLeast(two, 0.7 * one, "70%"),
  ];
}

/** Events to a topic each, whose sockets are all on the other broker. */
async function eventCosts(postgres) {
  const start = () => twoBrokers(postgres, [1]);
  const flags = {
    start,
    topics: 10_000,
    window: 1,
    seconds: 8,
  };
  const { value, each } = await throughput("belfry", flags);
  const [sender, receiver, nats, gateway] = each.map((busy) => ((busy / value) * 1e6).toFixed(2));
  return [
    "CPU for an event to one socket on another broker",
    `${sender} µs sending, ${nats} in NATS, ${receiver} receiving, ${gateway} in the gateway`,
  ];
}

/** Sockets of different users with five topics of their own, on a link that this program plays. */
async function socketCosts({ cluster, brokers, processes }) {
  const SOCKETS = 200_000;
  const link = cluster.fakeGateway([]);
  let answered = 0;
  link.on("data", ({ items, weight }) => {
    answered += items.filter(({ results }) => results).length;
    link.write({ items: [{ credit: { weight } }] });
  });
  await sleep(500);
  const read = () => processes.map((server) => [server.cpuSeconds(), server.residentBytes()]);
  const before = read();
  for (let first = 0; first < SOCKETS; first += 100) {
    const items = range(100, (i) => first + i + 1).flatMap((connection) => {
      const user = String(connection).padStart(36, "u");
      const commands = range(5, (n) => ({ topic: `news:${n}${user}`, subscribe: {} }));
      return [
        { connection, open: { verified: { user, expires_at: { seconds: 2e9 } } } },
        { connection, commands: { id: 1, commands } },
      ];
    });
    link.write({ items });
    await eventually(() => answered >= first - 500, "the broker to answer");
  }
  await eventually(() => answered === SOCKETS, "the broker to answer");
  const [other, own] = read().map(([cpu, bytes], i) => ({
    cpu: (((cpu - before[i][0]) / SOCKETS) * 1e6).toFixed(1),
    bytes: Math.round((bytes - before[i][1]) / SOCKETS),
  }));
  const stats = await timed(() => brokers[0].backend.call("Stats"));
  return [
    [
      "Memory for a socket with 5 topics",
      `${own.bytes} B on its broker, ${other.bytes} B on each other`,
    ],
    ["CPU to open and subscribe it", `${own.cpu} µs on its broker, ${other.cpu} µs on each other`],
    ["Stats over 1,000,000 topics", ms(stats)],
  ];
}

async function crossings({ cluster, brokers }) {
  const access = accessOf(brokers[0]);
  const folder = await access.put();
  const client = await cluster.connect();
  const [subscribes, revokes] = [[], []];
  for (let i = 0; i < 101; i++) {
    subscribes.push(await timed(() => client.subscribe(`news:${i}`)));
    await access.grant(folder, "user:ada", { silent: true });
    await client.subscribe(folder);
    revokes.push(await timed(() => access.revoke(folder, "user:ada")));
  }
  const spread = (times) => `${ms(median(times))}; the worst of 101 is ${ms(Math.max(...times))}`;
  return [
    ["A topic's first subscribe", spread(subscribes)],
    ["A revoke through the other broker", spread(revokes)],
  ];
}

/** Until all of 1,000 sockets have an event that was published after `signal`. */
async function failover({ cluster, brokers }, signal) {
  const gateway = await cluster.startGateway({ BROKER: brokers.map((it) => it.address).join(",") });
  const [victim, survivor] = gateway.log.includes(brokers[0].address)
    ? brokers
    : [...brokers].reverse();
  const clients = [];
  for (let i = 0; i < 1000; i++) {
    clients.push(await cluster.connect({ user: `u${i}`, gaps: true, topics: ["news:all"] }));
  }
  const time = await timed(async () => {
    victim.signal(signal);
    while (!clients.every((client) => client.frames.at(-1).method === "rt.event")) {
      await Promise.all([survivor.backend.publish("news:all"), sleep(20)]);
    }
  });
  await victim.kill();
  return time;
}

async function rows(postgres) {
  const table = [
    await fanOut(
      postgres,
      "1 topic × 1,000 sockets",
      { topics: 1, sockets_per_topic: 1000 },
      [256, 512, 1024, 2048],
    ),
    await fanOut(
      postgres,
      "100 topics × 100 sockets",
      { topics: 100, sockets_per_topic: 100 },
      [64, 128, 256],
    ),
  ];
  for (const [signal, how] of [
    ["SIGKILL", "killed"],
    ["SIGSTOP", "frozen"],
  ]) {
    const times = [];
    for (let round = 0; round < ROUNDS; round++) {
      times.push(await using(await twoBrokers(postgres, []), (system) => failover(system, signal)));
    }
    const worst = Math.max(...times);
    table.push([
      `1,000 sockets hear again after their broker is ${how}`,
      `${ms(worst)} at worst`,
      atMost(worst, 2000, "2 s"),
    ]);
  }
  const start = () => twoBrokers(postgres, [1]);
  const quiet = await quietDelay("belfry", { start, topics: 1, sockets_per_topic: 1, samples: 9 });
  return [
    ...table,
    ["One event to the other broker, after a quiet spell", ms(quiet.value)],
    ...(await using(await start(), crossings)),
    await eventCosts(postgres),
    ...(await using(await twoBrokers(postgres, []), socketCosts)),
  ];
}

export const BROKERS = {
  name: "Two brokers",
  async run() {
    const postgres = await new Postgres({ prefix: ON_SERVER_CPU }).start();
    return rows(postgres).finally(() => postgres.remove());
  },
};
