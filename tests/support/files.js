// Scratch files, removed when the test file ends.

import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export const scratch = mkdtempSync(join(tmpdir(), "belfry-test-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

export function file(name, contents) {
  writeFileSync(join(scratch, name), contents);
  return join(scratch, name);
}

/** Broker settings with one namespace for each gate, and a few variations. */
export const NAMESPACES = {
  NAMESPACES_FILE: file(
    "namespaces.json",
    JSON.stringify({
      namespaces: [
        { name: "room", gate: "signed_in", client_publish: true, presence: true },
        { name: "chat", gate: "signed_in", client_publish: true },
        { name: "news", gate: "signed_in" },
        { name: "lobby", gate: "public", client_publish: true, presence: true },
        { name: "own", gate: "identity", client_publish: true },
        { name: "ops", gate: "admin" },
        { name: "doc", gate: "resource", client_publish: true, presence: true },
        { name: "org", gate: "tenant", client_publish: true },
        { name: "team", gate: "tenant", presence: true },
      ],
    }),
  ),
};
