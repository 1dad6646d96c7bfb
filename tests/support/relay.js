// A TCP relay on loopback, through which a test breaks one connection's path.

import { once } from "node:events";
import net from "node:net";

export class Relay {
  #sockets = new Set();
  #state = "open";
  /** Where new connections go. */
  target;
  /** Sees what clients send. If it returns true, that still goes through, and the client is cut. */
  cutAfter = () => false;

  static async start(t, target) {
    const relay = Object.assign(new Relay(), { target });
    const server = net.createServer((near) => relay.#join(near));
    await once(server.listen(0, "127.0.0.1"), "listening");
    relay.address = `127.0.0.1:${server.address().port}`;
    t.after(() => {
      relay.cut();
      server.close();
    });
    return relay;
  }

  #join(near) {
    if (this.#state === "cut") return near.destroy();
    const [host, port] = this.target.split(":");
    const far = net.connect(Number(port), host);
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      this.#sockets.add(from);
      from.setNoDelay().on("error", () => {});
      from.on("close", () => this.#sockets.delete(from) && to.end());
      from.on("data", (bytes) => {
        to.write(bytes);
        if (from === near && this.cutAfter(bytes, near)) near.destroy();
      });
      if (this.#state === "frozen") from.pause();
    }
  }

  /** Ends every connection, and refuses new ones. */
  cut() {
    this.#state = "cut";
    for (const socket of this.#sockets) socket.destroy();
  }

  /** Keeps connections open, and passes nothing on. */
  freeze() {
    this.#state = "frozen";
    for (const socket of this.#sockets) socket.pause();
  }

  mend() {
    this.#state = "open";
    for (const socket of this.#sockets) socket.resume();
  }
}
