import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { Status, event, method, toStruct } from "../../support/backend.js";
import { Cluster, GATEWAY_KEY } from "../../support/cluster.js";
import { assertOffered } from "../../support/joined.js";
import { eventually } from "../../support/process.js";
import { range } from "../../support/traffic.js";

const nested = (depth) => "[".repeat(depth) + "]".repeat(depth);
const deepObject = (depth) => (depth === 1 ? {} : { a: deepObject(depth - 1) });

/** A publication whose `json` holds a byte that is not UTF-8. */
function notUtf8() {
  const bytes = Buffer.from(method("Publish").requestSerialize(event("job:a", "?")));
  bytes[bytes.indexOf("?")] = 0xff;
  return bytes;
}

test("each service opens only to its own keys", async (t) => {
  const cluster = await Cluster.start(t, { gateways: 0 });
  const refused = { code: Status.UNAUTHENTICATED, details: /^authorization/ };
  for (const key of [null, "wrong", GATEWAY_KEY]) {
    const stranger = cluster.newBackend(key);
    for (const name of ["Publish", "PublishBatch", "MintTicket", "Stats"]) {
      await assert.rejects(stranger.call(name), refused);
    }
    await assert.rejects(stranger.stream().send({}), refused);
  }
  await assert.rejects(cluster.backend.stream("Link.Connect").send({}), refused);
});

test("a gateway of another link protocol is told so", async (t) => {
  const cluster = await Cluster.start(t, { gateways: 0 });
  const link = cluster.newBackend(GATEWAY_KEY).stream("Link.Connect");
  await assert.rejects(link.send({ items: [{ hello: { protocol: 99 } }] }), {
    code: Status.FAILED_PRECONDITION,
    details: /protocol 1, not 99/,
  });
});

test("an event goes once to each pair of socket and topic, and to nobody else", async (t) => {
  const cluster = await Cluster.start(t, { gateways: 2 });
  const both = await cluster.connect({ topics: ["job:a", "job:b", "job:a"] });
  const one = await cluster.connect({ topics: ["job:b"], gateway: cluster.gateways[1] });
  const none = await cluster.connect({ topics: ["job:c"] });
  const request = { topics: ["job:a", "job:b", "job:a", "job:d"], event: 'say "é"', id: "7\n" };
  assertOffered(await cluster.backend.call("Publish", request), 3, 2);
  await Promise.all([both.sync(), one.sync(), none.sync()]);
  const expected = (topic) => ({ topic, event: 'say "é"', data: {}, id: "7\n" });
  assert.deepEqual(both.events, [expected("job:a"), expected("job:b")]);
  assert.deepEqual(one.events, [expected("job:b")]);
  assert.deepEqual(none.events, []);
});

test("promise 6: a body's JSON text arrives byte for byte", async (t) => {
  const cluster = await Cluster.start(t);
  const client = await cluster.connect({ topics: ["job:a"] });
  const envelope = (json) =>
    `{"jsonrpc":"2.0","method":"rt.event","params":{"topic":"job:a","event":"e","data":${json}}}`;
  // These bodies make frames on each side of each change in the form of the length.
  const filling = (size) => JSON.stringify("x".repeat(size - envelope('""').length));
  const bodies = [
    '{"big":123456789012345678901234567890,"one":1.0,"huge":1e400,"zero":-0,"e":1E+2}',
    ' {\r\n\t"z": 1, "a": 2, "a": 3 } ',
    '"\\u00e9\\/\\u0000 é 🔔 \u2028 \uffff"',
    "null",
    nested(64),
    ...[125, 126, 65535, 65536].map(filling),
    JSON.stringify("x".repeat(65534)),
  ];
  for (const json of bodies)
    await cluster.backend.call("Publish", { topics: ["job:a"], event: "e", json });
  await client.awaitEvents(bodies.length);
  assert.deepEqual(client.texts.slice(1), bodies.map(envelope));
});

test("a Struct arrives as the same JSON value", async (t) => {
  const cluster = await Cluster.start(t);
  const client = await cluster.connect({ topics: ["job:a"] });
  const values = [
    { n: 42, big: 2 ** 53, tiny: 1e-9, no: false, none: null, list: [1, "[", [], {}], '"{': "é\n" },
  ];
  for (const value of values) {
    await cluster.backend.call("Publish", { topics: ["job:a"], event: "e", data: toStruct(value) });
  }
  assert.deepEqual(
    (await client.awaitEvents(1)).map(({ data }) => data),
    values,
  );
  assert.match(client.texts[1], /"n":42,/);
});

const BAD = [
  [{ topics: [] }, /^topics: /],
  [{ topics: Array.from({ length: 1001 }, (_, i) => `job:${i}`) }, /^topics: /],
  [{ topics: ["job:a", "nothing:x"] }, /^topics\[1\]: "nothing:x" is not a known/],
  [{ topics: ["job:a", "folder:7"] }, /^topics\[1\]: .*folder:\{uuid\}/],
  [{ topics: [`job:${"x".repeat(252)}`] }, /^topics\[0\]: .*MAX_TOPIC_BYTES/],
  [{ event: "" }, /^event: /],
  [{ event: "é".repeat(65) }, /^event: /],
  [{ id: "x".repeat(129) }, /^id: /],
  [{ json: "" }, /^json: not valid JSON/],
  [{ json: "{'a':1}" }, /^json: not valid JSON.*byte 1/],
  [{ json: '1,"topic":"job:other"' }, /^json: not valid JSON/],
  [{ json: "\ufeff{}" }, /^json: .*byte order mark/],
  [{ json: nested(65) }, /^json: .*64 deep/],
  [{ json: JSON.stringify("x".repeat(65535)) }, /^json: .*MAX_EVENT_BYTES/],
  [{ data: toStruct({ n: NaN }) }, /^data: .*NaN/],
  [{ data: toStruct({ s: "\n".repeat(40_000) }) }, /^data: .*MAX_EVENT_BYTES/],
].map(([fields, details]) => [{ topics: ["job:a"], event: "bad", ...fields }, details]);

test("a bad publication names its field and reaches nobody", async (t) => {
  const cluster = await Cluster.start(t);
  const client = await cluster.connect({ topics: ["job:a"] });
  for (const [request, details] of [...BAD, [notUtf8(), /UTF-8/]]) {
    await assert.rejects(cluster.backend.call("Publish", request), {
      code: Status.INVALID_ARGUMENT,
      details,
    });
  }
  await assert.rejects(cluster.backend.publish("job:a", "x".repeat(5 << 20)), {
    code: Status.RESOURCE_EXHAUSTED,
  });
  await client.sync();
  assert.deepEqual(client.events, []);
});

test("a bad item spoils no other, in a batch or on a stream", async (t) => {
  const cluster = await Cluster.start(t);
  const client = await cluster.connect({ topics: ["job:a"] });
  const publications = BAD.flatMap(([request], i) => [request, event("job:a", i)]);
  const stream = cluster.backend.stream();
  for (const reply of [
    await cluster.backend.call("PublishBatch", { publications }),
    await stream.send({ publications }),
  ]) {
    assert.equal(reply.accepted, BAD.length);
    assert.equal(reply.errors.length, BAD.length);
    reply.errors.forEach(({ index, code, message }, i) => {
      assert.deepEqual([index, code], [2 * i, Status.INVALID_ARGUMENT]);
      assert.match(message, BAD[i][1]);
    });
  }
  const last = stream.send({});
  stream.end();
  assert.equal((await once(stream, "status"))[0].code, Status.OK);
  assert.deepEqual(await last, { accepted: 0, errors: [] });
  await client.sync();
  assert.deepEqual(
    client.events.map(({ data }) => data),
    [...BAD.keys(), ...BAD.keys()],
  );
});

test("a busy broker answers a new stream's batches that were sent together", async (t) => {
  const cluster = await Cluster.start(t, { gateways: 0 });
  const send = (stream) => stream.send({ publications: [event("job:a")] });
  let answered = 0;
  for (let i = 0; i < 200; i++) {
    const stream = cluster.backend.stream();
    Promise.all(range(40, () => send(stream))).then(() => answered++);
    if (i % 10 === 9) await eventually(() => answered > i, "the replies");
  }
});

test("a stream whose batch cannot be read ends with the cause", async (t) => {
  const { backend } = await Cluster.start(t, { gateways: 0 });
  const item = notUtf8();
  await assert.rejects(backend.stream().send(Buffer.from([0x0a, item.length, ...item])), {
    code: Status.INVALID_ARGUMENT,
    details: /UTF-8/,
  });
  await assert.rejects(
    backend.stream().send({ publications: [event("job:a", "x".repeat(5 << 20))] }),
    {
      code: Status.RESOURCE_EXHAUSTED,
    },
  );
});

/** The bytes of a publication whose Struct nests `depth` deep; the library would refuse to. */
function deepStruct(depth) {
  const field = (number, bytes) => {
    const length =
      bytes.length < 128 ? [bytes.length] : [(bytes.length & 127) | 128, bytes.length >> 7];
    return [(number << 3) | 2, ...length, ...bytes];
  };
  let struct = [];
  for (let i = 1; i < depth; i++)
    struct = field(1, [...field(1, [0x61]), ...field(2, field(5, struct))]);
  const head = method("Publish").requestSerialize({ topics: ["job:a"], event: "e" });
  return Buffer.from([...head, ...field(4, struct)]);
}

test("a Struct may nest as deep as JSON text", async (t) => {
  const cluster = await Cluster.start(t);
  const client = await cluster.connect({ topics: ["job:a"] });
  await cluster.backend.call("Publish", deepStruct(64));
  assert.deepEqual((await client.awaitEvents(1))[0].data, deepObject(64));
  await assert.rejects(cluster.backend.call("Publish", deepStruct(65)), {
    details: /^data: .*64 deep/,
  });
});
