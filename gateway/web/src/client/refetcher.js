import { Timer, backoff } from "./timing.js";

/** Calls one subscription's `refetch`, one call at a time, until a call succeeds. */
export class Refetcher {
  #refetch;
  #onFailure;
  #retry = new Timer();
  #failures = 0;
  #running = false;
  /** A call has been asked for that has not begun. */
  #due = false;
  #paused = false;
  #stopped = false;

  /**
   * @param {() => unknown} refetch
   * @param {(cause: unknown) => void} onFailure
   */
  constructor(refetch, onFailure) {
    this.#refetch = refetch;
    this.#onFailure = onFailure;
  }

  /** Calls it now, or after the call that is running, since that may have read too early. */
  request() {
    if (this.#stopped) return;
    this.#paused = false;
    this.#due = true;
    if (!this.#running) this.#run();
  }

  /** Starts no call until the next `request`. */
  pause() {
    this.#paused = true;
    this.#retry.stop();
  }

  /** Starts no call, and reports no failure, ever again. */
  stop() {
    this.#stopped = true;
    this.pause();
  }

  async #run() {
    this.#retry.stop();
    this.#due = false;
    this.#running = true;
    try {
      await this.#refetch();
      this.#failures = 0;
    } catch (cause) {
      this.#failures++;
      if (!this.#stopped) this.#onFailure(cause);
    }
    this.#running = false;
    if (this.#paused) return;
    if (this.#failures > 0) this.#retry.start(backoff(this.#failures), () => this.#run());
    else if (this.#due) this.#run();
  }
}
