/// <reference lib="dom" preserve="true" />

export { BelfryBell } from "./bell/bell.js";
export { MessageBusClient } from "./client/client.js";
export { BelfryError } from "./client/errors.js";
export { NotificationsStore } from "./inbox/store.js";

/** @typedef {import("./client/client.js").ClientOptions} ClientOptions */
/** @typedef {import("./client/connection.js").State} ConnectionState */
/** @typedef {import("./client/connection.js").Session} Session */
/** @typedef {import("./client/identity.js").UserChange} UserChange */
/** @typedef {import("./client/subscriptions.js").SubscribeOptions} SubscribeOptions */
/** @typedef {import("./client/catalogue.js").Events} Events */
/** @typedef {import("./client/catalogue.js").Payloads} Payloads */
/** @typedef {import("./inbox/store.js").Notification} Notification */
/** @typedef {import("./inbox/store.js").Snapshot} NotificationsSnapshot */
/** @typedef {import("./bell/elements.js").BellOpenEvent} BellOpenEvent */
/** @typedef {import("./bell/templates.js").Template} Template */
/**
 * @template {object} [Own={}]
 * @typedef {import("./client/client.js").BusEvent<Own>} BusEvent
 */
