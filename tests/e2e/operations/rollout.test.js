// Two gateways are replaced in turn behind nginx, configured as docs/operations.md says.

import assert from "node:assert/strict";
import { randomInt } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import WebSocket from "ws";
import { MessageBusClient } from "../../../gateway/web/src/index.js";
import { Cluster, token } from "../../support/cluster.js";
import { file, scratch } from "../../support/files.js";
import { Process, ROOT, eventually } from "../../support/process.js";
import { range } from "../../support/traffic.js";

const CLIENTS = 2000;
const IDLE_SECONDS = 4;
const GATEWAY = { DRAIN_DELAY_SECONDS: 1, DRAIN_SECONDS: 3, MESSAGEBUS_KEEPALIVE_SECONDS: 3 };

async function startNginx(t, cluster) {
  const address = `${cluster.host}:${randomInt(10_000, 20_000)}`;
  const [, documented] = readFileSync(join(ROOT, "docs/operations.md"), "utf8").match(
    /```nginx\n(.*?)```/s,
  );
  const site = documented
    .replace(/gateway-(\d):8080/g, (_, number) => cluster.gateways[number - 1].address)
    .replace(/listen .*;/, `listen ${address} backlog=4096;`)
    .replace(/ssl_.*;/g, "")
    .replace("120s", `${IDLE_SECONDS}s`);
  const folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(
    (name) => `${name}_temp_path ${name};`,
  );
  const config = `daemon off; master_process off; pid pid; events { worker_connections 16000; }
    http { access_log off; ${folders.join("")} ${site} }`;
  const nginx = new Process([
    "nginx",
    "-e",
    "stderr",
    "-p",
    scratch,
    "-c",
    file("nginx.conf", config),
  ]);
  t.after(() => nginx.kill());
  const url = `http://${address}`;
  await eventually(
    () =>
      fetch(`${url}/api/config`).then(
        ({ ok }) => ok,
        () => false,
      ),
    () => nginx.log,
  );
  return url;
}

async function watch(url, user) {
  const jwt = await token({ sub: user });
  const bus = new MessageBusClient({ url, getToken: () => jwt, WebSocket });
  const seen = {
    bus,
    last: -1,
    told: false,
    silentLosses: 0,
    closes: [],
    failures: 0,
    mostFailures: 0,
  };
  let open = false;
  bus.onState((state) => state === "connected" && (open = true) && (seen.failures = 0));
  bus.onError(({ code }) => {
    if (open) seen.closes.push(code);
    else seen.mostFailures = Math.max(seen.mostFailures, ++seen.failures);
    seen.told ||= open;
    open = false;
  });
  bus.onGap(() => (seen.told = true));
  const onEvent = ({ data }) => {
    if (data <= seen.last || (data > seen.last + 1 && !seen.told)) seen.silentLosses++;
    Object.assign(seen, { last: data, told: false });
  };
  await new Promise((onLive) => bus.subscribe("server:status", onEvent, { onLive }));
  return seen;
}

test("a rolling restart fails no upgrade twice, and loses nothing in silence", async (t) => {
  const cluster = await Cluster.start(t, { gateways: 2, gateway: GATEWAY });
  const url = await startNginx(t, cluster);
  const clients = [];
  cluster.onStop(() => clients.forEach(({ bus }) => bus.close()));
  while (clients.length < CLIENTS) {
    clients.push(...(await Promise.all(range(100, (i) => watch(url, `u${clients.length + i}`)))));
  }
  await sleep((IDLE_SECONDS + 1) * 1000);
  assert.deepEqual(
    clients.flatMap(({ closes }) => closes),
    [],
  );

  let published = 0;
  const publish = () => cluster.backend.publish("server:status", published++);
  let rolling = true;
  const publisher = (async () => {
    for (; rolling; await sleep(100)) await publish();
  })();
  try {
    for (const old of [...cluster.gateways]) {
      assert.equal(await old.kill("SIGTERM"), 0);
      await cluster.startGateway({ ...GATEWAY, LISTEN: old.address });
    }
    await cluster.expectStats({ subscriptions: CLIENTS, gateways: 2 }, 30_000);
  } finally {
    rolling = false;
    await publisher;
  }
  await publish();
  await eventually(() => clients.every(({ last }) => last === published - 1), "the last event");
  assert.deepEqual(new Set(clients.flatMap(({ closes }) => closes)), new Set([1012]));
  assert.equal(
    clients.filter((it) => it.closes.length === 0 || it.silentLosses > 0 || it.mostFailures > 1)
      .length,
    0,
  );
  t.diagnostic(`${clients.filter(({ mostFailures }) => mostFailures > 0).length} needed a retry`);
});
