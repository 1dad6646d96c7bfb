// What one user can do to a gateway while staying inside every default limit. Each load runs until
// `signal` aborts. As a program, it runs the load that its argument names, for a bounded time.

import { once } from "node:events";
import { get } from "node:http";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { request } from "./client.js";
import { token } from "./cluster.js";
import { handshake, masked } from "./raw.js";
import { range } from "./traffic.js";

export const GREEDY_USER = "greedy";
const [TEXT, CLOSE] = [0x81, 0x88];

const frame = (message) => masked(TEXT, Buffer.from(JSON.stringify(message)));
const subscribe = (topic) => request(1, "rt.subscribe", { topic });
const repeated = (bytes, count) => Buffer.concat(range(count, () => bytes));
const pause = (millis, signal) => sleep(millis, null, { signal }).catch(() => {});

/** Runs `use` on 256 sockets, which read everything and look at nothing. */
async function withSockets({ address, sockets = 256 }, use) {
  const [host, port] = address.split(":");
  const upgrade = handshake(await token({ sub: GREEDY_USER }));
  const open = async () => {
    const socket = connect({ host, port, noDelay: true }).on("error", () => {});
    socket.write(upgrade);
    socket.gone = new Promise((resolve) => socket.on("close", resolve));
    const head = await Promise.race([once(socket, "data").catch(() => []), socket.gone]);
    if (!String(head).startsWith("HTTP/1.1 101")) socket.destroy();
    return socket.resume();
  };
  const all = await Promise.all(range(sockets, open));
  try {
    await use(all.filter((socket) => !socket.destroyed));
  } finally {
    for (const socket of all) socket.destroy();
  }
}

/** Sends `bytes` on each socket every `millis`, unless the gateway has stopped reading it. */
async function keepSending(sockets, millis, signal, bytes) {
  for (let turn = 0; !signal.aborted; turn++) {
    for (const socket of sockets) if (!socket.writableLength) socket.write(bytes(turn));
    await pause(millis, signal);
  }
}

export const GREEDY_LOADS = {
  /** Each socket enters a room, asks for its members 390 times, and closes. */
  async members(target, signal) {
    const topic = "room:greedy";
    const requests = repeated(frame(request(1, "rt.members", { topic })), 390);
    const last = Buffer.concat([requests, masked(CLOSE, Buffer.alloc(0))]);
    while (!signal.aborted) {
      await withSockets(target, async (sockets) => {
        for (const socket of sockets) socket.write(frame(subscribe(topic)));
        await pause(300, signal);
        for (const socket of sockets) socket.write(last);
        await Promise.race([Promise.all(sockets.map(({ gone }) => gone)), pause(2000, signal)]);
      });
    }
  },

  /** Each socket publishes 190 requests and 249 KB a second, to all of the others. */
  publish: (target, signal) =>
    withSockets(target, (sockets) => {
      const params = { topic: "chat:greedy", event: "client-say", data: "x".repeat(1308) };
      const burst = repeated(frame(request(1, "rt.publish", params)), 19);
      for (const socket of sockets) socket.write(frame(subscribe(params.topic)));
      return keepSending(sockets, 100, signal, () => burst);
    }),

  /** Each socket enters and leaves the same 128 rooms. */
  presence: (target, signal) =>
    withSockets(target, (sockets) => {
      const [enter, leave] = ["rt.subscribe", "rt.unsubscribe"].map((method) =>
        frame(range(128, (i) => request(i, method, { topic: `room:greedy${i}` }))),
      );
      return keepSending(sockets, 700, signal, (turn) => (turn % 2 === 0 ? enter : leave));
    }),

  /** 400 fetches at a time of the user's largest page. */
  async pages({ address }, signal) {
    const headers = { authorization: `Bearer ${await token({ sub: GREEDY_USER })}` };
    const url = `http://${address}/api/notifications?limit=500`;
    const pending = new Set();
    signal.addEventListener("abort", () => pending.forEach((call) => call.destroy()));
    const fetchOne = () =>
      new Promise((resolve) => {
        const call = get(url, { headers, agent: false }, (response) => response.resume());
        pending.add(call.on("error", () => {}));
        call.on("close", () => resolve(pending.delete(call)));
      });
    while (!signal.aborted) await Promise.all([...range(400, fetchOne), pause(2000, signal)]);
  },
};

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const [name, address, seconds] = process.argv.slice(2);
  console.log("started");
  await GREEDY_LOADS[name]({ address }, AbortSignal.timeout(Math.min(seconds, 120) * 1000));
}
