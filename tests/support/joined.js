// The suite's second run. Gateways link to the broker that a test starts, as ever, but it has two
// siblings: backends publish through one, and make their other calls to the other. Watchers
// stay with the sockets.

import assert from "node:assert/strict";
import { after } from "node:test";
import { event } from "./backend.js";
import { Nats } from "./nats.js";
import { Postgres } from "./postgres.js";

export const JOINED = process.env.BELFRY_TEST_JOINED === "1";

/** The options of a test that is about a broker which works alone. */
export const ALONE = { skip: JOINED && "it is about a single broker" };

const [postgres, nats] = JOINED ? await Promise.all([Postgres.shared(), new Nats().start()]) : [];
if (JOINED) after(() => nats.server.kill());

/** Checks a reply's count. Without a report, another broker's sockets count as one for each topic. */
export function assertOffered({ subscribers, partial = false }, count, topics = 1) {
  assert.deepEqual(
    { subscribers, partial },
    { subscribers: JOINED ? Math.min(count, topics) : count, partial: JOINED },
  );
}

export class Siblings {
  #cluster;
  #settings;
  #watched;

  constructor(cluster) {
    this.#cluster = cluster;
  }

  /** Starts them, or again if `settings` are new. Returns what joins another broker to them. */
  async start(settings) {
    const joining = {
      DATABASE_URL: settings.DATABASE_URL ?? (await postgres.newDatabase()).url,
      NATS_URL: nats.url,
    };
    const own = { ...settings, ...joining, LISTEN: `${this.#cluster.host}:0` };
    const key = JSON.stringify(Object.entries(own).sort());
    if (key !== this.#settings) {
      this.#settings = key;
      await Promise.all([this.publisher?.kill("SIGTERM"), this.revoker?.kill("SIGTERM")]);
      this.publisher = await this.#cluster.addBroker(own);
      this.revoker = await this.#cluster.addBroker(own);
    }
    this.#watched = undefined;
    return joining;
  }

  async restartPublisher() {
    const own = Object.fromEntries(JSON.parse(this.#settings));
    this.publisher = await this.#cluster.addBroker({ ...own, LISTEN: this.publisher.address });
  }

  route = (path) => {
    if (/\.Link\/|\/Watch/.test(path)) return this.#cluster.broker.address;
    return (/\/(Publish|Notify)/.test(path) ? this.publisher : this.revoker).address;
  };

  /** Resolves once the gateways' broker has had all that the siblings have sent it. */
  async flush() {
    await (this.#watched ??= this.#cluster.broker.backend.watch(["job:flush"]).catch(() => {}));
    for (const { backend } of [this.publisher, this.revoker]) {
      await backend.call("Publish", { ...event("job:flush"), report: true });
    }
  }
}
