// Checks that each C++ file includes only the folders that add_folder() lets its own folder use, and
// no header twice. The linker cannot see this, since a header may be all that is used of a folder.

import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { ROOT } from "../support/process.js";
import { trackedFiles } from "./files.js";

/** For each folder, those that it may include. CMake writes the table. */
const uses = new Map(
  readFileSync(join(ROOT, "build/folders.txt"), "utf8")
    .trim()
    .split("\n")
    .map((line) => line.trim().split(" "))
    .map((folders) => [folders[0], folders]),
);

/** A program's own folder has its main.cc, which may include all of the program and of common/. */
function mayInclude(folder, other) {
  if (folder.startsWith("tests/")) return true;
  if (!folder.includes("/")) return [folder, "common"].includes(other.split("/")[0]);
  return uses.get(folder)?.includes(other) ?? false;
}

function* faultsOf(file) {
  const folder = dirname(file);
  const seen = new Set();
  const source = readFileSync(join(ROOT, file), "utf8");
  for (const [, header] of source.matchAll(/^\s*#\s*include\s*["<](.*)[">]/gm)) {
    if (seen.has(header)) yield `${file} includes ${header} twice`;
    seen.add(header);
    if (header.includes("../")) yield `${file} must name ${header} from the repository's root`;
    if (/^(common|broker|gateway|tests)\//.test(header) && !mayInclude(folder, dirname(header))) {
      const table = `${folder.split("/")[0]}/CMakeLists.txt`;
      yield `${file} includes ${header}, but ${table} does not let ${folder} use that folder`;
    }
  }
}

const faults = trackedFiles("*.cc", "*.h").flatMap((file) => [...faultsOf(file)]);
for (const fault of faults) console.error(fault);
process.exitCode = faults.length === 0 ? 0 : 1;
