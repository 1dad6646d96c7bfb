// The Helm chart and the Compose file, as far as they can be checked without a container engine.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomInt } from "node:crypto";
import { join } from "node:path";
import { test } from "node:test";
import { Backend } from "../support/backend.js";
import { newAuthority } from "../support/certificates.js";
import { Client } from "../support/client.js";
import { API_KEY, GATEWAY_KEY, JWT_SECRET, token } from "../support/cluster.js";
import { file, scratch } from "../support/files.js";
import { runPod, startApiServer } from "../support/kubernetes.js";
import { metric } from "../support/metrics.js";
import { Postgres } from "../support/postgres.js";
import { ROOT, binary, installed } from "../support/process.js";

const CHART = join(ROOT, "deploy/helm/belfry");
const unless = (...programs) => ({ skip: !programs.every(installed) && `it needs ${programs}` });
const needs = unless("helm", "etcd", "kube-apiserver");
const cluster = needs.skip ? null : await startApiServer();

async function install(name, values, secrets = {}) {
  const labels = { "pod-security.kubernetes.io/warn": "restricted" };
  await cluster.call("/api/v1/namespaces", { metadata: { name, labels } });
  for (const [secret, stringData] of Object.entries(secrets)) {
    await cluster.call(`/api/v1/namespaces/${name}/secrets`, {
      metadata: { name: secret },
      stringData,
    });
  }
  await cluster.helm(
    "install",
    "belfry",
    CHART,
    "-n",
    name,
    "-f",
    file("values", JSON.stringify(values)),
  );
}

function assertAllKnown(program, variables) {
  const help = execFileSync(binary(program), ["--help"], { encoding: "utf8" });
  for (const variable of Object.keys(variables)) assert.match(help, RegExp(`${variable}\\b`));
}

test("an API server takes the chart, and its defaults are the safe ones", needs, async () => {
  await cluster.helm("lint", "--strict", CHART);
  await install("plain", {
    ingress: { host: "app.example.com", className: "nginx", tlsSecretName: "web" },
  });
  const get = async (group, path) =>
    (await cluster.call(`/apis/${group}/namespaces/plain/${path}`)).spec;
  const broker = await get("apps/v1", "deployments/belfry-broker");
  assert.deepEqual([broker.replicas, broker.strategy.type], [1, "Recreate"]);
  const gateway = (await get("apps/v1", "deployments/belfry-gateway")).template;
  assert.equal(gateway.spec.terminationGracePeriodSeconds, 35);
  assert.doesNotMatch(JSON.stringify(gateway), /API_KEYS|DATABASE_URL/);
  assert.equal((await get("policy/v1", "poddisruptionbudgets/belfry-gateway")).maxUnavailable, 1);
  assert.equal(
    (await get("autoscaling/v2", "horizontalpodautoscalers/belfry-gateway")).minReplicas,
    2,
  );
  assert.equal(
    (await get("networking.k8s.io/v1", "ingresses/belfry-gateway")).tls[0].secretName,
    "web",
  );

  await cluster.helm(
    "upgrade",
    "belfry",
    CHART,
    "-n",
    "plain",
    "--set-json",
    "networkPolicy.backends=[],gateway.settings.DRAIN_SECONDS=900",
  );
  const { ingress } = await get("networking.k8s.io/v1", "networkpolicies/belfry-broker");
  assert.deepEqual(
    ingress.filter(({ ports }) => ports[0].port !== "admin").map(({ from }) => from),
    [[{ podSelector: { matchLabels: gateway.metadata.labels } }]],
  );
  await assert.rejects(
    cluster.helm("template", CHART, "--set", "broker.settings.API_KEYS=x"),
    /is a secret/,
  );
});

for (const tls of [false, true]) {
  test(`what it renders delivers an event, ${tls ? "with" : "without"} TLS`, needs, async (t) => {
    const name = `tls-${tls}`;
    const port = randomInt(20_000, 30_000);
    const authority = newAuthority();
    const leaf = authority.issue();
    const secret = tls ? { secretName: "pem" } : {};
    const DATABASE_URL = (await Postgres.own(t)).url("postgres");
    await install(
      name,
      {
        bindAddress: "127.0.0.1",
        mountPath: join(scratch, name),
        namespaces: [{ name: "room", gate: "signed_in" }],
        broker: {
          serviceName: "localhost",
          ports: { grpc: port, admin: port + 1, http: port + 2 },
          tls: { ...secret, clientCertificates: tls },
          settings: { MAX_SUBSCRIPTIONS: 20_000_000 },
        },
        gateway: {
          ports: { http: port + 3, admin: port + 4 },
          tls: secret,
          brokerTls: secret,
          settings: { MESSAGEBUS_ENABLE: true, ADMIN_ROLES: ["a", "b"], DRAIN_DELAY_SECONDS: 0 },
        },
      },
      {
        belfry: { API_KEYS: API_KEY, GATEWAY_KEY, JWT_SECRET, DATABASE_URL },
        pem: { "ca.crt": `${authority.cert}`, "tls.crt": `${leaf.cert}`, "tls.key": `${leaf.key}` },
      },
    );
    const pods = [];
    t.after(() => Promise.all(pods.map((pod) => pod.kill())));
    for (const program of ["belfry-broker", "belfry-gateway"]) {
      pods.unshift(await runPod(cluster, name, program));
      assertAllKnown(program, pods[0].env);
      assert.equal(pods[0].spec.containers[0].securityContext.readOnlyRootFilesystem, true);
    }
    const trust = tls ? { ca: authority.cert } : undefined;
    const headers = { authorization: `Bearer ${await token({ role: "b" })}` };
    const client = await Client.open(`127.0.0.1:${port + 3}`, { headers, ...trust });
    for (const topic of ["room:a", "job:a"]) await client.subscribe(topic);
    const backend = new Backend(`localhost:${port}`, API_KEY, trust && { ...trust, ...leaf });
    t.after(() => backend.close());
    await backend.publish("room:a");
    await client.awaitEvents(1);
    assert.equal(await metric(pods[0], "belfry_gateway_max_memory_bytes"), 2 ** 30);
    for (const pod of pods) assert.equal(await pod.kill("SIGTERM"), 0);
  });
}

test(
  "Compose takes its file, which needs secrets and sets only real settings",
  unless("docker-compose"),
  () => {
    const config = (secrets) =>
      execFileSync(
        "docker-compose",
        [
          "-f",
          join(ROOT, "deploy/compose.yaml"),
          "--env-file",
          file("env", secrets),
          "config",
          "--format",
          "json",
        ],
        { stdio: "pipe" },
      );
    assert.throws(() => config(""), /set it in deploy\/.env/);
    const { services } = JSON.parse(
      config("API_KEYS=a\nGATEWAY_KEY=b\nJWT_SECRET=c\nDATABASE_PASSWORD=d"),
    );
    for (const { command, environment, ports } of [services.broker, services.gateway]) {
      assertAllKnown(command[0], environment);
      assert.ok(ports.every(({ host_ip }) => host_ip === "127.0.0.1"));
    }
  },
);
