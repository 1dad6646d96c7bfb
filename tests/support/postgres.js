// A private PostgreSQL on loopback, and databases in it.

import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { chmodSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { promisify } from "node:util";
import pg from "pg";
import { Process, ROOT, eventually, loopbackHost } from "./process.js";

export const DATABASE_PASSWORD = `test-db-password-${randomBytes(8).toString("hex")}`;

/** The folder of the server's programs, as in scripts/postgres. */
export const POSTGRES_BIN = process.env.POSTGRES_BIN ?? "/usr/lib/postgresql/15/bin";

const run = promisify(execFile);

pg.types.setTypeParser(pg.types.builtins.INT8, Number);

export class Postgres {
  host = loopbackHost();
  port = 15432;
  #folder = mkdtempSync(join(tmpdir(), "belfry-postgres-"));
  #command;
  #flags;
  #databases = 0;
  #clients = [];

  /** `prefix` is a command that runs the server, and `flags` are the server's own. */
  constructor({ prefix = [], flags = [] } = {}) {
    const script = join(ROOT, "scripts/postgres");
    this.#flags = flags;
    this.#command = [...prefix, script, this.#folder, this.host, String(this.port), ...flags];
  }

  /** One server for all the tests of a file. */
  static async shared() {
    const server = await new Postgres().start();
    after(() => server.remove());
    return server;
  }

  /** A server that one test may stop and kill. */
  static own(t, options) {
    const server = new Postgres(options);
    t.after(() => server.remove());
    return server.start();
  }

  async start() {
    this.server = new Process(this.#command, { PGPASSWORD: DATABASE_PASSWORD });
    await this.server.logged(/ready to accept (read.only )?connections/, 60_000);
    return this;
  }

  get address() {
    return `${this.host}:${this.port}`;
  }

  /** Copies the running server's files into `folder`, as `data`. */
  async #backUp(folder, flags = []) {
    const data = join(folder, "data");
    const options = ["--dbname", this.url("postgres"), "--checkpoint=fast", "--no-sync", ...flags];
    await run(join(POSTGRES_BIN, "pg_basebackup"), ["--pgdata", data, ...options]);
    if (process.getuid() === 0) await run("chown", ["-R", "postgres:", folder]);
  }

  /** An asynchronous standby of this server. */
  async standby(t) {
    const standby = new Postgres({ flags: this.#flags });
    t.after(() => standby.remove());
    await this.#backUp(standby.#folder, ["--write-recovery-conf"]);
    return standby.start();
  }

  /** Takes a copy of the files. The result puts it back, and must be called while it is stopped. */
  async snapshot() {
    const copy = mkdtempSync(join(this.#folder, "copy-"));
    await this.#backUp(copy);
    return () => {
      rmSync(join(this.#folder, "data"), { recursive: true });
      renameSync(join(copy, "data"), join(this.#folder, "data"));
    };
  }

  stop() {
    return this.server.kill("SIGINT");
  }

  /** The server and each of its children. */
  get pids() {
    const { pid } = this.server.child;
    const children = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8");
    return [pid, ...children.split(" ").filter(Boolean).map(Number)];
  }

  async crash() {
    this.server.signal("SIGSTOP");
    for (const pid of this.pids.slice(1)) process.kill(pid, "SIGKILL");
    await this.server.kill();
  }

  async remove() {
    await Promise.all(this.#clients.splice(0).map((client) => client.end()));
    await this.server.kill("SIGQUIT");
    rmSync(this.#folder, { recursive: true, force: true });
  }

  url(name, { address = this.address, user = "belfry" } = {}) {
    return `postgres://${user}:${DATABASE_PASSWORD}@${address}/${name}`;
  }

  /** A session, whose `rows` runs a statement. */
  async connect(url = this.url("postgres")) {
    const client = new pg.Client(url).on("error", () => {});
    await client.connect();
    this.#clients.push(client);
    client.rows = async (...query) => (await client.query(...query)).rows;
    return client;
  }

  /** An empty database. `sql` runs a statement in it, on a connection of its own. */
  async newDatabase(options = "") {
    const name = `test${++this.#databases}`;
    const once = async (url, query) => {
      const client = await this.connect(url);
      return client.rows(...query).finally(() => client.end());
    };
    await once(this.url("postgres"), [`CREATE DATABASE ${name} ${options}`]);
    const url = this.url(name);
    return { name, url, sql: (...query) => once(url, query) };
  }

  /** PgBouncer in transaction mode, with fewer connections than a broker opens. Gives its address. */
  async pooler(t, users = ["belfry"], server = this.address) {
    const [host, port] = server.split(":");
    const folder = mkdtempSync(join(tmpdir(), "belfry-pgbouncer-"));
    chmodSync(folder, 0o755);
    writeFileSync(
      join(folder, "users"),
      users.map((user) => `"${user}" "${DATABASE_PASSWORD}"\n`).join(""),
    );
    writeFileSync(
      join(folder, "ini"),
      `[databases]\n* = host=${host} port=${port}\n[pgbouncer]\n` +
        `listen_addr = ${this.host}\nlisten_port = 16432\nunix_socket_dir =\n` +
        `auth_type = scram-sha-256\nauth_file = ${folder}/users\n` +
        "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n" +
        "server_login_retry = 0\n",
    );
    const asUser = process.getuid() === 0 ? ["-u", "postgres"] : [];
    const pooler = new Process(["/usr/sbin/pgbouncer", ...asUser, join(folder, "ini")]);
    t.after(() => pooler.kill().then(() => rmSync(folder, { recursive: true })));
    await eventually(
      () => /process up/.test(pooler.log),
      () => pooler.log,
    );
    return `${this.host}:16432`;
  }
}
