import assert from "node:assert/strict";
import { test } from "node:test";
import { Status, timestamp } from "../../support/backend.js";
import { Cluster } from "../../support/cluster.js";

// The contract's fields, each with what it is when left unset.
const text = (...names) => Object.fromEntries(names.map((name) => [name, ""]));
const CATALOGUE = {
  ...Object.fromEntries(
    ["file", "folder"].flatMap((kind) => [
      [`${kind}_created`, text(`${kind}_id`, "name", "parent_id", "actor")],
      [`${kind}_renamed`, text(`${kind}_id`, "old_name", "new_name", "parent_id", "actor")],
      [`${kind}_moved`, text(`${kind}_id`, "name", "from", "to", "actor")],
      [`${kind}_deleted`, text(`${kind}_id`, "parent_id", "actor")],
    ]),
  ),
  job_run_started: { ...text("name", "actor"), started_at: null },
  job_run_progress: { ...text("name", "message"), step: 0, total: 0 },
  job_run_ended: { ...text("name", "reason"), success: false, ended_at: null },
};

test("every known event has its name and all of its fields", async (t) => {
  const cluster = await Cluster.start(t);
  const client = await cluster.connect({ topics: ["job:a"] });
  const publications = Object.keys(CATALOGUE).map((name) => ({
    topics: ["job:a"],
    known: { [name]: {} },
  }));
  await cluster.backend.call("PublishBatch", { publications });
  const events = await client.awaitEvents(publications.length);
  assert.deepEqual(
    events.map(({ event, data }) => [event, data]),
    Object.entries(CATALOGUE),
  );
});

test("numbers are JSON numbers, and times have six digits", async (t) => {
  const cluster = await Cluster.start(t);
  const client = await cluster.connect({ topics: ["job:a"] });
  for (const known of [
    { job_run_progress: { name: 'a "b"', step: "18446744073709551615" } },
    { job_run_ended: { success: true, ended_at: timestamp(1500) } },
  ]) {
    await cluster.backend.call("Publish", { topics: ["job:a"], known });
  }
  await client.awaitEvents(2);
  assert.match(
    client.texts[1],
    /"data":\{"name":"a \\"b\\"","step":18446744073709551615,"total":0,/,
  );
  assert.match(
    client.texts[2],
    /"success":true,"reason":"","ended_at":"1970-01-01T00:00:01.500000Z"/,
  );
});

test("one call publishes a move to both folders", async (t) => {
  const cluster = await Cluster.start(t);
  const [from, to] = ["1", "2"].map((digit) => `00000000-0000-4000-8000-00000000000${digit}`);
  const topics = [from, to].map((id) => `folder:${id}`);
  const clients = [await cluster.connect(), await cluster.connect()];
  for (const [i, client] of clients.entries()) {
    await cluster.backend.call("Subscribe", { connection: await client.id(), topic: topics[i] });
  }
  const data = { file_id: "f", name: "a.txt", from, to, actor: "ada" };
  await cluster.backend.call("Publish", {
    topics,
    event: "file_moved",
    known: { file_moved: data },
  });
  for (const [i, client] of clients.entries()) {
    assert.deepEqual(await client.awaitEvents(1), [
      { topic: topics[i], event: "file_moved", data },
    ]);
  }
  for (const [fields, details] of [
    [{ known: {} }, /^known/],
    [{ event: "other", known: { file_moved: data } }, /^event/],
  ]) {
    await assert.rejects(cluster.backend.call("Publish", { topics, ...fields }), {
      code: Status.INVALID_ARGUMENT,
      details,
    });
  }
});
