// A WebSocket spoken by hand, with a strict reader of the server's frames.

import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { token } from "./cluster.js";
import { eventually } from "./process.js";
import { handshake } from "./raw.js";

export { masked } from "./raw.js";
export const FIN = 0x80;
export const [CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG] = [0, 1, 2, 8, 9, 10];

export const closePayload = (code, reason = "") =>
  Buffer.concat([Buffer.from([code >> 8, code & 255]), Buffer.from(reason)]);

export class RawSocket {
  /** { opcode, payload } */
  frames = [];
  ended = false;
  #unread = Buffer.alloc(0);

  /** With `upgrade` false, the test sends the handshake itself. */
  static async open(t, { address }, { upgrade = true, user = "ada" } = {}) {
    const [host, port] = address.split(":");
    const raw = new RawSocket();
    raw.socket = connect({ host, port, noDelay: true, allowHalfOpen: true });
    raw.socket.on("data", (bytes) => raw.#read(bytes)).on("error", () => {});
    for (const name of ["end", "close"]) raw.socket.on(name, () => (raw.ended = true));
    t.after(() => raw.socket.destroy());
    await once(raw.socket, "connect");
    raw.handshake = handshake(await token({ sub: user, role: "admin" }));
    if (!upgrade) return raw;
    raw.send(raw.handshake);
    assert.match(await eventually(() => raw.head, "the upgrade"), /^HTTP\/1.1 101 /);
    return raw;
  }

  #read(bytes) {
    let rest = Buffer.concat([this.#unread, bytes]);
    if (!this.head && rest.includes("\r\n\r\n")) {
      this.head = String(rest.subarray(0, rest.indexOf("\r\n\r\n") + 4));
      rest = rest.subarray(this.head.length);
    }
    while (this.head?.startsWith("HTTP/1.1 101") && rest.length >= 2) {
      const width = { 126: 2, 127: 8 }[rest[1]] ?? 0;
      if (rest.length < 2 + width) break;
      const length =
        width === 8 ? Number(rest.readBigUInt64BE(2)) : width ? rest.readUInt16BE(2) : rest[1];
      assert.ok([TEXT, BINARY, CLOSE, PING, PONG].includes(rest[0] - FIN), `first byte ${rest[0]}`);
      assert.ok(rest[1] < 0x80, "a server does not mask");
      assert.equal(width, length < 126 ? 0 : length < 65536 ? 2 : 8, "the shortest form of length");
      assert.notEqual(this.frames.at(-1)?.opcode, CLOSE, "nothing follows a Close");
      if (rest.length < 2 + width + length) break;
      this.frames.push({
        opcode: rest[0] - FIN,
        payload: rest.subarray(2 + width, 2 + width + length),
      });
      rest = rest.subarray(2 + width + length);
    }
    this.#unread = rest;
  }

  send(...parts) {
    this.socket.write(Buffer.concat(parts));
  }

  /** Waits for `count` frames with `opcode`, and returns the payloads of all of them. */
  async payloads(opcode, count = 1) {
    const found = () => this.frames.filter((frame) => frame.opcode === opcode);
    await eventually(
      () => found().length >= count,
      () => `${count} of opcode ${opcode}, not ${found().length}; ended: ${this.ended}`,
    );
    return found().map(({ payload }) => payload);
  }

  async messages(count) {
    return (await this.payloads(TEXT, count)).map((payload) => JSON.parse(payload));
  }

  /** Waits for a Close and then the end of the stream. Returns its code, if it has one. */
  async closeCode() {
    const [payload] = await this.payloads(CLOSE);
    await eventually(() => this.ended, "the server to hang up");
    return payload.length > 0 ? payload.readUInt16BE() : undefined;
  }
}
