// The docs' commands and tables, checked against the real programs.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { CHART, chart } from "../../bench/chart.js";
import { startStored } from "../../support/access.js";
import { backendPaths } from "../../support/backend.js";
import { API_KEY } from "../../support/cluster.js";
import { Postgres } from "../../support/postgres.js";
import { Process, ROOT, binary, installed } from "../../support/process.js";

const read = (page) => readFileSync(join(ROOT, "docs", page), "utf8");
const skip = !installed("grpcurl") && "grpcurl is not installed";

test("docs/grpc.md has a line for each call, and each gives what it says", { skip }, async (t) => {
  const cluster = await startStored(t, await Postgres.own(t), {
    broker: { HTTP_LISTEN: "127.0.0.1:0" },
  });
  const client = await cluster.connect({ user: "demo", topics: ["server:status"] });
  const variables = {
    BROKER: cluster.broker.address,
    HTTP: `http://${(await cluster.broker.logged(/listening on (\S+) \(HTTP_LISTEN\)/))[1]}`,
    AUTH: `authorization: Bearer ${API_KEY}`,
    CONNECTION: await client.id(),
    ...Object.fromEntries(
      [...read("grpc.md").matchAll(/^(DRIVE|FOLDER)=(.*)/gm)].map((match) => match.slice(1)),
    ),
  };
  const script = [...read("grpc.md").matchAll(/```sh\n(.*?)```/gs)]
    .map(([, block]) => block)
    .join("");
  for (const path of backendPaths()) assert.ok(script.includes(`${path.slice(1)}\n`), path);

  for (const [, command, output] of script.matchAll(/^([^#\n].*)\n(?:# (.*))?/gm)) {
    const program = new Process(["bash", "-c", `exec ${command}`], variables);
    if (command.endsWith("/Watch")) {
      await program.logged(/\}/);
      await program.kill();
    } else {
      assert.equal(await program.exit, 0, `${command}\n${program.log}`);
    }
    if (output) assert.deepEqual(JSON.parse(program.log), JSON.parse(output), command);
  }
  assert.equal((await client.closed()).code, 4003);
});

test("docs/settings.md has what --help says, for every setting", () => {
  execFileSync(join(ROOT, "scripts/settings"), ["--check"], { stdio: "pipe" });
  const help = ["broker", "gateway"]
    .map((name) => execFileSync(binary(`belfry-${name}`), ["--help"]))
    .join("");
  const listed = [...help.matchAll(/^ {2}(?:--\w+ or )?BELFRY_(\w+)/gm)].map(([, name]) => name);
  assert.deepEqual(read("settings.md").match(/(?<=^\| `)[A-Z_]+/gm), listed);
});

test("the chart in docs/performance.md shows its table", () => {
  assert.equal(readFileSync(CHART, "utf8"), chart());
});

/** The anchors that GitHub gives to the headings of a page. */
const anchors = (path) =>
  readFileSync(path, "utf8")
    .replaceAll(/```.*?```/gs, "")
    .match(/(?<=^#+ ).*/gm)
    .map((heading) =>
      heading
        .toLowerCase()
        .replaceAll(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );

test("every link in the manual leads to a file, and to a heading in it", () => {
  const docs = readdirSync(join(ROOT, "docs")).filter((name) => name.endsWith(".md"));
  for (const page of ["README.md", "tests/bench/README.md", ...docs.map((it) => `docs/${it}`)]) {
    const path = join(ROOT, page);
    const links = readFileSync(path, "utf8").matchAll(/\]\((?!https?:)([^)#]*)#?(.*?)\)/g);
    for (const [link, file, anchor] of links) {
      const target = file ? join(dirname(path), file) : path;
      assert.ok(existsSync(target), `${page}: ${link}`);
      if (anchor) assert.ok(anchors(target).includes(anchor), `${page}: ${link}`);
    }
  }
});
