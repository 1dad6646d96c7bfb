// Setting files that a test changes under running brokers.

import { createHash, randomUUID } from "node:crypto";
import { renameSync } from "node:fs";
import { file } from "./files.js";
import { eventually } from "./process.js";

/** The key that goes with `keyEntry(name)`. Cluster fails a test whose logs have it. */
export const keyOf = (name) => `test-api-key-${name}`;

export const keyEntry = (name, allow, topics) => ({
  name,
  sha256: createHash("sha256").update(keyOf(name)).digest("hex"),
  allow,
  topics,
});

export class SettingFile {
  /** `list` is "keys" or "namespaces". */
  constructor(list, entries) {
    Object.assign(this, { list, setting: `${list.toUpperCase()}_FILE` });
    this.path = file(randomUUID(), this.text(entries));
    this.settings = { [this.setting]: this.path };
  }

  text(entries) {
    return typeof entries === "string" ? entries : JSON.stringify({ [this.list]: entries });
  }

  /** Replaces the file in one step, with a list of entries or with any text. */
  write(entries) {
    renameSync(file(randomUUID(), this.text(entries)), this.path);
  }

  /** Runs `change`, and resolves once each of the brokers has a new version in force. */
  async reloaded(brokers, change) {
    const count = (broker) => broker.log.split(`reloaded BELFRY_${this.setting}`).length;
    const before = brokers.map(count);
    change();
    await eventually(
      () => brokers.every((broker, i) => count(broker) > before[i]),
      () => `a reload:\n${brokers[0].log}`,
    );
  }

  change(brokers, entries) {
    return this.reloaded(brokers, () => this.write(entries));
  }
}
