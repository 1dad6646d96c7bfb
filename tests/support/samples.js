// A request for each entry of a catalogue.

import { join } from "node:path";
import loader from "@grpc/proto-loader";
import { ROOT } from "./process.js";

const types = loader.loadSync(["belfry/v1/events.proto", "belfry/v1/notifications.proto"], {
  includeDirs: [join(ROOT, "proto")],
  keepCase: true,
});
const fieldsOf = (name) => types[`belfry.v1.${name}`].type.field;

function valueOf({ type, label }) {
  if (label === "LABEL_REPEATED") return ["text"];
  return { TYPE_STRING: "text", TYPE_BOOL: true, TYPE_MESSAGE: { seconds: 1e9 } }[type] ?? 7;
}

/** Two for each entry: with no field set, and with all. */
export const samplesOf = (catalogue) =>
  fieldsOf(catalogue).flatMap(({ name, typeName }) => [
    { [name]: {} },
    { [name]: Object.fromEntries(fieldsOf(typeName).map((field) => [field.name, valueOf(field)])) },
  ]);
