// JSDoc cannot add to the global types.

import type { BelfryBell } from "./bell.js";
import type { Notification } from "../inbox/store.js";

export type BellOpenEvent = CustomEvent<{ notification: Notification; url: string | null }>;

declare global {
  interface HTMLElementTagNameMap {
    "belfry-bell": BelfryBell;
  }
  interface GlobalEventHandlersEventMap {
    "belfry-open": BellOpenEvent;
  }
}
