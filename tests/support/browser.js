// Pages in Debian's Chromium, on an origin of their own, that load the client from a gateway.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { after } from "node:test";
import { isDeepStrictEqual } from "node:util";
import { startStored } from "./access.js";
import { launchChromium } from "./chromium.js";
import { token } from "./cluster.js";
import { Postgres } from "./postgres.js";
import { eventually } from "./process.js";
import { stopServer } from "./http.js";

export const postgres = await Postgres.shared();
// The full browser builds a window for each test's page, which costs more than most tests do.
const browser = await launchChromium("chromium-headless-shell");
after(() => browser.close());

const PAGE = `<!doctype html><html lang="en"><title>Test</title><link rel="icon" href="data:,">
  <main><h1>Test</h1><belfry-bell></belfry-bell></main>`;
// Nothing may rely on inline styles, or on parsing text as markup.
const POLICY = "style-src 'self'; require-trusted-types-for 'script'";
const site = createServer((_, response) =>
  response
    .writeHead(200, { "content-type": "text/html", "content-security-policy": POLICY })
    .end(PAGE),
);
await once(site.listen(0, "127.0.0.1"), "listening");
after(() => stopServer(site));
export const ORIGIN = `http://127.0.0.1:${site.address().port}`;

export const startForPages = (t, { gateway, ...options } = {}) =>
  startStored(t, postgres, { ...options, gateway: { ALLOWED_ORIGINS: ORIGIN, ...gateway } });

/** Stops the first gateway. Resolves to what starts another in its place. */
export async function stopGateway(cluster, signal = "SIGTERM") {
  const [stopped] = cluster.gateways.splice(0);
  await stopped.kill(signal);
  return (more) =>
    cluster.startGateway({ LISTEN: stopped.address, ALLOWED_ORIGINS: ORIGIN, ...more });
}

/** A page whose `complaints` are its console's lines. An uncaught error fails the test. */
export async function newPage(t, options) {
  const context = await browser.newContext(options);
  const page = await context.newPage();
  page.setDefaultTimeout(10_000);
  page.complaints = [];
  page.crashes = [];
  page.on("console", (message) => page.complaints.push(message.text()));
  page.on("pageerror", (error) => page.crashes.push(error.message));
  t.after(async () => {
    await context.close();
    assert.deepEqual(page.crashes, []);
  });
  return page;
}

/**
 * A page with a client as `bus`, and its bell as `bell`. What the client announces collects in
 * `seen`. `prepare` runs on the blank page.
 */
export async function openTab(
  t,
  cluster,
  { claims = () => ({}), options, prepare, state = "connected", ...context } = {},
) {
  const page = await newPage(t, context);
  await page.exposeFunction("sign", () => token({ role: "admin", ...claims() }));
  await page.goto(ORIGIN);
  await prepare?.(page);
  await page.evaluate(
    async ([url, more]) => {
      const { MessageBusClient } = await import(`${url}/belfry.js`);
      const bus = new MessageBusClient({ url, getToken: window.sign, staleJitterMs: 100, ...more });
      const seen = { events: [] };
      for (const name of ["State", "Reconnect", "Gap", "Revoked", "Stale", "Error"]) {
        const list = (seen[name.toLowerCase()] = []);
        bus[`on${name}`]((value) => list.push(value instanceof Error ? value.reason : value));
      }
      const bell = Object.assign(document.querySelector("belfry-bell"), { client: bus });
      const listen = (topic) =>
        new Promise((onLive, onError) =>
          bus.subscribe(topic, (event) => seen.events.push(event), { onLive, onError }),
        );
      Object.assign(window, { bus, bell, seen, listen });
    },
    [cluster.gateway.url, options],
  );
  await becomes(page, () => window.bus.state, state);
  if (state !== "reconnecting")
    await becomes(page, () => window.bus.notifications.getSnapshot().loaded, true);
  return page;
}

/** Waits until `read`, run in the page, gives `expected`. */
export async function becomes(page, read, expected, timeout) {
  let last;
  await eventually(
    async () => isDeepStrictEqual((last = await page.evaluate(read)), expected),
    () => `${read} to be ${JSON.stringify(expected)}, not ${JSON.stringify(last)}`,
    timeout,
  );
}

/** Headless Chromium never hides a tab, so this tells the page what a browser would. */
export const setVisibility = (page, value) =>
  page.evaluate((state) => {
    Object.defineProperty(document, "visibilityState", { value: state, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  }, value);

export async function expectAccessible(page) {
  await page.evaluate(readFileSync(createRequire(import.meta.url).resolve("axe-core"), "utf8"));
  const { violations } = await page.evaluate(() => window.axe.run({ iframes: false }));
  assert.deepEqual(
    violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`),
    [],
  );
}
