// Joined brokers, each with a gateway of its own, and paths that a test can break.

import assert from "node:assert/strict";
import { Cluster } from "./cluster.js";
import { NAMESPACES } from "./files.js";
import { expectMetric } from "./metrics.js";
import { Nats } from "./nats.js";
import { eventually } from "./process.js";
import { Relay } from "./relay.js";

export class Fleet extends Cluster {
  brokers = [];

  /**
   * Without `nats`, it has a server of its own. With `relays`, each broker's `natsPath` and
   * `databasePath` can be cut. Each `gateway` links to its broker alone, unless `pinned` is false.
   * Unless they are `joined`, the brokers have no NATS_URL.
   */
  static async start(
    t,
    postgres,
    { size = 3, pinned = true, settings, gateway, relays, nats, joined = true } = {},
  ) {
    const fleet = new Fleet({ alone: true });
    // The test's later hooks would not run if the fleet's checks failed.
    const closers = [];
    const scope = { after: (close) => closers.push(close) };
    t.after(() => fleet.stop().finally(() => Promise.all(closers.map((close) => close()))));
    const database = await postgres.newDatabase();
    Object.assign(fleet, { database, nats: nats ?? (await Nats.own(scope)) });
    fleet.settings = {
      ...NAMESPACES,
      DATABASE_URL: database.url,
      NATS_URL: joined ? fleet.nats.url : "",
      ...settings,
    };
    for (let i = 0; i < size; i++) {
      const paths = {};
      const own = {};
      if (relays) {
        paths.natsPath = await Relay.start(scope, fleet.nats.address);
        paths.databasePath = await Relay.start(scope, `${postgres.host}:${postgres.port}`);
        own.NATS_URL = fleet.settings.NATS_URL.replace(fleet.nats.address, paths.natsPath.address);
        own.DATABASE_URL = postgres.url(database.name, paths.databasePath);
      }
      const broker = Object.assign(await fleet.join(own), paths);
      if (pinned) broker.gateway = await fleet.startGateway({ BROKER: broker.address, ...gateway });
    }
    return fleet;
  }

  async join(settings, options) {
    const broker = await this.addBroker({ ...this.settings, ...settings }, options);
    this.brokers.push(broker);
    this.backend ??= broker.backend;
    return broker;
  }

  /** A gateway's log follows its readiness, and `brokerOf` reads the log. */
  async startGateway(settings, { linked = true } = {}) {
    const gateway = await super.startGateway(settings, { linked });
    if (linked) await gateway.logged(/linked to the broker/);
    return gateway;
  }

  get addresses() {
    return this.brokers.map(({ address }) => address).join(",");
  }

  /** The broker that a gateway last linked to. */
  brokerOf(gateway) {
    const address = [...gateway.log.matchAll(/linked to the broker at (\S+)/g)].at(-1)[1];
    return this.brokers.findLast((broker) => broker.address === address);
  }

  /** Waits until every broker that runs has a session with every other. */
  async settled() {
    const running = this.brokers.filter(({ ended }) => !ended);
    for (const broker of running) {
      await expectMetric(broker, 'belfry_broker_peers{state="reachable"}', running.length - 1);
      await eventually(async () => !(await broker.backend.call("Stats")).partial, "whole Stats");
    }
  }
}

/**
 * Checks a socket's history of a Source's one topic, of which `count` events were acknowledged:
 * none is repeated or out of order, and a gap stands wherever some are missing.
 */
export async function assertNoSilentLoss(client, topic, count) {
  const unexplained = () => {
    let [next, excused] = [0, false];
    for (const { method, params } of client.frames) {
      if (params?.topic !== topic) continue;
      if (method === "rt.gap") excused = true;
      if (method !== "rt.event") continue;
      assert.ok(params.data.n >= next, `${params.data.n} came after ${next - 1}`);
      assert.ok(params.data.n === next || excused, `${next} was skipped in silence`);
      [next, excused] = [params.data.n + 1, false];
    }
    return next < count && !excused;
  };
  await eventually(() => !unexplained(), "the last events, or a gap", 15_000);
}
