import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import { request } from "../../support/client.js";
import { Cluster, token } from "../../support/cluster.js";
import { eventually } from "../../support/process.js";
import { Raw, frame, handshake } from "../../support/raw.js";
import { range } from "../../support/traffic.js";

const subscribe = (topic) => frame(0x81, JSON.stringify(request(1, "rt.subscribe", { topic })));
const CLOSE = frame(0x88, [3, 232]);

const ENDINGS = {
  close: (socket) => socket.write(CLOSE),
  "half-close": (socket) => socket.end(),
  reset: (socket) => socket.resetAndDestroy(),
  "protocol error": (socket) => socket.write(frame(0x83)),
  timeout: () => {},
  "close racing a subscribe": (socket) => socket.write(Buffer.concat([subscribe("job:x"), CLOSE])),
  "reset racing a subscribe": (socket) =>
    socket.write(subscribe("job:y"), () => socket.resetAndDestroy()),
};

test("1,000 connections, ended every way, leave nothing behind", async (t) => {
  const cluster = await Cluster.start(t, { gateway: { MESSAGEBUS_KEEPALIVE_SECONDS: 2 } });
  const doomed = await cluster.startGateway();
  const files = () => readdirSync(`/proc/${cluster.gateway.child.pid}/fd`).length;
  // A worker opens files of its own when it gets its first socket.
  for (let i = 0; i < 2; i++) await (await cluster.connect()).close();
  const filesAtStart = files();
  const open = async (gateway, i) => {
    const raw = await Raw.open(
      gateway.address,
      handshake(await token({ sub: `user-${i % 50}`, role: "admin" })),
      subscribe(`job:${i % 7}`),
    );
    await raw.sees('"subscribed"');
    return raw.socket;
  };

  for (const end of Object.values(ENDINGS)) {
    await Promise.all(range(125, async (i) => end(await open(cluster.gateway, i))));
  }
  // These leave while the broker is still being asked about them.
  const hello = handshake(await token());
  await Promise.all(
    range(50, async () => (await Raw.open(cluster.gateway.address, hello)).socket.end()),
  );
  await Promise.all(range(125, (i) => open(doomed, i)));
  assert.ok((await cluster.backend.call("Stats")).subscriptions >= 125);
  await doomed.kill();

  await cluster.expectStats({ connections: 0, subscriptions: 0, topics: 0, gateways: 1 });
  await eventually(
    () => files() <= filesAtStart,
    () => `${files()} open files to fall`,
  );
  await cluster.stop(); // Only then is the log complete.
  assert.doesNotMatch(cluster.gateway.log, /lost the link/);
});
