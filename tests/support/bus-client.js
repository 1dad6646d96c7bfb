// The JavaScript client, in Node.

import WebSocket from "ws";
import { MessageBusClient } from "../../gateway/web/src/index.js";
import { token } from "./cluster.js";
import { eventually } from "./process.js";

/** A client that is closed with the cluster. It signs in as an admin, unless told otherwise. */
export function newBus(cluster, options) {
  const bus = new MessageBusClient({
    url: cluster.gateway.url,
    getToken: () => token({ role: "admin" }),
    WebSocket,
    staleJitterMs: 20,
    ...options,
  });
  cluster.onStop(() => bus.close());
  return bus;
}

/** Resolves, once the topic is live, to the list that its events collect in. */
export const listen = (bus, topic, options) =>
  new Promise((resolve, onError) => {
    const events = [];
    events.release = bus.subscribe(topic, (event) => events.push(event), {
      onLive: () => resolve(events),
      onError,
      ...options,
    });
  });

export function collect(bus, name) {
  const values = [];
  bus[name]((value) => values.push(value));
  return values;
}

export const arrival = (list, count = 1) =>
  eventually(() => list.length >= count && [...list], `${count} to arrive`);
