/** Every word that the bell says by itself. */
export const LABELS = {
  title: "Notifications",
  /** @param {number} unread */
  bell: (unread) => (unread > 0 ? `Notifications, ${unread} unread` : "Notifications"),
  /** @param {number} count */
  many: (count) => `${count} new notifications`,
  unread: "Unread",
  markRead: "Mark as read",
  markAllRead: "Mark all as read",
  delete: "Delete",
  older: "Show older",
  empty: "Nothing here yet",
  loading: "Loading…",
  loadFailed: "Notifications cannot be loaded just now.",
  changeFailed: "That did not work. Please try again.",
};

/** @typedef {typeof LABELS} Labels */
