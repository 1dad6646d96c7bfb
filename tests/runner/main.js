// Runs end-to-end and browser test files, each in a process of its own. plan.js says in which modes,
// and which of them may share the machine.
//   main.js FILE...                    those files, once each
//   main.js --all [--postgres FOLDER]  every file in every mode; FOLDER has a newer PostgreSQL
// BELFRY_TEST_JOBS is how many files run at once, by default two for each CPU.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { availableParallelism } from "node:os";
import { parseArgs } from "node:util";
import { shareTemplates } from "../support/postgres.js";
import { jobFor, wholeSuite } from "./plan.js";
import { runPool } from "./pool.js";

/** A file that takes this long has hung. Ending it shows how far it got. */
const TIME_LIMIT_MILLIS = 15 * 60_000;

const { values: options, positionals: files } = parseArgs({
  options: { all: { type: "boolean" }, postgres: { type: "string" } },
  allowPositionals: true,
});
const jobs = options.all ? wholeSuite(options.postgres) : files.map((file) => jobFor(file));

// A file spends about half of its time waiting.
const width = Number(process.env.BELFRY_TEST_JOBS || 2 * availableParallelism());
if (jobs.length === 0 || !(width >= 1)) {
  console.error("Name some files or say --all, and set BELFRY_TEST_JOBS to 1 or more if at all.");
  process.exit(2);
}

const templates = shareTemplates();
const children = new Set();
let interrupted = false;
for (const signal of ["SIGINT", "SIGTERM"]) {
  process.on(signal, () => {
    interrupted = true;
    for (const child of children) child.kill("SIGTERM");
  });
}

const secondsSince = (start) => Math.round((Date.now() - start) / 1000);
const failures = [];

/** With `live`, it prints output as it comes. Otherwise it prints all of it when the file ends. */
async function run({ title, file, env }, { live }) {
  if (interrupted) return;
  const start = Date.now();
  const child = spawn(process.execPath, ["--test-reporter=spec", file], {
    env: { ...process.env, ...templates, ...env },
    stdio: ["ignore", "pipe", "pipe"],
    timeout: TIME_LIMIT_MILLIS,
  });
  children.add(child);
  let output = "";
  const write = (text) => (live ? process.stdout.write(text) : (output += text));
  write(`\n== ${title}\n`);
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding("utf8").on("data", write);
  const [code] = await once(child, "close");
  children.delete(child);
  if (code !== 0) failures.push(title);
  console.log(
    `${output}== ${title} ${code === 0 ? "passed" : "FAILED"} in ${secondsSince(start)} s`,
  );
}

const start = Date.now();
const [exclusive, shared] = [
  jobs.filter((job) => job.exclusive),
  jobs.filter((job) => !job.exclusive),
];
await runPool(shared, width, (job) => run(job, { live: width === 1 || shared.length === 1 }));
for (const job of exclusive) await run(job, { live: true });

if (interrupted) console.log("\nInterrupted.");
else
  console.log(
    `\n${jobs.length - failures.length} of ${jobs.length} passed, in ${secondsSince(start)} s.`,
  );
for (const title of failures) console.log(`Failed: ${title}`);
process.exitCode = interrupted || failures.length > 0 ? 1 : 0;
