// What scripts/chaos runs.

import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { ROOT } from "../support/process.js";
import { BUGS } from "./bugs.js";
import { campaign } from "./campaign.js";
import { build } from "./plant.js";

const text = { type: "string" };
const { values } = parseArgs({
  options: { seed: text, faults: text, brokers: text, only: text, plant: { type: "boolean" } },
});
const seed = Number(values.seed ?? 1);

async function runOne() {
  const options = {
    seed,
    faults: Number(values.faults ?? 30),
    brokers: Number(values.brokers ?? 3),
  };
  const { violations, counts, history, logs } = await campaign({ ...options, only: values.only });
  console.log(JSON.stringify({ ...options, ...counts, violations: violations.length }));
  for (const { rule, what } of violations.slice(0, 20)) console.log(rule, JSON.stringify(what));
  const idle = Object.keys(counts).filter((name) => counts[name] === 0);
  if (idle.length > 0) console.log(`This run proves little: it had no ${idle.join(", ")}.`);
  if (violations.length + idle.length === 0) return true;
  const folder = join(ROOT, "build/chaos");
  mkdirSync(folder, { recursive: true });
  writeFileSync(
    join(folder, "history.json"),
    JSON.stringify({ zero: performance.timeOrigin, ...history }),
  );
  writeFileSync(join(folder, "logs.txt"), logs);
  console.log(`The history and the logs are in ${folder}.`);
  return false;
}

async function plantEach() {
  let missed = 0;
  for (const bug of BUGS.filter(({ rule }) => rule.includes(values.only ?? ""))) {
    process.env.BELFRY_BIN = build(bug);
    const { brokers = 1, only } = bug;
    const { violations } = await campaign({ seed, brokers, only, faults: only ? 8 : 0 });
    const caught = violations.filter(({ rule }) => rule === bug.rule).length;
    console.log(`${bug.rule}, in ${bug.file}: ${caught ? `caught ${caught} times` : "MISSED"}`);
    missed += caught ? 0 : 1;
  }
  return missed === 0;
}

process.exit((await (values.plant ? plantEach() : runOne())) ? 0 : 1);
