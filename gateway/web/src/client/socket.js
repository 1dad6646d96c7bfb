import { decodeBinary } from "./binary.js";
import { BelfryError } from "./errors.js";
import { ANSWER_MS, Timer } from "./timing.js";

/** @typedef {(error: BelfryError | null, result?: any) => void} Reply */

/**
 * @typedef {object} Receiver
 * @property {(method: string, params: any) => void} push
 * @property {(event: import("./binary.js").BinaryEvent) => void} binary
 * @property {(error: BelfryError) => void} error For one that answers no request.
 */

const PROBE_MS = 5000;

/** @param {{code: number, message: string, data?: {topic?: string, detail?: string}}} error */
const fromRpc = ({ code, message, data }) => new BelfryError(message, { ...data, code });

/**
 * Half of a surrogate pair, as text has that was cut in an emoji, becomes U+FFFD, as it would in
 * any other of the browser's ways to send text. The gateway could not read it.
 * @param {object} message
 */
const toJson = (message) =>
  JSON.stringify(message).replace(/\\(?:(ud[89a-f]..)|.)/g, (escape, half) =>
    half ? "\ufffd" : escape,
  );

/** JSON-RPC over one WebSocket, for as long as that answers. */
export class Socket {
  #ws;
  #hooks;
  #lastId = 0;
  /** @type {Map<number, Reply>} */
  #waiting = new Map();
  #watchdog = new Timer();
  #keepaliveMs;
  #probing = false;
  #heardAt = 0;
  #ended = false;

  /**
   * @param {WebSocket} ws One that is still connecting.
   * @param {number} keepaliveMs
   * @param {Receiver & {open: () => void, lost: (error: BelfryError) => void}} hooks
   */
  constructor(ws, keepaliveMs, hooks) {
    this.#ws = ws;
    this.#keepaliveMs = keepaliveMs;
    this.#hooks = hooks;
    this.#watchdog.start(ANSWER_MS, () => this.#lose(1006, "the socket did not open in time"));
    ws.binaryType = "arraybuffer";
    ws.onopen = () => {
      this.#heardAt = Date.now();
      this.#watch();
      hooks.open();
    };
    ws.onmessage = ({ data }) => this.#receive(data);
    // Some runtimes send no close after a handshake that failed.
    ws.onerror = () => this.#lose(1006, "the socket failed");
    ws.onclose = ({ code, reason }) => this.#lose(code, reason || `closed with ${code}`);
  }

  /**
   * `reply` is a callback, so that it runs before the frames that follow are handled.
   * @param {string} method
   * @param {object} params
   * @param {Reply} [reply]
   */
  request(method, params, reply = () => {}) {
    if (this.#ended) return reply(new BelfryError("disconnected"));
    const id = ++this.#lastId;
    this.#ws.send(toJson({ jsonrpc: "2.0", id, method, params }));
    this.#waiting.set(id, reply);
  }

  /**
   * @param {string} method
   * @param {object} params
   * @returns {Promise<any>}
   */
  call(method, params) {
    const timer = new Timer();
    return new Promise((resolve, reject) => {
      timer.start(ANSWER_MS, () => reject(new BelfryError("unavailable", { detail: "no answer" })));
      this.request(method, params, (error, result) => (error ? reject(error) : resolve(result)));
    }).finally(() => timer.stop());
  }

  /** @param {Uint8Array} frame */
  sendBinary(frame) {
    this.#ws.send(frame);
  }

  /** Ends the socket unless the gateway shows that it is still there. */
  probe() {
    if (this.#probing || this.#ws.readyState !== this.#ws.OPEN) return;
    this.#probing = true;
    this.request("rt.ping", {});
    this.#watchdog.start(PROBE_MS, () =>
      this.#probing ? this.#lose(1006, "the gateway stopped answering") : this.#watch(),
    );
  }

  /** No hook is called after this. Requests that wait fail with `error`. */
  close(error = new BelfryError("disconnected")) {
    if (this.#ended) return;
    this.#ended = true;
    this.#watchdog.stop();
    this.#ws.onopen = this.#ws.onmessage = this.#ws.onclose = null;
    this.#ws.close(1000);
    for (const reply of this.#waiting.values()) reply(error);
  }

  // A page never sees the protocol's own pings. Timers stand still during sleep and the wall clock
  // does not, so this looks at the latter every second.
  #watch() {
    if (Math.abs(Date.now() - this.#heardAt) >= this.#keepaliveMs) this.probe();
    if (!this.#probing) this.#watchdog.start(1000, () => this.#watch());
  }

  /** @param {string | ArrayBuffer} data */
  #receive(data) {
    this.#heardAt = Date.now();
    this.#probing = false;
    if (typeof data !== "string") return this.#hooks.binary(decodeBinary(data));
    const { id, method, params, result, error } = JSON.parse(data);
    if (method) return this.#hooks.push(method, params);
    const reply = this.#waiting.get(id);
    this.#waiting.delete(id);
    if (reply) reply(error ? fromRpc(error) : null, result);
    else if (error) this.#hooks.error(fromRpc(error));
  }

  /**
   * @param {number} code
   * @param {string} detail
   */
  #lose(code, detail) {
    if (this.#ended) return;
    const error = new BelfryError("disconnected", { code, detail });
    this.close(error);
    this.#hooks.lost(error);
  }
}
