// What a moderator adds to a client's publication.

import { Moderator } from "../support/hooks.js";
import { SettingFile } from "../support/setting-files.js";
import { range } from "../support/traffic.js";
import { median, ms, timed, using } from "./measure.js";
import { belfry } from "./systems.js";

const UNLIMITED = { MAX_REQUESTS_PER_SECOND: 100_000, MAX_PUBLISH_BYTES_PER_SECOND: 100 << 20 };
const SPACES = [
  { name: "open", gate: "signed_in", client_publish: true },
  { name: "chat", gate: "signed_in", client_publish: true, moderate: true },
];

/** The median time of a lone publication, and the broker's CPU for one among 1,000 at once. */
async function publishing({ cluster, processes: [broker] }, namespace, bytes, rounds) {
  const topic = (i) => `${namespace}:${bytes}-${i}`;
  const clients = await Promise.all(
    range(200, (i) => cluster.connect({ user: `u${i}`, topics: [topic(i)] })),
  );
  const data = "x".repeat(bytes);
  const say = (i) =>
    clients[i].call("rt.publish", {
      topic: topic(i),
      event: "client-say",
      data,
      exclude_self: true,
    });
  const alone = [];
  for (let i = 0; i < 199; i++) alone.push(await timed(() => say(i)));
  const before = broker.cpuSeconds();
  for (let round = 0; round < rounds; round++) await Promise.all(range(1000, (i) => say(i % 200)));
  const micros = ((broker.cpuSeconds() - before) * 1000) / rounds;
  for (const client of clients) client.ws.terminate();
  return `${ms(median(alone))}, ${micros.toFixed(0)} µs`;
}

export const MODERATION = {
  name: "Moderation",
  async run() {
    const rows = [];
    for (const transport of ["none", "http", "grpc"]) {
      const closers = [];
      const test = { after: (close) => closers.push(close) };
      const moderator = await Moderator.start(test, transport === "grpc" ? "grpc" : "http");
      moderator.hook = async () => void (moderator.batches.length = moderator.bodies.length = 0);
      const settings = { ...new SettingFile("namespaces", SPACES).settings, ...moderator.settings };
      await using(
        await belfry({ brokerSettings: settings, settings: UNLIMITED }),
        async (system) => {
          const namespace = transport === "none" ? "open" : "chat";
          const small = await publishing(system, namespace, 200, 50);
          const large = await publishing(system, namespace, 20_000, 5);
          rows.push([`Moderator: ${transport}; 200 bytes and 20 KB`, `${small}; ${large}`]);
        },
      ).finally(() => Promise.all(closers.map((close) => close())));
    }
    return rows;
  },
};
