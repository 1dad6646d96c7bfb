// Short ways to say who may listen, and to see who does.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { Cluster } from "./cluster.js";
import { NAMESPACES } from "./files.js";

export const newFolder = () => `folder:${randomUUID()}`;

/** A cluster on a new database of `postgres`. */
export async function startStored(t, postgres, { broker, ...options } = {}) {
  const database = await postgres.newDatabase();
  const cluster = await Cluster.start(t, {
    broker: { ...NAMESPACES, DATABASE_URL: database.url, ...broker },
    ...options,
  });
  return Object.assign(cluster, { database });
}

export function accessOf(cluster) {
  const call = (name, request) => cluster.backend.call(`Access.${name}`, request);
  return {
    call,
    /** Resolves to the resource's name. */
    async put(fields = {}) {
      const resource = fields.resource ?? newFolder();
      await call("PutResource", { ...fields, resource });
      return resource;
    },
    grant: (resource, subject, more) => call("Grant", { resource, subject, ...more }),
    revoke: (resource, subject) => call("Revoke", { resource, subject }),
    add: (group, member) => call("AddMember", { group, member }),
    remove: (group, member) => call("RemoveMember", { group, member }),
    /** "rw", "r" or "". */
    async rights(user, resource) {
      const { read, write } = await call("Check", { user, resource });
      return (read ? "r" : "") + (write ? "w" : "");
    },
  };
}

/** Whether an event published now reaches the client. */
export async function hears(cluster, client, topic) {
  const probe = randomUUID();
  await cluster.backend.publish(topic, { probe });
  await client.sync();
  return client.events.some(({ data }) => data.probe === probe);
}

/** Checks that the client has lost the topic, and has been told so once. */
export async function expectEvicted(cluster, client, topic, reason = "grant_revoked") {
  assert.equal(await hears(cluster, client, topic), false);
  assert.deepEqual(
    client.pushed("rt.revoked").filter((notice) => notice.topic === topic),
    [{ topic, reason }],
  );
}

/** Checks that the client still gets the topic, and has noticed nothing. */
export async function expectUndisturbed(cluster, client, topic) {
  assert.equal(await hears(cluster, client, topic), true);
  const notices = [...client.pushed("rt.revoked"), ...client.pushed("rt.gap")];
  assert.deepEqual(
    notices.filter((notice) => notice.topic === topic),
    [],
  );
}
