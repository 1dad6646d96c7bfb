// Checked subscribes and revocation, on 1,000,000 resources with 100,000 grants.
//
// The resources are 100,000 chains of 10, so no two checks share an ancestor. Each chain's root is
// granted to one of 10,000 users: half of them directly, half through two nested groups.

import assert from "node:assert/strict";
import { range } from "../support/traffic.js";
import { atLeast, atMost, median, timed } from "./measure.js";
import { withStorage } from "./systems.js";

const USERS = 10_000;
const CHAINS = 100_000;

const NAME = (n) => `'folder:' || md5((${n})::text)::uuid`;
const FILL = `
  INSERT INTO belfry.resources (resource, parent, owner, name, shared)
  SELECT ${NAME("n")}, CASE WHEN n >= ${CHAINS} THEN ${NAME(`n - ${CHAINS}`)} END, 'owner', 'Folder',
    n < ${CHAINS}
  FROM generate_series(0, ${10 * CHAINS - 1}) n;
  INSERT INTO belfry.grants (resource, subject, role, can_write)
  SELECT ${NAME("n")}, CASE WHEN n % 2 = 0 THEN 'user:u' ELSE 'group:outer' END || n % ${USERS},
    'viewer', false
  FROM generate_series(0, ${CHAINS - 1}) n;
  INSERT INTO belfry.members (member, member_of)
  SELECT 'user:u' || n, 'group:inner' || n FROM generate_series(0, ${USERS - 1}) n UNION ALL
  SELECT 'group:inner' || n, 'group:outer' || n FROM generate_series(0, ${USERS - 1}) n UNION ALL
  SELECT 'user:u' || n, 'group:many' FROM generate_series(0, 999) n`;

async function connectAll(cluster) {
  const clients = [];
  while (clients.length < USERS) {
    const first = clients.length;
    clients.push(
      ...(await Promise.all(range(200, (i) => cluster.connect({ user: `u${first + i}` })))),
    );
  }
  return clients;
}

/** Every chain's leaf is subscribed to once, with 1,000 requests in flight. */
async function subscribeRate(clients, chains) {
  let next = 0;
  const lane = async () => {
    for (let n; (n = next++) < CHAINS;) await clients[n % USERS].subscribe(chains[n].leaf);
  };
  return CHAINS / ((await timed(() => Promise.all(range(1000, lane)))) / 1000);
}

/** From the start of the call until it has returned and each of `clients` has its rt.revoked. */
function revokeTime(cluster, request, clients) {
  const told = clients.map(({ ws }) => new Promise((resolve) => ws.once("message", resolve)));
  return timed(() => Promise.all([cluster.backend.call("Access.Revoke", request), ...told]));
}

export const ACCESS = {
  name: "Access",
  run: () =>
    withStorage(async (cluster, { sql }) => {
      await sql(FILL);
      await sql("VACUUM ANALYZE");
      await sql("CHECKPOINT");
      const chains = await sql(
        `SELECT ${NAME("n")} AS root, ${NAME(`n + ${9 * CHAINS}`)} AS leaf
         FROM generate_series(0, ${CHAINS - 1}) n ORDER BY n`,
      );
      const clients = await connectAll(cluster);
      const rate = await subscribeRate(clients, chains);
      // This also opens the backend's channel, which is no part of a revoke.
      assert.equal((await cluster.backend.call("Stats")).subscriptions, CHAINS);

      const single = [];
      for (let n = 0; n < 101; n++) {
        const subject = n % 2 === 0 ? `user:u${n}` : `group:outer${n}`;
        single.push(await revokeTime(cluster, { resource: chains[n].root, subject }, [clients[n]]));
      }
      const many = [];
      for (const { root, leaf } of chains.slice(0, 5)) {
        const grant = { resource: root, subject: "group:many", silent: true };
        const members = clients.slice(0, 1000);
        await cluster.backend.call("Access.Grant", grant);
        await Promise.all(members.map((client) => client.subscribe(leaf)));
        many.push(await revokeTime(cluster, grant, members));
      }
      assert.equal((await cluster.backend.call("Stats")).subscriptions, CHAINS - single.length);

      return [
        ["Distinct checked subscribes", `${rate.toFixed(0)}/s`, atLeast(rate, 5000, "5,000/s")],
        [
          "A revoke that evicts 1 of 100,000 subscriptions",
          `${median(single).toFixed(1)} ms (worst ${Math.max(...single).toFixed(1)})`,
          atMost(Math.max(...single), 20, "20 ms"),
        ],
        ["A revoke that evicts 1,000", `${median(many).toFixed(0)} ms`],
      ];
    }),
};
