// The .deb and `cmake --install`, run from outside the checkout.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, readdirSync, realpathSync } from "node:fs";
import { basename, join } from "node:path";
import { test } from "node:test";
import loader from "@grpc/proto-loader";
import { startStored } from "../../support/access.js";
import { scratch } from "../../support/files.js";
import { Postgres } from "../../support/postgres.js";
import { ROOT } from "../../support/process.js";

const run = (command, ...words) =>
  execFileSync(command, words, { encoding: "utf8", stdio: "pipe" });
const postgres = await Postgres.shared();

async function expectWorking(t, prefix) {
  const protos = readdirSync(join(ROOT, "proto/belfry/v1")).map((name) => `belfry/v1/${name}`);
  assert.ok(loader.loadSync(protos, { includeDirs: [join(prefix, "include")] })["belfry.v1.Bus"]);
  process.env.BELFRY_BIN = join(prefix, "bin");
  const cluster = await startStored(t, postgres).finally(() => delete process.env.BELFRY_BIN);
  const client = await cluster.connect({ topics: ["job:a"] });
  await cluster.backend.publish("job:a");
  await client.awaitEvents(1);
  assert.match(await (await fetch(`${cluster.gateway.url}/belfry.js`)).text(), /MessageBusClient/);
  return cluster;
}

test("cmake --install stays inside its prefix, and what it installs works", async (t) => {
  const prefix = join(scratch, "prefix");
  const lines = run("cmake", "--install", join(ROOT, "build"), "--prefix", prefix).match(
    /Installing: .*/g,
  );
  assert.ok(lines.every((line) => line.includes(prefix)));
  await expectWorking(t, prefix);
});

test("the .deb names each library's package, has units, and works", async (t) => {
  run(join(ROOT, "scripts/package"), scratch);
  const deb = join(
    scratch,
    readdirSync(scratch).find((name) => name.endsWith(".deb")),
  );
  const root = join(scratch, "deb");
  run("dpkg-deb", "-x", deb, root);
  const version = run("dpkg-deb", "-f", deb, "Version").trim();
  const depends = run("dpkg-deb", "-f", deb, "Depends").split(/[ ,\n]/);
  assert.ok(!depends.some((name) => name.endsWith("-dev")));
  for (const name of ["belfry-broker", "belfry-gateway"]) {
    const unit = readFileSync(join(root, `lib/systemd/system/${name}.service`), "utf8");
    const program = join(root, unit.match(/ExecStart=(.*)/)[1]);
    assert.ok(existsSync(join(root, unit.match(/file:\/\/(.*)/)[1])));
    assert.equal(run(program, "--version"), `${name} ${version}\n`);
    const found = run("ldd", program);
    const needed = [...run("objdump", "-p", program).matchAll(/NEEDED +(lib.*)/g)];
    const libraries = needed.map(([, library]) =>
      basename(realpathSync(found.split(`${library} => `)[1].split(" ")[0])),
    );
    const owners = run("dpkg", "-S", ...libraries.map((library) => `*/${library}`)).split("\n");
    for (const library of libraries) {
      const [owner] = owners.find((line) => line.endsWith(`/${library}`)).split(":");
      const names = [owner, run("dpkg-query", "-Wf", "${Provides}", owner)];
      assert.ok(
        names.some((it) => depends.includes(it)),
        `${library} is in ${owner}`,
      );
    }
  }
  for (const path of ["helm/belfry/Chart.yaml", "compose.yaml"]) {
    assert.match(
      readFileSync(join(ROOT, "deploy", path), "utf8"),
      RegExp(`(appVersion: |belfry:)${version}\n`),
    );
  }
  await expectWorking(t, join(root, "usr"));
});
