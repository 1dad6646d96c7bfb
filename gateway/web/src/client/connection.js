// The rules:
//
// 1. Each attempt reads /api/config, gets a new ticket, opens a socket and asks for its session.
// 2. A failure is followed by a backoff, and 20 in a row by `failed`. A socket that has lasted a
//    few seconds clears the count.
// 3. Becoming visible or going online tries again at once, with a clear count.
// 4. `removed` ends only by `reconnect`, and `closed` never.
// 5. A socket passes nothing on, and is sent no call, until its session has said whose it is.

import { TICKET_PREFIX } from "./api.js";
import { BelfryError, toBelfryError } from "./errors.js";
import { watchPage } from "./page.js";
import { Socket } from "./socket.js";
import { ANSWER_MS, MAX_FAILURES, Timer, backoff } from "./timing.js";

/**
 * @typedef {"connecting" | "connected" | "reconnecting" | "hidden" | "failed" | "disabled"
 *   | "removed" | "closed"} State
 */

/**
 * @typedef {{connection: string, user: string | null, admin: boolean, expires_at: string,
 *   session: string | null, tenants: string[]}} Session
 */

/**
 * @typedef {object} ConnectionOptions
 * @property {number | false} [hiddenGraceMs] How long a hidden tab keeps its socket: 60,000 by
 *   default, and for good if false.
 * @property {new (url: string, protocol: string) => any} [WebSocket] In place of the global one,
 *   which Node has from version 22.
 */

/**
 * @typedef {object} Hooks
 * @property {(socket: Socket) => void} opened Comes before the state changes.
 * @property {(state: State) => void} state
 */

const STABLE_MS = 3000;
const REFRESH_LEAD_MS = 60_000;
const REMOVED = 4003;
/** @type {State[]} States that a change of user leaves as they are. */
const RESTING = ["hidden", "disabled", "removed", "closed"];

/** Keeps a socket open and signed in. */
export class Connection {
  /** @type {State} */
  state = "connecting";
  /** @type {Session | null} */
  session = null;
  #api;
  #hooks;
  #WebSocket;
  #stopWatching;
  /** @type {Socket | undefined} */
  #socket;
  /** Counts attempts, so that one which has been given up can tell. */
  #attempt = 0;
  #failures = 0;
  /** For the next attempt, or for the next refresh. */
  #timer = new Timer();
  /** @type {Set<(error?: BelfryError) => void>} Calls that wait for a socket. */
  #waiting = new Set();

  /**
   * @param {import("./api.js").Api} api
   * @param {ConnectionOptions} options
   * @param {Hooks & import("./socket.js").Receiver} hooks
   */
  constructor(api, { hiddenGraceMs = 60_000, WebSocket = globalThis.WebSocket }, hooks) {
    if (!WebSocket) throw new TypeError("this runtime has no WebSocket; pass one as an option");
    this.#api = api;
    this.#hooks = hooks;
    this.#WebSocket = WebSocket;
    this.#stopWatching = watchPage(hiddenGraceMs, {
      away: () => ["removed", "disabled"].includes(this.state) || this.#rest("hidden"),
      back: () => this.#wake(),
      online: () => this.state === "hidden" || this.#wake(),
      offline: () => this.#socket?.probe(),
    });
    this.#connect();
  }

  reconnect() {
    if (this.state === "closed") return;
    this.#failures = 0;
    this.#connect();
    if (!["connecting", "disabled"].includes(this.state)) this.#enter("reconnecting");
  }

  refresh() {
    return this.withSocket((socket) => this.#refresh(socket));
  }

  /**
   * Fails the calls that wait for a socket, since they were made for the previous user.
   * @param {{newSocket: boolean}} need Whether the socket or the attempt in hand is that user's too.
   */
  changeUser({ newSocket }) {
    const error = new BelfryError("wrong_user", { detail: "the user changed before it was sent" });
    for (const finish of this.#waiting) finish(error);
    if (newSocket && !RESTING.includes(this.state)) this.reconnect();
  }

  close() {
    this.#stopWatching();
    this.#rest("closed");
    this.#api.close();
  }

  /**
   * Runs `use` now, or once the socket that is on its way has opened. Calls keep their order.
   * @template Result
   * @param {(socket: Socket) => Result | Promise<Result>} use
   * @returns {Promise<Result>}
   */
  withSocket(use) {
    return new Promise((resolve, reject) => {
      const timer = new Timer();
      const run = async () => {
        if (this.#socket && this.state === "connected") return use(this.#socket);
        throw new BelfryError("disconnected", { detail: `the connection is ${this.state}` });
      };
      /** @param {BelfryError} [error] */
      const finish = (error) => {
        timer.stop();
        this.#waiting.delete(finish);
        if (error) reject(error);
        else run().then(resolve, reject);
      };
      if (!this.#onItsWay) return finish();
      this.#waiting.add(finish);
      timer.start(ANSWER_MS, finish);
    });
  }

  get #onItsWay() {
    return this.state === "connecting" || this.state === "reconnecting";
  }

  #wake() {
    if (this.state === "connected") this.#socket?.probe();
    else if (this.state !== "removed") this.reconnect();
  }

  async #connect() {
    const attempt = this.#giveUp();
    try {
      const config = await this.#api.config({ again: true });
      if (attempt !== this.#attempt) return;
      if (!config.features.message_bus) return this.#rest("disabled");
      const ticket = await this.#api.ticket();
      if (attempt === this.#attempt) this.#open(ticket, config.messagebus_keepalive_seconds * 1000);
    } catch (error) {
      if (attempt === this.#attempt) this.#retry(toBelfryError(error, "connecting"));
    }
  }

  /**
   * @param {string} ticket
   * @param {number} keepaliveMs
   */
  #open(ticket, keepaliveMs) {
    // The runtime's own complaint would quote it.
    if (!/^[\w-]+$/.test(ticket)) throw new Error("getTicket gave something that is not a ticket");
    let openedAt = Infinity;
    /** @type {(() => void)[]} */
    const early = [];
    /** @param {() => void} deliver */
    const afterSession = (deliver) => (this.session ? deliver() : early.push(deliver));
    /** @type {import("./socket.js").Reply} */
    const onSession = (error, session) => {
      if (error) return;
      this.#api.identity.seenOnSocket(session.user);
      if (socket !== this.#socket) return; // A listener has closed the client, or reconnected.
      openedAt = Date.now();
      this.session = session;
      this.#planRefresh(socket, session);
      this.#hooks.opened(socket);
      this.#enter("connected");
      for (const deliver of early.splice(0)) if (socket === this.#socket) deliver();
    };
    const ws = new this.#WebSocket(this.#api.socketUrl, TICKET_PREFIX + ticket);
    const socket = new Socket(ws, keepaliveMs, {
      ...this.#hooks,
      push: (method, params) => afterSession(() => this.#hooks.push(method, params)),
      binary: (event) => afterSession(() => this.#hooks.binary(event)),
      open: () => socket.request("rt.session", {}, onSession),
      lost: (error) => {
        if (error.code === REMOVED) return this.#rest("removed");
        if (Date.now() - openedAt >= STABLE_MS) this.#failures = 0;
        this.#retry(error);
      },
    });
    this.#socket = socket;
  }

  /**
   * A refresh that fails, or gains nothing, is tried again halfway to the end.
   * @param {Socket} socket
   * @param {Session} session
   */
  #planRefresh(socket, session) {
    const left = Date.parse(session.expires_at) - Date.now() - this.#api.skewMs;
    if (!(left > 500)) return;
    const lead = Math.min(REFRESH_LEAD_MS, left / 2) * (1 + Math.random() / 4);
    this.#timer.start(left - lead, async () => {
      try {
        await this.#refresh(socket);
      } catch (cause) {
        if (socket !== this.#socket) return;
        this.#hooks.error(toBelfryError(cause, "refreshing"));
        this.#planRefresh(socket, session);
      }
    });
  }

  /** @param {Socket} socket */
  async #refresh(socket) {
    try {
      await socket.call("rt.refresh", { ticket: await this.#api.ticket({ fresh: true }) });
    } catch (cause) {
      const error = toBelfryError(cause, "refreshing");
      // A new ticket that is refused may be another user's, and a new socket will say.
      if (error.reason === "invalid_params" && socket === this.#socket) this.reconnect();
      throw error;
    }
    /** @type {Session} */
    const session = await socket.call("rt.session", {});
    if (socket === this.#socket) {
      this.session = session;
      this.#planRefresh(socket, session);
    }
    return session;
  }

  /** @param {BelfryError} error */
  #retry(error) {
    const attempt = this.#giveUp();
    const spent = ++this.#failures >= MAX_FAILURES;
    if (!spent) this.#timer.start(backoff(this.#failures), () => this.#connect());
    this.#enter(spent ? "failed" : "reconnecting");
    if (attempt === this.#attempt) this.#hooks.error(error);
  }

  /** @param {State} state */
  #rest(state) {
    this.#giveUp();
    this.#enter(state);
  }

  /** Drops the socket or the attempt in hand, and returns the next attempt's number. */
  #giveUp() {
    this.#timer.stop();
    this.#socket?.close();
    this.#socket = undefined;
    this.session = null;
    return ++this.#attempt;
  }

  /** @param {State} state */
  #enter(state) {
    if (this.state === state) return;
    this.state = state;
    if (!this.#onItsWay) for (const finish of this.#waiting) finish();
    this.#hooks.state(state);
  }
}
