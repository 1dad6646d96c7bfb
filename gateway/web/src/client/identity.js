// The rules:
//
// 1. The client never reads a token. It learns its user from the gateway: from each new socket's
//    session, and from each reply of the inbox.
// 2. When either names another user, the client drops what it holds and starts afresh as that user.
// 3. With `getTicket`, the socket and the inbox sign in separately, and may disagree for good. The
//    socket then wins, so that the client does not go back and forth.

import { Listeners } from "./listeners.js";

/**
 * `null` is a guest.
 * @typedef {{user: string | null, previous: string | null}} UserChange
 */

/** The one user that a client acts for. */
export class Identity {
  /** @type {string | null | undefined} Null for a guest, and undefined until the gateway has said. */
  user;
  /** @type {Listeners<void>} Told of a change before `onChange` is, to drop the old user's data. */
  ended = new Listeners();
  #separateSignIns;
  #onChange;
  /** @type {string | null | undefined} The user that a socket replaced, until the inbox agrees. */
  #overruled;

  /**
   * @param {boolean} separateSignIns Whether tickets come from `getTicket`.
   * @param {(change: UserChange, seenOn: "socket" | "inbox") => void} onChange
   */
  constructor(separateSignIns, onChange) {
    this.#separateSignIns = separateSignIns;
    this.#onChange = onChange;
  }

  /** @param {string | null} user */
  seenOnSocket(user) {
    if (user === this.user) return;
    if (this.#separateSignIns) this.#overruled = this.user;
    this.#become(user, "socket");
  }

  /** @param {string} user */
  seenOnInbox(user) {
    if (user === this.user) this.#overruled = undefined;
    else if (user !== this.#overruled) this.#become(user, "inbox");
  }

  /**
   * @param {string | null} user
   * @param {"socket" | "inbox"} seenOn
   */
  #become(user, seenOn) {
    const previous = this.user;
    this.user = user;
    if (previous === undefined) return;
    this.ended.emit();
    this.#onChange({ user, previous }, seenOn);
  }
}
