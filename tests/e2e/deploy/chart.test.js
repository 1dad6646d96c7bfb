// The Helm chart and the Compose file, as far as they can be checked without a container engine.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomInt } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Backend } from "../../support/backend.js";
import { newAuthority } from "../../support/certificates.js";
import { Client } from "../../support/client.js";
import { API_KEY, Cluster, GATEWAY_KEY, JWT_SECRET, token } from "../../support/cluster.js";
import { file, scratch } from "../../support/files.js";
import { runPod, startApiServer } from "../../support/kubernetes.js";
import { metric } from "../../support/metrics.js";
import { Nats } from "../../support/nats.js";
import { newOperator } from "../../support/nats-operator.js";
import { Postgres } from "../../support/postgres.js";
import { Process, ROOT, binary, installed, loopbackHost } from "../../support/process.js";
import { keyEntry, keyOf } from "../../support/setting-files.js";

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
        keys: [keyEntry("rooms", ["publish"], ["room:"])],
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
    const backend = new Backend(
      `localhost:${port}`,
      keyOf("rooms"),
      trust && { ...trust, ...leaf },
    );
    t.after(() => backend.close());
    await backend.publish("room:a");
    await client.awaitEvents(1);
    assert.equal(await metric(pods[0], "belfry_gateway_max_memory_bytes"), 2 ** 30);
    for (const pod of pods) assert.equal(await pod.kill("SIGTERM"), 0);
  });
}

test("with NATS, it renders brokers that roll, and that reach it as told", needs, async (t) => {
  const authority = newAuthority();
  const { config, creds } = newOperator();
  const nats = await Nats.own(t, { open: true, config, authority });
  const leaf = authority.issue();
  const port = randomInt(20_000, 30_000);
  const DATABASE_URL = (await Postgres.own(t)).url("postgres");
  await install(
    "joined",
    {
      bindAddress: "127.0.0.1",
      mountPath: join(scratch, "joined"),
      broker: { ports: { grpc: port, admin: port + 1, http: port + 2 } },
      nats: {
        enabled: true,
        credsSecretName: "user",
        tls: { secretName: "pem", clientCertificate: true },
      },
    },
    {
      belfry: { API_KEYS: API_KEY, GATEWAY_KEY, DATABASE_URL, NATS_URL: `tls://${nats.address}` },
      user: { "user.creds": creds },
      pem: { "ca.crt": `${authority.cert}`, "tls.crt": `${leaf.cert}`, "tls.key": `${leaf.key}` },
    },
  );
  const brokers = async () =>
    (await cluster.call("/apis/apps/v1/namespaces/joined/deployments")).items.filter(
      ({ metadata }) => metadata.name.includes("broker"),
    );
  const [{ metadata, spec }] = await brokers();
  assert.deepEqual([spec.replicas, spec.strategy.rollingUpdate.maxUnavailable], [3, 0]);
  await cluster.call("/apis/policy/v1/namespaces/joined/poddisruptionbudgets/belfry-broker");
  const pod = await runPod(cluster, "joined", metadata.name);
  t.after(() => pod.kill());
  assertAllKnown("belfry-broker", pod.env);
  assert.equal(await metric(pod, "belfry_broker_nats_connected"), 1);

  const namespaces = 'namespaces=[{"name":"room","gate":"public"}]';
  await cluster.helm(
    "upgrade",
    "belfry",
    CHART,
    "-n",
    "joined",
    "--reuse-values",
    "--set-json",
    namespaces,
  );
  // Only the ConfigMap changes, so no broker is stopped.
  assert.deepEqual(
    (await brokers()).map((it) => [it.metadata.name, it.spec]),
    [[metadata.name, spec]],
  );
  const { data } = await cluster.call("/api/v1/namespaces/joined/configmaps/belfry-broker");
  assert.deepEqual(JSON.parse(data["namespaces.json"]), {
    namespaces: [{ name: "room", gate: "public" }],
  });
});

const SECRETS = "API_KEYS=a\nGATEWAY_KEY=b\nJWT_SECRET=c\nDATABASE_PASSWORD=d\nNATS_PASSWORD=1e5";

function compose(secrets, ...names) {
  const files = names.flatMap((name) => ["-f", join(ROOT, "deploy", name)]);
  const words = [...files, "--env-file", file("env", secrets), "config", "--format", "json"];
  return JSON.parse(execFileSync("docker-compose", words, { stdio: "pipe" })).services;
}

test(
  "Compose takes its file, which needs secrets and sets only real settings",
  unless("docker-compose"),
  () => {
    assert.throws(() => compose("", "compose.yaml"), /set it in deploy\/.env/);
    const services = compose(SECRETS, "compose.yaml");
    for (const { command, environment, ports } of [services.broker, services.gateway]) {
      assertAllKnown(command[0], environment);
      assert.ok(ports.every(({ host_ip }) => host_ip === "127.0.0.1"));
    }
  },
);

test(
  "Compose's second file joins two brokers, through a NATS that starts",
  unless("docker-compose"),
  async (t) => {
    const services = compose(SECRETS, "compose.yaml", "compose.joined.yaml");
    for (const name of ["broker", "gateway"]) {
      assertAllKnown(`belfry-${name}`, services[name].environment);
      assert.deepEqual(services[`${name}-2`].environment, services[name].environment);
    }
    const published = Object.values(services).flatMap(({ ports = [] }) =>
      ports.map((it) => it.published),
    );
    assert.equal(new Set(published).size, 10);

    const host = loopbackHost();
    const authority = newAuthority();
    const { cert, key } = authority.issue({ address: host });
    file("nats.crt", cert);
    file("nats.key", key);
    const config = readFileSync(join(ROOT, "deploy/nats.conf"), "utf8").replaceAll(
      "/run/secrets",
      scratch,
    );
    const nats = new Process(
      ["nats-server", "-a", host, "-c", file("nats.conf", config)],
      services.nats.environment,
    );
    t.after(() => nats.kill());
    const { broker } = await Cluster.start(t, {
      gateways: 0,
      broker: {
        DATABASE_URL: (await Postgres.own(t)).url("postgres"),
        NATS_URL: services.broker.environment.BELFRY_NATS_URL.replace("@nats", `@${host}`),
        NATS_CA_FILE: authority.certFile,
      },
    });
    await broker.logged(/connected to NATS/);
  },
);
