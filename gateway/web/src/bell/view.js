import { LABELS } from "./labels.js";
import { BellList } from "./list.js";
import { STYLE } from "./style.js";
import { button, element, icon } from "./dom.js";
import { describe } from "./templates.js";

/** @typedef {import("../inbox/store.js").Notification} Notification */

const ROWS_AT_A_TIME = 50;
const TOAST_MS = 4000;
const MAX_TOASTS = 3;
const MARGIN = 8;
/** How long a link waits for its row to be marked, since leaving the page would cancel that. */
const MARK_WAIT_MS = 1000;

/** What is inside a bell's shadow root, for one store. */
export class BellView {
  #host;
  #store;
  #stop = new AbortController();
  #shown = ROWS_AT_A_TIME;
  #changeFailed = false;
  #list;
  #badge = element("span", { part: "badge", class: "badge", "aria-hidden": "true" });
  #button = element(
    "button",
    { part: "button", class: "bell", type: "button", "aria-haspopup": "dialog" },
    icon("bell"),
    this.#badge,
  );
  // Popovers are drawn above the whole page, so no header can clip them.
  #panel = element("div", {
    part: "panel",
    class: "panel",
    popover: "auto",
    role: "dialog",
    tabindex: "-1",
  });
  #toasts = element("div", { class: "toasts", popover: "manual", "aria-hidden": "true" });
  #spoken = element("div", { class: "spoken", role: "status" });
  #note = element("p", { class: "note", role: "status" });
  #heading = element("h2");
  #markAll;
  #older;

  /**
   * @param {import("./bell.js").BelfryBell} host
   * @param {ShadowRoot} root
   * @param {import("../inbox/store.js").NotificationsStore | undefined} store
   */
  constructor(host, root, store) {
    this.#host = host;
    this.#store = store;
    this.#list = new BellList({
      labels: () => this.#labels,
      describe: (row) => describe(row, host.templates, host.route),
      open: (row, url, click) => this.#open(row, url, click),
      markRead: ({ id }) => this.#act(store?.markRead(id)),
      delete: ({ id }) => this.#act(store?.delete(id)),
      focusLost: () => this.#panel.focus(),
    });
    const markAll = () => {
      this.#panel.focus();
      this.#act(store?.markAllRead());
    };
    this.#markAll = button({ class: "link" }, markAll);
    this.#older = button({ class: "link older" }, () => this.#showOlder());
    this.#panel.append(
      element("div", { class: "head" }, this.#heading, this.#markAll),
      this.#note,
      element("div", { class: "scroll" }, this.#list.element, this.#older),
    );
    this.#button.popoverTargetElement = this.#panel;
    const sheet = new CSSStyleSheet();
    sheet.replaceSync(STYLE);
    root.adoptedStyleSheets = [sheet];
    root.replaceChildren(this.#button, this.#panel, this.#toasts, this.#spoken);
    this.#listen();
    this.reword();
  }

  /** Takes up the host's templates, route and labels. Rows that are open keep theirs. */
  reword() {
    const labels = this.#labels;
    this.#panel.ariaLabel = this.#heading.textContent = labels.title;
    this.#markAll.textContent = labels.markAllRead;
    this.#older.textContent = labels.older;
    this.#render();
  }

  dispose() {
    this.#stop.abort();
  }

  #listen() {
    const { signal } = this.#stop;
    this.#panel.addEventListener("beforetoggle", ({ newState }) =>
      this.#onToggle(newState === "open"),
    );
    this.#panel.addEventListener("toggle", () => {
      if (!this.#isOpen) return;
      this.#panel.focus();
      this.#list.element.parentElement?.scrollTo(0, 0);
    });
    // It must not cover what the keyboard has moved on to.
    this.#panel.addEventListener("focusout", ({ relatedTarget: next }) => {
      const outside = next instanceof Node && next !== this.#button && !this.#panel.contains(next);
      if (outside) this.#panel.togglePopover(false);
    });
    this.#panel.addEventListener("keydown", (event) => this.#list.onKey(event));
    const follow = () => this.#isOpen && this.#place();
    addEventListener("resize", follow, { signal });
    addEventListener("scroll", follow, { signal, capture: true, passive: true });
    const removers = [
      this.#store?.subscribe(({ loaded }) => {
        // The store has dropped its rows, say for another user's, and toasts quote them.
        if (!loaded) for (const part of [this.#toasts, this.#spoken]) part.replaceChildren();
        this.#render();
      }),
      this.#store?.onFresh((rows) => this.#announce(rows)),
    ];
    signal.onabort = () => removers.forEach((remove) => remove?.());
  }

  get #labels() {
    return { ...LABELS, ...this.#host.labels };
  }

  get #isOpen() {
    return this.#panel.matches(":popover-open");
  }

  /** @param {boolean} open */
  #onToggle(open) {
    this.#shown = ROWS_AT_A_TIME;
    this.#changeFailed = false;
    if (open) {
      this.#list.clear();
      this.#toasts.replaceChildren();
      this.#place();
    } else if (this.#panel.matches(":focus-within")) {
      this.#button.focus();
    }
    this.#render(open);
  }

  #render(open = this.#isOpen) {
    const { items = [], unread = 0, hasMore, loaded, error } = this.#store?.getSnapshot() ?? {};
    const labels = this.#labels;
    this.#badge.textContent = unread > 99 ? "99+" : String(unread);
    this.#badge.hidden = this.#markAll.hidden = unread === 0;
    this.#button.ariaLabel = labels.bell(unread);
    this.#button.ariaExpanded = String(open);
    if (!open) return;
    this.#list.show(items.slice(0, this.#shown));
    this.#older.hidden = !hasMore && items.length <= this.#shown;
    const quiet = !loaded ? labels.loading : items.length === 0 ? labels.empty : "";
    const note = error ? labels.loadFailed : this.#changeFailed ? labels.changeFailed : quiet;
    if (this.#note.textContent !== note) this.#note.textContent = note;
  }

  /** The style sheet keeps the panel on the screen, from where the button is. */
  #place() {
    const { top, bottom, right } = this.#button.getBoundingClientRect();
    const above = top > innerHeight - bottom;
    const { style, classList } = this.#panel;
    classList.toggle("above", above);
    style.setProperty("--right", `${document.documentElement.clientWidth - right}px`);
    style.setProperty("--offset", `${MARGIN + (above ? innerHeight - top : bottom)}px`);
  }

  async #showOlder() {
    const first = this.#list.element.children.length;
    this.#shown = first + ROWS_AT_A_TIME;
    if (this.#store && this.#store.items.length < this.#shown)
      await this.#act(this.#store.loadOlder());
    this.#render();
    this.#list.focusRow(first);
  }

  /** @param {Promise<void> | undefined} change */
  async #act(change) {
    this.#changeFailed = await Promise.resolve(change).then(
      () => false,
      () => true,
    );
    this.#render();
  }

  /**
   * @param {Notification} row
   * @param {string | null} url
   * @param {MouseEvent} click
   */
  async #open(row, url, click) {
    const unread = this.#store?.items.some(({ id, read_at }) => id === row.id && !read_at);
    const marked = unread && this.#act(this.#store?.markRead(row.id));
    if (click.ctrlKey || click.metaKey || click.shiftKey || click.altKey) return;
    click.preventDefault();
    const detail = { notification: row, url };
    const follow = this.#host.dispatchEvent(
      new CustomEvent("belfry-open", { detail, bubbles: true, composed: true, cancelable: true }),
    );
    if (this.#isOpen && (url || !follow)) this.#panel.hidePopover();
    if (!url || !follow) return;
    await Promise.race([marked, new Promise((resolve) => setTimeout(resolve, MARK_WAIT_MS))]);
    location.assign(url);
  }

  /** @param {Notification[]} rows */
  #announce(rows) {
    if (rows.length > MAX_TOASTS) {
      return this.#toast(this.#labels.many(rows.length), "", () => this.#panel.showPopover());
    }
    for (const row of [...rows].reverse()) {
      const { title, body, url } = describe(row, this.#host.templates, this.#host.route);
      this.#toast(title, body, (click) => this.#open(row, url, click));
    }
  }

  /**
   * @param {string} title
   * @param {string} body
   * @param {(click: MouseEvent) => void} onClick
   */
  #toast(title, body, onClick) {
    const toast = element(
      "div",
      { part: "toast", class: "toast" },
      element("span", { class: "title", dir: "auto" }, title),
      element("span", { class: "body", dir: "auto" }, body),
    );
    toast.onclick = (click) => {
      toast.remove();
      onClick(click);
    };
    const spoken = this.#spoken.appendChild(element("p", {}, title));
    setTimeout(() => [toast, spoken].forEach((gone) => gone.remove()), TOAST_MS);
    if (this.#isOpen) return; // The row is in sight.
    this.#toasts.append(toast);
    if (this.#toasts.children.length > MAX_TOASTS) this.#toasts.firstElementChild?.remove();
    // Showing it afresh puts it above any dialog that has opened since.
    this.#toasts.togglePopover(false);
    this.#toasts.togglePopover(true);
  }
}
