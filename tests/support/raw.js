// TCP by hand, for what no WebSocket or HTTP library would send.

import { once } from "node:events";
import { connect } from "node:net";
import { eventually } from "./process.js";

/** A client's frame. `width` is the bytes of extended length, by default the fewest. `length` may lie. */
export function masked(first, payload = "", { width, length, mask = [7, 0x80, 0xff, 42] } = {}) {
  const bytes = Buffer.from(payload);
  length ??= bytes.length;
  width ??= length < 126 ? 0 : length < 65536 ? 2 : 8;
  const extended = Buffer.alloc(8);
  extended.writeBigUInt64BE(BigInt(length));
  return Buffer.concat([
    Buffer.from([first, (mask ? 0x80 : 0) | ({ 2: 126, 8: 127 }[width] ?? length)]),
    extended.subarray(8 - width),
    Buffer.from(mask || []),
    mask ? bytes.map((byte, i) => byte ^ mask[i % 4]) : bytes,
  ]);
}

/** Its mask is zeros, so the payload stands as it is. */
export const frame = (first, payload) => masked(first, payload, { mask: [0, 0, 0, 0] });

export function handshake(jwt, headers = {}) {
  const all = {
    Host: "belfry.test",
    Connection: "Upgrade",
    Upgrade: "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    Authorization: `Bearer ${jwt}`,
    ...headers,
  };
  const lines = Object.entries(all).map(([name, value]) => `${name}: ${value}\r\n`);
  return Buffer.from(`GET /api/rt/ws HTTP/1.1\r\n${lines.join("")}\r\n`, "latin1");
}

export class Raw {
  /** What has arrived, a character for each byte. */
  received = "";
  ended = false;

  static async open(address, ...bytes) {
    const [host, port] = address.split(":");
    const raw = new Raw();
    raw.socket = connect({ host, port, noDelay: true }).setEncoding("latin1");
    raw.socket.on("data", (text) => (raw.received += text));
    raw.socket.on("error", () => {}).on("close", () => (raw.ended = true));
    await once(raw.socket, "connect");
    raw.socket.write(Buffer.concat(bytes.map((part) => Buffer.from(part))));
    return raw;
  }

  sees(text) {
    return eventually(
      () => this.received.includes(text),
      () => `${JSON.stringify(text)} in ${JSON.stringify(this.received.slice(-500))}`,
    );
  }
}
