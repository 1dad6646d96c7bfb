export class BelfryError extends Error {
  /**
   * @param {string} reason A fixed word for programs, such as `no_read`.
   * @param {{detail?: string, topic?: string, code?: number, cause?: unknown}} [more]
   */
  constructor(reason, { detail, topic, code, cause } = {}) {
    super([reason, topic, detail].filter(Boolean).join(": "), { cause });
    this.name = "BelfryError";
    this.reason = reason;
    this.topic = topic;
    /** A sentence about the cause, if there is one. With `rejected`, it is the moderator's reason. */
    this.detail = detail;
    /** The JSON-RPC code, HTTP status or close code, if there was one. */
    this.code = code;
  }

  /** Whether the same request may work later. */
  get passing() {
    return ["unavailable", "rate_limited", "hub_limit", "disconnected"].includes(this.reason);
  }
}

/**
 * @param {unknown} cause
 * @param {string} doing
 */
export function toBelfryError(cause, doing) {
  if (cause instanceof BelfryError) return cause;
  const detail = `${doing}: ${cause instanceof Error ? cause.message : cause}`;
  return new BelfryError("unavailable", { detail, cause });
}
