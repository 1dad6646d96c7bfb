/** After this many failures in a row, trying stops until something changes. */
export const MAX_FAILURES = 20;

/** How long the gateway, or the application's own callback, may take to answer. */
export const ANSWER_MS = 15_000;

/**
 * A jittered delay from 250 ms to 30 s.
 * @param {number} failures In a row, from 1.
 */
export function backoff(failures) {
  const most = Math.min(30_000, 250 * 2 ** failures);
  return (most / 2) * (1 + Math.random());
}

/** A timeout that is set once at most. */
export class Timer {
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #handle;

  get running() {
    return this.#handle !== undefined;
  }

  /**
   * @param {number} ms
   * @param {() => void} action
   */
  start(ms, action) {
    this.stop();
    const fire = () => {
      this.#handle = undefined;
      action();
    };
    // A longer delay would overflow, and fire at once.
    this.#handle = setTimeout(fire, Math.min(ms, 2 ** 31 - 1));
  }

  stop() {
    clearTimeout(this.#handle);
    this.#handle = undefined;
  }
}
