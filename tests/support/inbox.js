// One user's inbox, through the gateway's routes.

import { token } from "./cluster.js";

/** A notification whose payload is `data`. */
export const notice = (users, data = {}, more = {}) => ({
  users: [users].flat(),
  kind: "test",
  json: JSON.stringify(data),
  ...more,
});

export const notify = async (cluster, ...fields) =>
  (await cluster.backend.call("Inbox.Notify", notice(...fields))).created;

export const notifyBatch = (cluster, notifications) =>
  cluster.backend.call("Inbox.NotifyBatch", { notifications });

export async function inboxOf(cluster, user = "ada") {
  const headers = { authorization: `Bearer ${await token({ sub: user })}` };
  const send = (method, path) =>
    fetch(`${cluster.gateway.url}/api/notifications${path}`, { method, headers });
  const json = async (...request) => {
    const response = await send(...request);
    const body = await response.json();
    if (!response.ok)
      throw Object.assign(new Error(body.message), body, { status: response.status });
    return body;
  };
  const list = (query = {}) => json("GET", `?${new URLSearchParams(query)}`);
  return {
    send,
    json,
    list,
    unread: async () => (await json("GET", "/unread")).unread_count,
    markRead: async (id) => (await send("POST", `/${id}/read`)).status,
    remove: async (id) => (await send("DELETE", `/${id}`)).status,
    markAllRead: async () => (await json("POST", "/read-all")).marked,
    /** Every row, oldest first. */
    async all() {
      const rows = [];
      for (let page = { has_more: true }; page.has_more;) {
        page = await list({ limit: 500, before: rows.at(-1)?.created_at ?? "" });
        rows.push(...page.items);
      }
      return rows.reverse();
    },
  };
}

export const numbers = (rows) => rows.map(({ payload }) => payload.n);
