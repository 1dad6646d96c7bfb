import { eventually } from "./process.js";

export const exposition = async (server) => (await fetch(`${server.admin}/metrics`)).text();

/** The value of a series, such as `name{label="x"}`. */
export async function metric(server, series) {
  const line = (await exposition(server)).split("\n").find((it) => it.startsWith(`${series} `));
  return line && Number(line.slice(series.length));
}

/** `wanted` is a value, or a test of one. */
export async function expectMetric(server, series, wanted) {
  let value;
  await eventually(
    async () => {
      value = await metric(server, series);
      return typeof wanted === "function" ? wanted(value) : value === wanted;
    },
    () => `${series} to be ${wanted}, not ${value}`,
  );
}
