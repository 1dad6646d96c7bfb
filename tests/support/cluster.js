// Real brokers and gateways on loopback.

import assert from "node:assert/strict";
import { SignJWT } from "jose";
import { Backend } from "./backend.js";
import { Client } from "./client.js";
import { JOINED, Siblings } from "./joined.js";
import { Process, binary, eventually, loopbackHost } from "./process.js";

export const API_KEY = "test-api-key";
export const GATEWAY_KEY = "test-gateway-key";
export const JWT_SECRET = "a-test-secret-of-at-least-32-bytes";

export function token(claims = {}, { secret = JWT_SECRET, header = {} } = {}) {
  const now = Math.floor(Date.now() / 1000);
  return new SignJWT({ sub: "ada", iat: now, exp: now + 3600, ...claims })
    .setProtectedHeader({ alg: "HS256", ...header })
    .sign(Buffer.from(secret));
}

export const variables = (settings) =>
  Object.fromEntries(Object.entries(settings).map(([name, value]) => [`BELFRY_${name}`, value]));

/** Checks that a program refuses to run with these settings, and returns its log. */
export async function failedStart(name, settings, flags = []) {
  const address = "127.0.0.1:0";
  const base = { API_KEYS: API_KEY, GATEWAY_KEY, LISTEN: address, ADMIN_LISTEN: address };
  const program = new Process(
    [binary(`belfry-${name}`), ...flags],
    variables({ ...base, ...settings }),
  );
  await eventually(() => program.ended, `${name} to refuse ${JSON.stringify(settings)}`).finally(
    () => program.kill(),
  );
  assert.equal(await program.exit, 1);
  return program.log;
}

export class Cluster {
  gateways = [];
  #processes = [];
  #closers = [];
  #prefix;
  host = loopbackHost();

  /** `prefix` is a command that runs each program. With `alone`, its broker never has siblings. */
  constructor({ prefix = [], alone = false } = {}) {
    this.#prefix = prefix;
    if (JOINED && !alone) this.siblings = new Siblings(this);
  }

  /** A broker and `gateways` gateways, which are stopped and checked when the test ends. */
  static async start(t, { broker = {}, gateway = {}, gateways = 1 } = {}) {
    const cluster = new Cluster();
    t.after(() => cluster.stop());
    await cluster.startBroker(broker);
    for (let i = 0; i < gateways; i++) await cluster.startGateway(gateway);
    return cluster;
  }

  get gateway() {
    return this.gateways[0];
  }

  /** The broker that backends publish through, which also does the leader's work. */
  get publisher() {
    return this.siblings?.publisher ?? this.broker;
  }

  /** The broker that the gateways link to, and its siblings if it has any. */
  get allBrokers() {
    return [this.broker, this.siblings?.publisher, this.siblings?.revoker].filter(Boolean);
  }

  restartPublisher() {
    return this.siblings?.restartPublisher() ?? this.startBroker();
  }

  async #start(name, settings) {
    const defaults = {
      LISTEN: `${this.host}:0`,
      ADMIN_LISTEN: `${this.host}:0`,
      GATEWAY_KEY,
      LOG_FORMAT: "text",
    };
    const server = new Process(
      [...this.#prefix, binary(name)],
      variables({ ...defaults, ...settings }),
    );
    this.#processes.unshift(server);
    server.address = (await server.logged(/listening on (\S+) \(LISTEN\)/))[1];
    server.admin = `http://${(await server.logged(/listening on (\S+) \(ADMIN_LISTEN\)/))[1]}`;
    return server;
  }

  /** Called again, it starts the broker where the last one was, with its settings. */
  async startBroker(settings = {}, { ready = true } = {}) {
    this.brokerSettings = { API_KEYS: API_KEY, ...this.brokerSettings, ...settings };
    Object.assign(this.brokerSettings, await this.siblings?.start(this.brokerSettings));
    this.broker = await this.addBroker(this.brokerSettings, { ready });
    this.brokerSettings.LISTEN = this.broker.address;
    this.backend = this.newBackend();
    return this.broker;
  }

  /** One more broker, which has a `backend` of its own. */
  async addBroker(settings, { ready = true } = {}) {
    const broker = await this.#start("belfry-broker", { API_KEYS: API_KEY, ...settings });
    broker.backend = new Backend(broker.address, API_KEY);
    this.onStop(() => broker.backend.close());
    if (ready) {
      await eventually(
        async () => (await fetch(`${broker.admin}/readyz`)).ok,
        () => broker.log,
      );
    }
    return broker;
  }

  newBackend(key = API_KEY) {
    const backend = new Backend(this.siblings?.route ?? this.broker.address, key);
    this.onStop(() => backend.close());
    return backend;
  }

  async startGateway(settings = {}, { linked = true } = {}) {
    const gateway = await this.#start("belfry-gateway", {
      BROKER: this.broker?.address,
      JWT_SECRET,
      ADMIN_ROLES: "admin",
      JWT_TENANT_CLAIM: "tenants",
      THREADS: 2,
      DRAIN_DELAY_SECONDS: 0,
      DRAIN_SECONDS: 0,
      ...settings,
    });
    gateway.url = `http://${gateway.address}`;
    this.gateways.push(gateway);
    if (linked) await eventually(async () => (await fetch(`${gateway.admin}/readyz`)).ok, "a link");
    return gateway;
  }

  /** An open socket. It signs in as an admin, with a Bearer token, unless told otherwise. */
  async connect({ user = "ada", claims, gateway = this.gateway, topics = [], ...options } = {}) {
    if (!options.protocols && !options.headers?.authorization) {
      const bearer = await token({ sub: user, role: "admin", ...claims });
      options.headers = { authorization: `Bearer ${bearer}`, ...options.headers };
    }
    const client = await Client.open(gateway.address, options);
    this.onStop(() => client.ws.terminate());
    client.beforeSync = () => this.siblings?.flush();
    for (const topic of topics) await client.subscribe(topic);
    return client;
  }

  async connectGuest(options) {
    const { subprotocol } = await this.backend.call("MintTicket", { guest: true });
    return this.connect({ ...options, protocols: [subprotocol] });
  }

  /** A link on which the test plays a gateway with one worker. */
  fakeGateway(items) {
    const link = this.newBackend(GATEWAY_KEY).stream("Link.Connect");
    const hello = {
      protocol: 1,
      features: ["joined", "sessions"],
      boot_id: 1,
      window: 1 << 20,
      max_connections_per_user: 9,
      workers: 1,
    };
    link.write({ items: [{ hello }, ...items] });
    return link;
  }

  /** Waits until Stats has these values. */
  async expectStats(expected, timeout) {
    let stats;
    await eventually(
      async () => {
        stats = await this.backend.call("Stats");
        return Object.entries(expected).every(([name, value]) => stats[name] === value);
      },
      () => `${JSON.stringify(expected)}, not ${JSON.stringify(stats)}`,
      timeout,
    );
  }

  /** Of every program that it has started, the oldest first. */
  get logs() {
    return this.#processes
      .map(({ log }) => log)
      .reverse()
      .join("\n");
  }

  onStop(close) {
    this.#closers.push(close);
  }

  /** Also checks that no program crashed, that each exits cleanly, and that no log has a secret. */
  async stop() {
    for (const close of this.#closers.splice(0)) await close();
    const servers = this.#processes.splice(0);
    const exits = [];
    for (const server of servers)
      exits.push(server.stoppedOnPurpose ? 0 : await server.kill("SIGTERM"));
    servers.forEach((server, i) => {
      assert.equal(exits[i], 0, server.log);
      assert.doesNotMatch(
        server.log,
        /test-api-key|test-gateway-key|a-test-secret|test-db|test-authorizer|test-moderator|test-nats|eyJ|oxi\.ticket/,
      );
    });
  }
}
