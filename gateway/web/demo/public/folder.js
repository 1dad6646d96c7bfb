// A live view of a resource. Events say that something has changed, and the backend says what is
// there now.

import { $, backend, make, onSubmit, showProblem, user } from "./page.js";

/** @typedef {{id: string, name: string}} Item */
/** @typedef {Item & {shared: boolean, files: Item[]}} Folder */

/** @param {Item} file */
function fileRow({ id, name }) {
  const onclick = () => backend("deleteFile", { id }).catch(showProblem);
  return make(
    "li",
    { id },
    make("span", {}, name),
    make("button", { ariaLabel: `Delete ${name}`, onclick }, "×"),
  );
}

/** @param {Folder | null} folder */
function show(folder) {
  $("#folder h2").textContent = folder?.name ?? "Files";
  $("#folder .empty").hidden = folder !== null;
  $("#folder ul").hidden = $("#folder form").hidden = folder === null;
  $("#sharing").hidden = user !== "owner";
  $("#sharing input").checked = folder?.shared;
  const files = folder?.files ?? [];
  for (const row of [...$("#folder ul").children]) {
    if (!files.some(({ id }) => id === row.id)) row.remove();
  }
  const added = files.filter(({ id }) => !document.getElementById(id));
  $("#folder ul").append(...added.map(fileRow));
  if (added.length > 0) $("#folder ul").scrollTop = $("#folder ul").scrollHeight;
}

/** @param {import("belfry").MessageBusClient} bus */
export function startFolder(bus) {
  /** @type {(() => void) | undefined} */
  let release;
  let latest = 0;

  async function load() {
    const turn = ++latest;
    /** @type {Folder | null} */
    const folder = await backend("folder");
    if (turn !== latest) return;
    show(folder);
    if (folder)
      release ??= bus.subscribe(`folder:${folder.id}`, reload, { refetch: reload, onError: lose });
  }

  function reload() {
    load().catch(showProblem);
  }

  function lose() {
    latest++;
    release?.();
    release = undefined;
    $("#folder .empty").textContent = "Your access was taken away.";
    show(null);
  }

  bus.onRevoked(({ topic }) => topic.startsWith("folder:") && lose());
  bus.onEvent(({ event }) => event === "notification_received" && reload());
  bus.onStale(() => release || reload());
  reload();

  onSubmit($("#folder form"), (name) => backend("addFile", { name }));
  $("#sharing input").onchange = () =>
    backend("share", { shared: $("#sharing input").checked })
      .catch(showProblem)
      .then(reload);
}
