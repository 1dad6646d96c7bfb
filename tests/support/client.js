// A browser's side of the socket, through an independent WebSocket library.

import { once } from "node:events";
import { text } from "node:stream/consumers";
import WebSocket from "ws";
import { eventually } from "./process.js";

export const request = (id, method, params) => ({ jsonrpc: "2.0", id, method, params });

export function binaryFrame(flags, topic, payload) {
  const name = Buffer.from(topic);
  return Buffer.concat([Buffer.from([flags, name.length]), name, Buffer.from(payload)]);
}

export class Client {
  /** Every text frame so far, parsed, and as it arrived. */
  frames = [];
  texts = [];
  binaries = [];
  /** Set to { code, reason } once the socket has closed. */
  closure;
  #lastId = 0;
  #waiting = new Map();

  /** With `ca`, over TLS. A refusal rejects with { status, headers, body }. */
  static open(address, { gaps = false, protocols = [], ...options } = {}) {
    const ws = new WebSocket(
      `${options.ca ? "wss" : "ws"}://${address}/api/rt/ws${gaps ? "?gaps=1" : ""}`,
      protocols,
      options,
    );
    const client = new Client(ws);
    return new Promise((resolve, reject) => {
      ws.on("open", () => resolve(client));
      ws.on("error", reject);
      ws.on("unexpected-response", async (_, response) => {
        const { statusCode: status, headers } = response;
        const body = JSON.parse(await text(response));
        reject(
          Object.assign(new Error(body.message), { status, headers, body, error: body.error }),
        );
        ws.terminate();
      });
    });
  }

  constructor(ws) {
    this.ws = ws;
    ws.on("message", (data, binary) =>
      binary ? this.binaries.push(data) : this.onText(String(data)),
    );
    ws.on("close", (code, reason) => {
      this.closure = { code, reason: String(reason) };
      this.#waiting.forEach(({ reject }) => reject(new Error(`closed with ${code}`)));
    });
  }

  onText(raw) {
    const frame = JSON.parse(raw);
    this.texts.push(raw);
    this.frames.push(frame);
    this.#waiting.get(frame.id)?.resolve(frame);
    this.#waiting.delete(frame.id);
  }

  send(message) {
    const asItIs = typeof message === "string" || Buffer.isBuffer(message);
    this.ws.send(asItIs ? message : JSON.stringify(message));
  }

  /** Resolves to the whole reply. */
  ask(method, params) {
    const id = `c${++this.#lastId}`;
    this.send(request(id, method, params));
    let timer;
    return new Promise((resolve, reject) => {
      this.#waiting.set(id, { resolve, reject });
      timer = setTimeout(() => reject(new Error(`no reply to ${method}`)), 30_000);
    }).finally(() => clearTimeout(timer));
  }

  /** Resolves to the result, or rejects with the error's fields. */
  async call(method, params) {
    const { result, error } = await this.ask(method, params);
    if (error) throw Object.assign(new Error(), error);
    return result;
  }

  async id() {
    return (await this.call("rt.session")).connection;
  }

  subscribe(topic) {
    return this.call("rt.subscribe", { topic });
  }

  /** Sends `message` and resolves to the next frame. */
  async exchange(message) {
    const index = this.frames.length;
    this.send(message);
    await eventually(() => this.frames.length > index, "a reply");
    return this.frames[index];
  }

  /** Resolves once everything that the broker has already sent this socket has arrived. */
  async sync() {
    await this.beforeSync?.();
    await this.call("rt.unsubscribe", { topic: "job:nothing" });
  }

  /** The params of every frame pushed with `method`. */
  pushed(method) {
    return this.frames.filter((frame) => frame.method === method).map((frame) => frame.params);
  }

  get events() {
    return this.pushed("rt.event");
  }

  /** Waits until `count` frames have been pushed with `method`, and returns their params. */
  async awaitPushed(method, count = 1, timeout) {
    await eventually(
      () => this.pushed(method).length >= count,
      () =>
        `${count} × ${method}; got ${this.pushed(method).length}, ${JSON.stringify(this.closure)}`,
      timeout,
    );
    return this.pushed(method);
  }

  awaitEvents(count, timeout) {
    return this.awaitPushed("rt.event", count, timeout);
  }

  closed(timeout) {
    return eventually(() => this.closure, "the socket to close", timeout);
  }

  async close() {
    this.ws.close(1000);
    await once(this.ws, "close");
  }
}
