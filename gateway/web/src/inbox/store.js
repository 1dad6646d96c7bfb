// The rules:
//
// 1. Reads take turns, so an older answer never lands on a newer one. Callers share a read that has
//    not begun.
// 2. New rows are fetched after the newest that has been seen. The server dates rows in the order
//    of their commits, so that misses nothing.
// 3. Reads and deletes made elsewhere are found by fetching again all the rows that are held.
// 4. A change made here shows at once, laid over what the server said, until that includes it.
// 5. Everything is dropped when the user changes, is removed by a backend, or can no longer sign in.
//    No read or change from before that lands afterwards.

import { BelfryError } from "../client/errors.js";
import { Listeners, guarded } from "../client/listeners.js";
import { isHidden, watchPage } from "../client/page.js";
import { MAX_FAILURES, Timer, backoff } from "../client/timing.js";

/**
 * @typedef {object} Notification
 * @property {string} id
 * @property {string} kind
 * @property {any} payload Any JSON. `Payloads` has the typed kinds.
 * @property {string} created_at
 * @property {string | null} read_at
 */

/**
 * @typedef {object} Snapshot
 * @property {readonly Notification[]} items Newest first.
 * @property {number} unread In the whole inbox, loaded or not.
 * @property {boolean} hasMore Whether `loadOlder` would find any.
 * @property {boolean} loaded
 * @property {BelfryError | null} error Why the last read failed.
 */

/** @typedef {(snapshot: Snapshot) => Partial<Snapshot>} Change */
/** @typedef {{items: Notification[], unread_count: number, has_more: boolean}} Page */

const PAGE = 50;
const MAX_PAGE = 500;
const POLL_MS = 60_000;
/** States in which no poke comes, though HTTP may work. */
const UNPOKED = ["disabled", "reconnecting", "failed"];
const BEGINNING = "1970-01-01T00:00:00.000000Z";
/** @type {Snapshot} */
const EMPTY = { items: [], unread: 0, hasMore: false, loaded: false, error: null };

/**
 * By id, with the incoming row winning. Times sort as text.
 * @param {readonly Notification[]} held
 * @param {readonly Notification[]} incoming
 */
function merge(held, incoming) {
  const byId = new Map([...held, ...incoming].map((row) => [row.id, row]));
  return [...byId.values()].sort((a, b) => (a.created_at < b.created_at ? 1 : -1));
}

/** @param {readonly Notification[]} rows */
const countUnread = (rows) => rows.filter((row) => row.read_at === null).length;

/** A user's inbox, kept up to date. Get it as `client.notifications`. Its methods are bound. */
export class NotificationsStore {
  #client;
  #api;
  /** @type {Snapshot} As the server last gave it. */
  #held = { ...EMPTY };
  #shown = this.#held;
  /** @type {Set<Change>} */
  #changes = new Set();
  #newest = BEGINNING;
  /** @type {Promise<void>} */
  #turn = Promise.resolve();
  /** @type {Map<() => Promise<void>, Promise<void>>} */
  #queued = new Map();
  /** Counts the times that everything was dropped. */
  #generation = 0;
  /** The generation in which the running read began. */
  #readGeneration = 0;
  #failures = 0;
  #timer = new Timer();
  /** @type {Listeners<Snapshot>} */
  #listeners = new Listeners();
  /** @type {Listeners<Notification[]>} */
  #fresh = new Listeners();

  /**
   * @param {import("../client/client.js").MessageBusClient<any>} client
   * @param {import("../client/api.js").Api} api
   */
  constructor(client, api) {
    this.#client = client;
    this.#api = api;
    const sync = () => void this.refresh().catch(() => {});
    /** @param {string} topic */
    const isOwn = (topic) =>
      topic.toLowerCase() === `user:${client.session?.user}:notifications`.toLowerCase();
    client.onEvent(({ topic, event }) => {
      if (!isOwn(topic)) return;
      if (event === "notification_received") this.refreshDelta().catch(() => {});
      if (event === "notifications_changed") sync();
    });
    client.onStale(({ topics }) => topics.some(isOwn) && sync());
    api.identity.ended.add(() => {
      this.#drop(null);
      sync();
    });
    // A page without a socket learns of an erasure when its token is refused, say for a ticket.
    api.unauthorized.add(() => this.#held.loaded && sync());
    const syncIfAlone = () => UNPOKED.includes(client.state) && sync();
    const stopWatching = watchPage(false, { back: syncIfAlone, online: syncIfAlone });
    let first = client.state === "connecting";
    client.onState((state) => {
      // Something may have happened between the first read and the first socket.
      if (state === "connected" && (first || !this.#held.loaded)) sync();
      first = false;
      // EraseUser closes the socket before it deletes the rows, so a read now could still find them.
      if (state === "removed") {
        this.#drop(new BelfryError("disconnected", { detail: "a backend has removed the client" }));
      }
      if (state === "closed") stopWatching();
      this.#plan();
    });
    sync();
  }

  get items() {
    return this.#shown.items;
  }

  get unread() {
    return this.#shown.unread;
  }

  get hasMore() {
    return this.#shown.hasMore;
  }

  /** The same object until something changes. */
  getSnapshot = () => this.#shown;

  /**
   * Calls `listener` now, and after each change.
   * @param {(snapshot: Snapshot) => void} listener
   * @returns {() => void} What removes it.
   */
  subscribe = (listener) => {
    const remove = this.#listeners.add(listener);
    guarded(() => listener(this.#shown));
    return remove;
  };

  /**
   * Unread rows that have arrived since the first load, newest first, each once.
   * @param {(rows: Notification[]) => void} listener
   */
  onFresh = (listener) => this.#fresh.add(listener);

  /** Fetches new rows, and again all that are held. */
  refresh = () => this.#read(this.#readAll);

  /** Fetches new rows only. */
  refreshDelta = () => this.#read(this.#readNewer);

  loadOlder = () => this.#read(this.#readOlder);

  /** @param {string} id */
  markRead = (id) =>
    this.#write(
      "POST",
      `/${encodeURIComponent(id)}/read`,
      this.#marking((row) => row.id === id),
    );

  markAllRead = () => {
    const newest = this.#newest;
    const mark = this.#marking((row) => row.created_at <= newest);
    return this.#write("POST", "/read-all", (snapshot) => {
      const { items } = mark(snapshot);
      return { items, unread: countUnread(items) };
    });
  };

  /** @param {string} id */
  delete = (id) =>
    this.#write("DELETE", `/${encodeURIComponent(id)}`, ({ items, unread }) => ({
      items: items.filter((row) => row.id !== id),
      unread: Math.max(0, unread - countUnread(items.filter((row) => row.id === id))),
    }));

  #readAll = async () => {
    const { items, loaded, hasMore } = this.#held;
    // With none held there is nothing to keep up, and one page will do.
    const oldest = items.at(-1)?.created_at ?? (loaded && !hasMore ? BEGINNING : "~");
    let page = await this.#list({ limit: Math.min(MAX_PAGE, items.length + PAGE) });
    const rows = page.items;
    for (let last; page.has_more && (last = rows.at(-1)) && last.created_at > oldest;) {
      page = await this.#list({ limit: MAX_PAGE, before: last.created_at });
      rows.push(...page.items);
    }
    const kept = rows.filter((row, i) => i < PAGE || row.created_at >= oldest);
    this.#land(kept, page, { hasMore: page.has_more || kept.length < rows.length });
  };

  #readNewer = async () => {
    if (!this.#held.loaded || this.#held.error) return this.#readAll();
    /** @type {Notification[]} */
    const rows = [];
    let page;
    do {
      const after = page?.items[0]?.created_at ?? this.#newest;
      page = await this.#list({ limit: MAX_PAGE, after });
      rows.push(...page.items);
    } while (page.has_more);
    this.#land(merge(this.#held.items, rows), page);
  };

  #readOlder = async () => {
    if (this.#held.error) await this.#readAll();
    const before = this.#held.items.at(-1)?.created_at;
    if (!before) return this.#readAll();
    if (!this.#held.hasMore) return;
    const page = await this.#list({ limit: PAGE, before });
    this.#land(merge(this.#held.items, page.items), page, { hasMore: page.has_more });
  };

  /**
   * @param {{limit: number, before?: string, after?: string}} query
   * @returns {Promise<Page>}
   */
  async #list(query) {
    if (!(await this.#api.config()).features.notifications) {
      throw new BelfryError("no_storage", { detail: "the broker has no database" });
    }
    const search = new URLSearchParams({ ...query, limit: String(query.limit) });
    return this.#api.inbox("GET", `?${search}`);
  }

  /**
   * @param {Notification[]} items
   * @param {Page} page The last that was read.
   * @param {Partial<Snapshot>} [more]
   */
  #land(items, page, more) {
    if (this.#readGeneration !== this.#generation) return;
    const fresh = this.#held.loaded
      ? items.filter((row) => row.created_at > this.#newest && row.read_at === null)
      : [];
    const top = items[0]?.created_at ?? BEGINNING;
    if (top > this.#newest) this.#newest = top;
    this.#update({ items, unread: page.unread_count, loaded: true, error: null, ...more });
    if (fresh.length > 0) this.#fresh.emit(fresh);
  }

  /** @param {BelfryError | null} error */
  #drop(error) {
    this.#generation++;
    this.#newest = BEGINNING;
    this.#changes.clear();
    this.#queued.clear();
    this.#update({ ...EMPTY, error });
  }

  /** @param {() => Promise<void>} read */
  #read(read) {
    const asked = this.#generation;
    const run = async () => {
      this.#queued.delete(read);
      try {
        await this.#readThroughDrops(read, asked);
        this.#failures = 0;
      } catch (cause) {
        const error = /** @type {BelfryError} */ (cause);
        this.#failures++;
        if (error.code === 401 && this.#held.loaded) this.#drop(error);
        else this.#update({ error });
        throw error;
      } finally {
        this.#plan();
      }
    };
    const result = this.#queued.get(read) ?? this.#inTurn(run);
    this.#queued.set(read, result);
    return result;
  }

  /**
   * Runs `read`. If everything is dropped meanwhile, its outcome is void and the inbox is read anew.
   * @param {() => Promise<void>} read
   * @param {number} asked The generation in which it was asked for.
   * @returns {Promise<void>}
   */
  async #readThroughDrops(read, asked) {
    if (asked !== this.#generation && this.#client.state === "removed") return;
    const begun = (this.#readGeneration = this.#generation);
    await read().catch((error) => {
      if (begun === this.#generation) throw error;
    });
    if (begun !== this.#generation) await this.#readThroughDrops(this.#readAll, begun);
  }

  /** @param {() => void | Promise<void>} work */
  #inTurn(work) {
    const result = this.#turn.then(work);
    this.#turn = result.catch(() => {});
    return result;
  }

  /** Sets the next read that no poke will ask for: after a failure, or without a socket. */
  #plan() {
    this.#timer.stop();
    const { state } = this.#client;
    if (["closed", "removed", "hidden"].includes(state)) return;
    const failed = this.#failures > 0 && this.#held.error?.reason !== "no_storage";
    if (!failed && !UNPOKED.includes(state)) return;
    const delay = failed && this.#failures < MAX_FAILURES ? backoff(this.#failures) : POLL_MS;
    this.#timer.start(delay, () =>
      isHidden() && !failed ? this.#plan() : this.refresh().catch(() => {}),
    );
  }

  /** @param {(row: Notification) => boolean} chosen */
  #marking(chosen) {
    const read_at = new Date().toISOString().replace("Z", "000Z");
    /** @param {Snapshot} snapshot */
    return ({ items, unread }) => ({
      items: items.map((row) => (chosen(row) && !row.read_at ? { ...row, read_at } : row)),
      unread: Math.max(0, unread - countUnread(items.filter(chosen))),
    });
  }

  /**
   * @param {string} method
   * @param {string} path
   * @param {Change} change
   */
  async #write(method, path, change) {
    const asked = this.#generation;
    this.#changes.add(change);
    this.#shown = { ...this.#shown, ...change(this.#shown) };
    this.#listeners.emit(this.#shown);
    try {
      await this.#api.inbox(method, path);
      // A read that is under way may be from before the change, and must land first.
      await this.#inTurn(() => {
        if (this.#changes.delete(change)) this.#held = { ...this.#held, ...change(this.#held) };
      });
    } finally {
      if (this.#changes.delete(change)) this.#update();
    }
    // With a socket, the change's own poke does this.
    if (this.#client.state === "connected" || asked !== this.#generation) return;
    await this.refresh().catch(() => {});
  }

  /** @param {Partial<Snapshot>} [news] */
  #update(news) {
    this.#shown = this.#held = { ...this.#held, ...news };
    for (const change of this.#changes) this.#shown = { ...this.#shown, ...change(this.#shown) };
    this.#listeners.emit(this.#shown);
  }
}
