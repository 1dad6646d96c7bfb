import { Timer } from "./timing.js";

export const isHidden = () => globalThis.document?.visibilityState === "hidden";

/**
 * Tells what happens to the page. Where there is none, as in Node, nothing does.
 * @param {number | false} hiddenGraceMs
 * @param {object} hooks
 * @param {() => void} hooks.back It has become visible.
 * @param {() => void} hooks.online
 * @param {() => void} [hooks.offline]
 * @param {() => void} [hooks.away] It has been hidden for `hiddenGraceMs`.
 * @returns {() => void} What stops it.
 */
export function watchPage(hiddenGraceMs, { back, online, offline = () => {}, away = () => {} }) {
  const timer = new Timer();
  const controller = new AbortController();
  const { signal } = controller;
  const onHidden = () => hiddenGraceMs !== false && timer.start(hiddenGraceMs, away);
  const onVisibility = () => {
    if (isHidden()) return onHidden();
    timer.stop();
    back();
  };
  globalThis.document?.addEventListener("visibilitychange", onVisibility, { signal });
  globalThis.addEventListener?.("online", online, { signal });
  globalThis.addEventListener?.("offline", offline, { signal });
  if (isHidden()) onHidden();
  return () => {
    timer.stop();
    controller.abort();
  };
}
