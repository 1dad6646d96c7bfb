import { button, element, icon } from "./dom.js";

/** @typedef {import("../inbox/store.js").Notification} Notification */

/**
 * @typedef {object} Owner
 * @property {() => import("./labels.js").Labels} labels
 * @property {(row: Notification) => import("./templates.js").Description} describe
 * @property {(row: Notification, url: string | null, click: MouseEvent) => void} open
 * @property {(row: Notification) => void} markRead
 * @property {(row: Notification) => void} delete
 * @property {() => void} focusLost The last row had the focus, and has gone.
 */

/**
 * A row's element, and what it now shows.
 * @typedef {object} Item
 * @property {HTMLLIElement} node
 * @property {HTMLTimeElement} time
 * @property {number} created In milliseconds.
 * @property {string} [age]
 * @property {boolean} [unread]
 */

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [
  ["year", 31_536_000],
  ["month", 2_592_000],
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
];

/**
 * Returns what words an age. Formatting is slow and most rows share theirs, so it remembers them.
 * @returns {(created: number) => string}
 */
function ageWording() {
  const now = Date.now();
  const format = new Intl.RelativeTimeFormat(undefined, { numeric: "auto" });
  /** @type {Map<number, string>} */
  const known = new Map();
  return (created) => {
    const seconds = (now - created) / 1000;
    const [unit, length] = UNITS.find(([, least]) => seconds >= least) ?? ["second", 0];
    const count = length && Math.floor(seconds / length);
    const words = known.get(count * length) ?? format.format(-count || 0, unit);
    known.set(count * length, words);
    return words;
  };
}

/** @param {Element | null | undefined} item */
const focusOn = (item) => /** @type {HTMLElement | null} */ (item?.querySelector(".open"))?.focus();

/** The bell's rows. Each keeps its element, so a change disturbs neither focus nor scrolling. */
export class BellList {
  element = element("ul", { part: "list", role: "list" });
  /** @type {Map<string, Item>} */
  #items = new Map();
  #owner;

  /** @param {Owner} owner */
  constructor(owner) {
    this.#owner = owner;
  }

  clear() {
    this.#items.clear();
    this.element.replaceChildren();
  }

  /** @param {readonly Notification[]} rows */
  show(rows) {
    const focused = this.#focused();
    const place = focused ? [...this.element.children].indexOf(focused) : -1;
    const wanted = new Set(rows.map(({ id }) => id));
    for (const [id, { node }] of this.#items) {
      if (!wanted.has(id) && this.#items.delete(id)) node.remove();
    }
    const ageOf = ageWording();
    let next = this.element.firstElementChild;
    // It writes only what differs, since each write has the browser lay that row out again.
    for (const row of rows) {
      const item = this.#items.get(row.id) ?? this.#create(row);
      const { node } = item;
      if (node === next) next = next.nextElementSibling;
      else this.element.insertBefore(node, next);
      const [age, unread] = [ageOf(item.created), !row.read_at];
      if (age !== item.age) item.time.textContent = item.age = age;
      if (unread === item.unread) continue;
      if (!unread && node.querySelector(".mark:focus")) focusOn(node);
      node.classList.toggle("unread", (item.unread = unread));
    }
    if (!focused || focused.isConnected) return;
    if (rows.length === 0) this.#owner.focusLost();
    else this.focusRow(Math.min(place, rows.length - 1));
  }

  /** @param {number} place */
  focusRow(place) {
    focusOn(this.element.children[place]);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const { firstElementChild: first, lastElementChild: last } = this.element;
    const item = this.#focused();
    const target = {
      ArrowDown: item ? item.nextElementSibling : first,
      ArrowUp: item?.previousElementSibling,
      Home: first,
      End: last,
    }[event.key];
    if (!target) return;
    event.preventDefault();
    focusOn(target);
  }

  #focused() {
    const root = /** @type {ShadowRoot} */ (this.element.getRootNode());
    return root.activeElement?.closest("li");
  }

  /** @param {Notification} row */
  #create(row) {
    const owner = this.#owner;
    const labels = owner.labels();
    const { title, body, url } = owner.describe(row);
    const moment = new Date(row.created_at);
    const time = element("time", {
      datetime: moment.toISOString(),
      title: moment.toLocaleString(),
    });
    /** @type {HTMLElement} */
    const open = url ? element("a", { href: url }) : element("button", { type: "button" });
    open.className = "open";
    open.append(
      element("span", { class: "spoken flag" }, `${labels.unread}: `),
      element("span", { class: "title", dir: "auto" }, title),
      element("span", { class: "body", dir: "auto" }, body),
      time,
    );
    open.onclick = (click) => owner.open(row, url, click);
    open.onauxclick = (click) => click.button === 1 && owner.markRead(row);
    /** @param {string} label */
    const named = (label) => ({ title: label, "aria-label": `${label}: ${title}` });
    const node = element(
      "li",
      { part: "item" },
      open,
      button(
        { class: "tool mark", ...named(labels.markRead) },
        () => owner.markRead(row),
        icon("check"),
      ),
      button(
        { class: "tool", ...named(labels.delete) },
        // After the first click of two, another row is under the pointer.
        (click) => click.detail < 2 && owner.delete(row),
        icon("cross"),
      ),
    );
    /** @type {Item} */
    const item = { node, time, created: moment.getTime() };
    this.#items.set(row.id, item);
    return item;
  }
}
