// The documents that the gateway serves: valid, and true to what it says and takes.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import SwaggerParser from "@apidevtools/swagger-parser";
import { Parser } from "@asyncapi/parser";
import Ajv from "ajv";
import addFormats from "ajv-formats";
import { accessOf, startStored } from "../../support/access.js";
import { request } from "../../support/client.js";
import { Cluster, token } from "../../support/cluster.js";
import { inboxOf, notice, notify, notifyBatch } from "../../support/inbox.js";
import { Postgres } from "../../support/postgres.js";
import { ROOT } from "../../support/process.js";
import { samplesOf } from "../../support/samples.js";

const postgres = await Postgres.shared();
const served = async (cluster, name) =>
  (await fetch(`${cluster.gateway.url}/api/${name}.json`)).json();
const newAjv = () => addFormats(new Ajv({ strict: false }));

/** A copy in which objects have no members beyond the listed ones, so that an omission shows. */
const closed = (spec) =>
  JSON.parse(JSON.stringify(spec), (key, value) =>
    value?.type === "object" &&
    value.required &&
    !value.properties.kind?.enum &&
    !value.properties.kind?.not
      ? { ...value, additionalProperties: false }
      : value,
  );

test("both documents pass their parsers, and share no type", async (t) => {
  const cluster = await Cluster.start(t);
  const [socket, http] = [await served(cluster, "asyncapi"), await served(cluster, "openapi")];
  const findings = await new Parser().validate(JSON.stringify(socket));
  assert.deepEqual(
    findings
      .filter(({ severity }) => severity <= 1)
      .map(({ message, path }) => `${message} ${path}`),
    [],
  );
  await SwaggerParser.validate(structuredClone(http));
  assert.deepEqual(
    Object.keys(http.components.schemas).filter((name) => name in socket.components.schemas),
    [],
  );
  const { version } = await (await fetch(`${cluster.gateway.url}/api/config`)).json();
  const npm = JSON.parse(readFileSync(join(ROOT, "gateway/web/package.json"))).version;
  assert.deepEqual([socket.info.version, http.info.version, npm], [version, version, version]);
});

test("the files are for any page, with the bus off too, and are revalidated", async (t) => {
  const { gateway } = await Cluster.start(t, { gateway: { MESSAGEBUS_ENABLE: false } });
  for (const path of ["/belfry.js", "/api/openapi.json", "/api/asyncapi.json"]) {
    const { status, headers } = await fetch(gateway.url + path, {
      headers: { origin: "https://example.com" },
    });
    assert.deepEqual([status, headers.get("access-control-allow-origin")], [200, "*"]);
    // A proxy that compresses makes the tag weak.
    const again = await fetch(gateway.url + path, {
      headers: { "if-none-match": `W/${headers.get("etag")}` },
    });
    assert.deepEqual([again.status, again.headers.get("content-length")], [304, null]);
    assert.equal((await fetch(gateway.url + path, { method: "POST" })).status, 405);
  }
});

test("each real frame is exactly one message, and each message occurs", async (t) => {
  const cluster = await startStored(t, postgres);
  const spec = await served(cluster, "asyncapi");
  const folder = await accessOf(cluster).put({ owner: "ada" });
  const ada = await cluster.connect({ gaps: true });
  const sent = [];
  const send = ada.send.bind(ada);
  ada.send = (message) => (sent.push(JSON.parse(JSON.stringify(message))), send(message));

  for (const topic of ["admin:connections", "room:a", "job:a", folder]) await ada.subscribe(topic);
  await (await cluster.connect({ user: "bob", topics: ["room:a"] })).close();
  await (await cluster.connectGuest()).close();
  for (const known of samplesOf("KnownEvent"))
    await cluster.backend.call("Publish", { topics: ["job:a"], known, id: "1" });
  await ada.call("rt.publish", { topic: "room:a", event: "client-x", data: 1, report: true });
  await ada.call("rt.members", { topic: "room:a" });
  await ada.call("rt.refresh", {
    ticket: (await cluster.backend.call("MintTicket", { user: "ada", admin: true })).ticket,
  });
  for (const method of ["rt.ping", "rt.session"]) await ada.call(method);
  await ada.ask("rt.subscribe", { topic: "nope" });
  await ada.exchange([request(1, "rt.ping"), request(2, "rt.members", { topic: "nope" })]);
  for (const wrong of ["{", "7", request(3, "nope"), request(4, "rt.subscribe", {})]) send(wrong);
  await notify(cluster, "ada");
  await (await inboxOf(cluster)).markAllRead();
  await accessOf(cluster).call("DeleteResource", { resource: folder });
  await ada.sync();
  await cluster.broker.kill("SIGTERM");
  await cluster.startBroker();
  await ada.awaitPushed("rt.gap");

  const ajv = newAjv().addSchema({ components: closed(spec.components) }, "spec");
  const names = Object.keys(spec.channels.socket.messages);
  const unseen = new Set(names);
  for (const frame of [...sent, ...ada.frames]) {
    const matches = names.filter((name) =>
      ajv.validate(`spec#/components/messages/${name}/payload`, frame),
    );
    assert.equal(matches.length, 1, `${JSON.stringify(frame)} is ${matches}`);
    unseen.delete(matches[0]);
  }
  assert.deepEqual([...unseen], ["binary"]);
});

test("real replies fit their routes, and each route is called", async (t) => {
  const cluster = await startStored(t, postgres, {
    gateway: { AUTH_COOKIE: "a", CSRF_COOKIE: "b" },
  });
  const { paths } = await SwaggerParser.dereference(closed(await served(cluster, "openapi")));
  const known = samplesOf("KnownNotification").map((sample) => ({ users: ["ada"], known: sample }));
  await notifyBatch(cluster, [...known, notice("ada", [1])]);
  const inbox = await inboxOf(cluster);
  const [first, second] = await inbox.all();
  await inbox.markRead(second.id);
  const signedIn = { authorization: `Bearer ${await token()}` };
  const ajv = newAjv();
  const statuses = new Set();
  const callAll = async (headers, id = first.id, query = "") => {
    for (const [path, operations] of Object.entries(paths)) {
      for (const [method, { responses }] of Object.entries(operations)) {
        const reply = await fetch(cluster.gateway.url + path.replace("{id}", id) + query, {
          method,
          headers,
        });
        const [type] = reply.headers.get("content-type")?.split(";") ?? [];
        const text = await reply.text();
        assert.ok(reply.status in responses, `${method} ${path}: ${reply.status}`);
        statuses.add(reply.status);
        const { content } = responses[reply.status];
        if (!content) assert.equal(text, "");
        else
          assert.ok(
            ajv.validate(content[type].schema, type.endsWith("json") ? JSON.parse(text) : text),
            `${path}: ${ajv.errorsText()}`,
          );
      }
    }
  };
  await callAll(signedIn);
  await callAll(signedIn, "7", "?limit=x");
  await callAll({ ...signedIn, "belfry-user": "bob" });
  await callAll({});
  await callAll({ origin: "https://example.com" });
  await cluster.broker.kill("SIGTERM");
  await callAll(signedIn);
  assert.deepEqual([...statuses].sort(), [200, 204, 400, 401, 403, 409, 503]);
});
