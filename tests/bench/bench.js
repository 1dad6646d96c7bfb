// Runs the benchmarks, prints Markdown tables, and fails if a target is missed.

import { cpus } from "node:os";
import { ACCESS } from "./access.js";
import { BROKERS } from "./brokers.js";
import { busTable } from "./bus.js";
import { INBOX } from "./inbox.js";

const words = process.argv.slice(2);
const wanted = (name) => words.length === 0 || words.some((word) => name.includes(word));

const tables = [await busTable(wanted)];
for (const { name, run } of [ACCESS, INBOX, BROKERS]) {
  if (wanted(name)) tables.push([[name, "Belfry", "Target"], ...(await run())]);
}

console.log(`\n${cpus()[0].model}, one CPU for each system and one for the load.`);
for (const [heading, ...rows] of tables.filter(({ length }) => length > 1)) {
  console.log();
  for (const cells of [heading, heading.map(() => "---"), ...rows]) {
    console.log(`| ${heading.map((_, i) => cells[i] ?? "").join(" | ")} |`);
  }
}
