// The socket. Notifications' payloads never travel on it, so they are in the other spec.

import {
  BOOLEAN,
  COUNT,
  STRING,
  TIME,
  UUID,
  described,
  list,
  mapValues,
  nullable,
  object,
  oneWord,
  ref,
} from "./schema.js";

/** @typedef {import("./schema.js").Schema} Schema */
/** @typedef {import("./catalogue.js").Catalogue} Catalogue */

const MEMBER = { user: STRING, connection: STRING };
const ANYBODY = { user: described(nullable(STRING), "Null for a guest"), connection: STRING };

/** @type {Catalogue} The events that Belfry sends by itself, and a backend has no message for. */
export const OWN_EVENTS = {
  names: {
    member_joined: "MemberChange",
    member_left: "MemberChange",
    connection_opened: "ConnectionOpened",
    connection_closed: "ConnectionClosed",
    notification_received: "Poke",
    notifications_changed: "Poke",
  },
  schemas: {
    MemberChange: object({ ...MEMBER, count: COUNT }),
    ConnectionOpened: object({ ...ANYBODY, restored: BOOLEAN }),
    ConnectionClosed: object({ ...ANYBODY, reason: STRING }),
    Poke: described(object({}), "Empty: fetch the inbox over HTTP."),
  },
};

const VERSION = { jsonrpc: oneWord("2.0") };
const ID = { id: { type: ["string", "number", "null"] } };
const TOPIC = { topic: STRING };

/** @type {Record<string, {summary: string, params?: Schema, result: Schema}>} */
const CALLS = {
  subscribe: {
    summary: "Start receiving a topic",
    params: object(TOPIC),
    result: object({ subscribed: STRING }),
  },
  unsubscribe: {
    summary: "Stop receiving a topic",
    params: object(TOPIC),
    result: object({ unsubscribed: STRING }),
  },
  publish: {
    summary: "Publish on a topic that the socket holds",
    params: object(
      { ...TOPIC, event: { type: "string", pattern: "^client-" } },
      { data: {}, exclude_self: BOOLEAN, report: BOOLEAN },
    ),
    result: object(
      { subscribers: COUNT },
      {
        delivery: object({ sent: COUNT, dropped: COUNT, gone: COUNT, unconfirmed: COUNT }),
        partial: BOOLEAN,
      },
    ),
  },
  members: {
    summary: "List the first 1,000 members of a presence topic",
    params: object(TOPIC),
    result: object({ count: COUNT, members: list(ref("Member")) }),
  },
  refresh: {
    summary: "Extend the socket with a new ticket",
    params: object({ ticket: UUID }),
    result: { ...object({ expires_at: TIME }), not: { required: ["connection"] } },
  },
  ping: { summary: "See whether the gateway answers", result: object({ pong: BOOLEAN }) },
  session: {
    summary: "Say who the socket belongs to",
    result: object({
      ...ANYBODY,
      admin: BOOLEAN,
      expires_at: TIME,
      session: nullable(STRING),
      tenants: list(STRING),
    }),
  },
};

const ERRORS = {
  no_read: -32001,
  topic_forbidden: -32004,
  sub_limit: -32005,
  rate_limited: -32006,
  no_edit: -32007,
  hub_limit: -32008,
  topic_too_long: -32009,
  message_too_large: -32010,
  rejected: -32011,
  unavailable: -32603,
  parse_error: -32700,
  invalid_request: -32600,
  method_not_found: -32601,
  invalid_params: -32602,
};

/**
 * @param {string} method
 * @param {Schema} params
 */
const pushed = (method, params) => object({ ...VERSION, method: oneWord(method), params });

/**
 * @param {Schema} event
 * @param {Schema} data
 */
const eventFrame = (event, data) =>
  pushed("rt.event", object({ ...TOPIC, event, data }, { id: STRING, from: ref("Member") }));

/** @param {string} name */
const inChannel = (name) => ({ $ref: `#/channels/socket/messages/${name}` });

/** @param {string} name */
const payloadOf = (name) => ({ $ref: `#/components/messages/${name}/payload` });

/** @param {Catalogue["names"]} events */
function pushes(events) {
  return {
    ...mapValues(events, (type, name) => ({ payload: eventFrame(oneWord(name), ref(type)) })),
    otherEvent: {
      summary: "An event outside the catalogue, with any JSON as its data",
      payload: eventFrame({ type: "string", not: { enum: Object.keys(events) } }, {}),
    },
    revoked: {
      summary: "The socket no longer holds the topic",
      payload: pushed(
        "rt.revoked",
        object({
          ...TOPIC,
          reason: oneWord(
            "grant_revoked",
            "resource_deleted",
            "role_lost",
            "tenant_lost",
            "unsubscribed",
          ),
        }),
      ),
    },
    gap: {
      summary: "Events may have been missed and delivery has resumed: refetch now",
      payload: pushed(
        "rt.gap",
        object({ ...TOPIC, reason: oneWord("slow_consumer", "broker_unavailable") }),
      ),
    },
  };
}

/** @returns {Record<string, Schema>} */
function exchanges() {
  const calls = Object.entries(CALLS);
  return {
    ...mapValues(CALLS, ({ summary, params }, name) => ({
      summary,
      payload: object({ ...VERSION, method: oneWord(`rt.${name}`), ...(params && { params }) }, ID),
    })),
    ...Object.fromEntries(
      calls.map(([name, { result }]) => [
        `${name}Result`,
        { payload: object({ ...VERSION, ...ID, result }) },
      ]),
    ),
    error: { payload: object({ ...VERSION, ...ID, error: ref("RpcError") }) },
    batch: { payload: { ...list({ anyOf: calls.map(([name]) => payloadOf(name)) }), minItems: 1 } },
    batchResult: {
      payload: list({ anyOf: [...calls.map(([name]) => `${name}Result`), "error"].map(payloadOf) }),
    },
    binary: {
      summary:
        "One byte of flags, one byte of topic length, the topic, then the payload. Flag 1, from a " +
        "client, excludes the sender. Flag 2, from the gateway, says that a client sent it.",
      contentType: "application/octet-stream",
      payload: { type: "string", format: "binary" },
    },
  };
}

/**
 * @param {string} version
 * @param {Catalogue} events
 */
export function asyncApi(version, events) {
  const channel = { $ref: "#/channels/socket" };
  const pushedMessages = pushes(events.names);
  const messages = { ...exchanges(), ...pushedMessages };
  /** @param {string} name */
  const answered = (name) => ({
    action: "receive",
    channel,
    messages: [inChannel(name)],
    reply: { channel, messages: [`${name}Result`, "error"].map(inChannel) },
  });
  return {
    asyncapi: "3.0.0",
    info: {
      title: "Belfry's WebSocket",
      version,
      description:
        "JSON-RPC 2.0, as the gateway sees it. An event from the catalogue has its schema when a " +
        "backend publishes it as `known`. Close codes: 1012 restarting, 1013 try again, 4001 token " +
        "expired, 4003 removed (do not reconnect).",
    },
    defaultContentType: "application/json",
    servers: {
      gateway: {
        host: "{host}",
        protocol: "ws",
        variables: { host: { default: "127.0.0.1:8080" } },
        security: ["ticket", "bearer"].map((name) => ({
          $ref: `#/components/securitySchemes/${name}`,
        })),
      },
    },
    channels: {
      socket: {
        address: "/api/rt/ws",
        messages: mapValues(messages, (_, name) => ({ $ref: `#/components/messages/${name}` })),
        bindings: {
          ws: {
            method: "GET",
            query: object({}, { gaps: described(oneWord("1"), "Get rt.gap in place of a close") }),
          },
        },
      },
    },
    operations: {
      ...mapValues(CALLS, (_, name) => answered(name)),
      batch: answered("batch"),
      publishBinary: { action: "receive", channel, messages: [inChannel("binary")] },
      push: {
        action: "send",
        channel,
        messages: [...Object.keys(pushedMessages), "binary"].map(inChannel),
      },
    },
    components: {
      messages: mapValues(messages, (message, name) => ({ name, ...message })),
      schemas: {
        ...events.schemas,
        Member: object(MEMBER),
        RpcError: object(
          {
            code: { type: "integer", enum: Object.values(ERRORS) },
            message: oneWord(...Object.keys(ERRORS)),
          },
          { data: object({}, { ...TOPIC, detail: STRING }) },
        ),
      },
      securitySchemes: {
        ticket: {
          type: "httpApiKey",
          in: "header",
          name: "Sec-WebSocket-Protocol",
          description: "oxi.ticket.<uuid>",
        },
        bearer: { type: "http", scheme: "bearer", bearerFormat: "JWT" },
      },
    },
  };
}
