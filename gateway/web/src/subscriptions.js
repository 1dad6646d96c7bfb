import { guarded } from "./listeners.js";
import { Timer, backoff } from "./timing.js";

/** @typedef {import("./errors.js").BelfryError} BelfryError */

/**
 * @typedef {object} SubscribeOptions
 * @property {() => void} [onLive] Each time that delivery starts: at first, and after a reconnect
 *   or a gap. What you fetch from then on misses nothing.
 * @property {(event: import("./binary.js").BinaryEvent) => void} [onBinary]
 * @property {(error: BelfryError) => void} [onError] The topic was refused, for good.
 */

/** @typedef {SubscribeOptions & {onEvent: (event: any) => void}} Holder */

/**
 * @typedef {object} Entry
 * @property {Set<Holder>} holders
 * @property {boolean} live
 * @property {boolean} wasLive
 * @property {boolean} late Events may have been missed since it was asked for.
 * @property {Timer} retry
 */

/**
 * @typedef {object} Hooks
 * @property {(topic: string) => void} resumed It is live, after a time in which it was not.
 * @property {() => void} settled No topic waits for an answer.
 * @property {(notice: {topic: string, reason: string}) => void} revoked
 * @property {(error: BelfryError) => void} refused For a holder without an `onError`.
 */

const UUID = "[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}";
const ID_IN_TOPIC = new RegExp(`^(?:([^:]+:)(${UUID})$|(user:)(${UUID})(?=:[a-z]+$))`);

/**
 * The gateway sends a UUID back in lower case.
 * @param {string} topic
 */
const canonical = (topic) =>
  topic.replace(ID_IN_TOPIC, (found) => found.slice(0, -36) + found.slice(-36).toLowerCase());

/** What a refusal means for a topic that was held before the socket was lost. */
const LOST_FOR = new Map([
  ["no_read", "grant_revoked"],
  ["topic_forbidden", "role_lost"],
]);

/** The topics that the application wants, counted, and put on each socket in turn. */
export class Subscriptions {
  /** @type {Map<string, Entry>} */
  #entries = new Map();
  /** @type {import("./socket.js").Socket | undefined} */
  #socket;
  #hooks;

  /** @param {Hooks} hooks */
  constructor(hooks) {
    this.#hooks = hooks;
  }

  /** Has every topic reported as resumed when it is next live. */
  markLate() {
    for (const entry of this.#entries.values()) entry.late = true;
  }

  /**
   * @param {string} name
   * @param {Holder} holder
   * @returns {() => void}
   */
  add(name, holder) {
    const topic = canonical(name);
    const known = this.#entries.get(topic);
    /** @type {Entry} */
    const entry = known ?? {
      holders: new Set(),
      live: false,
      wasLive: false,
      late: false,
      retry: new Timer(),
    };
    entry.holders.add(holder);
    this.#entries.set(topic, entry);
    if (!known) this.#ask(topic, entry);
    if (known?.live) {
      queueMicrotask(() => entry.holders.has(holder) && guarded(() => holder.onLive?.()));
    }
    return () => {
      if (!entry.holders.delete(holder) || entry.holders.size > 0) return;
      if (this.#entries.get(topic) !== entry) return;
      this.#remove(topic, entry);
      this.#leave(topic);
      this.#checkSettled();
    };
  }

  /** @param {import("./socket.js").Socket} socket */
  attach(socket) {
    this.#socket = socket;
    for (const [topic, entry] of this.#entries) this.#ask(topic, entry);
    queueMicrotask(() => this.#checkSettled());
  }

  detach() {
    this.#socket = undefined;
    for (const entry of this.#entries.values()) {
      entry.live = false;
      entry.retry.stop();
    }
  }

  /**
   * @param {string} topic
   * @param {(holder: Holder) => void} call
   */
  tell(topic, call) {
    const entry = this.#entries.get(topic);
    if (entry) this.#tell(entry, call);
  }

  /** @param {{topic: string, reason: string}} notice */
  revoke(notice) {
    const entry = this.#entries.get(notice.topic);
    // If it is not live, this is about an earlier subscription, and its own answer will follow.
    if (entry?.live) this.#remove(notice.topic, entry);
    this.#hooks.revoked(notice);
  }

  /**
   * @param {Entry} entry
   * @param {(holder: Holder) => void} call
   */
  #tell({ holders }, call) {
    for (const holder of [...holders]) if (holders.has(holder)) guarded(() => call(holder));
  }

  /**
   * @param {string} topic
   * @param {Entry} entry
   */
  #ask(topic, entry, failures = 0) {
    this.#socket?.request("rt.subscribe", { topic }, (error) => {
      if (this.#entries.get(topic) !== entry || error?.reason === "disconnected") return;
      if (error?.passing) {
        entry.late = true;
        return entry.retry.start(backoff(failures + 1), () =>
          this.#ask(topic, entry, failures + 1),
        );
      }
      if (error) this.#refuse(topic, entry, error);
      else this.#accept(topic, entry);
      this.#checkSettled();
    });
  }

  /**
   * @param {string} topic
   * @param {Entry} entry
   */
  #accept(topic, entry) {
    if (entry.wasLive || entry.late) this.#hooks.resumed(topic);
    entry.live = entry.wasLive = true;
    this.#tell(entry, (holder) => holder.onLive?.());
  }

  /**
   * @param {string} topic
   * @param {Entry} entry
   * @param {BelfryError} error
   */
  #refuse(topic, entry, error) {
    this.#remove(topic, entry);
    const reason = entry.wasLive && LOST_FOR.get(error.reason);
    if (reason) return this.#hooks.revoked({ topic, reason });
    this.#tell(entry, ({ onError = this.#hooks.refused }) => onError(error));
  }

  /** @param {string} topic */
  #leave(topic, failures = 0) {
    const socket = this.#socket;
    socket?.request("rt.unsubscribe", { topic }, (error) => {
      if (!error?.passing || error.reason === "disconnected") return;
      const again = () =>
        socket === this.#socket && !this.#entries.has(topic) && this.#leave(topic, failures + 1);
      setTimeout(again, backoff(Math.min(failures + 1, 3)));
    });
  }

  /**
   * @param {string} topic
   * @param {Entry} entry
   */
  #remove(topic, entry) {
    entry.retry.stop();
    this.#entries.delete(topic);
  }

  #checkSettled() {
    for (const { live } of this.#entries.values()) if (!live) return;
    if (this.#socket) this.#hooks.settled();
  }
}
