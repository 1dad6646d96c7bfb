// Short ways to write JSON Schema, in the subset that both AsyncAPI 3 and OpenAPI 3.1 read alike.

/** @typedef {Record<string, any>} Schema */

export const STRING = { type: "string" };
export const BOOLEAN = { type: "boolean" };
export const COUNT = { type: "integer", minimum: 0 };
export const UUID = { type: "string", format: "uuid" };
export const TIME = {
  type: "string",
  format: "date-time",
  pattern: "^\\d{4}-\\d\\d-\\d\\dT\\d\\d:\\d\\d:\\d\\d\\.\\d{6}Z$",
};

/** @param {string} name */
export const ref = (name) => ({ $ref: `#/components/schemas/${name}` });

/** @param {string[]} words */
export const oneWord = (...words) => ({ type: "string", enum: words });

/** @param {Schema} items */
export const list = (items) => ({ type: "array", items });

/** @param {Schema} schema */
export const nullable = (schema) =>
  schema.type && !schema.enum
    ? { ...schema, type: [schema.type, "null"] }
    : { anyOf: [schema, { type: "null" }] };

/**
 * @param {Schema} schema
 * @param {string | null | undefined} description
 */
export const described = (schema, description) =>
  description ? { ...schema, description: description.replace(/\s*\n\s*/g, " ") } : schema;

/**
 * Open, since a later release may add members.
 * @param {Record<string, Schema>} required
 * @param {Record<string, Schema>} [optional]
 * @returns {Schema}
 */
export const object = (required, optional) => ({
  type: "object",
  properties: { ...required, ...optional },
  ...(Object.keys(required).length > 0 && { required: Object.keys(required) }),
});

/**
 * @template From, To
 * @param {Record<string, From>} record
 * @param {(value: From, key: string) => To} change
 * @returns {Record<string, To>}
 */
export const mapValues = (record, change) =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key, change(value, key)]));
