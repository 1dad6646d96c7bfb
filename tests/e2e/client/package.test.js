// What `npm pack` gives, used as another project would use it.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { startStored } from "../../support/access.js";
import { token } from "../../support/cluster.js";
import { file, scratch } from "../../support/files.js";
import { notify } from "../../support/inbox.js";
import { Postgres } from "../../support/postgres.js";
import { ROOT } from "../../support/process.js";

const WEB = join(ROOT, "gateway/web");
const run = (cwd, command, ...args) =>
  promisify(execFile)(command, args, { cwd, timeout: 60_000 }).then(
    ({ stdout }) => stdout,
    (error) => assert.fail(error.message + error.stdout),
  );

const tarball = (await run(WEB, "npm", "pack", "--silent", "--pack-destination", scratch)).trim();
file("package.json", '{"type": "module"}');
await run(scratch, "npm", "install", "--offline", "--no-audit", `./${tarball}`);

test("it works in Node, and lets the process end after close", async (t) => {
  const cluster = await startStored(t, await Postgres.own(t));
  await notify(cluster, "ada");
  symlinkSync(join(ROOT, "tests/node_modules/ws"), join(scratch, "node_modules/ws"));
  const program = file(
    "main.js",
    `import { MessageBusClient } from "belfry";
     import WebSocket from "ws";
     const bus = new MessageBusClient({ url: process.argv[2], getToken: () => process.argv[3], WebSocket });
     bus.subscribe("room:a", () => {});
     await bus.notifications.refresh();
     console.log(JSON.stringify([(await bus.members("room:a")).count, bus.notifications.unread]));
     bus.close();`,
  );
  const started = Date.now();
  assert.equal(await run(scratch, "node", program, cluster.gateway.url, await token()), "[1,1]\n");
  assert.ok(Date.now() - started < 10_000);
});

test("its declarations narrow events by name, and catch mistakes", async () => {
  const program = file(
    "main.ts",
    `import { MessageBusClient, type Payloads } from "belfry";
     const bus = new MessageBusClient<{ shipped: { order: number } }>({ getToken: async () => "" });
     const release: () => void = bus.subscribe("a", ({ event, data }) => {
       if (event === "shipped") data.order satisfies number;
       if (event === "job_run_progress") data.step satisfies number;
       // @ts-expect-error
       if (event === "file_created") data.folder_id;
     });
     bus.onUserChange(({ user, previous }) => [user, previous] satisfies (string | null)[]);
     // @ts-expect-error
     bus.publish("a", "unprefixed");
     document.querySelector("belfry-bell")!.client = bus;
     const share: Payloads["share_granted"] = bus.notifications.items[0].payload;
     share.resource_name satisfies string | null;
     bus.notifications.subscribe(({ unread }) => unread satisfies number);`,
  );
  const tsc = join(WEB, "node_modules/.bin/tsc");
  assert.equal(
    await run(
      scratch,
      tsc,
      "--strict",
      "--noEmit",
      "--module",
      "nodenext",
      "--lib",
      "es2022",
      program,
    ),
    "",
  );
});
