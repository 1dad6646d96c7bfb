// scripts/run, on ports and data of its own.

import { randomInt } from "node:crypto";
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Process, ROOT } from "./process.js";

/** The broker is on `port`, and the gateway 10 above it. */
export async function startScript(t) {
  const data = mkdtempSync(join(tmpdir(), "belfry-test-"));
  const port = randomInt(20_000, 30_000);
  const script = new Process([join(ROOT, "scripts/run")], {
    BELFRY_DATA_DIR: data,
    BELFRY_BROKER_PORT: port,
    BELFRY_GATEWAY_PORT: port + 10,
  });
  t.after(async () => {
    await script.kill("SIGTERM");
    rmSync(realpathSync(join(data, "postgres")), { recursive: true });
    rmSync(data, { recursive: true });
  });
  await script.logged(/Belfry is running/, 600_000);
  return { script, port };
}
