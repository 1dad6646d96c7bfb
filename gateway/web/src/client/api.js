import { BelfryError, toBelfryError } from "./errors.js";
import { Listeners } from "./listeners.js";
import { ANSWER_MS, Timer } from "./timing.js";

/**
 * @typedef {object} ApiOptions
 * @property {string | URL} [url] The gateway, with any path prefix. By default, the page's origin.
 * @property {(need: {fresh: boolean}) => string | Promise<string>} [getToken] Gives a JWT, for each
 *   request. `fresh` means that the last one was refused or is about to expire.
 * @property {() => Ticket | Promise<Ticket>} [getTicket] Gives a new ticket from your own backend.
 * @property {() => string | Promise<string>} [getCsrfToken] For cookie sign-in, if the page cannot
 *   read that cookie.
 * @property {(url: string, init: RequestInit) => Promise<Response>} [fetch] In place of the global
 *   one, say to sign requests with DPoP.
 */

/** @typedef {string | {ticket: string} | {subprotocol: string}} Ticket */

/**
 * @typedef {object} Config
 * @property {{message_bus: boolean, notifications: boolean}} features
 * @property {number} messagebus_keepalive_seconds
 * @property {string} [csrf_cookie]
 */

export const TICKET_PREFIX = "oxi.ticket.";
/** In a request to the inbox, the user that it is meant for. In the reply, the token's user. */
const USER_HEADER = "belfry-user";

/** @param {string} name */
function readCookie(name) {
  const cookie = globalThis.document?.cookie.split("; ").find((it) => it.startsWith(`${name}=`));
  return cookie?.slice(name.length + 1) ?? "";
}

/**
 * Throws unless `response` is a success.
 * @param {Response} response
 * @param {string} path
 */
async function accepted(response, path) {
  if (response.ok) return response;
  // A proxy's error page is not JSON.
  const { error = "unavailable", message = `HTTP ${response.status} for ${path}` } = await response
    .json()
    .catch(() => ({}));
  throw new BelfryError(error, { detail: message, code: response.status });
}

/** The gateway's HTTP routes. Every failure is a BelfryError. */
export class Api {
  /** How far the gateway's clock is ahead of ours. */
  skewMs = 0;
  /** @type {Listeners<void>} Told when the gateway refuses the credentials, even fresh ones. */
  unauthorized = new Listeners();
  #options;
  #base;
  #closed = false;
  /** @type {Promise<Config> | undefined} */
  #config;
  /** @type {Set<AbortController>} */
  #underWay = new Set();

  /**
   * @param {ApiOptions} options
   * @param {import("./identity.js").Identity} identity
   */
  constructor(options, identity) {
    this.identity = identity;
    this.#options = options;
    const base = new URL(options.url ?? "/", globalThis.location?.href);
    if (!/^(http|ws)s?:$/.test(base.protocol)) {
      throw new TypeError("url must start with http:// or https://, or be a path");
    }
    this.#base = base.origin.replace(/^ws/, "http") + base.pathname.replace(/\/+$/, "");
  }

  get socketUrl() {
    return `${this.#base.replace(/^http/, "ws")}/api/rt/ws?gaps=1`;
  }

  /** @returns {Promise<Config>} */
  config({ again = false } = {}) {
    if (again || !this.#config) {
      this.#config = this.#bounded("GET /api/config", async (signal) => {
        const response = await accepted(
          await this.#fetch("/api/config", { signal }),
          "/api/config",
        );
        // The header has whole seconds, so a small difference says nothing.
        const skew = Date.parse(response.headers.get("date") ?? "") - Date.now();
        this.skewMs = Math.abs(skew) > 2000 ? skew : 0;
        return response.json();
      });
      this.#config.catch(() => (this.#config = undefined));
    }
    return this.#config;
  }

  /** @returns {Promise<string>} */
  async ticket({ fresh = false } = {}) {
    const { getTicket } = this.#options;
    if (!getTicket) return (await this.#request("POST", "/api/rt/ticket", { fresh })).ticket;
    return this.#bounded("getTicket", async () => {
      const given = await getTicket();
      const text =
        typeof given === "string" ? given : "ticket" in given ? given.ticket : given.subprotocol;
      return text.trim().replace(TICKET_PREFIX, "");
    });
  }

  /**
   * A request to the inbox of the client's present user. The gateway refuses it as `wrong_user` if
   * the credentials have become another's.
   * @param {string} method
   * @param {string} path
   */
  inbox(method, path) {
    return this.#request(method, `/api/notifications${path}`, { meantFor: this.identity.user });
  }

  /** Fails every request, from now on too. */
  close() {
    this.#closed = true;
    for (const controller of this.#underWay) controller.abort(new BelfryError("closed"));
  }

  /**
   * A request that is signed in.
   * @param {string} method
   * @param {string} path
   * @param {{fresh?: boolean, meantFor?: string | null}} terms
   * @returns {Promise<any>} The reply's JSON, if it has any.
   */
  async #request(method, path, { fresh = false, meantFor }) {
    const { csrf_cookie } = await this.config();
    const { getToken, getCsrfToken } = this.#options;
    try {
      return await this.#bounded(`${method} ${path}`, async (signal) => {
        /** @type {RequestInit & {headers: Record<string, string>}} */
        const init = { method, signal, headers: {} };
        if (meantFor !== undefined) init.headers[USER_HEADER] = encodeURIComponent(meantFor ?? "");
        if (getToken) {
          init.headers.authorization = `Bearer ${await getToken({ fresh })}`;
        } else if (csrf_cookie) {
          init.credentials = "include";
          init.headers["x-csrf-token"] = (await getCsrfToken?.()) ?? readCookie(csrf_cookie);
        }
        const response = await this.#fetch(path, init);
        this.#checkUser(response, meantFor);
        await accepted(response, path);
        return response.status === 204 ? undefined : response.json();
      });
    } catch (error) {
      const { code, reason } = /** @type {BelfryError} */ (error);
      // The application's cached token may lag behind the ticket that it gave for the socket.
      const lagging = reason === "wrong_user" && meantFor === this.identity.user;
      if (getToken && !fresh && (code === 401 || lagging)) {
        return this.#request(method, path, { fresh: true, meantFor });
      }
      if (code === 401) this.unauthorized.emit();
      throw error;
    }
  }

  /**
   * Takes note of the user that a reply names, and throws if it has another user's data.
   * @param {Response} response
   * @param {string | null | undefined} meantFor
   */
  #checkUser(response, meantFor) {
    const named = response.headers.get(USER_HEADER);
    if (!named) return;
    const user = decodeURIComponent(named);
    // What the client has learnt since it made the request is newer than this reply.
    if (meantFor === this.identity.user) this.identity.seenOnInbox(user);
    if (response.ok && user !== (meantFor ?? this.identity.user)) {
      throw new BelfryError("wrong_user", { detail: "the reply is for another user" });
    }
  }

  /**
   * @param {string} path
   * @param {RequestInit} init
   */
  #fetch(path, init) {
    return (this.#options.fetch ?? fetch)(this.#base + path, init);
  }

  /**
   * Gives up on `work` in time, also if it hangs in the application's callback.
   * @template Result
   * @param {string} doing
   * @param {(signal: AbortSignal) => Promise<Result>} work
   * @returns {Promise<Result>}
   */
  #bounded(doing, work) {
    if (this.#closed) return Promise.reject(new BelfryError("closed"));
    const controller = new AbortController();
    const { signal } = controller;
    const timer = new Timer();
    timer.start(ANSWER_MS, () => controller.abort(new Error("no answer in time")));
    this.#underWay.add(controller);
    return new Promise((resolve, reject) => {
      /** @param {unknown} error */
      const fail = (error) => reject(toBelfryError(error, doing));
      signal.onabort = () => fail(signal.reason);
      work(signal).then(resolve, fail);
    }).finally(() => {
      timer.stop();
      this.#underWay.delete(controller);
    });
  }
}
