// The application: one folder, which its owner may share, and a backup job. Each change is made
// first and announced afterwards.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { call } from "./belfry.js";

/** @type {ReadonlyMap<string, string>} Each user's role. */
export const USERS = new Map([
  ["owner", "admin"],
  ["colleague", "member"],
]);

const FOLDER = { id: "0b5e7f52-6c1d-4a39-9f0e-3d8a41c7b2e6", name: "Launch plans" };
const TOPIC = `folder:${FOLDER.id}`;
const SHARE = { resource: TOPIC, subject: "user:colleague" };
const MAX_FILES = 100;

/** @type {Map<string, string>} By id. A real application has these in its database. */
const files = new Map(["Roadmap.md", "Budget.xlsx"].map((name) => [randomUUID(), name]));
let backingUp = false;

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const now = () => ({ seconds: Math.floor(Date.now() / 1000) });

/**
 * @param {string} topic
 * @param {object} known An event from the catalogue, under its name.
 */
const publish = (topic, known) => call("Bus", "Publish", { topics: [topic], known });

/**
 * @param {string} user
 * @returns {Promise<{read: boolean, write: boolean}>}
 */
const rightsOf = (user) => call("Access", "Check", { user, resource: TOPIC });

/** @param {string} user */
async function requireWrite(user) {
  if (!(await rightsOf(user)).write) throw new Refusal(403, "You may not change this folder.");
}

/** @param {string} actor */
async function backUp(actor) {
  const name = "Backup";
  const total = 20;
  await publish("job:backup", { job_run_started: { name, actor, started_at: now() } });
  for (let step = 1; step <= total; step++) {
    await sleep(120);
    await publish("job:backup", { job_run_progress: { name, step, total } });
  }
  await publish("job:backup", { job_run_ended: { name, success: true, ended_at: now() } });
  await call("Inbox", "Notify", {
    users: [actor],
    known: { job_completed_for_you: { name, success: true, message: `${files.size} files saved` } },
  });
}

/** Tells Belfry who owns the folder. */
export const setUp = () =>
  call("Access", "PutResource", { resource: TOPIC, owner: "owner", name: FOLDER.name });

/** @type {Record<string, (user: string, input: Record<string, unknown>) => Promise<unknown>>} */
export const ACTIONS = {
  async folder(user) {
    if (!(await rightsOf(user)).read) return null;
    const { read: shared } = await rightsOf("colleague");
    return { ...FOLDER, shared, files: [...files].map(([id, name]) => ({ id, name })) };
  },

  async addFile(actor, { name }) {
    await requireWrite(actor);
    if (typeof name !== "string" || !name.trim() || name.length > 100) {
      throw new Refusal(400, "A name has 1 to 100 characters.");
    }
    if (files.size >= MAX_FILES) throw new Refusal(409, "The folder is full.");
    const file_id = randomUUID();
    files.set(file_id, name);
    await publish(TOPIC, { file_created: { file_id, name, parent_id: FOLDER.id, actor } });
  },

  async deleteFile(actor, { id: file_id }) {
    await requireWrite(actor);
    if (!files.delete(String(file_id))) return;
    await publish(TOPIC, { file_deleted: { file_id, parent_id: FOLDER.id, actor } });
  },

  // Grant rings the colleague's bell by itself, and Revoke evicts their sockets before it returns.
  async share(granter, { shared }) {
    if (granter !== "owner") throw new Refusal(403, "Only the owner may share.");
    if (shared)
      await call("Access", "Grant", { ...SHARE, role: "editor", can_write: true, granter });
    else await call("Access", "Revoke", SHARE);
  },

  async backUp(user) {
    if (USERS.get(user) !== "admin") throw new Refusal(403, "Only an admin may run jobs.");
    if (backingUp) throw new Refusal(409, "A backup is running.");
    backingUp = true;
    await backUp(user).finally(() => (backingUp = false));
  },
};
