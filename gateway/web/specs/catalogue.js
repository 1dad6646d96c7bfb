// The catalogues in proto/, as JSON Schema for what the broker writes: every field, under its
// snake_case name, with numbers as numbers and null for what is not set.

import { join } from "node:path";
import protobuf from "protobufjs";
import {
  BOOLEAN,
  COUNT,
  STRING,
  TIME,
  described,
  list,
  nullable,
  object,
  oneWord,
  ref,
} from "./schema.js";

/** @typedef {import("./schema.js").Schema} Schema */

/**
 * @typedef {object} Catalogue
 * @property {Record<string, string>} names The type of each event or kind.
 * @property {Record<string, Schema>} schemas Those types, and any that they use.
 */

/** @param {string} type */
function scalar(type) {
  if (type === "bool") return BOOLEAN;
  if (type === "string") return STRING;
  if (type === "bytes") return described(STRING, "Base64");
  if (type === "double" || type === "float") return { type: "number" };
  return /^(uint|fixed)/.test(type) ? COUNT : { type: "integer" };
}

/** @type {Record<string, Schema>} */
const WELL_KNOWN = {
  ".google.protobuf.Timestamp": TIME,
  ".google.protobuf.Struct": object({}),
  ".google.protobuf.ListValue": list({}),
  ".google.protobuf.Value": {},
};

/**
 * @param {protobuf.Field} field
 * @param {Catalogue["schemas"]} schemas
 */
function valueOf({ type, resolvedType }, schemas) {
  if (!resolvedType) return scalar(type);
  if (resolvedType instanceof protobuf.Enum) return oneWord(...Object.keys(resolvedType.values));
  return WELL_KNOWN[resolvedType.fullName] ?? ref(addMessage(resolvedType, schemas));
}

/**
 * @param {protobuf.Type} message
 * @param {Catalogue["schemas"]} schemas
 * @returns {string} Its name there.
 */
function addMessage(message, schemas) {
  if (!message.fullName.startsWith(".belfry."))
    throw new Error(`no schema for ${message.fullName}`);
  const name = message.fullName.split(".").slice(3).join("");
  if (name in schemas) return name;
  schemas[name] = {}; // It may contain itself.
  /** @type {[Record<string, Schema>, Record<string, Schema>]} */
  const [always, ifChosen] = [{}, {}];
  for (const field of message.fieldsArray) {
    const value = valueOf(field, schemas);
    let schema =
      field.partOf || field.resolvedType instanceof protobuf.Type ? nullable(value) : value;
    if (field.repeated) schema = list(value);
    if (field.map) schema = { type: "object", additionalProperties: value };
    const inOneof = field.partOf && !field.options?.proto3_optional;
    (inOneof ? ifChosen : always)[field.name] = described(schema, field.comment);
  }
  schemas[name] = described(object(always, ifChosen), message.comment);
  return name;
}

/**
 * @param {string} folder The root of the .proto files.
 * @param {string} file
 * @param {string} name The message whose fields list the catalogue.
 * @returns {Catalogue}
 */
export function readCatalogue(folder, file, name) {
  const root = new protobuf.Root();
  root.resolvePath = (_, target) => (target.startsWith("google/") ? target : join(folder, target));
  root.loadSync(file, { keepCase: true, alternateCommentMode: true }).resolveAll();
  /** @type {Catalogue} */
  const catalogue = { names: {}, schemas: {} };
  for (const field of root.lookupType(name).fieldsArray) {
    catalogue.names[field.name] = addMessage(root.lookupType(field.type), catalogue.schemas);
  }
  return catalogue;
}
