// A private PostgreSQL on loopback, and databases in it.

import { execFile } from "node:child_process";
import { createHash, createHmac, pbkdf2Sync, randomBytes } from "node:crypto";
import {
  chmodSync,
  existsSync,
  mkdtempSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { promisify } from "node:util";
import pg from "pg";
import { Process, ROOT, eventually, loopbackHost } from "./process.js";

export const DATABASE_PASSWORD =
  process.env.BELFRY_TEST_DATABASE_PASSWORD ?? `test-db-password-${randomBytes(8).toString("hex")}`;

const SCRIPT = join(ROOT, "scripts/postgres");
const TEMPLATES = process.env.BELFRY_TEST_POSTGRES_TEMPLATES;

/** The folder of the server's programs, as in scripts/postgres. */
export const POSTGRES_BIN = process.env.POSTGRES_BIN ?? "/usr/lib/postgresql/15/bin";

const run = promisify(execFile);

pg.types.setTypeParser(pg.types.builtins.INT8, Number);

/**
 * Returns variables for child processes. With them, the children's servers start from copies of one
 * empty cluster, since initdb takes a second of CPU. The files are removed when this process exits.
 */
export function shareTemplates() {
  const folder = mkdtempSync(join(tmpdir(), "belfry-templates-"));
  chmodSync(folder, 0o755);
  process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  return {
    BELFRY_TEST_POSTGRES_TEMPLATES: folder,
    BELFRY_TEST_DATABASE_PASSWORD: DATABASE_PASSWORD,
  };
}

/** Copies this release's empty cluster into `folder`, as `data`. The first caller makes it. */
async function copyTemplate(folder) {
  const template = join(TEMPLATES, encodeURIComponent(POSTGRES_BIN));
  if (!existsSync(template)) {
    const fresh = mkdtempSync(join(TEMPLATES, "new-"));
    // With -C the server prints a setting and exits, without listening.
    await run(SCRIPT, [fresh, "127.0.0.1", "15432", "-C", "port"], {
      env: { ...process.env, PGPASSWORD: DATABASE_PASSWORD },
    });
    try {
      renameSync(fresh, template);
    } catch (error) {
      // Another process may have made one meanwhile.
      if (!existsSync(template)) throw error;
    }
  }
  await run("cp", ["-a", join(template, "data"), folder]);
}

/** The password as PostgreSQL stores it for SCRAM, but with one round of hashing and not 4,096. */
function quickVerifier() {
  const salt = randomBytes(16);
  const salted = pbkdf2Sync(DATABASE_PASSWORD, salt, 1, 32, "sha256");
  const key = (name) => createHmac("sha256", salted).update(name).digest();
  const stored = createHash("sha256").update(key("Client Key")).digest("base64");
  return `SCRAM-SHA-256$1:${salt.toString("base64")}$${stored}:${key("Server Key").toString("base64")}`;
}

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
    this.#flags = flags;
    this.#command = [...prefix, SCRIPT, this.#folder, this.host, String(this.port), ...flags];
  }

  /**
   * One server for all the tests of a file. It never crashes, so it need not wait for the disk, and
   * it takes hundreds of connections, so signing in is made cheap.
   */
  static async shared() {
    const server = await new Postgres({ flags: ["-c", "fsync=off"] }).start();
    after(() => server.remove());
    const session = await server.connect();
    await session.query(`ALTER ROLE belfry PASSWORD '${quickVerifier()}'`);
    await session.end();
    return server;
  }

  /** A server that one test may stop and kill. */
  static own(t, options) {
    const server = new Postgres(options);
    t.after(() => server.remove());
    return server.start();
  }

  async start() {
    if (TEMPLATES && !existsSync(join(this.#folder, "data"))) await copyTemplate(this.#folder);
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
