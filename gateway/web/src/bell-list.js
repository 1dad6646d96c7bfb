import { button, element, icon } from "./dom.js";

/** @typedef {import("./store.js").Notification} Notification */

/**
 * @typedef {object} Owner
 * @property {() => import("./bell-labels.js").Labels} labels
 * @property {(row: Notification) => import("./templates.js").Description} describe
 * @property {(row: Notification, url: string | null, click: MouseEvent) => void} open
 * @property {(row: Notification) => void} markRead
 * @property {(row: Notification) => void} delete
 * @property {() => void} focusLost The last row had the focus, and has gone.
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
 * @param {string} time
 * @param {Intl.RelativeTimeFormat} format
 */
function ago(time, format) {
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  const unit = UNITS.find(([, length]) => seconds >= length);
  return unit ? format.format(-Math.floor(seconds / unit[1]), unit[0]) : format.format(0, "second");
}

/** @param {Element | null | undefined} item */
const focusOn = (item) => /** @type {HTMLElement | null} */ (item?.querySelector(".open"))?.focus();

/** The bell's rows. Each keeps its element, so a change disturbs neither focus nor scrolling. */
export class BellList {
  element = element("ul", { part: "list", role: "list" });
  /** @type {Map<string, HTMLLIElement>} */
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
    const focused = this.element.querySelector("li:focus-within");
    const place = [...this.element.children].findIndex((item) => item === focused);
    const wanted = new Set(rows.map(({ id }) => id));
    for (const [id, item] of this.#items) {
      if (!wanted.has(id) && this.#items.delete(id)) item.remove();
    }
    const format = new Intl.RelativeTimeFormat(undefined, { numeric: "auto" });
    let next = this.element.firstElementChild;
    for (const row of rows) {
      const item = this.#items.get(row.id) ?? this.#create(row);
      if (item === next) next = next.nextElementSibling;
      else this.element.insertBefore(item, next);
      if (row.read_at && item.querySelector(".mark:focus")) focusOn(item);
      item.className = row.read_at ? "" : "unread";
      item.querySelector("time")?.replaceChildren(ago(row.created_at, format));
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
    const item = this.element.querySelector("li:focus-within");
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

  /** @param {Notification} row */
  #create(row) {
    const owner = this.#owner;
    const labels = owner.labels();
    const { title, body, url } = owner.describe(row);
    const moment = new Date(row.created_at);
    /** @type {HTMLElement} */
    const open = url ? element("a", { href: url }) : element("button", { type: "button" });
    open.className = "open";
    open.append(
      element("span", { class: "spoken flag" }, `${labels.unread}: `),
      element("span", { class: "title", dir: "auto" }, title),
      element("span", { class: "body", dir: "auto" }, body),
      element("time", { datetime: moment.toISOString(), title: moment.toLocaleString() }),
    );
    open.onclick = (click) => owner.open(row, url, click);
    open.onauxclick = (click) => click.button === 1 && owner.markRead(row);
    /** @param {string} label */
    const named = (label) => ({ title: label, "aria-label": `${label}: ${title}` });
    const item = element(
      "li",
      { part: "item" },
      open,
      button(
        { class: "tool mark", ...named(labels.markRead) },
        () => owner.markRead(row),
        icon("check"),
      ),
      button(
        { class: "tool", ...named(labels.delete) }, // After the first click of two, another row is under the pointer.
        (click) => click.detail < 2 && owner.delete(row),
        icon("cross"),
      ),
    );
    this.#items.set(row.id, item);
    return item;
  }
}
