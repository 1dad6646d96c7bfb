import { BellView } from "./view.js";

/** @typedef {import("../client/client.js").MessageBusClient<any>} Client */
/** @typedef {Record<string, import("./templates.js").Template>} Templates */
/** @typedef {import("./templates.js").Route} Route */
/** @typedef {Partial<import("./labels.js").Labels>} Labels */

/** @type {typeof HTMLElement} Node has none, and must be able to import this. */
const Base = globalThis.HTMLElement ?? class {};

/** `<belfry-bell>`. Set its `client`. */
export class BelfryBell extends Base {
  #root = this.attachShadow({ mode: "open" });
  /** @type {BellView | undefined} */
  #view;
  /** @type {{client: Client | null, templates: Templates, route: Route | null, labels: Labels}} */
  #settings = { client: null, templates: {}, route: null, labels: {} };

  constructor() {
    super();
    // A property that was set before this class was defined would hide its setter.
    for (const [name, value] of Object.entries(this)) {
      if (Object.hasOwn(this.#settings, name) && Reflect.deleteProperty(this, name)) {
        Reflect.set(this.#settings, name, value);
      }
    }
  }

  get client() {
    return this.#settings.client;
  }

  set client(client) {
    this.#change({ client });
  }

  /** By kind. They come before the built-in ones. */
  get templates() {
    return this.#settings.templates;
  }

  set templates(templates) {
    this.#change({ templates });
  }

  /** Given a row and the link that its template chose, returns the link to use, if any. */
  get route() {
    return this.#settings.route;
  }

  set route(route) {
    this.#change({ route });
  }

  /** Replaces any of the bell's own words. */
  get labels() {
    return this.#settings.labels;
  }

  set labels(labels) {
    this.#change({ labels });
  }

  connectedCallback() {
    this.#view?.dispose();
    this.#view = new BellView(this, this.#root, this.client?.notifications);
  }

  disconnectedCallback() {
    this.#view?.dispose();
    this.#view = undefined;
  }

  /** @param {Partial<Pick<BelfryBell, "client" | "templates" | "route" | "labels">>} settings */
  #change(settings) {
    const { client } = this;
    Object.assign(this.#settings, settings);
    // Frameworks set properties at every render, and that must not close the panel.
    if (this.#view && client !== this.client) this.connectedCallback();
    else this.#view?.reword();
  }
}

if (globalThis.customElements && !customElements.get("belfry-bell")) {
  customElements.define("belfry-bell", BelfryBell);
}
