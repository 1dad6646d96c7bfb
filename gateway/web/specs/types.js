// The client's types, from the same schemas as the specs.

/** @typedef {import("./schema.js").Schema} Schema */
/** @typedef {import("./catalogue.js").Catalogue} Catalogue */

/**
 * @param {Schema} schema
 * @returns {string}
 */
function typeOf(schema) {
  if (schema.$ref) return schema.$ref.split("/").at(-1);
  if (schema.anyOf) return schema.anyOf.map(typeOf).join(" | ");
  if (schema.enum) return schema.enum.map(JSON.stringify).join(" | ");
  if (Array.isArray(schema.type))
    return schema.type.map((type) => typeOf({ ...schema, type })).join(" | ");
  if (schema.type === "array") return `Array<${typeOf(schema.items)}>`;
  if (schema.type === "object")
    return `Record<string, ${typeOf(schema.additionalProperties ?? {})}>`;
  return schema.type === "integer" ? "number" : (schema.type ?? "unknown");
}

/**
 * @param {string} name
 * @param {[string, string][]} members
 */
function typedef(name, members) {
  if (members.length === 0) return `/** @typedef {Record<string, never>} ${name} */\n`;
  const lines = members.map(([member, type]) => ` * @property {${type}} ${member}\n`);
  return `/**\n * @typedef {object} ${name}\n${lines.join("")} */\n`;
}

/** @param {Record<string, Catalogue>} catalogues By the name of the type that lists each. */
export function clientTypes(catalogues) {
  const parts = Object.entries(catalogues).flatMap(([title, { names, schemas }]) => [
    typedef(title, Object.entries(names)),
    ...Object.entries(schemas).map(([name, { properties, required }]) =>
      typedef(
        name,
        Object.entries(properties).map(([member, schema]) => [
          required?.includes(member) ? member : `[${member}]`,
          typeOf(schema),
        ]),
      ),
    ),
  ]);
  return ["// scripts/specs writes this from proto/.\n", ...parts, "export {};\n"].join("\n");
}
