// In which modes each test file runs, and beside which others.
// The lists name a file as "cluster/chaos", and a whole folder as "cluster/".

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { ROOT } from "../support/process.js";

/** These do not run again across three brokers: they start their own, or cross none. */
const NEVER_JOINED = [
  "access/oidc",
  "browser/demo",
  "client/package",
  "cluster/",
  "database/database",
  "database/failover",
  "deploy/",
  "limits/fairness",
  "limits/memory-cap",
  "operations/health",
  "operations/logging",
  "operations/settings",
  "protocol/raw-http",
  "protocol/websocket",
];

/** These run again on the newest PostgreSQL. */
const ON_NEWEST_POSTGRES = ["access/grants", "access/sessions", "database/", "inbox/"];

/** These load the machine on purpose, or judge by speed, so nothing runs beside them. */
const EXCLUSIVE = [
  "bus/watch",
  "cluster/chaos",
  "limits/fairness",
  "limits/memory-cap",
  "limits/slow",
  "operations/rollout",
];

/** These run the build in build/, or choose ports on 127.0.0.1, so no two of them run at once. */
const ONE_AT_A_TIME = ["browser/demo", "deploy/"];

/** These take longest. They start first, so that none is left running alone at the end. */
const LONGEST = [
  "cluster/broker-faults",
  "cluster/joining",
  "database/",
  "deploy/",
  "operations/outage",
  "protocol/websocket",
];

const nameOf = (file) =>
  relative(join(ROOT, "tests"), resolve(file)).replace(/^e2e\/|\.test\.js$/g, "");

const matches = (file, entry) =>
  entry.endsWith("/") ? nameOf(file).startsWith(entry) : nameOf(file) === entry;

const isIn = (list, file) => list.some((entry) => matches(file, entry));

function allFiles() {
  const list = (folder) => readdirSync(folder).map((name) => join(folder, name));
  const files = [
    ...list(join(ROOT, "tests/e2e")).flatMap(list),
    ...list(join(ROOT, "tests/browser")),
  ];
  return files.filter((file) => file.endsWith(".test.js"));
}

/** One run of `file`. A `mode` has a name, and the variables that select it. */
export const jobFor = (file, mode) => ({
  title: nameOf(file) + (mode ? ` (${mode.name})` : ""),
  file,
  env: mode?.env,
  exclusive: isIn(EXCLUSIVE, file),
  lock: isIn(ONE_AT_A_TIME, file) ? "the checkout" : undefined,
});

/** Every file in each of its modes. Without `newestPostgres`, a folder of programs, that mode is left out. */
export function wholeSuite(newestPostgres) {
  const files = allFiles();
  for (const entry of [
    NEVER_JOINED,
    ON_NEWEST_POSTGRES,
    EXCLUSIVE,
    ONE_AT_A_TIME,
    LONGEST,
  ].flat()) {
    assert.ok(
      files.some((file) => matches(file, entry)),
      `plan.js names ${entry}, which is gone`,
    );
  }
  const joined = { name: "three brokers", env: { BELFRY_TEST_JOINED: "1" } };
  const newest = { name: "newest PostgreSQL", env: { POSTGRES_BIN: newestPostgres } };
  const jobs = [
    ...files.filter((file) => !isIn(NEVER_JOINED, file)).map((file) => jobFor(file, joined)),
    ...files
      .filter((file) => newestPostgres && isIn(ON_NEWEST_POSTGRES, file))
      .map((file) => jobFor(file, newest)),
    ...files.map((file) => jobFor(file)),
  ];
  return jobs.sort((a, b) => isIn(LONGEST, b.file) - isIn(LONGEST, a.file));
}
