// An installation whose every part, and every path between two, can be broken and mended.

import { newAuthority } from "../support/certificates.js";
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

  /** A broker exits when another has taken over. This starts it again, as its supervisor would. */
  async revive() {
    if (!/^belfry-broker: another broker has taken over/m.test(this.process.log)) return;
    await this.kill();
    await this.start();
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

  /** Several brokers have NATS, over TLS. A lone one has a spare, which waits for its lease. */
  static async start({ brokers, gateways = 2 }) {
    const world = new World();
    await world.#startStores(brokers > 1);
    for (let i = 0; i < brokers; i++) await world.#addBroker(`broker ${i}`);
    if (brokers === 1) {
      await world.brokers[0].process.logged(/and serving/);
      await world.#addBroker("spare broker");
    }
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
    this.databaseAddress = postgres.address;
    let standby;
    const newStandby = async () => {
      await standby?.remove();
      standby = await postgres.standby({ after: (close) => this.#closers.push(close) });
      await (await standby.connect()).query("SELECT pg_wal_replay_pause()");
      return standby;
    };
    Object.assign(this.postgres, { server: postgres, url: this.database.url, newStandby });
    if (!joined) return;
    const authority = newAuthority();
    const { certFile, keyFile } = authority.issue();
    // Brokers reach it through relays, so its certificate names their address.
    const nats = new Nats({ authority, certified: "127.0.0.1" });
    this.nats = await new Part("NATS", async () => (await nats.start()).server).start();
    const tls = {
      NATS_CA_FILE: authority.certFile,
      NATS_CERT_FILE: certFile,
      NATS_KEY_FILE: keyFile,
    };
    Object.assign(this.nats, { url: nats.url, address: nats.address, tls });
    this.#closers.push(() => nats.server.kill());
  }

  async #path(target, ...ends) {
    const relay = await Relay.start({ after: (close) => this.#closers.push(close) }, target);
    for (const end of ends) end.paths.push(relay);
    return relay.address;
  }

  async #addBroker(name) {
    const settings = { ...NAMESPACES, ...this.nats?.tls };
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

  /**
   * Resolves to Stats, once every broker has all the others and every gateway is linked. It sets
   * `backend` to that of a broker which serves.
   */
  whole() {
    let all;
    const check = async () => {
      for (const broker of this.brokers) await broker.revive();
      const asked = this.brokers.map(({ process }) => process.backend.call("Stats").catch(String));
      all = await Promise.all(asked);
      const serving = all.filter((it) => !it.partial && it.gateways === this.gateways.length);
      this.backend = this.brokers[all.indexOf(serving[0])]?.process.backend;
      return serving.length === (this.nats ? all.length : 1) && serving[0];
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
