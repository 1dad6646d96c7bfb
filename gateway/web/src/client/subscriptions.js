import { isTooLong } from "./binary.js";
import { BelfryError } from "./errors.js";
import { guarded } from "./listeners.js";
import { Refetcher } from "./refetcher.js";
import { Timer, backoff } from "./timing.js";

/**
 * @typedef {object} SubscribeOptions
 * @property {() => unknown} [refetch] Once the topic is first live, and then whenever it is stale.
 *   What you fetch here misses nothing. If it throws or rejects, the client's `onError` is told
 *   and it is called again.
 * @property {() => void} [onLive] Each time that delivery starts, without jitter: at first, and
 *   after a reconnect or a gap.
 * @property {(event: import("./binary.js").BinaryEvent) => void} [onBinary]
 * @property {(error: BelfryError) => void} [onError] The topic was refused, for good.
 */

/** @typedef {SubscribeOptions & {onEvent: (event: any) => void, name: string}} Subscriber */
/** @typedef {Subscriber & {refetcher: Refetcher, started?: boolean}} Holder */

/**
 * @typedef {object} Entry
 * @property {Set<Holder>} holders
 * @property {boolean} live
 * @property {boolean} wasLive
 * @property {boolean} [inTenant] When it was last live, it named one of the session's tenants.
 * @property {boolean} late Events may have been missed since it was asked for.
 * @property {Timer} retry
 */

/**
 * @typedef {object} Hooks
 * @property {(topic: string) => void} resumed It is live, after a time in which it was not.
 * @property {() => string[]} tenants Those of the socket's session.
 * @property {() => void} settled No topic waits for an answer.
 * @property {(notice: {topic: string, reason: string}) => void} revoked
 * @property {(error: BelfryError) => void} refused For a holder without an `onError`.
 * @property {(error: BelfryError) => void} refetchFailed
 */

const UUID = "[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}";
const ID_IN_TOPIC = new RegExp(`^(?:([^:]+:)(${UUID})$|(user:)(${UUID})(?=:[a-z]+$))`);

/**
 * The gateway sends a UUID back in lower case.
 * @param {string} topic
 */
const canonical = (topic) =>
  topic
    .replace(/\p{Surrogate}/gu, "\ufffd")
    .replace(ID_IN_TOPIC, (found) => found.slice(0, -36) + found.slice(-36).toLowerCase());

/** What a refusal means for a topic that was held before the socket was lost. */
const LOST_FOR = new Map([
  ["no_read", "grant_revoked"],
  ["topic_forbidden", "role_lost"],
]);

/**
 * Whether the topic has the form `{name}:{tenant}` or `{name}:{tenant}/{text}`, with one of these.
 * @param {string} topic
 * @param {string[]} tenants
 */
function namesTenant(topic, tenants) {
  const [start = ""] = topic.split("/");
  return tenants.includes(canonical(start).slice(start.indexOf(":") + 1));
}

/** @param {Holder} holder */
function start(holder) {
  guarded(() => holder.onLive?.());
  if (holder.started) return;
  holder.started = true;
  holder.refetcher.request();
}

/** The topics that the application wants, counted, and put on each socket in turn. */
export class Subscriptions {
  /** @type {Map<string, Entry>} */
  #entries = new Map();
  /** @type {import("./socket.js").Socket | undefined} */
  #socket;
  #hooks;
  /** @type {Set<Timer>} One for each topic that may still take a slot on the socket. */
  #leaving = new Set();

  /** @param {Hooks} hooks */
  constructor(hooks) {
    this.#hooks = hooks;
  }

  /** Has every topic reported as resumed when it is next live. */
  markLate() {
    for (const entry of this.#entries.values()) entry.late = true;
  }

  /**
   * The ways in which the application has written a topic, or else the topic itself.
   * @param {string} topic
   */
  spellings(topic) {
    const holders = this.#entries.get(topic)?.holders ?? [{ name: topic }];
    return [...new Set([...holders].map(({ name }) => name))];
  }

  /**
   * @param {Subscriber} subscriber
   * @returns {() => void}
   */
  add(subscriber) {
    const holder = { ...subscriber, refetcher: this.#newRefetcher(subscriber) };
    const topic = canonical(holder.name);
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
    if (!known && isTooLong(topic)) {
      const error = new BelfryError("topic_too_long", { topic: topic.slice(0, 255) });
      this.#entries.delete(topic);
      queueMicrotask(() => this.#refuse(topic, entry, error));
    } else if (!known) {
      this.#ask(topic, entry);
    }
    if (known?.live) {
      queueMicrotask(() => entry.holders.has(holder) && start(holder));
    }
    return () => {
      holder.refetcher.stop();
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
    for (const retry of this.#leaving) retry.stop();
    this.#leaving.clear();
    for (const entry of this.#entries.values()) {
      entry.live = false;
      entry.retry.stop();
      // The topic is stale once it is live again, which asks for a refetch anew.
      for (const { refetcher } of entry.holders) refetcher.pause();
    }
  }

  /** Ends every subscription, in silence. */
  close() {
    for (const [topic, entry] of this.#entries) this.#remove(topic, entry);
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
    const [topic = notice.topic] = this.spellings(notice.topic);
    // If it is not live, this is about an earlier subscription, and its own answer will follow.
    if (entry?.live) this.#remove(notice.topic, entry);
    this.#hooks.revoked({ ...notice, topic });
  }

  /** @param {Subscriber} subscriber */
  #newRefetcher({ name: topic, refetch }) {
    return new Refetcher(
      () => refetch?.(),
      (cause) => {
        const detail = cause instanceof Error ? cause.message : undefined;
        this.#hooks.refetchFailed(new BelfryError("refetch_failed", { topic, detail, cause }));
      },
    );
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
      if (error?.passing || (error?.reason === "sub_limit" && this.#leaving.size > 0)) {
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
    entry.inTenant = namesTenant(topic, this.#hooks.tenants());
    this.#tell(entry, start);
  }

  /**
   * @param {string} topic
   * @param {Entry} entry
   * @param {BelfryError} error
   */
  #refuse(topic, entry, error) {
    const [name = topic] = this.spellings(topic);
    this.#remove(topic, entry);
    const lostTenant = entry.inTenant && !namesTenant(topic, this.#hooks.tenants());
    const usual = entry.wasLive && LOST_FOR.get(error.reason);
    const reason = usual === "role_lost" && lostTenant ? "tenant_lost" : usual;
    if (reason) return this.#hooks.revoked({ topic: name, reason });
    this.#tell(entry, ({ onError = this.#hooks.refused }) => onError(error));
  }

  /** @param {string} topic */
  #leave(topic, failures = 0) {
    if (!this.#socket || this.#entries.has(topic)) return;
    const retry = new Timer();
    this.#leaving.add(retry);
    this.#socket.request("rt.unsubscribe", { topic }, (error) => {
      if (!error?.passing || error.reason === "disconnected")
        return void this.#leaving.delete(retry);
      retry.start(backoff(Math.min(failures + 1, 3)), () => {
        this.#leaving.delete(retry);
        this.#leave(topic, failures + 1);
      });
    });
  }

  /**
   * @param {string} topic
   * @param {Entry} entry
   */
  #remove(topic, entry) {
    entry.retry.stop();
    for (const { refetcher } of entry.holders) refetcher.stop();
    this.#entries.delete(topic);
  }

  #checkSettled() {
    for (const { live } of this.#entries.values()) if (!live) return;
    if (this.#socket) this.#hooks.settled();
  }
}
