/// <reference lib="dom" preserve="true" />

export { BelfryBell } from "./bell.js";
export { MessageBusClient } from "./client.js";
export { BelfryError } from "./errors.js";
export { NotificationsStore } from "./store.js";

/** @typedef {import("./client.js").ClientOptions} ClientOptions */
/** @typedef {import("./connection.js").State} ConnectionState */
/** @typedef {import("./connection.js").Session} Session */
/** @typedef {import("./identity.js").UserChange} UserChange */
/** @typedef {import("./subscriptions.js").SubscribeOptions} SubscribeOptions */
/** @typedef {import("./catalogue.js").Events} Events */
/** @typedef {import("./catalogue.js").Payloads} Payloads */
/** @typedef {import("./store.js").Notification} Notification */
/** @typedef {import("./store.js").Snapshot} NotificationsSnapshot */
/** @typedef {import("./elements.js").BellOpenEvent} BellOpenEvent */
/** @typedef {import("./templates.js").Template} Template */
/**
 * @template {object} [Own={}]
 * @typedef {import("./client.js").BusEvent<Own>} BusEvent
 */
