// Serves the demo's pages and actions. It believes whoever says that they are one of its two
// users, so it listens on loopback only. Your own sign-in goes where `user` is read.

import { readFileSync, readdirSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { ACTIONS, Refusal, USERS, setUp } from "./app.js";
import { tokenFor } from "./belfry.js";

const port = Number(process.env.DEMO_PORT ?? 8082);
const gateway = process.env.DEMO_GATEWAY_URL ?? "http://127.0.0.1:8080";

/** @type {Record<string, string>} */
const TYPES = { html: "text/html", css: "text/css", js: "text/javascript" };
const folder = new URL("public/", import.meta.url);
const pages = new Map(
  readdirSync(folder).map((name) => [name, readFileSync(new URL(name, folder))]),
);

const actions = new Map(Object.entries(ACTIONS));
actions.set("token", (user) => tokenFor(user, USERS.get(user) ?? ""));
actions.set("gateway", async () => gateway);

/**
 * @param {import("node:http").IncomingMessage} request
 * @param {import("node:http").ServerResponse} response
 */
async function serve(request, response) {
  const url = new URL(request.url ?? "/", `http://${request.headers.host}`);
  // Another site must reach this neither under its own name nor from a visitor's browser.
  if (
    !["127.0.0.1", "localhost"].includes(url.hostname) ||
    (request.headers.origin ?? url.origin) !== url.origin
  ) {
    throw new Refusal(403, "The demo is for this machine only.");
  }
  const name = url.pathname.slice(1) || "index.html";
  if (name === "belfry.js")
    return response.writeHead(302, { location: `${gateway}/${name}` }).end();
  const page = pages.get(name);
  if (page) {
    const type = TYPES[name.split(".")[1] ?? ""];
    return response.writeHead(200, { "content-type": `${type}; charset=utf-8` }).end(page);
  }
  const action = request.method === "POST" && actions.get(name);
  if (!action) throw new Refusal(404, "There is no such page.");
  const user = url.searchParams.get("user") ?? "";
  if (!USERS.has(user)) throw new Refusal(401, "There is no such user.");
  if (!(Number(request.headers["content-length"]) <= 4096))
    throw new Refusal(413, "That is too long.");
  const result = await action(user, Object(await json(request)));
  return response
    .writeHead(200, { "content-type": "application/json" })
    .end(JSON.stringify(result ?? null));
}

// With AUTHORIZER_URL there are no built-in grants. Belfry itself must still start.
await setUp().catch(console.error);
const server = createServer((request, response) =>
  serve(request, response).catch((error) => {
    if (!(error instanceof Refusal)) console.error(error);
    response.writeHead(error.status ?? 500, { "content-type": "text/plain" }).end(error.message);
  }),
);
server.listen(port, "127.0.0.1", () => console.log(`The demo is at http://127.0.0.1:${port}/`));
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit());
