/**
 * Outside a page, `reportError` is missing or may end the process.
 * @param {unknown} error
 */
const report = (error) => (globalThis.document ? reportError(error) : console.error(error));

/**
 * Calls the application's code. What it throws or rejects with is reported, and stops nothing here.
 * @param {() => unknown} call
 */
export function guarded(call) {
  try {
    const result = call();
    if (result) Promise.resolve(result).catch(report);
  } catch (error) {
    report(error);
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
