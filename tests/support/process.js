// Child processes that the tests and the benchmark start, watch and end.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

export const binary = (name) => join(process.env.BELFRY_BIN ?? join(ROOT, "build/bin"), name);

/** An address of its own for a server, so that its port is still free when it comes back. */
export const loopbackHost = () => `127.${randomInt(1, 255)}.${randomInt(255)}.${randomInt(2, 255)}`;

export const installed = (program) => spawnSync(program, ["--version"]).error === undefined;

/**
 * Polls until `check` returns something true, and returns that. A check that takes long is made
 * less often, to leave the machine to the programs under test.
 */
export async function eventually(check, what, timeout = 10_000) {
  for (const deadline = Date.now() + timeout; ;) {
    const start = Date.now();
    const result = await check();
    if (result) return result;
    if (Date.now() > deadline) {
      throw new Error(`timed out waiting for ${typeof what === "function" ? what() : what}`);
    }
    await sleep(Math.min(5 + 4 * (Date.now() - start), 50));
  }
}

export const SANITIZED = process.env.BELFRY_TEST_SANITIZED === "1";

/** A sanitizer multiplies a program's memory, so there is then nothing to check. */
export function assertPeakBelow(server, mebibytes) {
  const peak = server.peakBytes() / 2 ** 20;
  if (!SANITIZED) assert.ok(peak < mebibytes, `a peak of ${peak} MiB`);
}

const running = new Set();
process.on("exit", () => running.forEach((child) => child.kill("SIGKILL")));
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

export class Process {
  /** Everything that it has written, to stdout and stderr. */
  log = "";
  ended = false;

  constructor([command, ...args], env = {}, options = {}) {
    const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("BELFRY_"));
    this.child = spawn(command, args, {
      env: { ...Object.fromEntries(inherited), ...env },
      ...options,
    });
    running.add(this.child);
    for (const stream of [this.child.stdout, this.child.stderr]) {
      stream.setEncoding("utf8").on("data", (text) => (this.log += text));
    }
    /** Resolves to the exit code, or to the name of the signal. */
    this.exit = once(this.child, "close").then(([code, signal]) => {
      running.delete(this.child);
      this.ended = true;
      return code ?? signal;
    });
  }

  logged(pattern, timeout) {
    const check = () => {
      const match = this.log.match(pattern);
      if (!match && this.ended) throw new Error(`ended without ${pattern}:\n${this.log}`);
      return match;
    };
    return eventually(check, () => `${pattern} in:\n${this.log}`, timeout);
  }

  /** After SIGSTOP it returns only once every thread has stopped. */
  signal(name) {
    if (!this.child.kill(name) || name !== "SIGSTOP") return;
    const tasks = `/proc/${this.child.pid}/task`;
    const runs = (task) => !/\) [TZ] /.test(readFileSync(`${tasks}/${task}/stat`, "utf8"));
    for (const deadline = Date.now() + 5000; Date.now() < deadline;) {
      try {
        if (!readdirSync(tasks).some(runs)) return;
      } catch {
        // A thread has ended meanwhile.
      }
    }
  }

  kill(signal = "SIGKILL") {
    this.stoppedOnPurpose = true;
    this.signal(signal);
    this.signal("SIGCONT");
    return this.exit;
  }

  #status(field) {
    const status = readFileSync(`/proc/${this.child.pid}/status`, "utf8");
    return Number(status.match(new RegExp(`${field}:\\s*(\\d+)`))[1]) * 1024;
  }

  residentBytes() {
    return this.#status("VmRSS");
  }

  peakBytes() {
    return this.#status("VmHWM");
  }

  cpuSeconds() {
    const fields = readFileSync(`/proc/${this.child.pid}/stat`, "utf8").split(") ")[1].split(" ");
    return (Number(fields[11]) + Number(fields[12])) / 100;
  }
}
