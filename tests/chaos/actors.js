// What backends and browsers do during a campaign, and the history that they record.

import { setTimeout as sleep } from "node:timers/promises";
import { accessOf } from "../support/access.js";
import { event } from "../support/backend.js";
import { Client } from "../support/client.js";
import { token } from "../support/cluster.js";
import { notice } from "../support/inbox.js";
import { range, seeded } from "../support/traffic.js";

export const USERS = range(6, (i) => `u${i}`);
const FOLDERS = range(3, (i) => `folder:00000000-0000-4000-8000-00000000000${i}`);
const TENANTS = ["a", "b"];
const topicOf = (tenant) => `org:${tenant}/x`;
const TOPICS = [...FOLDERS, ...TENANTS.map(topicOf), "news:a", "news:b", "room:a"];
const LARGE = "x".repeat(30_000);

/** Times are in milliseconds, and no two are equal. A call that failed has no `acked`. */
export class History {
  faults = [];
  /** {stream, n, topic, began, acked}. A stream is what one broker took in order. */
  publications = [];
  /** {user, topic, from, until}: from a revoke's answer until the next grant was sent. */
  bans = [];
  /** {user, topic, began, from, until}: a RemoveFromTenant, sent at `began` and answered at `from`. */
  tenantRemovals = [];
  /** {user, session, from, until}: a Disconnect of one session, answered at `from`. */
  logouts = [];
  /** {user, key, began, acked, lost}. It is `lost` if a rewind may have taken it. */
  notifications = [];
  /** {user, session, signedIn, opened, ended, frames: [{at, kind, topic, stream, n}]} */
  sockets = [];
  /** {at}: when the database went back in time. */
  rewinds = [];
  /** Filled in at the end: each user's {rows, badge}, and the last Stats. */
  inboxes = {};
  stats;
  #last = 0;

  /** Without `keep`, it forgets at once, and only counts. */
  constructor({ keep = true } = {}) {
    this.add = (list, entry) => (keep ? list.push(entry) : (list.added = (list.added ?? 0) + 1));
  }

  /** The database has just lost what it had committed since `from`. */
  rewind(from) {
    const at = this.now();
    this.rewinds.push({ at });
    for (const ban of [...this.bans, ...this.tenantRemovals, ...this.logouts]) {
      if (ban.from > from) ban.until = Math.min(ban.until, at);
    }
    for (const sent of this.notifications) if (sent.acked > from) sent.lost = true;
  }

  /** Whether a call that began at `began`, and has succeeded, may have been lost all the same. */
  spansRewind(began) {
    return began < this.rewinds.at(-1)?.at;
  }

  now() {
    return (this.#last = Math.max(performance.now(), this.#last + 1e-6));
  }
}

const worked = (call) =>
  call.then(
    () => true,
    () => sleep(50, false),
  );

export class Actors {
  #running = true;
  #tasks = [];
  #open = new Map();
  #streams = 0;
  /** Each user's two devices. A device is a list of sign-ins: {session, bearer, signedIn}. */
  #devices = new Map(USERS.map((user) => [user, [[], []]]));
  #sessions = 0;

  constructor(world, history) {
    Object.assign(this, { world, history });
  }

  /** `pace` shortens the pauses of browsers. */
  async start(seed, { browsers = 18, pace = 1 } = {}) {
    const access = accessOf(this.world.brokers[0].process);
    for (const resource of FOLDERS) await access.put({ resource });
    for (const [user, devices] of this.#devices) {
      for (const device of devices) await this.#signIn(user, device);
    }
    const roles = [
      ...range(2, () => (pick) => this.#publish(pick)),
      ...USERS.map((user) => (pick) => this.#grantAndRevoke(pick, user)),
      ...range(2, (i) => (pick) => this.#notify(pick, i)),
      (pick) => this.#read(pick),
      (pick) => this.#removeFromTenants(pick),
      (pick) => this.#logOut(pick),
      (pick) => this.#returnAfterLogout(pick),
      ...range(browsers, (i) => (pick) => this.#browse(pick, USERS[i % USERS.length], i, pace)),
    ];
    this.#tasks = roles.map((role, i) => role(seeded(seed * 1000 + i * 7919)));
  }

  /** Sockets stay open until hangUp. */
  stop() {
    this.#running = false;
    return Promise.all(this.#tasks);
  }

  /** Waits until each socket has all that is on its way, and then closes it. */
  async hangUp() {
    for (const [client, record] of this.#open) {
      record.survived = await worked(client.sync());
      client.ws.terminate();
    }
  }

  #backend(pick) {
    return pick(this.world.brokers).process.backend;
  }

  async #publish(pick) {
    const { history } = this;
    while (this.#running) {
      const [stream, backend] = [++this.#streams, this.#backend(pick)];
      for (let n = 0, ok = true; ok && this.#running && n < 2000; await sleep(30)) {
        // A burst overflows the mailboxes of those who have paused.
        const burst = pick(range(150)) === 0 && pick(TOPICS);
        const began = history.now();
        const batch = range(burst ? 130 : 5, () => ({
          stream,
          n: n++,
          topic: burst || pick(TOPICS),
          began,
        }));
        for (const entry of batch) history.add(history.publications, entry);
        const publications = batch.map((it) =>
          event(it.topic, { stream, n: it.n, pad: burst ? LARGE : "" }),
        );
        ok = await worked(backend.call("PublishBatch", { publications }));
        if (ok) for (const entry of batch) entry.acked = history.now();
      }
    }
  }

  async #grantAndRevoke(pick, user) {
    const { history } = this;
    const bans = new Map();
    const inForce = (topic) => bans.get(topic)?.until === Infinity;
    // A grant that failed may yet be committed, after a later revoke.
    const doubted = new Map();
    for (; this.#running; await sleep(pick([50, 200, 500]))) {
      const topic = pick(FOLDERS);
      const access = accessOf({ backend: this.#backend(pick) });
      if (pick([true, true, false])) {
        if (inForce(topic)) bans.get(topic).until = history.now();
        bans.delete(topic);
        const granted = await worked(access.grant(topic, `user:${user}`, { silent: true }));
        if (!granted) doubted.set(topic, history.now() + 10_000);
        continue;
      }
      const began = history.now();
      const certain = !(began < doubted.get(topic));
      if (!(await worked(access.revoke(topic, `user:${user}`)))) continue;
      if (!certain || inForce(topic) || history.spansRewind(began)) continue;
      bans.set(topic, { user, topic, from: history.now(), until: Infinity });
      history.add(history.bans, bans.get(topic));
    }
  }

  /** Gives the device a new token, of a new session unless one is named. It keeps the last two. */
  async #signIn(user, device, session = `s${++this.#sessions}`) {
    const bearer = await token({ sub: user, sid: session, tenants: TENANTS });
    device.unshift({ session, bearer, signedIn: this.history.now() });
    device.length = Math.min(device.length, 2);
  }

  /** Makes a removal, and records it in `list` if it is sure to hold. Resolves to whether it is. */
  async #remove(pick, list, method, request, entry) {
    const { history } = this;
    const began = history.now();
    if (!(await worked(this.#backend(pick).call(method, request)))) return false;
    if (history.spansRewind(began)) return false;
    history.add(list, { ...entry, began, from: history.now(), until: Infinity });
    return true;
  }

  /** The user is let in again at once, by a newer token, and browsers go on trying the older. */
  async #removeFromTenants(pick) {
    for (; this.#running; await sleep(pick([50, 500]))) {
      const [user, tenant] = [pick(USERS), pick(TENANTS)];
      const removed = await this.#remove(
        pick,
        this.history.tenantRemovals,
        "Access.RemoveFromTenant",
        { user, tenant },
        { user, topic: topicOf(tenant) },
      );
      const device = pick(this.#devices.get(user));
      if (removed) await this.#signIn(user, device, device[0].session);
    }
  }

  /** Only second devices log out, so that the sockets of the first last. */
  async #logOut(pick) {
    for (; this.#running; await sleep(pick([300, 1500]))) {
      const user = pick(USERS);
      const device = this.#devices.get(user)[1];
      const request = { user, session: device[0].session };
      const ended = await this.#remove(pick, this.history.logouts, "Disconnect", request, request);
      if (ended) await this.#signIn(user, device);
    }
  }

  /** Over gRPC it retries with the same key. SQL has no key, so there it tries once. */
  async #notify(pick, name) {
    const { history } = this;
    for (let n = 0; this.#running; await sleep(100)) {
      const entry = { user: pick(USERS), key: `${name}-${n++}`, began: history.now() };
      const { user, key } = entry;
      history.add(history.notifications, entry);
      if (pick(range(8)) === 0) {
        const sql = "SELECT belfry.notify($1, 'test', $2)";
        if (await worked(this.world.database.sql(sql, [user, { key }])))
          entry.acked = history.now();
        entry.lost ||= history.spansRewind(entry.began);
        continue;
      }
      const request = notice(user, { key }, { idempotency_key: key });
      const send = () => worked(this.#backend(pick).call("Inbox.Notify", request));
      while (this.#running && !entry.acked) if (await send()) entry.acked = history.now();
      entry.lost ||= history.spansRewind(entry.began);
      if (pick(range(10)) === 0) await send();
    }
  }

  async #read(pick) {
    for (; this.#running; await sleep(100)) {
      const [user, backend] = [pick(USERS), this.#backend(pick)];
      const page = await backend.call("Inbox.List", { user, limit: 5 }).catch(() => {});
      if (!page?.items.length) continue;
      await worked(backend.call("Inbox.MarkRead", { user, id: pick(page.items).id }));
      if (pick(range(30)) === 0) await worked(backend.call("Inbox.MarkAllRead", { user }));
    }
  }

  /** Somebody keeps trying the sessions that have been logged out, with new tokens and tickets. */
  async #returnAfterLogout(pick) {
    for (; this.#running; await sleep(200)) {
      if (this.history.logouts.length === 0) continue;
      const { user, session } = pick(this.history.logouts);
      const device = [];
      await this.#signIn(user, device, session);
      const client = await this.#connect(pick, user, true, device).catch(() => null);
      if (!client) continue;
      await worked(client.subscribe(topicOf(pick(TENANTS))));
      await sleep(500);
      client.ws.terminate();
    }
  }

  async #browse(pick, user, index, pace) {
    while (this.#running) {
      const client = await this.#connect(pick, user, index % 3 > 0).catch(() => sleep(100));
      if (!client) continue;
      // Some stay for as long as they can, so that a loss has time to show.
      const steady = index % 2 === 0;
      for (let steps = pick([5, 20, 60]); this.#running && !client.closure; steps--) {
        if (!steady && steps === 0) break;
        const action = pick(range(20));
        if (action < 12) await worked(client.subscribe(pick(TOPICS)));
        if (action >= 16 && !steady)
          await worked(client.call("rt.unsubscribe", { topic: pick(TOPICS) }));
        if (action === 12) client.ws.pause();
        await sleep(action === 12 ? 2000 : pick([10, 100, 400]) / pace);
        client.ws.resume();
      }
      if (this.#running) pick([true, false]) ? client.ws.terminate() : client.ws.close();
    }
  }

  async #connect(pick, user, gaps, device = pick(this.#devices.get(user))) {
    const { history } = this;
    const { address } = pick(this.world.gateways).process;
    const { bearer, ...signIn } = pick(device);
    let options = { headers: { authorization: `Bearer ${bearer}` } };
    if (pick([true, false])) {
      const request = { user, session: signIn.session, tenants: TENANTS };
      options = {
        protocols: [(await this.#backend(pick).call("MintTicket", request)).subprotocol],
      };
      signIn.signedIn = history.now();
    }
    const client = await Client.open(address, { gaps, ...options });
    const record = { user, ...signIn, opened: history.now(), frames: [] };
    history.add(history.sockets, record);
    this.#open.set(client, record);
    client.ws.on("close", () => {
      record.ended = history.now();
      this.#open.delete(client);
    });
    const answer = client.onText.bind(client);
    client.onText = (raw) => {
      const { method, params, result = {} } = JSON.parse(raw);
      const [kind, topic] = method
        ? [method.slice(3), params.topic]
        : (Object.entries(result)[0] ?? []);
      const { stream, n } = params?.data ?? {};
      history.add(record.frames, { at: history.now(), kind, topic, stream, n });
      if (method) return;
      answer(raw);
      client.frames.length = client.texts.length = 0;
    };
    return client;
  }
}
