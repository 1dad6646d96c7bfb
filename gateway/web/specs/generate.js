// Writes the two specs and the client's event types. With --check, fails if they are stale.

import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { OWN_EVENTS, asyncApi } from "./asyncapi.js";
import { readCatalogue } from "./catalogue.js";
import { openApi } from "./openapi.js";
import { clientTypes } from "./types.js";

/** @param {string} path From gateway/web. */
const at = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

const { version } = JSON.parse(readFileSync(at("package.json"), "utf8"));
const proto = at("../../proto");
const kinds = readCatalogue(proto, "belfry/v1/notifications.proto", "KnownNotification");
const known = readCatalogue(proto, "belfry/v1/events.proto", "KnownEvent");
const events = {
  names: { ...known.names, ...OWN_EVENTS.names },
  schemas: { ...known.schemas, ...OWN_EVENTS.schemas },
};

const outputs = {
  "specs/asyncapi.json": `${JSON.stringify(asyncApi(version, events), null, 2)}\n`,
  "specs/openapi.json": `${JSON.stringify(openApi(version, kinds), null, 2)}\n`,
  "src/client/catalogue.js": clientTypes({ Events: events, Payloads: kinds }),
};
for (const [path, text] of Object.entries(outputs)) {
  if (!process.argv.includes("--check")) {
    writeFileSync(at(path), text);
  } else if (readFileSync(at(path), "utf8") !== text) {
    console.error(`gateway/web/${path} is stale. Run scripts/specs.`);
    process.exitCode = 1;
  }
}
