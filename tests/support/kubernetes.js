// A real kube-apiserver and etcd on loopback, and a stand-in for the kubelet.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { randomInt, randomUUID } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import https from "node:https";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { after } from "node:test";
import { promisify } from "node:util";
import { newAuthority } from "./certificates.js";
import { file, scratch } from "./files.js";
import { Process, binary, eventually } from "./process.js";

export async function startApiServer() {
  const port = randomInt(10_000, 20_000);
  const [store, peer] = [1, 2].map((offset) => `http://127.0.0.1:${port + offset}`);
  const server = `https://127.0.0.1:${port}`;
  const authority = newAuthority();
  const { certFile, keyFile } = authority.issue();
  const token = randomUUID();
  const etcd = new Process([
    ...["etcd", "--data-dir", join(scratch, "etcd"), "--listen-peer-urls", peer],
    ...["--listen-client-urls", store, "--advertise-client-urls", store],
  ]);
  const api = new Process([
    ...["kube-apiserver", "--etcd-servers", store, "--secure-port", String(port)],
    ...[
      "--bind-address=127.0.0.1",
      "--advertise-address=127.0.0.1",
      "--endpoint-reconciler-type=none",
    ],
    ...["--tls-cert-file", certFile, "--tls-private-key-file", keyFile],
    ...["--token-auth-file", file("tokens", `${token},admin,admin,system:masters\n`)],
    ...["--service-account-issuer", server, "--service-cluster-ip-range=10.0.0.0/24"],
    ...["--service-account-key-file", certFile, "--service-account-signing-key-file", keyFile],
  ]);
  after(() => Promise.all([api.kill(), etcd.kill()]));

  /** A GET, or with a body a POST. */
  const call = (path, body) =>
    new Promise((resolve, reject) => {
      const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
      https
        .request(
          server + path,
          { ca: authority.cert, headers, method: body ? "POST" : "GET" },
          (reply) =>
            json(reply).then(
              (it) => (reply.statusCode < 300 ? resolve(it) : reject(new Error(it.message))),
              reject,
            ),
        )
        .on("error", reject)
        .end(JSON.stringify(body));
    });
  await eventually(
    () => call("/api/v1/namespaces/default").catch(() => false),
    () => api.log,
    120_000,
  );

  const config = file(
    "kubeconfig",
    JSON.stringify({
      "current-context": "test",
      contexts: [{ name: "test", context: { cluster: "test", user: "test" } }],
      clusters: [
        { name: "test", cluster: { server, "certificate-authority": authority.certFile } },
      ],
      users: [{ name: "test", user: { token } }],
    }),
  );
  /** A warning, such as Pod Security's, is a failure. */
  const helm = async (...words) => {
    const env = { PATH: process.env.PATH, HOME: scratch, KUBECONFIG: config };
    assert.equal((await promisify(execFile)("helm", words, { env })).stderr, "");
  };
  return { call, helm };
}

/** Runs a Deployment's container as a process, with its command, variables and volumes. */
export async function runPod({ call }, namespace, name) {
  const { spec } = (await call(`/apis/apps/v1/namespaces/${namespace}/deployments/${name}`)).spec
    .template;
  const read = async (kind, object) => {
    const { data } = await call(`/api/v1/namespaces/${namespace}/${kind}/${object}`);
    const decode = (text) => (kind === "secrets" ? Buffer.from(text, "base64").toString() : text);
    return Object.fromEntries(Object.entries(data).map(([key, text]) => [key, decode(text)]));
  };
  const [container] = spec.containers;
  for (const mount of container.volumeMounts ?? []) {
    const { secret, configMap } = spec.volumes.find((volume) => volume.name === mount.name);
    const files = await (secret
      ? read("secrets", secret.secretName)
      : read("configmaps", configMap.name));
    mkdirSync(mount.mountPath, { recursive: true });
    for (const [key, text] of Object.entries(files))
      writeFileSync(join(mount.mountPath, key), text);
  }
  const env = {};
  for (const { name: variable, value, valueFrom: { secretKeyRef } = {} } of container.env) {
    if (secretKeyRef) env[variable] = (await read("secrets", secretKeyRef.name))[secretKeyRef.key];
    else env[variable] = value ?? parseInt(container.resources.limits.memory) * 2 ** 30;
  }
  const pod = new Process([binary(container.command[0]), ...(container.args ?? [])], env);
  for (const { httpGet } of [container.livenessProbe, container.readinessProbe]) {
    const { containerPort } = container.ports.find((port) => port.name === httpGet.port);
    pod.admin = `http://127.0.0.1:${containerPort}`;
    await eventually(
      () =>
        fetch(pod.admin + httpGet.path).then(
          ({ ok }) => ok,
          () => false,
        ),
      () => pod.log,
    );
  }
  return Object.assign(pod, { env, spec });
}
