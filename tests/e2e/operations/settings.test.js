import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { API_KEY, Cluster, GATEWAY_KEY, JWT_SECRET, failedStart } from "../../support/cluster.js";
import { file, scratch } from "../../support/files.js";

async function refusal(...start) {
  const log = await failedStart(...start);
  assert.equal(log.trim().split("\n").length, 1, log);
  return log;
}

test("a setting that needs another names it", async () => {
  const url = "https://example.com/";
  for (const [name, settings, named] of [
    ["broker", { AUTHORIZER_URL: url }, "AUTHORIZER_KEY"],
    ["broker", { AUTHORIZER_KEY: "key" }, "AUTHORIZER_URL"],
    ["broker", { AUTHORIZER_URL: "example.com:50051", AUTHORIZER_KEY: "key" }, "AUTHORIZER_URL"],
    ["broker", { MODERATOR_URL: url }, "MODERATOR_KEY"],
    ["broker", { MODERATOR_URL: "example.com", MODERATOR_KEY: "key" }, "MODERATOR_URL"],
    ["gateway", { JWKS_URL: url, JWT_AUDIENCE: "a" }, "JWT_ISSUER"],
    ["gateway", { JWKS_URL: url, JWT_ISSUER: "i" }, "JWT_AUDIENCE"],
    ["gateway", { JWKS_URL: "keys.json", JWT_ISSUER: "i", JWT_AUDIENCE: "a" }, "JWKS_URL"],
    ["gateway", { AUTH_COOKIE: "a" }, "CSRF_COOKIE"],
    ["gateway", { AUTH_COOKIE: "a", CSRF_COOKIE: "c", ALLOWED_ORIGINS: "*" }, "ALLOWED_ORIGINS"],
  ]) {
    assert.match(await refusal(name, settings), RegExp(`^belfry-${name}: BELFRY_${named}: `));
  }
});

test("a bad setting ends the start with one line that names it", async () => {
  for (const [name, setting, value] of [
    ["broker", "API_KEYS", ""],
    ["broker", "API_KEYS", "two words"],
    ["broker", "GATEWAY_KEY", ""],
    ["broker", "GATEWAY_KEY", API_KEY],
    ["broker", "LISTEN", "7400"],
    ["broker", "LISTEN", "127.0.0.1:99999"],
    ["broker", "MAX_TOPIC_BYTES", "256"],
    ["broker", "MAX_EVENT_BYTES", "64k"],
    ["broker", "MAX_SUBSCRIPTIONS", "10,000"],
    ["broker", "API_KEYS_FILE", file("both", "key")],
    ["gateway", "GATEWAY_KEY", ""],
    ["gateway", "JWT_SECRET", "short-secret"],
    ["gateway", "JWT_SECRET_FILE", join(scratch, "missing")],
    ["gateway", "JWT_SECRET_FILE", scratch],
    ["gateway", "JWT_SECRET_FILE", file("empty", "\n")],
    ["gateway", "JWT_SECRET_FILE", file("utf16", Buffer.from(`\ufeff${JWT_SECRET}`, "utf16le"))],
    ["gateway", "MESSAGEBUS_ENABLE", "perhaps"],
    ["gateway", "ALLOWED_ORIGINS", "app.example.com"],
    ["gateway", "ALLOWED_ORIGINS", "https://*.example.com"],
    ["gateway", "ALLOWED_ORIGINS", "https://example.com/app"],
    ["gateway", "PUBLIC_URL", "example.com"],
    ["gateway", "BROKER", "http://127.0.0.1:7400"],
    ["gateway", "THREADS", "0"],
  ]) {
    const line = await refusal(name, { [setting]: value });
    assert.match(line, new RegExp(`BELFRY_${setting}:`));
    assert.doesNotMatch(line, /short-secret|two words/);
  }
});

test("a flag wins over its variable, and a secret is never a flag", async () => {
  assert.match(await refusal("gateway", { THREADS: 1 }, ["--threads", "x"]), /THREADS: "x"/);
  assert.match(await refusal("gateway", {}, ["--threads"]), /--threads" needs a value/);
  for (const flag of ["--api_keys=hunter2", "--api_key_x=hunter2"]) {
    const line = await refusal("broker", {}, [flag]);
    assert.match(line, /api_key/i);
    assert.doesNotMatch(line, /hunter2/);
  }
});

test("a taken port is refused, not shared", async (t) => {
  const cluster = await Cluster.start(t);
  assert.match(await refusal("broker", { LISTEN: cluster.broker.address }), /LISTEN.*in use/);
  assert.match(await refusal("gateway", { LISTEN: cluster.gateway.address }), /LISTEN.*in use/);
});

test("secret files may have a byte order mark, CRLF, and a key on each line", async (t) => {
  const cluster = await Cluster.start(t, {
    broker: {
      API_KEYS: "",
      API_KEYS_FILE: file("keys", `\ufeffold-key, older-key\r\n${API_KEY}\r\n`),
      GATEWAY_KEY: `next-key,${GATEWAY_KEY}`,
    },
    gateway: { JWT_SECRET: "", JWT_SECRET_FILE: file("jwt", `\ufeff${JWT_SECRET}\r\n`) },
  });
  await cluster.connect();
  for (const key of ["old-key", "older-key", API_KEY]) {
    assert.equal((await cluster.newBackend(key).call("Stats")).connections, 1);
  }
});

test("a gateway with the wrong key is alive, unready, and says why", async (t) => {
  const cluster = await Cluster.start(t, { gateways: 0 });
  const gateway = await cluster.startGateway({ GATEWAY_KEY: API_KEY }, { linked: false });
  await gateway.logged(/cannot link.*not in GATEWAY_KEY/);
  assert.equal((await fetch(`${gateway.admin}/healthz`)).status, 200);
  assert.equal((await fetch(`${gateway.admin}/readyz`)).status, 503);
  assert.equal((await fetch(`${cluster.broker.admin}/readyz`)).status, 200);
});

test("a mistake in the namespaces file stops the start and says where", async () => {
  const room = '{"name":"room","gate":"public"}';
  const second = (entry) => `{"namespaces":[${room},\n${entry}]}`;
  for (const [contents, message] of [
    [
      second('{"name":"a","gate":"public","presense":true}'),
      /namespaces\[1\]: unknown key "presense"/,
    ],
    [second('{"name":"a","gate":"public","moderate":true}'), /moderate: needs .*MODERATOR_URL/],
    [
      second('{"name":"a","gate":"public","client_events":["client-a","say"]}'),
      /client_events\[1\]: must start with client-/,
    ],
    [second('{"name":"a","gate":"public","client_events":"client-a"}'), /client_events: .*list/],
    [second('{"name":"a","gate":"public","transient_events":[""]}'), /1 to 128 bytes/],
    [second('{"name":"a","gate":"Public"}'), /namespaces\[1\].gate: unknown gate "Public"/],
    [second('{"name":"a"}'), /namespaces\[1\].gate: is required/],
    [second('{"gate":"admin"}'), /namespaces\[1\].name: is required/],
    [
      second('{"name":"a","gate":"admin","gate":"public"}'),
      /namespaces\[1\]: "gate" is given twice/,
    ],
    [
      second('{"name":"a","gate":"admin","presence":"true"}'),
      /namespaces\[1\].presence: must be true/,
    ],
    [second('{"name":"folder","gate":"public"}'), /namespaces\[1\].name: "folder" is built in/],
    [second('{"name":"a:b","gate":"public"}'), /namespaces\[1\].name: "a:b" must be/],
    [second(room), /namespaces\[1\].name: "room" is defined twice/],
    [second("7"), /namespaces\[1\]: must be an object/],
    [second(""), /line 2, column 1: not valid JSON/],
    [`[${room}]`, /the top level: must be an object/],
    ['{"namespace":[]}', /unknown key "namespace"/],
    ["{}", /namespaces: is required/],
    ["", /not valid JSON/],
  ]) {
    const line = await refusal("broker", { NAMESPACES_FILE: file("bad.json", contents) });
    assert.match(line, /BELFRY_NAMESPACES_FILE: in ".*bad.json"/);
    assert.match(line, message);
  }
});

test("the namespaces file may have a byte order mark and CRLF", async (t) => {
  const contents = '\ufeff{\r\n"namespaces": [{"name": "room", "gate": "signed_in"}]\r\n}\r\n';
  const cluster = await Cluster.start(t, {
    broker: { NAMESPACES_FILE: file("crlf.json", contents) },
  });
  const client = await cluster.connect({ topics: ["room:a"] });
  await assert.rejects(client.call("rt.publish", { topic: "room:a", event: "client-x" }), {
    code: -32007,
  });
  await assert.rejects(client.call("rt.members", { topic: "room:a" }), { code: -32004 });
});
