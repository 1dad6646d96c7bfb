// Draws docs/performance.svg from the first table in docs/performance.md. Run it after changing that.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { ROOT } from "../support/process.js";

export const CHART = join(ROOT, "docs/performance.svg");

const [WIDTH, TOP, ROW, LABELS] = [900, 56, 22, 440];
const TICKS = [0.25, 0.5, 1, 2, 4, 8];
const x = (ratio) => Math.round(LABELS + 40 + 72 * Math.log2(ratio / TICKS[0]));

/** How many times better than Bun each row is: more of a rate, or less of anything else. */
function advantages() {
  const page = readFileSync(join(ROOT, "docs/performance.md"), "utf8");
  const [firstTable] = page.match(/(^\|.*\n)+/m);
  return firstTable
    .match(/^\| .*/gm)
    .map((line) => line.split("|").map((cell) => cell.trim()))
    .filter(([, , , bun]) => /^\d/.test(bun))
    .map(([, name, ours, bun]) => {
      const ratio = parseFloat(ours) / parseFloat(bun);
      return { name, ratio: bun.endsWith("/s") ? ratio : 1 / ratio };
    });
}

const text = (left, top, anchor, words) =>
  `<text x="${left}" y="${top}" text-anchor="${anchor}">${words}</text>`;

export function chart() {
  const rows = advantages();
  const bottom = TOP + rows.length * ROW;
  const grid = TICKS.flatMap((tick) => [
    `<path d="M${x(tick)} ${TOP - 4}V${bottom}" stroke="${tick === 1 ? "#191c26" : "#e1e4ec"}"/>`,
    text(x(tick), TOP - 10, "middle", `${tick}×`),
  ]);
  const bars = rows.flatMap(({ name, ratio }, i) => {
    const top = TOP + i * ROW;
    const [left, right] = [x(1), x(ratio)].sort((a, b) => a - b);
    const colour = ratio >= 1 ? "#3b4fd8" : "#c2570c";
    return [
      text(LABELS, top + 15, "end", name),
      `<rect x="${left}" y="${top + 4}" width="${right - left}" height="14" fill="${colour}"/>`,
      text(right + 6, top + 15, "start", ratio.toPrecision(2)),
    ];
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${bottom + 12}"`,
    `font-family="sans-serif" font-size="13" fill="#191c26">`,
    `<rect width="100%" height="100%" fill="#fff"/>`,
    text(x(1) - 12, 20, "end", "← Bun is better"),
    text(x(1) + 12, 20, "start", "Belfry is better →"),
    ...grid,
    ...bars,
    "</svg>\n",
  ].join("\n");
}

if (process.argv[1] === fileURLToPath(import.meta.url)) writeFileSync(CHART, chart());
