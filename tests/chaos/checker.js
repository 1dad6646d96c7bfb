// Reads a campaign's history, and returns the broken promises as {rule, what}.

/** How long after a later event the gap for a skipped one may come. */
const GRACE = 1000;

function groupBy(list, key) {
  const groups = new Map();
  for (const item of list) {
    if (!groups.has(key(item))) groups.set(key(item), []);
    groups.get(key(item)).push(item);
  }
  return groups;
}

const isPublished = ({ kind, stream }) => kind === "event" && stream !== undefined;
const nameOf = ({ stream, n }) => `${stream}/${n}`;

function* checkOrder({ frames }) {
  const seen = new Set();
  const newest = new Map();
  for (const frame of frames.filter(isPublished)) {
    if (seen.has(nameOf(frame))) yield ["duplicate", frame];
    else if (frame.n < newest.get(frame.stream)) yield ["reordered", frame];
    seen.add(nameOf(frame));
    newest.set(frame.stream, Math.max(frame.n, newest.get(frame.stream) ?? 0));
  }
}

/** The spans in which a socket held a topic. Frames outside any are `strays`. */
function spansOf({ frames, ended, survived }) {
  const spans = [];
  const strays = [];
  const live = new Map();
  for (const frame of frames) {
    const { kind, topic, at } = frame;
    if (kind === "subscribed" && !live.has(topic)) {
      live.set(topic, { topic, from: at, until: survived ? Infinity : ended, frames: [] });
      spans.push(live.get(topic));
    } else if (kind === "unsubscribed" || kind === "revoked") {
      if (live.has(topic)) live.get(topic).until = at;
      live.delete(topic);
    } else if (live.has(topic)) {
      live.get(topic).frames.push(frame);
    } else if (isPublished(frame)) {
      strays.push(frame);
    }
  }
  return { spans, strays };
}

/**
 * An acknowledged publication that began within a span must arrive, or be followed by a gap. That
 * is due when a later one of its stream has come, and otherwise by the end of the campaign.
 */
function* checkLoss(span, published) {
  const gaps = span.frames.filter(({ kind }) => kind === "gap").map(({ at }) => at);
  const streams = groupBy(span.frames.filter(isPublished), ({ stream }) => stream);
  const got = new Set([...streams.values()].flat().map(nameOf));
  for (const sent of published) {
    if (!sent.acked || sent.began < span.from || sent.began > span.until) continue;
    if (got.has(nameOf(sent))) continue;
    const later = streams.get(sent.stream)?.find(({ n }) => n > sent.n);
    const due = later ? later.at + GRACE : Infinity;
    if (due > span.until || gaps.some((at) => at > sent.began && at <= due)) continue;
    return yield ["lost in silence", sent];
  }
}

/** No event that began during a ban on its topic arrives before that ends. */
function* checkBans(rule, { frames }, bansOn, byName) {
  for (const frame of frames.filter(isPublished)) {
    const { began } = byName.get(nameOf(frame));
    const forbids = ({ from, until }) => began > from && frame.at < until;
    if (bansOn(frame.topic)?.some(forbids)) yield [rule, frame];
  }
}

function* checkRemovals(socket, history, byName) {
  const own = (list) => list.filter(({ user }) => user === socket.user);
  const byTopic = (list) => Map.prototype.get.bind(groupBy(list, ({ topic }) => topic));
  yield* checkBans("delivered after a revoke", socket, byTopic(own(history.bans)), byName);
  const later = own(history.tenantRemovals).filter(({ began }) => began > socket.signedIn);
  yield* checkBans("delivered after a tenant was lost", socket, byTopic(later), byName);
  // A broker that is without its lease hears of a logout late, and meanwhile serves the other topics.
  const logouts = own(history.logouts).filter(({ session }) => session === socket.session);
  const guarded = (topic) => (/^(folder|org):/.test(topic) ? logouts : []);
  yield* checkBans("delivered after a logout", socket, guarded, byName);
  if (socket.survived && logouts.some(({ until }) => until === Infinity)) {
    yield ["open after a logout", logouts[0]];
  }
}

/** A socket that was open to the end has heard of its user's last notification. */
function* checkPokes({ user, opened, survived, frames }, notifications) {
  const last = notifications.findLast((it) => it.user === user && it.acked);
  if (!survived || !last || last.began < opened) return;
  const topic = `user:${user}:notifications`;
  if (!frames.some((it) => it.topic === topic && it.at > last.began)) yield ["poke lost", last];
}

/** A socket that was open through a rewind, and to the end, has been told to refetch its inbox. */
function* checkRewinds({ user, opened, survived, frames }, rewinds) {
  const last = rewinds.at(-1);
  if (!survived || !last || last.at < opened) return;
  const topic = `user:${user}:notifications`;
  const tells = (frame) => frame.kind === "gap" && frame.topic === topic && frame.at > last.at;
  if (!frames.some(tells)) yield ["rewound in silence", last];
}

function* checkInboxes({ notifications, inboxes }) {
  for (const [user, { rows, badge }] of Object.entries(inboxes)) {
    const stored = groupBy(rows, ({ key }) => key);
    for (const sent of notifications.filter((it) => it.user === user)) {
      const copies = stored.get(sent.key)?.length ?? 0;
      if (copies > 1) yield ["notification doubled", sent];
      if (copies === 0 && sent.acked && !sent.lost) yield ["notification lost", sent];
    }
    const unread = rows.filter(({ read }) => !read).length;
    if (badge !== unread) yield ["badge wrong", { user, badge, unread }];
  }
}

export function check(history) {
  const byTopic = groupBy(history.publications, ({ topic }) => topic);
  const byName = new Map(history.publications.map((sent) => [nameOf(sent), sent]));
  const found = [...checkInboxes(history)];
  for (const socket of history.sockets) {
    const { spans, strays } = spansOf(socket);
    const own = [
      ...checkOrder(socket),
      ...strays.map((frame) => ["delivered outside a subscription", frame]),
      ...spans.flatMap((span) => [...checkLoss(span, byTopic.get(span.topic) ?? [])]),
      ...checkRemovals(socket, history, byName),
      ...checkPokes(socket, history.notifications),
      ...checkRewinds(socket, history.rewinds),
    ];
    for (const [rule, what] of own) found.push([rule, { user: socket.user, ...what }]);
  }
  const { connections, subscriptions, topics } = history.stats;
  if (connections + subscriptions + topics > 0) found.push(["registry not empty", history.stats]);
  return found.map(([rule, what]) => ({ rule, what }));
}
