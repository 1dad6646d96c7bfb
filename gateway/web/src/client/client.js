import { Api } from "./api.js";
import { encodeBinary } from "./binary.js";
import { Connection } from "./connection.js";
import { Identity } from "./identity.js";
import { Listeners } from "./listeners.js";
import { NotificationsStore } from "../inbox/store.js";
import { Subscriptions } from "./subscriptions.js";
import { Timer } from "./timing.js";

/** @typedef {import("./errors.js").BelfryError} BelfryError */
/** @typedef {import("./connection.js").State} State */
/** @typedef {import("./identity.js").UserChange} UserChange */
/** @typedef {{topic: string, reason: string}} TopicNotice */
/** @typedef {{user: string, connection: string}} Member */
/** @typedef {{sent: number, dropped: number, gone: number, unconfirmed: number}} Delivery */

/**
 * `staleJitterMs` is how long `onStale` may be put off: 3,000 by default.
 * @typedef {import("./api.js").ApiOptions & import("./connection.js").ConnectionOptions
 *   & {staleJitterMs?: number}} ClientOptions
 */

/**
 * @template Data
 * @typedef {{[Name in keyof Data]: {topic: string, event: Name, data: Data[Name], id?: string,
 *   from?: Member}}[keyof Data]} EventOf
 */

/**
 * The params of an `rt.event`. Testing `event` narrows `data`.
 * @template {object} [Own={}]
 * @typedef {EventOf<import("./catalogue.js").Events> | EventOf<Own>
 *   | ([keyof Own & `client-${string}`] extends [never]
 *     ? EventOf<Record<`client-${string}`, unknown>> : never)} BusEvent
 */

/**
 * A connection to a gateway, which opens at once and looks after itself. Each `on...` method
 * returns what removes its listener.
 * @template {object} [Own={}] Your own events' names, and their data.
 */
export class MessageBusClient {
  #api;
  #connection;
  #subscriptions;
  /** @type {NotificationsStore | undefined} */
  #store;
  #on = {
    /** @type {Listeners<State>} */ state: new Listeners(),
    /** @type {Listeners<BusEvent<Own>>} */ event: new Listeners(),
    /** @type {Listeners<import("./binary.js").BinaryEvent>} */ binary: new Listeners(),
    /** @type {Listeners<void>} */ reconnect: new Listeners(),
    /** @type {Listeners<TopicNotice>} */ gap: new Listeners(),
    /** @type {Listeners<TopicNotice>} */ revoked: new Listeners(),
    /** @type {Listeners<{topics: string[]}>} */ stale: new Listeners(),
    /** @type {Listeners<UserChange>} */ userChange: new Listeners(),
    /** @type {Listeners<BelfryError>} */ error: new Listeners(),
  };
  #sockets = 0;
  #owesReconnect = false;
  /** @type {State} The last state that was announced. */
  #previous = "connecting";
  /** The user is waiting, and tabs do not come back in crowds. */
  #backFromHiding = false;
  /** The page still shows what it fetched for another user, so its refetch is not put off. */
  #userIsNew = false;
  /** @type {Set<string>} */
  #stale = new Set();
  #staleTimer = new Timer();
  #staleJitterMs;

  /** @param {ClientOptions} [options] */
  constructor(options = {}) {
    this.#staleJitterMs = options.staleJitterMs ?? 3000;
    const identity = new Identity(Boolean(options.getTicket), (change, seenOn) => {
      this.#stale.clear();
      this.#userIsNew = true;
      this.#connection.changeUser({ newSocket: seenOn === "inbox" });
      this.#on.userChange.emit(change);
    });
    this.#api = new Api(options, identity);
    this.#subscriptions = new Subscriptions({
      resumed: (topic) => this.#markStale(topic),
      tenants: () => this.session?.tenants ?? [],
      settled: () => this.#onSettled(),
      revoked: (notice) => this.#on.revoked.emit(notice),
      refused: (error) => this.#report(error, true),
      refetchFailed: (error) => this.#report(error, true),
    });
    this.#connection = new Connection(this.#api, options, {
      opened: (socket) => this.#onOpened(socket),
      state: (state) => this.#onState(state),
      push: (method, params) => this.#onPush(method, params),
      binary: (event) => {
        this.#subscriptions.tell(event.topic, (holder) => holder.onBinary?.(event));
        this.#on.binary.emit(event);
      },
      error: (error) => this.#report(error, !error.passing || this.state === "failed"),
    });
  }

  /** @returns {State} */
  get state() {
    return this.#connection.state;
  }

  /**
   * Null unless it is connected.
   * @returns {import("./connection.js").Session | null}
   */
  get session() {
    return this.#connection.session;
  }

  /** The user's inbox, which loads when this is first read. */
  get notifications() {
    return (this.#store ??= new NotificationsStore(this, this.#api));
  }

  /**
   * Lasts through reconnects, until it is released, refused or revoked.
   * @param {string} topic
   * @param {(event: BusEvent<Own>) => void} handler
   * @param {import("./subscriptions.js").SubscribeOptions} [options]
   * @returns {() => void} Its release. The last release of a topic unsubscribes.
   */
  subscribe(topic, handler, options = {}) {
    return this.#subscriptions.add({ ...options, name: topic, onEvent: handler });
  }

  /**
   * @param {string} topic One that this client has subscribed to.
   * @param {`client-${string}`} event
   * @param {unknown} [data]
   * @param {{excludeSelf?: boolean, report?: boolean}} [options]
   * @returns {Promise<{subscribers: number, delivery?: Delivery, partial?: boolean}>}
   */
  async publish(topic, event, data = {}, { excludeSelf, report } = {}) {
    const params = { topic, event, data, exclude_self: excludeSelf, report };
    return this.#connection.withSocket((socket) => socket.call("rt.publish", params));
  }

  /**
   * Resolves once it is sent. A refusal goes to `onError`.
   * @param {string} topic
   * @param {ArrayBuffer | ArrayBufferView} data
   * @returns {Promise<void>}
   */
  async publishBinary(topic, data, { excludeSelf = false } = {}) {
    const frame = encodeBinary(topic, data, excludeSelf);
    return this.#connection.withSocket((socket) => socket.sendBinary(frame));
  }

  /**
   * @param {string} topic A presence topic that this client has subscribed to.
   * @returns {Promise<{count: number, members: Member[]}>}
   */
  members(topic) {
    return this.#connection.withSocket((socket) => socket.call("rt.members", { topic }));
  }

  /** @param {(state: State) => void} listener */
  onState(listener) {
    return this.#on.state.add(listener);
  }

  /**
   * Every event, including those that a backend sends to this socket unasked.
   * @param {(event: BusEvent<Own>) => void} listener
   */
  onEvent(listener) {
    return this.#on.event.add(listener);
  }

  /** @param {(event: import("./binary.js").BinaryEvent) => void} listener */
  onBinary(listener) {
    return this.#on.binary.add(listener);
  }

  /**
   * A later socket has opened, and every subscription is live again or over.
   * @param {() => void} listener
   */
  onReconnect(listener) {
    return this.#on.reconnect.add(listener);
  }

  /** @param {(notice: TopicNotice) => void} listener */
  onGap(listener) {
    return this.#on.gap.add(listener);
  }

  /**
   * The topic's subscriptions are over, also if that happened while the client was away.
   * @param {(notice: TopicNotice) => void} listener
   */
  onRevoked(listener) {
    return this.#on.revoked.add(listener);
  }

  /**
   * Refetch now: these topics may have missed events, for whatever cause.
   * @param {(stale: {topics: string[]}) => void} listener
   */
  onStale(listener) {
    return this.#on.stale.add(listener);
  }

  /**
   * The page's credentials have become another user's. The store has been emptied, and every
   * subscription is being asked for again as that user. Drop what you show of the previous one.
   * @param {(change: UserChange) => void} listener
   */
  onUserChange(listener) {
    return this.#on.userChange.add(listener);
  }

  /**
   * Failures that no promise carries. With no listener, the lasting ones go to the console.
   * @param {(error: BelfryError) => void} listener
   */
  onError(listener) {
    return this.#on.error.add(listener);
  }

  /**
   * Renews the socket's sign-in now, with a fresh token or ticket. Call it when the user has joined
   * a tenant or gained a role, before subscribing to what that allows.
   * @returns {Promise<import("./connection.js").Session>}
   */
  refresh() {
    return this.#connection.refresh();
  }

  /** Starts afresh with a new ticket, from any state but `closed`. */
  reconnect() {
    this.#connection.reconnect();
  }

  close() {
    this.#subscriptions.close();
    this.#connection.close();
  }

  /** @param {import("./socket.js").Socket} socket */
  #onOpened(socket) {
    this.#owesReconnect = ++this.#sockets > 1;
    // Whatever the page fetched as it loaded is old, if the first socket has been slow to come.
    if (this.#previous !== "connecting") this.#subscriptions.markLate();
    this.#subscriptions.attach(socket);
    const user = this.session?.user;
    if (user && this.#previous !== "connecting") this.#markStale(`user:${user}:notifications`);
  }

  #onSettled() {
    const urgent = this.#backFromHiding || this.#userIsNew;
    this.#userIsNew = false;
    if (!this.#owesReconnect) return;
    this.#owesReconnect = false;
    if (urgent) this.#announceStale();
    this.#backFromHiding = false;
    this.#on.reconnect.emit();
  }

  /** @param {State} state */
  #onState(state) {
    if (state !== "connected") {
      this.#backFromHiding = this.#previous === "hidden";
      this.#subscriptions.detach();
      this.#staleTimer.stop();
    }
    this.#previous = state;
    this.#on.state.emit(state);
  }

  /**
   * @param {string} method
   * @param {any} params
   */
  #onPush(method, params) {
    if (method === "rt.event") {
      this.#subscriptions.tell(params.topic, (holder) => holder.onEvent(params));
      this.#on.event.emit(params);
    } else if (method === "rt.gap") {
      this.#markStale(params.topic);
      this.#subscriptions.tell(params.topic, (holder) => holder.onLive?.());
      this.#on.gap.emit({ ...params, topic: this.#subscriptions.spellings(params.topic)[0] });
    } else if (method === "rt.revoked") {
      this.#stale.delete(params.topic);
      this.#subscriptions.revoke(params);
    }
  }

  /** @param {string} topic */
  #markStale(topic) {
    this.#stale.add(topic);
    if (this.#staleTimer.running) return;
    // The least delay lets the topics of one outage arrive together.
    const delay = this.#staleJitterMs * (0.05 + 0.95 * Math.random());
    this.#staleTimer.start(delay, () => this.#announceStale());
  }

  #announceStale() {
    this.#staleTimer.stop();
    const stale = [...this.#stale];
    this.#stale.clear();
    const topics = stale.flatMap((topic) => this.#subscriptions.spellings(topic));
    for (const topic of stale)
      this.#subscriptions.tell(topic, (holder) => holder.refetcher.request());
    if (topics.length > 0) this.#on.stale.emit({ topics });
  }

  /**
   * @param {BelfryError} error
   * @param {boolean} lasting
   */
  #report(error, lasting) {
    if (this.#on.error.size > 0) this.#on.error.emit(error);
    else if (lasting) console.warn(error);
  }
}
