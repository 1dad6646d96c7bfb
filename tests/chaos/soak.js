// The actors of a campaign, with more churn and no faults, while each program is measured.

import { readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Actors, History } from "./actors.js";
import { World } from "./world.js";

const SAMPLES = 60;
const MB = 2 ** 20;
const minutes = Number(process.argv[2]);

const world = await World.start({ brokers: 2 });
const programs = [...world.brokers, ...world.gateways];
const measure = () =>
  programs.map(({ process }) => ({
    memory: process.residentBytes() / MB,
    files: readdirSync(`/proc/${process.child.pid}/fd`).length,
  }));

const history = new History({ keep: false });
const actors = new Actors(world, history);
const before = measure();
await actors.start(1, { browsers: 120, pace: 2 });
const samples = [];
while (samples.length < SAMPLES)
  samples.push(await sleep((minutes * 60_000) / SAMPLES).then(measure));
await actors.stop();
await actors.hangUp();
// Tickets last 30 s, and the allocator gives memory back over 10 s.
await sleep(45_000);
const after = measure();
await world.stop();

/** The mean over a sixth of the run. The first sixth is left to warming up. */
const sixth = (index, program, name) =>
  samples
    .slice((index * SAMPLES) / 6, ((index + 1) * SAMPLES) / 6)
    .reduce((sum, sample) => sum + (sample[program][name] * 6) / SAMPLES, 0);

const added = (name) => `${history[name].added} ${name}`;
console.log(
  `${minutes} minutes: ${["sockets", "publications", "bans", "notifications"].map(added).join(", ")}`,
);
console.log("\n| | Before | Second sixth | Last sixth | After | |\n|---|---|---|---|---|---|");
let failed = false;
for (const [i, { name: program }] of programs.entries()) {
  // A broker keeps the connections to the database that it has opened, and their buffers.
  for (const [name, unit, noise, kept] of [
    ["memory", "MB", 4, 20],
    ["files", "files", 10, program.startsWith("broker") ? 28 : 2],
  ]) {
    const [start, early, late, end] = [
      before[i][name],
      sixth(1, i, name),
      sixth(5, i, name),
      after[i][name],
    ];
    const verdict = late > 1.1 * early + noise ? "GROWS" : end > start + kept ? "STAYS UP" : "flat";
    failed ||= verdict !== "flat";
    const figures = [start, early, late, end].map((value) => value.toFixed(0));
    console.log(`| ${program}, ${unit} | ${figures.join(" | ")} | ${verdict} |`);
  }
}
process.exit(failed ? 1 : 0);
