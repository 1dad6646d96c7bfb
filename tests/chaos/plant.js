// Builds a program with one bug in it, beside the real one.

import assert from "node:assert/strict";
import { execFileSync, execSync } from "node:child_process";
import { copyFileSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { scratch } from "../support/files.js";
import { ROOT } from "../support/process.js";

const BUILD = join(ROOT, "build");

/** The source with the bug in it. */
export function planted({ file, good, bad }) {
  const source = readFileSync(join(ROOT, file), "utf8");
  assert.equal(source.split(good).length, 2, `${file} must have this once: ${good}`);
  return source.replace(good, bad);
}

/** Returns a folder with both programs. The linker takes the changed object before the archive's. */
export function build(bug) {
  const folder = mkdtempSync(join(scratch, "bug-"));
  const [source, object] = [join(folder, "bug.cc"), join(folder, "bug.o")];
  writeFileSync(source, planted(bug));
  // The build compiles each folder as one unit, which includes the folder's files.
  const original = `"${join(ROOT, bug.file)}"`;
  const { command, file } = JSON.parse(readFileSync(join(BUILD, "compile_commands.json"))).find(
    (entry) => readFileSync(entry.file, "utf8").includes(original),
  );
  const unit = join(folder, "unit.cc");
  writeFileSync(unit, readFileSync(file, "utf8").replace(original, `"${source}"`));
  execSync(command.replace(/ -o .*/, ` -w -O0 -o '${object}' -c '${unit}'`), { cwd: BUILD });

  for (const name of ["belfry-broker", "belfry-gateway"]) {
    copyFileSync(join(BUILD, "bin", name), join(folder, name));
  }
  const name = `belfry-${bug.file.split("/")[0]}`;
  const steps = execFileSync("ninja", ["-t", "commands", "-s", `bin/${name}`], { cwd: BUILD });
  execSync(String(steps).replace(`-o bin/${name}`, `'${object}' -o '${join(folder, name)}'`), {
    cwd: BUILD,
  });
  return folder;
}
