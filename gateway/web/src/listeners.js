/**
 * Calls the application's code. What it throws is reported, and stops nothing here.
 * @param {() => void} call
 */
export function guarded(call) {
  try {
    call();
  } catch (error) {
    (globalThis.reportError ?? console.error)(error);
  }
}

/** @template Value */
export class Listeners {
  /** @type {Set<{listener: (value: Value) => void}>} */
  #entries = new Set();

  get size() {
    return this.#entries.size;
  }

  /**
   * @param {(value: Value) => void} listener
   * @returns {() => void} What removes it.
   */
  add(listener) {
    const entry = { listener };
    this.#entries.add(entry);
    return () => void this.#entries.delete(entry);
  }

  /** @param {Value} value */
  emit(value) {
    for (const entry of [...this.#entries]) {
      if (this.#entries.has(entry)) guarded(() => entry.listener(value));
    }
  }
}
