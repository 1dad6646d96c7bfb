// The gateway's HTTP routes. Events never travel on them, so they are in the other spec.

import {
  BOOLEAN,
  COUNT,
  STRING,
  TIME,
  UUID,
  described,
  list,
  nullable,
  object,
  oneWord,
  ref,
} from "./schema.js";

/** @typedef {import("./schema.js").Schema} Schema */

/**
 * @param {string} description
 * @param {Schema} schema
 */
const body = (description, schema, type = "application/json") => ({
  description,
  content: { [type]: { schema } },
});

/**
 * @param {string} description
 * @param {string[]} words
 */
const failure = (description, ...words) =>
  body(description, object({ error: oneWord(...words), message: STRING }));

const NAMES_USER = {
  "Belfry-User": { description: "The token's user, percent-encoded", schema: STRING },
};

const FAILURES = {
  400: failure("A bad parameter", "bad_request"),
  401: failure("Bad credentials", "unauthorized"),
  403: failure("The origin or the CSRF header is wrong", "origin_forbidden", "csrf_failed"),
  404: failure("The bus is switched off", "not_found"),
  409: {
    ...failure("The token is not that of the user in Belfry-User", "wrong_user"),
    headers: NAMES_USER,
  },
  429: failure("Too much from this user; see Retry-After", "too_many_tickets", "rate_limited"),
  503: failure("An outage, or a broker without a database", "unavailable", "no_storage"),
};

/** @param {number[]} statuses */
const failing = (...statuses) =>
  Object.fromEntries(
    statuses.map((status) => [status, { $ref: `#/components/responses/${status}` }]),
  );

/**
 * @param {string} operationId
 * @param {string} summary
 * @param {object} responses
 * @param {object[]} [parameters]
 */
const signedIn = (operationId, summary, responses, parameters) => ({
  operationId,
  summary,
  parameters,
  responses: { ...responses, ...failing(401, 403, 429, 503, ...(parameters ? [400] : [])) },
});

const MEANT_FOR = {
  name: "Belfry-User",
  in: "header",
  description: "The user that the request is meant for, percent-encoded. For any other it fails.",
  schema: STRING,
};

/**
 * An operation on the caller's inbox.
 * @type {typeof signedIn}
 */
const onInbox = (operationId, summary, responses, parameters) => {
  const named = Object.entries(responses).map(([status, response]) => [
    status,
    { ...response, headers: NAMES_USER },
  ]);
  return {
    ...signedIn(
      operationId,
      summary,
      { ...Object.fromEntries(named), ...failing(409) },
      parameters,
    ),
    parameters: [...(parameters ?? []), MEANT_FOR],
  };
};

/**
 * @param {string} operationId
 * @param {ReturnType<typeof body>} found
 */
const file = (operationId, found) => ({
  get: {
    operationId,
    summary: found.description,
    security: [],
    responses: { 200: found, 304: { description: "Unchanged" } },
  },
});

/**
 * @param {string} name
 * @param {Schema} schema
 * @param {string} description
 */
const query = (name, schema, description) => ({ name, in: "query", description, schema });

const ROW_ID = [{ name: "id", in: "path", required: true, schema: UUID }];
const ANY_ROW = { 204: { description: "Whether the row is the caller's, another's or nobody's" } };
const CURSOR = { type: "string", format: "date-time" };

const PATHS = {
  "/api/config": {
    get: {
      operationId: "getConfig",
      summary: "What this installation offers",
      security: [],
      responses: { 200: body("The configuration", ref("Config")), ...failing(403) },
    },
  },
  "/api/rt/ticket": {
    post: signedIn("createTicket", "Get a ticket that opens one socket", {
      200: body(
        "The ticket",
        object({ ticket: UUID, expires_in_seconds: COUNT, subprotocol: STRING }),
      ),
      ...failing(404),
    }),
  },
  "/api/notifications": {
    get: onInbox(
      "listNotifications",
      "List the caller's notifications, newest first",
      {
        200: body(
          "A page",
          object({ items: list(ref("Notification")), unread_count: COUNT, has_more: BOOLEAN }),
        ),
      },
      [
        query("unread", BOOLEAN, "If true, only unread rows"),
        query("before", CURSOR, "Only rows older than this"),
        query("after", CURSOR, "Only newer rows. Alone, it gives the oldest of them."),
        query("limit", { type: "integer", default: 50 }, "Clamped to 500"),
      ],
    ),
  },
  "/api/notifications/unread": {
    get: onInbox("countUnread", "Count unread notifications", {
      200: body("The badge", object({ unread_count: COUNT })),
    }),
  },
  "/api/notifications/read-all": {
    post: onInbox("markAllRead", "Mark every notification as read", {
      200: body("How many were unread", object({ marked: COUNT })),
    }),
  },
  "/api/notifications/{id}/read": {
    post: onInbox("markRead", "Mark one as read", ANY_ROW, ROW_ID),
  },
  "/api/notifications/{id}": {
    delete: onInbox("deleteNotification", "Delete one", ANY_ROW, ROW_ID),
  },
  "/belfry.js": file("getClient", body("The client, as an ES module", STRING, "text/javascript")),
  "/api/openapi.json": file("getOpenApi", body("This document", object({}))),
  "/api/asyncapi.json": file("getAsyncApi", body("The socket's AsyncAPI document", object({}))),
};

/**
 * @param {string} version
 * @param {import("./catalogue.js").Catalogue} kinds
 */
export const openApi = (version, { names, schemas }) => ({
  openapi: "3.1.0",
  info: {
    title: "Belfry's HTTP routes",
    version,
    description: "What a browser asks of a gateway. /api/asyncapi.json describes /api/rt/ws.",
  },
  servers: [{ url: "..", description: "The gateway that serves this document" }],
  security: [{ bearer: [] }, { dpop: [] }, { cookie: [] }],
  paths: PATHS,
  components: {
    responses: FAILURES,
    schemas: {
      Config: object(
        {
          version: STRING,
          features: object({ message_bus: BOOLEAN, notifications: BOOLEAN }),
          messagebus_keepalive_seconds: COUNT,
          notifications_retention_days: COUNT,
        },
        { csrf_cookie: described(STRING, "CSRF_COOKIE, if cookie sign-in is on") },
      ),
      Notification: {
        description: "A kind from the catalogue has its schema when a backend sends it as `known`.",
        ...object({
          id: UUID,
          kind: STRING,
          payload: {},
          created_at: TIME,
          read_at: nullable(TIME),
        }),
        oneOf: [
          ...Object.entries(names).map(([kind, type]) =>
            object({ kind: oneWord(kind), payload: ref(type) }),
          ),
          object({ kind: { type: "string", not: { enum: Object.keys(names) } } }),
        ],
      },
      ...schemas,
    },
    securitySchemes: {
      bearer: { type: "http", scheme: "bearer", bearerFormat: "JWT" },
      dpop: { type: "http", scheme: "dpop", description: "With a proof in DPoP, as in RFC 9449" },
      cookie: {
        type: "apiKey",
        in: "cookie",
        name: "AUTH_COOKIE",
        description: "The cookie that this setting names. Unsafe methods also need X-CSRF-Token.",
      },
    },
  },
});
