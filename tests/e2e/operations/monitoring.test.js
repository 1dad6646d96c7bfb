// Metrics, logs, and the dashboard and rules that are built on them.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { accessOf, startStored } from "../../support/access.js";
import { event } from "../../support/backend.js";
import { newAuthority } from "../../support/certificates.js";
import { Cluster, GATEWAY_KEY, variables } from "../../support/cluster.js";
import { file } from "../../support/files.js";
import { ALONE } from "../../support/joined.js";
import { expectMetric, exposition, metric } from "../../support/metrics.js";
import { Nats } from "../../support/nats.js";
import { Postgres } from "../../support/postgres.js";
import { Process, ROOT, binary } from "../../support/process.js";
import { range } from "../../support/traffic.js";

const postgres = await Postgres.shared();
const read = (path) => readFileSync(join(ROOT, path), "utf8");
const promtool = (words, input) => execFileSync("promtool", words, { input, stdio: "pipe" });

test("the metrics count what happens", ALONE, async (t) => {
  const cluster = await startStored(t, postgres, { gateway: { MAILBOX_BYTES: 65_536 } });
  const { broker, gateway } = cluster;
  // The first cleanup reports its start, its progress and its end.
  await expectMetric(broker, "belfry_broker_publications_total", 3);
  const folder = await accessOf(cluster).put({ owner: "ada" });
  const clients = await Promise.all(
    range(3, () => cluster.connect({ gaps: true, topics: [folder] })),
  );
  for (let i = 0; i < 5; i++) await cluster.backend.publish(folder);
  await assert.rejects(cluster.backend.publish("nope"));
  await clients[0].awaitEvents(5);
  await clients[0].close();
  await clients[1].close();
  const some = (count) => count > 0;
  for (const [server, series, wanted] of [
    [gateway, "belfry_gateway_connections", 1],
    [gateway, "belfry_gateway_deliveries_total", 15],
    [gateway, 'belfry_gateway_closes_total{reason="client_closed"}', 2],
    [gateway, "belfry_gateway_publish_to_send_seconds_sum", (sum) => sum > 0 && sum < 5],
    [gateway, "belfry_gateway_linked", 1],
    [broker, "belfry_broker_publications_total", 3 + 5],
    [broker, "belfry_broker_subscriptions", 1],
    [broker, 'belfry_broker_calls_total{code="OK",method="belfry.v1.Bus.Publish"}', 5],
    [
      broker,
      'belfry_broker_calls_total{code="INVALID_ARGUMENT",method="belfry.v1.Bus.Publish"}',
      1,
    ],
    [broker, 'belfry_broker_gate_seconds_count{outcome="ok"}', some],
    [broker, 'belfry_broker_database_seconds_count{outcome="ok"}', some],
  ]) {
    await expectMetric(server, series, wanted);
  }

  const publications = range(50, () => event(folder, "x".repeat(60_000)));
  const flood = async () => {
    for (let i = 0; i < 6; i++) await cluster.backend.call("PublishBatch", { publications });
  };
  clients[2].ws.pause();
  await flood();
  await expectMetric(gateway, "belfry_gateway_drops_total", some);
  clients[2].ws.resume();
  await clients[2].sync();
  const gaps = await clients[2].awaitPushed("rt.gap");
  await expectMetric(gateway, "belfry_gateway_gaps_total", gaps.length);
  assert.equal(await metric(gateway, "belfry_gateway_drops_total"), 305 - clients[2].events.length);

  gateway.signal("SIGSTOP");
  await flood();
  await expectMetric(broker, "belfry_broker_stalled_gateways", 1);
  await expectMetric(broker, "belfry_broker_link_backlog_bytes", some);
  await expectMetric(broker, "belfry_broker_stalls_total", 1);
  gateway.signal("SIGCONT");
});

test("promtool accepts them, no label is a client's, and whatever names a metric is right", async (t) => {
  const broker = { NATS_URL: (await Nats.own(t)).url };
  const cluster = await startStored(t, postgres, { broker });
  await cluster.startGateway(newAuthority().issue().settings);
  await cluster.connect({ user: "marker", topics: ["room:marker"] });
  await fetch(`${cluster.gateway.url}/marker`);
  const texts = await Promise.all([cluster.broker, ...cluster.gateways].map(exposition));
  for (const text of texts) promtool(["check", "metrics"], text);
  const all = texts.join("");
  assert.doesNotMatch(all, /marker/);

  const dashboard = read("deploy/monitoring/dashboard.json");
  const rules = JSON.parse(dashboard)
    .panels.flatMap(({ targets }) => targets)
    .map(({ expr }, i) => ({
      record: `panel${i}`,
      expr: expr.replaceAll("$__rate_interval", "1m"),
    }));
  const alerts = "deploy/monitoring/alerts.yaml";
  promtool([
    "check",
    "rules",
    join(ROOT, alerts),
    file("panels", JSON.stringify({ groups: [{ name: "a", rules }] })),
  ]);
  const page = read("docs/operations.md");
  for (const [name] of (dashboard + read(alerts) + page).matchAll(
    /\b(belfry|process)_[a-z_]+\b(?![.*])/g,
  )) {
    assert.match(all, RegExp(`^(# TYPE )?${name}\\b`, "m"));
  }
  for (const [, name] of all.matchAll(/# TYPE (\w+)/g)) assert.ok(page.includes(name), name);
  for (const [, name] of read(alerts).matchAll(/alert: (\w+)/g))
    assert.ok(page.includes(name), name);
});

test("logs are JSON, in which users' text stays text", async (t) => {
  const cluster = await Cluster.start(t, {
    broker: { LOG_FORMAT: "" },
    gateway: { LOG_FORMAT: "JSON" },
  });
  const topic = 'a\n"level":"error"\\';
  await (await cluster.connect()).ask("rt.subscribe", { topic });
  const lines = [];
  for (const server of [cluster.gateway, cluster.broker]) {
    await server.kill("SIGTERM");
    lines.push(
      ...server.log
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line)),
    );
  }
  assert.ok(lines.every(({ time, level, message }) => Date.parse(time) && level && message));
  const audit = lines.find(({ message }) => message === "audit refused");
  assert.deepEqual(
    [audit.level, audit.user, audit.topic, audit.reason],
    ["info", "ada", topic, "unknown_topic"],
  );
});

test("on a terminal they are text, at the level that is asked for", async (t) => {
  const { broker } = await Cluster.start(t, { gateways: 0 });
  const settings = {
    GATEWAY_KEY: `not-${GATEWAY_KEY}`,
    BROKER: broker.address,
    LISTEN: "127.0.0.1:0",
    ADMIN_LISTEN: "127.0.0.1:0",
    LOG_LEVEL: "warning",
  };
  const terminal = new Process(
    ["script", "-qec", `exec '${binary("belfry-gateway")}'`, "/dev/null"],
    variables(settings),
  );
  await terminal
    .logged(/^\S+Z warning cannot link/)
    .finally(() => terminal.child.stdin.write("\x03"));
  assert.equal(await terminal.exit, 0);
});
