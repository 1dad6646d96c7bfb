// What a newcomer does: scripts/run, then the commands that it prints, pasted into a shell.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { Cluster } from "../../support/cluster.js";
import { Process, ROOT, installed } from "../../support/process.js";
import { startScript } from "../../support/run.js";

const skip = !installed("grpcurl") && "grpcurl is not installed";
const run = async (...command) => (await promisify(execFile)(command[0], command.slice(1))).stdout;

test("the commands that scripts/run prints deliver an event", { skip }, async (t) => {
  const { script, port } = await startScript(t);
  const [, listen] = await script.logged(/^ {2}(npx .*)$/m);
  const [, publish] = await script.logged(/^ {2}(\S*grpcurl .*)$/m);

  // From tests/, npx finds the copy that is installed there.
  const client = new Process(["bash", "-c", listen], {}, { cwd: join(ROOT, "tests") });
  t.after(() => client.child.stdin.end());
  await client.logged(/"subscribed":"server:status"/, 60_000);
  assert.deepEqual(JSON.parse(await run("bash", "-c", publish)), { subscribers: 1 });
  await client.logged(/"event":"hello","data":\{"text":"It works"\}/);

  const [, curl] = await script.logged(/^ {2}(curl .*)$/m);
  assert.deepEqual(JSON.parse(await run("bash", "-c", curl)), { subscribers: 1 });

  assert.equal(await script.kill("SIGINT"), 0);
  await assert.rejects(fetch(`http://127.0.0.1:${port + 1}/healthz`));
  await assert.rejects(fetch(`http://127.0.0.1:${port + 11}/healthz`));
  await assert.rejects(fetch(`http://127.0.0.1:${port + 12}/`));
});

test("reflection and health need no key", { skip }, async (t) => {
  const { broker } = await Cluster.start(t, { gateways: 0 });
  const grpcurl = (...args) => run("grpcurl", "-plaintext", ...args);
  const health = (service) =>
    grpcurl("-d", JSON.stringify({ service }), broker.address, "grpc.health.v1.Health/Check");
  assert.match(await grpcurl(broker.address, "list"), /belfry.v1.Bus\n.*grpc.health.v1.Health\n/s);
  assert.match(await grpcurl(broker.address, "describe", "belfry.v1.Bus"), /rpc PublishStream/);
  assert.match(await health(""), /"SERVING"/);
  assert.match(await health("belfry.v1.Bus"), /"SERVING"/);
  await assert.rejects(health("other"), /NotFound/);
  await assert.rejects(grpcurl("-max-time", "0.5", broker.address, "grpc.health.v1.Health/Watch"), {
    stdout: /"SERVING"/,
  });
});
