// Changing the namespaces file under running brokers.

import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import {
  accessOf,
  expectEvicted,
  expectUndisturbed,
  hears,
  startStored,
} from "../../support/access.js";
import { Status } from "../../support/backend.js";
import { Cluster } from "../../support/cluster.js";
import { scratch } from "../../support/files.js";
import { Authorizer } from "../../support/hooks.js";
import { expectMetric } from "../../support/metrics.js";
import { Postgres } from "../../support/postgres.js";
import { eventually } from "../../support/process.js";
import { SettingFile } from "../../support/setting-files.js";
import { range } from "../../support/traffic.js";

const postgres = await Postgres.shared();
const OK = 'belfry_setting_file_ok{setting="NAMESPACES_FILE"}';
const NEWS = { name: "news", gate: "signed_in" };
const chat = (gate, more) => ({ name: "chat", gate, ...more });

/** The namespace news is always there, and `change` replaces the others. */
async function start(t, ...entries) {
  const namespaces = new SettingFile("namespaces", [NEWS, ...entries]);
  const cluster = await startStored(t, postgres, { broker: namespaces.settings });
  const change = (...next) => namespaces.change(cluster.allBrokers, [NEWS, ...next]);
  return { cluster, namespaces, change };
}

test("a new namespace serves sockets, backends and SQL, and causes no gap", async (t) => {
  const { cluster, change } = await start(t);
  const ada = await cluster.connect({ topics: ["news:a"] });
  const watcher = await cluster.backend.watch(["news:a"]);
  const fromSql = () => cluster.database.sql("SELECT belfry.publish('chat:a', 'sql')");
  await assert.rejects(ada.subscribe("chat:a"), { message: "topic_forbidden" });
  await assert.rejects(fromSql(), /is not a topic/);

  await change(chat("signed_in"));
  await ada.subscribe("chat:a");
  await eventually(() => fromSql().catch(() => false), "SQL to know it");
  assert.equal((await ada.awaitEvents(1))[0].event, "sql");
  for (const topic of ["news:a", "chat:a"]) await expectUndisturbed(cluster, ada, topic);
  await eventually(() => watcher.messages.length > 0, "the watcher's event");
  assert.deepEqual(
    watcher.messages.map(({ gap }) => gap),
    [undefined],
  );

  const say = () => ada.call("rt.publish", { topic: "chat:a", event: "client-a", data: {} });
  await assert.rejects(say(), { message: "no_edit" });
  await change(chat("signed_in", { client_publish: true }));
  await say();
  await expectUndisturbed(cluster, ada, "chat:a");
});

test("a changed gate evicts at each answer, without waiting for the others", async (t) => {
  const authorizer = await Authorizer.start(t, "http");
  const namespaces = new SettingFile("namespaces", [chat("signed_in")]);
  const cluster = await Cluster.start(t, {
    broker: { ...namespaces.settings, ...authorizer.settings },
  });
  const ada = await cluster.connect({ topics: range(101, (i) => `chat:${i}`) });
  const held = authorizer.holdNext();
  const changed = namespaces.change(cluster.allBrokers, [chat("resource")]);
  const release = await held;
  assert.ok((await ada.awaitPushed("rt.revoked")).length < 101);
  assert.doesNotMatch(cluster.broker.log, /reloaded/);
  release();
  await changed;
  await ada.awaitPushed("rt.revoked", 101);
});

test("a changed gate evicts those who fail it, and the others notice nothing", async (t) => {
  const { cluster, change } = await start(t, chat("resource"));
  const access = accessOf(cluster);
  const topic = await access.put({ resource: "chat:acme" });
  for (const user of ["ada", "eve"]) await access.grant(topic, `user:${user}`);
  await change(chat("public"));
  const join = (user, claims) => cluster.connect({ user, claims, topics: [topic] });
  const guest = await cluster.connectGuest({ topics: [topic] });
  const [ada, bob] = await Promise.all(
    ["ada", "bob"].map((user) => join(user, { tenants: "acme" })),
  );
  const eve = await join("eve");
  const assigned = await cluster.connect({ user: "sam" });
  await cluster.backend.call("Subscribe", { connection: await assigned.id(), topic });

  await change(chat("tenant"));
  for (const client of [guest, eve]) await expectEvicted(cluster, client, topic, "tenant_lost");
  // The grants have outlasted the time in which the namespace had no use for them.
  await change(chat("resource"));
  await expectEvicted(cluster, bob, topic);
  for (const client of [ada, assigned]) await expectUndisturbed(cluster, client, topic);
  await access.revoke(topic, "user:ada");
  await expectEvicted(cluster, ada, topic);
  await eve.subscribe(topic);
  await change(chat("signed_in"));
  await cluster.backend.call("Access.Recheck");
  assert.ok(await hears(cluster, eve, topic));
});

test("a removed namespace ends its subscriptions and watches, and deletes nothing", async (t) => {
  const doc = { name: "doc", gate: "resource", presence: true };
  const { cluster, change } = await start(t, doc);
  const topic = await accessOf(cluster).put({ resource: "doc:a", owner: "ada" });
  const ada = await cluster.connect({ topics: [topic, "news:a"] });
  await cluster.backend.call("Subscribe", { connection: await ada.id(), topic: "doc:assigned" });
  const { stream } = await cluster.backend.watch(["news:a", topic]);
  const ended = new Promise((resolve) => stream.on("error", resolve));

  await change();
  assert.deepEqual(
    (await ada.awaitPushed("rt.revoked", 2))
      .map(({ topic, reason }) => `${topic} ${reason}`)
      .sort(),
    ["doc:a unsubscribed", "doc:assigned unsubscribed"],
  );
  assert.match((await ended).details, /"doc:a" has been removed or changed/);
  await assert.rejects(cluster.backend.publish(topic), { code: Status.INVALID_ARGUMENT });
  await expectUndisturbed(cluster, ada, "news:a");
  await cluster.expectStats({ subscriptions: 1, topics: 1 });

  await change(doc);
  await ada.subscribe(topic);
  assert.equal((await ada.call("rt.members", { topic })).count, 1);
});

test("presence comes and goes with a gap, and the members are then right", async (t) => {
  const { cluster, change } = await start(t, chat("signed_in"));
  const topic = "chat:a";
  const [ada, bob] = await Promise.all(
    ["ada", "bob"].map((user) => cluster.connect({ user, gaps: true, topics: [topic] })),
  );
  await change(chat("signed_in", { presence: true }));
  for (const client of [ada, bob]) await client.awaitPushed("rt.gap");
  assert.equal((await ada.call("rt.members", { topic })).count, 2);
  await bob.close();
  assert.equal((await ada.awaitEvents(1))[0].event, "member_left");

  const gaps = ada.pushed("rt.gap").length;
  await change(chat("signed_in"));
  await ada.awaitPushed("rt.gap", gaps + 1);
  await assert.rejects(ada.call("rt.members", { topic }), { message: "topic_forbidden" });
  assert.ok(await hears(cluster, ada, topic));
});

test("a bad file is logged once with its place, and the last good one stays", async (t) => {
  const { cluster, namespaces, change } = await start(t);
  const { broker } = cluster;
  const ada = await cluster.connect({ topics: ["news:a"] });
  await expectMetric(broker, OK, 1);
  for (const [text, cause] of [
    ['{"namespaces": [\n  {"name": "é", oops', /line 2, column 17: not valid JSON/],
    [
      '{"namespaces": [\r\n{"name": "a", "gate": "open"}]}',
      /line 2, column 23: namespaces\[0\].gate: unknown gate/,
    ],
    ["", /line 1, column 1: not valid JSON/],
  ]) {
    namespaces.write(text);
    await broker.logged(cause);
    await expectMetric(broker, OK, 0);
  }
  rmSync(namespaces.path);
  await broker.logged(/error keeping the last good BELFRY_NAMESPACES_FILE: cannot read/);
  await expectUndisturbed(cluster, ada, "news:a");
  await change(chat("signed_in"));
  await expectMetric(broker, OK, 1);
  assert.equal(broker.log.match(/keeping the last good/g).length, 4);
  await namespaces.reloaded([broker], () => broker.signal("SIGHUP"));
  await expectUndisturbed(cluster, ada, "news:a");
});

test("a ConfigMap's swapped link is followed", async (t) => {
  const namespaces = new SettingFile("namespaces", []);
  const folder = mkdtempSync(join(scratch, "config-"));
  const swap = (version, entries) => {
    mkdirSync(join(folder, version));
    writeFileSync(join(folder, version, "namespaces.json"), namespaces.text(entries));
    symlinkSync(version, join(folder, "..data_tmp"));
    renameSync(join(folder, "..data_tmp"), join(folder, "..data"));
  };
  swap("..1", []);
  const NAMESPACES_FILE = join(folder, "namespaces.json");
  symlinkSync("..data/namespaces.json", NAMESPACES_FILE);
  const cluster = await Cluster.start(t, { broker: { NAMESPACES_FILE } });
  await namespaces.reloaded(cluster.allBrokers, () => swap("..2", [NEWS]));
  await cluster.connect({ topics: ["news:a"] });
});
