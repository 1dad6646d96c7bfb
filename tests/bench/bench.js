// Runs the benchmarks, prints a Markdown table, and fails if a target is missed.

import { cpus } from "node:os";
import { ACCESS } from "./access.js";
import { BELL } from "./bell.js";
import { BROKERS } from "./brokers.js";
import { busRows } from "./bus.js";
import { CALLS } from "./calls.js";
import { GREEDY } from "./greedy.js";
import { INBOX } from "./inbox.js";
import { MODERATION } from "./moderation.js";
import { SCALE } from "./scale.js";
import { TENANCY } from "./tenancy.js";

const words = process.argv.slice(2).map((word) => new RegExp(word));
const wanted = (name) => words.length === 0 || words.some((word) => word.test(name));

const table = [["**The bus**"], ...(await busRows(wanted))];
for (const { name, run } of [
  SCALE,
  CALLS,
  ACCESS,
  TENANCY,
  MODERATION,
  INBOX,
  BELL,
  BROKERS,
  GREEDY,
]) {
  if (!wanted(name)) continue;
  const rows = await run();
  console.error(rows.map((cells) => cells.join(": ")).join("\n"));
  table.push([`**${name}**`], ...rows.map(([work, ours, target]) => [work, ours, "", "", target]));
}

const heading = ["Work", "Belfry", "Bun", "nats-server", "Target"];
console.log(`\n${cpus()[0].model}, one CPU for each system and one for the load.\n`);
for (const cells of [heading, heading.map(() => "---"), ...table]) {
  console.log(`| ${heading.map((_, i) => cells[i] ?? "").join(" | ")} |`.replace(/ {2}/g, " "));
}
