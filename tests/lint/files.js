// The repository's source files.

import { execFileSync } from "node:child_process";
import { ROOT } from "../support/process.js";

/** The paths that match any of the patterns and that Git does not ignore, in order. */
export function trackedFiles(...patterns) {
  const words = ["ls-files", "--cached", "--others", "--exclude-standard", ...patterns];
  return execFileSync("git", words, { cwd: ROOT, encoding: "utf8" })
    .split("\n")
    .filter(Boolean)
    .sort();
}
