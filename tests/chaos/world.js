// An installation whose every part, and every path between two, can be broken and mended.

import { Cluster } from "../support/cluster.js";
import { NAMESPACES } from "../support/files.js";
import { Nats } from "../support/nats.js";
import { Postgres } from "../support/postgres.js";
import { eventually } from "../support/process.js";
import { Relay } from "../support/relay.js";

/** A program that is started again, at the same address, after it has been killed. */
class Part {
  /** Those that it is cut off by. */
  paths = [];

  constructor(name, start) {
    Object.assign(this, { name, launch: start });
  }

  async start() {
    this.process = await this.launch(this.process?.address);
    return this;
  }

  kill() {
    return this.process.kill();
  }

  signal(name) {
    this.process.signal(name);
  }
}

export class World {
  cluster = new Cluster({ alone: true });
  brokers = [];
  gateways = [];
  #closers = [];

  /** With more than one broker, it has NATS. */
  static async start({ brokers, gateways = 2 }) {
    const world = new World();
    await world.#startStores(brokers > 1);
    for (let i = 0; i < brokers; i++) await world.#addBroker(`broker ${i}`);
    for (let i = 0; i < gateways; i++) await world.#addGateway(`gateway ${i}`);
    await world.whole();
    return world;
  }

  get parts() {
    return [...this.brokers, ...this.gateways, this.postgres, this.nats].filter(Boolean);
  }

  async #startStores(joined) {
    const postgres = new Postgres({ flags: ["-c", "max_connections=300"] });
    this.postgres = await new Part(
      "PostgreSQL",
      async () => (await postgres.start()).server,
    ).start();
    this.postgres.kill = () => postgres.crash();
    this.postgres.signal = (name) => {
      // While the server is stopped, none of its children can be reaped.
      postgres.server.signal("SIGSTOP");
      for (const pid of postgres.pids.slice(1)) process.kill(pid, name);
      postgres.server.signal(name);
    };
    this.#closers.push(() => postgres.remove());
    this.database = await postgres.newDatabase();
    this.databaseAddress = `${postgres.host}:${postgres.port}`;
    if (!joined) return;
    const nats = new Nats();
    this.nats = await new Part("NATS", async () => (await nats.start()).server).start();
    Object.assign(this.nats, { url: nats.url, address: nats.address });
    this.#closers.push(() => nats.server.kill());
  }

  async #path(target, ...ends) {
    const relay = await Relay.start({ after: (close) => this.#closers.push(close) }, target);
    for (const end of ends) end.paths.push(relay);
    return relay.address;
  }

  async #addBroker(name) {
    const settings = { ...NAMESPACES };
    const broker = new Part(name, (LISTEN = `${this.cluster.host}:0`) =>
      this.cluster.addBroker({ ...settings, LISTEN }, { ready: false }),
    );
    const through = async (url, address, store) =>
      url.replace(address, await this.#path(address, broker, store));
    settings.DATABASE_URL = await through(this.database.url, this.databaseAddress, this.postgres);
    if (this.nats) settings.NATS_URL = await through(this.nats.url, this.nats.address, this.nats);
    this.brokers.push(await broker.start());
  }

  async #addGateway(name) {
    const targets = [];
    const gateway = new Part(name, (LISTEN = `${this.cluster.host}:0`) =>
      this.cluster.startGateway(
        { BROKER: targets.join(","), LISTEN, MAILBOX_BYTES: 131_072 },
        { linked: false },
      ),
    );
    for (const broker of this.brokers) {
      targets.push(await this.#path(broker.process.address, gateway, broker));
    }
    this.gateways.push(await gateway.start());
  }

  /** Resolves to Stats, once every broker has all the others and every gateway is linked. */
  whole() {
    let all;
    const check = async () => {
      const asked = this.brokers.map(({ process }) => process.backend.call("Stats").catch(String));
      all = await Promise.all(asked);
      return all.every((it) => !it.partial && it.gateways === this.gateways.length) && all[0];
    };
    return eventually(check, () => `the installation to be whole: ${JSON.stringify(all)}`, 40_000);
  }

  async stop() {
    try {
      await this.cluster.stop();
    } finally {
      for (const close of this.#closers.reverse()) await close();
    }
  }
}
