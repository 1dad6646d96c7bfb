// A private NATS server on loopback.

import { randomBytes } from "node:crypto";
import { file } from "./files.js";
import { Process, eventually, loopbackHost } from "./process.js";

export const NATS_PASSWORD = `test-nats-${randomBytes(8).toString("hex")}`;

export class Nats {
  host = loopbackHost();
  address = `${this.host}:14222`;
  url = `nats://belfry:${NATS_PASSWORD}@${this.address}`;

  /**
   * `config` is more of the server's own, and `prefix` a command that runs it. Unless it is `open`,
   * it wants the password in `url`. With an `authority` it has TLS, with a certificate for
   * `certified`, and wants one from clients.
   */
  constructor({ config = "", prefix = [], open = false, authority, certified = this.host } = {}) {
    this.prefix = prefix;
    this.config = `${config}\n`;
    if (!open) this.config += `authorization { user: belfry, password: "${NATS_PASSWORD}" }\n`;
    if (!authority) return;
    const { certFile, keyFile } = authority.issue({ address: certified });
    this.config += `tls { cert_file: "${certFile}", key_file: "${keyFile}",
                          ca_file: "${authority.certFile}", verify: true }\n`;
  }

  static own(t, options) {
    const nats = new Nats(options);
    t.after(() => nats.server.kill());
    return nats.start();
  }

  /** Nodes that route to each other. */
  static async cluster(t, size) {
    const nodes = Array.from({ length: size }, () => new Nats());
    const routes = JSON.stringify(nodes.map(({ host }) => `nats://${host}:16222`));
    for (const node of nodes) {
      node.config += `cluster { name: test, listen: "${node.host}:16222", routes: ${routes} }`;
      t.after(() => node.server.kill());
      await node.start();
    }
    const routed = async (node) => (await node.monitor("routez")).num_routes === size - 1;
    for (const node of nodes) await eventually(() => routed(node), "NATS's routes");
    return nodes;
  }

  async start() {
    const listen = `listen: "${this.address}"\nhttp: "${this.host}:18222"\n`;
    const config = file(`nats-${this.host}.conf`, listen + this.config);
    this.server = new Process([...this.prefix, "nats-server", "-c", config]);
    await this.server.logged(/Server is ready/);
    return this;
  }

  async monitor(page) {
    return (await fetch(`http://${this.host}:18222/${page}`)).json();
  }
}
