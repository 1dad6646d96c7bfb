// Numbered events, and readers that check them without keeping them.

import { event } from "./backend.js";
import { eventually } from "./process.js";

export const range = (count, make = (i) => i) => Array.from({ length: count }, (_, i) => make(i));

/** A function that picks one of a list, the same way on every run. */
export function seeded(seed) {
  return (choices) => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return choices[Math.floor((seed / 2 ** 32) * choices.length)];
  };
}

/** Publishes numbered events through one stream, to `topics` in rotation. */
export class Source {
  sent = 0;

  constructor(backend, topics, bytes = 0) {
    this.stream = backend.stream();
    this.topics = topics;
    this.pad = "x".repeat(bytes);
  }

  /** One batch. Resolves when the broker has taken it. */
  async send(count) {
    const publications = range(count, () => {
      const topic = this.topics[this.sent % this.topics.length];
      return event(topic, { n: this.sent++, pad: this.pad });
    });
    const { errors } = await this.stream.send({ publications });
    if (errors.length > 0) throw new Error(errors[0].message);
  }

  /** Sends small batches until `work` is done. */
  async during(work, count = 20) {
    let done = false;
    const working = work().finally(() => (done = true));
    working.catch(() => {});
    while (!done) await this.send(count);
    return working;
  }
}

/** Makes `client` count a Source's events instead of keeping them. */
export function follow(client) {
  const reader = { client, next: 0, skips: 0 };
  const keep = client.onText.bind(client);
  client.onText = (raw) => {
    const number = /"data":\{"n":(\d+)/.exec(raw.slice(0, 200))?.[1];
    if (number === undefined) return keep(raw);
    if (Number(number) !== reader.next) reader.skips++;
    reader.next = Number(number) + 1;
  };
  reader.reaches = (count, timeout = 30_000) =>
    eventually(
      () => reader.next >= count,
      () => `event ${count}; at ${reader.next}, ${JSON.stringify(client.closure)}`,
      timeout,
    );
  return reader;
}
