// Runs clang-tidy on all C++, or on the folders that are named.
//
// Nearly all of clang-tidy's time goes on the libraries' headers, again for each file. So the files
// of a folder are first checked as one. Only if that finds something are they checked one by one,
// which gives the true places, and clears a clash of two files' private names.

import { execFile } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { dirname, join, relative } from "node:path";
import { ROOT } from "../support/process.js";

const OUTPUT = join(ROOT, "build/tidy");

/** The build's own commands, less GCC's precompiled header, which Clang cannot read. */
const sources = JSON.parse(readFileSync(join(ROOT, "build/compile_commands.json")))
  .filter(({ file }) => !relative(ROOT, file).startsWith("build/"))
  .map((entry) => ({
    ...entry,
    command: entry.command.replace(/ -include \S+|-Winvalid-pch/g, ""),
  }));

/** A program's unit tests count as one folder. */
const folderOf = ({ file }) => dirname(relative(ROOT, file)).replace(/^(tests\/unit\/\w+).*/, "$1");

/** Writes a folder's files end to end, and returns the command for the result. */
function joined(folder) {
  const parts = sources.filter((source) => folderOf(source) === folder);
  const included = new Set();
  const text = parts
    .map(({ file }) => readFileSync(file, "utf8"))
    .join("")
    .replace(/^(#include|using \w+::|namespace \w+ =).*/gm, (line) =>
      included.has(line) ? "" : (included.add(line), line),
    );
  const file = join(OUTPUT, `${folder.replaceAll("/", "_")}.cc`);
  writeFileSync(file, text);
  // The longest command has any option that only one of the files needs.
  const model = parts.reduce((a, b) => (options(b).length > options(a).length ? b : a));
  return { ...model, file, command: `${options(model)} -c ${file}`, folder, parts, text };
}

const options = ({ command }) => command.replace(/ -o .*/, "");

/** Resolves to what clang-tidy has found, or to "" if the file is clean. */
const findings = ({ file }) =>
  new Promise((resolve) => {
    const words = ["-p", OUTPUT, `--config-file=${join(ROOT, ".clang-tidy")}`, "--quiet", file];
    execFile("clang-tidy-19", words, { maxBuffer: 2 ** 28 }, (error, stdout) =>
      resolve(error ? stdout || error.message : ""),
    );
  });

rmSync(OUTPUT, { recursive: true, force: true });
mkdirSync(OUTPUT);
const folders = process.argv.length > 2 ? process.argv.slice(2) : new Set(sources.map(folderOf));
const queue = [...folders].map(joined).sort((a, b) => b.text.length - a.text.length);
const commands = [...sources, ...queue].map(({ directory, file, command }) => ({
  directory,
  file,
  command,
}));
writeFileSync(join(OUTPUT, "compile_commands.json"), JSON.stringify(commands));

async function work() {
  for (let unit; (unit = queue.shift());) {
    const found = await findings(unit);
    if (!found) continue;
    if (unit.parts) {
      console.error(`Checking ${unit.folder} file by file, after: ${found.split("\n")[0]}`);
      queue.push(...unit.parts);
    } else {
      console.error(found);
      process.exitCode = 1;
    }
  }
}
await Promise.all(Array.from({ length: availableParallelism() }, work));
