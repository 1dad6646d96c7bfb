// What the bell says about a row. A payload may be any JSON, whatever its kind.

/** @typedef {import("../inbox/store.js").Notification} Notification */
/** @typedef {import("../client/catalogue.js").Payloads} Payloads */

/**
 * `title` and `body` are shown as text.
 * @typedef {{title?: unknown, body?: unknown, url?: unknown}} Wording
 * @typedef {(payload: any, row: Notification) => Wording} Template
 * @typedef {(row: Notification, url: string | null) => string | null | undefined} Route
 * @typedef {{title: string, body: string, url: string | null}} Description
 */

/** @param {unknown} value */
const text = (value) => (["string", "number"].includes(typeof value) ? String(value) : "");

/** @param {unknown[]} parts */
const joined = (...parts) => parts.map(text).filter(Boolean).join(" · ");

/** @param {unknown} name As in `address_book`. */
const inWords = (name) => text(name).replace(/[_.-]+/g, " ");

/** @param {number} bytes */
function size(bytes) {
  const units = ["bytes", "kB", "MB", "GB", "TB", "PB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  const number = (bytes / 1000 ** power).toLocaleString(undefined, { maximumFractionDigits: 1 });
  return `${number} ${units[power]}`;
}

/** @param {Partial<Payloads["share_granted"]>} share */
function routeToShare({ resource_type, resource_id, navigate_folder_id }) {
  const id = encodeURIComponent(text(resource_type === "drive" ? navigate_folder_id : resource_id));
  if (!id) return null;
  // A file's grant may not reach its folder, so it opens among the shares.
  if (resource_type === "file") return `/shared-with-me?file=${id}`;
  return resource_type === "folder" || resource_type === "drive" ? `/files/${id}` : null;
}

/** @type {{[Kind in keyof Payloads]?: (payload: Partial<Payloads[Kind]>) => Wording}} */
const BUILT_IN = {
  share_granted: (share) => ({
    title: `${text(share.resource_name) ? `“${share.resource_name}”` : "Something"} was shared with you`,
    body: joined(inWords(share.resource_type), share.role, share.resource_path),
    url: routeToShare(share),
  }),
  new_login_from_new_device: ({ device, location, ip_address }) => ({
    title: `New sign-in from ${text(device) || "another device"}`,
    body: joined(location, ip_address),
  }),
  job_completed_for_you: ({ name, success, message, url }) => ({
    title: `${text(name) || "Your job"} ${success === false ? "failed" : "has finished"}`,
    body: message,
    url,
  }),
  storage_quota_threshold: ({ used_bytes, quota_bytes, threshold_percent }) => ({
    title: `Your storage is ${text(threshold_percent) ? `${threshold_percent}%` : "nearly"} full`,
    body: used_bytes && quota_bytes ? `${size(used_bytes)} of ${size(quota_bytes)} used` : "",
  }),
};

/** @type {Template} */
function general({ title, body, url }, { kind }) {
  return { title: text(title) || inWords(kind).replace(/^./, (c) => c.toUpperCase()), body, url };
}

/**
 * Null unless it is http(s), or relative to a page that is.
 * @param {unknown} url
 */
function safeUrl(url) {
  if (typeof url !== "string" || !url.trim() || !URL.canParse(url, document.baseURI)) return null;
  return /^https?:$/.test(new URL(url, document.baseURI).protocol) ? url : null;
}

/**
 * @param {Notification} row
 * @param {Record<string, Template>} templates The application's own.
 * @param {Route | null} route
 * @returns {Description}
 */
export function describe(row, templates, route) {
  const payload = row.payload ?? {};
  /** @param {Record<string, Template>} set */
  const from = (set) => (Object.hasOwn(set, row.kind) ? set[row.kind] : undefined);
  const template =
    from(templates ?? {}) ?? (text(payload.title) ? general : from(BUILT_IN)) ?? general;
  /** @param {Wording} wording */
  const finish = ({ title, body, url }) => ({
    title: text(title),
    body: text(body),
    url: safeUrl(url),
  });
  try {
    const description = finish(template(payload, row));
    return route ? { ...description, url: safeUrl(route(row, description.url)) } : description;
  } catch (error) {
    reportError(error);
    return finish(general(payload, row));
  }
}
