// Runs clang-tidy on all C++, or on the files whose paths start with one of the arguments.
//
// Nearly all of clang-tidy's time goes into the libraries' headers, again for each file. So many
// files are laid end to end and checked as one unit. A unit that does not compile, because two of
// its files have the same private name, is checked again in halves, which only takes longer.

import { execFile } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { ROOT } from "../support/process.js";
import { trackedFiles } from "./files.js";

const OUTPUT = join(ROOT, "build/tidy");
/** clang-tidy runs a quarter faster on the allocator that Belfry uses. */
const ENV = { ...process.env, LD_PRELOAD: "libjemalloc.so.2", MALLOC_CONF: "thp:always" };
const MAX_UNIT_BYTES = 200_000;
/** Files of different groups are never joined, since several have a main(). */
const GROUPS = ["common/", "broker/", "gateway/", "tests/unit/", "tests/"];

const prefixes = process.argv.length > 2 ? process.argv.slice(2) : [""];
const sources = trackedFiles("*.cc")
  .filter((path) => prefixes.some((prefix) => path.startsWith(prefix)))
  .map((path) => ({ path, text: readFileSync(join(ROOT, path), "utf8") }));

const bytesOf = (files) => files.reduce((sum, { text }) => sum + text.length, 0);
const halves = (files) => [files.slice(0, files.length >> 1), files.slice(files.length >> 1)];
const toUnits = (files) =>
  files.length > 1 && bytesOf(files) > MAX_UNIT_BYTES ? halves(files).flatMap(toUnits) : [files];

/** The options with which the build compiles anything, less those that only GCC has a use for. */
const OPTIONS = [
  ...new Set(
    JSON.parse(readFileSync(join(ROOT, "build/compile_commands.json"))).flatMap(({ command }) =>
      command.match(/(?<= )(-isystem \S+|-[DIOWf]\S+|-std=\S+)/g),
    ),
  ),
]
  .filter((option) => !["-Winvalid-pch", "-Wno-subobject-linkage"].includes(option))
  .flatMap((option) => option.replaceAll("\\", "").split(" "));

/** Lays the files end to end. A declaration that an earlier file has made becomes an empty line. */
function joinedText(files) {
  const seen = new Set();
  const once = (line) => (seen.has(line) ? "" : (seen.add(line), line));
  const text = files.map((file) => file.text).join("");
  return text.replace(/^(#include .*|using [\w:]+;|namespace \w+ = .*)$/gm, once);
}

/** The file and line that a line of the joined text has come from. */
function placeOf(files, line) {
  for (const { path, text } of files) {
    const lines = text.split("\n").length - 1;
    if (line <= lines) return `${path}:${line}`;
    line -= lines;
  }
}

let units = 0;

/** Resolves to what clang-tidy has found in the files, or to "" if they are clean. */
function findings(files) {
  const unit = join(OUTPUT, `unit-${++units}.cc`);
  writeFileSync(unit, joinedText(files));
  const words = [`--config-file=${ROOT}/.clang-tidy`, "--quiet", unit, "--", ...OPTIONS];
  return new Promise((resolve) => {
    execFile("clang-tidy-19", words, { env: ENV, maxBuffer: 2 ** 28 }, (error, stdout) => {
      const found = error ? stdout || error.message : "";
      resolve(found.replace(/\S*unit-\d+\.cc:(\d+)/g, (_, line) => placeOf(files, Number(line))));
    });
  });
}

const queue = GROUPS.map((group) =>
  sources.filter(({ path }) => GROUPS.find((it) => path.startsWith(it)) === group),
)
  .filter((files) => files.length > 0)
  .flatMap(toUnits)
  .sort((a, b) => bytesOf(b) - bytesOf(a));

async function work() {
  while (queue.length > 0) {
    const files = queue.shift();
    const found = await findings(files);
    const errors = found.match(/.*\[clang-diagnostic-error\]/g);
    if (errors && files.length > 1) {
      console.error(`Checking ${files.length} files again in halves, after:\n${errors.join("\n")}`);
      queue.unshift(...halves(files));
    } else if (found) {
      console.error(found);
      process.exitCode = 1;
    }
  }
}

rmSync(OUTPUT, { recursive: true, force: true });
mkdirSync(OUTPUT);
await Promise.all(Array.from({ length: availableParallelism() }, work));
