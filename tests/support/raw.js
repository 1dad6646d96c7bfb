// TCP by hand, for what no WebSocket or HTTP library would send.

import { once } from "node:events";
import { connect } from "node:net";
import { eventually } from "./process.js";

/** A client's frame. Its mask is zeros, so the payload stands as it is. */
export function frame(firstByte, payload = "") {
  const bytes = Buffer.from(payload);
  const length = bytes.length < 126 ? [bytes.length] : [126, bytes.length >> 8, bytes.length & 255];
  length[0] |= 0x80;
  return Buffer.concat([Buffer.from([firstByte, ...length, 0, 0, 0, 0]), bytes]);
}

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
